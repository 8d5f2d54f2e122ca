//! Everything but events: SQLite or Postgres, behind the same queries.
//!
//! Part of the `rioni` program. Its items are not public API.

mod activity;
mod adoption;
mod assignment_tx;
mod commits;
mod dead_letters;
mod deliveries;
mod estate;
mod event_types;
mod file;
mod gateway;
mod keyed_mutex;
mod lag_samples;
mod locks;
mod migration;
mod nakadi;
mod nodes;
mod omissions;
mod open;
mod overview;
mod pooled;
mod positions;
mod postgres;
mod priority;
mod publish_keys;
mod row;
mod secrets;
mod signals;
mod sql;
mod storages;
mod stored;
mod streams;
mod subscriptions;
mod tables;
mod timelines;
mod topic_jobs;
mod window;

use std::{sync::Arc, time::Duration};

use rioni_model::id::SubscriptionId;
use tokio::sync::broadcast;

pub use self::{
    activity::SeenPublisher,
    adoption::{Adoption, AdoptionStage},
    assignment_tx::AssignmentTx,
    commits::{Commit, CommitVerdict},
    dead_letters::{LetterRange, Parking},
    deliveries::{DeliveryState, StoredAttempt, StoredFailure},
    estate::{Estate, EstateSubscription, EstateTimeline, EstateType},
    event_types::{Change, Deletion, Registered},
    file::StoreFile,
    lag_samples::Lags,
    migration::{DatabaseUse, MigrationTarget},
    nakadi::NakadiTables,
    nodes::{Ability, Awaited, Leases},
    omissions::Omission,
    overview::{Overview, PartitionStatus, Scope, SubscriptionStatus},
    positions::Progress,
    postgres::{Need, Servers, examine_postgres},
    priority::Priority,
    publish_keys::{KeyClaim, KnownKey, NewKey},
    signals::Signal,
    storages::{StorageChange, StorageRefusal},
    streams::{OwnedPartition, StreamDigest, StreamKey},
    subscriptions::{Insertion, PageStart, SecretsChange, SubscriptionFilter},
    timelines::SWITCH_LEASE,
    topic_jobs::{Intent, TopicJob, TopicOwner},
    window::{AttemptNotes, KnownWindow, Occupancy, OpenAround, WindowHead, WindowTx},
};
use self::{keyed_mutex::KeyedMutex, sql::Database};

#[derive(Clone)]
pub struct Store {
    database: Database,
    signals: broadcast::Sender<Signal>,
    local_locks: KeyedMutex,
    /// The ids of this node's keys for webhooks' secrets, as the other nodes are told.
    secret_keys: Arc<str>,
}

type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    Database(#[from] sqlx::Error),
    #[error("the database did not answer within {0:?}")]
    TimedOut(Duration),
    #[error("the subscription {0} stayed locked")]
    Locked(SubscriptionId),
    #[error("a stored row cannot be read: {0}")]
    Damaged(String),
}

impl StoreError {
    /// For each of the requests that shared a transaction.
    pub fn duplicate(&self) -> Self {
        match self {
            Self::Database(error) => {
                Self::Database(sqlx::Error::InvalidArgument(error.to_string()))
            }
            Self::TimedOut(time) => Self::TimedOut(*time),
            Self::Locked(id) => Self::Locked(*id),
            Self::Damaged(cause) => Self::Damaged(cause.clone()),
        }
    }
}

impl Store {
    fn new(database: Database) -> Self {
        Self {
            database,
            signals: signals::channel(),
            local_locks: KeyedMutex::default(),
            secret_keys: Arc::default(),
        }
    }
}

fn damaged(cause: impl ToString) -> StoreError {
    StoreError::Damaged(cause.to_string())
}
