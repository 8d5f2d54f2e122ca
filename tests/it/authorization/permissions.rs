//! What the server says that a caller may do.

use super::*;

async fn allowed(api: &Api, path: &str) -> Value {
    api.get(&format!("{path}/permissions")).await.ok()["allowed"].take()
}

#[tokio::test]
async fn each_caller_is_told_its_actions() {
    let site = Site::start(&[]).await;
    site.user("admin").create(guarded("orders")).await;
    let id = site
        .user("admin")
        .subscribe_with(&["orders"], consumed_by(&["reader"]))
        .await
        .id;
    let (orders, billing) = ("/event-types/orders", &format!("/subscriptions/{id}"));
    for (caller, of_type, of_subscription) in [
        ("stranger", json!([]), json!([])),
        (
            "reader",
            json!(["view", "read"]),
            json!(["view", "consume", "read_dead_letters"]),
        ),
        ("writer", json!(["view", "publish"]), json!([])),
        (
            "admin",
            json!(["view", "update", "delete"]),
            json!(["view", "reset", "manage"]),
        ),
        (
            "root",
            json!(["view", "update", "repartition", "delete"]),
            json!(["view", "reset", "manage"]),
        ),
    ] {
        let api = site.user(caller);
        assert_eq!(allowed(&api, orders).await, of_type, "{caller}");
        assert_eq!(allowed(&api, billing).await, of_subscription, "{caller}");
    }

    block(&site.root(), "PRODUCER_APP/writer").await;
    switch(&site.root(), "disable_db_write_operations", true).await;
    let refused = site
        .user("writer")
        .get("/event-types/orders/permissions")
        .await
        .ok()["refused"]
        .take();
    assert!(refused["publish"].as_str().unwrap().contains("blacklist"));
    assert_eq!(allowed(&site.user("admin"), orders).await, json!(["view"]));
}

#[tokio::test]
async fn a_missing_scope_is_a_refusal_too() {
    let site = Site::start(&["--auth-enforce-scopes"]).await;
    let api = site.bearer_of(json!({"sub": "a", "scp": ["nakadi.event_type.write"]}));
    api.create(undefined("orders")).await;
    assert_eq!(
        allowed(&api, "/event-types/orders").await,
        json!(["view", "update"])
    );
}
