//! `?dry_run`. Unknown parameters are ignored, but ignoring this one would do what it forbids.

use std::sync::Arc;

use axum::{
    extract::{FromRequestParts, Request},
    http::{Method, Uri, request::Parts},
    middleware::{Next, from_fn},
};
use rioni_model::lenient;
use serde::de::IntoDeserializer;
use utoipa::{
    IntoParams,
    openapi::{PathItem, path::Operation},
};

use crate::{document::operations, problem::Problem, router::Handlers};

const NAME: &str = "dry_run";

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

fn is_asked_for(uri: &Uri) -> Result<bool, Problem> {
    let mut asked = false;
    for (_, value) in form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes())
        .filter(|(name, _)| name == NAME)
    {
        let unreadable = |error: serde::de::value::Error| Problem::bad_query(NAME, error);
        asked |=
            value.is_empty() || lenient::flag(value.into_deserializer()).map_err(unreadable)?;
    }
    Ok(asked)
}

pub fn refuse_where_unknown(handlers: Handlers, item: &PathItem) -> Handlers {
    let knows_it = |operation: &Operation| {
        let parameters = serde_json::json!(operation.parameters);
        let mut parameters = parameters.as_array().into_iter().flatten();
        parameters.any(|parameter| parameter["name"] == NAME)
    };
    let known = operations(item).filter(|(_, operation)| knows_it(operation));
    let known: Arc<[Method]> = known.map(|(method, _)| method).collect();
    handlers.route_layer(from_fn(move |request: Request, next: Next| {
        let is_known = known.contains(request.method());
        async move {
            if request.method() != Method::GET && is_asked_for(request.uri())? && !is_known {
                let detail = format!("This route has no {NAME}; nothing was done.");
                return Err(Problem::bad_request(detail));
            }
            Ok(next.run(request).await)
        }
    }))
}
