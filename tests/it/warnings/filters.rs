//! A filter is held against the schemas of its event types.

use super::assert_warns;
use crate::{
    avro::{Codec, envelope, in_avro},
    support::*,
};

on_both_backends!(
    a_filter_that_does_not_suit_the_schema_is_warned_of_wherever_it_is_given,
    every_member_that_readers_get_is_known,
);

fn totals(kind: &str) -> Value {
    json!({"properties": {"total": {"type": kind}}})
}

fn subscribe(node: &Node, event_types: &[&str], filter: &str) -> Call {
    let members = json!({"filter": filter, "consumer_group": uuid::Uuid::new_v4()});
    node.post("/subscriptions")
        .json(&subscription(event_types).with(members))
}

/// Each case is a filter and the text of its one warning, or "" for none.
async fn check(node: &Node, event_types: &[&str], cases: &[(&str, &str)]) {
    for (filter, warning) in cases {
        let expected = Vec::from_iter(Some(*warning).filter(|text| !text.is_empty()));
        assert_warns(&subscribe(node, event_types, filter).await, 201, &expected);
    }
}

async fn a_filter_that_does_not_suit_the_schema_is_warned_of_wherever_it_is_given(
    backend: Backend,
) {
    const FAILS: &str = "on 'orders', the filter applies '>' to event.total (a string) and a number, \
                         which fails; convert the string with double()";
    const LACKS: &str =
        "event.totl, which the schema does not declare; the nearest member is 'total'";
    let node = backend.start(&[]).await;
    let definition = business("orders").with_schema(totals("string"));
    let orders = node.create(definition).await;

    let created = subscribe(&node, &["orders"], "event.total > 100").await;
    assert_warns(&created, 201, &[FAILS]);
    let stored = created.json();
    let large = node.subscription(stored["id"].as_str().unwrap());
    assert_warns(
        &node.post("/subscriptions").json(&stored).await,
        200,
        &[FAILS],
    );
    assert_warns(&large.put(&stored.without("filter")).await, 204, &[FAILS]);
    let change = |filter: &str| large.put(&stored.with(json!({"filter": filter})));
    assert_warns(&change("event.totl > 100").await, 204, &[LACKS]);
    assert_warns(&change("double(event.total) > 100").await, 204, &[]);

    let open = |filter| orders.get("/events").query("filter", filter).stream();
    let stream = open("event.total > 100").await;
    assert!(stream.header("warning").unwrap().contains(FAILS));
    assert_eq!(open("event.total == '1'").await.header("warning"), None);
}

async fn every_member_that_readers_get_is_known(backend: Backend) {
    let node = backend.start(&[]).await;
    let schema = json!({"properties": {"n": {"type": "integer"}}});
    let json = node
        .create(compacted("json").with_schema(schema.clone()))
        .await;
    json.publish([keyed("a", 1)]).await;
    let changes = node.create(data("changes").with_schema(schema)).await;
    let change = json!({"data": {"n": 1}, "data_op": "C", "data_type": "order"});
    changes.publish([event(change)]).await;
    let avro = node.create(in_avro(business("avro"))).await;
    let mut order = envelope("avro", json!({"n": 1, "team": "a"}));
    order["metadata"] = order["metadata"].with(json!({
        "partition_keys": ["a"], "partition_compaction_key": "a", "parent_eids": [],
        "span_ctx": "a", "event_owner": "a",
    }));
    let codec = Codec::fetch(&node, "publishing", 1).await;
    codec.publish(&avro, &[order]).await.expect(200);

    for (name, event_type) in [("json", json), ("changes", changes), ("avro", avro)] {
        let event = event_type.read_all().await.remove(0).event;
        let mut conditions = Vec::new();
        for (prefix, object) in [("event", &event), ("event.metadata", &event["metadata"])] {
            let members = object.as_object().unwrap().iter();
            conditions.extend(members.map(|(name, value)| format!("{prefix}.{name} == {value}")));
        }
        let cases = [
            (&*conditions.join(" && "), ""),
            ("event.metadata.eId == ''", "the nearest member is 'eid'"),
            ("event.metadata.version > 1", "(a string) and a number"),
        ];
        check(&node, &[name], &cases).await;
    }
}

#[tokio::test]
async fn a_json_schema_is_read_through_references_and_combinators() {
    let node = Backend::Embedded.start(&[]).await;
    let (text, number) = (json!({"type": "string"}), json!({"type": "number"}));
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": {"item": {"type": "object", "properties": {
            "price": number, "parts": {"type": "array", "items": {"$ref": "#/$defs/item"}},
        }}},
        "properties": {
            "total": number, "name": text, "paid": {"type": "boolean"}, "order-id": text,
            "id": {"type": ["string", "integer"]},
            "note": {"type": ["string", "null"]},
            "state": {"enum": ["new", "sent"]},
            "tags": {"type": "array", "items": text},
            "pair": {"type": "array", "prefixItems": [text], "items": number},
            "items": {"type": "array", "items": {"$ref": "#/$defs/item"}},
            "gift": {"oneOf": [{"$ref": "#/$defs/item"}, {"type": "null"}]},
            "both": {"allOf": [{"$ref": "#/$defs/item"}, {"properties": {"price": {"minimum": 1}, "sku": text}}]},
            "payment": {"oneOf": [{"properties": {"iban": text, "ref": text}}, {"properties": {"card": text, "ref": number}}]},
            "loose": {"anyOf": [{"properties": {"a": text}}, {"type": "object"}]},
            "stock": {"type": "object", "additionalProperties": number},
            "headers": {"patternProperties": {"^x_": text}},
            "extra": {"type": "object"},
        },
        "required": ["undescribed"],
        "if": {"properties": {"state": {"const": "sent"}}},
        "then": {"properties": {"carrier": text, "id": text}},
    });
    node.create(business("orders").with_schema(schema)).await;
    let cases = [
        (
            "event.total * 2 > 100 && event.name + '!' < 'b' && event.paid",
            "",
        ),
        (
            "event.id > 1 || event.id.startsWith('a') || event.undescribed.x",
            "",
        ),
        (
            "event.note != null && event.note.matches('a') && event.total != null",
            "",
        ),
        (
            "event.items[0].parts.exists(p, p.parts[1].price > 1) && 'a' in event.tags",
            "",
        ),
        (
            "event.gift.price + event.both.price > size(event.both.sku)",
            "",
        ),
        (
            "event.payment.iban == event.payment.card && event.payment.ref > 1",
            "",
        ),
        (
            "event.loose.b > event.loose.a && event.loose.a > 1 && event.extra.x.y[0]",
            "",
        ),
        (
            "event.stock.any > event.stock[event.name] && event.stock.all(k, k != '')",
            "",
        ),
        (
            "event.headers.x_a == event.carrier && event.pair[0] == 'a'",
            "",
        ),
        (
            "event.?total.orValue('none') == 'none' || event.?gift.price.hasValue()",
            "",
        ),
        (
            "type(event.name) == string ? event.name == '1' : event.name > 1",
            "",
        ),
        (
            "timestamp(event.metadata.occurred_at).getHours('Europe/Berlin') > 1",
            "",
        ),
        (
            "event.tags.map(t, size(t)).exists(n, n > 1) && !(event.name in [])",
            "",
        ),
        (
            "has(event.nmae)",
            "event.nmae, which the schema does not declare; the nearest member is 'name'",
        ),
        ("'nmae' in event", "event.nmae, which"),
        (
            "event['order_id'] == ''",
            "the nearest member is 'order-id'",
        ),
        ("event.data.total > 1", "event.data, which"),
        (
            "event.items.exists(i, i.parts[0].prize > 1)",
            "event.items[].parts[].prize, which",
        ),
        (
            "event.?gift.prize.orValue(0) > 1",
            "event.gift.prize, which",
        ),
        ("event.payment.ibn == ''", "the nearest member is 'iban'"),
        ("event.headers.y_a == ''", "event.headers.y_a, which"),
        (
            "event.items.price > 1",
            "the member 'price' in event.items (a list), which has none",
        ),
        (
            "event.name[0] == 'a'",
            "an element in event.name (a string)",
        ),
        (
            "event.note > 1",
            "event.note (a string or null) and a number",
        ),
        (
            "event.?name.orValue(0) > 1",
            "event.name (a string) and a number",
        ),
        (
            "event.both.price == '1'",
            "event.both.price (a number) with a string, which are never equal",
        ),
        (
            "event.state in [1, 2]",
            "event.state (a string) with a number",
        ),
        ("1 in event.tags", "a number with event.tags[] (a string)"),
        (
            "event.stock.a.startsWith('1')",
            "'startsWith' to event.stock.a (a number)",
        ),
        (
            "event.total.matches('1')",
            "'matches' to event.total (a number), which fails",
        ),
        ("event.name - 1 > 0", "'-' to event.name (a string)"),
        (
            "event.paid && event.name",
            "event.name (a string) as a condition",
        ),
        ("event.total.all(n, n > 1)", "loops over event.total"),
        (
            "event.metadata.occurred_at > timestamp(0)",
            "convert the string with timestamp()",
        ),
        (
            "event.metadata.occurred_at.getHours() > 1",
            "convert the string with timestamp()",
        ),
        (
            "timestamp(event.name).getHours('Europe/Berln') > 1",
            "unknown time zone",
        ),
    ];
    check(&node, &["orders"], &cases).await;
}

#[tokio::test]
async fn each_category_has_its_envelope() {
    let node = Backend::Embedded.start(&[]).await;
    let closed = json!({"compatibility_mode": "compatible"});
    for definition in [
        business("free"),
        business("closed").with(closed),
        undefined("bare").with_schema(totals("number")),
        data("changes").with_schema(totals("number")),
    ] {
        node.create(definition).await;
    }
    for (name, filter, warning) in [
        ("free", "event.anything.at.all > 1", ""),
        ("closed", "event.anything > 1", "event.anything, which"),
        (
            "bare",
            "event.total > 1 && event.metadata.cloudevent.type == 'a'",
            "",
        ),
        (
            "bare",
            "event.metadata.eid == ''",
            "event.metadata.eid, which",
        ),
        (
            "changes",
            "event.data.total > 1 && event.data_op == 'U'",
            "",
        ),
        ("changes", "event.total > 1", "event.total, which"),
        ("changes", "event.data.total == '1'", "never equal"),
    ] {
        check(&node, &[name], &[(filter, warning)]).await;
    }
}

#[tokio::test]
async fn an_avro_schema_is_read_in_its_json_form() {
    let node = Backend::Embedded.start(&[]).await;
    let avro = |name, schema: Value| {
        business(name)
            .with(json!({"schema": {"type": "avro_schema", "schema": schema.to_string()}}))
    };
    let order = json!({"type": "record", "name": "Order", "fields": [
        {"name": "total", "type": "double"},
        {"name": "previous", "type": ["null", "Order"]},
        {"name": "state", "type": {"type": "enum", "name": "State", "symbols": ["NEW"]}},
        {"name": "stock", "type": {"type": "map", "values": {"type": "array", "items": "long"}}},
        {"name": "metadata", "type": "int"},
    ]});
    let created = node.post("/event-types").json(&avro("orders", order)).await;
    created.expect(201);
    node.create(avro("texts", json!({"type": "string"}))).await;
    let cases = [
        (
            "event.previous.previous.total > event.stock.a[0] + event._metadata",
            "",
        ),
        ("event.previous.totl > 1", "the nearest member is 'total'"),
        ("event.previous.metadata == 'a'", "never equal"),
        ("event.state == 0", "event.state (a string) with a number"),
        (
            "event.stock.a.exists(n, n.startsWith('1'))",
            "event.stock.a[] (a number)",
        ),
    ];
    check(&node, &["orders"], &cases).await;
    let cases = [
        ("event.value == 'a'", ""),
        ("event.value > 1", "(a string)"),
    ];
    check(&node, &["texts"], &cases).await;
}

#[tokio::test]
async fn a_filter_may_have_a_branch_for_each_event_type() {
    let node = Backend::Embedded.start(&[]).await;
    let refunds = json!({"properties": {"amount": {"type": "number"}}});
    node.create(business("orders").with_schema(totals("number")))
        .await;
    node.create(business("refunds").with_schema(refunds)).await;
    let cases = [
        (
            "event.total > 1",
            "on 'refunds', the filter names event.total",
        ),
        ("has(event.total) && event.total > 1", ""),
        ("event.?total.orValue(0) > 1", ""),
        (
            "event.metadata.event_type == 'orders' ? event.total > 1 : event.amount > 1",
            "",
        ),
        (
            "has(event.metadata.flow)",
            "on 'orders', 'refunds', the filter names",
        ),
    ];
    check(&node, &["orders", "refunds"], &cases).await;
}
