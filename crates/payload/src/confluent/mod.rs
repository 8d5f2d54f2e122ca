//! Confluent's wire format: a record names the schema that it was written with, by its id in a registry.

mod avro_references;
mod json_references;
#[cfg(test)]
mod tests;

use std::fmt;

use bytes::Bytes;
use jsonschema::json::JsonText;
use rioni_model::{
    event_type::{Category, CompatibilityMode},
    schema_version::SchemaDialect,
};
use serde_json::Value;
use uuid::Uuid;

use crate::{
    foreign::{self, MAX_VALUE_BYTES},
    schema::{
        Schema, TypeSettings, Validator,
        avro::{self, AvroSchema},
        named_dialect,
    },
};

/// Newer serializers can name the schema in this header, and leave the value bare.
pub const ID_HEADER: &str = "__value_schema_id";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SchemaId {
    Number(u32),
    Guid(Uuid),
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(id) => id.fmt(f),
            Self::Guid(id) => id.fmt(f),
        }
    }
}

/// The schema's id and the datum. `None` for a record that is not framed.
pub fn unframe(value: &Bytes, id_header: Option<&[u8]>) -> Option<(SchemaId, Bytes)> {
    let number = |bytes: &[u8]| Some(SchemaId::Number(u32::from_be_bytes(*bytes.first_chunk()?)));
    match (id_header, &value[..]) {
        (Some([0, id @ ..]), _) => Some((number(id)?, value.clone())),
        (Some([1, id @ ..]), _) => Some((
            SchemaId::Guid(Uuid::from_bytes(*id.first_chunk()?)),
            value.clone(),
        )),
        (_, [0, rest @ ..]) => Some((number(rest)?, value.slice(5..))),
        _ => None,
    }
}

/// A schema that another refers to, directly or not.
pub struct Reference {
    pub name: String,
    pub text: String,
}

pub enum WriterSchema {
    /// The error says why records cannot be checked against it. They can still be read.
    Json(Result<Validator, String>),
    Avro(AvroSchema),
}

impl WriterSchema {
    /// `kind` is the registry's `schemaType`.
    pub fn compile(kind: &str, text: &str, references: &[Reference]) -> Result<Self, String> {
        match kind {
            "AVRO" => compile_avro(text, references).map(Self::Avro),
            "JSON" => Ok(Self::Json(compile_json(text, references))),
            "PROTOBUF" => {
                Err("it is Protobuf, and Rioni reads only Avro and JSON Schema".to_owned())
            }
            other => Err(format!(
                "its type {} is not known",
                rioni_model::quoted(other)
            )),
        }
    }

    pub fn memory_bytes(&self) -> usize {
        match self {
            Self::Json(validator) => validator.as_ref().map_or(0, Validator::memory_bytes),
            Self::Avro(schema) => schema.memory_bytes(),
        }
    }

    /// The datum as one line of JSON.
    pub fn read(&self, datum: &Bytes) -> Result<Bytes, String> {
        match self {
            Self::Json(validator) => {
                let event = foreign::one_line(datum)?;
                match validator
                    .as_ref()
                    .ok()
                    .and_then(|it| it.first_violation(&event))
                {
                    Some(violation) => Err(violation),
                    None => Ok(event),
                }
            }
            Self::Avro(schema) => {
                let json = schema.to_plain_json(datum, MAX_VALUE_BYTES)?;
                foreign::one_line(&json.ok_or_else(foreign::too_large)?.into())
            }
        }
    }

    /// A record's value, from an event that has been scanned.
    pub fn write(&self, id: u32, event: &[u8]) -> Result<Vec<u8>, String> {
        let mut value = vec![0];
        value.extend(id.to_be_bytes());
        match self {
            Self::Json(Err(cause)) => {
                return Err(format!(
                    "#: the registry's schema {id} cannot be used: {cause}"
                ));
            }
            Self::Json(Ok(validator)) => match validator.first_violation(event) {
                Some(violation) => return Err(violation),
                None => value.extend_from_slice(event),
            },
            Self::Avro(schema) => {
                let event = JsonText::parse(event).map_err(|error| format!("#: {error}"))?;
                let datum = Bytes::from(schema.encode_plain(event.root())?);
                // Readers would pass over a record that is beyond their limits.
                self.read(&datum)?;
                value.extend_from_slice(&datum);
            }
        }
        Ok(value)
    }
}

/// Referenced documents, each with the name under which it is referred to.
type Referenced<'r> = Vec<(&'r str, Value)>;

fn parsed<'r>(text: &str, references: &'r [Reference]) -> Result<(Value, Referenced<'r>), String> {
    let document = |text: &str| avro::document(text).map_err(|error| error.to_string());
    let named = |it: &'r Reference| Ok((it.name.as_str(), document(&it.text)?));
    Ok((
        document(text)?,
        references
            .iter()
            .map(named)
            .collect::<Result<_, String>>()?,
    ))
}

fn compile_avro(text: &str, references: &[Reference]) -> Result<AvroSchema, String> {
    let (root, referenced) = parsed(text, references)?;
    let whole = |keeps_defaults| {
        let others = referenced.iter().map(|(_, document)| document);
        let whole = avro_references::inline(&root, others, keeps_defaults)?;
        AvroSchema::parse(&whole.to_string()).map_err(|error| error.to_string())
    };
    // Registries hold schemas whose defaults do not fit their fields, and reading needs none.
    whole(true).or_else(|_| whole(false))
}

fn compile_json(text: &str, references: &[Reference]) -> Result<Validator, String> {
    let (root, referenced) = parsed(text, references)?;
    let whole = json_references::bundle(root, referenced);
    let dialect = named_dialect(&whole).unwrap_or(SchemaDialect::Draft7);
    let settings = TypeSettings {
        name: &"record".parse().expect("a valid name"),
        category: Category::Undefined,
        mode: CompatibilityMode::None,
        compacted: false,
        for_copies: false,
    };
    let schema = Schema::parse(&whole.to_string(), dialect);
    (schema.and_then(|schema| schema.compile_if_light(settings))).map_err(|error| error.to_string())
}
