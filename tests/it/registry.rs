//! Creating, reading, listing and deleting event types.

use crate::support::*;

on_both_backends!(
    fills_in_defaults,
    keeps_every_field,
    lists_by_name_with_filters,
    deletes_with_all_events_and_frees_the_name,
    lets_one_of_many_simultaneous_creations_win,
);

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
            "draft": "draft-04",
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
        ("", json!(["a", "b", "c", "nakadi.dead.letter.queue"])),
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
