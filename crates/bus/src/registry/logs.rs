//! The log behind each storage: the node's own, and Kafka clusters that are opened on first use.

use std::{collections::HashMap, path::PathBuf, sync::Arc, time::Duration};

use derive_new::new;
use parking_lot::Mutex;
use rioni_log::{self as log, KafkaSettings, Log, LogError, LogSettings};
use rioni_model::storage::{KafkaConfiguration, OWN_STORAGE};
use rioni_runtime::blocking::off_thread;
use rioni_store::{Priority, Store, StoreError};
use tokio::{sync::OnceCell, time::timeout};

/// What the flags say about storages.
#[derive(Clone, Debug)]
pub struct StorageSettings {
    /// `None` on the embedded log.
    pub own_brokers: Option<String>,
    pub secrets_dir: Option<PathBuf>,
    pub log: LogSettings,
    pub tail_consumers: usize,
    pub catch_up_consumers: usize,
    pub connect_timeout: Duration,
}

type Opened = (KafkaConfiguration, Arc<dyn Log>);

#[derive(new)]
pub struct Logs {
    store: Store,
    pub(crate) settings: StorageSettings,
    own: Arc<dyn Log>,
    /// A log closes when its last user lets go.
    #[new(default)]
    others: Mutex<HashMap<String, Arc<OnceCell<Opened>>>>,
}

impl Logs {
    pub async fn get(&self, storage: &str) -> Result<Arc<dyn Log>, LogError> {
        if storage == OWN_STORAGE {
            return Ok(self.own.clone());
        }
        let cell = self
            .others
            .lock()
            .entry(storage.to_owned())
            .or_default()
            .clone();
        if let Some((_, log)) = cell.get() {
            return Ok(log.clone());
        }
        // If one caller fails to open it the next tries, so each has its own timeout.
        let limit = self.settings.connect_timeout * 2;
        let opening = Box::pin(cell.get_or_try_init(|| self.open_log(storage)));
        let opened = timeout(limit, opening).await;
        let opened = opened.unwrap_or_else(|_| Err("it did not answer in time".to_owned()));
        let failed = |cause| LogError::Unavailable(format!("the storage {storage}: {cause}"));
        Ok(opened.map_err(failed)?.1.clone())
    }

    /// A storage that was deleted may have been registered again, with other settings.
    pub(super) async fn drop_changed(&self) -> Result<(), StoreError> {
        if !self.others.lock().is_empty() {
            let stored = self.store.storages().await?;
            self.others.lock().retain(|id, cell| match cell.get() {
                Some((kafka, _)) => stored.get(id) == Some(kafka),
                // One that is being opened must stay, or it would close under its first readers.
                None => Arc::strong_count(cell) > 1,
            });
        }
        Ok(())
    }

    async fn open_log(&self, storage: &str) -> Result<Opened, String> {
        // A commit may be waiting for this, so the query has its priority.
        let stored = Priority::Commit.scope(self.store.storages()).await;
        let stored = stored.map_err(|error| error.to_string());
        let kafka = stored?.remove(storage).ok_or("it is not registered")?;
        let (settings, definition) = (self.settings.clone(), kafka.clone());
        let client = off_thread(move || settings.client_for(definition)).await?;
        let log = log::open_kafka(client, self.settings.log.clone()).await;
        Ok((kafka, log.map_err(|error| error.to_string())?))
    }
}

impl StorageSettings {
    fn client_for(&self, kafka: KafkaConfiguration) -> Result<KafkaSettings, String> {
        Ok(KafkaSettings {
            tail_consumers: self.tail_consumers,
            catch_up_consumers: self.catch_up_consumers,
            ..KafkaSettings::of_storage(kafka, self.secrets_dir.as_deref(), self.connect_timeout)?
        })
    }
}
