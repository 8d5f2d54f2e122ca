//! YAML as the JSON that it stands for.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::UserMessageFormatter;

/// Only `true` and `false` are booleans, so that `enum: [NO, SE]` keeps its countries. An error quotes
/// no lines, since they may hold a webhook's credentials.
pub fn documents(text: &str) -> Result<Vec<Value>, String> {
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    let all = serde_saphyr::from_multiple_with_options(text, options);
    let all: Vec<Json> = all.map_err(|error| error.render_with_formatter(&UserMessageFormatter))?;
    Ok(all.into_iter().map(|json| json.0).collect())
}

/// A `Value` refuses an integer of more than 64 bits, which a reader of JSON takes as a double.
struct Json(Value);

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(JsonVisitor).map(Self)
    }
}

struct JsonVisitor;

macro_rules! visit {
    ($($method:ident($kind:ty) $(as $wider:ty)?,)+) => {$(
        fn $method<E>(self, value: $kind) -> Result<Value, E> {
            Ok(Value::from(value $(as $wider)?))
        }
    )+};
}

impl<'de> Visitor<'de> for JsonVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    visit! {
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str),
        visit_i128(i128) as f64,
        visit_u128(u128) as f64,
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(Json(item)) = input.next_element()? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let mut members = Map::new();
        while let Some((name, Json(value))) = input.next_entry()? {
            members.insert(name, value);
        }
        Ok(members.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn words_stay_words_and_any_integer_is_a_number() {
        assert_eq!(
            documents("enum: [NO, on, y, true, 1, null, 18446744073709552000]"),
            Ok(vec![
                json!({"enum": ["NO", "on", "y", true, 1, null, 1.8446744073709552e19]})
            ])
        );
    }
}
