//! Logical types in evolution, in reading, and in JSON that is published to an Avro type.

use super::*;

on_both_backends!(json_becomes_avro_and_reads_as_it_was_written);

fn logical(of: &str, name: &str) -> Value {
    json!({"type": of, "logicalType": name})
}

fn decimal(scale: u8) -> Value {
    logical("bytes", "decimal").with(json!({"precision": 9, "scale": scale}))
}

fn holding(of: Value) -> Value {
    record(json!([{"name": "n", "type": of}]))
}

fn typed(name: &str, schema: &Value) -> Value {
    business(name).with(json!({"schema": avro_schema(schema)}))
}

fn payment() -> Value {
    record(json!([
        {"name": "amount", "type": decimal(2)},
        {"name": "at", "type": logical("long", "timestamp-micros")},
        {"name": "day", "type": ["null", logical("int", "date")], "default": null},
        {"name": "id", "type": {"type": "fixed", "name": "Id", "size": 16, "logicalType": "uuid"}},
        {"name": "tags", "type": {"type": "array", "items": "string"}, "default": []},
    ]))
}

fn paid(amount: Value) -> Value {
    json!({"amount": amount, "at": "2024-04-11T12:06:31.000001Z", "day": "2024-04-11", "id": "0b7f6c1e-52a4-4d0c-9e3b-7a1d2c4f8e60", "tags": []})
}

async fn json_becomes_avro_and_reads_as_it_was_written(backend: Backend) {
    let node = backend.start(&[]).await;
    let payments = node.create(typed("payments", &payment())).await;
    let sent = [paid(json!(123.45)), paid(json!("-0.5")).without("tags")];
    payments.publish(sent.clone().map(event)).await;
    let read = async |query: &str| {
        payments
            .stream_after("begin", query)
            .await
            .next_event()
            .await
            .event
    };

    let plain = read("").await;
    assert_eq!(
        [&plain["amount"], &plain["at"], &plain["day"]],
        [
            &json!("09"),
            &json!(1_712_837_191_000_001_i64),
            &json!(19_824)
        ]
    );
    let readable = read("logical_types=true").await;
    assert_eq!(readable.without("metadata"), sent[0]);
    assert_eq!(read("filter=event.amount%3E100").await, plain);
    assert_eq!(
        read("filter=event.amount%3C0&logical_types=true").await["amount"],
        -0.5
    );
    for (query, event) in [("false", &plain), ("true", &readable)] {
        let schema = payments
            .get("/delivered-schema")
            .query("logical_types", query)
            .await
            .ok();
        jsonschema::validate(&schema, event).unwrap();
    }

    let other = node.create(typed("other", &payment())).await;
    for (to, doubtful) in [
        (&other, plain.clone()),
        (&payments, readable.with(json!({"amount": "1.5"}))),
    ] {
        let items = to.try_publish([doubtful]).await.items();
        assert!(
            items[0]["detail"].to_string().contains("digits or bytes"),
            "{items:?}"
        );
    }
    payments.publish([plain, readable]).await;
    let asked = json!({"logical_types": true});
    let streamed = node.subscribe_with(&["payments"], asked.clone()).await;
    assert_eq!(
        streamed.stream("").await.batch().await.json()["events"][0]["amount"],
        123.45
    );
    let queued = node
        .subscribe_with(
            &["payments"],
            queue(json!({}))
                .with(asked)
                .with(json!({"consumer_group": "work"})),
        )
        .await;
    let amounts = queued
        .receive_exactly(4)
        .await
        .into_iter()
        .map(|it| it["event"]["amount"].clone());
    assert_eq!(
        Value::from_iter(amounts),
        json!([123.45, -0.5, 123.45, 123.45])
    );
}

#[tokio::test]
async fn json_that_does_not_fit_is_refused_with_its_place() {
    let node = Backend::Embedded.start(&[]).await;
    let payments = node.create(typed("payments", &payment())).await;
    let good = paid(json!(1));
    for (sent, cause) in [
        (
            paid(json!(1.234)),
            "#/amount: the value does not fit the type bytes as decimal(9, 2)",
        ),
        (paid(json!(10_000_000)), "#/amount"),
        (paid(json!("12,50")), "#/amount"),
        (good.with(json!({"day": "11 April"})), "#/day"),
        (good.with(json!({"tags": ["a", 1]})), "#/tags/1"),
        (good.with(json!({"other": 1})), "no field \"other\""),
        (good.with(json!({"id": "nope"})), "#/id"),
        (
            good.with(json!({"at": "2024-04-11T12:06:31"})),
            "with its zone",
        ),
        (good.without("at"), "\"at\" is a required field"),
    ] {
        let items = payments.try_publish([event(sent)]).await.items();
        assert!(
            items[0]["detail"].as_str().unwrap().contains(cause),
            "{items:?}"
        );
    }
    payments.try_publish([good]).await.items();
    assert_eq!(payments.written().await, 0);
}

#[tokio::test]
async fn another_unit_or_scale_is_another_type() {
    let node = Backend::Embedded.start(&[]).await;
    let millis = logical("long", "timestamp-millis");
    let micros = logical("long", "timestamp-micros");
    for (name, old, new) in [
        ("time", &millis, &micros),
        ("amount", &decimal(2), &decimal(3)),
    ] {
        let [old, new] = [old, new].map(|of| holding(of.clone()));
        let event_type = node.create(typed(name, &old)).await;
        event_type
            .put(&typed(name, &new))
            .await
            .refused(422, "cannot be read as");
        let unchecked = typed(name, &new).with(json!({"compatibility_mode": "none"}));
        event_type.put(&unchecked).await.expect(200);
        for (schema, version) in [
            (old.clone(), "1.0.0"),
            (old.with(json!({"doc": "Other."})), "1.0.0"),
            (new, "2.0.0"),
        ] {
            let found = event_type
                .post("/schemas?fetch=true")
                .json(&avro_schema(&schema))
                .await;
            assert_eq!(found.ok()["version"], version);
        }
    }

    for (mode, status) in [("forward", 200), ("forward_transitive", 422)] {
        let event_type = node
            .create(typed(mode, &holding(millis.clone())).with(json!({"compatibility_mode": mode})))
            .await;
        let add = |of: Value| event_type.post("/schemas").json(&avro_schema(&holding(of)));
        add(json!("long")).await.expect(200);
        let reply = add(micros.clone()).await;
        let said = reply.expect(status).warnings() + &String::from_utf8_lossy(&reply.body);
        assert!(said.contains("Against version 1.0.0"), "{reply}");
    }
}
