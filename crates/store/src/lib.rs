//! Everything but events: SQLite or Postgres, behind the same queries.
//!
//! Part of the `rioni` program. Its items are not public API.

mod arrival;
mod assignment_tx;
mod borrowed;
mod census;
mod commits;
mod dead_letters;
mod deliveries;
mod event_types;
mod file;
mod gateway;
mod locks;
mod nodes;
mod occupancy;
mod open;
mod positions;
mod priority;
mod publish_keys;
mod signals;
mod sql;
mod storages;
mod streams;
mod subscriptions;
mod tables;
mod timelines;
mod topic_jobs;
mod turns;
mod window;

use std::time::Duration;

use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::broadcast;

pub use self::{
    arrival::Arrival,
    assignment_tx::AssignmentTx,
    census::{Census, Standing},
    commits::{Commit, CommitVerdict},
    dead_letters::Parking,
    deliveries::{DeliveryState, StoredFailure},
    event_types::{Change, Deletion, Registered},
    file::StoreFile,
    nodes::{Ability, Awaited, Leases},
    occupancy::Occupancy,
    positions::Progress,
    priority::Priority,
    publish_keys::KeyClaim,
    signals::Signal,
    storages::{StorageChange, StorageRefusal},
    streams::{Holding, Pulse},
    subscriptions::{Insertion, PageStart, SubscriptionFilter},
    timelines::SWITCH_LEASE,
    topic_jobs::{Intent, TopicJob, TopicOwner},
    window::{Newcomer, Window},
};
use self::{sql::Database, turns::Turns};

#[derive(Clone)]
pub struct Store {
    database: Database,
    signals: broadcast::Sender<Signal>,
    turns: Turns,
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    Database(#[from] sqlx::Error),
    #[error("the database did not answer within {0:?}")]
    TimedOut(Duration),
    #[error("the subscription {0} stayed locked")]
    Locked(uuid::Uuid),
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

fn parse<T: std::str::FromStr<Err: ToString>>(text: &str) -> Result<T, StoreError> {
    text.parse().map_err(damaged)
}
