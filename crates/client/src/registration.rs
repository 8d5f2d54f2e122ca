//! Registers an event type from the program that publishes it.

use reqwest::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Client, ClientError, EventTypeClient, Result,
    views::{EventType, Schema},
};

/// An event of the category `data`, without its `metadata`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change<T> {
    pub data_op: DataOp,
    pub data_type: String,
    pub data: T,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DataOp {
    #[serde(rename = "C")]
    Create,
    #[serde(rename = "U")]
    Update,
    #[serde(rename = "D")]
    Delete,
    #[serde(rename = "S")]
    Snapshot,
}

impl EventType {
    /// Of the category `business`, with one partition. The schema is a JSON Schema, such as `schemars` makes.
    pub fn new(name: &str, owner: &str, schema: impl Serialize) -> Self {
        let json = json!({
            "name": name,
            "owning_application": owner,
            "category": "business",
            "enrichment_strategies": ["metadata_enrichment"],
            "schema": {"type": "json_schema", "schema": json!(schema).to_string()},
        });
        Self { json }
    }

    /// Its events are [`Change`]s, and the schema is that of their `data`.
    pub fn of_changes(mut self) -> Self {
        self.set("category", "data");
        self
    }

    pub fn with_partitions(mut self, count: u32) -> Self {
        self.set("partition_count", count);
        self
    }

    /// Events with the same values in these fields keep their order.
    pub fn keyed_by(mut self, fields: &[&str]) -> Self {
        self.set("partition_strategy", "hash");
        self.set("partition_key_fields", fields);
        self
    }

    /// It keeps the last event of each `metadata.partition_compaction_key`, and is partitioned by that.
    pub fn compacted(mut self) -> Self {
        self.set("cleanup_policy", "compact");
        self.set("partition_hash", "murmur2");
        self.keyed_by(&["metadata.partition_compaction_key"])
    }
}

impl Client {
    /// Creates the event type, or adds its schema as a new version. It changes no other setting, and
    /// a schema that the type has had before changes nothing, so every replica may call it as it starts.
    /// It fails if the existing type has another category, or lacks the order by key or the compaction that is asked for.
    pub async fn register(&self, mut definition: EventType) -> Result<EventTypeClient> {
        let event_type = self.event_type(definition.name());
        let wanted = definition.schema();
        let found = match event_type.find().await? {
            Some(found) => found,
            None => {
                self.adapt(&mut definition).await?;
                match self.create_event_type(&definition).await {
                    Err(error) if error.status() == Some(StatusCode::CONFLICT) => {
                        event_type.get().await?
                    }
                    created => {
                        created?.iter().for_each(|text| tracing::warn!("{text}"));
                        return Ok(event_type);
                    }
                }
            }
        };
        check_promises(&definition, &found)?;
        let parsed = |schema: &Schema| match &schema.json["schema"] {
            Value::String(text) => serde_json::from_str(text).unwrap_or_default(),
            other => other.clone(),
        };
        let is_known = async || -> Result<bool> {
            let versions = event_type.schemas().await?;
            Ok(versions.iter().any(|it| parsed(it) == parsed(&wanted)))
        };
        if !is_known().await?
            && let Err(error) = event_type.add_schema(&wanted).await
            // Another replica may have been first.
            && !is_known().await?
        {
            return Err(error);
        }
        Ok(event_type)
    }
}

/// Registering changes no setting, so the program must learn if one that it relies on is not there.
fn check_promises(wanted: &EventType, found: &EventType) -> Result<()> {
    let name = found.name();
    let compacts = |it: &EventType| it.cleanup_policy().starts_with("compact");
    let has_key = wanted.partition_strategy() == Some("hash");
    let is_scattered =
        found.partition_strategy() == Some("random") && found.partition_count() > Some(1);
    let lack = if wanted.category() != found.category() {
        "has another category"
    } else if compacts(wanted) && !compacts(found) {
        "is not compacted"
    } else if has_key && is_scattered {
        "spreads its events at random, so a key's events would lose their order"
    } else {
        if has_key && wanted.partition_key_fields() != found.partition_key_fields() {
            tracing::warn!(
                "{name} exists, and is not partitioned by the fields that this program declares"
            );
        }
        if wanted.partition_count() > found.partition_count() {
            tracing::warn!("{name} exists, and has fewer partitions than this program declares");
        }
        return Ok(());
    };
    Err(ClientError::Misconfigured(format!(
        "{name} exists, and {lack}; change it with `rioni event-type update` or `rioni apply`, or use another name"
    )))
}
