//! Event types, their schemas and their partitions.

use rioni_model::{
    compatibility::CompatibilityRule,
    cursor::Cursor,
    event_type::CompatibilityMode,
    lenient,
    name::EventTypeName,
    schema_version::{SchemaVersion, Version},
    timestamp::Timestamp,
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Links;

#[derive(Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EventTypeQuery {
    /// Only those with this owner.
    pub owning_application: Option<String>,
    /// Only those that list this attribute among their writers, as `data_type:value`.
    #[param(example = "service:billing")]
    pub writer: Option<String>,
}

#[derive(Deserialize, ToSchema)]
pub struct PartitionCount {
    /// At least the present count.
    #[serde(default, deserialize_with = "lenient::integer")]
    #[schema(required, value_type = i32, minimum = 1, example = 16)]
    pub partition_count: Option<i32>,
}

#[derive(Serialize, ToSchema)]
pub struct SchemaPage {
    pub items: Vec<SchemaVersion>,
    #[serde(rename = "_links")]
    pub links: Links,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SchemaQuery {
    /// Store nothing, and return the newest version that equals this schema.
    #[serde(default, deserialize_with = "lenient::flag")]
    #[param(required = false)]
    pub fetch: bool,
    /// The new version's number, if this is above the latest. A relay keeps the source's numbers with it.
    #[param(value_type = Option<String>, example = "1.1.0")]
    pub preferred_version: Option<Version>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DeliveredSchemaQuery {
    /// For readers that ask for Avro's logical types.
    #[serde(default, deserialize_with = "lenient::flag")]
    #[param(required = false)]
    pub logical_types: bool,
}

/// Whether a schema could follow a stored version.
#[derive(Debug, Serialize, ToSchema)]
pub struct Compatibility {
    pub compatible: bool,
    pub compatibility_mode: CompatibilityMode,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub compatibility_rule: Option<CompatibilityRule>,
    #[schema(example = "1.0.0")]
    pub validated_against_version: String,
    /// The breaking changes, if it could not.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub error: Option<String>,
    /// An event that one of the two schemas accepts and the other refuses.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>, nullable = false)]
    pub counterexample: Option<Box<serde_json::Value>>,
}

/// What a partition holds.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Partition)]
pub struct PartitionView {
    #[schema(example = "0")]
    pub partition: String,
    /// The oldest retained event itself: used as a cursor, it skips that event.
    #[serde(default)]
    #[schema(required, example = "001-0001-000000000000000000")]
    pub oldest_available_offset: String,
    #[schema(example = "001-0001-000000000000000009")]
    pub newest_available_offset: String,
    /// Offsets after the cursor, if one was given. Compaction makes this more than the events left.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub unconsumed_events: Option<i64>,
}

/// Two cursors of one partition.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct DistanceQuery {
    pub initial_cursor: Cursor,
    pub final_cursor: Cursor,
}

/// Two cursors as they were sent, and the offsets between them.
#[derive(Debug, Serialize, ToSchema)]
pub struct Distance {
    pub initial_cursor: Cursor,
    pub final_cursor: Cursor,
    /// Negative if the final cursor is the earlier one.
    pub distance: i64,
}

/// A cursor, and by how many offsets to move it.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ShiftQuery {
    #[serde(flatten)]
    pub cursor: Cursor,
    #[serde(default, deserialize_with = "lenient::integer")]
    pub shift: Option<i64>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Consumed {
    /// A JSON array of cursors. Their partitions gain `unconsumed_events`.
    pub cursors: Option<String>,
    /// Let `newest_available_offset` name a Kafka transaction's marker, if one is last. That spares a read of the log.
    #[serde(default, deserialize_with = "lenient::flag")]
    #[param(required = false)]
    pub with_markers: bool,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ConsumedOffset {
    /// Adds `unconsumed_events`, counted from this offset.
    pub consumed_offset: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PublisherQuery {
    /// Only those of this event type.
    #[param(example = "order.placed")]
    pub event_type: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Publishers {
    /// The latest first.
    pub items: Vec<EventTypePublisher>,
}

#[derive(Serialize, ToSchema)]
pub struct EventTypePublisher {
    pub event_type: EventTypeName,
    /// The caller, as `published_by` names it.
    pub name: String,
    /// It may be a minute behind.
    pub last_published_at: Timestamp,
}
