//! HEAD answers as GET would, and changes nothing.

use reqwest::Method;

use super::*;

on_both_backends!(
    head_takes_no_slot_and_fixes_no_start,
    head_is_refused_as_get_is
);

async fn head_takes_no_slot_and_fixes_no_start(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = filled(&node, "orders", 1, 1).await;
    let from_end = json!({"read_from": "end"});
    let subscription = node.subscribe_with(&["orders"], from_end).await;

    for rest in [
        "/events",
        "/events",
        "/cursors",
        "/stats",
        "/dead-letters",
        "",
    ] {
        subscription
            .call(Method::HEAD, rest)
            .await
            .expect_empty(200);
    }
    for path in ["/subscriptions/ID/events", "/event-types/orders/events"] {
        let head = || node.call(Method::HEAD, &path.replace("ID", &subscription.id));
        let (lines, events) = (
            head().await,
            head().header("accept", "text/event-stream").await,
        );
        assert_eq!(
            lines.header("content-type"),
            Some("application/x-json-stream")
        );
        assert_eq!(events.header("content-type"), Some("text/event-stream"));
        assert_eq!(lines.header("x-nakadi-streamid"), None);
    }
    assert!(subscription.committed().await.is_empty());

    let mut consumer = subscription.stream("").await;
    orders.publish(events_in(0, 1..2)).await;
    assert_eq!(consumer.consume(1).await, [1]);
    hang_up(consumer).await;
    orders.publish(events_in(0, 2..3)).await;
    subscription
        .call(Method::HEAD, "/events")
        .await
        .expect_empty(200);
    assert_eq!(subscription.stream("").await.consume(1).await, [2]);
}

async fn head_is_refused_as_get_is(backend: Backend) {
    let node = backend.start(&[]).await;
    filled(&node, "orders", 1, 0).await;
    let taken = node.subscribe(&["orders"]).await;
    let _consumer = taken.stream("").await;
    let queue = node.subscribe_with(&["orders"], queue(json!({}))).await;

    for (subscription, rest, status) in [
        (&taken, "/events", 409),
        (&taken, "/events?commit_timeout=9999", 422),
        (&queue, "/events", 409),
        (&node.subscription(UNKNOWN_ID), "/events", 404),
    ] {
        let head = subscription.call(Method::HEAD, rest).await;
        assert_eq!(head.status, status, "{head}");
        subscription.get(rest).await.problem(status);
    }
}
