//! Listing and replaying dead letters.

use rioni_model::{id::LetterId, subscription::dead_letter::DeadLetter};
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

#[derive(ToSchema)]
pub struct DeadLetterPage {
    pub items: Vec<DeadLetter>,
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
}

#[derive(Serialize, ToSchema)]
pub struct PassedOver {
    /// The dead letter's id.
    #[schema(value_type = String, format = "uuid")]
    pub id: LetterId,
    pub reason: String,
}
