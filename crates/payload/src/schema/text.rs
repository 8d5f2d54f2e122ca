//! Reads a schema's text, more strictly than `serde_json::Value` does.

use std::fmt;

use rioni_model::quoted;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::SchemaError;
use crate::RESERVED_KEY;

/// Open arrays and objects. Leaves room for the envelope within the 128 that JSON readers allow.
pub const MAX_NESTING: usize = 120;

pub fn parse(text: &str) -> Result<Value, SchemaError> {
    let value = parse_value(text)?;
    if value.is_object() {
        Ok(value)
    } else {
        Err(SchemaError("the schema must be a JSON object".into()))
    }
}

pub fn parse_value(text: &str) -> Result<Value, SchemaError> {
    let mut input =
        serde_json::Deserializer::from_str(text.strip_prefix('\u{feff}').unwrap_or(text));
    Strict { depth: 0 }
        .deserialize(&mut input)
        .and_then(|value| input.end().map(|()| value))
        .map_err(|error| SchemaError(format!("the schema is not valid JSON: {error}")))
}

#[derive(Clone, Copy)]
struct Strict {
    depth: usize,
}

impl Strict {
    fn inside<E: Error>(self) -> Result<Self, E> {
        if self.depth == MAX_NESTING {
            return Err(E::custom(format!(
                "nesting is deeper than {MAX_NESTING} levels"
            )));
        }
        Ok(Self {
            depth: self.depth + 1,
        })
    }
}

impl<'de> DeserializeSeed<'de> for Strict {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Strict {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let inside = self.inside()?;
        let mut items = Vec::new();
        while let Some(item) = input.next_element_seed(inside)? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let inside = self.inside()?;
        let mut members = Map::new();
        while let Some(key) = input.next_key::<String>()? {
            if key == RESERVED_KEY {
                let cause = format!("the key {} is reserved", quoted(&key));
                return Err(Error::custom(cause));
            }
            if members.contains_key(&key) {
                return Err(Error::custom(format!("duplicate key {}", quoted(&key))));
            }
            members.insert(key, input.next_value_seed(inside)?);
        }
        Ok(members.into())
    }
}

/// A text that is equal for values that differ only in the order of their members.
pub fn canonical(value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    value.to_string()
}
