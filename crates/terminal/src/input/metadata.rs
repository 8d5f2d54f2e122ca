//! Trims an event's `metadata`, and leaves all else byte for byte.

use std::collections::HashMap;

use rioni_model::event_type::ENRICHED;
use serde_json::{Map, Value, value::RawValue};

type Members<'a> = HashMap<String, &'a RawValue>;

/// Takes out what a bus has added and will not take from a producer. `None` if the event has no `metadata`.
pub fn strip_enrichment(event: &str) -> Option<String> {
    let members: Members = serde_json::from_str(event).ok()?;
    let text = members.get("metadata")?.get();
    let mut metadata: Map<String, Value> = serde_json::from_str(text).ok()?;
    metadata.retain(|name, _| !ENRICHED.contains(&name.as_str()));
    let start = text.as_ptr().addr() - event.as_ptr().addr();
    Some(format!(
        "{}{}{}",
        &event[..start],
        Value::Object(metadata),
        &event[start + text.len()..]
    ))
}
