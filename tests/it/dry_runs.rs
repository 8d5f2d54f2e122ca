//! A request that says `dry_run` never changes anything, on any route.

use crate::support::*;

#[tokio::test]
async fn a_dry_run_is_honoured_or_refused() {
    let node = Backend::Embedded.start(&[]).await;
    let orders = node.create(undefined("order")).await;
    let before = orders.definition().await;

    for query in [
        "dry_run",
        "dry_run=",
        "dry_run=TRUE",
        "dry_run=false&dry_run=1",
    ] {
        orders
            .post(&format!("/events?{query}"))
            .json(&numbered(0..1).into())
            .await
            .expect_empty(200);
        let create = |name| {
            node.post(&format!("/event-types?{query}"))
                .json(&business(name))
        };
        assert_eq!(create("other").await.ok()["event_type"]["name"], "other");
        create("order").await.refused(409, "exists");
        for call in [
            node.delete(&format!("/event-types/order?{query}")),
            orders
                .post(&format!("/schemas?{query}"))
                .json(&json_schema(&json!({"title": "new"}))),
        ] {
            call.await.refused(400, "dry_run");
        }
    }
    assert_eq!(
        (orders.written().await, orders.definition().await),
        (0, before)
    );
    node.get("/event-types/other").await.problem(404);
}
