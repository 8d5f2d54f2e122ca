//! `Warning` headers: things that were accepted, but that their author should know.

use std::convert::Infallible;

use axum::{
    http::{HeaderValue, header},
    response::{IntoResponseParts, ResponseParts},
};

/// Proxies refuse a reply whose head is above 4 KiB or so. A dry run shows every warning in full.
const MAX_WARNINGS: usize = 6;
const MAX_CHARS: usize = 400;

pub struct Warnings(pub Vec<String>);

impl IntoResponseParts for Warnings {
    type Error = Infallible;

    fn into_response_parts(self, mut parts: ResponseParts) -> Result<ResponseParts, Infallible> {
        for warning in self.0.iter().take(MAX_WARNINGS) {
            let text: String = warning.chars().take(MAX_CHARS).map(header_safe).collect();
            if let Ok(value) = HeaderValue::try_from(format!("299 rioni \"{text}\"")) {
                parts.headers_mut().append(header::WARNING, value);
            }
        }
        Ok(parts)
    }
}

fn header_safe(character: char) -> char {
    match character {
        '"' => '\'',
        ' '..='~' if character != '\\' => character,
        _ => '?',
    }
}
