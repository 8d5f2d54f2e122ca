//! Who holds each partition of a subscription, and how far behind it is.

mod delivery;
mod lag;
mod lag_report;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use derive_new::new;
use futures_util::{StreamExt, stream};
use rioni_api::{AssignmentType, EventTypeStats, PartitionState, PartitionStats};
use rioni_model::{
    cursor::Position,
    subscription::{PartitionKey, Subscription},
};
use rioni_runtime::clock;
use rioni_store::{Occupancy, Omission, Progress, Store};
use tokio::time::{Instant, timeout_at};

pub use self::lag::LagWatch;
use super::{Result, SubscriptionAccess, Webhooks, WindowLimits, cursors::occupancy};
use crate::{
    registry::Loaded,
    stream::{Streams, reader::PartitionReader},
};

const TIME_LAG_TIMEOUT: Duration = Duration::from_secs(5);
const TIME_LAGS_AT_ONCE: usize = 16;

/// How much to find out; each step costs more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum StatsDetail {
    Assignment,
    Lag,
    TimeLag,
}

#[derive(new)]
pub struct Stats {
    store: Store,
    streams: Streams,
    access: Arc<SubscriptionAccess>,
    webhooks: Arc<Webhooks>,
    limits: WindowLimits,
}

impl Stats {
    pub async fn partitions(
        &self,
        subscription: &Subscription,
        detail: StatsDetail,
    ) -> Result<Vec<EventTypeStats>> {
        let mut by_type: BTreeMap<_, _> = subscription
            .event_types
            .iter()
            .map(|name| (name.clone(), BTreeMap::new()))
            .collect();
        for row in self.store.progress(subscription.id).await? {
            by_type
                .entry(row.key.event_type.clone())
                .or_default()
                .insert(row.key.partition, row);
        }
        let (mut open, mut failures) = (HashMap::new(), HashMap::new());
        if detail >= StatsDetail::Lag && !subscription.is_plain() {
            open = occupancy(&self.store, subscription).await?;
            failures = self
                .store
                .omissions(Omission::FilterFailure, subscription.id)
                .await?;
        }
        let invalid = match detail >= StatsDetail::Lag {
            true => {
                self.store
                    .omissions(Omission::InvalidRecord, subscription.id)
                    .await?
            }
            false => HashMap::new(),
        };
        let deadline = Instant::now() + TIME_LAG_TIMEOUT;
        let mut all = Vec::new();
        for (event_type, rows) in by_type {
            let loaded = self
                .streams
                .registry
                .load_covering(&event_type, rows.keys().last().copied().unwrap_or(0))
                .await?;
            let numbers = 0..loaded.event_type.partition_count;
            let mut partitions: Vec<_> = numbers
                .map(|partition| assignment(partition, rows.get(&partition)))
                .collect();
            if detail >= StatsDetail::Lag && !rows.is_empty() {
                self.add_lags(
                    &loaded,
                    &rows,
                    &mut partitions,
                    (detail == StatsDetail::TimeLag).then_some(deadline),
                )
                .await?;
            }
            for (partition, stats) in (0..).zip(&mut partitions) {
                let key = PartitionKey {
                    event_type: event_type.clone(),
                    partition,
                };
                if let Some(open) = open.get(&key) {
                    add_open(stats, open, detail);
                }
                if let Some(invalid) = invalid.get(&key) {
                    stats.invalid_records = Some(invalid.count);
                    stats.last_invalid_record =
                        Some(format!("{}: {}", invalid.last, invalid.cause));
                }
                if let Some(failures) = failures.get(&key) {
                    stats.filter_failures = Some(failures.count);
                    stats.last_filter_failure =
                        Some(format!("{}: {}", failures.last, failures.cause));
                }
            }
            partitions.sort_by(|a, b| a.partition.cmp(&b.partition));
            all.push(EventTypeStats {
                event_type,
                partitions,
            });
        }
        Ok(all)
    }

    async fn age_of_next(
        &self,
        loaded: Arc<Loaded>,
        partition: u32,
        mut after: Position,
        newest: Position,
    ) -> Option<i64> {
        const FETCH_BYTES: usize = 4096;
        let mut reader =
            PartitionReader::new(self.streams.registry.clone(), loaded, partition, after);
        while after < newest {
            let fetched = reader.next(FETCH_BYTES).await.ok()?;
            after = fetched.through;
            if let Some(event) = fetched.events().next() {
                return Some(age_seconds(event.appended_at_ms));
            }
        }
        Some(0)
    }

    async fn add_lags(
        &self,
        loaded: &Arc<Loaded>,
        rows: &BTreeMap<u32, Progress>,
        partitions: &mut [PartitionStats],
        time_lag_deadline: Option<Instant>,
    ) -> Result<()> {
        let mut time_lags = Vec::new();
        for (extent, stats) in self
            .streams
            .all_extents(loaded)
            .await?
            .iter()
            .zip(partitions)
        {
            let Some(row) = rows.get(&extent.partition) else {
                continue;
            };
            let resume_at = row.committed.max(extent.begin());
            stats.unconsumed_events = Some(extent.lag(resume_at)?);
            stats.lost_events = Some(row.lost_events + extent.expired_after(row.committed)?)
                .filter(|lost| *lost > 0);
            if let Some(deadline) = time_lag_deadline {
                let age =
                    self.age_of_next(loaded.clone(), extent.partition, resume_at, extent.newest());
                time_lags.push(async move {
                    stats.consumer_lag_seconds = timeout_at(deadline, age).await.ok().flatten()
                });
            }
        }
        stream::iter(time_lags)
            .buffer_unordered(TIME_LAGS_AT_ONCE)
            .count()
            .await;
        Ok(())
    }
}

fn add_open(stats: &mut PartitionStats, open: &Occupancy, detail: StatsDetail) {
    stats.unconsumed_events = stats.unconsumed_events.map(|behind| behind + open.events);
    if let Some(since_ms) = open
        .late_since_ms
        .filter(|_| detail == StatsDetail::TimeLag)
    {
        stats.consumer_lag_seconds = Some(age_seconds(since_ms));
    }
}

fn age_seconds(appended_at_ms: i64) -> i64 {
    (clock::now().millis() - appended_at_ms).max(0) / 1000
}

fn assignment(partition: u32, row: Option<&Progress>) -> PartitionStats {
    let owner = row.and_then(|row| row.owner.as_ref());
    PartitionStats {
        partition: partition.to_string(),
        state: match owner {
            None => PartitionState::Unassigned,
            Some(owner) if owner.handing_over => PartitionState::Reassigning,
            Some(_) => PartitionState::Assigned,
        },
        unconsumed_events: None,
        consumer_lag_seconds: None,
        stream_id: owner
            .map(|owner| owner.stream.to_string())
            .unwrap_or_default(),
        assignment_type: owner.map(|owner| {
            if owner.claimed {
                AssignmentType::Direct
            } else {
                AssignmentType::Auto
            }
        }),
        lost_events: None,
        filter_failures: None,
        last_filter_failure: None,
        invalid_records: None,
        last_invalid_record: None,
    }
}
