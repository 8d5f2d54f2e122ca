//! Counts of requests, refusals and events.

use super::*;

on_both_backends!(counts_requests_and_events_while_their_type_exists);

async fn counts_requests_and_events_while_their_type_exists(backend: Backend) {
    let node = backend.start(&[OFTEN, "--max-batch-bytes=2000"]).await;
    let orders = node.create(undefined("orders")).await;
    let strict = node.create(business("strict")).await;
    orders.publish([json!({"n": 1}), json!({"n": 22})]).await;
    orders.post("/events").body("[{").await.problem(400);
    orders
        .post("/events")
        .body(" ".repeat(2001))
        .await
        .problem(413);
    strict.try_publish([json!({})]).await.expect(422);
    node.get("/nowhere").await.problem(404);
    node.get("/event-types/absent").await.problem(404);
    let invented = reqwest::Method::from_bytes(b"BREW").unwrap();
    node.call(invented, "/event-types").await.problem(405);
    let billing = node.subscribe(&["orders"]).await;
    place(&billing, "BEGIN").await;
    let mut consumer = billing.stream("").await;
    consumer.consume(2).await;
    let mut stream = orders.stream_after(&offset(0), "").await;
    stream.next_event().await;

    let seen = scrape(&node).await;
    let of_orders = [("event_type", "orders")];
    let publishing = [("route", "/event-types/{name}/events"), ("method", "POST")];
    let rows: &[(&str, &Labels, f64)] = &[
        ("published_events_total", &of_orders, 2.0),
        ("published_bytes_total", &of_orders, 15.0),
        ("streamed_events_total", &of_orders, 3.0),
        ("streamed_bytes_total", &of_orders, 23.0),
        ("event_type_streams", &of_orders, 2.0),
        ("publishes_total", &[of_orders[0], ("status", "400")], 1.0),
        ("http_requests_total", &publishing, 4.0),
        ("http_requests_total", &[("route", "unmatched")], 1.0),
        ("http_requests_total", &[("method", "other")], 1.0),
        ("http_request_duration_seconds_count", &publishing, 4.0),
        ("refusals_total", &[("cause", "malformed")], 1.0),
        ("refusals_total", &[("cause", "too_large")], 1.0),
        ("refusals_total", &[("cause", "invalid_event")], 1.0),
        ("refusals_total", &[("cause", "not_found")], 3.0),
        ("refusals_total", &[], 6.0),
        ("open_streams", &[], 2.0),
        ("in_flight_bytes", &[], 0.0),
        ("lease_held", &[], 1.0),
    ];
    for (name, labels, value) in rows {
        let found = seen.get(&format!("rioni_{name}"), labels);
        assert_eq!(found, Some(*value), "{name} {labels:?}");
    }
    assert!(seen.get("rioni_open_connections", &[]) >= Some(3.0));
    assert!(
        !["absent", "/nowhere", "BREW"]
            .iter()
            .any(|text| seen.mentions(text))
    );

    until(&node, "rioni_subscription_lag_events", &of_orders, 0.0).await;
    drop((consumer, stream));
    until(&node, "rioni_open_streams", &[], 0.0).await;
    billing.delete("").await.expect(204);
    orders.delete().await.expect(200);
    eventually("their series to go", async || {
        let seen = scrape(&node).await;
        !seen.mentions("orders") && !seen.mentions(&billing.id)
    })
    .await;
}
