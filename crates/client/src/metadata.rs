//! Completes an event's `metadata`, and leaves all else byte for byte.

use std::collections::HashMap;

use rioni_model::timestamp::Timestamp;
use serde_json::{Value, json, value::RawValue};
use uuid::Uuid;

type Members<'a> = HashMap<String, &'a RawValue>;

/// Adds `eid` and `occurred_at`. `None` if nothing is missing, or if the event is so odd that the server
/// should be the one to say so.
pub fn fill_metadata(event: &str, now: Timestamp) -> Option<String> {
    add_missing(event, &required(now))
}

pub(crate) fn required(now: Timestamp) -> Vec<(&'static str, Value)> {
    vec![("eid", json!(Uuid::new_v4())), ("occurred_at", json!(now))]
}

pub(crate) fn add_missing(event: &str, wanted: &[(&str, Value)]) -> Option<String> {
    let members: Members = serde_json::from_str(event).ok()?;
    let Some(metadata) = members.get("metadata").map(|value| value.get()) else {
        let with_empty = insert(
            event,
            event.find('{')?,
            "\"metadata\":{}",
            members.is_empty(),
        );
        return add_missing(&with_empty, wanted);
    };
    let present: Members = serde_json::from_str(metadata).ok()?;
    let missing = wanted
        .iter()
        .filter(|(name, _)| !present.contains_key(*name));
    let added = Vec::from_iter(missing.map(|(name, value)| format!("\"{name}\":{value}")));
    let start = metadata.as_ptr().addr() - event.as_ptr().addr();
    (!added.is_empty()).then(|| insert(event, start, &added.join(","), present.is_empty()))
}

fn insert(text: &str, object_start: usize, members: &str, object_is_empty: bool) -> String {
    let (before, after) = text.split_at(object_start + 1);
    format!(
        "{before}{members}{}{after}",
        if object_is_empty { "" } else { "," }
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_missing_is_added() {
        let any_id = regex::Regex::new("[0-9a-f-]{36}").unwrap();
        for (event, expected) in [
            (
                "{}",
                Some(r#"{"metadata":{"eid":"ID","occurred_at":"NOW"}}"#),
            ),
            (
                r#"{"a":1.50}"#,
                Some(r#"{"metadata":{"eid":"ID","occurred_at":"NOW"},"a":1.50}"#),
            ),
            (
                r#"{"a":{"metadata":1}, "metadata": {"eid":"x"}}"#,
                Some(r#"{"a":{"metadata":1}, "metadata": {"occurred_at":"NOW","eid":"x"}}"#),
            ),
            (r#"{"metadata":{"eid":"x","occurred_at":"y"}}"#, None),
            (r#"{"metadata":null}"#, None),
        ] {
            let now = Timestamp::from_millis(0);
            let filled = fill_metadata(event, now)
                .map(|text| any_id.replace(&text, "ID").replace(&now.to_string(), "NOW"));
            assert_eq!(filled.as_deref(), expected);
        }
    }
}
