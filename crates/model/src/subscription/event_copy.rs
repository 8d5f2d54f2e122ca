//! The copy of an event that the store keeps, for a window or in a dead letter.

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde_json::value::{RawValue, to_raw_value};

/// About how much of such copies is read or written at a time.
pub const BATCH_BYTES: usize = 1 << 20;
/// Of one insert. Its rows travel as JSON, which SQLite copies several times, so a larger row goes
/// alone, with its texts beside the JSON.
pub const INSERT_BYTES: usize = 128 << 10;

/// At least one part is there.
pub struct EventCopy {
    /// Absent for a binary format, which is converted on its way out.
    pub json: Option<Box<RawValue>>,
    /// The record's value in base64, unless `json` is exactly that.
    pub original: Option<String>,
}

impl EventCopy {
    pub fn of(value: &[u8], is_binary: bool) -> Self {
        let json = (!is_binary)
            .then(|| serde_json::from_slice(value).unwrap_or_else(|_| as_string(value)));
        let is_exact = (json.as_ref()).is_some_and(|json| json.get().as_bytes() == value);
        let original = (!is_exact).then(|| BASE64_STANDARD.encode(value));
        Self { json, original }
    }
}

/// The value as a queue or a webhook delivers it.
pub fn as_json(value: &Bytes) -> Bytes {
    match serde_json::from_slice::<&RawValue>(value) {
        Ok(json) => value.slice_ref(json.get().as_bytes()),
        Err(_) => Box::<str>::from(as_string(value)).into_string().into(),
    }
}

/// Only a foreign producer can write what is no JSON to a topic. As a string, it can still be rejected.
fn as_string(value: &[u8]) -> Box<RawValue> {
    to_raw_value(&String::from_utf8_lossy(value)).expect("a string is JSON")
}

/// Splits items into runs of at most `most_bytes`. A larger item is a run of its own.
pub fn batches<T>(
    mut items: &[T],
    most_bytes: usize,
    size: impl Fn(&T) -> usize,
) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let fitting = items.iter().take_while(|item| {
            bytes += size(item);
            bytes <= most_bytes
        });
        let (batch, rest) = items.split_at_checked(fitting.count().max(1))?;
        items = rest;
        Some(batch)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_its_json_does_not_repeat_is_kept_beside_it() {
        for (value, is_binary, json, original) in [
            (&b"{\"n\": 1.0}"[..], false, Some("{\"n\": 1.0}"), None),
            (b"{}\n", false, Some("{}"), Some("e30K")),
            (b"a\xff", false, Some("\"a\u{fffd}\""), Some("Yf8=")),
            (b"\xc3\x01", true, None, Some("wwE=")),
        ] {
            let kept = EventCopy::of(value, is_binary);
            assert_eq!(kept.json.as_deref().map(RawValue::get), json);
            assert_eq!(kept.original.as_deref(), original);
        }
    }

    #[test]
    fn batches_keep_to_their_size_and_leave_nothing_out() {
        for (sizes, expected) in [
            (vec![], vec![]),
            (vec![4, 6, 1], vec![vec![4, 6], vec![1]]),
            (vec![1, 99, 1, 1], vec![vec![1], vec![99], vec![1, 1]]),
        ] {
            let found = batches(&sizes, 10, |size| *size).map(<[usize]>::to_vec);
            assert_eq!(Vec::from_iter(found), expected);
        }
    }
}
