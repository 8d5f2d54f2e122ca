use serde_json::json;

use super::*;

fn compiled(kind: &str, root: Value, references: &[(&str, Value)]) -> WriterSchema {
    let reference = |(name, schema): &(&str, Value)| Reference {
        name: (*name).to_owned(),
        text: schema.to_string(),
    };
    let references = Vec::from_iter(references.iter().map(reference));
    WriterSchema::compile(kind, &root.to_string(), &references).unwrap()
}

fn there_and_back(schema: &WriterSchema, event: &Value) -> Result<Value, String> {
    let value = schema.write(7, event.to_string().as_bytes())?.into();
    let (id, datum) = unframe(&value, None).unwrap();
    assert_eq!(id, SchemaId::Number(7));
    Ok(serde_json::from_slice(&schema.read(&datum)?).unwrap())
}

fn record(name: &str, fields: Value) -> Value {
    let field = |(name, kind)| json!({"name": name, "type": kind});
    let fields = Vec::from_iter(fields.as_object().unwrap().iter().map(field));
    json!({"type": "record", "name": name, "fields": fields})
}

#[test]
fn avro_types_are_found_in_references_however_often_they_are_used() {
    let currency = json!({"type": "enum", "name": "Currency", "symbols": ["EUR", "GEL"]});
    let money = record("pay.Money", json!({"cents": "long", "currency": currency}));
    let line = record(
        "shop.Line",
        json!({"price": "pay.Money", "next": ["null", "Line"]}),
    );
    let order = record(
        "shop.Order",
        json!({"in": "pay.Currency", "metadata": "string", "total": "pay.Money", "lines": {"type": "array", "items": "Line"}}),
    );
    let references = [
        ("pay.Money", money),
        ("shop.Line", line),
        ("shop.Order", order.clone()),
    ];
    let price = json!({"cents": 5, "currency": "GEL"});
    let event = json!({"in": "EUR", "metadata": "m", "total": price, "lines": [{"price": price, "next": null}]});
    for root in [order, json!(["pay.Money", "shop.Order"])] {
        let schema = compiled("AVRO", root, &references);
        assert_eq!(there_and_back(&schema, &event), Ok(event.clone()));
    }
}

#[test]
fn an_avro_root_that_is_no_object_goes_under_value() {
    let event = json!({"value": "text"});
    for root in [json!("string"), json!(["null", "string"])] {
        assert_eq!(
            there_and_back(&compiled("AVRO", root, &[]), &event),
            Ok(event.clone())
        );
    }
}

#[test]
fn a_default_that_does_not_fit_its_field_does_not_stop_reading() {
    let root = json!({"type": "record", "name": "R", "fields": [{"name": "n", "type": "int", "default": null}]});
    let read = compiled("AVRO", root, &[]).read(&Bytes::from_static(&[2]));
    assert_eq!(read.unwrap(), r#"{"n":1}"#);
}

#[test]
fn a_type_without_a_namespace_can_be_named_within_one() {
    let mut bare = record("Bare", json!({"n": "int"}));
    bare["namespace"] = "".into();
    let event = json!({"first": {"n": 1}, "second": {"n": 2}});
    for name in [".Bare", "Bare"] {
        let root = record("shop.Order", json!({"first": bare, "second": name}));
        let schema = compiled("AVRO", root, &[]);
        assert_eq!(there_and_back(&schema, &event), Ok(event.clone()));
    }
}

#[test]
fn what_could_not_be_read_back_is_not_written() {
    let nulls = json!({"type": "array", "items": "null"});
    let decimal = json!({"type": "bytes", "logicalType": "decimal", "precision": 400});
    for (root, readable, unreadable) in [
        (nulls, json!([null]), Value::from(vec![(); 1000])),
        (decimal, json!("11"), json!("1".repeat(400))),
    ] {
        let schema = compiled("AVRO", root, &[]);
        let write = |value| schema.write(7, json!({"value": value}).to_string().as_bytes());
        assert!(write(readable).is_ok());
        assert!(write(unreadable).is_err());
    }
}

#[test]
fn a_time_in_text_has_the_range_of_a_count() {
    for (logical, last, beyond) in [
        ("time-micros", "23:59:59", "23:59:60"),
        (
            "timestamp-millis",
            "9999-12-31T23:59:59Z",
            "9999-12-31T23:59:59-01:00",
        ),
    ] {
        let schema = compiled("AVRO", json!({"type": "long", "logicalType": logical}), &[]);
        let (last, beyond) = (json!({"value": last}), json!({"value": beyond}));
        assert_eq!(there_and_back(&schema, &last), Ok(last));
        assert!(there_and_back(&schema, &beyond).is_err(), "{beyond}");
    }
}

#[test]
fn json_references_are_followed_by_name_and_within_themselves() {
    let address = json!({
        "$id": "https://example.com/address.json",
        "properties": {"zip": {"$ref": "#/definitions/zip"}, "format": {"type": "integer"}},
        "definitions": {"zip": {"type": "string", "format": "email"}},
    });
    let root = json!({"properties": {"to": {"$ref": "address.json"}, "zip": {"$ref": "https://example.com/address.json#/definitions/zip"}}});
    let schema = compiled("JSON", root, &[("address.json", address)]);
    for (event, is_valid) in [
        (
            json!({"to": {"zip": "0105", "format": 1}, "zip": "0105"}),
            true,
        ),
        (json!({"to": {"zip": 105}}), false),
        (json!({"to": {"format": "a"}}), false),
        (json!({"zip": 105}), false),
    ] {
        assert_eq!(there_and_back(&schema, &event).is_ok(), is_valid, "{event}");
        assert_eq!(
            schema.read(&event.to_string().into()).is_ok(),
            is_valid,
            "{event}"
        );
    }
}

#[test]
fn a_frame_is_in_the_header_or_before_the_value() {
    let guid = [&[1][..], &[9; 16]].concat();
    for (value, header, expected) in [
        (
            &b"\0\0\0\x01\x02ab"[..],
            None,
            Some((SchemaId::Number(258), "ab")),
        ),
        (b"\0\0\0\0\x01", None, Some((SchemaId::Number(1), ""))),
        (b"\0\0\0\x01", None, None),
        (b"{}", None, None),
        (
            b"\0ab",
            Some(&guid[..]),
            Some((SchemaId::Guid(Uuid::from_bytes([9; 16])), "\0ab")),
        ),
        (b"{}", Some(b"other"), None),
    ] {
        let expected = expected.map(|(id, datum)| (id, Bytes::from(datum)));
        assert_eq!(unframe(&Bytes::from_static(value), header), expected);
    }
}
