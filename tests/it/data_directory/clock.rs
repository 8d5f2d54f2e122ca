//! A data directory that was last used under a clock that ran ahead.

use super::*;

#[tokio::test]
async fn leases_go_back_with_the_clock_and_keep_their_length() {
    const A_DAY_AHEAD: &str = "
        UPDATE nodes SET seen_at = seen_at + 86400000;
        UPDATE window_pages SET ranges = (
            SELECT json_group_array(json_set(value, '$.due_at', (value ->> 'due_at') + 86400000)) FROM json_each(ranges))";
    let mut node = Backend::Embedded.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    orders.publish(numbered(0..2)).await;
    let jobs = node.subscribe_with(&["orders"], queue(json!({}))).await;
    let leases = jobs.receive_exactly(2).await;
    jobs.ack(&leases[..1], json!({"action": "renew", "seconds": 3600}))
        .await;
    jobs.ack(&leases[1..], json!({"action": "renew", "seconds": 1}))
        .await;
    node.kill();
    run_in_sqlite(
        &node.storage().directory().join("store.sqlite"),
        A_DAY_AHEAD,
    )
    .await;

    node.restart().await;
    assert_eq!(
        leased_numbers(&jobs.receive(2, 50).await),
        leased_numbers(&leases[1..])
    );
}
