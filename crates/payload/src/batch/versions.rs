//! The schema versions that a batch names. They are fetched as it turns out to need them.

use std::{collections::HashMap, sync::Arc};

use super::Refusal;
use crate::schema::{Validator, avro::AvroSchema};

/// Each one makes the batch start again.
const MAX_VERSIONS: usize = 16;

#[derive(Clone)]
pub enum Checker {
    Json(Arc<Validator>),
    Avro(Arc<AvroSchema>),
}

/// `None` stands for a version that does not exist.
#[derive(Clone, Default)]
pub struct Versions(pub HashMap<String, Option<Checker>>);

/// Why a batch is not prepared.
pub enum Halt {
    Refused(Refusal),
    /// Try again with this version.
    Needs(String),
}

/// Why one event has no record.
pub(super) enum Snag {
    Invalid(String),
    Unplaced(String),
    Needs(String),
}

impl From<String> for Snag {
    fn from(detail: String) -> Self {
        Self::Invalid(detail)
    }
}

impl Snag {
    pub fn halt(self, receipt: &super::Receipt, index: usize) -> Halt {
        Halt::Refused(Refusal::Rejected(match self {
            Self::Invalid(detail) => receipt.invalid(index, &detail),
            Self::Unplaced(detail) => receipt.unplaced(index, &detail),
            Self::Needs(version) => return Halt::Needs(version),
        }))
    }
}

impl Versions {
    pub(super) fn get(&self, version: &str) -> Result<Option<&Checker>, Snag> {
        match self.0.get(version) {
            Some(found) => Ok(found.as_ref()),
            None if self.0.len() < MAX_VERSIONS => Err(Snag::Needs(version.to_owned())),
            None => Err(format!(
                "#/metadata/version: a batch may use at most {MAX_VERSIONS} versions"
            )
            .into()),
        }
    }

    pub(super) fn avro(&self, version: &str) -> Result<&AvroSchema, Snag> {
        match self.get(version)? {
            Some(Checker::Avro(schema)) => Ok(schema),
            _ => Err(format!(
                "#/metadata/version: the event type has no Avro schema of version {}",
                rioni_model::quoted(version)
            )
            .into()),
        }
    }
}
