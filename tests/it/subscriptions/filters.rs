//! Filters on subscriptions.

use super::*;

on_both_backends!(cursors_pass_what_is_filtered_out_and_failures_count_once);

async fn cursors_pass_what_is_filtered_out_and_failures_count_once(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let totals = [
        json!(5),
        json!(150),
        json!("secret"),
        json!(100.5),
        json!([]),
        json!(7),
    ];
    orders
        .publish(
            (0..)
                .zip(totals)
                .map(|(n, total)| json!({"n": n, "total": total})),
        )
        .await;
    let large = node
        .subscribe_with(&["orders"], json!({"filter": "event.total > 100"}))
        .await;

    // What this stream has read is read again by the next.
    let mut careless = large.stream("commit_timeout=1").await;
    careless.batch().await;
    hang_up(careless).await;
    for _ in 0..2 {
        let mut consumer = large.stream("").await;
        assert_eq!(consumer.consume(2).await, [1, 3]);
        large.until_stats("unconsumed_events", json!([0])).await;
        let stats = &large.stats().await[0];
        assert_eq!(stats["filter_failures"], 2);
        let last = stats["last_filter_failure"].as_str().unwrap();
        assert!(last.starts_with(&offset(4)), "{last}");
        hang_up(consumer).await;
        large.reset(&[position("orders", 0, "BEGIN")]).await;
        assert!(large.stats().await[0].get("filter_failures").is_none());
    }
}

#[tokio::test]
async fn a_changed_filter_ends_the_streams_that_have_the_old_one() {
    let node = Backend::Embedded.start(&[]).await;
    let orders = filled(&node, "orders", 1, 2).await;
    let odd = node
        .subscribe_with(&["orders"], json!({"filter": "event.n % 2 == 1"}))
        .await;
    let mut consumer = odd.stream("").await;
    assert_eq!(consumer.consume(1).await, [1]);

    let stored = odd.get("").await.ok();
    odd.put(&stored.clone().without("filter")).await.expect(204);
    assert_eq!(odd.get("").await.ok()["filter"], stored["filter"]);
    odd.put(&stored.with(json!({"filter": ""})))
        .await
        .expect(204);
    expect_closing(consumer.stream, "filter").await;
    orders.publish(events_in(0, 2..4)).await;
    assert_eq!(odd.stream("").await.consume(2).await, [2, 3]);
}
