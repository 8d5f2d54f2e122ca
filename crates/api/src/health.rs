//! One subscription's health in detail.

use rioni_model::{name::EventTypeName, subscription::health::Health, timestamp::Timestamp};
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
pub struct HealthReport {
    pub health: Health,
    /// Empty until the start is fixed.
    pub partitions: Vec<PartitionHealth>,
    /// Oldest first, and an hour long by default.
    pub history: Vec<LagSample>,
}

#[derive(Serialize, ToSchema)]
pub struct PartitionHealth {
    pub event_type: EventTypeName,
    pub partition: String,
    /// The most events in a batch of the stream that last held it. Its consumer may fail on any of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub batch_limit: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub last_commit_at: Option<Timestamp>,
}

#[derive(Serialize, ToSchema)]
pub struct LagSample {
    pub at: Timestamp,
    pub unconsumed_events: i64,
}
