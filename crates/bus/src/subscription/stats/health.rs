//! One subscription's health, as a caller may know it.

use std::{borrow::Cow, time::Duration};

use rioni_api::{HealthReport, PartitionHealth};
use rioni_model::{
    rights::Rights,
    subscription::{Subscription, health::Health},
    timestamp::Timestamp,
};
use rioni_store::{PartitionStatus, Scope};

use super::Stats;
use crate::subscription::{Operation, Result, SubscriptionError};

/// For a request, which gets "not checked" in place of a longer wait.
pub(super) const LOG_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
pub struct HealthSettings {
    /// How long a healthy consumer may leave an event waiting.
    pub patience: Duration,
    pub history_interval: Option<Duration>,
}

impl HealthSettings {
    pub(super) fn patience_ms(self) -> i64 {
        self.patience.as_millis() as i64
    }

    /// How often a node writes that a queue's workers ask.
    pub(super) fn asking_interval(self) -> Duration {
        (self.patience / 4).min(Duration::from_secs(5))
    }
}

impl Stats {
    pub async fn report(&self, of: &Subscription, rights: &Rights) -> Result<HealthReport> {
        let mut survey = self.survey(Scope::One(of.id), LOG_TIMEOUT).await?;
        let found = survey.subscriptions.pop();
        let found =
            found.ok_or_else(|| SubscriptionError::NoSuchSubscription(of.id.to_string()))?;
        let partition = |row: PartitionStatus| PartitionHealth {
            event_type: row.key.event_type,
            partition: row.key.partition.to_string(),
            batch_limit: row.batch_limit.filter(|_| of.delivery.is_none()),
            last_commit_at: row.committed_at.map(Timestamp::from_millis),
        };
        Ok(HealthReport {
            health: self
                .as_seen_with(rights, of, &found.health)
                .await?
                .into_owned(),
            partitions: found.status.partitions.into_iter().map(partition).collect(),
            history: self.history(of.id, of.created_at).await?,
        })
    }

    pub(super) async fn as_seen_with<'a>(
        &self,
        rights: &Rights,
        of: &Subscription,
        health: &'a Health,
    ) -> Result<Cow<'a, Health>> {
        Ok(
            if self
                .access
                .refusal(of, rights, Operation::Stats)
                .await?
                .is_some()
            {
                let cause = "You may not view this subscription, or one of its event types.";
                Cow::Owned(Health::not_checked(cause, health.measured_at))
            } else if self
                .access
                .refusal(of, rights, Operation::ReadDeadLetters)
                .await?
                .is_some()
            {
                Cow::Owned(health.without_dead_letters(of.parks_events()))
            } else {
                Cow::Borrowed(health)
            },
        )
    }
}
