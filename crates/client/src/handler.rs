//! What the handler of a consumer or a worker gets, and how it can fail.

use std::{error::Error, time::Duration};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use crate::views::{StreamCursor, read};

#[derive(Clone, Debug)]
pub struct Message<T> {
    pub event: T,
    /// Null in the category `undefined`.
    pub metadata: Value,
    /// With its event type, partition and offset.
    pub cursor: StreamCursor,
    /// From 1. A consumer counts only its own tries.
    pub attempt: u32,
}

/// `?` turns any error into [`Self::Failed`].
#[derive(Debug)]
pub enum HandlerError {
    /// The event is parked as a dead letter, with this reason.
    Reject(String),
    /// A worker gets the event again after this time, and spends no attempt. A consumer waits.
    Defer(Duration),
    /// The event is tried again.
    Failed(Box<dyn Error + Send + Sync>),
}

pub type Handled = Result<(), HandlerError>;

impl<E: Into<Box<dyn Error + Send + Sync>>> From<E> for HandlerError {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

impl<T> Message<T> {
    pub fn eid(&self) -> Option<&str> {
        read(&self.metadata["eid"])
    }

    /// Of an event or a tombstone of a compacted type.
    pub fn compaction_key(&self) -> Option<&str> {
        read(&self.metadata["partition_compaction_key"])
    }
}

pub(crate) fn metadata_of(event: &RawValue) -> Value {
    #[derive(Deserialize)]
    struct Envelope {
        metadata: Value,
    }
    serde_json::from_str::<Envelope>(event.get()).map_or(Value::Null, |it| it.metadata)
}

/// Trying again would not make it fit.
pub(crate) fn parse<T: DeserializeOwned>(event: &RawValue) -> Result<T, HandlerError> {
    serde_json::from_str(event.get()).map_err(|error| {
        HandlerError::Reject(format!(
            "The event does not fit the handler's type: {error}"
        ))
    })
}
