//! Which events pass their event type's schema.

use crate::support::*;

on_both_backends!(
    checks_metadata,
    wraps_data_events,
    closes_schemas_in_compatible_mode,
    follows_the_named_draft,
);

/// Expects the event to be refused, with a detail that names the cause.
async fn assert_invalid(event_type: &EventType, event: Value, cause: &str) {
    let reply = event_type.try_publish([event]).await;
    let item = &reply.items()[0];
    assert!(
        item["publishing_status"] == "failed"
            && item["step"] == "validating"
            && item["detail"].as_str().unwrap().contains(cause),
        "expected {cause:?} to be named: {reply}"
    );
}

async fn checks_metadata(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(business("orders")).await;
    let base = event(json!({}));

    assert_invalid(&orders, json!({}), "metadata").await;
    assert_invalid(&orders, json!({"metadata": 1}), "metadata").await;
    for member in ["eid", "occurred_at"] {
        let metadata = base["metadata"].without(member);
        assert_invalid(&orders, json!({"metadata": metadata}), member).await;
    }
    for (member, value) in [
        ("eid", json!("d765de3409c04bbb8b1e7160a33a0791")),
        ("eid", json!(7)),
        ("occurred_at", json!("2024-05-06T07:08:09")),
        ("occurred_at", json!("2024-05-06 07:08:09Z")),
        ("occurred_at", json!("2024-05-06T07:08:09+0100")),
        ("occurred_at", json!("2023-02-29T07:08:09Z")),
        ("occurred_at", json!("2016-12-31T23:59:60Z")),
        ("event_type", json!("other")),
        ("parent_eids", json!(["nonsense"])),
        ("span_ctx", json!({"a": 1})),
        ("received_at", json!(OCCURRED_AT)),
        ("version", json!("1.0.0")),
        ("published_by", json!("somebody")),
        ("partition_compaction_key", json!("a")),
        ("unheard_of", json!(1)),
    ] {
        assert_invalid(&orders, base.with_metadata(json!({member: value})), member).await;
    }
    assert_eq!(orders.written().await, 0);

    orders
        .publish([base.with_metadata(json!({
            "eid": "00000000-0000-0000-0000-00000000002A",
            "occurred_at": "2024-02-29t23:59:59.123456789z",
            "event_type": "orders",
            "parent_eids": [base["metadata"]["eid"]],
            "span_ctx": {"a": "b"},
        }))])
        .await;

    let stock = node.create(compacted("stock")).await;
    assert_invalid(&stock, base, "partition_compaction_key").await;
    assert_invalid(&stock, keyed("", 0), "partition_compaction_key").await;
}

async fn wraps_data_events(backend: Backend) {
    let node = backend.start(&[]).await;
    // Both pointers are relative to the user's schema, not to the wrapper around it.
    let schema = json!({
        "properties": {"id": {"$ref": "#/definitions/id"}, "parent": {"$ref": "#"}},
        "definitions": {"id": {"type": "integer"}},
    });
    let orders = node.create(data("orders").with_schema(schema)).await;
    let change = event(json!({
        "data_type": "order",
        "data_op": "U",
        "data": {"id": 1, "parent": {"id": 2}},
    }));

    for member in ["metadata", "data_type", "data_op", "data"] {
        assert_invalid(&orders, change.without(member), member).await;
    }
    for (changes, cause) in [
        (json!({"data_op": "X"}), "#/data_op"),
        (json!({"surplus": 1}), "surplus"),
        (
            json!({"data": {"parent": {"id": "two"}}}),
            "#/data/parent/id",
        ),
    ] {
        assert_invalid(&orders, change.with(changes), cause).await;
    }
    orders.publish([change.clone()]).await;
    assert_eq!(
        orders.read_all().await[0].event.without("metadata"),
        change.without("metadata")
    );
}

async fn closes_schemas_in_compatible_mode(backend: Backend) {
    let node = backend.start(&[]).await;
    let schema = json!({"properties": {"address": {"properties": {"city": {"type": "string"}}}}});
    let surplus = [
        event(json!({"surplus": 1})),
        event(json!({"address": {"surplus": 1}})),
    ];

    let open = node
        .create(business("open").with_schema(schema.clone()))
        .await;
    open.publish(surplus.clone()).await;

    let compatible = business("closed").with(json!({"compatibility_mode": "compatible"}));
    let closed = node.create(compatible.with_schema(schema)).await;
    for event in surplus {
        assert_invalid(&closed, event, "surplus").await;
    }
    closed
        .publish([event(json!({"address": {"city": "Kutaisi"}}))])
        .await;
}

async fn follows_the_named_draft(backend: Backend) {
    let node = backend.start(&[]).await;
    let schema = json!({"properties": {
        "count": {"type": "integer"},
        "email": {"type": "string", "format": "email"},
        "currency": {"type": "string", "format": "iso-4217"},
        "id": {"type": "string", "format": "uuid"},
        "pair": {"type": "array", "prefixItems": [{"type": "string"}]},
        "card": {"type": "object", "dependentRequired": {"number": ["expiry"]}},
    }});
    let events = [
        (
            json!({"count": 1, "email": "a@example.org", "currency": "GEL"}),
            [200, 200, 200],
        ),
        (json!({"email": "nonsense"}), [422, 422, 422]),
        (json!({"currency": "XYZZY"}), [422, 422, 422]),
        (json!({"count": 1.0}), [422, 200, 200]),
        (json!({"id": "nonsense"}), [200, 422, 422]),
        (json!({"card": {"number": 1}}), [200, 422, 422]),
        (json!({"pair": [1]}), [200, 200, 422]),
    ];
    let fourth = json!({"$schema": "http://json-schema.org/draft-04/schema#"});
    let draft = |name| json!({"$schema": format!("https://json-schema.org/draft/{name}/schema")});
    for (index, named) in [fourth, draft("2019-09"), draft("2020-12")]
        .into_iter()
        .enumerate()
    {
        let definition = undefined(&format!("draft{index}")).with_schema(schema.with(named));
        let event_type = node.create(definition).await;
        for (event, statuses) in &events {
            event_type
                .try_publish([event.clone()])
                .await
                .expect(statuses[index]);
        }
    }
}
