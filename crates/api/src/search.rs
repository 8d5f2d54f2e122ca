//! Finding events.

use rioni_model::timestamp::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

#[derive(Deserialize, ToSchema)]
pub struct SearchRequest {
    /// A CEL expression over `event`. Default: every event.
    #[schema(example = "event.total > 100")]
    pub filter: Option<String>,
    /// Leaves out the events that were appended before this time. Default: the beginning.
    pub from: Option<Timestamp>,
    /// In place of `from`: the `rest` of the reply before.
    pub rest: Option<Vec<SearchRange>>,
    /// The most events in the reply. Default 100.
    #[schema(minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
    /// Give Avro's decimals, times and UUIDs as people write them.
    #[serde(default)]
    pub logical_types: bool,
}

/// A stretch of one partition.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct SearchRange {
    #[schema(example = "0")]
    pub partition: String,
    /// A cursor's offset.
    #[schema(example = "BEGIN")]
    pub after: String,
    #[schema(example = "END")]
    pub through: String,
}

#[derive(Default, Serialize, ToSchema)]
pub struct SearchResult {
    /// By the time of their append, and within one millisecond by partition and offset.
    pub items: Vec<FoundEvent>,
    /// How many offsets this call has passed.
    pub searched: i64,
    /// How many offsets are left, of those that were there when the search began.
    pub remaining: i64,
    /// Empty at the end.
    pub rest: Vec<SearchRange>,
    /// On how many of those searched the filter failed.
    pub filter_failures: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub last_filter_failure: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct FoundEvent {
    pub partition: String,
    pub offset: String,
    pub appended_at: Timestamp,
    /// Absent if it has more than 4 MiB as JSON; a stream can read it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>, nullable = false)]
    pub event: Option<Box<RawValue>>,
}
