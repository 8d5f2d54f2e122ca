//! The input is a body for an event type with an Avro schema, in Avro or JSON, or a stream of Avro.

use std::sync::{Arc, LazyLock};

use apache_avro::{Schema, types::Value as Datum};
use bytes::Bytes;
use rioni_payload::{
    PayloadFormat, Text,
    schema::avro::{
        self, AvroSchema, ConsumptionBatch, Envelope, Message, ReadBatchError, Rendering,
        WIRE_VERSIONS,
    },
};
use serde_json::{Value, json};

use super::{
    apache,
    output::{assert_makes_cloud_events, assert_one_line, with_origin},
    publishing::{LIMITS, OpenType},
};

const HEADER_BYTES: usize = 10;
const ORDER: &str = r#"{"type": "record", "name": "Order", "fields": [
    {"name": "n", "type": "long"},
    {"name": "note", "type": ["null", "string"], "default": null},
    {"name": "tags", "type": {"type": "map", "values": "float"}, "default": {}},
    {"name": "price", "default": null,
     "type": ["null", {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}]},
    {"name": "at", "default": null,
     "type": ["null", {"type": "long", "logicalType": "timestamp-micros"}]},
    {"name": "parts", "type": {"type": "array", "items": "Order"}, "default": []}]}"#;

static SCHEMA: LazyLock<Arc<AvroSchema>> =
    LazyLock::new(|| AvroSchema::parse(ORDER).unwrap().into());
static TYPE: LazyLock<OpenType> = LazyLock::new(|| OpenType::new("undefined"));
static PUBLISHING: LazyLock<Wire> = LazyLock::new(|| wire(Message::PublishingBatch));
static CONSUMPTION: LazyLock<Wire> = LazyLock::new(|| wire(Message::ConsumptionBatch));

type Wire = [Schema; WIRE_VERSIONS];

fn wire(message: Message) -> Wire {
    std::array::from_fn(|version| apache::underlying(&message.schema(version)).unwrap())
}

pub fn run(input: &[u8]) -> bool {
    if !avro::is_single_object(input) {
        return publish(PayloadFormat::Json, input).is_some();
    }
    if let Ok(envelope) = Envelope::read(input) {
        assert_eq!(Envelope::read(&envelope.write()).as_ref(), Ok(&envelope));
        let mut datum = Vec::new();
        envelope.write_datum(&mut datum);
        assert_eq!(with_origin(|it| avro::to_datum(input, it)), Ok(datum));
        return true;
    }
    check_published(input) || check_consumed(input)
}

fn check_published(body: &[u8]) -> bool {
    let Ok(events) = avro::read_batch(body, LIMITS.batch_events) else {
        return false;
    };
    let is_latest = body[..HEADER_BYTES] == avro::write_batch(&[])[..HEADER_BYTES];
    let mut rest = &body[HEADER_BYTES..];
    let theirs = apache::read(&PUBLISHING[usize::from(is_latest)], &mut rest);
    let theirs = theirs.filter(|_| rest.is_empty());
    let sent: Vec<_> = match events.collect() {
        Ok(sent) => sent,
        Err(error) => {
            if let (ReadBatchError::Malformed(cause), Some(theirs)) = (error, theirs) {
                assert!(apache::may_refuse(&theirs, &cause), "{cause}: {theirs:?}");
            }
            assert!(publish(PayloadFormat::Avro, body).is_none());
            return false;
        }
    };
    assert_same(
        &json!({"events": as_json(&sent, is_latest)}),
        theirs.as_ref(),
    );
    let written = avro::write_batch(&sent);
    let again = avro::read_batch(&written, sent.len()).unwrap();
    assert_eq!(again.collect::<Result<Vec<_>, _>>().as_ref(), Ok(&sent));

    let Some(stored) = publish(PayloadFormat::Avro, body) else {
        return false;
    };
    assert_eq!(stored.len(), sent.len());
    for (stored, mut sent) in stored.iter().zip(sent) {
        let stored = Envelope::read(stored).unwrap();
        (sent.metadata.partition).clone_from(&stored.metadata.partition);
        assert_eq!(stored, sent);
    }
    true
}

fn check_consumed(stream: &[u8]) -> bool {
    let Ok(Some(ConsumptionBatch {
        cursor,
        events,
        rest,
    })) = avro::read_consumption(stream)
    else {
        return false;
    };
    let datums = Vec::from_iter(events.iter().map(|event| {
        let mut datum = Vec::new();
        event.write_datum(&mut datum);
        datum
    }));
    let mut written = Vec::new();
    avro::write_consumption(
        &cursor,
        None,
        datums.iter().map(Vec::as_slice),
        &mut written,
    );
    let again = avro::read_consumption(&written).unwrap().unwrap();
    assert_eq!(json!(again.cursor), json!(cursor));
    assert_eq!(again.events, events);
    assert!(again.rest.is_empty());

    let is_latest = stream[..HEADER_BYTES] == written[..HEADER_BYTES];
    let mut their_rest = &stream[HEADER_BYTES..];
    let mut theirs = apache::read(&CONSUMPTION[usize::from(is_latest)], &mut their_rest);
    if let Some(Datum::Record(fields)) = &mut theirs {
        fields.retain(|(name, _)| name != "info");
    }
    assert_same(
        &json!({"cursor": cursor, "events": as_json(&events, is_latest)}),
        theirs.as_ref(),
    );
    assert_eq!(rest, their_rest);

    // However the network cuts a batch, the reader waits for the rest.
    let length = stream.len() - rest.len();
    for cut in (0..length).rev().step_by(1 + length / 64) {
        assert!(
            matches!(avro::read_consumption(&stream[..cut]), Ok(None)),
            "{cut}"
        );
    }
    true
}

fn assert_same(ours: &Value, theirs: Option<&Datum>) {
    let is_same = theirs.is_some_and(|it| apache::is_form_of(ours, it));
    assert!(is_same, "{ours} is not {theirs:?}");
}

fn as_json(envelopes: &[Envelope], has_owner: bool) -> Value {
    let one = |Envelope {
                   metadata: it,
                   payload,
               }: &Envelope| {
        let mut metadata = json!({
            "occurred_at": it.occurred_at, "eid": it.eid, "flow_id": it.flow_id,
            "received_at": it.received_at, "version": it.version, "published_by": it.published_by,
            "event_type": it.event_type, "partition": it.partition,
            "partition_keys": it.partition_keys,
            "partition_compaction_key": it.partition_compaction_key,
            "parent_eids": it.parent_eids, "span_ctx": it.span_ctx,
        });
        if has_owner {
            metadata["event_owner"] = json!(it.event_owner);
        }
        json!({"metadata": metadata, "payload": apache::latin1(payload)})
    };
    envelopes.iter().map(one).collect()
}

/// Returns the stored values. Every reader can read each, and what came as JSON can be published again as it was read.
fn publish(format: PayloadFormat, body: &[u8]) -> Option<Vec<Bytes>> {
    let stored = TYPE.publish_to_avro(&SCHEMA, format, body)?;
    for value in &stored {
        let event = readable(value);
        assert_one_line(&event);
        assert_makes_cloud_events(&event);
        assert!(!avro::is_tombstone(value));
        if format.is_json() {
            let again = TYPE.publish_to_avro(&SCHEMA, format, &event);
            let again = again.unwrap_or_else(|| panic!("{event:?} is refused"));
            let payload = |value| Envelope::read(value).unwrap().payload;
            assert_eq!(payload(&again[0]), payload(value), "{event:?}");
        }
    }
    Some(stored)
}

fn readable(stored: &Bytes) -> Bytes {
    let envelope = Envelope::read(stored).unwrap();
    let text = Text::of_avro(stored, &envelope, &SCHEMA, Rendering::Readable);
    text.unwrap().whole()
}
