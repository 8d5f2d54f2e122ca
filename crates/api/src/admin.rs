//! Settings and timelines, which only administrators change.

use rioni_model::{gateway::Feature, id::TimelineId, timestamp::Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
pub struct Blacklist {
    pub consumers: Blocked,
    pub producers: Blocked,
}

#[derive(Serialize, ToSchema)]
pub struct Blocked {
    #[schema(example = json!(["order.placed"]))]
    pub event_types: Vec<String>,
    #[schema(example = json!(["billing"]))]
    pub apps: Vec<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct FeatureState {
    pub feature: Feature,
    /// Absent means false.
    #[serde(default)]
    pub enabled: bool,
}

#[derive(Serialize, ToSchema)]
pub struct FeatureStates {
    pub items: Vec<FeatureState>,
}

#[derive(Deserialize, ToSchema)]
pub struct TimelineDraft {
    /// It may be the present one.
    #[schema(required, value_type = String)]
    pub storage_id: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Timeline)]
pub struct TimelineView {
    #[schema(value_type = String, format = "uuid")]
    pub id: TimelineId,
    pub event_type: String,
    /// Counts from 1. Only the last timeline takes events.
    pub order: u16,
    pub storage_id: String,
    pub topic: String,
    pub created_at: Timestamp,
    /// When it became active.
    pub switched_at: Timestamp,
    /// When its topic is, or was, due to be removed. Null while it is active.
    #[schema(required, value_type = Option<String>, format = DateTime)]
    pub cleaned_up_at: Option<Timestamp>,
    /// Null while it is active.
    #[schema(required)]
    pub latest_position: Option<LatestPosition>,
}

#[derive(Serialize, ToSchema)]
pub struct LatestPosition {
    /// Each partition's last offset, or -1.
    pub offsets: Vec<i64>,
}
