//! Queues beside a node that knows only the table `open_events`. The test plays that node.

use super::*;

const OLD_NODE: &str = "
    INSERT INTO nodes (id, seen_at, publish_lease_end, stream_lease_end, confirmed_revision) VALUES ('old', 0, 9000000000000, 0, 9000000000000)";

#[tokio::test]
async fn both_releases_share_a_queue_until_the_last_old_node_has_gone() {
    let node = Backend::Kafka.start(&[]).await;
    let run = async |statement: &str| in_store(Backend::Kafka, &node, statement).await;
    let orders = filled(&node, "orders", 1, 4).await;
    run(OLD_NODE).await;
    for members in [
        queue(json!({"ordering": "key", "ordering_key": "n"})),
        queue(json!({"delay_seconds": 1})),
        queue(json!({"min_backoff_ms": 1})),
        json!({"dead_letter_lifetime_seconds": 1}),
    ] {
        let body = subscription(&["orders"]).with(members);
        node.post("/subscriptions")
            .json(&body)
            .await
            .refused(503, "earlier release");
    }
    let jobs = node
        .subscribe_with(&["orders"], queue(json!({"lease_seconds": 600})))
        .await;
    let leases = jobs.receive_exactly(2).await;
    jobs.ack(&leases[1..], json!({"action": "defer", "seconds": 3600}))
        .await;
    assert_eq!(
        run("SELECT count(*) FROM open_events WHERE event LIKE '{%' AND due_at > 0").await,
        Some(2)
    );

    // The old node accepts the first, and leases the third.
    run("DELETE FROM open_events WHERE number = 0").await;
    run(
        "UPDATE open_events SET lease = 255, attempts = 1, due_at = 9000000000000 WHERE number = 2",
    )
    .await;
    assert_eq!(jobs.ack(&leases[..1], accept()).await, json!(["stale"]));
    assert_eq!(work_off(&jobs, 1).await, [3]);

    run("DELETE FROM nodes WHERE id = 'old'").await;
    orders.publish(events_in(0, 4..5)).await;
    jobs.until_delivery_stats("waiting_events", 1).await;
    assert_eq!(
        jobs.ack(&[json!({"receipt": "2-ff"})], json!({"action": "release"}))
            .await,
        json!(["done"])
    );
    assert_eq!(work_off(&jobs, 2).await, [2, 4]);
    assert_eq!(run("SELECT count(*) FROM open_events").await, Some(0));
    assert_eq!(jobs.committed().await, [0]);
}
