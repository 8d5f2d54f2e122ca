//! Retention and compaction really remove events, and cursors outlive them.

use crate::support::*;

on_both_backends!(
    old_events_expire_while_newer_ones_stay,
    offsets_go_on_after_full_expiry_and_a_restart,
    keys_compact_and_cursors_stay_valid,
    compact_and_delete_does_both,
);

const HOUR_MS: i64 = 3_600_000;
pub const EAGER: &[&str] = &[
    "--retention-min-ms=1",
    "--compaction-lag-ms=1",
    "--segment-ms=200",
    "--tombstone-retention-ms=100",
    "--cleanup-interval-ms=100",
];

pub fn retaining(definition: Value, retention_ms: i64) -> Value {
    definition.with(json!({"options": {"retention_time": retention_ms}}))
}

/// Waits until the only events left, fillers apart, have these offsets and numbers.
async fn compact_to(stock: &EventType, expected: &[(i64, i64)]) {
    eventually("compaction", async || {
        // Kafka compacts only closed segments, and only a write closes one.
        stock.publish([keyed("filler", -1)]).await;
        let events = stock.read_all().await;
        let left = events.iter().map(|event| (event.offset, event.number()));
        left.filter(|&(_, n)| n >= 0).eq(expected.iter().copied())
    })
    .await;
}

async fn old_events_expire_while_newer_ones_stay(backend: Backend) {
    let node = backend.start(EAGER).await;
    let kept = node.create(undefined("kept")).await;
    kept.publish(numbered(0..1)).await;
    let orders = node.create(retaining(undefined("orders"), 4000)).await;

    let mut next = 0;
    eventually("the first event to expire", async || {
        orders.publish(numbered(next..next + 1)).await;
        next += 1;
        orders.bounds().await[0].0 > 0
    })
    .await;

    let newest = orders
        .stream_after(&offset(next - 2), "")
        .await
        .next_event()
        .await;
    assert_eq!((newest.offset, newest.number()), (next - 1, next - 1));
    let problem = orders
        .try_stream_from(&json!([cursor(0, "-1")]), "")
        .await
        .problem(412);
    assert_eq!(problem["partition"], "0");
    assert!(
        (0..next - 1).contains(&offset_number(&problem["oldest_usable_offset"])),
        "{problem}"
    );
    assert_eq!(kept.read_numbers().await, [0]);
}

async fn offsets_go_on_after_full_expiry_and_a_restart(backend: Backend) {
    let mut node = backend.start(EAGER).await;
    let orders = node.create(undefined("orders")).await;
    orders.publish(numbered(0..10)).await;
    // Reading first puts the events in the cache, which must not keep them alive.
    assert_eq!(orders.read_all().await.len(), 10);

    orders
        .put(&retaining(undefined("orders"), 1))
        .await
        .expect(200);
    eventually("every event to expire", async || {
        orders.bounds().await == [(10, 9)]
    })
    .await;
    orders
        .put(&retaining(undefined("orders"), HOUR_MS))
        .await
        .expect(200);

    let problem = orders
        .try_stream_from(&json!([cursor(0, &offset(8))]), "")
        .await
        .problem(412);
    assert_eq!(problem["oldest_usable_offset"], offset(9));
    let lag = orders.get("/partitions/0?consumed_offset=4").await.ok();
    assert_eq!(lag["unconsumed_events"], 5);

    node.restart().await;
    assert_eq!(orders.bounds().await, [(10, 9)]);
    orders.publish(numbered(10..11)).await;
    for start in ["BEGIN", &offset(9)] {
        let event = orders.stream_after(start, "").await.next_event().await;
        assert_eq!((event.offset, event.number()), (10, 10));
    }
}

async fn keys_compact_and_cursors_stay_valid(backend: Backend) {
    let mut node = backend.start(EAGER).await;
    // Retention does not apply to this policy, however short it is.
    let stock = node.create(retaining(compacted("stock"), 1)).await;
    let keys = ["a", "b", "a", "gone", "c", "a"];
    stock
        .publish(keys.into_iter().zip(0..).map(|(key, n)| keyed(key, n)))
        .await;
    stock
        .post("/deleted-events")
        .json(&json!([tombstone("gone")]))
        .await
        .expect(200);

    compact_to(&stock, &[(1, 1), (4, 4), (5, 5)]).await;

    let written = stock.written().await;
    node.restart().await;
    for (after, next) in [(-1, 1), (0, 1), (1, 4), (2, 4), (3, 4), (4, 5)] {
        let event = stock
            .stream_after(&offset(after), "")
            .await
            .next_event()
            .await;
        assert_eq!(
            (event.offset, event.number()),
            (next, next),
            "after {after}"
        );
    }
    stock.publish([keyed("b", 6)]).await;
    compact_to(&stock, &[(4, 4), (5, 5), (written, 6)]).await;
}

async fn compact_and_delete_does_both(backend: Backend) {
    let node = backend.start(EAGER).await;
    let both = business("stock").with(json!({"cleanup_policy": "compact_and_delete"}));
    let stock = node.create(both.clone()).await;
    stock
        .publish([keyed("a", 0), keyed("a", 1), keyed("b", 2)])
        .await;

    compact_to(&stock, &[(1, 1), (2, 2)]).await;

    let written = stock.written().await;
    stock.put(&retaining(both, 1)).await.expect(200);
    eventually("every key to expire", async || {
        stock.bounds().await == [(written, written - 1)]
    })
    .await;
}
