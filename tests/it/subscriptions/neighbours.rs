//! Leases, readiness and commits beside other tenants' deliveries.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use futures_util::{StreamExt, stream};
use sqlx::Connection;

use super::*;

on_both_backends!(a_commit_does_not_queue_behind_webhooks);

async fn many_webhooks(node: &Api, count: usize, webhook: &Value) {
    stream::iter(0..count)
        .for_each_concurrent(8, async |_| {
            node.subscribe_with(&["noise"], webhook.clone()).await;
        })
        .await;
    eventually("every webhook to start", async || {
        let metrics = node.get("/metrics").await.ok();
        metrics["counters"]["nakadi.eventtypes.noise.consumers"]["count"] == count
    })
    .await;
}

/// The wait is counted in the webhooks' requests, so the machine's speed does not matter.
async fn a_commit_does_not_queue_behind_webhooks(backend: Backend) {
    const WEBHOOKS: usize = 120;
    const COMMITS: usize = 15;
    let node = backend.start(&[ALLOW_LOOPBACK]).await;
    let noise = filled(&node, "noise", 1, 0).await;
    filled(&node, "orders", 1, COMMITS as i64).await;
    let mut consumer = node.subscribe(&["orders"]).await.stream("").await;
    let pushes = Arc::new(AtomicUsize::new(0));
    let counted = pushes.clone();
    let receiver = Receiver::start(move |_| {
        counted.fetch_add(1, Relaxed);
        Answer::Status(204)
    })
    .await;
    many_webhooks(&node, WEBHOOKS, &receiver.webhook(json!({}))).await;
    noise.publish(events_in(0, 0..60)).await;
    receiver.until(WEBHOOKS).await;

    let mut waits = Vec::new();
    for _ in 0..COMMITS {
        let (batch, before) = (consumer.batch().await, pushes.load(Relaxed));
        consumer.commit(&batch).await;
        waits.push(pushes.load(Relaxed) - before);
    }

    waits.sort_unstable();
    assert!(waits[COMMITS / 2] < WEBHOOKS / 4, "{waits:?}");
    // The webhooks were busy all along, and are not starved either.
    receiver.until(pushes.load(Relaxed) + WEBHOOKS).await;
}

#[tokio::test]
async fn deliveries_that_hang_leave_a_connection_for_leases_and_commits() {
    const RENEWED_AT: &str = "SELECT seen_at FROM nodes";
    const STUCK: &str = "SELECT count(*) > 0 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))";
    for connections in ["--database-connections=3", "--database-connections=10"] {
        let mut node = Backend::Kafka.start(&[ALLOW_LOOPBACK, connections]).await;
        let noise = filled(&node, "noise", 1, 0).await;
        let orders = filled(&node, "orders", 1, 1).await;
        let mut consumer = node.subscribe(&["orders"]).await.stream("").await;
        assert_eq!(consumer.consume(1).await, [0]);
        let receiver = Receiver::accepting().await;
        many_webhooks(&node, 24, &receiver.webhook(json!({}))).await;

        let url = node.storage().database_url();
        let mut database = connect_to_postgres(&url).await.unwrap();
        let mut holder = database.begin().await.unwrap();
        let lock = sqlx::query("LOCK TABLE window_pages");
        lock.execute(&mut *holder).await.unwrap();
        noise.publish(events_in(0, 0..1)).await;
        eventually("deliveries to hang", async || {
            let stuck = sqlx::query_scalar(STUCK).fetch_one(&mut *holder);
            stuck.await.unwrap()
        })
        .await;
        // As after a change on another node, which makes each stream check its rights again.
        let mut other = connect_to_postgres(&url).await.unwrap();
        let change = sqlx::query("UPDATE registry SET revision = revision + 1");
        change.execute(&mut other).await.unwrap();

        for n in 1..4 {
            let mut renewed_at = async || -> i64 {
                let time = sqlx::query_scalar(RENEWED_AT).fetch_one(&mut *holder);
                time.await.unwrap()
            };
            let before = renewed_at().await;
            eventually("a renewal", async || renewed_at().await > before).await;
            orders.publish(events_in(0, n..n + 1)).await;
            assert_eq!(consumer.consume(1).await, [n]);
            node.get("/ready").await.expect(200);
        }
        consumer.heartbeat().await.expect(204);
        // Nothing had to time out to make room.
        let log = node.process().stderr();
        assert!(!log.contains("ends early"), "{log}");

        holder.rollback().await.unwrap();
        assert_eq!(receiver.numbers(24).await, [0; 24]);
    }
}
