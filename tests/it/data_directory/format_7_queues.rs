//! A queue and a webhook as the release with store format 7 left them.
//!
//! Of the queue's events, 0 is accepted, 1 is parked, 2 and 3 are leased, 4 has been released, and 5 is
//! open. The webhook has all six open, and is paused. `replies.json` has what their clients were told.

use std::collections::BTreeSet;

use super::released::*;
use super::*;

const FORMAT: &str = "store-7-log-1-queues";
const STILL_LEASED: &str = "UPDATE open_events SET due_at = 9000000000000 WHERE lease IS NOT NULL";
const FLAGS: [&str; 2] = [
    ALLOW_LOOPBACK,
    "--secrets-key=a2V5IGtleSBrZXkga2V5IGtleSBrZXkga2V5IGtleSA=",
];

async fn expect_all_to_go_on(node: &Node, backend: &str) {
    let told: Value = serde_json::from_slice(&fixture(FORMAT, "replies.json")).unwrap();
    let told = &told[backend];
    let jobs = node.subscription(told["queue"].as_str().unwrap());
    let leases = told["leases"].as_array().unwrap();
    let stats = jobs.delivery_stats().await;
    assert_eq!([&stats["open_events"], &stats["leased_events"]], [4, 2]);
    assert_eq!(jobs.committed().await, [1]);

    node.event_type("orders").publish(numbered(6..7)).await;
    let unleased = jobs.receive_exactly(3).await;
    assert_eq!(leased_numbers(&unleased), [4, 5, 6]);
    assert_eq!(
        column(&unleased.clone().into(), "attempt"),
        json!([2, 1, 1])
    );
    let accept = json!({"action": "accept"});
    assert_eq!(
        jobs.ack(&leases[3..4], json!({"action": "defer", "seconds": 1}))
            .await,
        json!(["done"])
    );
    assert_eq!(
        jobs.ack(leases, accept.clone()).await,
        json!(["stale", "stale", "done", "stale", "stale"])
    );
    jobs.ack(&unleased, accept.clone()).await;
    assert_eq!(
        jobs.post("/dead-letters/replay").await.ok(),
        json!({"replayed": 1})
    );
    let rest = jobs.receive_exactly(2).await;
    assert_eq!(
        BTreeSet::from_iter(leased_numbers(&rest)),
        BTreeSet::from([1, 3])
    );
    jobs.ack(&rest, accept).await;
    assert_eq!(jobs.committed().await, [6]);

    let (hook, receiver) = (
        node.subscription(told["webhook"].as_str().unwrap()),
        Receiver::accepting().await,
    );
    assert_eq!(hook.delivery_stats().await["secrets_encrypted"], true);
    hook.put(&hook.get("").await.ok().with(receiver.webhook(json!({}))))
        .await
        .expect(204);
    hook.post("/webhook/resume").await.expect(204);
    assert_eq!(receiver.numbers(7).await, Vec::from_iter(0..7));
    let first = receiver.pushes().remove(0);
    assert!(
        first.attempt() == 2 && first.is_signed_with(&told["secret"]),
        "{first:?}"
    );
}

#[tokio::test]
async fn a_directory_keeps_its_open_leased_and_parked_events() {
    let storage = released_directory(FORMAT).await;
    run_in_sqlite(&storage.directory().join("store.sqlite"), STILL_LEASED).await;
    expect_all_to_go_on(&storage.start(&FLAGS).await, "embedded").await;
}

#[tokio::test]
async fn a_database_keeps_its_open_leased_and_parked_events() {
    let storage = Backend::Kafka.storage().await;
    load_released_dump(FORMAT, &storage).await;
    make_topics_for(&storage, 6).await;
    sqlx::raw_sql(STILL_LEASED)
        .execute(&mut postgres(&storage).await)
        .await
        .unwrap();
    expect_all_to_go_on(&storage.start(&FLAGS).await, "kafka").await;
}

#[tokio::test]
async fn todays_open_and_waiting_events_migrate_to_kafka() {
    let shared = Backend::Kafka.storage().await;
    let mut node = Backend::Embedded
        .start(&[&shared.topic_prefix_flag()])
        .await;
    node.create(undefined("orders"))
        .await
        .publish(numbered(0..3))
        .await;
    let jobs = node
        .subscribe_with(&["orders"], queue(json!({"lease_seconds": 600})))
        .await;
    let leases = jobs.receive_exactly(2).await;
    jobs.ack(&leases[..1], json!({"action": "defer", "seconds": 1}))
        .await;
    node.kill();

    succeeds(&mut migrate(node.storage(), &shared)).await;
    let moved = shared.start(&[]).await;
    let jobs = moved.subscription(&jobs.id);
    assert_eq!(
        jobs.ack(&leases[1..], json!({"action": "release"})).await,
        json!(["done"])
    );
    assert_eq!(
        BTreeSet::from_iter(leased_numbers(&jobs.receive_exactly(3).await)),
        BTreeSet::from([0, 1, 2])
    );
}
