//! `/asyncapi.json`. AsyncAPI's own parser judges it in `tests/compat/asyncapi`.

use futures_util::future::join_all;

use crate::support::*;

on_both_backends!(describes_what_is_published_and_streamed);

fn passes(document: &Value, pointer: &str, value: &Value) -> bool {
    let root = document.with(json!({"allOf": [{"$ref": format!("#{pointer}")}]}));
    jsonschema::draft7::new(&root).unwrap().is_valid(value)
}

fn channels(document: &Value) -> Vec<&str> {
    let channels = document["channels"].as_object().unwrap();
    channels.keys().map(String::as_str).collect()
}

async fn describes_what_is_published_and_streamed(backend: Backend) {
    let node = backend.start(&[]).await;
    let schema = json!({"properties": {"n": {"type": "integer"}}});
    let orders = node.create(business("orders").with_schema(schema)).await;
    node.create(undefined("notes")).await;
    node.create(data("stock")).await;
    let sent = event(json!({"n": 1}));
    orders.publish([sent.clone()]).await;
    let batch = orders.stream_after("BEGIN", "").await.next().await;

    let document = node.get("/asyncapi.json").await.ok();
    for (operation, good, bad) in [
        ("publish.orders", sent, event(json!({"n": "1"}))),
        (
            "stream.orders",
            serde_json::from_str(&batch.line).unwrap(),
            json!({"cursor": cursor(0, "BEGIN"), "events": [{}]}),
        ),
    ] {
        let message = document["operations"][operation]["messages"][0]["$ref"].as_str();
        let payload = format!("{}/payload", &message.unwrap()[1..]);
        assert!(passes(&document, &payload, &good), "{good}");
        assert!(!passes(&document, &payload, &bad), "{bad}");
    }

    let chosen = "/asyncapi.json?event_type=stock&event_type=notes&event_type=stock";
    assert_eq!(channels(&node.get(chosen).await.ok()), ["notes", "stock"]);
    let named = |name| node.get("/asyncapi.json").query("event_type", name);
    named("absent").await.refused(404, "absent");
    named("no name").await.refused(400, "not a valid name");
}

#[tokio::test]
async fn every_draft_keeps_its_verdicts_in_draft_7() {
    const NEWEST: &str = "https://json-schema.org/draft/2020-12/schema";
    let node = Backend::Embedded.start(&[]).await;
    let table = [
        (
            json!({"properties": {"a": {"minimum": 1, "exclusiveMinimum": true}}}),
            json!({"a": 2}),
            json!({"a": 1}),
        ),
        (
            json!({"id": "urn:example:tree", "properties": {"a": {"$ref": "#"}, "n": {"type": "integer"}}}),
            json!({"a": {"a": {"n": 1}}}),
            json!({"a": {"a": {"n": "1"}}}),
        ),
        (
            json!({"properties": {"$ref": {"type": "string"}}, "additionalProperties": false}),
            json!({"$ref": "x"}),
            json!({"$ref": 1}),
        ),
        (
            json!({"$schema": NEWEST, "properties": {"a": {"$ref": "#/$defs/n", "minimum": 2}}, "$defs": {"n": {"type": "integer"}}}),
            json!({"a": 2}),
            json!({"a": 1}),
        ),
        (
            json!({"$schema": NEWEST, "properties": {"a": {"prefixItems": [{"type": "string"}], "items": {"type": "integer"}}}}),
            json!({"a": ["x", 1]}),
            json!({"a": ["x", "y"]}),
        ),
        (
            json!({"$schema": NEWEST, "dependentRequired": {"a": ["b"]}}),
            json!({"a": 1, "b": 1}),
            json!({"a": 1}),
        ),
    ];
    for (number, (schema, good, bad)) in table.into_iter().enumerate() {
        let name = format!("type{number}");
        let created = node.create(undefined(&name).with_schema(schema)).await;
        created.publish([good.clone()]).await;
        created.try_publish([bad.clone()]).await.items();
        let document = node.get("/asyncapi.json").await.ok();
        let place = format!("/components/schemas/{name}");
        assert!(passes(&document, &place, &good), "{good}");
        assert!(!passes(&document, &place, &bad), "{bad}");
    }
}

#[tokio::test]
async fn no_event_type_is_lost_between_pages_and_readers_take_turns() {
    let node = Backend::Embedded.start(&[]).await;
    let names = Vec::from_iter((0..105).map(|n| format!("type{n:03}")));
    for some in names.chunks(15) {
        join_all(some.iter().map(|name| node.create(undefined(name)))).await;
    }
    for reply in join_all((0..5).map(|_| node.get("/asyncapi.json").into_future())).await {
        let document = reply.ok();
        let mut found = channels(&document);
        found.retain(|name| name.starts_with("type"));
        assert_eq!(found, names);
    }
}
