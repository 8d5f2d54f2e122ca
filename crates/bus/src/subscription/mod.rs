//! Subscriptions: streams whose positions the bus keeps. The store coordinates the nodes.

mod access;
mod attendance;
mod bells;
mod budget;
mod commits;
mod cursors;
mod dead_letters;
mod delivery_stats;
mod hub;
mod items;
mod lag;
mod lag_report;
mod leases;
mod queue;
mod repartition;
mod reset;
mod resource;
mod session;
mod stats;
mod upkeep;
mod webhook;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use rioni_log::LogError;
use rioni_model::{
    cursor::CursorError,
    faults::Invalid,
    quoted,
    rights::Denied,
    subscription::{PartitionKey, assignment::NoRoom, delivery::Mode, ending::Ending},
};
use rioni_store::{AssignmentTx, Priority, Store, StoreError};
use tokio::sync::Notify;
use tokio_util::task::TaskTracker;
use uuid::Uuid;

pub use self::{
    access::Use, dead_letters::LetterStart, items::Items, lag::LagWatch, resource::Creation,
    stats::Depth, webhook::Webhooks,
};
use self::{bells::Wakeups, budget::Budget, commits::CommitQueue, hub::Hub};
use crate::{
    publish::Publisher,
    registry::{Registry, RegistryError},
    stream::{StreamError, Streams},
};

#[derive(Clone, Copy)]
pub struct SubscriptionLimits {
    pub partitions: usize,
    pub dead_letters: i64,
}

pub struct Subscriptions {
    store: Store,
    registry: Arc<Registry>,
    streams: Streams,
    publisher: Publisher,
    limits: SubscriptionLimits,
    hub: Hub,
    commits: CommitQueue,
    parked: Notify,
    /// For `receive`, and for listing and replaying dead letters.
    replies: Budget,
    webhook_bodies: Budget,
    bells: Wakeups,
    webhooks: Webhooks,
    /// A queue or a webhook may be waiting for a node.
    unattended: Notify,
    is_leaving: AtomicBool,
}

#[derive(Debug, thiserror::Error)]
pub enum SubscriptionError {
    #[error("Subscription with id {} does not exist.", quoted(.0))]
    NoSuchSubscription(String),
    #[error("The subscription has no dead letter with id {}.", quoted(.0))]
    NoSuchDeadLetter(String),
    #[error(transparent)]
    NoRoom(#[from] NoRoom),
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error("This call needs the delivery mode {needs}, and the subscription's is {is}.")]
    WrongMode { is: Mode, needs: Mode },
    #[error(
        "The subscription {0} has this owner, group and event types, but another filter or delivery. Update it, or use another consumer_group."
    )]
    ExistsOtherwise(Uuid),
    #[error(
        "The webhook cannot be resumed with its own rights. {0} With take_over=true it gets yours."
    )]
    Powerless(String),
    #[error("The subscription's cursors are being reset; try again.")]
    Resetting,
    #[error("Session with stream id {stream} not found{}", .ending.map(|ending| format!(". It has ended: {}.", ending.explanation())).unwrap_or_default())]
    NoSuchStream {
        stream: Uuid,
        ending: Option<Ending>,
    },
    #[error("Stream {stream} does not own {key}.")]
    NotOwned { stream: Uuid, key: PartitionKey },
    #[error(
        "The committed cursor of {0} lies beyond the partition's end, so the log has lost events or was replaced. Reset the cursor."
    )]
    AheadOfLog(PartitionKey),
    #[error("{0}; try again.")]
    Unavailable(&'static str),
    #[error(transparent)]
    Stream(#[from] StreamError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

macro_rules! from_stream_causes {
    ($($cause:ty),+) => {$(
        impl From<$cause> for SubscriptionError {
            fn from(error: $cause) -> Self {
                Self::Stream(error.into())
            }
        }
    )+};
}
from_stream_causes!(CursorError, Invalid, LogError, RegistryError);

type Result<T, E = SubscriptionError> = std::result::Result<T, E>;

impl Subscriptions {
    pub fn new(
        store: Store,
        streams: Streams,
        publisher: Publisher,
        limits: SubscriptionLimits,
        webhooks: Webhooks,
    ) -> Self {
        let registry = streams.registry.clone();
        Self {
            store,
            registry,
            streams,
            publisher,
            limits,
            hub: Hub::default(),
            commits: CommitQueue::new(),
            parked: Notify::new(),
            replies: Budget::default(),
            webhook_bodies: Budget::default(),
            bells: Wakeups::default(),
            webhooks,
            unattended: Notify::new(),
            is_leaving: AtomicBool::new(false),
        }
    }

    /// The node's background work, but for commits. It ends when the future is dropped.
    pub async fn run(self: &Arc<Self>, tasks: &TaskTracker) {
        tokio::join!(
            self.pass_on_signals(),
            self.poll_streams(),
            self.tidy_up(),
            self.attend(tasks),
            self.bells.signal_other_nodes(&self.store),
            Priority::Queue.scope(self.tend_dead_letters())
        );
    }

    /// Ends the node's streams as soon as they have committed what they were sent, and takes no new ones.
    pub fn wind_down(&self) {
        self.is_leaving.store(true, Ordering::SeqCst);
        self.hub.announce_leaving();
    }

    async fn roster(&self, id: Uuid) -> Result<AssignmentTx<'_>> {
        self.store
            .roster(id)
            .await?
            .ok_or_else(|| SubscriptionError::NoSuchSubscription(id.to_string()))
    }
}
