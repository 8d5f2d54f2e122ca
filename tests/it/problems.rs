//! What all routes share: problems, flow ids, paths, and the guard against web pages.

use reqwest::Method;

use crate::support::*;

on_both_backends!(
    answers_routing_errors_with_problems,
    carries_a_flow_id,
    tolerates_the_habits_of_real_clients,
    refuses_a_foreign_origin_or_host,
);

/// Every route under an event type that answers at once, with a body that it takes.
fn routes(event_type: &EventType, suffix: &str) -> Vec<impl IntoFuture<Output = Reply> + use<>> {
    let reads = [
        "",
        "/schemas",
        "/schemas/latest",
        "/effective-schema",
        "/partitions",
        "/partitions/0",
    ];
    let lists = [
        "/events",
        "/cursors-lag",
        "/cursor-distances",
        "/shifted-cursors",
    ];
    let schemas = ["/schemas", "/schemas/latest/compatibility-check"];
    let post = |path, body| event_type.post(&format!("{path}{suffix}")).json(&body);
    let mut calls = Vec::from(reads.map(|path| event_type.get(&format!("{path}{suffix}"))));
    calls.extend(lists.map(|path| post(path, json!([]))));
    calls.extend(schemas.map(|path| post(path, json_schema(&json!({})))));
    calls
}

async fn answers_routing_errors_with_problems(backend: Backend) {
    let node = backend.start(&[]).await;
    let missing = node.event_type("missing");
    for call in routes(&missing, "") {
        call.await.refused(404, "missing");
    }
    missing.get("/events").await.refused(404, "missing");
    missing
        .post("/deleted-events")
        .body("[]")
        .await
        .refused(404, "missing");

    for path in [
        "/nowhere",
        "/event-types/a/nowhere",
        "/event-types/1%00%0A",
        "/event-types//events",
    ] {
        node.get(path).await.problem(404);
    }
    let not_utf8 = node.get("/event-types/%FF").await;
    assert!(
        matches!(not_utf8.expect(not_utf8.status).status, 400 | 404),
        "{not_utf8}"
    );

    let reply = node.call(Method::PATCH, "/event-types").await;
    assert!(
        reply
            .expect(405)
            .header("allow")
            .is_some_and(|allowed| allowed.contains("POST"))
    );

    let as_text = node
        .post("/event-types")
        .json(&undefined("a"))
        .header("content-type", "text/plain");
    as_text.await.refused(415, "application/json");
}

async fn carries_a_flow_id(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let mut generated = std::collections::BTreeSet::new();
    for path in ["/event-types", "/health", "/nowhere"] {
        let echoed = node.get(path).header("x-flow-id", "my flow/1").await;
        assert_eq!(echoed.header("x-flow-id"), Some("my flow/1"));

        let id = node.get(path).await.header("x-flow-id").unwrap().to_owned();
        assert!(
            id.len() == 24 && id.chars().all(|c| c.is_ascii_alphanumeric()),
            "{id}"
        );
        assert!(generated.insert(id));
    }
    let stream = orders
        .get("/events")
        .header("x-flow-id", "reader")
        .stream()
        .await;
    assert_eq!(stream.header("x-flow-id"), Some("reader"));
}

async fn tolerates_the_habits_of_real_clients(backend: Backend) {
    let node = backend.start(&[]).await;
    let create = node.post("/event-types/").json(&undefined("orders"));
    create
        .header("content-type", "application/json; charset=UTF-8")
        .await
        .expect(201);
    let orders = node.event_type("orders");
    for call in routes(&orders, "/?") {
        call.await.expect(200);
    }
    orders.get("/events/").stream().await;
    orders
        .get("")
        .header("authorization", "Bearer anything")
        .await
        .expect(200);

    let h2c_offer = [
        "Connection: Upgrade, HTTP2-Settings",
        "Upgrade: h2c",
        "HTTP2-Settings: AAMAAABk",
    ];
    node.wire("GET /event-types", &h2c_offer)
        .await
        .expect_status(200)
        .await;

    orders
        .delete()
        .header("content-type", "application/json")
        .await
        .expect(200);
}

async fn refuses_a_foreign_origin_or_host(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let own = node.address();
    let localhost = own.replace("127.0.0.1", "localhost");
    let publish = |header, value: &str| orders.try_publish(numbered(0..1)).header(header, value);

    for (header, value) in [
        ("origin", "https://example.org"),
        ("origin", "null"),
        ("origin", "http://127.0.0.1:1"),
        ("host", "example.org"),
        ("host", "localhost.example.org"),
        ("host", "127.0.0.1.example.org"),
    ] {
        publish(header, value).await.refused(403, header);
        orders
            .get("")
            .header(header, value)
            .await
            .refused(403, header);
    }
    assert_eq!(orders.written().await, 0);

    publish("origin", &format!("http://{own}"))
        .await
        .expect(200);
    publish("host", &localhost).await.expect(200);
}
