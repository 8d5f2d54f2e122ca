//! The input is a request's body. `serde_json` judges the server's splitter and splicer, and the
//! command line's splitter.

#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use rioni_model::{record::NewRecord, trace_context::TraceContext};
use rioni_payload::{
    batch::{BatchError, check_syntax},
    splitter::{Event, SplitError, Splitter},
};
use serde_json::{Value, json};

use super::publishing::{FLOW_ID, LIMITS, NOW, OpenType};

static PLAIN: LazyLock<OpenType> = LazyLock::new(|| OpenType::new("undefined"));
static BUSINESS: LazyLock<OpenType> = LazyLock::new(|| OpenType::new("business"));

const TRACEPARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01";
/// Why the server refuses some of what is JSON.
const STRICTER: [&str; 4] = ["duplicate key", "64 bits", "is reserved", "nesting"];

pub fn run(body: &[u8]) -> bool {
    let reference = plain_parse(body);
    let split = split(body, body.len().max(1));
    assert_eq!(split, self::split(body, 3), "the reads' size matters");

    let records = match PLAIN.publish(&PLAIN.definition, None, body) {
        Ok(prepared) => prepared.records,
        Err(BatchError::Malformed(why)) => {
            let is_stricter = STRICTER.iter().any(|cause| why.contains(cause));
            assert!(reference.is_none() || is_stricter, "JSON is refused: {why}");
            assert_eq!(check_syntax(body, LIMITS), Err(BatchError::Malformed(why)));
            return false;
        }
        Err(other) => panic!("a type that admits everything gives {other:?}"),
    };
    let events = reference.expect("what is not JSON is accepted");
    assert_eq!(records.iter().map(stored).collect::<Vec<_>>(), events);
    let parse = |event: &Event| serde_json::from_str::<Value>(&event.text).unwrap();
    assert_eq!(split.0.iter().map(parse).collect::<Vec<_>>(), events);
    assert_eq!(split.1, Ok(()));

    let trace = TraceContext::parse(TRACEPARENT, "").filter(|_| body.len().is_multiple_of(2));
    let Ok(prepared) = BUSINESS.publish(&BUSINESS.definition, trace.as_ref(), body) else {
        return false;
    };
    assert_eq!(prepared.records.len(), events.len());
    let items = prepared.report.items(&[]);
    for ((record, item), event) in prepared.records.iter().zip(items).zip(events) {
        assert_eq!(event["metadata"]["eid"], item.eid);
        let expected = enriched(event, record.partition, trace.is_some());
        assert_eq!(stored(record), expected);
    }
    true
}

/// The events of a body, with the server's leniency about commas between them.
fn plain_parse(body: &[u8]) -> Option<Vec<Value>> {
    const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];
    let body = str::from_utf8(body).ok()?.trim_matches(SPACE);
    let mut rest = match body.strip_prefix('[') {
        Some(inner) => inner.strip_suffix(']')?,
        None => body.starts_with('{').then_some(body)?,
    };
    let mut events = Vec::new();
    loop {
        rest = rest.trim_start_matches(|next| next == ',' || SPACE.contains(&next));
        let mut stream = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
        let Some(event) = stream.next() else {
            return Some(events);
        };
        events.push(event.ok().filter(Value::is_object)?);
        rest = &rest[stream.byte_offset()..];
    }
}

fn split(input: &[u8], read_bytes: usize) -> (Vec<Event>, Result<(), SplitError>) {
    let mut splitter = Splitter::default();
    let mut events = Vec::new();
    let mut reads = input.chunks(read_bytes);
    let fed = reads.try_for_each(|read| splitter.feed(read, &mut events));
    (events, fed.and_then(|()| splitter.finish()))
}

fn stored(record: &NewRecord) -> Value {
    let text = record.value.as_ref().unwrap();
    assert!(!text.contains(&b'\n'), "a stream's line would break");
    // A parse would not show a member that was spliced in twice.
    assert_eq!(check_syntax(text, LIMITS), Ok(()));
    serde_json::from_slice(text).unwrap()
}

fn enriched(mut event: Value, partition: u32, is_traced: bool) -> Value {
    let metadata = &mut event["metadata"];
    if metadata["flow_id"].as_str().is_none_or(str::is_empty) {
        metadata["flow_id"] = json!(FLOW_ID);
    }
    if is_traced && metadata.get("span_ctx").is_none() {
        metadata["span_ctx"] = json!({"traceparent": TRACEPARENT});
    }
    metadata["event_type"] = json!("shop.order");
    metadata["partition"] = json!(partition.to_string());
    metadata["published_by"] = json!("till-4");
    metadata["received_at"] = json!(NOW);
    metadata["version"] = json!("1.2.0");
    event
}
