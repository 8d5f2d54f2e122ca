//! Measures one subscription or many: the store says where they are, and the log what follows.

use std::{collections::BTreeMap, time::Duration};

use futures_util::{StreamExt, stream};
use rioni_model::{name::EventTypeName, subscription::health::Health};
use rioni_store::{PartitionStatus, Scope, SubscriptionStatus};
use tokio::time::{Instant, timeout, timeout_at};

use super::{
    Stats,
    ages::{Next, Stretch},
    facts::Moment,
};
use crate::subscription::{Result, SubscriptionError};

const STORE_TIMEOUT: Duration = Duration::from_secs(10);
/// Few, since streams use the same clients.
const QUERIES_AT_ONCE: usize = 4;

pub struct Survey {
    /// Also those past the scope's limit.
    pub total: i64,
    /// Newest first.
    pub subscriptions: Vec<Surveyed>,
}

pub struct Surveyed {
    pub status: SubscriptionStatus,
    /// One for each of the status's partitions. `None` where the log did not answer.
    pub unread: Vec<Option<Unread>>,
    pub health: Health,
}

/// What the log holds after a stored cursor.
pub struct Unread {
    pub events: i64,
    /// The offsets that retention has taken first.
    pub expired: i64,
    /// When the first of the events was appended, if that has been read.
    pub oldest_at_ms: Option<i64>,
    stretch: Stretch,
}

/// A subscription's place in the survey, and a partition's in that subscription.
type Place = (usize, usize);

impl Stats {
    /// The log gets `log_timeout` for the partitions' ends, and as much for the oldest events.
    pub(super) async fn survey(&self, scope: Scope, log_timeout: Duration) -> Result<Survey> {
        let overview = timeout(STORE_TIMEOUT, self.store.overview(scope)).await;
        let overview = overview
            .map_err(|_| SubscriptionError::Unavailable("The store did not answer in time"))??;
        let statuses = overview.subscriptions;
        let mut unread = self
            .read_ends(&statuses, Instant::now() + log_timeout)
            .await;

        let deadline = Instant::now() + log_timeout;
        self.count_replayed(&statuses, &mut unread, deadline).await;
        self.add_ages(&statuses, &mut unread, overview.now_ms, deadline)
            .await;

        let moment = Moment::new(
            overview.now_ms,
            self.earlier_sample(scope, overview.now_ms).await?,
        );
        let mut subscriptions = Vec::new();
        for (status, unread) in statuses.into_iter().zip(unread) {
            let health = Health::of(&self.facts(&status, &unread, &moment));
            subscriptions.push(Surveyed {
                status,
                unread,
                health,
            });
            tokio::task::consume_budget().await;
        }
        Ok(Survey {
            total: overview.total,
            subscriptions,
        })
    }

    /// One query of the log serves every subscription to an event type.
    async fn read_ends(
        &self,
        statuses: &[SubscriptionStatus],
        deadline: Instant,
    ) -> Vec<Vec<Option<Unread>>> {
        let mut by_type = BTreeMap::<_, Vec<_>>::new();
        for (one, status) in statuses.iter().enumerate() {
            for (index, row) in status.partitions.iter().enumerate() {
                by_type
                    .entry(&row.key.event_type)
                    .or_default()
                    .push(((one, index), row));
            }
        }
        let mut queries = Vec::new();
        for (name, rows) in &by_type {
            queries.push(self.unread_in(name, rows));
        }
        // So that a survey that runs out of time does not always miss the same ones.
        fastrand::shuffle(&mut queries);
        let unknown =
            |status: &SubscriptionStatus| Vec::from_iter(status.partitions.iter().map(|_| None));
        let mut all = Vec::from_iter(statuses.iter().map(unknown));
        let mut answers = stream::iter(queries).buffer_unordered(QUERIES_AT_ONCE);
        while let Ok(Some(answer)) = timeout_at(deadline, answers.next()).await {
            for ((one, index), unread) in answer.unwrap_or_default() {
                all[one][index] = Some(unread);
            }
        }
        all
    }

    async fn unread_in(
        &self,
        name: &EventTypeName,
        rows: &[(Place, &PartitionStatus)],
    ) -> Result<Vec<(Place, Unread)>> {
        let last = rows.iter().map(|(_, row)| row.key.partition).max();
        let loaded = self
            .streams
            .registry
            .load_covering(name, last.unwrap_or(0))
            .await?;
        let extents = self.streams.all_extents(&loaded).await?;
        let extents = Vec::from_iter(extents.iter());
        let mut all = Vec::new();
        for (place, row) in rows {
            let Some(extent) = extents.get(row.key.partition as usize) else {
                continue;
            };
            let stretch = Stretch::after(row.committed, extent, &loaded);
            let unread = Unread {
                events: extent.lag(stretch.after)?.max(0),
                expired: extent.expired_after(row.committed)?,
                oldest_at_ms: None,
                stretch,
            };
            all.push((*place, unread));
        }
        Ok(all)
    }

    async fn count_replayed(
        &self,
        statuses: &[SubscriptionStatus],
        all: &mut [Vec<Option<Unread>>],
        deadline: Instant,
    ) {
        let mut shared = Vec::new();
        for (status, unread) in statuses.iter().zip(all) {
            let rows = status.partitions.iter().zip(unread);
            shared.extend(
                rows.filter(|(row, _)| row.key.is_redrive())
                    .map(|(_, it)| (status.definition.id, it)),
            );
        }
        // The earliest first, so that the index is read once.
        shared.sort_by_key(|(_, it)| it.as_ref().map(|it| it.stretch.after));
        for (id, slot) in shared {
            let Some(unread) = slot.take() else { continue };
            let replayed =
                timeout_at(deadline, self.redrive.waiting_for(id, &unread.stretch)).await;
            *slot = replayed.ok().and_then(|it| it.ok()).map(|replayed| Unread {
                events: replayed.events,
                // The store still has those letters.
                expired: 0,
                oldest_at_ms: replayed.oldest_at_ms,
                ..unread
            });
        }
    }

    async fn add_ages(
        &self,
        statuses: &[SubscriptionStatus],
        all: &mut [Vec<Option<Unread>>],
        now_ms: i64,
        deadline: Instant,
    ) {
        let mut backlogs = Vec::new();
        for (status, unread) in statuses.iter().zip(all) {
            for (row, unread) in status.partitions.iter().zip(unread) {
                let backlog = unread
                    .as_mut()
                    .filter(|it| it.events > 0 && !row.key.is_redrive());
                let has_moved = row
                    .moved_at
                    .is_some_and(|at| now_ms - at < self.health.patience_ms());
                backlogs.extend(backlog.map(|it| (row.owner.is_none() || has_moved, it)));
            }
        }
        // Not all may be read, so those that may be stalled come first.
        fastrand::shuffle(&mut backlogs);
        backlogs.sort_by_key(|(cannot_be_stalled, _)| *cannot_be_stalled);
        let wanted = Vec::from_iter(backlogs.iter().map(|(_, it)| it.stretch.clone()));
        self.ages.learn(wanted, deadline).await;
        for (_, unread) in backlogs {
            match self.ages.known(&unread.stretch) {
                Some(Next::AppendedAt(millis)) => unread.oldest_at_ms = Some(millis),
                Some(Next::NoneThrough(_)) => unread.events = 0,
                None => {}
            }
        }
    }
}
