//! How streams end, the grace that follows, and heartbeats.

use super::*;

on_both_backends!(
    clocks_and_limits_end_a_stream,
    a_hang_up_frees_the_slot_or_keeps_the_grace
);

/// The cases wait for clocks, so they run side by side.
async fn clocks_and_limits_end_a_stream(backend: Backend) {
    let node = backend.start(&[]).await;
    filled(&node, "orders", 1, 3).await;
    let fresh = async || node.subscribe(&["orders"]).await;
    tokio::join!(
        commit_timeout(fresh().await),
        stream_limit(fresh().await),
        stream_timeout(fresh().await),
        keep_alive_limit(fresh().await),
        heartbeats(fresh().await),
        nothing_owed(fresh().await),
    );
}

async fn commit_timeout(billing: Subscription) {
    let mut consumer = billing.stream("commit_timeout=1").await;
    let batch = consumer.batch().await;
    let (commit, heartbeat) = (consumer.try_commit(&batch), consumer.heartbeat());
    expect_closing(consumer.stream, "commit timeout").await;
    commit.await.refused(422, "commit timeout");
    heartbeat.await.refused(422, "commit timeout");
    assert_eq!(billing.stream("").await.consume(3).await, [0, 1, 2]);
}

async fn stream_limit(billing: Subscription) {
    let mut consumer = billing
        .stream("stream_limit=2&batch_limit=2&batch_flush_timeout=1")
        .await;
    let batch = consumer.batch().await;
    expect_keep_alive(&mut consumer).await;
    consumer.commit(&batch).await;
    expect_closing(consumer.stream, "stream limit").await;
    assert_eq!(billing.stream("").await.consume(1).await, [2]);
}

async fn stream_timeout(billing: Subscription) {
    let mut consumer = billing.stream("stream_timeout=3&batch_limit=10").await;
    let flushed = consumer.batch().await;
    assert_eq!(flushed.numbers(), [0, 1, 2]);
    assert!(
        expect_keep_alive(&mut consumer)
            .await
            .info()
            .contains("Stream timeout")
    );

    // In its grace the stream keeps its slot, and may still commit.
    billing.try_stream("").await.problem(409);
    consumer.commit(&flushed).await;
    assert!(consumer.stream.try_next().await.is_none());
    consumer
        .try_commit(&flushed)
        .await
        .refused(422, "stream timeout");
}

async fn keep_alive_limit(billing: Subscription) {
    billing.reset(&[position("orders", 0, "END")]).await;
    let consumer = billing
        .stream("stream_keep_alive_limit=2&batch_flush_timeout=1")
        .await;
    let lines = consumer.stream.rest().await;
    assert_eq!(
        Vec::from_iter(lines.iter().map(|line| (line.offset, line.texts.len()))),
        [(2, 0); 2]
    );
}

async fn heartbeats(billing: Subscription) {
    let mut consumer = billing
        .stream("commit_timeout=3&batch_limit=3&batch_flush_timeout=1")
        .await;
    let batch = consumer.batch().await;
    for _ in 0..4 {
        consumer.heartbeat().await.expect_empty(204);
        assert_eq!(expect_keep_alive(&mut consumer).await.info(), "");
    }
    assert_eq!(billing.committed().await, [-1]);
    consumer.commit(&batch).await;

    billing.post("/heartbeat").await.problem(400);
    for id in [UNKNOWN_ID, "not-a-uuid"] {
        billing.heartbeat(id).await.problem(422);
    }
}

async fn nothing_owed(billing: Subscription) {
    let mut consumer = billing
        .stream("commit_timeout=2&batch_limit=3&batch_flush_timeout=1")
        .await;
    consumer.consume(3).await;
    for _ in 0..4 {
        assert_eq!(expect_keep_alive(&mut consumer).await.info(), "");
    }
}

async fn a_hang_up_frees_the_slot_or_keeps_the_grace(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = filled(&node, "orders", 1, 0).await;
    let billing = node.subscribe(&["orders"]).await;
    // No write and no clock could reveal the hang-up within the test's deadline.
    let patient = "commit_timeout=3600&batch_flush_timeout=600";

    let idle = billing.stream(patient).await;
    let heartbeat = idle.heartbeat();
    hang_up(idle).await;
    heartbeat.await.refused(422, "disconnected");

    let mut consumer = billing.stream(patient).await;
    orders.publish(events_in(0, 0..1)).await;
    let batch = consumer.batch().await;
    let commit = consumer.try_commit(&batch);
    drop(consumer);
    billing.try_stream("").await.problem(409);
    commit.await.expect(204);
    billing.until_stats("state", json!(["unassigned"])).await;
    orders.publish(events_in(0, 1..2)).await;
    assert_eq!(billing.stream("").await.consume(1).await, [1]);
}
