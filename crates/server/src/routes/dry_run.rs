//! `?dry_run`. Unknown parameters are ignored, but ignoring this one would do what it forbids.

use std::{collections::HashSet, sync::Arc};

use axum::{
    Router,
    extract::{FromRequestParts, MatchedPath, Request},
    http::{Method, Uri, request::Parts},
    middleware::{Next, from_fn},
};
use rioni_model::lenient;
use serde::de::IntoDeserializer;
use utoipa::{IntoParams, openapi::OpenApi};

use crate::{Bus, document::operations, problem::Problem};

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
        let unreadable = |error: serde::de::value::Error| {
            Problem::bad_request(format!("The query is not valid: {NAME}: {error}"))
        };
        asked |=
            value.is_empty() || lenient::flag(value.into_deserializer()).map_err(unreadable)?;
    }
    Ok(asked)
}

pub fn refuse_where_unknown(router: Router<Arc<Bus>>, document: &OpenApi) -> Router<Arc<Bus>> {
    let knows_it = |operation: &utoipa::openapi::path::Operation| {
        serde_json::to_value(&operation.parameters).is_ok_and(|all| {
            all.as_array()
                .into_iter()
                .flatten()
                .any(|parameter| parameter["name"] == NAME)
        })
    };
    let known = operations(document).filter(|(.., operation)| knows_it(operation));
    let known: Arc<HashSet<(Method, String)>> = Arc::new(
        known
            .map(|(method, path, _)| (method, path.to_owned()))
            .collect(),
    );
    router.route_layer(from_fn(
        move |path: MatchedPath, request: Request, next: Next| {
            let known = known.clone();
            async move {
                let method = request.method();
                if method != Method::GET
                    && is_asked_for(request.uri())?
                    && !known.contains(&(method.clone(), path.as_str().to_owned()))
                {
                    return Err(Problem::bad_request(format!(
                        "This route has no {NAME}; nothing was done."
                    )));
                }
                Ok(next.run(request).await)
            }
        },
    ))
}
