//! Avro schemas in the registry.

use super::*;

on_both_backends!(
    schemas_are_registered_and_found,
    the_new_mode_judges_a_change,
    avro_follows_json_for_good
);

async fn schemas_are_registered_and_found(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(in_avro(business("orders"))).await;
    let add = |schema: &Value, query: &str| {
        orders
            .post(&format!("/schemas{query}"))
            .json(&avro_schema(schema))
    };

    let documented = order().with(json!({"doc": "An order."}));
    add(&documented, "").await.expect(200);
    let stored = orders.definition().await["schema"].without("created_at");
    assert_eq!(
        stored,
        avro_schema(&documented).with(json!({"version": "1.0.1"}))
    );

    let mut wider = order();
    wider["fields"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "metadata", "type": "string"}));
    add(&wider, "?fetch=true").await.problem(404);
    assert!(
        add(&wider, "")
            .await
            .expect(200)
            .warnings()
            .contains("_metadata")
    );
    let mut without_default = order();
    without_default["fields"][1] = order()["fields"][1].without("default");
    assert_eq!(
        add(&without_default, "?fetch=true").await.ok()["version"],
        "1.0.1"
    );
    assert_eq!(add(&wider, "?fetch=true").await.ok()["version"], "2.0.0");

    assert_eq!(orders.get("/effective-schema").await.ok(), wider);
    let described = &node.get("/asyncapi.json").await.ok()["components"]["schemas"]["orders"];
    assert_eq!(
        *described,
        json!({"schemaFormat": "application/vnd.apache.avro;version=1.9.0", "schema": wider})
    );

    for (version, compatible) in [("1.0.0", true), ("latest", false)] {
        let check = orders.post(&format!("/schemas/{version}/compatibility-check"));
        let verdict = check
            .json(&avro_schema(&order()).without("type"))
            .await
            .ok();
        assert_eq!(verdict["compatible"], compatible, "{verdict}");
    }
    for (schema, cause) in [
        (json!({"type": "object"}), "object"),
        (
            record(json!([{"name": "n", "type": "long", "default": "1"}])),
            "default of Order.n",
        ),
        (record(json!([{"name": "a b", "type": "long"}])), "a b"),
    ] {
        add(&schema, "").await.refused(422, cause);
    }
}

async fn the_new_mode_judges_a_change(backend: Backend) {
    let node = backend.start(&[]).await;
    let holding = |of: &str| record(json!([{"name": "n", "type": of}]));
    for (index, (mode, schema, refusal)) in [
        ("none", holding("string"), None),
        ("forward", holding("int"), None),
        (
            "forward",
            holding("double"),
            Some("Order.n: double cannot be read as long"),
        ),
        ("compatible", holding("long"), None),
        (
            "compatible",
            holding("int"),
            Some("Order.n: long cannot be read as int"),
        ),
    ]
    .into_iter()
    .enumerate()
    {
        let first = in_avro(business(&format!("orders{index}")))
            .with(json!({"compatibility_mode": "none"}));
        let orders = node.create(first.clone()).await;
        let reply = orders
            .put(&first.with(json!({"compatibility_mode": mode, "schema": avro_schema(&schema)})))
            .await;
        let version = orders.definition().await["schema"]["version"].take();
        if let Some(cause) = refusal {
            reply.refused(422, cause);
            assert_eq!(version, "1.0.0");
        } else {
            reply.expect(200);
            assert_eq!(version, "2.0.0");
        }
    }
}

async fn avro_follows_json_for_good(backend: Backend) {
    let node = backend.start(&[]).await;
    let in_json = business("orders").with_schema(json!({"required": ["n"]}));
    let orders = node.create(in_json.clone()).await;
    orders.put(&in_avro(business("orders"))).await.expect(200);
    assert_eq!(orders.definition().await["schema"]["version"], "2.0.0");
    orders
        .put(&in_json)
        .await
        .refused(422, "cannot follow an Avro schema");

    orders.try_publish([event(json!({}))]).await.items();
    orders.publish([event(json!({"n": 1}))]).await;
    assert_eq!(
        orders.read_all().await[0].event["metadata"]["version"],
        "1.0.0"
    );
}

#[tokio::test]
async fn the_batch_schemas_are_served() {
    let node = Backend::Embedded.start(&[]).await;
    for (name, fingerprints) in [
        (
            "publishing",
            [0x140b_b3dd_fd10_7df8_u64, 0x9c6b_2afa_5766_2485],
        ),
        (
            "consumption",
            [0xdcdc_fc58_3923_f971, 0x451a_7f60_89e7_f57e],
        ),
    ] {
        let path = format!("/avro-schemas/batch.{name}/versions");
        let items = node.get(&path).await.ok()["items"].take();
        assert_eq!(column(&items, "version"), json!(["0", "1"]));
        for (version, fingerprint) in (0..).zip(fingerprints) {
            assert_eq!(
                node.get(&format!("{path}/{version}")).await.ok(),
                items[usize::from(version)]
            );
            assert_eq!(
                Codec::fetch(&node, name, version).await.header[2..],
                fingerprint.to_be_bytes()
            );
        }
        node.get(&format!("{path}/latest"))
            .await
            .refused(404, "latest");
    }
    node.get("/avro-schemas/envelope/versions")
        .await
        .refused(404, "batch.publishing");
    node.get("/avro-schemas/%FF/versions/1").await.problem(404);
}
