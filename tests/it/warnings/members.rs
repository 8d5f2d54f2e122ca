//! Members of a body that the server does not know, and features that do nothing.

use super::assert_warns;
use crate::support::*;

on_both_backends!(
    a_misspelt_member_is_accepted_and_the_nearest_known_one_is_named,
    what_a_get_returns_and_what_nakadis_clients_send_passes_in_silence,
);

fn unknown(sent: &str, nearest: &str) -> String {
    format!("'{sent}' is not known, and is ignored; the nearest known one is '{nearest}'")
}

async fn a_misspelt_member_is_accepted_and_the_nearest_known_one_is_named(backend: Backend) {
    let node = backend.start(&[]).await;
    let misspelt = undefined("orders").with(json!({"compatability_mode": "none"}));
    let expected = unknown("compatability_mode", "compatibility_mode");
    let created = node.post("/event-types").json(&misspelt).await;
    assert_warns(&created, 201, &[&expected]);
    let orders = node.event_type("orders");
    assert_warns(&orders.put(&misspelt).await, 200, &[&expected]);
    assert_eq!(orders.definition().await["compatibility_mode"], "forward");

    let mut readers = authorization("shop");
    readers["readers"][0]["vaule"] = json!("billing");
    let selector = json!({"type": "static", "name": "team", "value": "a", "nane": "b"});
    let statistics = statistic(1, 1).with(json!({"read_paralelism": 2}));
    for (members, sent, nearest) in [
        (
            json!({"partitionCount": 2}),
            "partitionCount",
            "partition_count",
        ),
        (
            json!({"default_statistics": {}}),
            "default_statistics",
            "default_statistic",
        ),
        (
            json!({"retention_time": 1}),
            "retention_time",
            "options.retention_time",
        ),
        (
            json!({"options": {"retention_ms": 1}}),
            "options.retention_ms",
            "options.retention_time",
        ),
        (
            json!({"schema": json_schema(&json!({})).with(json!({"shema": "{}"}))}),
            "schema.shema",
            "schema.schema",
        ),
        (
            json!({"authorization": readers}),
            "authorization.readers.vaule",
            "authorization.readers.value",
        ),
        (
            json!({"event_owner_selector": selector}),
            "event_owner_selector.nane",
            "event_owner_selector.name",
        ),
        (
            json!({"default_statistic": statistics}),
            "default_statistic.read_paralelism",
            "default_statistic.read_parallelism",
        ),
    ] {
        let call = node.post("/event-types?dry_run=true");
        let reply = call.json(&undefined("new").with(members)).await;
        let expected = unknown(sent, nearest);
        assert_warns(&reply, 200, &[&expected]);
        let listed = reply.json()["warnings"][0]
            .as_str()
            .unwrap()
            .replace('"', "'");
        assert!(listed.ends_with(&expected), "{reply}");
    }

    let billing = node.subscribe(&["orders"]).await;
    let stored = billing.get("").await.ok();
    let schema = json_schema(&json!({"title": "New"})).with(json!({"typ": "json_schema"}));
    let mut storage = kafka_storage("east", &node.address());
    storage["kafka_configuration"]["replicationFactor"] = json!(1);
    let cursor = position("orders", 0, "BEGIN").with(json!({"ofset": "END"}));
    for (call, status, sent, nearest) in [
        (orders.post("/schemas").json(&schema), 200, "typ", "type"),
        (
            orders
                .post("/schemas/latest/compatibility-check")
                .json(&schema),
            200,
            "typ",
            "type",
        ),
        (
            orders
                .post("/timelines")
                .json(&json!({"storage_id": "default", "topic": "mine"})),
            201,
            "topic",
            "storage_id",
        ),
        (
            node.post("/storages").json(&storage),
            201,
            "kafka_configuration.replicationFactor",
            "kafka_configuration.replication_factor",
        ),
        (
            node.post("/subscriptions")
                .json(&subscription(&["orders"]).with(json!({"fitler": "false"}))),
            201,
            "fitler",
            "filter",
        ),
        (
            billing.put(&stored.with(json!({"max_attempts": 3}))),
            204,
            "max_attempts",
            "delivery.max_attempts",
        ),
        (
            billing.try_reset(&[cursor.clone(), cursor.with(json!({"event_type": "other"}))]),
            422,
            "items.ofset",
            "items.offset",
        ),
        (
            node.post("/settings/features")
                .json(&json!({"feature": "access_log_enabled", "enable": true})),
            204,
            "enable",
            "enabled",
        ),
        (
            node.post("/settings/admins")
                .json(&authorization("a").with(json!({"admin": []}))),
            200,
            "admin",
            "admins",
        ),
        (
            node.put("/event-types/orders/partition-count")
                .json(&json!({"partitions": 2})),
            422,
            "partitions",
            "partition_count",
        ),
    ] {
        assert_warns(&call.await, status, &[&unknown(sent, nearest)]);
    }
    let stream = billing.stream_with(json!({"batch_limt": 5})).await.stream;
    let warning = stream.header("warning").unwrap();
    assert!(
        warning.contains(&unknown("batch_limt", "batch_limit")),
        "{warning}"
    );
}

async fn what_a_get_returns_and_what_nakadis_clients_send_passes_in_silence(backend: Backend) {
    let node = backend.start(&[]).await;
    let own_names = json!({"properties": {"key": {"type": "string"}}, "x-owner": "shop"});
    let definition = hashed("orders", 1).with(json!({
        "schema": {"type": "json_schema", "schema": own_names, "version": "1.0.0", "created_at": "0001-01-01T00:00:00Z"},
        "partition_hash": "murmur2",
        "audience": "company-internal",
        "default_statistic": statistic(1, 1),
        "authorization": authorization("shop"),
        "event_owner_selector": {"type": "static", "name": "team", "value": "shop"},
        "annotations": {"example.org/tier": "1"},
        "labels": {"anything": "goes"},
        "created_at": "0001-01-01T00:00:00Z",
        "read_scopes": [],
        "write_scopes": ["orders.write"],
        "validation_strategies": null,
    }));
    assert_warns(&node.post("/event-types").json(&definition).await, 201, &[]);
    let orders = node.event_type("orders");
    assert_warns(&orders.put(&orders.definition().await).await, 200, &[]);
    let schema = orders.get("/schemas/latest").await.ok();
    assert_warns(&orders.post("/schemas").json(&schema).await, 200, &[]);

    let billing = node.subscribe(&["orders"]).await;
    billing.reset(&[]).await;
    let cursors = billing.get("/cursors").await.ok()["items"].take();
    assert_warns(
        &billing.try_reset(cursors.as_array().unwrap()).await,
        204,
        &[],
    );
    let resumed = subscription(&["orders"])
        .with(json!({"read_from": "cursors", "initial_cursors": cursors}))
        .with(queue(json!({})));
    assert_warns(&node.post("/subscriptions").json(&resumed).await, 201, &[]);
    let listed = node.get("/subscriptions?show_status=true").await.ok();
    for item in listed["items"].as_array().unwrap() {
        let handle = node.subscription(item["id"].as_str().unwrap());
        assert_warns(&handle.put(item).await, 204, &[]);
    }
}

#[tokio::test]
async fn a_flood_of_unknown_members_gets_a_bounded_reply() {
    let node = Backend::Embedded.start(&[]).await;
    let names = (0..1000).map(|n| (format!("{n}\r\n\"é{}", "x".repeat(500)), json!(1)));
    let flood = undefined("orders").with(Value::Object(names.collect()));
    let reply = node.post("/event-types?dry_run=true").json(&flood).await;
    assert_eq!(reply.ok()["warnings"].as_array().unwrap().len(), 20);
    assert_eq!(reply.warnings().lines().count(), 6);
    assert!(reply.warnings().len() < 3000);
}

#[tokio::test]
async fn a_feature_that_does_nothing_says_so() {
    let node = Backend::Embedded.start(&[]).await;
    let listing = node.get("/settings/features").await;
    let mut idle = Vec::new();
    for item in listing.ok()["items"].as_array().unwrap() {
        let name = item["feature"].as_str().unwrap();
        let reply = node.post("/settings/features").json(item).await;
        if !reply.expect(204).warnings().is_empty() {
            assert_warns(&reply, 204, &[&format!("{name} has no effect")]);
            idle.push(name.to_owned());
        }
    }
    let idle = idle.join(", ");
    assert_eq!(
        idle,
        "remote_tokeninfo, repartitioning, event_owner_selector_authz, \
         validate_subscription_owning_application, validate_event_type_owning_application, \
         skip_misplaced_events, force_data_lake_annotations"
    );
    assert_warns(&listing, 200, &[&format!("no effect: {idle}\"")]);
}

#[tokio::test]
async fn a_misspelt_or_misplaced_parameter_is_named_without_its_value() {
    let node = Backend::Embedded.start(&[]).await;
    let orders = node.create(compacted("orders")).await;
    let misspelt = orders.get("/events?until=end&tombstone=true").await;
    assert_warns(&misspelt, 200, &[&unknown("tombstone", "tombstones")]);
    assert_warns(
        &orders.get("/events?until=end&tombstones=true&").await,
        200,
        &[],
    );

    let billing = node.subscribe(&["orders"]).await;
    let body = json!({"until": "end"});
    let misplaced = billing.post("/events?tombstones=secret").json(&body).await;
    assert_warns(
        &misplaced,
        200,
        &["'tombstones' is not known, and is ignored; this method"],
    );
    assert!(!misplaced.warnings().contains("secret"));
}
