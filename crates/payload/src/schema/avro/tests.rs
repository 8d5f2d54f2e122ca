use serde_json::{Value, json};

use super::*;

fn schema(json: &Value) -> AvroSchema {
    AvroSchema::parse(&json.to_string()).unwrap()
}

fn record(fields: Value) -> Value {
    json!({"type": "record", "name": "R", "fields": fields})
}

fn holding(of: Value) -> Value {
    record(json!([{"name": "a", "type": of}]))
}

fn converted(of: &Value, payload: &[u8]) -> Result<String, String> {
    let mut out = Vec::new();
    let outcome = schema(of).to_json(payload, &mut out);
    assert_eq!(outcome.is_err(), out.is_empty());
    outcome.map_err(|error| error.0)?;
    Ok(String::from_utf8(out).unwrap())
}

fn read_whole_batch(body: &[u8], most_events: usize) -> Result<Vec<Envelope<'_>>, ReadBatchError> {
    read_batch(body, most_events)?.collect()
}

/// Names are written as they are.
#[test]
fn no_name_needs_an_escape() {
    for name in ["a\"b", "a\\b", "a\n"] {
        let field = record(json!([{"name": name, "type": "int"}]));
        let symbol = json!({"type": "enum", "name": "E", "symbols": [name]});
        for schema in [field, symbol] {
            assert!(AvroSchema::parse(&schema.to_string()).is_err(), "{schema}");
        }
    }
}

#[test]
fn fingerprints_are_nakadis() {
    for (message, expected) in [
        (
            Message::PublishingBatch,
            [0x140b_b3dd_fd10_7df8_u64, 0x9c6b_2afa_5766_2485],
        ),
        (
            Message::Envelope,
            [0x5cfd_1614_5b3f_ba56, 0x56e8_04ed_5471_9440],
        ),
        (
            Message::ConsumptionBatch,
            [0xdcdc_fc58_3923_f971, 0x451a_7f60_89e7_f57e],
        ),
    ] {
        for (version, expected) in expected.into_iter().enumerate() {
            assert_eq!(
                schema(&message.schema(version)).header[2..],
                expected.to_be_bytes()
            );
        }
    }
}

#[test]
fn data_become_json() {
    let longs = json!({"type": "array", "items": "long"});
    let least = [[0xFF; 9].as_slice(), &[1]].concat();
    let cases: [(Value, &[u8], &str); 10] = [
        (json!("long"), &least, "-9223372036854775808"),
        (json!("int"), &[0xC3, 0x01], "-98"),
        (json!("float"), &0.1_f32.to_le_bytes(), "0.1"),
        (json!("double"), &f64::NAN.to_le_bytes(), r#""NaN""#),
        (
            json!("float"),
            &f32::NEG_INFINITY.to_le_bytes(),
            r#""-Infinity""#,
        ),
        (json!("bytes"), &[4, 0xFF, b'\n'], r#""ÿ\n""#),
        (json!({"type": "int", "logicalType": "date"}), &[2], "1"),
        (longs, &[3, 4, 2, 4, 2, 6, 0], "[1,2,3]"),
        (
            json!({"type": "map", "values": "boolean"}),
            &[4, 2, b'a', 1, 2, b'"', 0, 0],
            r#"{"a":true,"\"":false}"#,
        ),
        (
            holding(json!(["null", "R"])),
            &[2, 0],
            r#"{"a":{"a":null}}"#,
        ),
    ];
    for (of, payload, expected) in cases {
        assert_eq!(converted(&of, payload).as_deref(), Ok(expected));
        let framed = [&schema(&of).header, payload].concat();
        assert_eq!(converted(&of, &framed).as_deref(), Ok(expected));
    }
}

#[test]
fn bad_data_are_refused_with_their_place() {
    let array = |items: &str| json!({"type": "array", "items": items});
    let cases: [(Value, &[u8], &str); 12] = [
        (json!("string"), &[2, 0xFF], "#/a: a string is not UTF-8"),
        (json!("string"), &[1], "#/a: a length is negative"),
        (
            json!("bytes"),
            &[0xFE, 0xFF, 0xFF, 0x7F],
            "#/a: the data ends early",
        ),
        (json!("int"), &[0xFF, 0xFF, 0xFF, 0xFF, 0x7F], "32 bits"),
        (json!("long"), &[0xFF; 11], "64 bits"),
        (json!("null"), &[0], "#: more bytes"),
        (
            json!(["null", "int"]),
            &[4],
            "#/a: the union has no branch 2",
        ),
        (array("boolean"), &[4, 1, 2, 0], "#/a/1: a boolean"),
        (array("int"), &[1, 4, 2, 0], "not of the size"),
        (
            array("null"),
            &[0xFE, 0xFF, 0xFF, 0xFF, 0x7F, 0],
            "64 times",
        ),
        (
            json!({"type": "map", "values": "null"}),
            &[4, 2, b'/', 2, b'/', 0],
            "#/a/~1: the map has this key twice",
        ),
        (json!("R"), &[], "deeper than 128"),
    ];
    for (of, payload, expected) in cases {
        let cause = converted(&holding(of), payload).unwrap_err();
        assert!(cause.contains(expected), "{cause}");
    }
}

#[test]
fn bad_schemas_are_refused() {
    let with_default =
        |of: Value, default: Value| record(json!([{"name": "a", "type": of, "default": default}]));
    let twin = |name: &str, other: Value| json!({"type": "record", "name": name, "fields": [{"name": "a", "type": ["R", other]}]});
    let deep = (0..60).fold(json!(1), |inner, _| json!({"a": inner}));
    for (text, cause) in [
        (json!("text"), "text"),
        (json!([]), "empty"),
        (json!({"type": "array"}), "lacks"),
        (holding(record(json!([]))), "R is defined twice"),
        (
            with_default(json!("int"), json!("1")),
            "default of R.a is not",
        ),
        (
            with_default(json!(["R", twin("S", json!("S"))]), deep),
            "too long",
        ),
        (
            json!({"type": "fixed", "size": 1, "name": "n".repeat(256)}),
            "255 bytes",
        ),
    ] {
        let error = AvroSchema::parse(&text.to_string())
            .unwrap_err()
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn resolution_follows_the_specification() {
    let symbols = |symbols: Value| json!({"type": "enum", "name": "E", "symbols": symbols});
    let fixed = |name: &str, size: u8| json!({"type": "fixed", "name": name, "size": size, "aliases": ["Old"]});
    let decimal = |scale: u8| json!({"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": scale});
    let list = |of: &str| {
        record(json!([{"name": "next", "type": ["null", "R"]}, {"name": "a", "type": of}]))
    };
    for (reader, writer, cause) in [
        (json!("double"), json!("int"), None),
        (json!("bytes"), json!("string"), None),
        (json!(["null", "long"]), json!("int"), None),
        (
            json!("long"),
            json!(["null", "int"]),
            Some("the root: null cannot be read as long"),
        ),
        (json!(["null", "int"]), json!("long"), Some("no branch")),
        (list("long"), list("int"), None),
        (
            list("int"),
            list("long"),
            Some("R.a: long cannot be read as int"),
        ),
        (record(json!([])), holding(json!("int")), None),
        (
            holding(json!("int")),
            record(json!([])),
            Some("R.a: the writer lacks"),
        ),
        (
            record(json!([{"name": "b", "type": ["null", "int"], "default": null}])),
            record(json!([])),
            None,
        ),
        (
            record(json!([{"name": "b", "type": "int", "aliases": ["a"]}])),
            holding(json!("int")),
            None,
        ),
        (
            symbols(json!(["A"])),
            symbols(json!(["A", "B"])),
            Some("symbol B"),
        ),
        (
            json!({"type": "enum", "name": "E", "symbols": ["A"], "default": "A"}),
            symbols(json!(["B"])),
            None,
        ),
        (fixed("x.New", 2), fixed("y.New", 2), None),
        (fixed("New", 2), fixed("Old", 2), None),
        (fixed("New", 2), fixed("Other", 2), Some("fixed Other")),
        (fixed("New", 2), fixed("New", 3), Some("3 bytes")),
        (decimal(2), decimal(3), Some("decimal(9, 3)")),
    ] {
        let breaks = resolution::breaks(&schema(&reader).nodes, &schema(&writer).nodes).join("\n");
        assert!(
            cause.map_or(breaks.is_empty(), |cause| breaks.contains(cause)),
            "{reader} from {writer}: {breaks}"
        );
    }
}

#[test]
fn an_envelope_is_one_object_whatever_its_root() {
    let metadata = Metadata {
        occurred_at: 1000,
        received_at: Some(1500),
        ..Metadata::default()
    };
    let tail = r#""metadata":{"eid":"","occurred_at":"1970-01-01T00:00:01Z","received_at":"1970-01-01T00:00:01.500Z","version":"","event_type":""}}"#;
    let clash = record(
        json!([{"name": "metadata", "type": "null"}, {"name": "_metadata", "type": "null"}]),
    );
    for (of, head) in [
        (json!("null"), r#"{"value":null,"#),
        (record(json!([])), "{"),
        (clash, r#"{"__metadata":null,"_metadata":null,"#),
    ] {
        let envelope = Envelope {
            metadata: metadata.clone(),
            payload: &[],
        };
        assert_eq!(
            String::from_utf8(envelope.to_json(&schema(&of)).unwrap()).unwrap(),
            [head, tail].concat()
        );
    }
}

/// The general decoder and the envelope's own must agree on every damaged batch.
#[test]
fn batches_survive_a_round_trip_and_damage() {
    let general = schema(&Message::PublishingBatch.schema(1));
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..3000 {
        let mut text = || random.bool().then(|| random.char(..).to_string());
        let metadata = Metadata {
            flow_id: text(),
            partition: text(),
            event_owner: text(),
            parent_eids: text().map(|eid| vec![eid; 2]),
            occurred_at: random.i64(..),
            ..Metadata::default()
        };
        let envelope = Envelope {
            metadata,
            payload: b"abc",
        };
        assert_eq!(Envelope::read(&envelope.write()).as_ref(), Ok(&envelope));
        let events = vec![envelope; random.usize(1..4)];
        let mut body = write_batch(&events);
        assert_eq!(
            read_whole_batch(&body, events.len() - 1),
            Err(ReadBatchError::TooMany)
        );
        assert_eq!(read_whole_batch(&body, events.len()), Ok(events));

        let at = random.usize(10..body.len());
        body[at] = random.u8(..);
        let mut json = Vec::new();
        let is_valid = general.to_json(&body, &mut json).is_ok();
        assert_eq!(read_whole_batch(&body, 100).is_ok(), is_valid);
        assert_eq!(serde_json::from_slice::<Value>(&json).is_ok(), is_valid);
    }
}
