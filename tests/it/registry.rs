//! Creating, reading, listing and deleting event types.

use crate::support::*;

on_both_backends!(
    fills_in_defaults,
    keeps_every_field,
    refuses_each_broken_rule,
    chooses_the_partition_count,
    lists_by_name_with_filters,
    deletes_with_all_events_and_frees_the_name,
    lets_one_of_many_simultaneous_creations_win,
);

pub fn statistic(read: i64, write: i64) -> Value {
    json!({
        "messages_per_minute": 10,
        "message_size": 100,
        "read_parallelism": read,
        "write_parallelism": write,
    })
}

pub fn authorization(writer: &str) -> Value {
    let only = |value| json!([{"data_type": "service", "value": value}]);
    json!({"admins": only("admin"), "readers": only("reader"), "writers": only(writer)})
}

async fn fills_in_defaults(backend: Backend) {
    let node = backend.start(&[]).await;
    // Real clients send read-only, unknown and null members, and enums in upper case.
    let text = "{ \"type\" : \"object\" }";
    let sent = undefined("a.json").with(json!({
        "category": "UNDEFINED",
        "schema": {"type": "JSON_SCHEMA", "schema": text, "version": "7.0.0"},
        "created_at": "0001-01-01T00:00:00Z",
        "partition_key_fields": null,
        "options": null,
        "default_statistics": {"misspelt": true},
    }));

    let stored = node.create(sent).await.definition().await;

    let now = &stored["created_at"];
    assert_recent_timestamp(now);
    assert_recent_timestamp(&stored["schema"]["created_at"]);
    let expected = json!({
        "name": "a.json",
        "owning_application": "shop",
        "category": "undefined",
        "schema": {
            "type": "json_schema",
            "schema": text,
            "version": "1.0.0",
            "created_at": stored["schema"]["created_at"],
        },
        "enrichment_strategies": [],
        "partition_strategy": "random",
        "partition_key_fields": [],
        "partition_count": 1,
        "compatibility_mode": "forward",
        "cleanup_policy": "delete",
        "options": {"retention_time": 172_800_000},
        "default_statistic": null,
        "ordering_key_fields": [],
        "ordering_instance_ids": [],
        "authorization": null,
        "annotations": {},
        "labels": {},
        "created_at": now,
        "updated_at": now,
    });
    assert_eq!(stored, expected);

    for (registry, names) in [
        (
            "partition-strategies",
            json!(["hash", "user_defined", "random"]),
        ),
        ("enrichment-strategies", json!(["metadata_enrichment"])),
    ] {
        assert_eq!(node.get(&format!("/registry/{registry}")).await.ok(), names);
    }
}

async fn keeps_every_field(backend: Backend) {
    let mut node = backend.start(&[]).await;
    let fields = json!({
        "owning_application": "it's \"ünï\" \\ %s \u{0}",
        "partition_strategy": "hash",
        "partition_key_fields": ["id"],
        "partition_hash": "murmur2",
        "compatibility_mode": "compatible",
        "cleanup_policy": "compact_and_delete",
        "options": {"retention_time": 10_800_000},
        "default_statistic": statistic(2, 3),
        "ordering_key_fields": ["data.id"],
        "ordering_instance_ids": ["metadata.eid"],
        "audience": "company-internal",
        "event_owner_selector": {"type": "path", "name": "team", "value": "data.id"},
        "authorization": authorization("writer"),
        "annotations": {"example.org/note": "é".repeat(1000)},
        "labels": {"tier": "gold-1", "empty": ""},
    });
    let longest_name = format!("a-_.0{}", "x".repeat(250));
    let sent = data(&longest_name)
        .with_schema(json!({"properties": {"id": {"type": "string"}}}))
        .with(fields.clone());
    let event_type = node.create(sent).await;

    let stored = event_type.definition().await;
    assert_eq!(stored.with(fields), stored);

    node.restart().await;
    assert_eq!(event_type.definition().await, stored);

    event_type.put(&stored).await.expect_empty(200);
    let put_back = event_type.definition().await;
    assert_eq!(put_back.without("updated_at"), stored.without("updated_at"));
}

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

    let avro = json!({"type": "avro_schema", "schema": "\"string\""});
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
        (json!({"schema": avro}), 422, "avro"),
        (json!({"category": "gossip"}), 400, "category"),
        (
            json!({"compatibility_mode": "backward"}),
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
    assert_eq!(node.get("/event-types").await.ok(), json!([]));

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

async fn lists_by_name_with_filters(backend: Backend) {
    let node = backend.start(&[]).await;
    for (name, owner, writer) in [
        ("c", "shop", "till"),
        ("a", "depot", "till"),
        ("b", "shop", "van"),
    ] {
        let fields = json!({"owning_application": owner, "authorization": authorization(writer)});
        node.create(undefined(name).with(fields)).await;
    }
    for (query, names) in [
        ("", json!(["a", "b", "c"])),
        ("owning_application=shop", json!(["b", "c"])),
        ("owning_application=sho%25", json!([])),
        ("writer=service:till", json!(["a", "c"])),
        ("writer=service:reader", json!([])),
        ("writer=service:till&owning_application=shop", json!(["c"])),
    ] {
        let listed = node.get(&format!("/event-types?{query}")).await.ok();
        assert_eq!(column(&listed, "name"), names, "{query}");
    }
    node.get("/event-types?writer=till")
        .await
        .refused(400, "writer");
    assert_eq!(
        node.get("/event-types").await.ok()[0],
        node.event_type("a").definition().await
    );
}

async fn deletes_with_all_events_and_frees_the_name(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let changed = undefined("orders").with_schema(json!({"title": "Order"}));
    orders.put(&changed).await.expect(200);
    let mut stream = orders.stream("").await;
    orders.publish(numbered(0..1)).await;
    stream.next_event().await;

    orders.delete().await.expect_empty(200);

    assert!(
        stream
            .rest()
            .await
            .iter()
            .all(|batch| batch.texts.is_empty())
    );
    orders.get("").await.refused(404, "orders");
    orders.delete().await.refused(404, "orders");
    orders
        .try_publish(numbered(1..2))
        .await
        .refused(404, "orders");

    node.create(undefined("orders")).await;
    assert_eq!(
        column(&orders.get("/schemas").await.ok()["items"], "version"),
        json!(["1.0.0"])
    );
    assert_eq!(orders.bounds().await, [(0, -1)]);
    orders.publish(numbered(2..3)).await;
    assert_eq!(orders.read_numbers().await, [2]);
}

async fn lets_one_of_many_simultaneous_creations_win(backend: Backend) {
    let node = backend.start(&[]).await;
    let create = async |_| {
        node.post("/event-types")
            .json(&undefined("orders"))
            .await
            .status
    };

    let mut statuses = futures_util::future::join_all((0..5).map(create)).await;

    statuses.sort_unstable();
    assert_eq!(statuses, [201, 409, 409, 409, 409]);
    let orders = node.event_type("orders");
    orders.publish(numbered(0..1)).await;
    assert_eq!(orders.read_numbers().await, [0]);
    if backend == Backend::Kafka {
        let storage = node.storage();
        eventually("the losers' topics to go", async || {
            storage.topics_of("orders").len() == 1
        })
        .await;
    }
}
