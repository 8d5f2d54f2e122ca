//! The names of attributes, and the rules for their values.

use rioni_model::{
    quoted,
    timestamp::Timestamp,
    trace_context::{TRACEPARENT, TRACESTATE},
};
use serde_json::{Map, Value};

pub type Attributes = Map<String, Value>;

pub const SPEC_VERSION: &str = "1.0";
pub const REQUIRED: [&str; 3] = ["id", "source", "type"];
pub const CONTENT_TYPE: &str = "datacontenttype";
pub const TRACE: [&str; 2] = [TRACEPARENT, TRACESTATE];

/// The bus's extensions share a prefix, so that none is mistaken for a producer's own.
pub const OWN_PREFIX: &str = "rioni";
pub const EID: &str = "rionieid";
pub const EVENT_TYPE: &str = "rionieventtype";
pub const OFFSET: &str = "rionioffset";
pub const PARENT_EIDS: &str = "rioniparenteids";
pub const PARTITION: &str = "rionipartition";
pub const SPAN_CTX: &str = "rionispanctx";
/// Members of `metadata` that a producer may set, each with its extension.
pub const CHOSEN: [(&str, &str); 3] = [
    ("flow_id", "rioniflowid"),
    ("partition", PARTITION),
    ("partition_compaction_key", "rionicompactionkey"),
];
/// Members of `metadata` that the bus sets, each with its extension.
pub const ADDED: [(&str, &str); 4] = [
    ("event_type", EVENT_TYPE),
    ("published_by", "rionipublishedby"),
    ("received_at", "rionireceivedat"),
    ("version", "rionischemaversion"),
];

/// With the bus's own, they stay below the 100 headers that common servers take.
pub const MAX_KEPT: usize = 64;
const MAX_NAME_BYTES: usize = 64;
const ANY_SCALAR: &str = "a string, a boolean or an integer of 32 bits";

/// Whether the attribute's place is `metadata.cloudevent`.
pub fn is_kept(name: &str) -> bool {
    !name.starts_with(OWN_PREFIX)
        && !TRACE.contains(&name)
        && !["specversion", "time", "data"].contains(&name)
}

pub fn check(name: &str, value: &Value) -> Result<(), String> {
    if !is_name(name) {
        return Err(format!(
            "{} is not the name of an attribute: use 1 to {MAX_NAME_BYTES} of a-z and 0-9",
            quoted(name)
        ));
    }
    let (holds_for_text, expected) = rule(name);
    let is_scalar = value.is_boolean() || value.as_i64().is_some_and(|n| i32::try_from(n).is_ok());
    if value.as_str().is_some_and(holds_for_text) || (is_scalar && expected == ANY_SCALAR) {
        Ok(())
    } else {
        Err(format!("the attribute \"{name}\" must be {expected}"))
    }
}

/// Whether [`check`] passes a string.
pub fn is_valid_text(name: &str, text: &str) -> bool {
    is_name(name) && rule(name).0(text)
}

fn is_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    (1..=MAX_NAME_BYTES).contains(&name.len()) && name.bytes().all(is_allowed)
}

/// Which strings an attribute takes, and all that it takes in words.
fn rule(name: &str) -> (fn(&str) -> bool, &'static str) {
    match name {
        "id" | "source" | "type" | "subject" | "dataschema" | "partitionkey" => {
            (|text| !text.is_empty(), "a string that is not empty")
        }
        "time" => (is_time, "a time in RFC 3339, such as 2024-03-15T09:41:27Z"),
        CONTENT_TYPE => (
            is_media_type,
            "a media type other than that of a CloudEvent",
        ),
        _ if !is_kept(name) => (|_| true, "a string"),
        _ => (|_| true, ANY_SCALAR),
    }
}

pub fn is_uri_reference(text: &str) -> bool {
    fluent_uri::UriRef::parse(text).is_ok()
}

/// The parser also takes a space for the `T`, and a minus sign that is not ASCII.
pub fn is_time(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_graphic()) && Timestamp::parse(text).is_some()
}

/// Whether it can stand in a header as it is.
fn is_media_type(text: &str) -> bool {
    let essence = essence(text);
    text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && essence.contains('/')
        // A receiver would take the data for the whole event.
        && !essence.starts_with("application/cloudevents")
}

pub fn is_json(media_type: &str) -> bool {
    let essence = essence(media_type);
    essence.ends_with("/json") || essence.ends_with("+json")
}

fn essence(media_type: &str) -> String {
    let essence = media_type.split(';').next().unwrap_or_default();
    essence.trim().to_ascii_lowercase()
}

pub fn too_many() -> String {
    format!("it has more than the limit of {MAX_KEPT} attributes")
}
