//! Registering, listing and removing storages.

use std::sync::Arc;

use derive_new::new;
use rioni_log as log;
use rioni_model::{
    errors::Invalid,
    quoted,
    rights::{Denied, Right, Rights},
    storage::{KafkaConfiguration, MAX_STORAGES, OWN_STORAGE, Storage, StorageDraft, StorageType},
};
use rioni_store::{Ability, StorageChange, StorageRefusal, Store, StoreError};

use super::OldNodesError;
use crate::registry::Registry;

#[derive(new)]
pub struct Storages {
    store: Store,
    registry: Arc<Registry>,
}

#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    #[error("The storage {} does not exist.", quoted(.0))]
    NoSuchStorage(String),
    #[error("The storage {} already exists.", quoted(.0))]
    IdTaken(String),
    #[error("The storage {} cannot be deleted: {}.", quoted(.0), .1)]
    InUse(String, &'static str),
    #[error(transparent)]
    OldNodes(#[from] OldNodesError),
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Storages {
    /// Sorted by id.
    pub async fn list(&self) -> Result<Vec<Storage>, StoreError> {
        let default = self.store.default_storage().await?;
        // The node's own options are not shown, since they hold its password.
        let own = self.registry.logs.settings.own_brokers.clone();
        let own = own.map(|bootstrap_servers| KafkaConfiguration {
            bootstrap_servers,
            ..KafkaConfiguration::default()
        });
        let registered = self.store.storages().await?.into_iter();
        let mut all: Vec<_> = (registered.map(|(id, kafka)| (id, Some(kafka))))
            .chain([(OWN_STORAGE.to_owned(), own)])
            .map(|(id, kafka_configuration)| Storage {
                default: id == default,
                id,
                storage_type: match kafka_configuration {
                    Some(_) => StorageType::Kafka,
                    None => StorageType::Embedded,
                },
                kafka_configuration,
            })
            .collect();
        all.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(all)
    }

    pub async fn get(&self, id: &str) -> Result<Storage, StorageError> {
        let found = self.list().await?.into_iter().find(|one| one.id == id);
        found.ok_or_else(|| StorageError::NoSuchStorage(id.to_owned()))
    }

    /// As in Nakadi, the cluster is not contacted until it is used.
    pub async fn add(&self, draft: StorageDraft, rights: &Rights) -> Result<Storage, StorageError> {
        rights.on_gateway(Right::Write)?;
        rights.not_read_only()?;
        let storage = draft.checked()?;
        let kafka = storage.kafka_configuration.clone().unwrap_or_default();
        for (name, value) in &kafka.options {
            let field = format!("Field \"kafka_configuration.options\" has {name}, which");
            log::check_kafka_option(name, value)
                .map_err(|why| Invalid(format!("{field} {why}")))?;
        }
        if self.store.has_nodes_without(Ability::Storages).await? {
            return Err(OldNodesError.into());
        }
        let change = self
            .store
            .insert_storage(&storage.id, &kafka, storage.default);
        self.announce(&storage.id, change.await?).await?;
        Ok(storage)
    }

    /// Returns the storage as it was.
    pub async fn make_default(&self, id: &str, rights: &Rights) -> Result<Storage, StorageError> {
        let old = self.storage_to_change(id, rights).await?;
        self.announce(id, self.store.set_default_storage(id).await?)
            .await?;
        Ok(old)
    }

    /// Returns the storage as it was.
    pub async fn delete(&self, id: &str, rights: &Rights) -> Result<Storage, StorageError> {
        let old = self.storage_to_change(id, rights).await?;
        self.announce(id, self.store.delete_storage(id).await?)
            .await?;
        Ok(old)
    }

    async fn storage_to_change(&self, id: &str, rights: &Rights) -> Result<Storage, StorageError> {
        rights.on_gateway(Right::Write)?;
        rights.not_read_only()?;
        self.get(id).await
    }

    async fn announce(&self, id: &str, change: StorageChange) -> Result<(), StorageError> {
        let id = id.to_owned();
        let revision = change.map_err(|refusal| match refusal {
            StorageRefusal::Unknown => StorageError::NoSuchStorage(id),
            StorageRefusal::Taken => StorageError::IdTaken(id),
            StorageRefusal::TooMany => {
                Invalid(format!("There may be at most {MAX_STORAGES} storages.")).into()
            }
            StorageRefusal::IsDefault => {
                StorageError::InUse(id, "it is the default, or the nodes' own")
            }
            StorageRefusal::InUse => StorageError::InUse(id, "timelines have events on it"),
        })?;
        self.registry.membership.await_healthy_nodes(revision).await;
        Ok(())
    }
}
