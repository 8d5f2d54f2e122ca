//! One version of an event type's schema, and how versions are numbered.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{text_enum, timestamp::Timestamp};

text_enum! {
    /// The language that a schema is written in.
    SchemaType { JsonSchema = "json_schema", AvroSchema = "avro_schema" }
}

text_enum! {
    /// The draft that a JSON Schema is read in. `nakadi` is how Nakadi reads one: in the draft that
    /// `$schema` names or else in draft 4, and with maps and free values closed in the mode `compatible`.
    #[derive(Default)]
    SchemaDialect {
        #[default] Nakadi = "nakadi",
        Draft4 = "draft-04",
        Draft6 = "draft-06",
        Draft7 = "draft-07",
        Draft2019 = "2019-09",
        Draft2020 = "2020-12",
    }
}

impl SchemaDialect {
    pub fn is_nakadi(&self) -> bool {
        *self == Self::Nakadi
    }
}

/// One stored version of an event type's schema.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SchemaVersion {
    #[serde(rename = "type")]
    pub kind: SchemaType,
    /// The schema's text, exactly as it was sent.
    pub schema: String,
    /// Absent for Avro, and for `nakadi`.
    #[serde(
        rename = "draft",
        default,
        skip_serializing_if = "SchemaDialect::is_nakadi"
    )]
    pub dialect: SchemaDialect,
    #[schema(value_type = String, example = "1.0.0")]
    pub version: Version,
    pub created_at: Timestamp,
}

/// How far a change of schema reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChangeLevel {
    Patch,
    Minor,
    Major,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Version(u32, u32, u32);

impl Version {
    pub const FIRST: Self = Self(1, 0, 0);

    pub fn bumped(self, level: ChangeLevel) -> Self {
        let Self(major, minor, patch) = self;
        match level {
            ChangeLevel::Major => Self(major + 1, 0, 0),
            ChangeLevel::Minor => Self(major, minor + 1, 0),
            ChangeLevel::Patch => Self(major, minor, patch + 1),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

impl FromStr for Version {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts: Option<Vec<u32>> = text.split('.').map(|part| part.parse().ok()).collect();
        let version = match parts.as_deref() {
            Some(&[major, minor, patch]) => Some(Self(major, minor, patch)),
            _ => None,
        };
        // Only the canonical spelling names a version: "01.0.0" does not.
        version
            .filter(|version| version.to_string() == text)
            .ok_or("a version is three numbers, such as 1.0.0")
    }
}

impl TryFrom<String> for Version {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}
