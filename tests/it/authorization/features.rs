//! The feature switches.

use super::*;

const NAMES: &str = "disable_event_type_creation disable_event_type_deletion \
    delete_event_type_with_subscriptions event_type_deletion_only_admins disable_subscription_creation \
    remote_tokeninfo kpi_collection audit_log_collection disable_db_write_operations \
    force_event_type_authz force_subscription_authz repartitioning event_owner_selector_authz \
    access_log_enabled token_subscriptions_iteration return_body_on_create_update_event_type \
    validate_subscription_owning_application validate_event_type_owning_application \
    skip_misplaced_events dlq_redrive_event_type_attachment_job force_data_lake_annotations";

#[tokio::test]
async fn every_name_is_accepted_and_kept() {
    let mut node = Backend::Embedded.start(&[]).await;
    let names = Vec::from_iter(NAMES.split_whitespace());
    let all = |enabled| json!({"items": Value::from_iter(names.iter().map(|name| json!({"feature": name, "enabled": enabled})))});
    assert_eq!(node.get("/settings/features").await.ok(), all(false));
    for name in &names {
        switch(&node, &name.to_uppercase(), true).await;
    }
    node.restart().await;
    assert_eq!(node.get("/settings/features").await.ok(), all(true));

    for name in &names {
        node.post("/settings/features")
            .json(&json!({"feature": name}))
            .await
            .expect(204);
    }
    for bad in [
        json!({"feature": "other", "enabled": true}),
        json!({"enabled": true}),
    ] {
        node.post("/settings/features")
            .json(&bad)
            .await
            .problem(400);
    }
    assert_eq!(node.get("/settings/features").await.ok(), all(false));
}

#[tokio::test]
async fn switches_have_their_effects() {
    let site = Site::start(&[]).await;
    let (root, admin) = (site.root(), site.user("admin"));
    let orders = admin.create(undefined("orders")).await;
    let spare = admin.create(undefined("spare")).await;
    let other = admin.create(undefined("other")).await;
    let billing = admin.subscribe(&["orders"]).await;
    let existing = billing.get("").await.ok();
    let create = |definition| admin.post("/event-types").json(&definition);
    let subscribe = |members| {
        admin
            .post("/subscriptions")
            .json(&subscription(&["orders"]).with(members))
    };
    let again = || subscribe(json!({"consumer_group": existing["consumer_group"]}));

    for (feature, calls) in [
        (
            "disable_event_type_creation",
            vec![(create(undefined("new")), 501)],
        ),
        (
            "disable_event_type_deletion",
            vec![
                (spare.delete(), 403),
                (root.event_type("spare").delete(), 200),
            ],
        ),
        (
            "disable_subscription_creation",
            vec![(subscribe(json!({})), 503), (again(), 200)],
        ),
        (
            "disable_db_write_operations",
            vec![
                (create(undefined("new")), 503),
                (other.put(&guarded("other")), 503),
                (
                    other
                        .post("/schemas")
                        .json(&json_schema(&json!({"title": "New"}))),
                    503,
                ),
                (other.delete(), 503),
                (
                    root.put("/event-types/other/partition-count")
                        .json(&json!({"partition_count": 2})),
                    503,
                ),
                (subscribe(json!({})), 503),
                (billing.put(&existing), 503),
                (billing.delete(""), 503),
                (set_admins(&root, &section(&["a"], &["b"], &["c"])), 503),
                (try_write(&admin, "orders"), 200),
                (try_read(&admin, "orders"), 200),
                (billing.try_reset(&[position("orders", 0, "BEGIN")]), 204),
                (root.put("/settings/blacklist/CONSUMER_APP/someone"), 204),
            ],
        ),
        (
            "force_event_type_authz",
            vec![
                (create(undefined("new")), 422),
                (other.put(&undefined("other")), 422),
                (other.delete(), 403),
                (other.put(&guarded("other")), 200),
                (other.delete(), 200),
            ],
        ),
        (
            "force_subscription_authz",
            vec![
                (subscribe(json!({})), 422),
                (billing.put(&existing), 422),
                (subscribe(consumed_by(&["reader"])), 201),
            ],
        ),
        (
            "event_type_deletion_only_admins",
            vec![
                (create(guarded("new")), 201),
                (admin.event_type("new").delete(), 403),
                (orders.delete(), 403),
                (root.event_type("orders").delete(), 409),
                (root.event_type("new").delete(), 200),
            ],
        ),
        (
            "delete_event_type_with_subscriptions",
            vec![(orders.delete(), 200), (billing.get(""), 404)],
        ),
    ] {
        switch(&root, feature, true).await;
        for (call, status) in calls {
            let reply = call.await;
            assert!(
                reply.status == status,
                "expected {status} with {feature}: {reply}"
            );
        }
        switch(&root, feature, false).await;
    }

    switch(&root, "return_body_on_create_update_event_type", true).await;
    let shown = admin.event_type("shown");
    assert_eq!(
        create(undefined("shown")).await.expect(201).json(),
        shown.definition().await
    );
    assert_eq!(
        shown.put(&guarded("shown")).await.ok(),
        shown.definition().await
    );
}

#[tokio::test]
async fn switches_change_paging_and_logging() {
    let mut node = Backend::Embedded.start(&[]).await;
    node.create(undefined("orders")).await;
    node.subscribe(&["orders"]).await;
    node.subscribe(&["orders"]).await;
    for enabled in [false, true] {
        switch(&node, "token_subscriptions_iteration", enabled).await;
        switch(&node, "access_log_enabled", enabled).await;
        let page = node.get("/subscriptions?limit=1").await.ok();
        let next = page["_links"]["next"]["href"].as_str().unwrap();
        assert_eq!(next.contains("token="), enabled, "{next}");
        assert_eq!(node.process().stderr().contains("served"), enabled);
    }
}

#[tokio::test]
async fn a_switch_keeps_redriven_events_from_their_subscription() {
    const REDRIVE: &str = "nakadi.dead.letter.redrive";
    let site = Site::start(&[]).await;
    let root = site.root();
    root.create(undefined("orders")).await;
    root.create(undefined(REDRIVE)).await;
    for (stopped, expected) in [(false, &[0][..]), (true, &[])] {
        switch(&root, "dlq_redrive_event_type_attachment_job", stopped).await;
        let billing = root.subscribe(&["orders"]).await;
        let tag = format!("consumer_subscription_id={}", billing.id);
        let redrive = |api: &Api| try_write(api, REDRIVE).header("x-consumer-tag", &tag);
        redrive(&site.user("stranger")).await.problem(403);
        redrive(&root).await.expect(200);
        let query = "stream_timeout=1&batch_flush_timeout=1&commit_timeout=1";
        let sent = billing.stream(query).await.stream.rest().await;
        assert_eq!(
            Vec::from_iter(sent.iter().flat_map(Batch::numbers)),
            expected
        );
    }
}
