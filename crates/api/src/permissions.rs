//! What the caller may do with an event type or a subscription.

use std::{collections::BTreeMap, fmt::Display};

use serde::Serialize;
use utoipa::ToSchema;

#[derive(Default, Serialize, ToSchema)]
pub struct Permissions {
    #[schema(value_type = Vec<String>)]
    pub allowed: Vec<&'static str>,
    /// Each other action, with the reason.
    #[schema(value_type = BTreeMap<String, String>)]
    pub refused: BTreeMap<&'static str, String>,
}

impl Permissions {
    pub fn add(&mut self, action: &'static str, verdict: Result<(), impl Display>) {
        match verdict {
            Ok(()) => self.allowed.push(action),
            Err(reason) => _ = self.refused.insert(action, reason.to_string()),
        }
    }
}
