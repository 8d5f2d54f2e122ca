//! What a key stands for, and what a repeat is told.

use futures_util::future::join_all;
use rdkafka::admin::{AdminOptions, AlterConfig, ResourceSpecifier};

use super::tampering::{StoreLink, open_sqlite};
use super::*;
use crate::operation::{Protocol, behind_proxy};

on_both_backends!(
    a_repeat_is_stored_once_and_another_request_is_refused,
    keys_belong_to_their_caller_and_event_type,
    repeats_at_the_same_time_are_stored_once,
    a_key_is_free_after_a_day_and_its_row_is_removed,
    a_subscription_drains_past_keyed_batches,
);

async fn a_repeat_is_stored_once_and_another_request_is_refused(backend: Backend) {
    let (node, orders) = start(backend, &[]).await;
    let batch = spread(0..4);
    for (key, cause) in [
        ("", "1 to 255"),
        (&"k".repeat(256), "not 256"),
        ("a\tb", "printable"),
    ] {
        under(key, &orders, &batch).await.refused(400, cause);
    }
    // None of these uses the key up.
    under("k", &orders, &[json!({"n": 9})]).await.items();
    under("k", &orders, &[]).await.expect(200);
    let dry_run = under("k", &orders, &spread(8..9)).query("dry_run", "true");
    dry_run.await.expect(200);

    assert!(!is_replay(&under("k", &orders, &batch).await));
    let other = match backend {
        Backend::Embedded => None,
        Backend::Kafka => Some(node.storage().start(&[]).await),
    };
    let elsewhere = other.as_ref().unwrap_or(&node).event_type("orders");
    assert!(is_replay(&under("k", &elsewhere, &batch).await));
    assert!(is_replay(&under("\"k\"", &elsewhere, &batch).await));

    let tag = format!("consumer_subscription_id={}", uuid::Uuid::new_v4());
    for other_request in [
        under("k", &elsewhere, &spread(4..6)),
        under("k", &elsewhere, &batch).header("x-consumer-tag", &tag),
        (elsewhere.post("/deleted-events").json(&json!(batch))).header("idempotency-key", "k"),
    ] {
        other_request.await.refused(422, "Idempotency-Key");
    }
    assert_eq!(stored(&orders).await, [0, 1, 2, 3]);
}

async fn keys_belong_to_their_caller_and_event_type(backend: Backend) {
    let provider = Provider::start().await;
    let flags = provider.flags();
    let node = backend
        .start(&Vec::from_iter(flags.iter().map(String::as_str)))
        .await;
    let [ann, bob] =
        ["ann", "bob"].map(|name| node.with_token(&provider.token(json!({"sub": name}))));
    let orders = ann.create(user_partitioned("orders", 2)).await;
    let keys = ann.create(compacted("keys")).await;
    let batch = spread(0..2);
    for replayed in [false, true] {
        for orders in [&orders, &bob.event_type("orders")] {
            assert_eq!(is_replay(&under("k", orders, &batch).await), replayed);
        }
        let deletion = keys.post("/deleted-events").json(&json!([tombstone("a")]));
        assert_eq!(
            is_replay(&deletion.header("idempotency-key", "k").await),
            replayed
        );
    }
    assert_eq!(stored(&orders).await, [0, 0, 1, 1]);

    orders.delete().await.expect(200);
    ann.create(user_partitioned("orders", 2)).await;
    assert!(!is_replay(&under("k", &orders, &batch).await));
    assert_eq!(stored(&orders).await, [0, 1]);
}

async fn repeats_at_the_same_time_are_stored_once(backend: Backend) {
    let (_node, orders) = start(backend, &[]).await;
    let batches = Vec::from_iter((0..5).map(|n| (n.to_string(), spread(n * 4..n * 4 + 4))));
    let repeats = batches.iter().cycle().take(20);
    let replies = join_all(repeats.map(|(key, batch)| insist(key, &orders, batch))).await;
    assert_eq!(replies.iter().filter(|reply| !is_replay(reply)).count(), 5);
    assert_eq!(stored(&orders).await, Vec::from_iter(0..20));
}

async fn a_key_is_free_after_a_day_and_its_row_is_removed(backend: Backend) {
    const A_DAY_LATER: &str = "UPDATE publish_keys SET expires_at = expires_at - 86400000";
    let (mut node, orders) = start(backend, &[]).await;
    let mut store = StoreLink::to(backend, node.storage()).await;
    let first = spread(0..1);
    for key in ["reused", "forgotten"] {
        under(key, &orders, &first).await.expect(200);
    }
    store.run(A_DAY_LATER).await;
    let batch = spread(1..2);
    assert!(!is_replay(&under("reused", &orders, &batch).await));
    // The day may have passed only on the store's clock, so a repeat still counts for an hour.
    assert!(is_replay(&under("forgotten", &orders, &first).await));
    store
        .run("UPDATE publish_keys SET expires_at = expires_at - 3600000")
        .await;
    node.restart().await;
    eventually("tidying", async || store.keys().await == 1).await;
    assert!(is_replay(&under("reused", &orders, &batch).await));
}

async fn a_subscription_drains_past_keyed_batches(backend: Backend) {
    let (node, orders) = start(backend, &[]).await;
    let billing = node.subscribe(&["orders"]).await;
    let mut consumer = billing.stream("batch_flush_timeout=1").await;
    for n in 0..3 {
        under(&n.to_string(), &orders, &spread(n..n + 1))
            .await
            .expect(200);
        assert_eq!(consumer.consume(1).await, [n]);
    }
    billing
        .until_stats("unconsumed_events", json!([0, 0]))
        .await;
}

#[tokio::test]
async fn a_slow_disk_gives_409_meanwhile_and_no_duplicate_afterwards() {
    let (node, orders) = start(Backend::Embedded, &["--publish-timeout-ms", "2000"]).await;
    let mut store = StoreLink::to(Backend::Embedded, node.storage()).await;
    let mut log = StoreLink::Sqlite(open_sqlite(node.storage(), "log.sqlite").await);
    let batch = spread(0..4);
    log.run("BEGIN IMMEDIATE").await;
    let (first, second) = tokio::join!(under("k", &orders, &batch).into_future(), async {
        eventually("the key's row", async || store.keys().await == 1).await;
        under("k", &orders, &batch).await
    });
    second.refused(409, "in progress");
    assert_eq!(second.header("retry-after"), Some("1"));
    // SQLite gives up after the same time as the request.
    assert!(matches!(first.status, 207 | 503), "{first}");
    log.run("ROLLBACK").await;
    insist("k", &orders, &batch).await.expect(200);
    assert_eq!(stored(&orders).await, [0, 1, 2, 3]);
}

pub async fn limit_messages(node: &Node, bytes: &str) {
    let topic = node.storage().topics_of("orders").remove(0);
    let change = AlterConfig::new(ResourceSpecifier::Topic(&topic)).set("max.message.bytes", bytes);
    let altered = kafka_admin()
        .alter_configs([&change], &AdminOptions::new())
        .await;
    altered.unwrap();
}

/// A member that does not compress.
pub fn noise() -> Value {
    json!({"noise": String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(20_000))})
}

#[tokio::test]
async fn a_repeat_after_a_207_writes_only_what_is_missing() {
    let (node, orders) = start(Backend::Kafka, &[]).await;
    let large = |n| event_in(1, n).with(noise());
    limit_messages(&node, "5000").await;
    eventually("the limit", async || {
        orders.try_publish([large(-1)]).await.status == 207
    })
    .await;

    let batch = [event_in(0, 0), large(1)];
    let reply = under("k", &orders, &batch).await;
    let detail = &reply.expect(207).json()[1]["detail"];
    assert!(
        detail.as_str().unwrap().contains("same Idempotency-Key"),
        "{reply}"
    );
    assert_eq!(reply.header("idempotency-key"), Some("k"));
    limit_messages(&node, "1000000").await;
    eventually("the repeat", async || {
        under("k", &orders, &batch).await.status == 200
    })
    .await;
    assert_eq!(stored(&orders).await, [0, 1]);
}

#[tokio::test]
async fn without_the_store_only_a_keyed_publish_is_refused() {
    let storage = Backend::Kafka.storage().await;
    let (_process, node, postgres) = behind_proxy(&storage, Protocol::Any, "600000").await;
    let orders = node.create(user_partitioned("orders", 2)).await;
    orders.publish(spread(0..1)).await;
    postgres.set_open(false);
    let batch = spread(2..4);
    under("k", &orders, &batch).await.problem(503);
    orders.publish(spread(1..2)).await;
    postgres.set_open(true);
    assert!(!is_replay(&insist("k", &orders, &batch).await));
    assert_eq!(stored(&orders).await, [0, 1, 2, 3]);
}
