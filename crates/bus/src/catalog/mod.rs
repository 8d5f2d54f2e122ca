//! Changing event types, their timelines and their storages, in the store and in the log.

mod async_api;
mod changes;
mod filters;
mod growth;
mod history;
mod impact;
mod paths;
mod review;
mod schemas;
mod sources;
mod storages;
mod switch;
mod timelines;
mod topics;

use std::sync::Arc;

use rioni_log::LogError;
use rioni_model::{
    errors::Invalid,
    event_type::EventType,
    id::SubscriptionId,
    impact::Impact,
    limits::RegistryLimits,
    name::EventTypeName,
    precondition::Outdated,
    rights::{Denied, Right, Rights},
};
use rioni_payload::schema::Incompatible;
use rioni_runtime::workers::Workers;
use rioni_store::{Store, StoreError};

use self::topics::Topics;
pub use self::{
    async_api::AsyncApi,
    filters::filter_warnings,
    paths::path_warnings,
    schemas::{SchemaLookupError, Schemas},
    sources::require_own_topics,
    storages::{StorageError, Storages},
    switch::TimelineSwitcher,
};
use crate::registry::{Registry, RegistryError};

/// What an event type's definition is checked against.
#[derive(Clone, Copy)]
pub struct CatalogSettings {
    pub limits: RegistryLimits,
    /// Refuse the breaking changes of schema that Nakadi lets pass.
    pub strict_evolution: bool,
}

pub struct Catalog {
    pub schemas: Schemas,
    pub storages: Arc<Storages>,
    pub switcher: Arc<TimelineSwitcher>,
    store: Store,
    registry: Arc<Registry>,
    topics: Arc<Topics>,
    settings: CatalogSettings,
}

/// Why an event type cannot be created, changed or deleted.
#[derive(Debug, thiserror::Error)]
pub enum CatalogError {
    #[error("EventType \"{0}\" already exists.")]
    NameTaken(EventTypeName),
    #[error(
        "EventType \"{name}\" has {count} subscriptions, such as {example}; delete them first."
    )]
    Subscribed {
        name: EventTypeName,
        count: usize,
        example: SubscriptionId,
    },
    #[error("EventType \"{0}\" is already switching to another timeline.")]
    Switching(EventTypeName),
    #[error(
        "EventType \"{0}\" is on a topic that Nakadi may get back. Its retention, cleanup policy, partitions and timeline can change after `rioni adopt finish`."
    )]
    Adopted(EventTypeName),
    #[error("The source cannot be checked: {0}")]
    SourceUnavailable(String),
    #[error(transparent)]
    Outdated(#[from] Outdated),
    #[error(transparent)]
    Incompatible(#[from] Incompatible),
    /// What a dry run gives in place of `Incompatible`.
    #[error("{0}")]
    WouldBreak(Incompatible, Box<Impact>),
    #[error(transparent)]
    OldNodes(#[from] OldNodesError),
    #[error(transparent)]
    Registry(#[from] RegistryError),
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Log(#[from] LogError),
}

#[derive(Debug, thiserror::Error)]
#[error(
    "A node of an earlier release is running, which would mishandle this change; upgrade it first."
)]
pub struct OldNodesError;

impl CatalogError {
    fn contended(name: &EventTypeName) -> Self {
        RegistryError::Contended(name.clone()).into()
    }
}

impl Catalog {
    pub fn start(
        store: Store,
        registry: Arc<Registry>,
        settings: CatalogSettings,
        topic_prefix: String,
        workers: &mut Workers,
    ) -> Arc<Self> {
        let topics = Arc::new(Topics::new(store.clone(), registry.clone(), topic_prefix));
        let storages = Arc::new(Storages::new(store.clone(), registry.clone()));
        let switcher = Arc::new(TimelineSwitcher::new(
            store.clone(),
            registry.clone(),
            topics.clone(),
            storages.clone(),
        ));
        workers.spawn("maintain topics", topics.clone().maintain());
        workers.spawn("undo abandoned switches", switcher.clone().undo_abandoned());
        Arc::new(Self {
            schemas: Schemas::new(store.clone(), settings),
            storages,
            switcher,
            store,
            registry,
            topics,
            settings,
        })
    }

    pub async fn list(&self) -> Result<Vec<EventType>, StoreError> {
        self.store.event_types().await
    }

    /// The next event types after a name. The empty name comes before all.
    pub async fn list_after(&self, name: &str, limit: i64) -> Result<Vec<EventType>, StoreError> {
        self.store.event_types_after(name, limit).await
    }

    /// Reads from the store, so it shows every change that has returned.
    pub async fn get_for(
        &self,
        name: &EventTypeName,
        rights: &Rights,
        right: Right,
    ) -> Result<EventType, RegistryError> {
        let event_type = self.registry.get(name).await?.event_type;
        rights.on_event_type(&event_type, right)?;
        Ok(event_type)
    }
}
