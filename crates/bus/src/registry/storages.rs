//! Registering, listing and removing storages.

use rioni_log as log;
use rioni_model::{
    faults::Invalid,
    rights::{Right, Rights},
    storage::{KafkaConfiguration, MAX_STORAGES, OWN_STORAGE, Storage, StorageDraft, StorageType},
};
use rioni_store::{Ability, StorageChange, StorageRefusal};

use super::{Registry, RegistryError};

impl Registry {
    /// Sorted by id.
    pub async fn storages(&self) -> Result<Vec<Storage>, RegistryError> {
        let default = self.store.default_storage().await?;
        // The node's own options are not shown, since they hold its password.
        let own = self.settings.storages.own_brokers.clone();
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

    pub async fn storage(&self, id: &str) -> Result<Storage, RegistryError> {
        let found = self.storages().await?.into_iter().find(|one| one.id == id);
        found.ok_or_else(|| RegistryError::NoSuchStorage(id.to_owned()))
    }

    /// As in Nakadi, the cluster is not contacted until it is used.
    pub async fn add_storage(
        &self,
        draft: StorageDraft,
        rights: &Rights,
    ) -> Result<Storage, RegistryError> {
        rights.on_gateway(Right::Write)?;
        rights.not_read_only()?;
        let storage = draft.checked()?;
        let kafka = storage.kafka_configuration.clone().unwrap_or_default();
        for (name, value) in &kafka.options {
            let field = format!("Field \"kafka_configuration.options\" has {name}, which");
            log::check_kafka_option(name, value)
                .map_err(|why| Invalid(format!("{field} {why}")))?;
        }
        self.require_of_all_nodes(Ability::Storages).await?;
        let change = self
            .store
            .insert_storage(&storage.id, &kafka, storage.default);
        self.announce(&storage.id, change.await?).await?;
        Ok(storage)
    }

    /// Returns the storage as it was.
    pub async fn make_default(&self, id: &str, rights: &Rights) -> Result<Storage, RegistryError> {
        let old = self.storage_to_change(id, rights).await?;
        self.announce(id, self.store.set_default_storage(id).await?)
            .await?;
        Ok(old)
    }

    /// Returns the storage as it was.
    pub async fn delete_storage(
        &self,
        id: &str,
        rights: &Rights,
    ) -> Result<Storage, RegistryError> {
        let old = self.storage_to_change(id, rights).await?;
        self.announce(id, self.store.delete_storage(id).await?)
            .await?;
        Ok(old)
    }

    pub(super) async fn require_of_all_nodes(&self, ability: Ability) -> Result<(), RegistryError> {
        match self.store.has_nodes_without(ability).await? {
            true => Err(RegistryError::OldNodes),
            false => Ok(()),
        }
    }

    async fn storage_to_change(&self, id: &str, rights: &Rights) -> Result<Storage, RegistryError> {
        rights.on_gateway(Right::Write)?;
        rights.not_read_only()?;
        self.storage(id).await
    }

    async fn announce(&self, id: &str, change: StorageChange) -> Result<(), RegistryError> {
        let id = id.to_owned();
        let revision = change.map_err(|refusal| match refusal {
            StorageRefusal::Unknown => RegistryError::NoSuchStorage(id),
            StorageRefusal::Taken => RegistryError::StorageIdTaken(id),
            StorageRefusal::TooMany => {
                Invalid(format!("There may be at most {MAX_STORAGES} storages.")).into()
            }
            StorageRefusal::IsDefault => {
                RegistryError::StorageInUse(id, "it is the default, or the nodes' own")
            }
            StorageRefusal::InUse => RegistryError::StorageInUse(id, "timelines have events on it"),
        })?;
        self.settle(revision).await;
        Ok(())
    }
}
