//! Listing subscriptions, and moving their cursors.

use rioni_model::{
    lenient,
    subscription::{Subscription, SubscriptionCursor, TypedCursor},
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
}

#[derive(Serialize, ToSchema)]
pub struct SubscriptionPage {
    pub items: Vec<ListedSubscription>,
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
