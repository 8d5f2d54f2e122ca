//! The schema versions that a batch names. They are fetched as it turns out to need them.

use std::{collections::HashMap, sync::Arc};

use super::BatchError;
use crate::schema::{Validator, avro::AvroSchema};

/// The batch is checked again from its start for each version that has to be fetched.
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
#[derive(Debug, thiserror::Error)]
pub enum PrepareError {
    #[error(transparent)]
    Refused(#[from] BatchError),
    #[error("try again with the schema version {0}")]
    Needs(String),
}

/// Why one event has no record.
pub(super) enum EventError {
    Invalid(String),
    Unplaced(String),
    Needs(String),
}

impl From<String> for EventError {
    fn from(detail: String) -> Self {
        Self::Invalid(detail)
    }
}

impl EventError {
    pub fn for_batch(self, report: &super::BatchReport, index: usize) -> PrepareError {
        PrepareError::Refused(BatchError::Rejected(match self {
            Self::Invalid(detail) => report.invalid(index, &detail),
            Self::Unplaced(detail) => report.unplaced(index, &detail),
            Self::Needs(version) => return PrepareError::Needs(version),
        }))
    }
}

impl Versions {
    pub(super) fn get(&self, version: &str) -> Result<Option<&Checker>, EventError> {
        match self.0.get(version) {
            Some(found) => Ok(found.as_ref()),
            None if self.0.len() < MAX_VERSIONS => Err(EventError::Needs(version.to_owned())),
            None => Err(format!(
                "#/metadata/version: a batch may use at most {MAX_VERSIONS} versions"
            )
            .into()),
        }
    }

    pub(super) fn avro(&self, version: &str) -> Result<&AvroSchema, EventError> {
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
