//! Stored events for a reader of Avro.

use rioni_model::timestamp::Timestamp;
use serde_json::Value;

use super::{AvroError, Envelope, Metadata, is_single_object};
use crate::cloud_events::Origin;

/// Nakadi stores the deletion of a key in Avro as an envelope with no payload, and does not enrich it.
pub fn is_tombstone(stored: &[u8]) -> bool {
    is_single_object(stored)
        && stored.ends_with(&[0])
        && Envelope::read(stored)
            .is_ok_and(|it| it.payload.is_empty() && it.metadata.received_at.is_none())
}

/// An event that was published as JSON has its text for a payload. Leaving it out would lose it,
/// and ending the stream would block its partition.
pub fn to_datum(stored: &[u8], origin: &Origin) -> Result<Vec<u8>, AvroError> {
    let envelope = match is_single_object(stored) {
        true => Envelope::read(stored)?,
        false => Envelope {
            metadata: metadata_of_json(stored, origin),
            payload: stored,
        },
    };
    let mut datum = Vec::with_capacity(stored.len());
    envelope.write_datum(&mut datum);
    Ok(datum)
}

/// Nakadi's form of a deletion, from the JSON that stands for it.
pub fn to_tombstone_datum(event: &[u8], origin: &Origin) -> Vec<u8> {
    let metadata = Metadata {
        received_at: None,
        ..metadata_of_json(event, origin)
    };
    let mut datum = Vec::new();
    let payload = &[];
    Envelope { metadata, payload }.write_datum(&mut datum);
    datum
}

fn metadata_of_json(event: &[u8], origin: &Origin) -> Metadata {
    let parsed: Value = serde_json::from_slice(event).unwrap_or_default();
    let text = |name: &str| parsed["metadata"][name].as_str().map(str::to_owned);
    let time = |name| Timestamp::parse(&text(name)?).map(Timestamp::millis);
    Metadata {
        occurred_at: time("occurred_at").unwrap_or(origin.appended_at_ms),
        eid: text("eid").unwrap_or_else(|| uuid::Uuid::nil().to_string()),
        flow_id: text("flow_id"),
        received_at: time("received_at"),
        version: text("version").unwrap_or_default(),
        published_by: text("published_by"),
        event_type: text("event_type").unwrap_or_else(|| origin.event_type.to_string()),
        partition: Some(origin.partition.to_string()),
        partition_compaction_key: text("partition_compaction_key"),
        ..Metadata::default()
    }
}
