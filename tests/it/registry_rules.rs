//! The rules that a new event type must meet.

use crate::support::*;

on_both_backends!(refuses_each_broken_rule, chooses_the_partition_count);

async fn refuses_each_broken_rule(backend: Backend) {
    let node = backend.start(&[]).await;
    let base = undefined("refused");
    let create = |definition: Value| node.post("/event-types").json(&definition);

    let required = ["name", "owning_application", "category", "schema"];
    for field in required {
        create(base.without(field)).await.refused(422, field);
    }
    let defaulted = [
        "enrichment_strategies",
        "partition_strategy",
        "compatibility_mode",
        "cleanup_policy",
    ];
    for field in required.into_iter().chain(defaulted) {
        create(base.with(json!({field: null})))
            .await
            .refused(422, field);
    }

    let attribute = json!({"data_type": "user", "value": "a"});
    let access = |changes| authorization("writer").with(changes);
    let broken_rules = [
        ("name", json!("")),
        ("name", json!("1st")),
        ("name", json!("a..b")),
        ("name", json!("a.")),
        ("name", json!("a/b")),
        ("name", json!("a\n")),
        ("name", json!("x".repeat(256))),
        ("schema", json!({"type": "json_schema"})),
        ("schema", json!({"schema": "{}"})),
        ("enrichment_strategies", json!(["metadata_enrichment"])),
        ("partition_strategy", json!("HASH")),
        ("partition_strategy", json!("user_defined")),
        ("partition_count", json!(0)),
        ("partition_count", json!(257)),
        ("partition_hash", json!("murmur2")),
        ("cleanup_policy", json!("compact")),
        ("cleanup_policy", json!("compact_and_delete")),
        ("default_statistic", statistic(0, 1)),
        ("default_statistic", statistic(1, 1).without("message_size")),
        (
            "default_statistic",
            statistic(1, 1).with(json!({"messages_per_minute": -1})),
        ),
        ("ordering_key_fields", json!(["undeclared"])),
        (
            "event_owner_selector",
            json!({"type": "path", "name": "a", "value": "undeclared"}),
        ),
        (
            "event_owner_selector",
            json!({"type": "static", "name": "", "value": "a"}),
        ),
        ("authorization", access(json!({"admins": []}))),
        (
            "authorization",
            access(json!({"readers": [attribute, attribute]})),
        ),
        (
            "authorization",
            access(json!({"writers": [{"data_type": "user"}]})),
        ),
        ("annotations", json!({"-a": ""})),
        ("annotations", json!({"Upper.org/a": ""})),
        ("annotations", json!({"a": "x".repeat(1001)})),
        ("labels", json!({"x".repeat(64): ""})),
        ("labels", json!({"a": "two words"})),
    ];
    for (field, value) in broken_rules {
        create(base.with(json!({field: value})))
            .await
            .refused(422, field);
    }

    let avro = json!({"type": "avro_schema", "schema": "\"text\""});
    for (changes, status, cause) in [
        (json!({"category": "business"}), 422, "enrichment"),
        (
            json!({"partition_strategy": "hash"}),
            422,
            "partition_key_fields",
        ),
        (
            json!({"options": {"retention_time": 10_799_999}}),
            422,
            "retention_time",
        ),
        (
            json!({"options": {"retention_time": 345_600_001}}),
            422,
            "retention_time",
        ),
        (
            json!({"ordering_instance_ids": ["a"]}),
            422,
            "ordering_instance_ids",
        ),
        (json!({"schema": avro}), 422, "Avro"),
        (json!({"category": "gossip"}), 400, "category"),
        (
            json!({"compatibility_mode": "sideways"}),
            400,
            "compatibility_mode",
        ),
        (json!({"audience": "COMPANY-INTERNAL"}), 400, "audience"),
        (
            json!({"partition_key_fields": {}}),
            400,
            "partition_key_fields",
        ),
    ] {
        create(base.with(changes)).await.refused(status, cause);
    }
    for body in ["", "{", "[]", "null", "{} {}"] {
        node.post("/event-types").body(body).await.problem(400);
    }
    assert_eq!(
        column(&node.get("/event-types").await.ok(), "name"),
        json!(["nakadi.dead.letter.queue"])
    );

    node.create(base.clone()).await;
    create(base.clone()).await.refused(409, "refused");
    create(base.with(json!({"category": "data"})))
        .await
        .problem(422);
    node.create(undefined("Refused")).await;
}

async fn chooses_the_partition_count(backend: Backend) {
    let node = backend
        .start(&["--max-partitions", "12", "--default-partitions", "2"])
        .await;
    for (name, fields, count, warns) in [
        ("default", json!({}), 2, false),
        ("plain", json!({"partition_count": 12}), 12, false),
        (
            "read",
            json!({"default_statistic": statistic(4, 3)}),
            4,
            false,
        ),
        (
            "write",
            json!({"default_statistic": statistic(1, 9)}),
            9,
            false,
        ),
        (
            "capped",
            json!({"default_statistic": statistic(1, 100)}),
            12,
            true,
        ),
    ] {
        let reply = node
            .post("/event-types")
            .json(&undefined(name).with(fields.clone()))
            .await;
        let warnings = reply.expect(201).warnings();
        assert_eq!(
            warnings.starts_with("299 rioni \""),
            warns,
            "{name}: {warnings}"
        );

        let event_type = node.event_type(name);
        let stored = event_type.definition().await;
        assert_eq!(stored.with(fields), stored);
        assert_eq!(stored["partition_count"], count, "{name}");
        assert_eq!(event_type.bounds().await.len(), count, "{name}");
    }
    let too_many = undefined("too-many").with(json!({"partition_count": 13}));
    node.post("/event-types")
        .json(&too_many)
        .await
        .refused(422, "12");
}
