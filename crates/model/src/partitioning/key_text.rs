//! The text that stands for a JSON value in a key: what Nakadi's Java would print for it.

use serde_json::{Map, Number, Value};

use super::{java_double::java_double, java_hash};

/// The text that is hashed for a key's value.
pub fn key_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) => number_text(number),
        _ => nested_text(value),
    }
}

fn number_text(number: &Number) -> String {
    match number.as_f64() {
        Some(double) if number.is_f64() => java_double(double),
        _ => number.to_string(),
    }
}

/// Compact JSON in the manner of the `org.json` library.
fn nested_text(value: &Value) -> String {
    match value {
        Value::Null | Value::Bool(_) => value.to_string(),
        Value::Number(number) => {
            let text = number_text(number);
            text.strip_suffix(".0").unwrap_or(&text).to_owned()
        }
        Value::String(text) => string_literal(text),
        Value::Array(items) => {
            let items: Vec<String> = items.iter().map(nested_text).collect();
            format!("[{}]", items.join(","))
        }
        Value::Object(members) => {
            let members: Vec<String> = in_hash_map_order(members)
                .map(|(name, value)| format!("{}:{}", string_literal(name), nested_text(value)))
                .collect();
            format!("{{{}}}", members.join(","))
        }
    }
}

/// The order of Java's `HashMap`, unless more than eight names share a bucket.
fn in_hash_map_order(members: &Map<String, Value>) -> impl Iterator<Item = (&String, &Value)> {
    let buckets = (members.len() * 4).div_ceil(3).next_power_of_two().max(16);
    let mut members: Vec<_> = members.iter().collect();
    members.sort_by_cached_key(|(name, _)| {
        let hash = java_hash(name).cast_unsigned();
        (hash ^ (hash >> 16)) as usize % buckets
    });
    members.into_iter()
}

fn string_literal(text: &str) -> String {
    let mut literal = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => literal.extend(['\\', character]),
            '/' if literal.ends_with('<') => literal.push_str("\\/"),
            '\u{8}' => literal.push_str("\\b"),
            '\t' => literal.push_str("\\t"),
            '\n' => literal.push_str("\\n"),
            '\u{c}' => literal.push_str("\\f"),
            '\r' => literal.push_str("\\r"),
            '\0'..' ' | '\u{80}'..'\u{a0}' | '\u{2000}'..'\u{2100}' => {
                literal.push_str(&format!("\\u{:04x}", u32::from(character)));
            }
            _ => literal.push(character),
        }
    }
    literal + "\""
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_read_as_java_prints_them() {
        for (json, text) in [
            (r#""a\"\u00e4""#, "a\"ä"),
            ("-250", "-250"),
            ("18446744073709551615", "18446744073709551615"),
            ("2.500", "2.5"),
            ("3E3", "3000.0"),
            ("-0", "-0.0"),
            ("0.1234567890123456789", "0.12345678901234568"),
            ("false", "false"),
            ("null", "null"),
            ("[30.0, 30, 3e9, [true]]", "[30,30,3.0E9,[true]]"),
            (
                r#"["</b>/", "€\n\u0001é"]"#,
                r#"["<\/b>/","\u20ac\n\u0001é"]"#,
            ),
            (
                r#"{"c":1, "q":2, "a":3, "p":{}}"#,
                r#"{"p":{},"q":2,"a":3,"c":1}"#,
            ),
        ] {
            assert_eq!(key_text(&serde_json::from_str(json).unwrap()), text);
        }
    }
}
