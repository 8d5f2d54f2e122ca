//! Resuming a webhook, and rotating its secret.

use rioni_model::lenient;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ResumeQuery {
    /// From now on, deliver with the caller's rights.
    #[serde(default, deserialize_with = "lenient::flag")]
    #[param(required = false)]
    pub take_over: bool,
}

#[derive(Deserialize, ToSchema)]
pub struct SecretRotation {
    /// For how long the older secrets sign too. Default a day, at most 30; 0 revokes them at once.
    pub overlap_seconds: Option<u32>,
}

#[derive(Serialize, ToSchema)]
pub struct WebhookSecret {
    /// It is not shown again.
    pub secret: String,
}
