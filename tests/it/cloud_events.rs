//! Publishing CloudEvents.

use crate::support::*;

on_both_backends!(every_form_is_stored_as_the_same_event);

const STRUCTURED: &str = "application/cloudevents+json";
const BATCH: &str = "application/cloudevents-batch+json";

fn cloud_event(data: Value) -> Value {
    json!({"specversion": "1.0", "id": "A-17", "source": "/shop", "type": "com.example.order", "data": data})
}

fn send(to: &EventType, media_type: &str, body: impl ToString) -> Call {
    let call = to.post("/events").body(body.to_string());
    call.header("content-type", media_type)
}

fn binary(to: &EventType, body: &str) -> Call {
    send(to, "application/json", body)
        .header("ce-specversion", "1.0")
        .header("ce-id", "A-17")
        .header("ce-source", "/shop")
        .header("ce-type", "com.example.order")
}

async fn every_form_is_stored_as_the_same_event(backend: Backend) {
    const DATA: &str = r#"{"z":1.10,"a":1e2}"#;
    let node = backend.start(&[]).await;
    let orders = node.create(user_partitioned("orders", 2)).await;
    let attributes = json!({
        "time": OCCURRED_AT,
        "subject": "größe 5%",
        "datacontenttype": "application/json",
        "rionipartition": "1",
        "rioniflowid": "flow",
    });
    let event = cloud_event(json!("DATA")).with(attributes).to_string();
    let event = event.replace("\"DATA\"", DATA);
    for call in [
        send(
            &orders,
            "Application/CloudEvents+JSON; charset=utf-8",
            format!("\u{feff}{event}\r\n"),
        ),
        send(&orders, BATCH, format!("[{event},\r\n\r\n{event}]")),
        send(&orders, BATCH, "[]"),
        binary(&orders, DATA)
            .header("ce-time", OCCURRED_AT)
            .header("ce-subject", "gr%C3%B6%C3%9Fe%205%25")
            .header("ce-rionipartition", "1")
            .header("ce-rioniflowid", "flow"),
    ] {
        call.await.expect_empty(200);
    }
    let stored = orders.read_all().await;
    assert_eq!(stored.len(), 4);
    for one in &stored {
        assert!(one.text.ends_with(&DATA[1..]), "{}", one.text);
        let expected = json!({
            "eid": stored[0].event["metadata"]["eid"],
            "occurred_at": OCCURRED_AT,
            "partition": "1",
            "flow_id": "flow",
            "cloudevent": {
                "id": "A-17",
                "source": "/shop",
                "type": "com.example.order",
                "subject": "größe 5%",
                "datacontenttype": "application/json",
            },
            "event_type": "orders",
            "published_by": "unauthenticated",
            "version": "1.0.0",
        });
        assert_eq!(one.event["metadata"].without("received_at"), expected);
    }
}

#[tokio::test]
async fn every_category_and_mode_takes_them_and_stays_as_strict() {
    let node = Backend::Embedded.start(&[]).await;
    let own = json!({"properties": {"n": {"type": "integer"}}});
    let closed = own.with(json!({"additionalProperties": false}));
    let newest = json!({"$schema": "https://json-schema.org/draft/2020-12/schema"});
    let schemas = [
        ("compatible", own.clone()),
        ("compatible", own.with(newest.clone())),
        (
            "compatible",
            json!({"$ref": "#/definitions/a", "definitions": {"a": own}}),
        ),
        ("forward", closed.clone()),
        (
            "forward",
            json!({"allOf": [own], "unevaluatedProperties": false}).with(newest),
        ),
        ("none", json!({"additionalProperties": {"type": "integer"}})),
    ];
    for (number, (mode, schema)) in schemas.iter().enumerate() {
        for definition in [undefined, business, data] {
            let definition = definition("unnamed").with_schema(schema.clone());
            let category = definition["category"].as_str().unwrap();
            let settings =
                json!({"name": format!("{category}{number}"), "compatibility_mode": mode});
            let created = node.create(definition.with(settings)).await;
            let payload = |n: Value| match category {
                "data" => json!({"data_op": "C", "data_type": "order", "data": {"n": n}}),
                _ => json!({"n": n}),
            };
            let publish = |n| send(&created, STRUCTURED, cloud_event(payload(n)));
            publish(json!(1)).await.expect_empty(200);
            publish(json!("1")).await.items();
            let stored = created.read_all().await.remove(0).event;
            assert_eq!(stored.without("metadata"), payload(json!(1)));
            assert_eq!(stored["metadata"]["cloudevent"]["id"], "A-17");
            assert_recent_timestamp(&stored["metadata"]["occurred_at"]);

            let plain = event(payload(json!(1)));
            let unknown = plain.with_metadata(json!({"other": 1}));
            created.try_publish([unknown]).await.items();
            if category == "undefined" {
                created.try_publish([plain]).await.items();
            }
        }
    }
}

#[tokio::test]
async fn extensions_choose_the_partition_and_the_compaction_key() {
    let node = Backend::Embedded.start(&[]).await;
    let by_key = json!({
        "partition_strategy": "hash",
        "partition_key_fields": ["metadata.cloudevent.partitionkey"],
        "partition_count": 4,
    });
    let orders = node.create(business("orders").with(by_key)).await;
    let reference = node
        .create(hashed("reference", 4).with_schema(json!({"properties": {"key": {}}})))
        .await;
    for key in ["a", "b", "c", "d", "a"] {
        let event = cloud_event(json!({"key": key})).with(json!({"partitionkey": key}));
        send(&orders, STRUCTURED, event).await.expect_empty(200);
        reference.publish([json!({"key": key})]).await;
    }
    assert_eq!(orders.bounds().await, reference.bounds().await);

    let stock = node.create(compacted("stock")).await;
    binary(&stock, "").await.items();
    let keyed = binary(&stock, "").header("ce-rionicompactionkey", "k");
    keyed.await.expect_empty(200);
    let stored = stock.read_all().await.remove(0).event;
    assert_eq!(stored["metadata"]["partition_compaction_key"], "k");
}

#[tokio::test]
async fn a_retry_with_a_key_is_recognised_though_the_time_is_the_servers() {
    let node = Backend::Embedded.start(&[]).await;
    let orders = node.create(business("orders")).await;
    let structured =
        || send(&orders, STRUCTURED, cloud_event(json!({}))).header("idempotency-key", "a");
    let in_headers = || binary(&orders, "{}").header("idempotency-key", "b");
    for replayed in [None, Some("true")] {
        for call in [structured(), in_headers()] {
            let reply = call.await;
            assert_eq!(reply.expect(200).header("idempotent-replayed"), replayed);
        }
    }
    in_headers().header("ce-id", "other").await.problem(422);
    assert_eq!(orders.written().await, 2);
}

#[tokio::test]
async fn refusals_name_the_cause_and_store_nothing() {
    let node = Backend::Embedded
        .start(&["--max-batch-bytes=1000000"])
        .await;
    let notes = node.create(undefined("notes")).await;
    let good = cloud_event(json!({}));
    let changed = |changes| send(&notes, STRUCTURED, good.with(changes));
    let with_data = |text: &str| send(&notes, STRUCTURED, good.to_string().replace("{}", text));
    let deep = format!(r#"{{"a":{}{}}}"#, "[".repeat(200_000), "]".repeat(200_000));
    let many = Value::from(vec![good.clone(); 9000]);
    for (call, status, cause) in [
        (changed(json!({"specversion": "0.3"})), 422, "specversion"),
        (changed(json!({"id": null, "type": null})), 422, "id, type"),
        (changed(json!({"datacontenttype": "text/xml"})), 415, "JSON"),
        (with_data(r#"{},"id":"B""#), 400, r#""id" twice"#),
        (with_data("\n{\"a\":1,\"a\":2}"), 400, "line 2"),
        (with_data(&deep), 400, "nest"),
        (send(&notes, STRUCTURED, json!([good])), 400, "JSON object"),
        (send(&notes, BATCH, &good), 400, "JSON array"),
        (
            send(&notes, BATCH, json!([good, good.without("source")])),
            422,
            "index 1",
        ),
        (send(&notes, BATCH, many), 413, "with its metadata"),
        (
            send(&notes, "application/cloudevents+avro", &good),
            415,
            STRUCTURED,
        ),
        (
            binary(&notes, "text").header("content-type", "text/plain"),
            415,
            "JSON",
        ),
        (binary(&notes, "{}{}"), 400, "trailing"),
        (
            binary(&notes, "{}").header("ce-subject", "%C0%A0"),
            400,
            "ce-subject",
        ),
        (
            notes.try_publish([json!({})]).header("ce-id", "1"),
            422,
            "specversion, source, type",
        ),
    ] {
        call.await.refused(status, cause);
    }
    changed(json!({}))
        .query("dry_run", "true")
        .await
        .expect_empty(200);
    assert_eq!(notes.written().await, 0);
}

#[tokio::test]
async fn data_of_any_shape_is_read_back_alike() {
    let node = Backend::Embedded.start(&[]).await;
    let own_metadata = json!({"metadata": {"name": "pod"}, "_metadata": 1, "value": 2});
    let without_data = cloud_event(json!({})).without("data");
    let sent = [
        cloud_event(json!([1, {"metadata": 2}])),
        cloud_event(json!("text")),
        cloud_event(own_metadata),
        cloud_event(json!({"_metadata": 1, "value": []})),
        cloud_event(json!({})),
        without_data.with(json!({"datacontenttype": "text/plain"})),
        without_data,
    ];
    for definition in [undefined("a"), business("b")] {
        let event_type = node.create(definition).await;
        send(
            &event_type,
            "application/cloudevents-batch+json",
            json!(sent),
        )
        .await
        .expect(200);
        let mut stream = event_type
            .stream_after("begin", "event_format=cloudevents")
            .await;
        for sent in &sent {
            let read = stream.next_event().await.event;
            assert_eq!(read.get("data"), sent.get("data"), "{read}");
            assert!(
                sent.get("datacontenttype")
                    .is_none_or(|it| *it == read["datacontenttype"]),
                "{read}"
            );
        }
        for attribute in ["source", "dataschema"] {
            let spoiled = sent[0].with(json!({attribute: "not a uri"}));
            send(&event_type, "application/cloudevents+json", spoiled)
                .await
                .refused(422, "URI reference");
        }
    }
}
