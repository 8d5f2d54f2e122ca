//! The bus's vocabulary and its rules. Pure: no I/O and no clock.
//!
//! Part of the `rioni` program. Its items are not public API.

pub mod access;
mod annotations;
pub mod charset;
pub mod compatibility;
pub mod cursor;
pub mod draft;
pub mod errors;
pub mod event_type;
pub mod finding;
pub mod gateway;
pub mod id;
pub mod impact;
pub mod issued_token;
pub mod kpi;
pub mod lenient;
pub mod limits;
pub mod name;
pub mod partitioning;
pub mod precondition;
pub mod record;
pub mod record_headers;
pub mod renumbering;
pub mod replica;
pub mod rights;
pub mod schema_version;
pub mod source;
pub mod spelling;
pub mod storage;
pub mod subscription;
pub mod system_types;
mod text_enum;
pub mod timeline;
pub mod timestamp;
pub mod trace_context;
pub mod wording;

use sha2::{Digest, Sha256};

/// A user's text for a message: quoted, escaped, and cut so that it cannot flood a reply or a log.
pub fn quoted(text: &str) -> String {
    const MAX_CHARS: usize = 300;
    match text.char_indices().nth(MAX_CHARS) {
        Some((cut, _)) => format!("{:?}...", &text[..cut]),
        None => format!("{text:?}"),
    }
}

pub fn sha256_hex(text: &str) -> String {
    let hash = Sha256::digest(text);
    let digits = hash.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

/// The innermost cause, which is the one that says what happened.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
