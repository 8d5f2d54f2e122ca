//! Records that the bus did not write. Nothing in them is trusted.

use bytes::Bytes;
use rioni_model::{limits::BatchLimits, replica::Blob};
use serde_json::json;

use crate::batch::{BatchError, scan::ScannedBatch};

/// For a record's value, and for its JSON form. Kafka's own limit is 1 MiB by default.
pub const MAX_VALUE_BYTES: usize = 8 << 20;
/// Escapes can make a quoted value six times as long.
const MAX_QUOTED_BYTES: usize = 1 << 20;
const LIMITS: BatchLimits = BatchLimits {
    event_bytes: MAX_VALUE_BYTES,
    batch_bytes: MAX_VALUE_BYTES,
    batch_events: 1,
    nesting: 128,
};

/// A quick look at a value, which every event that the bus has stored as JSON passes.
#[inline]
pub fn looks_like_an_event(value: &[u8]) -> bool {
    matches!(value, [b'{', .., b'}']) && memchr::memchr2(b'\n', b'\r', value).is_none()
}

/// The value as an event: one JSON object, without white space between its tokens.
pub fn one_line(value: &Bytes) -> Result<Bytes, String> {
    const NO_OBJECT: &str = "the value is not one JSON object";
    if value.len() > MAX_VALUE_BYTES {
        return Err(too_large());
    }
    // .NET writes a byte order mark.
    let text = value
        .strip_prefix(b"\xEF\xBB\xBF")
        .unwrap_or(value)
        .trim_ascii();
    if !text.starts_with(b"{") {
        return Err(NO_OBJECT.to_owned());
    }
    let batch = ScannedBatch::without_tape(text, LIMITS).map_err(|refusal| match refusal {
        BatchError::Malformed(cause) => {
            format!(
                "{NO_OBJECT}: {}",
                cause.replacen("the event at index 0", "it", 1)
            )
        }
        _ => NO_OBJECT.to_owned(),
    })?;
    let event = batch
        .events()
        .find(|event| event.sent_bytes() == text.len());
    let line = event.ok_or(NO_OBJECT)?.text;
    Ok(match line.len() == text.len() {
        true => value.slice_ref(text),
        false => Bytes::copy_from_slice(line.as_bytes()),
    })
}

pub(crate) fn too_large() -> String {
    format!("the value is larger than the limit of {MAX_VALUE_BYTES} bytes")
}

/// The event that stands for a record which is none.
pub fn wrapped(value: &Bytes, cause: &str) -> Bytes {
    let mut record = json!({"cause": cause, "size": value.len()});
    if value.len() <= MAX_QUOTED_BYTES {
        record["value"] = json!(Blob(value.clone()));
    }
    json!({"invalid_record": record}).to_string().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_json_object_is_an_event() {
        let deep = format!("{}1{}", "{\"a\":".repeat(200), "}".repeat(200));
        for (value, line) in [
            (&b"{\"a\":1}"[..], Some("{\"a\":1}")),
            (b" {\r\n  \"a b\": [1, 2]\n}\n", Some("{\"a b\":[1,2]}")),
            (b"\xEF\xBB\xBF{\"a\":1.50}", Some("{\"a\":1.50}")),
            (b"", None),
            (b"[{\"a\":1}]", None),
            (b"7", None),
            (b"{\"a\":1}{\"a\":2}", None),
            (b"{\"a\":1},", None),
            (b"{\"a\":1}]}\n{\"cursor\":{}", None),
            (b"{\"a\":\"\n\"}", None),
            (b"{\"a\":\"\xFF\"}", None),
            (deep.as_bytes(), None),
        ] {
            let found = one_line(&Bytes::copy_from_slice(value)).ok();
            assert_eq!(
                found.as_deref(),
                line.map(str::as_bytes),
                "{}",
                value.escape_ascii()
            );
        }
    }
}
