//! The JSON form of stored events, whatever their payload format.

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use rioni_log::LogError;
use rioni_model::{name::EventTypeName, quoted, subscription::PartitionKey};
use rioni_payload::{
    PayloadFormat, Text,
    schema::avro::{AvroError, AvroSchema, Envelope, Rendering},
};

use crate::registry::{Registry, RegistryError};

/// An event type's name, and a version.
type SchemaId = (String, String);

/// It holds the schemas of the events that it was made for.
pub struct JsonDecoder(HashMap<SchemaId, Arc<AvroSchema>>);

impl JsonDecoder {
    pub async fn of(
        values: Vec<Bytes>,
        key: PartitionKey,
        registry: Arc<Registry>,
    ) -> Result<Self, LogError> {
        let unavailable = |error: RegistryError| LogError::Unavailable(error.to_string());
        let mut schemas = HashMap::new();
        for value in &values {
            let Some(id) = schema_id(value)?.filter(|id| !schemas.contains_key(id)) else {
                continue;
            };
            // A replayed event is of another type than its partition.
            let named: Option<EventTypeName> = id.0.parse().ok().filter(|_| key.is_redrive());
            let loaded = registry
                .load(named.as_ref().unwrap_or(&key.event_type))
                .await;
            let loaded = loaded.map_err(unavailable)?;
            let schema = registry.validators.avro_schema(&loaded, &id.1).await;
            let schema = schema.map_err(unavailable)?.ok_or_else(|| {
                let version = quoted(&id.1);
                LogError::Damaged(format!(
                    "an event of {key} has the unknown version {version}"
                ))
            })?;
            schemas.insert(id, schema);
        }
        Ok(Self(schemas))
    }

    /// Whether the rendering makes a difference.
    pub fn has_logical_types(&self) -> bool {
        self.0.values().any(|schema| schema.has_logical_types())
    }

    /// JSON stays as it is. A long JSON form is not made yet.
    pub fn to_text(&self, value: &Bytes, rendering: Rendering) -> Result<Text, LogError> {
        match PayloadFormat::of_stored(value) {
            PayloadFormat::Json => Ok(Text::Whole(value.clone())),
            PayloadFormat::Avro => self.avro_to_text(value, rendering).map_err(damaged),
        }
    }

    fn avro_to_text(&self, value: &Bytes, rendering: Rendering) -> Result<Text, AvroError> {
        let envelope = Envelope::read(value)?;
        let named = &envelope.metadata;
        let schema = (self.0).get(&(named.event_type.clone(), named.version.clone()));
        let schema = schema.ok_or_else(|| "its schema was not looked up".to_owned())?;
        Text::of_avro(value, &envelope, schema, rendering)
    }
}

/// The schema without which a stored event cannot be read.
pub fn schema_id(value: &[u8]) -> Result<Option<SchemaId>, LogError> {
    Ok(match PayloadFormat::of_stored(value) {
        PayloadFormat::Json => None,
        PayloadFormat::Avro => {
            let named = Envelope::read(value).map_err(damaged)?.metadata;
            Some((named.event_type, named.version))
        }
    })
}

pub(super) fn damaged(cause: AvroError) -> LogError {
    LogError::Damaged(format!("an Avro event cannot be read: {cause}"))
}
