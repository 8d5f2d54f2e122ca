//! The input is an Avro schema and a datum, with a tab between. `apache-avro` judges the JSON form.

use std::sync::Arc;

use bytes::Bytes;
use rioni_payload::{
    Text,
    confluent::{WriterSchema, unframe},
    schema::avro::{self, AvroSchema, Envelope, Metadata, Rendering},
};
use serde_json::Value;

use super::{
    apache,
    output::{assert_one_line, parsed, with_origin},
};

/// The bound on a JSON form, with room for `metadata`.
const FREE_BYTES: usize = 4096 + 256;
const MAX_GROWTH: usize = 64;
const MAX_DECIMAL_BYTES: usize = 256;

pub fn run(input: &[u8]) -> bool {
    let mut parts = input.splitn(2, |byte| *byte == b'\t');
    let text = String::from_utf8_lossy(parts.next().unwrap_or_default());
    let (Some(datum), Ok(schema)) = (parts.next(), AvroSchema::parse(&text)) else {
        return false;
    };
    let document = avro::document(&text).unwrap();
    let mut json = Vec::new();
    let outcome = schema.to_json(datum, &mut json);
    assert_eq!(outcome.is_err(), json.is_empty());
    // A leading fingerprint is skipped, which the crate would not do.
    if !avro::is_single_object(datum) {
        compare(&document, datum, outcome.as_ref().map(|()| &json[..]));
    }
    if outcome.is_err() {
        return false;
    }
    let schema = Arc::new(schema);
    check_renderings(&schema, datum);
    write_back(&text, &document, &schema, datum, &json)
}

fn compare(document: &Value, datum: &[u8], ours: Result<&[u8], &avro::AvroError>) {
    let Some(schema) = apache::underlying(document) else {
        return;
    };
    let mut rest = datum;
    let theirs = apache::read(&schema, &mut rest).filter(|_| rest.is_empty());
    match (ours, theirs) {
        (Ok(json), theirs) => {
            let Some(json) = parsed(json) else { return };
            let is_same = theirs
                .as_ref()
                .is_some_and(|it| apache::is_form_of(&json, it));
            assert!(is_same, "{json} is not {theirs:?}");
        }
        (Err(error), Some(theirs)) => {
            assert!(apache::may_refuse(&theirs, &error.0), "{error}: {theirs:?}");
        }
        (Err(_), None) => {}
    }
}

/// What passes when it is published can be read in every rendering.
fn check_renderings(schema: &Arc<AvroSchema>, payload: &[u8]) {
    let metadata = Metadata::default();
    let stored = Bytes::from(Envelope { metadata, payload }.write());
    let envelope = Envelope::read(&stored).unwrap();
    let render = |rendering| Text::of_avro(&stored, &envelope, schema, rendering);
    // As an event, a datum at the bound may be a few bytes over it.
    let Ok(plain) = render(Rendering::Underlying) else {
        return;
    };
    if let Some(event) = parsed(&plain.whole()) {
        let described = schema.delivered(Rendering::Underlying);
        assert!(
            jsonschema::is_valid(&described, &event),
            "{event} is not {described}"
        );
    }
    for (rendering, growth) in [
        (Rendering::Underlying, MAX_GROWTH),
        (Rendering::ForFilters, 2 * MAX_GROWTH),
        (Rendering::Readable, 2 * MAX_GROWTH),
    ] {
        let text = render(rendering).unwrap();
        let whole = text.whole();
        assert_one_line(&whole);
        assert_eq!(text.len(), whole.len());
        assert!(whole.len() <= FREE_BYTES + growth * payload.len());
        assert_one_line(&with_origin(|origin| text.to_cloud_event(origin)).whole());
    }
}

/// The readable form, written as a datum again, is the same value.
fn write_back(
    text: &str,
    document: &Value,
    schema: &AvroSchema,
    datum: &[u8],
    json: &[u8],
) -> bool {
    let Ok(writer) = WriterSchema::compile("AVRO", text, &[]) else {
        return false;
    };
    let Ok(readable) = writer.read(&Bytes::copy_from_slice(datum)) else {
        return false;
    };
    assert_one_line(&readable);
    let framed = match writer.write(7, &readable) {
        Ok(framed) => framed,
        // A reader gets a value that does not fit its logical type, but a writer may not send one.
        Err(cause) => {
            let is_past_limit = cause.contains("complexity") || cause.contains("exceeds");
            assert!(schema.has_logical_types() || is_past_limit, "{cause}");
            return false;
        }
    };
    let (_, again) = unframe(&framed.into(), None).unwrap();
    let has_decimal = document.to_string().contains("decimal");
    // A decimal that is long or unfit is read as its bytes, which may look like digits.
    let may_be_bytes = has_decimal && datum.len() > MAX_DECIMAL_BYTES;
    if has_choice(document) || may_be_bytes || !apache::fits_logical_types(document, datum) {
        return true;
    }
    assert_eq!(parsed(&writer.read(&again).unwrap()), parsed(&readable));
    // A decimal's bytes may have had needless leading zeros.
    // And `{"value":null}` stands for a root that is null as well as for a map.
    if !has_decimal && json != b"null" {
        let mut json_again = Vec::new();
        match schema.to_json(&again, &mut json_again) {
            Ok(()) => assert_eq!(parsed(&json_again), parsed(json)),
            // In fewer blocks the datum is shorter, and so is the bound on its JSON.
            Err(error) => assert!(error.0.contains("exceeds"), "{error}"),
        }
    }
    true
}

/// The JSON form does not tell a union's branch, so another one may take the value.
fn has_choice(schema: &Value) -> bool {
    match schema {
        Value::Array(branches) => {
            branches.iter().filter(|it| *it != "null").count() > 1
                || branches.iter().any(has_choice)
        }
        Value::Object(members) => {
            let fields = members.get("fields").and_then(Value::as_array);
            let inner = ["type", "items", "values"].map(|name| members.get(name));
            (inner.into_iter().flatten())
                .chain(fields.into_iter().flatten())
                .any(has_choice)
        }
        _ => false,
    }
}
