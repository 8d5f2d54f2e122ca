//! Attributes as HTTP headers.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode, utf8_percent_encode};
use serde_json::Value;

use super::{HEADER_PREFIX, attributes::CONTENT_TYPE};

/// What the HTTP binding has percent-encoded, beside all that is not ASCII.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'%');

pub fn encode((name, value): (String, Value)) -> (String, String) {
    let text = match value {
        Value::String(text) => text,
        other => other.to_string(),
    };
    if name == CONTENT_TYPE {
        return ("content-type".to_owned(), as_sent(&text).trim().to_owned());
    }
    let encoded = utf8_percent_encode(&text, ESCAPED).to_string();
    (format!("{HEADER_PREFIX}{name}"), encoded)
}

/// The body is UTF-8, whatever the producer's was.
fn as_sent(media_type: &str) -> &str {
    let lower = media_type.to_ascii_lowercase();
    match media_type.split_once(';') {
        Some((essence, _)) if lower.contains("charset") && !lower.contains("utf-8") => essence,
        _ => media_type,
    }
}

/// `None` unless the value decodes to UTF-8. Older senders quote where newer ones percent-encode.
pub fn decode(value: &[u8]) -> Option<String> {
    let unquoted = match value {
        [b'"', inner @ .., b'"'] => {
            let mut is_escaped = false;
            let is_content = |byte: &u8| {
                is_escaped = !is_escaped && *byte == b'\\';
                !is_escaped
            };
            inner.iter().copied().filter(is_content).collect()
        }
        _ => value.to_vec(),
    };
    String::from_utf8(percent_decode(&unquoted).collect()).ok()
}
