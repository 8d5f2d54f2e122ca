//! Who holds each partition of a subscription, how far behind it is, and how healthy.

mod ages;
mod delivery;
mod facts;
mod health;
mod history;
mod lag;
mod lag_report;
mod redrive;
mod roster;
mod survey;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use futures_util::{StreamExt, stream};
use rioni_api::{AssignmentType, EventTypeStats, PartitionState, PartitionStats};
use rioni_model::{
    id::SubscriptionId,
    subscription::{PartitionKey, Subscription},
};
use rioni_runtime::{clock, workers::Workers};
use rioni_store::{Occupancy, Omission, Progress, Store};
use tokio::time::{Instant, timeout_at};

use self::{
    ages::{Ages, Next, Stretch},
    redrive::{RedriveIndex, Replayed},
    roster::Roster,
};
pub use self::{
    health::HealthSettings,
    lag::LagWatch,
    roster::{RosterPage, RosterQuery},
};
use super::{Result, SubscriptionAccess, Webhooks, WindowLimits, cursors::occupancy};
use crate::{registry::Loaded, sightings::Sightings, stream::Streams};

const TIME_LAG_TIMEOUT: Duration = Duration::from_secs(5);
const TIME_LAGS_AT_ONCE: usize = 16;
/// The newest so many subscriptions can be searched by health, and have a history.
const MAX_SURVEYED: i64 = 100_000;

/// How much to find out; each step costs more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum StatsDetail {
    Assignment,
    Lag,
    TimeLag,
}

pub struct Stats {
    store: Store,
    streams: Streams,
    access: Arc<SubscriptionAccess>,
    webhooks: Arc<Webhooks>,
    limits: WindowLimits,
    health: HealthSettings,
    ages: Ages,
    redrive: RedriveIndex,
    roster: Roster,
    /// The queues whose workers have asked this node for events.
    pub(super) asking: Arc<Sightings<SubscriptionId>>,
}

impl Stats {
    pub(super) fn start(
        store: Store,
        streams: Streams,
        access: Arc<SubscriptionAccess>,
        webhooks: Arc<Webhooks>,
        limits: WindowLimits,
        health: HealthSettings,
        workers: &mut Workers,
    ) -> Arc<Self> {
        let stats = Arc::new(Self {
            ages: Ages::new(streams.registry.clone()),
            redrive: RedriveIndex::new(streams.registry.clone()),
            roster: Roster::default(),
            asking: Arc::new(Sightings::new(health.asking_interval())),
            store,
            streams,
            access,
            webhooks,
            limits,
            health,
        });
        workers.spawn("survey subscriptions", stats.clone().keep_roster());
        workers.spawn("record workers", stats.clone().record_workers());
        if let Some(interval) = health.history_interval {
            workers.spawn(
                "keep a history of lag",
                stats.clone().keep_history(interval),
            );
        }
        stats
    }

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
                    (subscription.id, &loaded),
                    &rows,
                    &mut partitions,
                    (detail, deadline),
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

    async fn add_lags(
        &self,
        (id, loaded): (SubscriptionId, &Arc<Loaded>),
        rows: &BTreeMap<u32, Progress>,
        partitions: &mut [PartitionStats],
        (detail, deadline): (StatsDetail, Instant),
    ) -> Result<()> {
        let shows_ages = detail == StatsDetail::TimeLag;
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
            let stretch = Stretch::after(row.committed, extent, loaded);
            if row.key.is_redrive() {
                if let Ok(replayed) =
                    timeout_at(deadline, self.redrive.waiting_for(id, &stretch)).await
                {
                    let Replayed {
                        events,
                        oldest_at_ms,
                    } = replayed?;
                    stats.unconsumed_events = Some(events);
                    stats.consumer_lag_seconds =
                        shows_ages.then(|| oldest_at_ms.map_or(0, age_seconds));
                }
                continue;
            }
            stats.unconsumed_events = Some(extent.lag(stretch.after)?);
            stats.lost_events = Some(row.lost_events + extent.expired_after(row.committed)?)
                .filter(|lost| *lost > 0);
            if shows_ages {
                time_lags.push(async move {
                    let next = timeout_at(deadline, self.ages.read(&stretch)).await;
                    stats.consumer_lag_seconds = next.ok().flatten().map(|next| match next {
                        Next::AppendedAt(millis) => age_seconds(millis),
                        Next::NoneThrough(_) => 0,
                    });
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
