//! Which schema changes each compatibility mode accepts, and the versions that they get.

use crate::support::*;

on_both_backends!(
    versions_each_change_by_mode,
    judges_by_the_stored_mode,
    warns_of_breaking_patches_or_refuses_them_when_strict,
    gives_simultaneous_changes_a_version_each,
);

const PATCH: Option<&str> = Some("1.0.1");
const MINOR: Option<&str> = Some("1.1.0");
const MAJOR: Option<&str> = Some("2.0.0");
const REFUSED: Option<&str> = None;

fn order() -> Value {
    json!({
        "type": "object",
        "properties": {
            "id": {"type": "string", "maxLength": 10, "pattern": "^o"},
            "total": {"type": "number"},
            "state": {"enum": ["open", "paid"]},
            "tags": {"type": "array", "items": {"type": "string"}},
            "note": {},
        },
        "required": ["id"],
    })
}

fn order_with(properties: Value) -> Value {
    order().with(json!({"properties": order()["properties"].with(properties)}))
}

fn in_mode(name: &str, mode: &str, schema: Value) -> Value {
    undefined(name)
        .with(json!({"compatibility_mode": mode}))
        .with_schema(schema)
}

async fn versions_each_change_by_mode(backend: Backend) {
    let node = backend.start(&[]).await;
    let same = Some("1.0.0");
    let breaking = [MAJOR, REFUSED, REFUSED];
    let id = |changes| order_with(json!({"id": order()["properties"]["id"].with(changes)}));
    let changes = [
        (order(), [same; 3]),
        (order().with(json!({"description": "An order"})), [PATCH; 3]),
        (
            order_with(json!({"state": {"enum": ["paid", "open"]}})),
            [PATCH; 3],
        ),
        (
            order_with(json!({"total": {"type": "integer"}})),
            [PATCH; 3],
        ),
        (order_with(json!({"added": {"type": "string"}})), [MINOR; 3]),
        (
            order().with(json!({"required": ["id", "total"]})),
            [MINOR, MINOR, REFUSED],
        ),
        (
            order_with(json!({"note": {"type": "string"}})),
            [MINOR, MINOR, REFUSED],
        ),
        (order().without("required"), breaking),
        (
            order().with(json!({"properties": order()["properties"].without("total")})),
            breaking,
        ),
        (
            order().with(json!({"additionalProperties": false})),
            [MINOR, MINOR, PATCH],
        ),
        (order_with(json!({"total": {"type": "string"}})), breaking),
        (
            order_with(json!({"total": {"type": ["number", "null"]}})),
            breaking,
        ),
        (
            order_with(json!({"state": {"enum": ["open", "paid", "sent"]}})),
            breaking,
        ),
        (
            order_with(json!({"tags": {"type": "array", "items": {"type": "number"}}})),
            breaking,
        ),
        (id(json!({"maxLength": 9})), [MINOR, MINOR, REFUSED]),
        (id(json!({"maxLength": 11})), breaking),
        (id(json!({"pattern": "^p"})), breaking),
    ];
    for (index, mode) in ["none", "forward", "compatible"].into_iter().enumerate() {
        let event_type = node.create(in_mode(mode, mode, order())).await;
        for (schema, versions) in &changes {
            let definition = in_mode(mode, mode, schema.clone());
            let reply = event_type.put(&definition).query("dry_run", "true").await;
            match versions[index] {
                Some(version) => {
                    assert_eq!(
                        reply.ok()["event_type"]["schema"]["version"],
                        version,
                        "{reply}"
                    );
                }
                None => drop(reply.problem(422)),
            }
        }
    }

    let event_type = node.event_type("none");
    let grown = order_with(json!({"added": {}}));
    for (schema, version) in [
        (order().with(json!({"title": "Order"})), "1.0.1"),
        (grown.clone(), "1.1.0"),
        (grown.clone(), "1.1.0"),
        (grown.with(json!({"title": "Order"})), "1.1.1"),
        (order(), "2.0.0"),
    ] {
        event_type
            .put(&in_mode("none", "none", schema))
            .await
            .expect(200);
        assert_eq!(event_type.definition().await["schema"]["version"], version);
    }
}

async fn judges_by_the_stored_mode(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(in_mode("orders", "forward", order())).await;

    let retyped = order_with(json!({"total": {"type": "string"}}));
    orders
        .put(&in_mode("orders", "none", retyped))
        .await
        .refused(422, "total");

    let stricter =
        order().with(json!({"required": ["id", "total"], "additionalProperties": false}));
    orders
        .put(&in_mode("orders", "compatible", stricter))
        .await
        .expect(200);
    assert_eq!(orders.definition().await["schema"]["version"], "2.0.0");
}

async fn warns_of_breaking_patches_or_refuses_them_when_strict(backend: Backend) {
    let narrowed = in_mode(
        "orders",
        "forward",
        order_with(json!({"total": {"type": "integer"}})),
    );

    let lenient = backend.start(&[]).await;
    let orders = lenient.create(in_mode("orders", "forward", order())).await;
    let reply = orders.put(&narrowed).await;
    assert!(reply.expect(200).warnings().contains("total"), "{reply}");

    let strict = backend.start(&["--strict-evolution"]).await;
    let orders = strict
        .create(in_mode("orders", "compatible", order()))
        .await;
    let narrowed = narrowed.with(json!({"compatibility_mode": "compatible"}));
    orders.put(&narrowed).await.refused(422, "total");
}

async fn gives_simultaneous_changes_a_version_each(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let retitle = async |n: u32| {
        let schema = json_schema(&json!({"title": n.to_string()}));
        orders.post("/schemas").json(&schema).await.expect(200);
    };

    futures_util::future::join_all((0..4).map(retitle)).await;

    let versions = column(&orders.get("/schemas").await.ok()["items"], "version");
    assert_eq!(
        versions,
        json!(["1.0.4", "1.0.3", "1.0.2", "1.0.1", "1.0.0"])
    );
}
