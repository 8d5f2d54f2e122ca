//! The input is a body of CloudEvents. The whole conversion judges the shortcut for usual events.

use rioni_model::timestamp::Timestamp;
use rioni_payload::{
    batch::{check_syntax, scan::ScannedBatch},
    cloud_events::{Form, to_batch, usual_batch},
};

use super::publishing::{LIMITS, NOW};

pub fn run(body: &[u8]) -> bool {
    let now = Timestamp::parse(NOW).unwrap();
    let is_usual = |form: &Form| {
        let whole = to_batch(form, body, now, LIMITS.batch_bytes);
        let Some(quick) = usual_batch(form, body, now, LIMITS) else {
            return false;
        };
        assert_eq!(check_syntax(body, LIMITS), Ok(()));
        assert_eq!(stored(&quick), stored(&whole.unwrap()));
        true
    };
    is_usual(&Form::Structured) | is_usual(&Form::Batch)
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
            usual += usize::from(run(event.as_bytes()));
            assert_eq!(
                run(format!(" [ {event} ,{event}]\n").as_bytes()),
                run(event.as_bytes())
            );
            for lenient in [
                format!("[{event}{event}]"),
                format!("[{event},]"),
                format!("{event},"),
            ] {
                assert!(!run(lenient.as_bytes()), "{lenient}");
            }
        }
    }
    assert!(usual > 50, "{usual}");
}
