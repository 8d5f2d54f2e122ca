//! Extractors whose refusals are problems that name the cause.

use std::sync::{Arc, OnceLock};

use axum::{
    extract::{FromRequest, FromRequestParts, Path, Request},
    http::{HeaderMap, request::Parts},
};
use rioni_model::{name::EventTypeName, quoted};
use rioni_runtime::blocking::off_thread_if_large;
use serde::de::DeserializeOwned;

use super::{
    Bus, RouterState, body,
    headers::{CURL_DEFAULT, media_type},
    known_names::UnknownMembers,
    problem::Problem,
};

/// The values of the route's placeholders, in order. The route must have one.
pub async fn segments(parts: &mut Parts) -> Result<Vec<String>, Problem> {
    let found = Path::<Vec<String>>::from_request_parts(parts, &()).await;
    found
        .map(|Path(all)| all)
        .map_err(|_| Problem::not_found("The path is not valid UTF-8."))
}

/// The event type that the path's first placeholder names.
pub struct Named(pub EventTypeName);

impl<S: Sync> FromRequestParts<S> for Named {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let name = segments(parts).await?[0].parse();
        name.map(Self)
            .map_err(|error| Problem::not_found(format!("The event type does not exist: {error}.")))
    }
}

/// The path's last placeholder, as text.
pub struct LastSegment(pub String);

impl<S: Sync> FromRequestParts<S> for LastSegment {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let mut all = segments(parts).await?;
        Ok(Self(all.pop().unwrap_or_default()))
    }
}

/// Query parameters. An empty value counts as absent.
pub struct Query<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let pairs = parts.uri.query().unwrap_or_default().split('&');
        let has_value = |pair: &&str| pair.split_once('=').is_some_and(|it| !it.1.is_empty());
        let query = Vec::from_iter(pairs.filter(has_value)).join("&");
        let parsed = serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(
            form_urlencoded::parse(query.as_bytes()),
        ));
        parsed
            .map(Self)
            .map_err(|error| Problem::bad_request(format!("The query is not valid: {error}")))
    }
}

/// A body that is one JSON object.
pub struct Object<T>(pub T);

impl<T: DeserializeOwned + Send + 'static> FromRequest<RouterState> for Object<T> {
    type Rejection = Problem;

    async fn from_request(
        request: Request,
        RouterState(bus): &RouterState,
    ) -> Result<Self, Problem> {
        json_body(request, bus, (b'{', "object")).await.map(Self)
    }
}

/// A body that is one JSON array.
pub struct Array<T>(pub Vec<T>);

impl<T: DeserializeOwned + Send + 'static> FromRequest<RouterState> for Array<T> {
    type Rejection = Problem;

    async fn from_request(
        request: Request,
        RouterState(bus): &RouterState,
    ) -> Result<Self, Problem> {
        json_body(request, bus, (b'[', "array")).await.map(Self)
    }
}

/// Where a body's share stays until its request is over, since the handler holds what was parsed.
#[derive(Clone, Default)]
pub struct KeptShare(Arc<OnceLock<body::BudgetShare>>);

/// About what JSON takes as text and as a tree. That includes JSON in a string, such as a schema.
fn parsed_bytes(text: &[u8]) -> usize {
    const VALUE_BYTES: usize = 160;
    2 * text.len() + VALUE_BYTES * memchr::memchr3_iter(b',', b'[', b'{', text).count()
}

/// The opening is checked by hand, since serde would also take an array for a struct.
async fn json_body<T: DeserializeOwned + Send + 'static>(
    request: Request,
    bus: &Bus,
    (opening, kind): (u8, &str),
) -> Result<T, Problem> {
    require_json(request.headers())?;
    let unknown = request.extensions().get::<UnknownMembers>().cloned();
    let kept = request.extensions().get::<KeptShare>().cloned();
    let body::RequestBody { bytes, mut share } =
        body::read(request, bus.settings.request_bytes, &bus.settings.budget).await?;
    let first = bytes.trim_ascii_start().first();
    if first != Some(&opening) {
        return Err(Problem::bad_request(match first {
            None => format!("The body is empty; it must be a JSON {kind}."),
            Some(_) => format!("The body must be a JSON {kind}."),
        }));
    }
    share.resize(parsed_bytes(&bytes))?;
    let parsed = off_thread_if_large(bytes.len(), move || {
        from_json(&bytes).inspect(|_: &T| unknown.iter().for_each(|it| it.find_in(&bytes)))
    })
    .await;
    if let Some(KeptShare(kept)) = kept {
        kept.get_or_init(|| share);
    }
    Ok(parsed?)
}

/// It names the member that is wrong.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct JsonError(String);

pub fn from_json<T: DeserializeOwned>(text: &[u8]) -> Result<T, JsonError> {
    const MAX_CHARS: usize = 1000;
    // Keeping track of the path copies each member's name, so it is done only for the message.
    if let Ok(value) = serde_json::from_slice(text) {
        return Ok(value);
    }
    let mut input = serde_json::Deserializer::from_slice(text);
    let value = serde_path_to_error::deserialize(&mut input)
        .map_err(|error| JsonError(error.to_string().chars().take(MAX_CHARS).collect()))?;
    input.end().map_err(|error| JsonError(error.to_string()))?;
    Ok(value)
}

fn require_json(headers: &HeaderMap) -> Result<(), Problem> {
    let media_type = media_type(headers);
    if media_type.is_empty() || media_type.ends_with("json") || media_type == CURL_DEFAULT {
        return Ok(());
    }
    Err(Problem::unsupported(format!(
        "Content-Type {} is not supported: use application/json.",
        quoted(&media_type)
    )))
}
