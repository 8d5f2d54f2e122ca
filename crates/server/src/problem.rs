//! The body of every error reply.

use std::{fmt::Display, time::Duration};

use axum::{
    Extension, Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use rioni_metrics::Cause;
use rioni_model::impact::Impact;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

pub const MEDIA_TYPE: &str = "application/problem+json";

/// Why a request was refused (RFC 9457).
#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    #[schema(example = "Not Found")]
    title: &'static str,
    #[schema(example = 404)]
    status: u16,
    #[schema(example = "EventType \"order.placed\" does not exist.")]
    detail: String,
    /// The partition whose cursor has expired.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, nullable = false)]
    partition: Option<Box<str>>,
    /// For an expired cursor, the offset from which all that is left can be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    oldest_usable_offset: Option<String>,
    /// For a refused change of schema, an event that one version accepts and the other refuses.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>, nullable = false)]
    counterexample: Option<Box<Value>>,
    /// For the dry run of such a change, what it would do to stored events and to filters.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Impact>, nullable = false)]
    impact: Option<Box<Impact>>,
    #[serde(skip)]
    retry_after_seconds: Option<u64>,
    #[serde(skip)]
    cause: Option<Cause>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        Self {
            title: status.canonical_reason().unwrap_or("Error"),
            status: status.as_u16(),
            detail: detail.to_string(),
            partition: None,
            oldest_usable_offset: None,
            counterexample: None,
            impact: None,
            retry_after_seconds: (status == StatusCode::SERVICE_UNAVAILABLE).then_some(1),
            cause: None,
        }
    }

    pub fn bad_request(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub fn bad_query(parameter: &str, cause: impl Display) -> Self {
        Self::bad_request(format!("The query is not valid: {parameter}: {cause}"))
    }

    pub fn forbidden(detail: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, detail)
    }

    pub fn not_found(detail: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, detail)
    }

    pub fn conflict(detail: impl ToString) -> Self {
        Self::new(StatusCode::CONFLICT, detail)
    }

    pub fn too_large(detail: impl ToString) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
    }

    pub fn unsupported(detail: impl ToString) -> Self {
        Self::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail)
    }

    pub fn unprocessable(detail: impl ToString) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
    }

    pub fn unavailable(detail: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }

    pub fn overloaded(detail: impl ToString) -> Self {
        Self::unavailable(detail).caused_by(Cause::Overloaded)
    }

    pub fn over_quota(wait: Duration) -> Self {
        let seconds = wait.as_secs() + 1;
        let detail = format!(
            "This client is over its quota of requests or bytes; try again in {seconds} s."
        );
        Self {
            retry_after_seconds: Some(seconds),
            ..Self::new(StatusCode::TOO_MANY_REQUESTS, detail)
        }
    }

    /// Tells the client to send the same request again.
    pub fn retry_soon(mut self) -> Self {
        self.retry_after_seconds = Some(1);
        self
    }

    /// For the metrics, where the status alone does not tell.
    pub fn caused_by(mut self, cause: Cause) -> Self {
        self.cause = Some(cause);
        self
    }

    pub fn proved_by(self, counterexample: Option<Box<Value>>) -> Self {
        Self {
            counterexample,
            ..self
        }
    }

    pub fn with_impact(mut self, impact: Box<Impact>) -> Self {
        self.impact = Some(impact);
        self
    }

    pub fn resumable_at(self, partition: impl ToString, offset: impl ToString) -> Self {
        Self {
            partition: Some(partition.to_string().into()),
            oldest_usable_offset: Some(offset.to_string()),
            ..self
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::SERVICE_UNAVAILABLE);
        let wait = self.retry_after_seconds.map(HeaderValue::from);
        let retry_after = wait.map(|seconds| [(header::RETRY_AFTER, seconds)]);
        let cause = self.cause.map(Extension);
        let media_type = [(header::CONTENT_TYPE, MEDIA_TYPE)];
        (status, retry_after, cause, media_type, Json(self)).into_response()
    }
}
