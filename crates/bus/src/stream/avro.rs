//! Events for a reader of the other encoding.

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use rioni_log::LogError;
use rioni_model::{name::EventTypeName, quoted, subscription::PartitionKey, timestamp::Timestamp};
use rioni_payload::schema::avro::{AvroSchema, Envelope, Metadata, is_single_object};
use serde_json::Value;

use super::{fetch::Event, text::Text};
use crate::registry::{Registry, RegistryError};

/// The schemas of some stored events, by event type and version.
#[derive(Default)]
pub struct AvroSchemas(HashMap<(String, String), Arc<AvroSchema>>);

impl AvroSchemas {
    pub async fn of(
        values: Vec<Bytes>,
        key: PartitionKey,
        registry: Arc<Registry>,
    ) -> Result<Self, LogError> {
        let unavailable = |error: RegistryError| LogError::Unavailable(error.to_string());
        let mut schemas = HashMap::new();
        for value in values.iter().filter(|value| is_single_object(value)) {
            let Metadata {
                event_type,
                version,
                ..
            } = read(value)?.metadata;
            let id = (event_type, version);
            if schemas.contains_key(&id) {
                continue;
            }
            // A replayed event is of another type than its partition.
            let named =
                id.0.parse::<EventTypeName>()
                    .ok()
                    .filter(|_| key.is_redrive());
            let loaded = registry
                .load(named.as_ref().unwrap_or(&key.event_type))
                .await
                .map_err(unavailable)?;
            let schema = registry
                .validators
                .avro_schema(&loaded, &id.1)
                .await
                .map_err(unavailable)?;
            let unknown = || {
                LogError::Damaged(format!(
                    "an event of {key} has the unknown version {}",
                    quoted(&id.1)
                ))
            };
            let schema = schema.ok_or_else(unknown)?;
            schemas.insert(id, schema);
        }
        Ok(Self(schemas))
    }

    /// JSON stays as it is. A long JSON form is not made yet.
    pub fn to_text(&self, value: &Bytes) -> Result<Text, LogError> {
        if !is_single_object(value) {
            return Ok(Text::Whole(value.clone()));
        }
        let envelope = read(value)?;
        let id = (
            envelope.metadata.event_type.clone(),
            envelope.metadata.version.clone(),
        );
        let schema = self
            .0
            .get(&id)
            .ok_or("its schema was not looked up".to_owned());
        schema
            .and_then(|schema| Text::of_avro(value, &envelope, schema))
            .map_err(damaged)
    }
}

/// An event that was published as JSON has its text for a payload. Leaving it out would lose it,
/// and ending the stream would block its partition.
pub fn to_datum(event: &Event, key: &PartitionKey) -> Result<Bytes, LogError> {
    let payload = event.original();
    let envelope = match is_single_object(payload) {
        true => read(payload)?,
        false => Envelope {
            metadata: metadata_of_json(event, key),
            payload,
        },
    };
    let mut datum = Vec::with_capacity(payload.len());
    envelope.write_datum(&mut datum);
    Ok(datum.into())
}

fn metadata_of_json(event: &Event, key: &PartitionKey) -> Metadata {
    let parsed: Value = serde_json::from_slice(event.original()).unwrap_or_default();
    let text = |name: &str| parsed["metadata"][name].as_str().map(str::to_owned);
    let time = |name| Timestamp::parse(&text(name)?).map(Timestamp::millis);
    Metadata {
        occurred_at: time("occurred_at").unwrap_or(event.appended_at_ms),
        eid: text("eid").unwrap_or_else(|| uuid::Uuid::nil().to_string()),
        flow_id: text("flow_id"),
        received_at: time("received_at"),
        version: text("version").unwrap_or_default(),
        published_by: text("published_by"),
        event_type: text("event_type").unwrap_or_else(|| key.event_type.to_string()),
        partition: Some(key.partition.to_string()),
        partition_compaction_key: text("partition_compaction_key"),
        ..Metadata::default()
    }
}

fn read(value: &[u8]) -> Result<Envelope<'_>, LogError> {
    Envelope::read(value).map_err(damaged)
}

fn damaged(cause: String) -> LogError {
    LogError::Damaged(format!("an Avro event cannot be read: {cause}"))
}
