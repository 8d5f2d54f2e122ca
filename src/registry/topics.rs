//! Makes the log's topics agree with the registry.

use std::time::Duration;

use uuid::Uuid;

use super::{Registry, RegistryError};
use crate::{
    log::TopicPolicy,
    model::{event_type::EventType, name::EventTypeName},
    store::Chore,
};

const CHORE_INTERVAL: Duration = Duration::from_secs(10);
/// Those on a dead cluster fall due again and again, and must leave time for the rest.
const CHORES_IN_A_ROW: usize = 32;
/// Kafka allows 249, but also names directories after a topic, with a suffix.
const TOPIC_MAX_BYTES: usize = 200;

/// Readable, and never used twice: a stale node cannot write into a type that was made again.
fn new_topic_name(prefix: &str, name: &EventTypeName) -> String {
    let suffix = &Uuid::new_v4().simple().to_string()[..12];
    let mut topic = format!("{prefix}.{name}");
    topic.truncate(TOPIC_MAX_BYTES - suffix.len() - 1);
    format!("{topic}.{suffix}")
}

pub fn policy(event_type: &EventType) -> TopicPolicy {
    let retention = Duration::from_millis(event_type.options.retention_time.unsigned_abs());
    let cleanup = event_type.cleanup_policy;
    TopicPolicy {
        retention: cleanup.expires().then_some(retention),
        compact: cleanup.compacts(),
    }
}

impl Registry {
    /// The chore removes the topic if this node dies before the registry has adopted it.
    pub(super) async fn plan_topic(
        &self,
        of: &EventType,
        storage: &str,
    ) -> Result<Chore, RegistryError> {
        let topic = new_topic_name(&self.settings.topic_prefix, &of.name);
        Ok(self.store.plan_chore(storage, &topic).await?)
    }

    pub(super) async fn make_topic(
        &self,
        of: &EventType,
        chore: &Chore,
    ) -> Result<(), RegistryError> {
        let log = self.log(&chore.storage).await?;
        Ok(log
            .create_topic(&chore.topic, of.partition_count, policy(of))
            .await?)
    }

    /// A chore that fails stays in the store, and some node does it later.
    pub(super) async fn try_chore(&self, chore: &Chore) -> bool {
        let outcome = self.do_chore(chore).await;
        outcome.inspect_err(|error| tracing::warn!(%error, topic = chore.topic, "a topic does not match the registry yet; will try again")).is_ok()
    }

    async fn do_chore(&self, chore: &Chore) -> Result<(), RegistryError> {
        let (log, mut applied) = (self.log(&chore.storage).await?, None);
        // Looks again after each step: a concurrent update must not be overwritten by an older one.
        loop {
            let wanted = self
                .store
                .topic_owner(&chore.topic)
                .await?
                .as_ref()
                .map(policy);
            match wanted {
                _ if applied == Some(wanted) => return Ok(self.store.finish_chore(chore).await?),
                Some(policy) => log.configure_topic(&chore.topic, policy).await?,
                None => log.delete_topic(&chore.topic).await?,
            }
            applied = Some(wanted);
        }
    }

    pub(super) async fn do_overdue_chores(&self) {
        loop {
            // A store that does not answer is reported by the refresh.
            for _ in 0..CHORES_IN_A_ROW {
                let Ok(Some(chore)) = self.store.claim_overdue_chore().await else {
                    break;
                };
                self.try_chore(&chore).await;
            }
            let _ = self.clean_up_timelines().await;
            let _ = self.store.remove_expired_nodes().await;
            tokio::time::sleep(CHORE_INTERVAL).await;
        }
    }
}
