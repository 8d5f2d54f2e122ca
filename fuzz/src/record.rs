//! The input is a record of an existing topic, with tabs between its parts: its registry's schema
//! after `A` for Avro or `J` for JSON Schema, a schema that this refers to, the header with the
//! schema's id, the key and the value.

use bytes::Bytes;
use rioni_model::replica::{Blob, Record};
use rioni_payload::{
    batch::check_syntax,
    confluent::{Reference, SchemaId, WriterSchema, unframe},
    foreign,
    schema::avro::{self, Envelope},
};
use serde_json::Value;

use super::{
    output::{assert_makes_cloud_events, assert_one_line, is_json_object, parsed, with_origin},
    publishing::LIMITS,
};

pub fn run(input: &[u8]) -> bool {
    let parts = Vec::from_iter(input.splitn(5, |byte| *byte == b'\t'));
    let [schema, referenced, header, key, value] = parts[..] else {
        return false;
    };
    let value = Bytes::copy_from_slice(value);
    let id_header = Some(header).filter(|it| !it.is_empty());
    let event = match unframe(&value, id_header) {
        Some((id, datum)) => {
            check_frame(id, &datum, &value, id_header);
            writer(schema, referenced).and_then(|writer| read(&writer, &datum))
        }
        None => bare(&value),
    };
    let is_valid = event.is_ok();
    let event = event.unwrap_or_else(|cause| wrapped(&value, &cause));
    assert_one_line(&event);
    assert!(foreign::looks_like_an_event(&event));
    assert_makes_cloud_events(&event);
    check_as_avro(&event);
    check_as_record(key, header, event);
    is_valid
}

fn check_frame(id: SchemaId, datum: &[u8], value: &[u8], header: Option<&[u8]>) {
    let frame = match id {
        SchemaId::Number(number) => [&[0][..], &number.to_be_bytes()].concat(),
        SchemaId::Guid(guid) => [&[1][..], guid.as_bytes()].concat(),
    };
    let is_in_header = header.is_some_and(|it| it.starts_with(&frame)) && datum == value;
    assert!(is_in_header || [&frame, datum].concat() == value);
}

fn writer(schema: &[u8], referenced: &[u8]) -> Result<WriterSchema, String> {
    let (kind, text) = match schema {
        [b'A', text @ ..] => ("AVRO", text),
        [b'J', text @ ..] => ("JSON", text),
        _ => ("PROTOBUF", schema),
    };
    let reference = (!referenced.is_empty()).then(|| Reference {
        name: "other.json".to_owned(),
        text: String::from_utf8_lossy(referenced).into_owned(),
    });
    WriterSchema::compile(kind, &String::from_utf8_lossy(text), reference.as_slice())
}

/// What the bus writes to the topic, it can read from there.
fn read(writer: &WriterSchema, datum: &Bytes) -> Result<Bytes, String> {
    let event = writer.read(datum)?;
    let written = writer.write(7, &event);
    if let WriterSchema::Json(validator) = writer {
        assert_eq!(bare(datum).as_ref(), Ok(&event));
        assert_eq!(written.is_ok(), validator.is_ok(), "{written:?}");
    }
    if let Ok(written) = written {
        let (id, datum) = unframe(&written.into(), None).unwrap();
        assert_eq!(id, SchemaId::Number(7));
        assert_one_line(&writer.read(&datum).unwrap());
    }
    Ok(event)
}

/// An ordinary parser judges the value. It is refused only if it could not be published either.
fn bare(value: &Bytes) -> Result<Bytes, String> {
    let text = value.strip_prefix("\u{feff}".as_bytes()).unwrap_or(value);
    let text = text.trim_ascii();
    let event = foreign::one_line(value);
    let is_event = is_json_object(text) && check_syntax(text, LIMITS).is_ok();
    assert_eq!(event.is_ok(), is_event, "{event:?}");
    let event = event?;
    assert_eq!(parsed(&event), parsed(text));
    assert!(event.len() <= value.len());
    assert_eq!(foreign::one_line(&event).as_ref(), Ok(&event));
    Ok(event)
}

fn wrapped(value: &Bytes, cause: &str) -> Bytes {
    let event = foreign::wrapped(value, cause);
    let mut json: Value = serde_json::from_slice(&event).unwrap();
    let kept: Blob = serde_json::from_value(json["invalid_record"]["value"].take()).unwrap();
    assert_eq!(kept.0, value);
    event
}

/// A reader of Avro gets the event's text as the payload, whatever its `metadata` holds.
fn check_as_avro(event: &[u8]) {
    let datum = with_origin(|origin| avro::to_datum(event, origin)).unwrap();
    let (metadata, payload) = Default::default();
    let mut message = Envelope { metadata, payload }.write();
    message.splice(10.., datum);
    assert_eq!(Envelope::read(&message).unwrap().payload, event);
}

/// Any bytes survive `event_format=records`, and so the relay.
fn check_as_record(key: &[u8], header: &[u8], event: Bytes) {
    let blob = |bytes| Some(Blob(Bytes::copy_from_slice(bytes)));
    let record = Record {
        offset: with_origin(|origin| origin.position),
        time_ms: None,
        key: blob(key),
        value: Some(Blob(event)),
        headers: vec![(String::from_utf8_lossy(key).into_owned(), blob(header))],
        omitted: false,
    };
    let json = serde_json::to_vec(&record).unwrap();
    assert_one_line(&json);
    assert_eq!(serde_json::from_slice::<Record>(&json).unwrap(), record);
}
