//! The gateway's settings on this node, and the rights that follow from them.

use std::sync::Arc;

use rioni_model::{
    event_type::EventType,
    faults::Invalid,
    gateway::Gateway,
    name::EventTypeName,
    rights::{Caller, Right, Rights},
};
use rioni_store::StoreError;
use tokio::sync::watch;

use super::{Loaded, Registry, RegistryError, changes::ATTEMPTS};

impl Registry {
    pub fn rights(&self, caller: Caller) -> Rights {
        Rights {
            caller,
            gateway: self.gateway.borrow().clone(),
            charter: self.settings.charter.clone(),
        }
    }

    pub fn watch_gateway(&self) -> watch::Receiver<Arc<Gateway>> {
        self.gateway.subscribe()
    }

    /// Changes whenever an event type or the gateway's settings have, and after both are in effect.
    pub fn revision(&self) -> i64 {
        self.cache.revision()
    }

    /// From the store.
    pub async fn get_for(
        &self,
        name: &EventTypeName,
        rights: &Rights,
        right: Right,
    ) -> Result<EventType, RegistryError> {
        let event_type = self.get(name).await?.event_type;
        rights.on_event_type(&event_type, right)?;
        Ok(event_type)
    }

    /// From the cache.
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

    /// Returns the settings as they were, once the nodes that answer have the new ones.
    pub async fn change_gateway(
        &self,
        by: &Rights,
        right: Right,
        edit: impl Fn(&mut Gateway) -> Result<(), Invalid>,
    ) -> Result<Gateway, RegistryError> {
        for _ in 0..ATTEMPTS {
            let old = self.store.gateway().await?;
            // Judged on the settings that it replaces, or a slow request could undo its sender's removal.
            Rights {
                gateway: Arc::new(old.clone()),
                ..by.clone()
            }
            .on_gateway(right)?;
            let mut new = old.clone();
            edit(&mut new)?;
            if let Some(revision) = self.store.replace_gateway(&old, &new).await? {
                self.settle(revision).await;
                return Ok(old);
            }
        }
        Err(RegistryError::GatewayContended)
    }

    pub(super) async fn refresh_gateway(&self) -> Result<(), StoreError> {
        let stored = self.store.gateway().await?;
        if **self.gateway.borrow() != stored {
            self.gateway.send_replace(Arc::new(stored));
        }
        Ok(())
    }
}
