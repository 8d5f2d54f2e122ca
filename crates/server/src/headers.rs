//! Reads headers leniently: bytes that are not UTF-8 are replaced, and not refused.

use std::borrow::Cow;

use axum::http::header::{AsHeaderName, CONTENT_TYPE, HeaderMap};

/// What curl sends when it is told no content type.
pub const CURL_DEFAULT: &str = "application/x-www-form-urlencoded";

/// The first value.
pub fn text(headers: &HeaderMap, name: impl AsHeaderName) -> Option<Cow<'_, str>> {
    texts(headers, name).next()
}

pub fn texts(headers: &HeaderMap, name: impl AsHeaderName) -> impl Iterator<Item = Cow<'_, str>> {
    (headers.get_all(name).into_iter()).map(|value| String::from_utf8_lossy(value.as_bytes()))
}

/// The entries of a list such as `Accept`. A value that is not ASCII counts as one empty entry.
pub fn entries(headers: &HeaderMap, name: impl AsHeaderName) -> impl Iterator<Item = &str> {
    let values = headers.get_all(name).into_iter();
    values.flat_map(|value| value.to_str().unwrap_or_default().split(','))
}

pub fn without_parameters(entry: &str) -> &str {
    entry.split(';').next().unwrap_or_default().trim()
}

/// The content type in lower case and without parameters; empty if there is none.
pub fn media_type(headers: &HeaderMap) -> String {
    without_parameters(&text(headers, CONTENT_TYPE).unwrap_or_default()).to_ascii_lowercase()
}
