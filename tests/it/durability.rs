//! Crashes and hang-ups lose no acknowledged event and leave no hole.

use std::cell::Cell;
use std::collections::BTreeMap;

use futures_util::future::join_all;

use crate::support::*;

on_both_backends!(kill_9_loses_no_acknowledged_event, a_hang_up_leaves_no_hole);

const BATCH_EVENTS: i64 = 20;

/// Publishes consecutive numbers under one key until the node dies.
async fn produce(orders: &EventType, key: String, acknowledged: &Cell<i64>) {
    loop {
        let numbers = acknowledged.get()..acknowledged.get() + BATCH_EVENTS;
        let batch = numbers.clone().map(|n| json!({"key": key, "n": n}));
        let Ok(reply) = orders.try_publish(batch).try_send().await else {
            return;
        };
        reply.expect(200);
        acknowledged.set(numbers.end);
    }
}

async fn kill_9_loses_no_acknowledged_event(backend: Backend) {
    let mut node = backend.start(&[]).await;
    let orders = node.create(hashed("orders", 3)).await;
    let mut acknowledged = BTreeMap::new();

    for round in 0..3 {
        let counts = [const { Cell::new(0) }; 4];
        let key = |producer| format!("{round}-{producer}");
        let producers = counts
            .iter()
            .enumerate()
            .map(|(i, count)| produce(&orders, key(i), count));
        let crash = async {
            let busy = async || counts.iter().all(|count| count.get() >= 5 * BATCH_EVENTS);
            eventually("every producer to be under way", busy).await;
            node.kill();
        };
        tokio::join!(join_all(producers), crash);
        acknowledged.extend(
            counts
                .iter()
                .enumerate()
                .map(|(i, count)| (key(i), count.get())),
        );
        node.restart().await;
    }

    let mut stored = BTreeMap::<String, i64>::new();
    for delivered in orders.read_all().await {
        let key = delivered.event["key"].as_str().unwrap();
        let count = stored.entry(key.to_owned()).or_default();
        assert_eq!(
            delivered.number(),
            *count,
            "producer {key} has a hole or a repeat"
        );
        *count += 1;
    }
    for (key, count) in acknowledged {
        // The batch in flight may have been stored too.
        assert!(
            (count..=count + BATCH_EVENTS).contains(&stored[&key]),
            "producer {key}"
        );
    }
}

async fn a_hang_up_leaves_no_hole(backend: Backend) {
    const EVENTS: i64 = 2000;
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let batch = |round: i64| json!(numbered(round * EVENTS..(round + 1) * EVENTS)).to_string();

    // Lines are whole events, so only the announced length shows that this body was cut off.
    let mut cut_off = node.begin_publish("orders", 1000, &[]).await;
    cut_off.send("{\"n\":-1}\n").await;
    drop(cut_off);

    for round in 0..6 {
        let before = orders.written().await;
        let body = batch(round);
        let mut wire = node.begin_publish("orders", body.len(), &[]).await;
        wire.send(body).await;
        // Hang up at once, or as soon as the write shows.
        if round % 2 == 1 {
            eventually("the write to begin", async || {
                orders.written().await > before
            })
            .await;
        }
    }
    orders.post("/events").body(batch(6)).await.expect(200);
    eventually("only whole batches", async || {
        orders.written().await % EVENTS == 0
    })
    .await;

    let mut next = BTreeMap::new();
    for n in orders.read_numbers().await {
        assert!(n >= 0, "a body that was cut off was stored");
        let expected = next.entry(n / EVENTS).or_insert(n - n % EVENTS);
        assert_eq!(n, *expected);
        *expected += 1;
    }
    assert_eq!(next[&6], 7 * EVENTS);
}
