//! Makes an event of a row. It only adds members, and leaves all else byte for byte.

use std::collections::HashMap;

use rioni_client::{BatchKind, views::EventType};
use rioni_model::{
    partitioning::murmur2_partition, timestamp::Timestamp, trace_context::TraceContext,
};
use serde_json::{Value, value::RawValue};

use super::rows::{MAX_ROW_BYTES, Row};

type Members<'a> = HashMap<String, &'a RawValue>;

/// What an event type needs filled in.
pub struct Envelope {
    has_metadata: bool,
    /// For the category `data`.
    data_type: Option<String>,
    is_compacted: bool,
    /// For the strategy `user_defined`.
    partition_count: Option<u32>,
}

impl Envelope {
    pub fn of(definition: &EventType) -> Self {
        let category = definition.category();
        let is_user_defined = definition.partition_strategy() == Some("user_defined");
        Self {
            has_metadata: category != Some("undefined"),
            data_type: (category == Some("data")).then(|| definition.name().to_owned()),
            is_compacted: definition.cleanup_policy().starts_with("compact"),
            partition_count: is_user_defined
                .then(|| definition.partition_count().unwrap_or(1) as u32),
        }
    }

    /// The error is the cause with which the row is set aside.
    pub fn event(&self, row: &Row, kind: BatchKind) -> Result<String, String> {
        let too_large = || format!("the row has more than {MAX_ROW_BYTES} bytes");
        let given = row.event.as_deref().ok_or_else(too_large)?.trim();
        let mut event = match (&row.data_op, &self.data_type) {
            (None, _) => given.to_owned(),
            (Some(op), Some(_)) => {
                format!(r#"{{"data_op":{},"data":{given}}}"#, Value::from(&**op))
            }
            (Some(_), None) => {
                return Err("data_op is only for an event type of the category data".to_owned());
            }
        };
        let present = members(&event, "the event")?;
        let time = (row.created_at).ok_or("created_at is not a time from the year 1 to 9999")?;
        let wanted = self.metadata(row, time, kind);
        let mut outer = Vec::new();
        let mut inner = None;
        match present.get("metadata").map(|it| it.get()) {
            _ if wanted.is_empty() => {}
            Some(metadata) => {
                let start = metadata.as_ptr().addr() - event.as_ptr().addr();
                inner = Some((start, missing(&members(metadata, "metadata")?, wanted)));
            }
            None => outer.push(("metadata", Value::from_iter(wanted))),
        }
        outer.extend((self.data_type.as_deref()).map(|name| ("data_type", name.into())));
        let outer = missing(&present, outer);
        for (start, added) in inner.into_iter().chain([(0, outer)]) {
            event.insert_str(start + 1, &added);
        }
        Ok(event)
    }

    fn metadata(&self, row: &Row, time: Timestamp, kind: BatchKind) -> Vec<(&'static str, Value)> {
        let mut wanted = Vec::new();
        if self.has_metadata && kind != BatchKind::Tombstones {
            wanted.push(("eid", row.eid.as_str().into()));
            wanted.push(("occurred_at", time.to_string().into()));
            let state = row.tracestate.as_deref().unwrap_or_default();
            let trace = (row.traceparent.as_deref()).and_then(|it| TraceContext::parse(it, state));
            wanted.extend(trace.map(|it| ("span_ctx", Value::from_iter(it.fields()))));
        }
        if let Some(key) = row.key.as_deref() {
            if self.is_compacted {
                wanted.push(("partition_compaction_key", key.into()));
            }
            if let Some(count) = self.partition_count {
                let partition = murmur2_partition(key.as_bytes(), count);
                wanted.push(("partition", partition.to_string().into()));
            }
        }
        wanted
    }
}

fn members<'a>(object: &'a str, what: &str) -> Result<Members<'a>, String> {
    serde_json::from_str(object).map_err(|_| format!("{what} is not a JSON object"))
}

/// The text to put after an object's opening brace.
fn missing(present: &Members, wanted: Vec<(&str, Value)>) -> String {
    let mut text: String = (wanted.iter())
        .filter(|(name, _)| !present.contains_key(*name))
        .map(|(name, value)| format!("\"{name}\":{value},"))
        .collect();
    if present.is_empty() {
        text.pop();
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_is_missing_is_added() {
        const FILLED: &str = r#""eid":"E","occurred_at":"1970-01-01T00:00:00.000Z""#;
        for (category, data_op, event, expected) in [
            ("undefined", None, r#" {"b":1.50} "#, r#"{"b":1.50}"#),
            ("business", None, "{ }", r#"{"metadata":{FILLED} }"#),
            (
                "business",
                None,
                r#"{"b":{"metadata":1}, "metadata": {}}"#,
                r#"{"b":{"metadata":1}, "metadata": {FILLED}}"#,
            ),
            (
                "business",
                None,
                r#"{"metadata":{"occurred_at":"x"}}"#,
                r#"{"metadata":{"eid":"E","occurred_at":"x"}}"#,
            ),
            (
                "data",
                Some("U"),
                r#"{"metadata":1}"#,
                r#"{"metadata":{FILLED},"data_type":"t","data_op":"U","data":{"metadata":1}}"#,
            ),
            (
                "data",
                None,
                r#"{"metadata":{},"data":{}}"#,
                r#"{"data_type":"t","metadata":{FILLED},"data":{}}"#,
            ),
            (
                "data",
                None,
                r#"{"data_type":"own"}"#,
                r#"{"metadata":{FILLED},"data_type":"own"}"#,
            ),
            (
                "undefined",
                None,
                "[{},{}]",
                "the event is not a JSON object",
            ),
            (
                "business",
                None,
                r#"{"metadata":null}"#,
                "metadata is not a JSON object",
            ),
            (
                "business",
                Some("C"),
                "{}",
                "data_op is only for an event type of the category data",
            ),
        ] {
            let json = json!({"name": "t", "category": category});
            let row = Row {
                id: 1,
                eid: "E".to_owned(),
                created_at: Some(Timestamp::from_millis(0)),
                event: Some(event.to_owned()),
                key: Some("k".to_owned()),
                data_op: data_op.map(str::to_owned),
                traceparent: Some("not one".to_owned()),
                tracestate: None,
            };
            let made = Envelope::of(&EventType { json }).event(&row, BatchKind::Json);
            assert_eq!(
                made.unwrap_or_else(|cause| cause),
                expected.replace("FILLED", FILLED)
            );
        }
    }
}
