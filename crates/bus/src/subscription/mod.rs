//! Subscriptions: streams whose positions the bus keeps. The store coordinates the nodes.

mod access;
mod budget;
mod catalog;
mod commits;
mod cursors;
mod dead_letters;
mod dispatcher;
mod errors;
mod items;
mod mailboxes;
mod queue;
mod rejections;
mod repartition;
mod session;
mod standbys;
mod stats;
mod wakeups;
mod webhook;
mod window;

use std::sync::Arc;

use rioni_model::id::SubscriptionId;
use rioni_runtime::workers::Workers;
use rioni_store::{AssignmentTx, Store};
use tokio_util::task::TaskTracker;

pub use self::{
    access::{Operation, SubscriptionAccess},
    catalog::{Creation, SubscriptionCatalog},
    commits::Committer,
    cursors::Cursors,
    dead_letters::{DeadLetters, LetterStart},
    errors::{
        CommitError, CreateError, DeadLetterError, OpenError, RejectError, ResumeError,
        SubscriptionError,
    },
    items::Items,
    queue::Queues,
    rejections::{Rejected, Rejections},
    repartition::Repartitioner,
    session::Sessions,
    standbys::Standbys,
    stats::{HealthSettings, LagWatch, RosterPage, RosterQuery, Stats, StatsDetail},
    webhook::{WebhookSettings, Webhooks},
    window::WindowLimits,
};
use self::{
    budget::EventBudget, dispatcher::Dispatcher, mailboxes::Mailboxes, wakeups::Wakeups,
    window::Windows,
};
use crate::{catalog::Catalog, publish::Publisher, stream::Streams};

pub struct SubscriptionSettings {
    /// Of all event types of one subscription.
    pub max_partitions: usize,
    pub limits: WindowLimits,
    pub webhooks: WebhookSettings,
    pub health: HealthSettings,
}

/// One object for each job.
pub struct Subscriptions {
    pub access: Arc<SubscriptionAccess>,
    pub catalog: Arc<SubscriptionCatalog>,
    pub standbys: Standbys,
    pub cursors: Arc<Cursors>,
    pub committer: Arc<Committer>,
    pub rejections: Rejections,
    pub sessions: Arc<Sessions>,
    pub queues: Queues,
    pub webhooks: Arc<Webhooks>,
    pub dead_letters: Arc<DeadLetters>,
    pub repartitioner: Arc<Repartitioner>,
    pub stats: Arc<Stats>,
}

type Result<T, E = SubscriptionError> = std::result::Result<T, E>;

impl Subscriptions {
    /// `deliveries` gets the task of each queue and webhook that this node serves.
    pub fn start(
        store: &Store,
        catalog: &Arc<Catalog>,
        streams: &Streams,
        publisher: Publisher,
        settings: SubscriptionSettings,
        deliveries: TaskTracker,
        workers: &mut Workers,
    ) -> Self {
        let registry = &streams.registry;
        let mailboxes = Mailboxes::default();
        let wakeups = Wakeups::start(store.clone(), workers);
        // Shared by `receive` and by listing and replaying dead letters.
        let replies = EventBudget::default();
        let access = Arc::new(SubscriptionAccess::new(store.clone(), registry.clone()));
        let cursors = Arc::new(Cursors::new(store.clone(), streams.clone()));
        let context = window::Context::new(
            store.clone(),
            streams.clone(),
            wakeups.clone(),
            mailboxes.clone(),
            settings.limits,
        );
        let windows = Windows::start(context, workers);
        let sessions = Arc::new(Sessions::new(
            store.clone(),
            streams.clone(),
            access.clone(),
            cursors.clone(),
            mailboxes.clone(),
            wakeups.clone(),
            windows.clone(),
        ));
        let webhooks = Arc::new(Webhooks::new(
            store.clone(),
            access.clone(),
            windows.clone(),
            wakeups.clone(),
            streams.clone(),
            settings.webhooks,
        ));
        let dead_letters = Arc::new(DeadLetters::new(
            store.clone(),
            registry.clone(),
            catalog.clone(),
            publisher,
            cursors.clone(),
            replies.clone(),
        ));
        let dispatcher = Dispatcher::new(
            store.clone(),
            access.clone(),
            sessions.clone(),
            webhooks.clone(),
            wakeups.clone(),
            deliveries,
        );
        let repartitioner = Arc::new(Repartitioner::new(
            store.clone(),
            registry.clone(),
            catalog.clone(),
            cursors.clone(),
        ));
        workers.spawn("follow sources", repartitioner.clone().follow_sources());
        sessions.spawn_workers(workers);
        dead_letters.spawn_workers(wakeups.clone(), workers);
        workers.spawn("dispatch deliveries", Arc::new(dispatcher).run());
        let committer = Committer::start(store.clone(), cursors.clone(), mailboxes, workers);
        let stats = Stats::start(
            store.clone(),
            streams.clone(),
            access.clone(),
            webhooks.clone(),
            settings.limits,
            settings.health,
            workers,
        );
        let catalog = Arc::new(SubscriptionCatalog::new(
            store.clone(),
            registry.clone(),
            access.clone(),
            cursors.clone(),
            webhooks.clone(),
            wakeups.clone(),
            settings.max_partitions,
        ));
        Self {
            standbys: Standbys::new(store.clone(), streams.clone(), catalog.clone()),
            catalog,
            rejections: Rejections::new(
                store.clone(),
                streams.clone(),
                cursors.clone(),
                committer.clone(),
                wakeups.clone(),
                settings.limits.dead_letters,
            ),
            committer,
            queues: Queues::new(
                streams.clone(),
                access.clone(),
                windows,
                wakeups,
                replies,
                stats.asking.clone(),
            ),
            repartitioner,
            stats,
            access,
            cursors,
            sessions,
            webhooks,
            dead_letters,
        }
    }
}

/// Takes the subscription's lock, in order to change its streams or positions.
async fn begin_assignment(store: &Store, id: SubscriptionId) -> Result<AssignmentTx<'_>> {
    let assignment = store.assignment_tx(id).await?;
    assignment.ok_or_else(|| SubscriptionError::NoSuchSubscription(id.to_string()))
}
