//! A record on its way from one log to another.

use std::fmt;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser::SerializeMap};
use utoipa::ToSchema;

use super::{
    cursor::{Offset, Position},
    record_headers::ORIGIN,
};

/// Bytes as JSON: a string if they are UTF-8, else `{"base64": "..."}`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blob(pub Bytes);

/// A record of a log. Its key, value and header values are strings, or `{"base64": "..."}` if they are not UTF-8.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = LogRecord)]
pub struct Record {
    #[serde(with = "as_text")]
    #[schema(value_type = String, example = "001-0001-000000000000000004")]
    pub offset: Position,
    /// When it was appended, in milliseconds since the epoch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_ms: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Value)]
    pub key: Option<Blob>,
    /// Absent in a tombstone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Value)]
    pub value: Option<Blob>,
    /// Pairs of a name and a value.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<Vec<Value>>)]
    pub headers: Vec<(String, Option<Blob>)>,
    /// It stands for a record that is not to be stored, and only moves the position.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub omitted: bool,
}

/// The next records of one source partition.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct ReplicaBatch {
    /// Names the source. Each source has its own position in each partition.
    pub source: String,
    pub partition: u32,
    /// In the order of their offsets.
    pub records: Vec<Record>,
}

/// A [`ReplicaBatch`] that is only counted, since tiny records take many times their size once parsed.
#[derive(Deserialize)]
#[serde(expecting = "a batch of records")]
pub struct ReplicaBatchSize {
    pub records: Counts,
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub records: usize,
    pub headers: usize,
}

impl Counts {
    /// What the parsed records take beside their content, in lists that double as they grow.
    pub fn overhead_bytes(self) -> usize {
        2 * self.records * size_of::<Record>()
            + 4 * self.headers * size_of::<(String, Option<Blob>)>()
    }
}

/// What a caller needs to know before it replicates.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Abilities {
    pub may_replicate: bool,
    pub max_batch_bytes: usize,
    pub max_batch_events: usize,
}

/// What became of a replicated batch.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Replicated {
    /// How many of its first records the event type had already.
    pub known: usize,
}

impl Record {
    /// With what it costs to hold and send even an empty one.
    pub fn size_bytes(&self) -> usize {
        const OVERHEAD_BYTES: usize = 128;
        let values = self.headers.iter().map(|(_, value)| value);
        let blobs = [&self.key, &self.value].into_iter().chain(values).flatten();
        let names: usize = self.headers.iter().map(|(name, _)| name.len()).sum();
        OVERHEAD_BYTES + names + blobs.map(|blob| blob.0.len()).sum::<usize>()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let (_, value) = self.headers.iter().find(|(found, _)| found == name)?;
        str::from_utf8(&value.as_ref()?.0).ok()
    }

    pub fn has_been_in(&self, log: &str) -> bool {
        (self.header(ORIGIN)).is_some_and(|path| path.split(',').any(|stop| stop == log))
    }

    pub fn note_origin(&mut self, log: &str) {
        let path = match self.header(ORIGIN) {
            Some(path) => format!("{path},{log}"),
            None => log.to_owned(),
        };
        self.headers.retain(|(name, _)| name != ORIGIN);
        self.headers
            .push((ORIGIN.to_owned(), Some(Blob(path.into()))));
    }

    pub fn omitted_at(offset: Position) -> Self {
        Self {
            offset,
            time_ms: None,
            key: None,
            value: None,
            headers: Vec::new(),
            omitted: true,
        }
    }
}

/// The position that an offset names, unless it is a word or a time.
pub fn position(offset: &str) -> Option<Position> {
    match offset.parse() {
        Ok(Offset::At(position)) => Some(position),
        // Nakadi's oldest event types have no timeline.
        Ok(Offset::Bare(offset)) => Some(Position {
            timeline: 0,
            offset,
        }),
        _ => None,
    }
}

mod as_text {
    use super::*;

    pub fn serialize<S: Serializer>(position: &Position, output: S) -> Result<S::Ok, S::Error> {
        output.collect_str(position)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Position, D::Error> {
        position(&String::deserialize(input)?).ok_or_else(|| {
            de::Error::custom("expected an offset such as 001-0001-000000000000000004")
        })
    }
}

impl Serialize for Blob {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        if let Ok(text) = str::from_utf8(&self.0) {
            return output.serialize_str(text);
        }
        let mut object = output.serialize_map(Some(1))?;
        object.serialize_entry("base64", &BASE64_STANDARD.encode(&self.0))?;
        object.end()
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(BlobVisitor)
    }
}

/// An untagged enum would first build whatever stands in a blob's place, at 16 times its size.
struct BlobVisitor;

impl<'de> de::Visitor<'de> for BlobVisitor {
    type Value = Blob;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string, or an object with base64")
    }

    fn visit_str<E>(self, text: &str) -> Result<Blob, E> {
        Ok(Blob(Bytes::copy_from_slice(text.as_bytes())))
    }

    fn visit_map<A: de::MapAccess<'de>>(self, members: A) -> Result<Blob, A::Error> {
        #[derive(Deserialize)]
        struct Binary {
            base64: String,
        }
        let binary = Binary::deserialize(de::value::MapAccessDeserializer::new(members))?;
        let bytes = BASE64_STANDARD.decode(binary.base64);
        Ok(Blob(bytes.map_err(de::Error::custom)?.into()))
    }
}

impl<'de> Deserialize<'de> for Counts {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_seq(Self::default())
    }
}

impl<'de> de::Visitor<'de> for Counts {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array of records")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(mut self, mut records: A) -> Result<Self, A::Error> {
        #[derive(Deserialize)]
        #[serde(expecting = "a record")]
        struct Headers {
            // Its items have no size, so this allocates nothing.
            #[serde(default)]
            headers: Vec<de::IgnoredAny>,
        }
        while let Some(Headers { headers }) = records.next_element()? {
            self.records += 1;
            self.headers += headers.len();
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_read_back_and_a_record_remembers_where_it_has_been() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in 0..200 {
            let mut blob = |most| {
                Some(Blob(Bytes::from_iter(
                    (0..length).map(|_| random.u8(..=most)),
                )))
            };
            let mut record = Record {
                offset: Position {
                    timeline: 2,
                    offset: length,
                },
                time_ms: Some(length),
                key: blob(255),
                value: blob(127),
                headers: vec![("a".into(), blob(255)), ("a".into(), None)],
                omitted: false,
            };
            record.note_origin("east");
            record.note_origin("west");
            let copy: Record =
                serde_json::from_str(&serde_json::to_string(&record).unwrap()).unwrap();
            assert_eq!(copy, record);
            assert_eq!(
                ["east", "west", "eas"].map(|log| copy.has_been_in(log)),
                [true, true, false]
            );
        }
    }
}
