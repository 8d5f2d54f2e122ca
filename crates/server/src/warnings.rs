//! `Warning` headers: things that were accepted, but that their author should know.

use std::{borrow::Cow, collections::HashMap, convert::Infallible, sync::Arc};

use axum::{
    extract::Request,
    http::{HeaderMap, HeaderValue, header},
    middleware::{Next, from_fn},
    response::{IntoResponseParts, ResponseParts},
};
use parking_lot::Mutex;
use rioni_model::{quoted, spelling::nearest};
use serde_json::{Value, json};
use utoipa::openapi::PathItem;

use super::{document::operations, members::Members, router::Handlers};

/// Proxies refuse a reply whose head is above 4 KiB or so. A dry run shows every warning in full.
const MAX_WARNINGS: usize = 6;
const MAX_CHARS: usize = 400;

pub struct Warnings(pub Vec<String>);

impl IntoResponseParts for Warnings {
    type Error = Infallible;

    fn into_response_parts(self, mut parts: ResponseParts) -> Result<ResponseParts, Infallible> {
        self.put_first(parts.headers_mut());
        Ok(parts)
    }
}

impl Warnings {
    fn put_first(self, headers: &mut HeaderMap) {
        if self.0.is_empty() {
            return;
        }
        let own = self.0.iter().filter_map(|warning| {
            let text: String = warning.chars().take(MAX_CHARS).map(header_safe).collect();
            HeaderValue::try_from(format!("299 rioni \"{text}\"")).ok()
        });
        let present = headers.get_all(header::WARNING).iter().cloned();
        let all = Vec::from_iter(own.chain(present).take(MAX_WARNINGS));
        headers.remove(header::WARNING);
        for value in all {
            headers.append(header::WARNING, value);
        }
    }
}

/// The unknown members of one request's body. Those that its route leaves here become headers.
#[derive(Clone)]
pub struct UnknownMembers {
    known: Arc<Members>,
    warnings: Arc<Mutex<Vec<String>>>,
}

impl UnknownMembers {
    pub fn find_in(&self, body: &[u8]) {
        *self.warnings.lock() = self.known.warnings(body);
    }

    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut *self.warnings.lock())
    }
}

/// A refusal gets the warnings too, since a misspelt member may be why another is missing.
pub fn warn_of_unknown_members(handlers: Handlers, item: &PathItem, document: &Value) -> Handlers {
    let mut known = HashMap::new();
    for (method, operation) in operations(item) {
        let body = json!(operation.request_body);
        let members = Members::of(&body["content"]["application/json"]["schema"], document);
        if !members.is_free_form() {
            known.insert(method, Arc::new(members));
        }
    }
    let known = Arc::new(known);
    handlers.route_layer(from_fn(move |mut request: Request, next: Next| {
        let unknown = known.get(request.method()).map(|known| UnknownMembers {
            known: known.clone(),
            warnings: Arc::default(),
        });
        async move {
            let Some(unknown) = unknown else {
                return next.run(request).await;
            };
            request.extensions_mut().insert(unknown.clone());
            let mut response = next.run(request).await;
            Warnings(unknown.take()).put_first(response.headers_mut());
            response
        }
    }))
}

/// As in Nakadi they are ignored, but `tombstone=true` must not pass for `tombstones=true`.
pub fn warn_of_unknown_parameters(handlers: Handlers, item: &PathItem) -> Handlers {
    let mut known = HashMap::new();
    for (method, operation) in operations(item) {
        let parameters = json!(operation.parameters);
        let all = parameters.as_array().into_iter().flatten();
        let names = all
            .filter(|it| it["in"] == "query")
            .filter_map(|it| it["name"].as_str());
        known.insert(method, Vec::from_iter(names.map(str::to_owned)));
    }
    let known = Arc::new(known);
    handlers.route_layer(from_fn(move |request: Request, next: Next| {
        let query = request.uri().query();
        let warnings = (query.and_then(|_| known.get(request.method())).zip(query))
            .map_or_else(Vec::new, |(known, query)| unknown_parameters(query, known));
        async move {
            let mut response = next.run(request).await;
            Warnings(warnings).put_first(response.headers_mut());
            response
        }
    }))
}

fn unknown_parameters(query: &str, known: &[String]) -> Vec<String> {
    let names = form_urlencoded::parse(query.as_bytes()).map(|(name, _)| name);
    let unknown = names.filter(|name| !known.iter().any(|it| it == name));
    let warning = |name: Cow<str>| {
        let hint = match nearest(&name, known.iter().map(String::as_str)) {
            Some(nearest) => format!("the nearest known one is \"{nearest}\""),
            None => "this method and route take none in their URL".to_owned(),
        };
        format!(
            "the parameter {} is not known, and is ignored; {hint}",
            quoted(&name)
        )
    };
    unknown.take(MAX_WARNINGS).map(warning).collect()
}

fn header_safe(character: char) -> char {
    match character {
        '"' => '\'',
        ' '..='~' if character != '\\' => character,
        _ => '?',
    }
}
