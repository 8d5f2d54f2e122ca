//! Listing subscriptions, and moving their cursors.

use std::collections::BTreeMap;

use rioni_model::{
    lenient,
    subscription::{Subscription, SubscriptionCursor, TypedCursor, health::Health},
    text_enum,
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{EventTypeStats, Links};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SubscriptionQuery {
    /// Only those with this owner.
    pub owning_application: Option<String>,
    /// Only those that list this attribute among their readers, as `data_type:value`.
    #[param(example = "service:billing")]
    pub reader: Option<String>,
    /// Adds who holds each partition.
    #[serde(default, deserialize_with = "lenient::flag")]
    #[param(required = false)]
    pub show_status: bool,
    /// `new` starts a walk in the order of ids, which stays whole while others create and delete.
    #[param(example = "new")]
    pub token: Option<String>,
    /// Adds each one's `health`. `search`, `state` and `sort` do so too.
    #[serde(default, deserialize_with = "lenient::flag")]
    #[param(required = false)]
    pub show_health: bool,
    /// Only those that have each of these words in their id, owner, consumer group or event types, in any case.
    #[param(example = "billing")]
    pub search: Option<String>,
    /// Only those in one of these states of health, joined with commas.
    #[param(example = "failing,stalled")]
    pub state: Option<String>,
    /// Default `newest`.
    #[param(inline)]
    pub sort: Option<SubscriptionOrder>,
}

text_enum! {
    /// `health` is the worst first, and within one state the longest waiting.
    SubscriptionOrder { Newest = "newest", Health = "health" }
}

#[derive(Serialize, ToSchema)]
pub struct SubscriptionPage {
    pub items: Vec<ListedSubscription>,
    /// With `search`, `state` or `sort`: how many there are on all pages.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub total: Option<usize>,
    /// With `total`: how many are in each state, of those that meet all conditions but `state`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<BTreeMap<String, usize>>, nullable = false)]
    pub states: Option<BTreeMap<&'static str, usize>>,
    #[serde(rename = "_links")]
    pub links: Links,
}

#[derive(Serialize, ToSchema)]
pub struct ListedSubscription {
    #[serde(flatten)]
    pub subscription: Subscription,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub status: Option<Vec<EventTypeStats>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub health: Option<Health>,
}

#[derive(Serialize, ToSchema)]
pub struct SubscriptionCursors {
    pub items: Vec<SubscriptionCursor>,
}

#[derive(Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ResetQuery {
    /// Of a queue or a webhook: also drop the events up to the new positions that wait for their time.
    #[serde(default, deserialize_with = "lenient::flag")]
    #[param(required = false)]
    pub drop_waiting: bool,
}

#[derive(Serialize, ToSchema)]
pub struct CursorReset {
    pub items: Vec<TypedCursor>,
}

/// What a reset would do now.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct ResetPlan {
    /// Events that were committed, accepted or parked, and that would come again.
    pub replayed: i64,
    /// Events that were still to come, and would not.
    pub skipped: i64,
    /// Otherwise the numbers are upper bounds.
    pub exact: bool,
    pub items: Vec<PlannedMove>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct PlannedMove {
    /// With a fixed offset, so that a reset to it goes exactly where this was counted.
    pub cursor: TypedCursor,
    pub replayed: i64,
    pub skipped: i64,
}

text_enum! {
    /// `outdated`: the position was there or further already.
    CommitResult { Committed = "committed", Outdated = "outdated" }
}

#[derive(Serialize, ToSchema)]
pub struct CommitResults {
    pub items: Vec<CursorCommitResult>,
}

#[derive(Serialize, ToSchema)]
pub struct CursorCommitResult {
    pub cursor: SubscriptionCursor,
    pub result: CommitResult,
}
