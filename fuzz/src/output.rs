//! What must hold of an event in every form that a reader gets.

use rioni_model::{cursor::Position, name::EventTypeName};
use rioni_payload::cloud_events::{self, Origin};
use serde_json::{Value, value::RawValue};

/// `None` for what is no JSON, and for JSON that a `Value` cannot hold: too deep, with too large a
/// number, or with `serde_json`'s reserved key.
pub fn parsed(json: &[u8]) -> Option<Value> {
    let is_reserved = String::from_utf8_lossy(json).contains("::private::");
    serde_json::from_slice(json).ok().filter(|_| !is_reserved)
}

pub fn is_json_object(text: &[u8]) -> bool {
    serde_json::from_slice(text).is_ok_and(|it: &RawValue| it.get().starts_with('{'))
}

/// A stream's framing rests on this.
#[track_caller]
pub fn assert_one_line(event: &[u8]) {
    let has_break = event.iter().any(|byte| b"\r\n".contains(byte));
    let shown = event.escape_ascii();
    assert!(is_json_object(event) && !has_break, "{shown}");
}

pub fn with_origin<T>(use_it: impl FnOnce(&Origin) -> T) -> T {
    let event_type: EventTypeName = "shop.order".parse().unwrap();
    use_it(&Origin {
        event_type: &event_type,
        partition: 3,
        position: Position {
            timeline: 1,
            offset: 7,
        },
        appended_at_ms: 1_700_000_000_000,
        replay_of: None,
    })
}

/// Whatever an event holds, it makes a CloudEvent with the required attributes, in headers that HTTP allows.
pub fn assert_makes_cloud_events(event: &[u8]) {
    assert_one_line(&with_origin(|it| cloud_events::structured(event, it)));
    let (headers, _) = with_origin(|it| cloud_events::binary(event, it));
    for (name, value) in &headers {
        let is_token = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
        assert!(name.bytes().all(is_token), "{name:?}");
        let is_printable = |byte| matches!(byte, b' '..=b'~');
        assert!(value.bytes().all(is_printable), "{value:?}");
    }
    for required in ["ce-specversion", "ce-id", "ce-source", "ce-type"] {
        let is_it = |(name, value): &(String, String)| name == required && !value.is_empty();
        assert!(headers.iter().any(is_it), "{headers:?}");
    }
}
