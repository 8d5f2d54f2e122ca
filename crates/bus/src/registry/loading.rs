//! Loading an event type through the cache, and the permit to write to it.

use std::{sync::Arc, time::Duration};

use rioni_model::{
    name::EventTypeName,
    rights::{Right, Rights},
};
use rioni_store::{Priority, Registered};
use tokio::{
    sync::OwnedRwLockReadGuard,
    time::{Instant, timeout_at},
};

use super::{Loaded, Registry, RegistryError, lease::Term};

const ATTEMPTS: usize = 8;
/// Longer than a dead node's switch of timeline can hold an event type up.
const HOLD_TIMEOUT: Duration = Duration::from_secs(15);

/// The right to write to one revision of an event type. Changes to the type wait for it.
pub struct WritePermit {
    pub loaded: Arc<Loaded>,
    pub term: Term,
    _running: OwnedRwLockReadGuard<()>,
}

impl Registry {
    /// Reads from the store, so it shows every change that has returned.
    pub async fn get(&self, name: &EventTypeName) -> Result<Registered, RegistryError> {
        let registered = self.store.event_type(name).await?;
        registered.ok_or_else(|| RegistryError::NoSuchEventType(name.clone()))
    }

    pub async fn load_for(
        &self,
        name: &EventTypeName,
        rights: &Rights,
        right: Right,
    ) -> Result<Arc<Loaded>, RegistryError> {
        let loaded = self.load(name).await?;
        rights.on_event_type(&loaded.event_type, right)?;
        Ok(loaded)
    }

    /// From the cache. A name that is not there is looked up, so a new type works at once. Waits
    /// while a switch of timeline holds the type up.
    pub async fn load(&self, name: &EventTypeName) -> Result<Arc<Loaded>, RegistryError> {
        if let Some(loaded) = self.cache.get(name).filter(|loaded| !loaded.is_held) {
            return Ok(loaded);
        }
        Box::pin(self.load_when_released(name)).await
    }

    async fn load_when_released(&self, name: &EventTypeName) -> Result<Arc<Loaded>, RegistryError> {
        let deadline = Instant::now() + HOLD_TIMEOUT;
        loop {
            let loaded = self.load_even_if_held(name).await?;
            if !loaded.is_held {
                return Ok(loaded);
            }
            let freed = timeout_at(deadline, loaded.outdated()).await;
            freed.map_err(|_| RegistryError::Contended(name.clone()))?;
        }
    }

    async fn load_even_if_held(&self, name: &EventTypeName) -> Result<Arc<Loaded>, RegistryError> {
        let _loading = self.cache.lock_for_loading(name).await;
        for _ in 0..ATTEMPTS {
            let loaded = match self.cache.get(name) {
                // A commit may be waiting for this lock, so the query has its priority.
                None => self
                    .cache
                    .insert(Priority::Commit.scope(self.get(name)).await?),
                cached => cached,
            };
            if let Some(loaded) = loaded {
                return Ok(loaded);
            }
        }
        Err(RegistryError::Contended(name.clone()))
    }

    /// For a partition that may be newer than this node's cache.
    pub async fn load_covering(
        &self,
        name: &EventTypeName,
        partition: u32,
    ) -> Result<Arc<Loaded>, RegistryError> {
        let loaded = self.load(name).await?;
        if partition < loaded.event_type.partition_count {
            return Ok(loaded);
        }
        // It is not in the cache, so nothing else would ever tell its users to load it again.
        let fresh = Loaded::from(self.get(name).await?);
        fresh.mark_outdated();
        Ok(Arc::new(fresh))
    }

    pub async fn begin_write(&self, name: &EventTypeName) -> Result<WritePermit, RegistryError> {
        for _ in 0..ATTEMPTS {
            let term = self
                .membership
                .write_term()
                .ok_or(RegistryError::LeaseExpired)?;
            let loaded = self.load(name).await?;
            if let Some(running) = loaded.begin_write() {
                return Ok(WritePermit {
                    loaded,
                    term,
                    _running: running,
                });
            }
        }
        Err(RegistryError::Contended(name.clone()))
    }

    /// False if the lease has lapsed since the permit was given: a change may not have waited.
    pub fn still_holds(&self, permit: &WritePermit) -> bool {
        self.membership.write_term() == Some(permit.term)
    }
}
