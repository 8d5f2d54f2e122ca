//! Listing, replaying and discarding dead letters.

use rioni_model::{id::LetterId, subscription::dead_letter::DeadLetter, timestamp::Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Links;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DeadLetterQuery {
    /// From the link to the next page. It decides where the page starts, in place of `offset`.
    #[param(nullable = false)]
    pub after: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ReplayQuery {
    /// Refuse if it has been replayed before.
    #[serde(default, deserialize_with = "rioni_model::lenient::flag")]
    #[param(required = false)]
    pub once: bool,
}

/// Which dead letters are meant. A letter must meet all that is given.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LetterSelection {
    /// Only those that have been replayed, or with `false` those that have not. For a replay the default is `false`.
    #[param(nullable = false)]
    pub replayed: Option<bool>,
    /// Only those parked at or after this time.
    #[param(nullable = false)]
    pub parked_from: Option<Timestamp>,
    /// Only those parked before this time.
    #[param(nullable = false)]
    pub parked_before: Option<Timestamp>,
    /// A CEL expression over `event`. A letter on which it fails is not chosen.
    #[param(nullable = false, example = "has(event.metadata)")]
    pub filter: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DiscardQuery {
    /// Needed to discard all, so that no slip does.
    #[serde(default)]
    #[param(required = false, example = true)]
    pub all: bool,
}

#[derive(Default, Serialize, ToSchema)]
pub struct Discarded {
    /// How many dead letters were deleted.
    #[schema(example = 1)]
    pub discarded: usize,
    /// On how many the filter failed; those stay. Absent if there are none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub filter_failures: Option<usize>,
}

#[derive(ToSchema)]
pub struct DeadLetterPage {
    pub items: Vec<DeadLetter>,
    /// On how many of the letters that were searched the filter failed. Absent if there are none.
    #[schema(nullable = false)]
    pub filter_failures: Option<usize>,
    #[schema(rename = "_links")]
    pub links: Links,
}

#[derive(Default, Serialize, ToSchema)]
pub struct Replayed {
    /// How many events were replayed.
    #[schema(example = 1)]
    pub replayed: usize,
    /// How many letters cannot be replayed, and stay as they are. Absent if there are none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub passed_over: Option<usize>,
    /// For the first 100 of those.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub reasons: Vec<PassedOver>,
    /// On how many the filter failed; those stay as they are. Absent if there are none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub filter_failures: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub struct PassedOver {
    /// The dead letter's id.
    #[schema(value_type = String, format = "uuid")]
    pub id: LetterId,
    pub reason: String,
}
