//! Everything but events: SQLite or Postgres, behind the same queries.

mod chores;
mod event_types;
mod nodes;
mod open;
mod signals;
mod sql;

use std::time::Duration;

use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::broadcast;

use self::sql::Database;
pub use self::{
    chores::Chore,
    event_types::{Change, Registered},
    nodes::Awaited,
    signals::Signal,
};

#[derive(Clone)]
pub struct Store {
    database: Database,
    signals: broadcast::Sender<Signal>,
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    Database(#[from] sqlx::Error),
    #[error("the database did not answer within {0:?}")]
    TimedOut(Duration),
    #[error("a stored row cannot be read: {0}")]
    Damaged(String),
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("stored types have only string keys")
}

fn from_json<T: DeserializeOwned>(text: &str) -> Result<T, StoreError> {
    serde_json::from_str(text).map_err(damaged)
}

fn damaged(cause: impl ToString) -> StoreError {
    StoreError::Damaged(cause.to_string())
}
