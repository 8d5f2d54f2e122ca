//! Schemas in files: bundling, `rioni schema check`, and publishing what was read.

use super::*;

#[tokio::test]
async fn files_that_a_schema_refers_to_are_bundled() {
    let node = Backend::Embedded.start(&[]).await;
    let (_folder, path) = folder(&[
        (
            "orders/placed.json",
            r#"{"$id": "orders$placed", "properties": {"to": {"$ref": "common/address.yaml"}, "zip": {"$ref": "../common/address.yaml#/definitions/zip"}}}"#,
        ),
        (
            "common/address.yaml",
            "$id: address\nproperties:\n  zip: {$ref: '#/definitions/zip'}\n  next: {$ref: '#'}\n  order: {$ref: ../orders/placed.json}\ndefinitions:\n  zip: {type: string}",
        ),
        ("broken.yaml", "properties: {a: {$ref: missing.yaml}}"),
    ]);
    run(
        &node,
        &format!("event-type create orders --schema {path}/orders/placed.json"),
    )
    .await
    .ok();
    let orders = node.event_type("orders");
    for (zip, status) in [(json!("0179"), 200), (json!(179), 422)] {
        for event in [
            json!({"zip": zip}),
            json!({"to": {"next": {"zip": zip}}}),
            json!({"to": {"order": {"zip": zip}}}),
        ] {
            orders.try_publish([event]).await.expect(status);
        }
    }
    let broken = run(
        &node,
        &format!("event-type create other --schema {path}/broken.yaml"),
    )
    .await;
    broken.failed(3, &["no file", "missing.yaml"]);
}

#[tokio::test]
async fn a_change_is_checked_without_a_server() {
    let mut node = Backend::Embedded.start(&[]).await;
    node.kill();
    let time = |unit| format!(r#"{{"type": "long", "logicalType": "timestamp-{unit}"}}"#);
    let (_folder, path) = folder(&[
        ("1.yaml", "properties: {a: {type: string}}"),
        ("2.yaml", "properties: {}"),
        ("3.json", r#"{"properties": {"a": {"type": "integer"}}}"#),
        (
            "type.yaml",
            "name: a\nowning_application: a\nschema: {file: 1.yaml}",
        ),
        ("1.avsc", &time("millis")),
        ("2.avsc", &time("micros")),
    ]);
    let check = async |files: &str, flags: &str| {
        let files = Vec::from_iter(files.split(' ').map(|name| format!("{path}/{name}")));
        run(&node, &format!("schema check {} {flags}", files.join(" "))).await
    };
    assert_eq!(
        check("1.yaml 2.yaml", "--mode backward").await.ok(),
        "Accepted, as a minor change\n"
    );
    check("1.yaml 2.yaml 3.json", "--mode backward").await.ok();
    check("1.yaml 2.yaml 3.json", "--mode backward_transitive")
        .await
        .failed(3, &["1.yaml"]);
    check("1.yaml 3.json", "--mode forward")
        .await
        .failed(3, &["from string to integer", r#"{"a":0}"#]);
    check("type.yaml 3.json", "--mode forward")
        .await
        .failed(3, &["from string to integer"]);
    check("1.avsc 2.avsc", "--mode compatible")
        .await
        .failed(3, &["timestamp-micros"]);
}

#[tokio::test]
async fn what_tail_prints_can_be_published() {
    let node = Backend::Embedded.start(&[]).await;
    let amount = json!({"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2});
    let (_folder, path) = folder(&[
        ("pay.json", r#"{"properties": {"amount": {"type": "number"}}}"#),
        ("pay.avsc", &json!({"type": "record", "name": "Pay", "fields": [{"name": "amount", "type": amount}]}).to_string()),
    ]);
    for schema in ["pay.json", "pay.avsc"] {
        let (from, to) = (format!("from.{schema}"), format!("to.{schema}"));
        for name in [&from, &to] {
            run(
                &node,
                &format!("event-type create {name} --category business --schema {path}/{schema}"),
            )
            .await
            .ok();
        }
        run_with(
            &node,
            &format!("publish {from} --fill-metadata"),
            r#"{"amount": 123.45}"#,
        )
        .await
        .ok();
        let printed = run(
            &node,
            &format!("tail {from} --from begin -n 1 --logical-types"),
        )
        .await;
        run_with(&node, &format!("publish {to} --as-delivered"), printed.ok())
            .await
            .ok();
        let copy = run(
            &node,
            &format!("tail {to} --from begin -n 1 --logical-types"),
        )
        .await
        .json();
        assert_eq!(copy["amount"], 123.45);
        assert_eq!(copy["metadata"]["eid"], printed.json()["metadata"]["eid"]);
    }
}
