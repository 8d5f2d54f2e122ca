//! `?dry_run`.

use axum::{
    extract::FromRequestParts,
    http::{Uri, request::Parts},
};
use rioni_model::lenient;
use serde::de::IntoDeserializer;
use utoipa::IntoParams;

use crate::problem::Problem;

pub const NAME: &str = "dry_run";

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DryRun {
    /// Give the verdict, and change nothing.
    #[param(required = false)]
    pub dry_run: bool,
}

impl<S: Sync> FromRequestParts<S> for DryRun {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        is_asked_for(&parts.uri).map(|dry_run| Self { dry_run })
    }
}

pub fn is_asked_for(uri: &Uri) -> Result<bool, Problem> {
    let mut asked = false;
    for (name, value) in form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes())
        .filter(|(name, _)| name.replace(['_', '-'], "").eq_ignore_ascii_case("dryrun"))
    {
        // Ignoring it would do what it forbids.
        if name != NAME {
            return Err(Problem::bad_query(
                &name,
                format_args!("write {NAME}. Nothing was done"),
            ));
        }
        let unreadable = |error: serde::de::value::Error| Problem::bad_query(NAME, error);
        asked |=
            value.is_empty() || lenient::flag(value.into_deserializer()).map_err(unreadable)?;
    }
    Ok(asked)
}
