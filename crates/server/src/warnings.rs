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
use utoipa::openapi::{PathItem, path::Operation};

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

/// What the API document lists for one operation.
struct Known {
    /// `None` if its body is free-form.
    members: Option<Arc<Members>>,
    parameters: Vec<String>,
}

impl Known {
    fn of(operation: &Operation, document: &Value) -> Self {
        let body = json!(operation.request_body);
        let members = Members::of(&body["content"]["application/json"]["schema"], document);
        let parameters = json!(operation.parameters);
        let all = parameters.as_array().into_iter().flatten();
        let names = all
            .filter(|it| it["in"] == "query")
            .filter_map(|it| it["name"].as_str());
        Self {
            members: (!members.is_free_form()).then(|| Arc::new(members)),
            parameters: names.map(str::to_owned).collect(),
        }
    }
}

/// For a body's members and a URL's parameters. A refusal gets the warnings too, since a misspelt name may be
/// why another is missing.
pub fn warn_of_unknown_names(handlers: Handlers, item: &PathItem, document: &Value) -> Handlers {
    let known = operations(item).map(|(method, it)| (method, Known::of(it, document)));
    let known: Arc<HashMap<_, _>> = Arc::new(known.collect());
    handlers.route_layer(from_fn(move |mut request: Request, next: Next| {
        let known = known.get(request.method());
        let mut warnings = (known.zip(request.uri().query()))
            .map_or_else(Vec::new, |(known, query)| {
                unknown_parameters(query, &known.parameters)
            });
        let unknown = known
            .and_then(|known| known.members.clone())
            .map(|known| UnknownMembers {
                known,
                warnings: Arc::default(),
            });
        if let Some(unknown) = &unknown {
            request.extensions_mut().insert(unknown.clone());
        }
        async move {
            let mut response = next.run(request).await;
            warnings.extend(unknown.iter().flat_map(UnknownMembers::take));
            Warnings(warnings).put_first(response.headers_mut());
            response
        }
    }))
}

/// As in Nakadi they are ignored, but `tombstone=true` must not pass for `tombstones=true`.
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
