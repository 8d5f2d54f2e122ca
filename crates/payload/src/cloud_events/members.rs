//! Walks one level of JSON. Values stay text, so numbers and the order of keys are untouched, and
//! no depth of nesting uses the stack.

use std::fmt;

use serde::{
    Deserializer as _,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::{Deserializer, value::RawValue};

/// Calls `each` with every key, still quoted, and its value. Fails unless the text is one object.
pub fn each_member<'a>(
    text: &'a str,
    each: impl FnMut(&'a RawValue, &'a RawValue),
) -> serde_json::Result<()> {
    let mut input = Deserializer::from_str(text);
    input.deserialize_map(MemberVisitor(each))?;
    input.end()
}

/// Calls `each` with every item. Fails unless the text is one array.
pub fn each_item<'a>(text: &'a str, each: impl FnMut(&'a RawValue)) -> serde_json::Result<()> {
    let mut input = Deserializer::from_str(text);
    input.deserialize_seq(ItemVisitor(each))?;
    input.end()
}

/// Whether a quoted key spells `name`, with or without escapes.
pub fn is_key(key: &RawValue, name: &str) -> bool {
    let quoted = key.get();
    if quoted.contains('\\') {
        serde_json::from_str::<String>(quoted).is_ok_and(|key| key == name)
    } else {
        quoted.trim_matches('"') == name
    }
}

struct MemberVisitor<F>(F);

impl<'a, F: FnMut(&'a RawValue, &'a RawValue)> Visitor<'a> for MemberVisitor<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut members: A) -> Result<(), A::Error> {
        while let Some((key, value)) = members.next_entry()? {
            self.0(key, value);
        }
        Ok(())
    }
}

struct ItemVisitor<F>(F);

impl<'a, F: FnMut(&'a RawValue)> Visitor<'a> for ItemVisitor<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON array")
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            self.0(item);
        }
        Ok(())
    }
}
