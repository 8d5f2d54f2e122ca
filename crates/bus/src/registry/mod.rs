//! Event types: changing them in the store and the log, and keeping this node's view current.

mod async_api;
mod cache;
mod changes;
mod compiled;
mod filters;
mod gateway;
mod growth;
mod lease;
mod loaded;
mod logs;
mod review;
mod schemas;
mod storages;
mod switch;
mod sync;
mod timelines;
mod topics;
mod versions;

use std::sync::Arc;

use rioni_log::{Log, LogError};
use rioni_metrics::{Counters, OpenConsumer};
use rioni_model::{
    event_type::EventType,
    faults::Invalid,
    gateway::Gateway,
    limits::RegistryLimits,
    name::EventTypeName,
    quoted,
    rights::{Charter, Denied},
};
use rioni_payload::schema::SchemaError;
use rioni_store::{Leases, Registered, Store, StoreError};
use tokio::sync::watch;
use uuid::Uuid;

pub use self::{
    async_api::AsyncApi, lease::Term, loaded::Loaded, logs::StorageSettings, sync::WritePermit,
};
use self::{cache::Cache, lease::Lease, logs::Logs};

#[derive(Clone, Debug)]
pub struct RegistrySettings {
    pub limits: RegistryLimits,
    pub schema_cache_bytes: usize,
    pub topic_prefix: String,
    pub storages: StorageSettings,
    pub leases: Leases,
    pub charter: Arc<Charter>,
    /// Refuse the breaking changes of schema that Nakadi lets pass.
    pub strict_evolution: bool,
}

pub struct Registry {
    store: Store,
    logs: Logs,
    settings: RegistrySettings,
    node: String,
    cache: Cache,
    lease: Lease,
    stream_lease: Lease,
    gateway: watch::Sender<Arc<Gateway>>,
}

#[derive(Debug, thiserror::Error)]
pub enum RegistryError {
    #[error("EventType \"{0}\" does not exist.")]
    NoSuchEventType(EventTypeName),
    #[error("EventType \"{}\" has no schema version {}.", .0, quoted(.1))]
    NoSuchSchema(EventTypeName, String),
    #[error("No schema version of EventType \"{0}\" equals the given one.")]
    NoMatchingSchema(EventTypeName),
    #[error("EventType \"{0}\" already exists.")]
    NameTaken(EventTypeName),
    #[error(
        "EventType \"{name}\" has {count} subscriptions, such as {example}; delete them first."
    )]
    Subscribed {
        name: EventTypeName,
        count: usize,
        example: Uuid,
    },
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("EventType \"{0}\" is being changed by other requests; try again.")]
    Contended(EventTypeName),
    #[error("The storage {} does not exist.", quoted(.0))]
    NoSuchStorage(String),
    #[error("The storage {} already exists.", quoted(.0))]
    StorageIdTaken(String),
    #[error("The storage {} cannot be deleted: {}.", quoted(.0), .1)]
    StorageInUse(String, &'static str),
    #[error("EventType \"{0}\" is already switching to another timeline.")]
    Switching(EventTypeName),
    #[error(
        "A node of an earlier release is running, which would mishandle this change; upgrade it first."
    )]
    OldNodes,
    #[error("The settings are being changed by other requests; try again.")]
    GatewayContended,
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error(
        "This node has lost touch with the store, and its lease has run out; try again, or on another node."
    )]
    LeaseExpired,
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Log(#[from] LogError),
}

impl From<SchemaError> for RegistryError {
    fn from(error: SchemaError) -> Self {
        Self::Invalid(Invalid(error.to_string()))
    }
}

impl Registry {
    /// Joins the nodes on this store. The caller then runs [`Self::run`].
    pub async fn join(
        store: Store,
        log: Arc<dyn Log>,
        settings: RegistrySettings,
    ) -> Result<Self, StoreError> {
        let node = Uuid::new_v4().to_string();
        let registry = Self {
            store,
            logs: Logs::new(log),
            node,
            cache: Cache::new(settings.schema_cache_bytes),
            lease: Lease::default(),
            stream_lease: Lease::default(),
            gateway: watch::Sender::default(),
            settings,
        };
        registry.refresh().await?;
        Ok(registry)
    }

    /// The node's background work. It ends when the future is dropped.
    pub async fn run(&self) {
        tokio::join!(
            self.keep_current(),
            self.confirm_revisions(),
            self.do_overdue_chores(),
            self.undo_abandoned_switches()
        );
    }

    pub fn node(&self) -> &str {
        &self.node
    }

    /// False while a change to an event type may have passed this node by.
    pub fn holds_lease(&self) -> bool {
        self.lease.term().is_some()
    }

    /// `None` while other nodes may have taken this node's streams for dead.
    pub fn stream_term(&self) -> Option<Term> {
        self.stream_lease.term()
    }

    /// `None` unless the type exists and this node has loaded it, so unknown names cost no memory.
    pub fn counters(&self, name: &EventTypeName) -> Option<Arc<Counters>> {
        self.cache.counters(name)
    }

    pub fn all_counters(&self) -> Vec<(EventTypeName, Arc<Counters>)> {
        self.cache.all_counters()
    }

    pub fn count_consumer(&self, name: &EventTypeName) -> Option<OpenConsumer> {
        self.counters(name).map(Counters::open_consumer)
    }

    /// Gives up the lease, so that no change waits for this node.
    pub async fn leave(&self) -> Result<(), StoreError> {
        self.store.remove_node(&self.node).await
    }

    pub async fn list(&self) -> Result<Vec<EventType>, RegistryError> {
        Ok(self.store.event_types().await?)
    }

    /// The next event types after a name. The empty name comes before all.
    pub async fn list_after(
        &self,
        name: &str,
        limit: i64,
    ) -> Result<Vec<EventType>, RegistryError> {
        Ok(self.store.event_types_after(name, limit).await?)
    }

    /// Reads from the store, so it shows every change that has returned.
    pub async fn get(&self, name: &EventTypeName) -> Result<Registered, RegistryError> {
        let registered = self.store.event_type(name).await?;
        registered.ok_or_else(|| RegistryError::NoSuchEventType(name.clone()))
    }
}
