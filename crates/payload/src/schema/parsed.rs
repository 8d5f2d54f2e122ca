//! A schema in either language.

use rioni_model::{
    draft::SchemaText,
    schema_version::{ChangeLevel, SchemaDialect, SchemaType, SchemaVersion},
};
use serde_json::Value;

use super::{
    Evolution, Incompatible, Outline, Schema, SchemaError, Terms, TypeSettings,
    avro::{AvroSchema, Rendering},
    evolve,
};

pub enum Parsed {
    Json(Box<Schema>),
    Avro(AvroSchema),
}

impl Parsed {
    /// `latest` is the version that it is to follow.
    pub fn sent(sent: &SchemaText, latest: Option<&Self>) -> Result<Self, SchemaError> {
        let latest = match latest {
            Some(Self::Json(latest)) => Some(&**latest),
            _ => None,
        };
        Ok(match sent.kind {
            SchemaType::JsonSchema => {
                Self::Json(Schema::parse_new(&sent.text, sent.dialect, latest)?.into())
            }
            SchemaType::AvroSchema => Self::Avro(AvroSchema::parse(&sent.text)?),
        })
    }

    pub fn stored(version: &SchemaVersion) -> Result<Self, SchemaError> {
        Ok(match version.kind {
            SchemaType::JsonSchema => {
                Self::Json(Schema::parse(&version.schema, version.dialect)?.into())
            }
            SchemaType::AvroSchema => Self::Avro(AvroSchema::parse(&version.schema)?),
        })
    }

    pub fn dialect(&self) -> SchemaDialect {
        match self {
            Self::Json(schema) => schema.dialect,
            Self::Avro(_) => SchemaDialect::default(),
        }
    }

    /// Applies every rule for a newly sent schema, and returns warnings of one line each.
    pub fn accept(&self, settings: TypeSettings) -> Result<Vec<String>, SchemaError> {
        match self {
            Self::Json(schema) => schema.accept(settings),
            Self::Avro(schema) => Ok(schema.warnings()),
        }
    }

    /// Whether both say the same, apart from layout.
    pub fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Json(one), Self::Json(other)) => one.same_json(other),
            (Self::Avro(one), Self::Avro(other)) => one.is_same(other) && one.has_docs_of(other),
            _ => false,
        }
    }

    /// Whether Avro data that is written with one means the same under the other.
    pub fn encodes_like(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Avro(one), Self::Avro(other)) if one.encodes_like(other))
    }

    /// How far the change from `old` reaches, and its warnings, if the terms allow it.
    pub fn after(&self, old: &Self, terms: Terms) -> Result<Evolution, Incompatible> {
        let level = match (old, self) {
            (Self::Json(old), Self::Json(new)) => return evolve(old, new, terms),
            (Self::Avro(_), Self::Json(_)) => {
                return Err(
                    SchemaError("A JSON Schema cannot follow an Avro schema".to_owned()).into(),
                );
            }
            (Self::Avro(old), Self::Avro(new)) if new.is_same(old) => ChangeLevel::Patch,
            (Self::Avro(old), Self::Avro(new)) => {
                new.may_follow(old, terms.next_rule)?;
                ChangeLevel::Major
            }
            (Self::Json(_), Self::Avro(_)) => ChangeLevel::Major,
        };
        Ok(Evolution {
            level,
            warnings: Vec::new(),
        })
    }

    /// The events as filters see them.
    pub fn outline(&self, settings: TypeSettings) -> Outline {
        match self {
            Self::Json(schema) => schema.outline(settings),
            Self::Avro(schema) => schema.outline(),
        }
    }

    /// A JSON Schema of the events as readers of JSON get them.
    pub fn delivered(&self, settings: TypeSettings, rendering: Rendering) -> Value {
        match self {
            Self::Json(schema) => schema.delivered(settings),
            Self::Avro(schema) => schema.delivered(rendering),
        }
    }
}
