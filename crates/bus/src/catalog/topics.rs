//! Makes the log's topics agree with the registry.

use std::{sync::Arc, time::Duration};

use derive_new::new;
use rioni_log::{Log, LogError, TopicPolicy};
use rioni_model::{event_type::EventType, name::EventTypeName, source::is_alias};
use rioni_runtime::workers::LogFailure;
use rioni_store::{Change, Intent, Registered, Store, TopicJob, TopicOwner};
use tokio::time::Instant;
use uuid::Uuid;

use super::CatalogError;
use crate::registry::Registry;

const JOB_INTERVAL: Duration = Duration::from_secs(10);
const COPY_TIMEOUT: Duration = Duration::from_secs(5);
const COPY_POLL: Duration = Duration::from_millis(50);
/// Jobs on a dead cluster fall due again and again, and must leave time for the rest.
const JOBS_IN_A_ROW: usize = 32;
/// Kafka allows 249, but also names directories after a topic, with a suffix.
const TOPIC_MAX_BYTES: usize = 200;

/// Readable, and never used twice: a stale node cannot write into a type that was made again.
fn new_topic_name(prefix: &str, name: &EventTypeName) -> String {
    let suffix = &Uuid::new_v4().simple().to_string()[..12];
    let mut topic = format!("{prefix}.{name}");
    topic.truncate(TOPIC_MAX_BYTES - suffix.len() - 1);
    format!("{topic}.{suffix}")
}

/// The policy of the active timeline.
pub fn policy(event_type: &EventType) -> TopicPolicy {
    TopicPolicy {
        retention: event_type.retention(),
        compact: event_type.cleanup_policy.compacts(),
    }
}

/// A closed timeline is from before compaction was turned on. Its records have no compaction keys,
/// so the cleaner would drop them, or take their partition keys for such.
fn policy_of(owner: TopicOwner) -> TopicPolicy {
    let active = policy(&owner.event_type);
    TopicPolicy {
        compact: active.compact && owner.is_active,
        ..active
    }
}

async fn remove(log: &dyn Log, topic: &str) -> Result<(), LogError> {
    log.delete_topic(topic).await?;
    tracing::info!(topic, "removed a topic");
    Ok(())
}

/// Keeps a topic that has events: a timeline used it, even if a restored store does not show that.
async fn remove_if_empty(log: &dyn Log, topic: &str, partitions: u32) -> Result<(), LogError> {
    match log.bounds(topic, &Vec::from_iter(0..partitions)).await {
        Ok(bounds) if bounds.iter().all(|bounds| bounds.end == 0) => remove(log, topic).await,
        Ok(_) => {
            tracing::warn!(
                topic,
                "a topic that no event type owns has events, and is left alone"
            );
            Ok(())
        }
        Err(LogError::NoSuchTopic(_)) => Ok(()),
        Err(error) => Err(error),
    }
}

#[derive(new)]
pub struct Topics {
    store: Store,
    registry: Arc<Registry>,
    prefix: String,
}

impl Topics {
    /// False if work on a topic is left for later.
    pub async fn carry_out(&self, change: Change) -> bool {
        self.registry
            .membership
            .await_healthy_nodes(change.revision)
            .await;
        let mut done = true;
        for job in &change.jobs {
            done &= self.try_job(job).await;
        }
        done
    }

    /// The job removes the topic if this node dies before the registry has adopted it.
    pub async fn plan(&self, of: &EventType, storage: &str) -> Result<TopicJob, CatalogError> {
        let topic = match &of.source {
            Some(source) => {
                let log = self.registry.logs.get(storage).await?;
                source.new_alias(log.describe_topic(&source.topic).await?.id)
            }
            None => new_topic_name(&self.prefix, &of.name),
        };
        Ok(self
            .store
            .plan_new_topic(storage, &topic, of.partition_count)
            .await?)
    }

    pub async fn make(&self, of: &EventType, job: &TopicJob) -> Result<(), CatalogError> {
        let log = self.registry.logs.get(&job.storage).await?;
        let made = log
            .create_topic(&job.topic, of.partition_count, policy(of))
            .await;
        if let Err(LogError::Refused(_)) = made {
            self.store.finish_topic_job(job).await?;
        }
        Ok(made?)
    }

    /// Refuses a retention that the log would refuse. An outage is no refusal: the job waits it out.
    pub async fn check_retention(
        &self,
        old: &Registered,
        new: &EventType,
    ) -> Result<(), CatalogError> {
        let active = old.timelines.active();
        // Compaction starts on a new topic.
        let wanted = TopicPolicy {
            retention: new.retention(),
            ..policy(&old.event_type)
        };
        let check = async {
            self.registry
                .logs
                .get(&active.storage)
                .await?
                .check_policy(&active.topic, wanted)
                .await
        };
        match check.await {
            Err(refusal @ LogError::Refused(_)) => Err(refusal.into()),
            _ => Ok(()),
        }
    }

    /// A job that fails stays in the store, and some node does it later.
    pub async fn try_job(&self, job: &TopicJob) -> bool {
        let outcome = self.run_job(job).await;
        outcome.inspect_err(|error| tracing::warn!(%error, topic = job.topic, "a topic does not match the registry yet; will try again")).unwrap_or(false)
    }

    /// False if the job is left for later.
    async fn run_job(&self, job: &TopicJob) -> Result<bool, CatalogError> {
        let topic = &job.topic;
        if is_alias(topic) {
            self.store.finish_topic_job(job).await?;
            return Ok(true);
        }
        if self.store.is_adopted_topic(topic).await? {
            return Ok(false);
        }
        let log = self.registry.logs.get(&job.storage).await?;
        if let Some(owner) = self.store.topic_owner(topic).await?
            && !self.have_open_events_copied(&owner.event_type).await?
        {
            return Ok(false);
        }
        let mut applied = None;
        // Looks again after each step: a concurrent update must not be overwritten by an older one.
        while let Some(wanted) = self.store.topic_owner(topic).await?.map(policy_of) {
            if applied.replace(wanted) == Some(wanted) {
                self.store.finish_topic_job(job).await?;
                return Ok(true);
            }
            log.configure_topic(topic, wanted).await?;
        }
        match self.store.topic_job_intent(topic).await? {
            Intent::Remove => remove(&*log, topic).await?,
            Intent::RemoveIfEmpty { partitions } => {
                remove_if_empty(&*log, topic, partitions).await?
            }
            Intent::Configure => {
                let is_dropped = self.store.drop_ownerless_topic_job(job).await?;
                if is_dropped {
                    tracing::warn!(
                        topic,
                        "no event type owns this topic, and nothing says to remove it; it is left alone"
                    );
                }
                return Ok(is_dropped);
            }
        }
        self.store.finish_topic_job(job).await?;
        Ok(true)
    }

    /// Queues and webhooks leave their open events in the log, trusting the retention that it had. False
    /// if they take long.
    async fn have_open_events_copied(&self, of: &EventType) -> Result<bool, CatalogError> {
        self.store.ask_for_copies(&of.name).await?;
        let deadline = Instant::now() + COPY_TIMEOUT;
        while self.store.owes_copies(&of.name).await? {
            if Instant::now() >= deadline {
                return Ok(false);
            }
            tokio::time::sleep(COPY_POLL).await;
        }
        Ok(true)
    }

    async fn remove_expired_timelines(&self) -> Result<(), CatalogError> {
        for closed in self.store.closed_timelines().await? {
            let event_type = &closed.event_type;
            let closed_for = Duration::from_millis(closed.closed_for_ms.max(0).unsigned_abs());
            if event_type
                .retention()
                .is_none_or(|retention| closed_for < retention)
            {
                continue;
            }
            let old = self.registry.get(&event_type.name).await?;
            let oldest = old.timelines.live().next();
            // Otherwise its retention may have been raised meanwhile, or another node was quicker.
            if old.event_type.updated_at == event_type.updated_at
                && let Some(timeline) = oldest.filter(|one| i64::from(one.order) == closed.order)
                && let Some(change) = self.store.clean_up_timeline(&old, timeline).await?
            {
                tracing::info!(
                    topic = timeline.topic,
                    "removing a timeline past its retention"
                );
                self.carry_out(change).await;
            }
        }
        Ok(())
    }

    pub async fn maintain(self: Arc<Self>) {
        loop {
            for _ in 0..JOBS_IN_A_ROW {
                let claimed = self.store.claim_overdue_topic_job().await;
                let Some(job) = claimed.or_log("claim a topic job").flatten() else {
                    break;
                };
                self.try_job(&job).await;
            }
            (self.remove_expired_timelines().await).or_log("remove expired timelines");
            (self.store.remove_expired_nodes().await).or_log("remove expired nodes");
            tokio::time::sleep(JOB_INTERVAL).await;
        }
    }
}
