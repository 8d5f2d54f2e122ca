//! CORS: lets the pages of the listed origins call the bus.

use std::str::FromStr;

use axum::{
    extract::Request,
    http::{HeaderMap, HeaderValue, Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use rioni_model::quoted;
use url::Url;

use crate::{headers, problem::Problem};

const METHODS: HeaderValue = HeaderValue::from_static("GET, HEAD, POST, PUT, PATCH, DELETE");
const EXPOSED_HEADERS: HeaderValue = HeaderValue::from_static(
    "Allow, Content-Location, ETag, Idempotency-Key, Idempotent-Replayed, Location, Retry-After, Warning, WWW-Authenticate, X-Flow-Id, X-Nakadi-StreamId",
);
const PREFLIGHT_LIFE_S: HeaderValue = HeaderValue::from_static("600");

#[derive(Clone, Debug, PartialEq)]
pub enum CorsOrigin {
    Any,
    /// As a browser writes it.
    Exactly(String),
}

impl FromStr for CorsOrigin {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.trim() == "*" {
            return Ok(Self::Any);
        }
        let url = Url::parse(text).ok().filter(|_| !text.contains('*'));
        url.filter(|url| url.has_host() && url.username().is_empty() && url.password().is_none())
            .filter(|url| matches!(&url[url::Position::BeforePath..], "" | "/"))
            .map(|url| Self::Exactly(url[..url::Position::BeforePath].to_owned()))
            .ok_or("expected * alone, or an origin such as https://app.example.org, with no path")
    }
}

/// The request's `Origin`, if it is on the list.
pub fn listed_origin<'a>(list: &[CorsOrigin], headers: &'a HeaderMap) -> Option<&'a HeaderValue> {
    headers.get(header::ORIGIN).filter(|origin| {
        list.iter().any(|listed| match listed {
            CorsOrigin::Any => true,
            CorsOrigin::Exactly(listed) => *origin == listed,
        })
    })
}

/// `None` for any other request.
pub fn answer_preflight(list: &[CorsOrigin], request: &Request) -> Option<Response> {
    let headers = request.headers();
    let is_preflight = request.method() == Method::OPTIONS
        && headers.contains_key(header::ACCESS_CONTROL_REQUEST_METHOD);
    let origin = is_preflight.then(|| headers::text(headers, header::ORIGIN))??;
    if listed_origin(list, headers).is_some() {
        return Some(allow_preflight(headers));
    }
    let refusal = Problem::forbidden(format!(
        "The Origin {} is refused: it is not listed with --cors-origin.",
        quoted(&origin)
    ));
    Some(refusal.into_response())
}

pub fn mark_reply(list: &[CorsOrigin], listed: Option<HeaderValue>, headers: &mut HeaderMap) {
    if !list.is_empty() {
        headers.append(header::VARY, HeaderValue::from_static("origin"));
    }
    if let Some(origin) = listed {
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, EXPOSED_HEADERS);
    }
}

/// A listed origin may send any header, so that those of tracing libraries pass too.
fn allow_preflight(asked: &HeaderMap) -> Response {
    let mut headers = HeaderMap::from_iter([
        (header::ACCESS_CONTROL_ALLOW_METHODS, METHODS),
        (header::ACCESS_CONTROL_MAX_AGE, PREFLIGHT_LIFE_S),
        (header::VARY, header::ACCESS_CONTROL_REQUEST_HEADERS.into()),
    ]);
    for names in asked.get_all(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.append(header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
    }
    (StatusCode::NO_CONTENT, headers).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn origins_are_kept_as_browsers_write_them() {
        for (text, expected) in [
            ("HTTPS://App.example:443/", Some("https://app.example")),
            (" http://[::1]:3000", Some("http://[::1]:3000")),
            ("capacitor://localhost", Some("capacitor://localhost")),
            ("https://app.example/page", None),
            ("https://app.example?query", None),
            ("https://user@app.example", None),
            ("https://*.example", None),
            ("localhost:3000", None),
            ("null", None),
        ] {
            let expected = expected.map(|origin| CorsOrigin::Exactly(origin.to_owned()));
            assert_eq!(text.parse().ok(), expected, "{text}");
        }
    }
}
