//! One subscription's health.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use super::*;

on_both_backends!(
    a_streams_state_follows_its_consumer,
    a_crash_loop_is_named_with_the_size_of_its_batch,
    only_letters_that_wait_count,
    a_queue_with_workers_is_working_while_an_event_is_put_off,
    a_webhook_fails_only_while_the_event_is_retried,
    lag_has_a_history_that_outlasts_the_node,
);

async fn a_streams_state_follows_its_consumer(backend: Backend) {
    let node = backend.start(&[IMPATIENT]).await;
    let orders = filled(&node, "orders", 2, 0).await;
    let billing = node.subscribe(&["orders"]).await;
    until_state(&billing, "not_started").await;
    billing.reset(&[]).await;
    until_state(&billing, "idle").await;

    // On Kafka a transaction's marker follows these, and is no event.
    let keyed = orders.try_publish(events_in(1, 0..3));
    keyed.header("idempotency-key", "k").await.expect(200);
    let unattended = until_state(&billing, "unattended").await;
    assert!(unattended["last_commit_at"].is_null());

    let mut consumer = billing.stream("grace_seconds=0&commit_timeout=600").await;
    let stalled = until_state(&billing, "stalled").await;
    assert_eq!(
        stalled["partitions"],
        json!([{"event_type": "orders", "partition": "1"}])
    );
    assert!(stalled["oldest_waiting_seconds"].as_i64() >= Some(1));

    consumer.consume(3).await;
    assert_recent_timestamp(&until_state(&billing, "caught_up").await["last_commit_at"]);
    hang_up(consumer).await;
    billing.reset(&[position("orders", 1, &offset(2))]).await;
    assert_eq!(until_state(&billing, "idle").await["unconsumed_events"], 0);
}

async fn a_crash_loop_is_named_with_the_size_of_its_batch(backend: Backend) {
    let node = backend.start(&[]).await;
    filled(&node, "orders", 1, 12).await;
    let billing = node.subscribe(&["orders"]).await;
    let query = "batch_limit=5&grace_seconds=0";
    let mut consumer = billing.stream(query).await;
    consumer.consume(5).await;
    consumer.batch().await;
    hang_up(consumer).await;
    // One such end is an ordinary deploy.
    until_state(&billing, "unattended").await;

    let mut consumer = billing.stream(query).await;
    assert_eq!(consumer.batch().await.numbers(), [5, 6, 7, 8, 9]);
    hang_up(consumer).await;
    until_state(&billing, "failing").await;
    let report = billing.get("/health").await.ok();
    assert_eq!(report["partitions"][0]["batch_limit"], 5);

    billing.stream(query).await.consume(5).await;
    let health = billing.get("/health").await.ok()["health"].take();
    assert_ne!(health["state"], "failing");
}

async fn only_letters_that_wait_count(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = filled(&node, "orders", 1, 8).await;
    filled(&node, "returns", 1, 150).await;
    let settle = async |queue: &Subscription, count, action: &str| {
        let leases = queue.receive_exactly(count).await;
        queue.ack(&leases, json!({"action": action})).await;
    };
    let mail = node.subscribe_with(&["orders"], queue(json!({}))).await;
    settle(&mail, 8, "reject").await;
    mail.post("/dead-letters/replay").await.ok();
    settle(&mail, 8, "accept").await;
    orders.publish(events_in(0, 8..10)).await;
    settle(&mail, 2, "reject").await;
    assert_eq!(until_state(&mail, "dead_letters").await["dead_letters"], 2);

    let billing = node.subscribe(&["orders"]).await;
    let mut consumer = billing.stream("grace_seconds=0").await;
    consumer.consume(8).await;
    for _ in 0..2 {
        let rejection = json!({"cursor": consumer.batch().await.cursor()});
        let call = billing
            .post("/reject")
            .header("x-nakadi-streamid", &consumer.id);
        call.json(&rejection).await.ok();
    }
    hang_up(consumer).await;
    let replay_of_others = async || {
        let refunds = node.subscribe_with(&["returns"], queue(json!({}))).await;
        settle(&refunds, 150, "reject").await;
        refunds.post("/dead-letters/replay").await.ok();
    };
    replay_of_others().await;
    billing.post("/dead-letters/replay").await.ok();
    assert_eq!(
        column(&billing.stats().await, "unconsumed_events"),
        json!([2, 0])
    );
    assert_eq!(
        until_state(&billing, "unattended").await["unconsumed_events"],
        2
    );

    let mut consumer = billing.stream("grace_seconds=0").await;
    assert_eq!(consumer.consume(2).await, [8, 9]);
    hang_up(consumer).await;
    replay_of_others().await;
    assert_eq!(
        column(&billing.stats().await, "unconsumed_events"),
        json!([0, 0])
    );
    assert_eq!(billing.get("/health").await.ok()["health"]["state"], "idle");
}

async fn a_queue_with_workers_is_working_while_an_event_is_put_off(backend: Backend) {
    let node = backend.start(&[]).await;
    filled(&node, "orders", 1, 3).await;
    let mail = node.subscribe_with(&["orders"], queue(json!({}))).await;
    assert!(until_state(&mail, "unattended").await["last_asked_at"].is_null());

    let leases = mail.receive_exactly(3).await;
    mail.ack(&leases[..1], json!({"action": "release", "seconds": 600}))
        .await;
    mail.ack(&leases[1..], json!({"action": "accept"})).await;
    let health = until_state(&mail, "working").await;
    assert_eq!(
        [&health["deferred_events"], &health["unconsumed_events"]],
        [1, 1]
    );
    assert!(health["oldest_waiting_seconds"].is_null());
    assert_recent_timestamp(&health["last_asked_at"]);
    assert_recent_timestamp(&health["last_commit_at"]);
}

async fn a_webhook_fails_only_while_the_event_is_retried(backend: Backend) {
    let node = backend.start(&[ALLOW_LOOPBACK]).await;
    filled(&node, "orders", 1, 2).await;
    let is_down = Arc::new(AtomicBool::new(true));
    let seen = is_down.clone();
    let receiver = Receiver::start(move |_| match seen.load(Relaxed) {
        true => Answer::Status(503),
        false => Answer::Status(204),
    })
    .await;
    let members = receiver.webhook(json!({"max_attempts": 1000}));
    let partner = node.subscribe_with(&["orders"], members).await;
    let failing = until_state(&partner, "failing").await;
    assert!(
        failing["cause"].as_str().unwrap().contains("503"),
        "{failing}"
    );

    partner.post("/webhook/pause").await.expect(204);
    until_state(&partner, "paused").await;
    is_down.store(false, Relaxed);
    partner.post("/webhook/resume").await.expect(204);
    until_state(&partner, "caught_up").await;
}

async fn lag_has_a_history_that_outlasts_the_node(backend: Backend) {
    let mut node = backend.start(&["--lag-history-interval-ms=500"]).await;
    let orders = filled(&node, "orders", 1, 0).await;
    let billing = node.subscribe(&["orders"]).await;
    billing.reset(&[]).await;
    let history = async |of: &Subscription| {
        let samples = column(
            &of.get("/health").await.ok()["history"],
            "unconsumed_events",
        );
        let mut lags = samples.as_array().unwrap().clone();
        lags.dedup();
        lags
    };
    eventually("a sample", async || history(&billing).await == [0]).await;
    orders.publish(events_in(0, 0..4)).await;
    eventually("a later one", async || history(&billing).await == [0, 4]).await;

    node.restart().await;
    assert_eq!(history(&node.subscription(&billing.id)).await, [0, 4]);
}

#[tokio::test]
async fn workers_that_release_every_event_are_failing() {
    let node = Backend::Embedded.start(&[IMPATIENT]).await;
    filled(&node, "orders", 1, 3).await;
    let mail = node
        .subscribe_with(&["orders"], queue(json!({"max_attempts": 100})))
        .await;
    for _ in 0..2 {
        mail.ack(&mail.receive_exactly(3).await, json!({"action": "release"}))
            .await;
    }
    let leases = mail.receive_exactly(3).await;
    until_state(&mail, "failing").await;
    mail.ack(&leases, json!({"action": "accept"})).await;
    assert_ne!(mail.get("/health").await.ok()["health"]["state"], "failing");
}

#[tokio::test]
async fn a_batch_that_the_server_still_gathers_is_no_stall() {
    let node = Backend::Embedded.start(&[IMPATIENT]).await;
    filled(&node, "orders", 1, 3).await;
    let (gathering, hung) = (
        node.subscribe(&["orders"]).await,
        node.subscribe(&["orders"]).await,
    );
    let _first = gathering
        .stream("batch_limit=10&batch_flush_timeout=600")
        .await;
    let _second = hung.stream("batch_limit=3&batch_flush_timeout=600").await;
    until_state(&hung, "stalled").await;
    assert_eq!(
        gathering.get("/health").await.ok()["health"]["state"],
        "working"
    );
}
