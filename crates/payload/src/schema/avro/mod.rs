//! Avro: schemas and their evolution, payloads as JSON, and the envelopes around them.
//!
//! `apache-avro` judges a schema, which then becomes a flat table of nodes. The crate is used for no
//! more: its decoder recurses and allocates without bound, its compatibility check follows neither
//! names nor aliases of types, and its canonical form is wrong for logical types and can panic.

mod binary;
mod defaults;
mod encoding;
mod envelope;
mod json;
mod logical;
mod outline;
mod parsing;
mod resolution;
mod stored;
mod table;
#[cfg(test)]
mod tests;
mod wire;

use rioni_model::compatibility::CompatibilityRule;
use serde_json::Value;

pub(crate) use self::encoding::DecimalStrings;
pub use self::{
    envelope::{
        ConsumptionBatch, Envelope, JsonForm, Metadata, ReadBatchError, read_batch,
        read_consumption, write_batch, write_consumption,
    },
    json::{JsonProgress, put_escaped},
    logical::Rendering,
    stored::{is_tombstone, to_datum, to_tombstone_datum},
    wire::{Message, WIRE_VERSIONS},
};
use self::{
    json::{JsonWriter, Shape},
    table::Type,
};
use super::SchemaError;

pub const MEDIA_TYPE: &str = "application/avro-binary";
const MARKER: [u8; 2] = [0xC3, 0x01];

/// The marker of single-object encoding, and a schema's fingerprint.
type SchemaHeader = [u8; 10];

#[inline]
pub fn is_single_object(bytes: &[u8]) -> bool {
    bytes.starts_with(&MARKER)
}

/// The JSON of a schema's text, as its author wrote it.
pub fn document(text: &str) -> Result<Value, SchemaError> {
    super::text::parse_value(text)
}

/// Why data is not valid Avro.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct AvroError(pub String);

impl From<String> for AvroError {
    fn from(cause: String) -> Self {
        Self(cause)
    }
}

#[derive(Debug)]
pub struct AvroSchema {
    /// The root comes first.
    nodes: Vec<Type>,
    header: SchemaHeader,
    /// The text without layout and `doc`.
    essence: String,
    /// Of the text without layout.
    digest: String,
}

impl AvroSchema {
    /// The caller bounds the text's length.
    pub fn parse(text: &str) -> Result<Self, SchemaError> {
        parsing::parse(document(text)?)
    }

    /// Checks the whole datum and appends it as JSON, or appends nothing. A leading header with
    /// this schema's fingerprint is skipped.
    pub fn to_json(&self, payload: &[u8], out: &mut Vec<u8>) -> Result<(), AvroError> {
        let start = out.len();
        let written = JsonWriter::new(self, payload, Shape::Value, &mut JsonProgress::default())
            .write(out, usize::MAX);
        written.inspect_err(|_| out.truncate(start))?;
        Ok(())
    }

    /// A datum that has no envelope, as a JSON object with readable logical types. `None` if that
    /// has more than `most_bytes`.
    pub(crate) fn to_plain_json(
        &self,
        datum: &[u8],
        most_bytes: usize,
    ) -> Result<Option<Vec<u8>>, String> {
        let mut json = Vec::with_capacity(2 * datum.len());
        let mut progress = JsonProgress::new(Rendering::Readable);
        let is_complete = JsonWriter::new(self, datum, Shape::Value, &mut progress)
            .write(&mut json, most_bytes)?;
        if !json.starts_with(b"{") {
            json = [br#"{"value":"#, &json[..], b"}"].concat();
        }
        Ok(is_complete.then_some(json))
    }

    /// Appends more of the members that a checked payload has in its event's JSON form, until `out`
    /// has `enough_bytes`. Returns whether they are complete.
    pub(crate) fn write_members(
        &self,
        payload: &[u8],
        progress: &mut JsonProgress,
        out: &mut Vec<u8>,
        enough_bytes: usize,
    ) -> Result<bool, String> {
        self.with_members(payload, progress, out, |writer, out| {
            writer.write(out, enough_bytes)
        })
    }

    /// A root that is no record goes under `value`.
    fn with_members<T>(
        &self,
        payload: &[u8],
        progress: &mut JsonProgress,
        out: &mut Vec<u8>,
        write: impl FnOnce(&mut JsonWriter, &mut Vec<u8>) -> T,
    ) -> T {
        let renamed = self.name_for_metadata();
        let shape = match self.root_fields() {
            Some(_) => Shape::Fields {
                metadata_as: renamed.as_deref(),
            },
            None => Shape::Value,
        };
        if matches!(shape, Shape::Value) && !progress.has_begun {
            out.extend_from_slice(br#""value":"#);
        }
        write(&mut JsonWriter::new(self, payload, shape, progress), out)
    }

    /// An estimate.
    pub fn memory_bytes(&self) -> usize {
        const VALUE_BYTES: usize = 128;
        let values = memchr::memchr3_iter(b',', b'[', b'{', self.essence.as_bytes()).count();
        size_of::<Self>() + 2 * self.essence.len() + VALUE_BYTES * values
    }

    /// Whether both are the same apart from layout and `doc`.
    pub fn is_same(&self, other: &Self) -> bool {
        self.essence == other.essence
    }

    /// For schemas that are otherwise the same.
    pub fn has_docs_of(&self, other: &Self) -> bool {
        self.digest == other.digest
    }

    /// Whether both have the same Parsing Canonical Form, and the same logical types, which that leaves out.
    pub fn encodes_like(&self, other: &Self) -> bool {
        self.header == other.header
            && (self.nodes.iter().map(Type::logical)).eq(other.nodes.iter().map(Type::logical))
    }

    pub fn has_logical_types(&self) -> bool {
        self.nodes.iter().any(|node| node.logical().is_some())
    }

    /// One line for each thing that `writer` can write and this schema cannot read.
    pub fn cannot_read(&self, writer: &Self) -> Vec<String> {
        resolution::breaks(&self.nodes, &writer.nodes)
    }

    pub fn warnings(&self) -> Vec<String> {
        Vec::from_iter(self.name_for_metadata().map(|name| {
            format!("JSON readers get the field \"metadata\" as \"{name}\", beside the event's own metadata")
        }))
    }

    /// Whether the rule lets this schema follow `old`.
    pub fn may_follow(&self, old: &Self, rule: CompatibilityRule) -> Result<(), SchemaError> {
        let forward = "the old schema cannot read what the new one writes";
        let backward = "the new schema cannot read what the old one wrote";
        let directions = [
            rule.is_forward().then_some((old, self, forward)),
            rule.is_backward().then_some((self, old, backward)),
        ];
        for (reader, writer, cause) in directions.into_iter().flatten() {
            let breaks = reader.cannot_read(writer);
            if !breaks.is_empty() {
                return Err(SchemaError(format!(
                    "compatibility mode \"{rule}\" does not allow this change, since {cause}:\n{}",
                    breaks.join("\n")
                )));
            }
        }
        Ok(())
    }

    fn root_fields(&self) -> Option<&[table::Field]> {
        match self.nodes.first()? {
            Type::Record(_, fields) => Some(fields),
            _ => None,
        }
    }

    /// A free name for the root's field `metadata`, if it has one.
    fn name_for_metadata(&self) -> Option<String> {
        let fields = self.root_fields()?;
        let is_taken = |name: &str| fields.iter().any(|field| field.name == name);
        let mut name = is_taken("metadata").then(|| "_metadata".to_owned())?;
        while is_taken(&name) {
            name.insert(0, '_');
        }
        Some(name)
    }
}
