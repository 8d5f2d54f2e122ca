//! `Warning` headers: things that were accepted, but that their author should know.

use std::convert::Infallible;

use axum::{
    http::{HeaderMap, HeaderValue, header},
    response::{IntoResponseParts, ResponseParts},
};

/// Proxies refuse a reply whose head is above 4 KiB or so. A dry run shows every warning in full.
pub const MAX_WARNINGS: usize = 6;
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
    pub fn put_first(self, headers: &mut HeaderMap) {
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

fn header_safe(character: char) -> char {
    match character {
        '"' => '\'',
        ' '..='~' if character != '\\' => character,
        _ => '?',
    }
}
