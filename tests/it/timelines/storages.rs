//! Registering and removing storages.

use super::*;

on_both_backends!(storages_are_registered_chosen_and_removed);

async fn storages_are_registered_chosen_and_removed(backend: Backend) {
    let node = backend.start(&[]).await;
    let east = kafka_storage("east", &kafka_brokers());
    node.post("/storages").json(&east).await.expect_empty(201);
    node.post("/storages")
        .json(&east)
        .await
        .refused(409, "east");
    let own = east.with(json!({"id": "default"}));
    node.post("/storages").json(&own).await.problem(409);
    let listed = node.get("/storages").await.ok();
    assert_eq!(column(&listed, "id"), json!(["default", "east"]));
    assert_eq!(column(&listed, "default"), json!([true, false]));
    assert_eq!(node.get("/storages/east").await.ok(), listed[1]);

    let before = node.create(undefined("before")).await;
    assert_eq!(
        node.put("/storages/default/east").await.ok()["default"],
        true
    );
    assert_eq!(node.get("/storages/default").await.ok()["default"], false);
    let after = node.create(undefined("after")).await;
    let keys = node.create(compacted("keys")).await;
    for (event_type, storage) in [(&before, "default"), (&after, "east"), (&keys, "default")] {
        assert_eq!(
            event_type.get("/timelines").await.ok()[0]["storage_id"],
            storage
        );
    }
    after.publish(numbered(0..2)).await;
    assert_eq!(after.read_numbers().await, [0, 1]);

    node.delete("/storages/default").await.problem(403);
    node.delete("/storages/east").await.refused(403, "default");
    node.put("/storages/default/default").await.ok();
    node.delete("/storages/east")
        .await
        .refused(403, "timelines");
    after.delete().await.expect(200);
    node.delete("/storages/east").await.expect(204);
    node.get("/storages/east").await.problem(404);
    node.delete("/storages/east").await.problem(404);
    node.put("/storages/default/east").await.problem(404);
}

#[tokio::test]
async fn a_bad_storage_is_refused_without_quoting_its_secret() {
    let node = Backend::Embedded.start(&[]).await;
    let good = kafka_storage("east", "127.0.0.1:1");
    let kafka = |members| {
        good.with(json!({"kafka_configuration": good["kafka_configuration"].with(members)}))
    };
    for (bad, cause) in [
        (good.without("id"), "id"),
        (good.with(json!({"id": "x".repeat(37)})), "id"),
        (good.with(json!({"id": "a/b"})), "id"),
        (
            good.with(json!({"storage_type": "embedded"})),
            "storage_type",
        ),
        (good.without("kafka_configuration"), "kafka_configuration"),
        (
            good.with(json!({"kafka_configuration": {"zookeeper_connection": {}}})),
            "ZooKeeper",
        ),
        (
            kafka(json!({"bootstrap_servers": "me:hunter2@localhost:1"})),
            "bootstrap_servers",
        ),
        (
            kafka(json!({"options": {"sasl.password": "hunter2"}})),
            "belongs in secrets",
        ),
        (
            kafka(json!({"options": {"plugin.library.paths": "hunter2"}})),
            "not one of",
        ),
        (
            kafka(json!({"options": {"security.protocol": "hunter2"}})),
            "security.protocol",
        ),
        (
            kafka(json!({"options": {"client.id": "a\0b"}})),
            "client.id",
        ),
        (
            kafka(json!({"secrets": {"sasl.password": "../hunter2"}})),
            "plain name",
        ),
        (
            kafka(json!({"secrets": {"client.id": "hunter2"}})),
            "takes only",
        ),
        (
            kafka(json!({"replication_factor": 1, "min_insync_replicas": 2})),
            "min_insync_replicas",
        ),
    ] {
        let reply = node.post("/storages").json(&bad).await;
        reply.refused(422, cause);
        assert!(!reply.json().to_string().contains("hunter2"), "{reply}");
    }
    node.post("/storages").body("{").await.problem(400);
    assert_eq!(
        column(&node.get("/storages").await.ok(), "id"),
        json!(["default"])
    );
}

#[tokio::test]
async fn a_switch_that_cannot_be_made_changes_nothing() {
    let node = Backend::Kafka
        .start(&["--connect-timeout-ms", "3000"])
        .await;
    let orders = node.create(undefined("orders")).await;
    let mut locked = kafka_storage("locked", &kafka_brokers());
    locked["kafka_configuration"]["secrets"] = json!({"sasl.password": "missing"});
    node.post("/storages").json(&locked).await.expect(201);

    try_switch(&orders, "locked").await.problem(503);
    try_switch(&orders, "unknown").await.refused(422, "unknown");
    orders
        .post("/timelines")
        .json(&json!({}))
        .await
        .refused(422, "storage_id");
    try_switch(&node.event_type("none"), "default")
        .await
        .problem(404);
    let keys = node.create(compacted("keys")).await;
    try_switch(&keys, "default").await.refused(422, "compacted");

    orders.publish(numbered(0..1)).await;
    assert_eq!(
        column(&orders.get("/timelines").await.ok(), "order"),
        json!([1])
    );
}
