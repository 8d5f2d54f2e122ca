//! Requests that never record their outcome: their node dies, freezes or loses the store.

use rdkafka::ClientConfig;
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};

use super::tampering::StoreLink;
use super::*;

on_both_backends!(
    a_node_killed_after_its_write_leaves_no_duplicate,
    a_write_is_found_after_a_switch_and_a_repartitioning,
    only_what_a_switch_cut_off_is_written_again,
);

const PATIENCE: std::time::Duration = std::time::Duration::from_secs(30);

async fn switch(orders: &EventType) {
    let switch = orders
        .post("/timelines")
        .json(&json!({"storage_id": "default"}));
    switch.await.expect(201);
}

async fn a_node_killed_after_its_write_leaves_no_duplicate(backend: Backend) {
    let (mut node, orders) = start(backend, &[]).await;
    let mut store = StoreLink::to(backend, node.storage()).await;
    let batch = spread(0..4);
    store.publish_unrecorded("k", &orders, &batch).await;
    under("k", &orders, &batch)
        .await
        .refused(409, "in progress");
    node.restart().await;
    assert!(is_replay(&insist("k", &orders, &batch).await));
    assert_eq!(stored(&orders).await, [0, 1, 2, 3]);
}

async fn a_write_is_found_after_a_switch_and_a_repartitioning(backend: Backend) {
    let (node, orders) = start(backend, &[]).await;
    let mut store = StoreLink::to(backend, node.storage()).await;
    let batch = spread(0..4);
    store.publish_unrecorded("k", &orders, &batch).await;
    switch(&orders).await;
    let growth = node.put("/event-types/orders/partition-count");
    growth
        .json(&json!({"partition_count": 3}))
        .await
        .expect(204);
    store.end_turns().await;
    assert!(is_replay(&insist("k", &orders, &batch).await));
    assert_eq!(stored(&orders).await, [0, 1, 2, 3]);
}

async fn only_what_a_switch_cut_off_is_written_again(backend: Backend) {
    let (mut node, orders) = start(backend, &[]).await;
    let mut store = StoreLink::to(backend, node.storage()).await;
    let batch = spread(0..6);
    store.publish_unrecorded("k", &orders, &batch).await;
    switch(&orders).await;
    // As if the switch had passed a frozen node, whose last records came later.
    store
        .run("UPDATE timelines SET last_offsets = '[2,0]' WHERE last_offsets IS NOT NULL")
        .await;
    store.end_turns().await;
    node.restart().await;
    assert!(!is_replay(&insist("k", &orders, &batch).await));
    assert_eq!(stored(&orders).await, Vec::from_iter(0..6));
}

#[tokio::test]
async fn a_node_frozen_before_its_write_cannot_write_when_it_wakes() {
    let (mut node, orders) = start(Backend::Kafka, &[]).await;
    let other = node.storage().start(&[]).await;
    let mut store = StoreLink::to(Backend::Kafka, node.storage()).await;
    let batch = spread(0..4);
    store.hold_new_keys().await;
    let first = tokio::spawn(under("k", &orders, &batch).try_send());
    store.until_one_is_held().await;
    node.pause();
    store.let_go().await;
    assert!(!is_replay(
        &insist("k", &other.event_type("orders"), &batch).await
    ));
    node.resume();
    first.await.unwrap().unwrap().refused(409, "in progress");
    assert!(is_replay(&under("k", &orders, &batch).await));
    assert!(!is_replay(&under("next", &orders, &spread(4..5)).await));
    assert_eq!(stored(&orders).await, [0, 1, 2, 3, 4]);
}

#[tokio::test]
async fn a_node_frozen_or_killed_during_its_write_leaves_no_duplicate() {
    const EVENTS: i64 = 8000;
    let (mut node, orders) = start(Backend::Kafka, &[]).await;
    let other = node.storage().start(&[]).await;
    let elsewhere = other.event_type("orders");
    for (round, is_killed) in [(0, false), (1, true)] {
        let (key, batch) = (
            round.to_string(),
            spread(round * EVENTS..(round + 1) * EVENTS),
        );
        let before = elsewhere.written().await;
        let first = tokio::spawn(under(&key, &orders, &batch).try_send());
        eventually("the write to begin", async || {
            elsewhere.written().await > before + 2
        })
        .await;
        if is_killed {
            node.kill()
        } else {
            node.pause()
        }
        insist(&key, &elsewhere, &batch).await.expect(200);
        if !is_killed {
            node.resume();
            let reply = first.await.unwrap().unwrap();
            assert!(matches!(reply.status, 200 | 409), "{reply}");
        }
    }
    assert_eq!(stored(&elsewhere).await, Vec::from_iter(0..2 * EVENTS));
}

#[tokio::test]
async fn an_open_transaction_loses_no_later_event_to_a_switch() {
    let (node, orders) = start(Backend::Kafka, &[]).await;
    let topic = node.storage().topics_of("orders").remove(0);
    let stalled: FutureProducer = ClientConfig::new()
        .set("bootstrap.servers", kafka_brokers())
        .set("transactional.id", &topic)
        .create()
        .unwrap();
    stalled.init_transactions(PATIENCE).unwrap();
    stalled.begin_transaction().unwrap();
    let record = FutureRecord::<(), _>::to(&topic)
        .partition(0)
        .payload(r#"{"n":9}"#);
    stalled.send(record, PATIENCE).await.unwrap();

    orders.publish(spread(0..2)).await;
    assert_eq!(orders.bounds().await, [(0, 1), (0, 0)]);
    let mut waiting = orders.stream_after("BEGIN", "").await;
    switch(&orders).await;
    stalled.abort_transaction(PATIENCE).unwrap();
    assert_eq!(waiting.next_event().await.number(), 0);
    assert_eq!(stored(&orders).await, [0, 1]);
}

#[tokio::test]
async fn a_repeat_says_so_if_the_evidence_is_gone() {
    let flags = [
        "--retention-min-ms=1",
        "--compaction-lag-ms=0",
        "--cleanup-interval-ms=50",
    ];
    let node = Backend::Embedded.start(&flags).await;
    let mut store = StoreLink::to(Backend::Embedded, node.storage()).await;
    let brief = undefined("brief").with(json!({"options": {"retention_time": 100}}));
    let (brief, keys) = (
        node.create(brief).await,
        node.create(compacted("keys")).await,
    );
    let (expiring, replaced) = (numbered(0..1), [keyed("a", 0)]);
    store.publish_unrecorded("k", &brief, &expiring).await;
    store.publish_unrecorded("k", &keys, &replaced).await;
    keys.publish([keyed("a", 1)]).await;
    eventually("retention", async || brief.bounds().await == [(1, 0)]).await;
    eventually("compaction", async || keys.read_numbers().await == [1]).await;
    store.end_turns().await;
    for _ in 0..2 {
        under("k", &brief, &expiring)
            .await
            .refused(410, "retention");
        under("k", &keys, &replaced)
            .await
            .refused(410, "compaction");
    }
    assert_eq!((brief.written().await, keys.written().await), (1, 2));
}
