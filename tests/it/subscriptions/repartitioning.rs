//! Adding partitions to an event type that is in use.

use std::cell::Cell;
use std::collections::BTreeSet;

use super::*;

on_both_backends!(
    the_count_only_grows,
    new_partitions_are_read_from_their_first_event,
    nothing_is_lost_under_live_traffic
);

async fn the_count_only_grows(backend: Backend) {
    let mut node = backend.start(&["--max-partitions=8"]).await;
    let orders = node
        .create(
            hashed("orders", 2)
                .without("partition_count")
                .with(json!({"default_statistic": statistic(2, 2)})),
        )
        .await;

    for count in [json!(1), json!(0), json!(-1), json!(9), Value::Null] {
        repartition(&node, "orders", count).await.problem(422);
    }
    repartition(&node, "missing", json!(4)).await.problem(404);
    assert_eq!(orders.bounds().await.len(), 2);

    for count in [2, 4, 4] {
        repartition(&node, "orders", json!(count))
            .await
            .expect_empty(204);
        assert_eq!(orders.bounds().await, vec![(0, -1); count]);
    }
    let (six, eight) = tokio::join!(
        repartition(&node, "orders", json!(6)),
        repartition(&node, "orders", json!(8))
    );
    assert!(matches!(six.status, 204 | 422), "{six}");
    eight.expect(204);
    assert_eq!(
        orders.definition().await["default_statistic"],
        statistic(8, 8)
    );

    // Keys land where they would in a type that always had this count.
    let twin = node.create(hashed("twin", 8)).await;
    for event_type in [&orders, &twin] {
        event_type
            .publish((0..100).map(|n| json!({"key": n.to_string(), "n": n})))
            .await;
    }
    node.restart().await;
    assert_eq!(orders.read_all().await, twin.read_all().await);
}

async fn new_partitions_are_read_from_their_first_event(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = filled(&node, "orders", 1, 1).await;
    let from_end = async || {
        node.subscribe_with(&["orders"], json!({"read_from": "end"}))
            .await
    };
    let (streaming, unstarted) = (from_end().await, from_end().await);
    let from_cursors = node
        .subscribe_with(
            &["orders"],
            json!({"read_from": "cursors", "initial_cursors": [position("orders", 0, "0")]}),
        )
        .await;
    let consumer = streaming.stream("").await;

    repartition(&node, "orders", json!(3)).await.expect(204);
    consumer.heartbeat().await.refused(422, "repartitioned");
    expect_closing(consumer.stream, "repartitioned").await;
    orders.publish(events_in(2, 0..2)).await;

    for billing in [streaming, unstarted, from_cursors] {
        assert_eq!(billing.committed().await, [0, -1, -1]);
        assert_eq!(billing.stream("").await.consume(2).await, [0, 1]);
    }
}

async fn nothing_is_lost_under_live_traffic(backend: Backend) {
    const BATCH: i64 = 20;
    let node = backend.start(&[]).await;
    let orders = node.create(hashed("orders", 2)).await;
    let billing = node.subscribe(&["orders"]).await;
    let (published, grown, finished) = (Cell::new(0), Cell::new(false), Cell::new(false));

    let produce = async {
        while !finished.get() {
            let (last_round, numbers) = (grown.get(), published.get()..published.get() + BATCH);
            orders
                .publish(
                    numbers
                        .clone()
                        .map(|n| json!({"key": n.to_string(), "n": n})),
                )
                .await;
            published.set(numbers.end);
            finished.set(last_round);
        }
    };
    let grow = async {
        for count in [4, 7] {
            let goal = published.get() + 3 * BATCH;
            eventually("more events", async || published.get() >= goal).await;
            repartition(&node, "orders", json!(count)).await.expect(204);
        }
        grown.set(true);
    };
    let consume = async {
        let mut seen = BTreeSet::new();
        let query = "batch_limit=100&max_uncommitted_events=500&batch_flush_timeout=1";
        let mut consumer = billing.stream(query).await;
        while !finished.get() || (seen.len() as i64) < published.get() {
            match consumer.stream.try_next().await {
                None => consumer = billing.stream(query).await,
                Some(batch) if batch.texts.is_empty() => {}
                Some(batch) => {
                    assert!(
                        batch.numbers().into_iter().all(|n| seen.insert(n)),
                        "sent twice: {}",
                        batch.line
                    );
                    consumer.commit(&batch).await;
                }
            }
        }
        seen
    };
    let ((), (), seen) = within_deadline("every event", async {
        tokio::join!(produce, grow, consume)
    })
    .await;
    assert!(seen.into_iter().eq(0..published.get()));
    assert!(
        billing.committed().await[4..]
            .iter()
            .any(|offset| *offset >= 0)
    );
}
