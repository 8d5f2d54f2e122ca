//! Retention and deletions underneath a subscription.

use super::*;

on_both_backends!(
    retention_passes_a_committed_cursor,
    deletions_take_effect_at_once
);

async fn retention_passes_a_committed_cursor(backend: Backend) {
    let node = backend
        .start(&[
            "--retention-min-ms=1",
            "--segment-ms=200",
            "--cleanup-interval-ms=100",
        ])
        .await;
    let orders = node.create(undefined("orders")).await;
    let retain =
        |ms: i64| orders.put(&undefined("orders").with(json!({"options": {"retention_time": ms}})));
    orders.publish(numbered(0..10)).await;
    let (away, slow) = (
        node.subscribe(&["orders"]).await,
        node.subscribe(&["orders"]).await,
    );
    away.reset(&[position("orders", 0, "2")]).await;
    let unstarted = node
        .subscribe_with(
            &["orders"],
            json!({"read_from": "cursors", "initial_cursors": [position("orders", 0, "5")]}),
        )
        .await;
    let mut slow_consumer = slow.stream("batch_limit=10&commit_timeout=600").await;
    let owed = slow_consumer.batch().await;

    retain(1).await.expect(200);
    eventually("every event to expire", async || {
        orders.bounds().await == [(10, 9)]
    })
    .await;
    retain(3_600_000).await.expect(200);
    orders.publish(numbered(10..20)).await;

    // What was sent in time can still be committed, and is not lost.
    slow_consumer.commit(&owed).await;
    assert_eq!(slow_consumer.consume(10).await, Vec::from_iter(10..20));
    assert_eq!(slow.stats().await[0].get("lost_events"), None);

    away.try_reset(&[position("orders", 0, "3")])
        .await
        .problem(422);
    let stats = away.stats().await;
    assert_eq!(
        [&stats[0]["unconsumed_events"], &stats[0]["lost_events"]],
        [10, 7]
    );
    for (billing, lost) in [(away, 7), (unstarted, 4)] {
        assert_eq!(
            billing.stream("").await.consume(10).await,
            Vec::from_iter(10..20)
        );
        let stats = billing.stats().await;
        assert_eq!(
            [&stats[0]["unconsumed_events"], &stats[0]["lost_events"]],
            [0, lost]
        );
    }
}

async fn deletions_take_effect_at_once(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = filled(&node, "orders", 1, 2).await;
    let key = json!({"consumer_group": "same"});
    let billing = node.subscribe_with(&["orders"], key.clone()).await;
    let mut consumer = billing.stream("commit_timeout=3600").await;
    consumer.consume(1).await;
    let owed = consumer.batch().await;

    orders.delete().await.refused(409, "subscription");
    billing.delete("").await.expect(204);
    consumer.try_commit(&owed).await.problem(404);
    assert!(consumer.stream.rest().await.is_empty());

    // A successor inherits no position, and outlives an update of its event type.
    let billing = node.subscribe_with(&["orders"], key).await;
    let mut consumer = billing.stream("").await;
    orders
        .put(&user_partitioned("orders", 1).with(json!({"owning_application": "other"})))
        .await
        .expect(200);
    orders.publish(events_in(0, 2..3)).await;
    assert_eq!(consumer.consume(3).await, [0, 1, 2]);

    billing.delete("").await.expect(204);
    orders.delete().await.expect(200);
    node.post("/subscriptions")
        .json(&subscription(&["orders"]))
        .await
        .refused(422, "orders");
}
