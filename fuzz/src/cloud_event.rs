//! The input is a body of CloudEvents. In the binary mode, headers as `name:value` come before it,
//! each with a tab after it. The whole conversion judges the shortcut for usual events.

use rioni_model::timestamp::Timestamp;
use rioni_payload::{
    batch::{check_syntax, scan::ScannedBatch},
    cloud_events::{self, Form, HEADER_PREFIX, KEPT, to_batch, usual_batch},
};
use serde_json::{Value, value::RawValue};

use super::{
    output::{assert_makes_cloud_events, parsed, with_origin},
    publishing::{LIMITS, NOW},
};

const MAX_KEPT: usize = 64;

pub fn run(input: &[u8]) -> bool {
    is_usual(input);
    // Any event can be read as a CloudEvent, whatever it claims in its `metadata`.
    assert_makes_cloud_events(input);
    let mut parts = Vec::from_iter(input.split(|byte| *byte == b'\t'));
    let body = parts.pop().unwrap_or_default();
    let headers = parts.into_iter().filter_map(|header| {
        let (name, value) = header.split_at(header.iter().position(|byte| *byte == b':')?);
        Some((String::from_utf8_lossy(name).into(), value[1..].to_vec()))
    });
    check(&Form::Structured, input) | check(&Form::Batch, input) | check(&binary(headers), body)
}

fn binary(all: impl Iterator<Item = (String, Vec<u8>)>) -> Form {
    let (mut headers, mut content_type) = (Vec::new(), None);
    for (name, value) in all {
        match name.strip_prefix(HEADER_PREFIX) {
            Some(name) => headers.push((name.to_owned(), value)),
            None => content_type = String::from_utf8(value).ok(),
        }
    }
    Form::Binary {
        headers,
        content_type,
    }
}

fn converted(form: &Form, body: &[u8]) -> Result<String, cloud_events::CloudEventError> {
    to_batch(
        form,
        body,
        Timestamp::parse(NOW).unwrap(),
        LIMITS.batch_bytes,
    )
}

/// An accepted event, read in either mode and published again, is the same event.
fn check(form: &Form, body: &[u8]) -> bool {
    let Ok(batch) = converted(form, body) else {
        return false;
    };
    let events: Vec<&RawValue> = serde_json::from_str(&batch).unwrap();
    assert!(events.len() == 1 || matches!(form, Form::Batch));
    if check_syntax(batch.as_bytes(), LIMITS).is_err() {
        return false;
    }
    for event in stored(&batch) {
        let event = event.as_bytes();
        assert_makes_cloud_events(event);
        let Some(original) = parsed(event).map(essence) else {
            return false;
        };
        // Reading adds `datacontenttype`, for which there may be no room.
        if original["metadata"][KEPT].as_object().unwrap().len() >= MAX_KEPT {
            continue;
        }
        let (headers, data) = with_origin(|origin| cloud_events::binary(event, origin));
        let headers = headers
            .into_iter()
            .map(|(name, value)| (name, value.into_bytes()));
        let structured = with_origin(|origin| cloud_events::structured(event, origin));
        for (form, body) in [(binary(headers), data), (Form::Structured, structured)] {
            let again = converted(&form, &body).unwrap();
            let again = parsed(&again.as_bytes()[1..again.len() - 1]).map(essence);
            assert_eq!(again.as_ref(), Some(&original), "{form:?}");
        }
    }
    true
}

/// Leaves out what reading adds, and what a mode cannot tell apart: headers have no types, and in
/// the structured mode data that is `null` is absent.
fn essence(mut event: Value) -> Value {
    let metadata = event["metadata"].as_object_mut().unwrap();
    metadata.remove("partition");
    let kept = metadata[KEPT].as_object_mut().unwrap();
    kept.remove("datacontenttype");
    for value in kept.values_mut().filter(|value| !value.is_string()) {
        *value = value.to_string().into();
    }
    if event["metadata"][KEPT]["rionidata"] == "value" && event["value"].is_null() {
        event["metadata"][KEPT]["rionidata"] = "absent".into();
        event.as_object_mut().unwrap().remove("value");
    }
    event
}

fn is_usual(body: &[u8]) -> bool {
    let now = Timestamp::parse(NOW).unwrap();
    let is_usual_in = |form: &Form| {
        let Some(quick) = usual_batch(form, body, now, LIMITS) else {
            return false;
        };
        assert_eq!(check_syntax(body, LIMITS), Ok(()));
        assert_eq!(stored(&quick), stored(&converted(form, body).unwrap()));
        true
    };
    is_usual_in(&Form::Structured) | is_usual_in(&Form::Batch)
}

/// Each event's bytes, without white space.
fn stored(batch: &str) -> Vec<String> {
    let batch = ScannedBatch::scan(batch.as_bytes(), LIMITS).unwrap();
    batch.events().map(|event| event.text.to_owned()).collect()
}

#[test]
fn a_usual_event_with_one_thing_changed_is_converted_alike_or_left_alone() {
    const NAMES: &str = r"specversion id source type time subject dataschema datacontenttype data
        data_base64 traceparent tracestate partitionkey rioniflowid rionix own Own \u0069d";
    const VALUES: &str = r#"null 1 true "" "1.0" "0.3" "x" "a\"b" "\u0041" "é" "%" "text/plain" "a/b+json"
        "2024-05-06T09:08:07Z" "5d1c3a80-7b52-4f0e-8c69-2e4b9a7d1f03" [] {} {"a":[1]} {"metadata":1}
        {"m\u0065tadata":1} {"_metadata":1}"#;
    let base = [
        ("specversion", "\"1.0\""),
        ("id", "\"7\""),
        ("source", "\"/s\""),
        ("type", "\"t\""),
        ("data", "{ \"n\" : 1 }"),
    ];
    let mut usual = 0;
    for name in NAMES.split_whitespace() {
        for value in VALUES.split_whitespace().map(Some).chain([None]) {
            let others = base.into_iter().filter(|(other, _)| *other != name);
            let all = value.map(|value| (name, value)).into_iter().chain(others);
            let members = Vec::from_iter(all.map(|(name, value)| format!("\"{name}\": {value}")));
            let event = format!("{{{}}}", members.join(", "));
            usual += usize::from(is_usual(event.as_bytes()));
            assert_eq!(
                is_usual(format!(" [ {event} ,{event}]\n").as_bytes()),
                is_usual(event.as_bytes())
            );
            for lenient in [
                format!("[{event}{event}]"),
                format!("[{event},]"),
                format!("{event},"),
            ] {
                assert!(!is_usual(lenient.as_bytes()), "{lenient}");
            }
        }
    }
    assert!(usual > 50, "{usual}");
}
