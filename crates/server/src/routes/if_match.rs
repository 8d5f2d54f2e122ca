//! The header `If-Match`, on a change to an event type.

use std::convert::Infallible;

use axum::{
    extract::FromRequestParts,
    http::{header, request::Parts},
};
use rioni_model::precondition::Precondition;
use utoipa::IntoParams;

use crate::headers;

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
pub struct IfMatch {
    /// The event type's `ETag` from when it was read. If it has changed since, the reply is 412.
    #[param(rename = "If-Match", value_type = Option<String>, nullable = false, example = "*")]
    pub precondition: Precondition,
}

impl<S: Sync> FromRequestParts<S> for IfMatch {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let precondition = Precondition::any_of(headers::entries(&parts.headers, header::IF_MATCH));
        Ok(Self { precondition })
    }
}
