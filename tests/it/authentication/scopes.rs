//! The scope that each route needs.

use super::*;

const SCOPES: [&str; 4] = [
    "nakadi.event_stream.read",
    "nakadi.event_stream.write",
    "nakadi.event_type.write",
    "renamed",
];

#[tokio::test]
async fn each_route_needs_its_scope_and_no_other() {
    let provider = Provider::start().await;
    let flags = ["--auth-enforce-scopes", "--auth-config-scope=renamed"];
    let node = jwt_node(&provider, &flags).await;
    let holding =
        |scopes: &[&str]| node.with_token(&provider.token(json!({"sub": "a", "scp": scopes})));
    let [read, write, event_type, config] = SCOPES;
    for (request, needed) in [
        ("GET /event-types/a/events", read),
        ("GET /event-types/a/events/", read),
        ("HEAD /event-types/a/events", read),
        ("GET /event-types/a/partitions", read),
        ("GET /event-types/a/partitions/0", read),
        ("POST /event-types/a/cursor-distances", read),
        ("POST /event-types/a/cursors-lag", read),
        ("POST /event-types/a/shifted-cursors", read),
        ("GET /subscriptions", read),
        ("PUT /subscriptions/a", read),
        ("PATCH /subscriptions/a/cursors", read),
        ("DELETE /subscriptions/a", read),
        ("POST /event-types/a/events", write),
        ("POST /event-types/a/deleted-events", write),
        ("POST /event-types", event_type),
        ("PUT /event-types/events", event_type),
        ("POST /event-types/a/schemas", event_type),
        ("PUT /event-types/a/partition-count", event_type),
        ("DELETE /event-types/a", config),
    ] {
        let (method, path) = request.split_once(' ').unwrap();
        let send = |scopes: &[&str]| holding(scopes).call(method.parse().unwrap(), path);
        let others: Vec<_> = SCOPES.into_iter().filter(|&it| it != needed).collect();
        let refused = send(&others).await;
        let challenge =
            format!(r#"Bearer realm="rioni", error="insufficient_scope", scope="{needed}""#);
        assert_eq!(refused.status, 403, "{refused}");
        assert_eq!(
            refused.header("www-authenticate"),
            Some(&*challenge),
            "{refused}"
        );
        let admitted = send(&[needed]).await;
        assert!(!matches!(admitted.status, 401 | 403), "{admitted}");
    }
    let unscoped = holding(&[]);
    unscoped.get("/subscriptions").await.refused(403, read);
    unscoped.get("/event-types").await.ok();
    unscoped.get("/event-types/events").await.expect(404);
    unscoped.get("/event-types/a/schemas").await.expect(404);
    unscoped.get("/registry/partition-strategies").await.ok();
}
