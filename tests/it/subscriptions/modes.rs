//! The rules for setting up a filter, a queue or a webhook.

use super::*;

#[tokio::test]
async fn bad_settings_are_refused_with_their_cause() {
    let node = Backend::Embedded.start(&[]).await;
    filled(&node, "orders", 1, 0).await;
    let hook = |more| json!({"delivery": json!({"mode": "webhook", "url": "http://localhost:1/"}).with(more)});
    for (members, status, cause) in [
        (json!({"filter": "event.total >"}), 422, "\"filter\""),
        (json!({"filter": "order.total > 1"}), 422, "order"),
        (
            json!({"delivery": {"mode": "mail"}}),
            400,
            "stream, queue, webhook",
        ),
        (queue(json!({"lease_secs": 5})), 400, "lease_secs"),
        (queue(json!({"lease_seconds": 0})), 422, "from 1 to 43200"),
        (
            queue(json!({"max_open_events": 10_001})),
            422,
            "from 1 to 10000",
        ),
        (
            queue(json!({"url": "http://localhost:1/"})),
            422,
            "does not apply",
        ),
        (queue(json!({"ordering": "partition"})), 422, "key or none"),
        (
            queue(json!({"ordering_key": "id"})),
            422,
            "needs the ordering key",
        ),
        (queue(json!({"ordering": "key"})), 422, "have no keys"),
        (queue(json!({"not_before": "$.at"})), 422, "not a path"),
        (
            queue(json!({"delay_seconds": 40_000_000})),
            422,
            "from 0 to 31622400",
        ),
        (queue(json!({"fields": ["id"]})), 422, "does not apply"),
        (queue(json!({"headers": {"a": "b"}})), 422, "does not apply"),
        (
            json!({"dead_letter_lifetime_seconds": 400_000_000}),
            422,
            "from 0 to",
        ),
        (
            hook(json!({"not_before": "at"})),
            422,
            "holds up all later ones",
        ),
        (
            hook(json!({"format": "cloudevents", "fields": ["metadata.eid"]})),
            422,
            "both or neither",
        ),
        (hook(json!({"fields": []})), 422, "from 1 to 200 paths"),
        (hook(json!({"fields": ["lines[0].sku"]})), 422, "not a path"),
        (
            hook(json!({"headers": {"Webhook-Id": "a"}})),
            422,
            "only Rioni sets",
        ),
        (
            hook(json!({"headers": {"host": "a"}})),
            422,
            "only Rioni sets",
        ),
        (
            hook(json!({"headers": {"a": "b\r\nc: d"}})),
            422,
            "one line",
        ),
        (
            hook(json!({"headers": {"a: b\r\nc": "d"}})),
            422,
            "has a name that",
        ),
        (hook(json!({"headers": {"a": "b", "A": "c"}})), 422, "twice"),
        (
            hook(json!({"headers": {"a": "********"}})),
            422,
            "its real value",
        ),
        (
            hook(json!({"oauth2": {"client_id": "a"}})),
            422,
            "token_url\" is required",
        ),
        (
            hook(
                json!({"oauth2": {"token_url": "http://127.0.0.1:1/", "client_id": "a", "client_secret": "b"}}),
            ),
            422,
            "token_url\" is refused",
        ),
        (
            json!({"delivery": {"mode": "webhook"}}),
            422,
            "url\" is required",
        ),
        (hook(json!({"url": "ftp://localhost/"})), 422, "https://"),
        (
            hook(json!({"url": "http://me:pass@localhost/"})),
            422,
            "credentials",
        ),
        (
            hook(json!({"url": "http://127.0.0.1:1/"})),
            422,
            "--webhook-allow-network",
        ),
        (
            hook(json!({"min_backoff_ms": 9, "max_backoff_ms": 8})),
            422,
            "at least min_backoff_ms",
        ),
        (
            hook(json!({"format": "cloudevents_binary", "batch_limit": 2})),
            422,
            "must be 1",
        ),
    ] {
        let body = subscription(&["orders"]).with(members);
        node.post("/subscriptions")
            .json(&body)
            .await
            .refused(status, cause);
    }
    assert_eq!(node.get("/subscriptions").await.ok()["items"], json!([]));
}

#[tokio::test]
async fn a_subscription_keeps_its_mode_and_the_calls_of_that_mode() {
    let node = Backend::Embedded.start(&[]).await;
    let orders = filled(&node, "orders", 1, 1).await;
    let plain = subscription(&["orders"]);
    let create = |members| {
        node.post("/subscriptions")
            .json(&plain.clone().with(members))
    };
    let stored = create(queue(json!({}))).await.expect(201).json();
    let jobs = node.subscription(stored["id"].as_str().unwrap());
    // `end` is the end at creation, though nobody has read yet.
    orders.publish(events_in(0, 1..2)).await;
    assert_eq!(leased_numbers(&jobs.receive_exactly(1).await), [1]);

    create(queue(json!({"lease_seconds": 30})))
        .await
        .expect(200);
    for other in [
        json!({}),
        queue(json!({"lease_seconds": 31})),
        queue(json!({})).with(json!({"filter": "true"})),
    ] {
        create(other)
            .await
            .refused(409, "another filter or delivery");
    }
    jobs.put(&stored.clone().with(json!({"delivery": {"mode": "stream"}})))
        .await
        .refused(422, "delivery.mode");
    jobs.put(&stored.clone().without("delivery"))
        .await
        .expect(204);
    assert_eq!(jobs.get("").await.ok()["delivery"], stored["delivery"]);

    let feeder = jobs.stats().await[0]["stream_id"].take();
    jobs.try_commit(feeder.as_str().unwrap(), &[commit_cursor("orders", 0, 1)])
        .await
        .refused(409, "queue");
    jobs.try_stream("").await.refused(409, "queue");
    jobs.post("/webhook/pause").await.refused(409, "webhook");
    let streamed = node.subscribe(&["orders"]).await;
    streamed
        .post("/receive")
        .json(&json!({}))
        .await
        .refused(409, "stream");
    let members = streamed.get("").await.ok();
    assert!(members.get("filter").is_none() && members.get("delivery").is_none());
}
