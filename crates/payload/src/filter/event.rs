//! Reads an event's JSON into CEL values, skipping the members that the filter cannot reach.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::fmt;

use cel::common::types::{
    CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, CelUInt,
};
use cel::common::value::Val;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

#[derive(Debug)]
pub enum Wanted {
    All,
    /// Of an object, only these.
    Members(BTreeMap<String, Wanted>),
}

impl Wanted {
    pub fn nothing() -> Wanted {
        Wanted::Members(BTreeMap::new())
    }

    pub fn add(&mut self, mut path: impl Iterator<Item = String>) {
        let Wanted::Members(members) = self else {
            return;
        };
        match path.next() {
            Some(name) => members
                .entry(name)
                .or_insert_with(Wanted::nothing)
                .add(path),
            None => *self = Wanted::All,
        }
    }

    pub fn read<'v>(&self, json: &'v [u8]) -> Result<Box<dyn Val + 'v>, String> {
        let mut reader = serde_json::Deserializer::from_slice(json);
        let event = self.deserialize(&mut reader);
        // Every JSON type is accepted, so these are errors of syntax, which quote nothing.
        event
            .and_then(|event| reader.end().map(|()| event))
            .map_err(|error| format!("the event cannot be read as JSON: {error}"))
    }
}

#[derive(Deserialize)]
struct Name<'v>(#[serde(borrow)] Cow<'v, str>);

impl<'v> DeserializeSeed<'v> for &Wanted {
    type Value = Box<dyn Val + 'v>;

    fn deserialize<D: Deserializer<'v>>(self, reader: D) -> Result<Self::Value, D::Error> {
        reader.deserialize_any(self)
    }
}

impl<'v> Visitor<'v> for &Wanted {
    type Value = Box<dyn Val + 'v>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("any JSON value")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Box::new(CelNull))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Self::Value, E> {
        Ok(Box::new(CelBool::from(value)))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Self::Value, E> {
        Ok(Box::new(CelInt::from(value)))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Self::Value, E> {
        Ok(match i64::try_from(value) {
            Ok(value) => Box::new(CelInt::from(value)),
            Err(_) => Box::new(CelUInt::from(value)),
        })
    }

    fn visit_f64<E>(self, value: f64) -> Result<Self::Value, E> {
        Ok(Box::new(CelDouble::from(value)))
    }

    fn visit_borrowed_str<E>(self, value: &'v str) -> Result<Self::Value, E> {
        Ok(Box::new(CelString::from(value)))
    }

    fn visit_str<E>(self, value: &str) -> Result<Self::Value, E> {
        Ok(Box::new(CelString::from(value.to_owned())))
    }

    fn visit_seq<A: SeqAccess<'v>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let mut list = Vec::new();
        while let Some(item) = items.next_element_seed(&Wanted::All)? {
            list.push(item);
        }
        Ok(Box::new(CelList::from(list)))
    }

    fn visit_map<A: MapAccess<'v>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let mut map = HashMap::new();
        while let Some(Name(name)) = members.next_key()? {
            let wanted = match self {
                Wanted::All => Some(self),
                Wanted::Members(wanted) => wanted.get(name.as_ref()),
            };
            if let Some(wanted) = wanted {
                let key = CelMapKey::String(CelString::from(name));
                map.insert(key, members.next_value_seed(wanted)?);
            } else {
                members.next_value::<IgnoredAny>()?;
            }
        }
        Ok(Box::new(CelMap::from(map)))
    }
}
