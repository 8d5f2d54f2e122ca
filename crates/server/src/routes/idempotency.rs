//! `Idempotency-Key`, which makes a publish safe to repeat.

use axum::http::{HeaderMap, HeaderName};
use rioni_bus::publish::{IdempotencyKey, KeyError};
use utoipa::IntoParams;

use crate::problem::Problem;

pub const KEY: HeaderName = HeaderName::from_static("idempotency-key");
pub const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
pub struct KeyHeader {
    /// A batch that is sent again with the same key within 24 hours is stored only once.
    #[param(rename = "Idempotency-Key", value_type = Option<String>, nullable = false,
        min_length = 1, max_length = 255, pattern = "^[ -~]+$")]
    pub key: Option<IdempotencyKey>,
}

impl KeyHeader {
    pub fn of(headers: &HeaderMap) -> Result<Self, Problem> {
        let mut values = headers.get_all(KEY).iter();
        let key = match (values.next(), values.next()) {
            (None, _) => Ok(None),
            (Some(value), None) => IdempotencyKey::parse(value.as_bytes()).map(Some),
            _ => Err(KeyError::Repeated),
        };
        key.map(|key| Self { key })
            .map_err(|rule| Problem::bad_request(format!("Idempotency-Key {rule}.")))
    }
}
