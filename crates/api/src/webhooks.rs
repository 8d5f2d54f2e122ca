//! Running a webhook: resuming it, rotating its secret, and its attempts.

use rioni_model::{lenient, subscription::TypedCursor, timestamp::Timestamp};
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

/// One request to a webhook's endpoint.
#[derive(Serialize, ToSchema)]
pub struct WebhookAttempt {
    /// When it began.
    pub at: Timestamp,
    pub accepted: bool,
    /// Absent if no reply came.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub status: Option<u16>,
    pub duration_ms: u32,
    /// Why it failed. It never quotes the reply.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub cause: Option<String>,
    /// How many events it had.
    pub events: usize,
    /// Of its first event. Absent for a test.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub cursor: Option<TypedCursor>,
    pub attempt: u32,
}

#[derive(Serialize, ToSchema)]
pub struct WebhookAttempts {
    /// Newest first.
    pub items: Vec<WebhookAttempt>,
}
