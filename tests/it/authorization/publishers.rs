//! Who publishes each event type.

use super::*;

on_both_backends!(publishers_are_recorded_in_every_category);

async fn publishers_are_recorded_in_every_category(backend: Backend) {
    let site = Site::start_on(backend, &[]).await;
    let admin = site.user("admin");
    admin.create(guarded("secrets")).await;
    let orders = admin
        .create(undefined("orders").with_schema(json!({"required": ["n"]})))
        .await;
    let of = |caller: &str| site.user(caller).event_type("orders");
    of("refused").try_publish([json!({})]).await.expect(422);
    of("trying")
        .try_publish(numbered(0..1))
        .query("dry_run", "true")
        .await
        .expect(200);
    of("shop")
        .publish([json!({"n": 0, "metadata": {"published_by": "impostor"}})])
        .await;
    of("app\"'")
        .try_publish(numbered(0..1))
        .header("idempotency-key", "k")
        .await
        .expect(200);
    site.user("writer")
        .event_type("secrets")
        .publish(numbered(0..1))
        .await;

    let names = async |api: &Api, query: &str| {
        let mut items = api.get(&format!("/publishers{query}")).await.ok()["items"].take();
        let items = items.as_array_mut().unwrap();
        items.retain(|it| !it["event_type"].as_str().unwrap().starts_with("nakadi."));
        items.sort_by_key(|it| it["name"].to_string());
        column(&json!(items), "name")
    };
    eventually("the publishers", async || {
        names(&admin, "").await == json!(["app\"'", "shop", "writer"])
    })
    .await;
    let stranger = site.user("stranger");
    assert_eq!(names(&stranger, "").await, json!(["app\"'", "shop"]));
    assert_eq!(
        names(&admin, "?event_type=secrets").await,
        json!(["writer"])
    );
    stranger
        .get("/publishers?event_type=secrets")
        .await
        .problem(403);

    orders.delete().await.expect(200);
    admin.create(undefined("orders")).await;
    assert_eq!(names(&admin, "?event_type=orders").await, json!([]));
}
