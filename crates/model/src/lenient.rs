//! Ways to read JSON that Nakadi's clients rely on, for `deserialize_with`.

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

/// An optional integer, which may stand in quotes.
pub fn integer<'de, D: Deserializer<'de>, T: TryFrom<i64>>(
    input: D,
) -> Result<Option<T>, D::Error> {
    let wide = match Value::deserialize(input)? {
        Value::Null => return Ok(None),
        Value::String(text) => text.trim().parse().ok(),
        other => other.as_i64(),
    };
    let narrow = wide.and_then(|wide| T::try_from(wide).ok());
    narrow.map(Some).ok_or_else(|| {
        D::Error::custom(format!(
            "expected an integer of {} bits",
            size_of::<T>() * 8
        ))
    })
}

/// Tells an explicit `null`, `Some(None)`, from an absent member.
pub fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    input: D,
) -> Result<Option<Option<T>>, D::Error> {
    Option::deserialize(input).map(Some)
}

/// A switch in a query, in the spellings of several languages.
pub fn flag<'de, D: Deserializer<'de>>(input: D) -> Result<bool, D::Error> {
    match String::deserialize(input)?.to_ascii_lowercase().as_str() {
        "true" | "on" | "yes" | "1" => Ok(true),
        "false" | "off" | "no" | "0" => Ok(false),
        _ => Err(D::Error::custom("expected true or false")),
    }
}
