//! How callers are matched against lists, and what the gateway's own lists add.

use super::*;

#[tokio::test]
async fn an_attribute_matches_its_own_claim_alone() {
    let site = Site::start(&[]).await;
    let claims = [
        ("user", json!({"sub": "it"})),
        ("service", json!({"sub": "x", "client_id": "it"})),
        ("service", json!({"sub": "x", "azp": "it"})),
        ("team", json!({"sub": "x", "groups": ["other", "it"]})),
        ("scope", json!({"sub": "x", "scope": "other it"})),
        (
            "none",
            json!({"sub": "IT", "client_id": "its", "groups": ["i"], "scope": "it.all"}),
        ),
        (
            "none",
            json!({"sub": "*", "client_id": "*", "groups": ["*"], "scope": "*"}),
        ),
    ];
    for (index, kind) in ["user", "service", "team", "scope", "*"]
        .into_iter()
        .enumerate()
    {
        let name = format!("orders-{index}");
        let mut definition = guarded(&name);
        definition["authorization"]["writers"] = json!([
            {"data_type": "user", "value": "someone"},
            {"data_type": kind, "value": if kind == "*" { "*" } else { "it" }},
        ]);
        site.root().create(definition).await;
        try_write(&site.node, &name).await.expect(401);
        for (matched, claims) in &claims {
            let status = try_write(&site.bearer_of(claims.clone()), &name)
                .await
                .status;
            let expected = if kind == *matched || kind == "*" {
                200
            } else {
                403
            };
            assert_eq!(status, expected, "{kind} against {claims}");
        }
    }
}

#[tokio::test]
async fn no_section_is_open_until_someone_adds_one() {
    let site = Site::start(&[]).await;
    site.root().create(undefined("orders")).await;
    let billing = site.root().subscribe(&["orders"]).await;
    let stranger = site.user("stranger");
    try_write(&stranger, "orders").await.expect(200);
    try_read(&stranger, "orders").await.expect(200);
    let billing = stranger.subscription(&billing.id);
    assert_eq!(billing.stream("").await.consume(1).await, [0]);

    let open = billing.get("").await.ok();
    billing
        .put(&open.with(consumed_by(&["reader"])))
        .await
        .expect(204);
    billing.get("").await.refused(403, &billing.id);
    let orders = stranger.event_type("orders");
    orders.put(&guarded("orders")).await.expect(200);
    try_write(&stranger, "orders").await.refused(403, "orders");

    // Posting the same subscription again is no way round its section.
    let again = open
        .without("id")
        .without("created_at")
        .without("updated_at");
    site.user("writer")
        .post("/subscriptions")
        .json(&again)
        .await
        .problem(403);
    let admin = site.user("admin");
    admin
        .event_type("orders")
        .put(&undefined("orders"))
        .await
        .refused(422, "authorization");
    admin
        .subscription(&billing.id)
        .put(&open)
        .await
        .refused(422, "authorization");
}

#[tokio::test]
async fn only_operators_bend_the_rules_of_an_update() {
    let site = Site::start(&[]).await;
    let selector = |value| json!({"type": "static", "name": "team", "value": value});
    let changes = [
        json!({"options": {"retention_time": 400_000_000}}),
        json!({"partition_strategy": "random", "partition_key_fields": []}),
        json!({"event_owner_selector": selector("b")}),
        json!({"event_owner_selector": null}),
    ];
    for (index, change) in changes.into_iter().enumerate() {
        let name = format!("orders-{index}");
        let before = guarded(&name)
            .with(hashed(&name, 1))
            .with(json!({"event_owner_selector": selector("a")}));
        let orders = site.user("admin").create(before.clone()).await;
        let after = before.with(change);
        orders.put(&after).await.problem(422);
        site.root().event_type(&name).put(&after).await.expect(200);
    }
    // Operators manage everything, but neither read nor write.
    try_read(&site.root(), "orders-3").await.problem(403);
    try_write(&site.root(), "orders-3").await.problem(403);
    site.root()
        .event_type("orders-3")
        .delete()
        .await
        .expect(200);
}

#[tokio::test]
async fn an_all_data_reader_only_reads() {
    let site = Site::start(&["--all-data-reader=user:lake"]).await;
    site.root().create(guarded("orders")).await;
    try_write(&site.user("writer"), "orders").await.expect(200);
    let lake = site.user("lake");
    assert_eq!(lake.event_type("orders").read_numbers().await, [0]);
    try_write(&lake, "orders").await.problem(403);
    lake.event_type("orders").delete().await.problem(403);
    try_read(&lake, QUEUE).await.problem(403);
}

#[tokio::test]
async fn a_flag_makes_the_section_mandatory() {
    let site = Site::start(&["--require-authorization"]).await;
    let admin = site.user("admin");
    admin
        .post("/event-types")
        .json(&undefined("orders"))
        .await
        .refused(422, "authorization");
    admin.create(guarded("orders")).await;
    let open = subscription(&["orders"]);
    admin
        .post("/subscriptions")
        .json(&open)
        .await
        .refused(422, "authorization");
    admin
        .subscribe_with(&["orders"], consumed_by(&["reader"]))
        .await;
}

on_both_backends!(the_gateway_lists_are_replaced_whole);

async fn the_gateway_lists_are_replaced_whole(backend: Backend) {
    let mut site = Site::start_on(backend, &[]).await;
    let root = site.root();
    let listed = async || root.get("/settings/admins").await.ok();
    assert_eq!(listed().await, section(&["root"], &["root"], &["root"]));

    site.appoint_operators().await;
    let lists = section(&["a"], &["b", "root"], &["c"]);
    let former = site.user("gateway-admin");
    set_admins(&former, &lists).await.expect_empty(200);
    set_admins(&former, &lists).await.problem(403);
    for bad in [
        lists.without("readers"),
        lists.with(json!({"writers": []})),
        lists.with(json!({"admins": [{"data_type": "user"}]})),
    ] {
        set_admins(&root, &bad).await.problem(422);
    }
    site.node.restart().await;
    assert_eq!(
        listed().await,
        section(&["a", "root"], &["b", "root"], &["c", "root"])
    );
}

#[tokio::test]
async fn without_authentication_everyone_may_do_everything() {
    let node = Backend::Embedded.start(&[]).await;
    let orders = node.create(guarded("orders")).await;
    orders.publish(numbered(0..1)).await;
    assert_eq!(orders.read_numbers().await, [0]);
    let billing = node
        .subscribe_with(&["orders"], consumed_by(&["reader"]))
        .await;
    assert_eq!(billing.stream("").await.consume(1).await, [0]);
    node.get("/settings/admins").await.ok();
}
