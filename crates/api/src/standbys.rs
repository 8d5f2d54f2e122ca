//! Keeping a copy of another site's subscription in step.

use rioni_model::{subscription::draft::SubscriptionDraft, timestamp::Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A subscription of the source, and how far it has come in one event type.
#[derive(Deserialize, ToSchema)]
#[serde(expecting = "a subscription with its cursors")]
pub struct StandbyRequest {
    /// Without `delivery`.
    pub subscription: SubscriptionDraft,
    /// Of the original.
    pub created_at: Timestamp,
    /// One of the subscription's, by its name here.
    pub event_type: String,
    /// The `source` of that event type's replicated batches.
    pub source: String,
    /// The source's name in the header `RIONI_ORIGIN` of their records.
    pub origin: String,
    pub cursors: Vec<SourceCursor>,
}

/// A cursor that is committed at the source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SourceCursor {
    pub partition: String,
    pub offset: String,
    /// From the last reply, unless the cursor has moved back since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub searched: Option<String>,
}

/// How far the standby has followed.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct StandbyReport {
    /// It has been read here, or is the original. So it does not follow, and nothing was changed.
    pub taken_over: bool,
    pub items: Vec<StandbyPartition>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct StandbyPartition {
    pub partition: String,
    /// The standby's cursor.
    pub offset: String,
    /// Up to this offset, the records after the cursor are copies that do not say where they stood at the source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub searched: Option<String>,
    pub progress: StandbyProgress,
}

/// `in_step`: the next record is unread at the source. `all_read`: the source has read all that was copied.
/// `searching`: ask again to go on. `held`: the next record did not come from the source, and is not skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StandbyProgress {
    InStep,
    AllRead,
    Searching,
    Held,
}
