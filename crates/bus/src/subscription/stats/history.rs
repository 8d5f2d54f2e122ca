//! What health needs remembered: a short history of lag, and when a queue's workers last asked.

use std::{sync::Arc, time::Duration};

use rioni_api::LagSample;
use rioni_model::{id::SubscriptionId, timestamp::Timestamp};
use rioni_runtime::{clock, workers::LogFailure};
use rioni_store::{Lags, Priority, Scope};
use tokio::time::sleep;

use super::{MAX_SURVEYED, Stats};
use crate::subscription::Result;

const SAMPLES: i64 = 120;
/// A trend is taken over so many intervals.
const TREND_SAMPLES: i64 = 4;
const LOG_TIMEOUT: Duration = Duration::from_secs(10);

impl Stats {
    fn interval_ms(&self) -> Option<i64> {
        Some(self.health.history_interval?.as_millis() as i64)
    }

    pub(super) async fn history(
        &self,
        id: SubscriptionId,
        created_at: Timestamp,
    ) -> Result<Vec<LagSample>> {
        let Some(interval_ms) = self.interval_ms() else {
            return Ok(Vec::new());
        };
        let since = (clock::now().millis() - SAMPLES * interval_ms).max(created_at.millis());
        let sample = |(at, unconsumed_events)| LagSample {
            at: Timestamp::from_millis(at),
            unconsumed_events,
        };
        Ok(self
            .store
            .lag_history(id, since)
            .await?
            .into_iter()
            .map(sample)
            .collect())
    }

    pub(super) async fn earlier_sample(
        &self,
        scope: Scope,
        now_ms: i64,
    ) -> Result<Option<(i64, Lags)>> {
        let Some(interval_ms) = self.interval_ms() else {
            return Ok(None);
        };
        let since = now_ms - TREND_SAMPLES * interval_ms;
        Ok(self.store.lag_sample_since(scope, since).await?)
    }

    pub(super) async fn keep_history(self: Arc<Self>, interval: Duration) {
        loop {
            sleep(interval / 4).await;
            Priority::Webhook
                .scope(self.take_sample(interval))
                .await
                .or_log("sample lag");
        }
    }

    async fn take_sample(&self, interval: Duration) -> Result<()> {
        let Some(at) = self.store.claim_lag_sample(interval).await? else {
            return Ok(());
        };
        let survey = self
            .survey(Scope::Newest(MAX_SURVEYED), LOG_TIMEOUT)
            .await?;
        let started = survey
            .subscriptions
            .iter()
            .filter(|it| !it.unread.is_empty());
        let lags = started.map(|it| (it.status.definition.id, it.health.unconsumed_events));
        let oldest = at - SAMPLES * interval.as_millis() as i64;
        Ok(self
            .store
            .save_lag_sample(at, lags.collect(), oldest)
            .await?)
    }

    pub(super) async fn record_workers(self: Arc<Self>) {
        loop {
            sleep(self.health.asking_interval().min(Duration::from_secs(1))).await;
            let asked = self.asking.take_due();
            if !asked.is_empty() {
                let noting = self.store.note_asking(asked, self.health.patience);
                Priority::Queue.scope(noting).await.or_log("note workers");
            }
        }
    }
}
