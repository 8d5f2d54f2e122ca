//! Which schemas are accepted, and the routes that show them.

use std::io::ErrorKind;
use std::net::TcpListener;

use crate::support::*;

on_both_backends!(
    refuses_bad_schemas,
    pages_and_finds_versions,
    checks_compatibility_without_side_effects,
    shows_the_effective_schema,
);

fn with_property(schema: Value) -> Value {
    json!({"properties": {"a": schema}})
}

async fn refuses_bad_schemas(backend: Backend) {
    let node = backend.start(&[]).await;
    let create = |definition: Value| node.post("/event-types").json(&definition);

    for text in ["", "{", "[]", "{} {}", r#"{"a":1,"a":2}"#, "{/* note */}"] {
        let schema = json!({"type": "json_schema", "schema": text});
        create(undefined("a").with(json!({"schema": schema})))
            .await
            .problem(422);
    }

    let elsewhere = TcpListener::bind("127.0.0.1:0").unwrap();
    let remote = format!("http://{}/other.json", elsewhere.local_addr().unwrap());
    let cycle = json!({
        "properties": {"a": {"$ref": "#/definitions/b"}},
        "definitions": {"b": {"$ref": "#/definitions/c"}, "c": {"$ref": "#/definitions/b"}},
    });
    for (schema, cause) in [
        (json!({"type": "array"}), "object"),
        (json!({"type": ["array", "null"]}), "object"),
        (with_property(json!({"type": "text"})), "text"),
        (with_property(json!({"minLength": "three"})), "minLength"),
        (with_property(json!({"pattern": "(?=a"})), "pattern"),
        (
            with_property(json!({"$ref": "#/definitions/nowhere"})),
            "nowhere",
        ),
        (with_property(json!({"$ref": remote})), "other.json"),
        (cycle, "$ref"),
        (json!({"allOf": [{"$ref": "#"}]}), "$ref"),
        (json!({"$schema": 4}), "$schema"),
    ] {
        create(undefined("a").with_schema(schema))
            .await
            .refused(422, cause);
    }
    let unknown = create(undefined("b").with_schema(json!({"$schema": remote}))).await;
    assert!(
        unknown.expect(201).warnings().contains("is not known"),
        "{unknown}"
    );
    node.event_type("b").delete().await.expect(200);
    elsewhere.set_nonblocking(true).unwrap();
    let fetch = elsewhere.accept().map(drop).map_err(|error| error.kind());
    assert_eq!(
        fetch,
        Err(ErrorKind::WouldBlock),
        "the server fetched a schema"
    );

    let own_metadata = json!({"properties": {"metadata": {}}});
    create(business("a").with_schema(own_metadata.clone()))
        .await
        .refused(422, "metadata");

    let compatible = undefined("a").with(json!({"compatibility_mode": "compatible"}));
    for keyword in ["requierd", "nullable"] {
        let schema = with_property(json!({keyword: {}}));
        create(compatible.with_schema(schema))
            .await
            .refused(422, keyword);
    }

    assert_eq!(
        column(&node.get("/event-types").await.ok(), "name"),
        json!(["nakadi.dead.letter.queue"])
    );
    node.create(undefined("a").with_schema(own_metadata)).await;
}

async fn pages_and_finds_versions(backend: Backend) {
    let node = backend.start(&[]).await;
    let titled = |n: u32| json!({"title": n.to_string(), "type": "object"});
    // A schema may be sent as an object, and comes back as a string.
    let as_object = json!({"schema": {"type": "json_schema", "schema": titled(0)}});
    let orders = node.create(undefined("orders").with(as_object)).await;
    // Version 1.0.10 would sort before 1.0.9 as text.
    for n in (1..=10).chain([10]) {
        orders
            .post("/schemas")
            .json(&json_schema(&titled(n)))
            .await
            .expect_empty(200);
    }

    let link =
        |offset| json!({"href": format!("/event-types/orders/schemas?offset={offset}&limit=2")});
    for (offset, versions, links) in [
        (0, json!(["1.0.10", "1.0.9"]), json!({"next": link(2)})),
        (
            2,
            json!(["1.0.8", "1.0.7"]),
            json!({"prev": link(0), "next": link(4)}),
        ),
        (9, json!(["1.0.1", "1.0.0"]), json!({"prev": link(7)})),
        (50, json!([]), json!({})),
    ] {
        let page = orders
            .get(&format!("/schemas?offset={offset}&limit=2"))
            .await
            .ok();
        assert_eq!(
            (column(&page["items"], "version"), &page["_links"]),
            (versions, &links)
        );
    }
    for query in ["limit=0", "limit=1001", "offset=-1", "limit=many"] {
        orders.get(&format!("/schemas?{query}")).await.problem(400);
    }

    let first = orders.get("/schemas/1.0.0").await.ok();
    let text = first["schema"].as_str().unwrap();
    assert_eq!(serde_json::from_str::<Value>(text).unwrap(), titled(0));
    assert_eq!(
        orders.get("/schemas/latest").await.ok(),
        orders.definition().await["schema"]
    );
    for version in ["1.0.11", "1.0", "01.0.0", "newest"] {
        orders
            .get(&format!("/schemas/{version}"))
            .await
            .problem(404);
    }

    let fetch = |text| {
        orders
            .post("/schemas?fetch=true")
            .json(&json!({"type": "json_schema", "schema": text}))
    };
    assert_eq!(
        fetch(r#"{ "type": "object", "title": "3" }"#).await.ok()["version"],
        "1.0.3"
    );
    fetch(r#"{"title": "unknown"}"#).await.problem(404);
    fetch("{").await.problem(422);
    assert_eq!(orders.definition().await["schema"]["version"], "1.0.10");
}

async fn checks_compatibility_without_side_effects(backend: Backend) {
    let node = backend.start(&[]).await;
    let first = with_property(json!({"type": "string"}));
    let second = json!({"properties": {"a": {"type": "string"}, "b": {}}});
    let orders = node
        .create(undefined("orders").with_schema(first.clone()))
        .await;
    orders
        .post("/schemas")
        .json(&json_schema(&second))
        .await
        .expect(200);
    let before = orders.definition().await;
    let check = |version: &str, body: &Value| {
        orders
            .post(&format!("/schemas/{version}/compatibility-check"))
            .json(body)
    };
    let body = json!({"schema": first.to_string()});

    assert_eq!(
        check("1.0.0", &body).await.ok(),
        json!({"compatible": true, "compatibility_mode": "forward", "validated_against_version": "1.0.0"})
    );
    let verdict = check("latest", &body).await.ok();
    assert_eq!(verdict["compatible"], false);
    assert_eq!(verdict["validated_against_version"], "1.1.0");
    assert!(verdict["error"].is_string(), "{verdict}");

    check("9.0.0", &body).await.problem(404);
    check("latest", &json!({})).await.problem(422);
    check("latest", &json!({"schema": "{"})).await.problem(422);
    orders
        .post("/schemas")
        .json(&json_schema(&first))
        .await
        .problem(422);
    assert_eq!(orders.definition().await, before);
}

/// An independent validator, given the effective schema, must agree with the server.
async fn shows_the_effective_schema(backend: Backend) {
    let node = backend.start(&[]).await;
    let schema = with_property(json!({"type": "string"}));
    let compatible = json!({"compatibility_mode": "compatible"});
    let change = |data| event(json!({"data_type": "order", "data_op": "C", "data": data}));
    let events = [
        json!({"a": "x"}),
        json!({"a": 1}),
        event(json!({"a": "x"})),
        event(json!({"a": "x", "b": 1})),
        change(json!({"a": "x"})),
        change(json!({"a": 1})),
    ];
    for definition in [undefined("u"), business("b").with(compatible), data("d")] {
        let event_type = node.create(definition.with_schema(schema.clone())).await;
        let effective = event_type.get("/effective-schema").await.ok();
        let validator = jsonschema::draft4::new(&effective).unwrap();
        for event in &events {
            let reply = event_type.try_publish([event.clone()]).await;
            reply.expect(if validator.is_valid(event) { 200 } else { 422 });
        }
    }
    assert_eq!(
        node.event_type("u").get("/effective-schema").await.ok(),
        schema.with(json!({"$schema": "http://json-schema.org/draft-04/schema#"}))
    );
}
