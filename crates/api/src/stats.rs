//! A subscription's stats.

use rioni_model::{
    lenient,
    name::EventTypeName,
    subscription::{TypedCursor, delivery::Mode},
    text_enum,
    timestamp::Timestamp,
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct StatsQuery {
    /// Adds `consumer_lag_seconds`, which costs a read of each partition.
    #[serde(default, deserialize_with = "lenient::flag")]
    #[param(required = false)]
    pub show_time_lag: bool,
}

#[derive(Serialize, ToSchema)]
pub struct SubscriptionStats {
    pub items: Vec<EventTypeStats>,
    /// Only for a queue or a webhook.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub delivery: Option<DeliveryStats>,
}

text_enum! {
    /// Whether a stream holds the partition, or is handing it over.
    PartitionState { Assigned = "assigned", Reassigning = "reassigning", Unassigned = "unassigned" }
}

text_enum! {
    /// Whether the stream was given the partition or asked for it.
    AssignmentType { Auto = "auto", Direct = "direct" }
}

#[derive(Serialize, ToSchema)]
pub struct EventTypeStats {
    pub event_type: EventTypeName,
    /// Sorted as text.
    pub partitions: Vec<PartitionStats>,
}

#[derive(Serialize, ToSchema)]
pub struct PartitionStats {
    pub partition: String,
    pub state: PartitionState,
    /// Retained offsets after the committed cursor, or open events and those behind them. Absent until the start is fixed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub unconsumed_events: Option<i64>,
    /// The age of the first uncommitted event.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub consumer_lag_seconds: Option<i64>,
    /// Empty if no stream holds the partition.
    pub stream_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub assignment_type: Option<AssignmentType>,
    /// Offsets that retention took before they were committed. Absent if there are none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub lost_events: Option<i64>,
    /// Events on which the filter failed, and which were therefore not delivered. Absent if there are none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub filter_failures: Option<i64>,
    /// The offset of the last of them, and the cause.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub last_filter_failure: Option<String>,
    /// Records that were passed over, since they are no valid events. Absent if there are none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub invalid_records: Option<i64>,
    /// The offset of the last of them, and the cause.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub last_invalid_record: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct DeliveryStats {
    pub mode: Mode,
    /// Read from the log, and not yet accepted or parked.
    pub open_events: i64,
    /// The open events that a worker or a request holds now.
    pub leased_events: i64,
    /// The open events that wait outside the window: for their time, for their key, or for a worker that may read them.
    pub waiting_events: i64,
    /// Of a webhook: whether the store has its secrets encrypted.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub secrets_encrypted: Option<bool>,
    /// Whose rights it reads with. Absent if it was set up while authentication was off.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub principal: Option<String>,
    /// Why the webhook is paused. Absent while it runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub paused: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub last_failure: Option<DeliveryFailure>,
    /// What keeps events from going out, if only an operator can mend it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub held_up: Option<String>,
}

/// A request to a webhook's endpoint that failed.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct DeliveryFailure {
    pub at: Timestamp,
    pub cause: String,
    /// Absent if no reply came.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub status: Option<u16>,
    /// Of the request's first event.
    pub cursor: TypedCursor,
    pub attempt: u32,
}
