//! The figures of subscriptions.

use super::*;

on_both_backends!(
    lag_is_known_with_and_without_a_stream,
    counts_what_retention_took_and_what_was_parked,
);

async fn lag_is_known_with_and_without_a_stream(backend: Backend) {
    let node = backend
        .start(&[OFTEN, "--metrics-max-subscriptions=2"])
        .await;
    let orders = node.create(user_partitioned("orders", 2)).await;
    let oldest = node.subscribe(&["orders"]).await;
    let events = [0, 0, 0, 1, 1].map(|partition| event_in(partition, 0));
    orders.publish(events).await;
    let subscribe = async |application: &str, after: &str| {
        let members = json!({"owning_application": application});
        let new = node.subscribe_with(&["orders"], members).await;
        new.reset(&[0, 1].map(|partition| position("orders", partition, after)))
            .await;
        new
    };
    let idle = subscribe(r#"a "b" \c"#, &offset(0)).await;
    let busy = subscribe("shipping", "BEGIN").await;
    let (of_idle, of_busy) = ([("subscription", &*idle.id)], [("subscription", &*busy.id)]);

    until(&node, "rioni_subscription_lag_events", &of_busy, 5.0).await;
    busy_consumes(&node, &busy).await;
    eventually("the idle one's lag to age", async || {
        let seconds = scrape(&node)
            .await
            .get("rioni_subscription_lag_seconds", &of_idle);
        seconds.is_some_and(|seconds| (2.0..120.0).contains(&seconds))
    })
    .await;
    let seen = scrape(&node).await;
    for (name, value) in [
        ("lag_events", 3.0),
        ("lost_events", 0.0),
        ("unassigned_partitions", 2.0),
    ] {
        let found = seen.get(&format!("rioni_subscription_{name}"), &of_idle);
        assert_eq!(found, Some(value), "{name}");
    }
    assert_eq!(
        seen.get("rioni_subscription_lag_seconds", &of_busy),
        Some(0.0)
    );
    let unattended = [of_idle[0], ("state", "unattended")];
    assert_eq!(seen.get("rioni_subscription_state", &unattended), Some(1.0));
    let last_commit = |of| seen.get("rioni_subscription_last_commit_timestamp_seconds", of);
    assert!(last_commit(&of_idle) == Some(0.0) && last_commit(&of_busy) > Some(1.7e9));
    assert_eq!(seen.get("rioni_subscriptions", &[]), Some(3.0));
    assert_eq!(seen.get("rioni_subscriptions_unmeasured", &[]), Some(1.0));
    assert_eq!(seen.get("rioni_lag_measurement_complete", &[]), Some(1.0));
    assert!(seen.mentions(r#"a \"b\" \\c"#) && !seen.mentions(&oldest.id));
}

async fn busy_consumes(api: &Api, busy: &Subscription) {
    let labels = [("subscription", &*busy.id)];
    let mut consumer = busy.stream("").await;
    consumer.consume(5).await;
    until(api, "rioni_subscription_lag_events", &labels, 0.0).await;
    until(
        api,
        "rioni_subscription_unassigned_partitions",
        &labels,
        0.0,
    )
    .await;
}

async fn counts_what_retention_took_and_what_was_parked(backend: Backend) {
    let eager = [
        "--retention-min-ms=1",
        "--segment-ms=200",
        "--cleanup-interval-ms=100",
    ];
    let node = backend.start(&[&eager[..], &[OFTEN]].concat()).await;
    let fleeting = undefined("orders").with(json!({"options": {"retention_time": 500}}));
    let orders = node.create(fleeting).await;
    let late = node.subscribe(&["orders"]).await;
    place(&late, "BEGIN").await;
    orders.publish(numbered(0..3)).await;

    let scans = node.create(undefined("scans")).await;
    scans.publish(numbered(0..1)).await;
    let parking = json!({"read_from": "begin", "annotations": {
        "nakadi.zalando.org/subscription-max-event-send-count": "2",
        "nakadi.zalando.org/subscription-unprocessable-event-policy": "DEAD_LETTER_QUEUE",
    }});
    let failing = node.subscribe_with(&["scans"], parking).await;
    eventually("the event to be parked", async || {
        // The stream ends by itself, and the next is refused until it has.
        failing
            .try_stream("commit_timeout=1&stream_timeout=2&batch_flush_timeout=1")
            .await;
        failing.get("/dead-letters").await.ok()["items"] != json!([])
    })
    .await;

    let (of_late, of_failing) = (
        [("subscription", &*late.id)],
        [("subscription", &*failing.id)],
    );
    until(&node, "rioni_subscription_dead_letters", &of_failing, 1.0).await;
    failing.post("/dead-letters/replay").await.expect(200);
    until(&node, "rioni_subscription_dead_letters", &of_failing, 0.0).await;
    until(&node, "rioni_subscription_lost_events", &of_late, 3.0).await;
    until(&node, "rioni_subscription_lag_events", &of_late, 0.0).await;
}
