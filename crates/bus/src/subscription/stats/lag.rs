//! The lag of all subscriptions, measured between scrapes so that no scrape waits for it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use rioni_metrics::Sheet;
use rioni_model::{
    cursor::Position, id::SubscriptionId, name::EventTypeName, subscription::PartitionKey,
};
use rioni_runtime::workers::LogFailure;
use rioni_store::PartitionStatus;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{
    Stats, age_seconds,
    lag_report::{Lag, LagReport},
};
use crate::{registry::Loaded, subscription::Result};

/// For each of a round's three steps: the store, the bounds, and the ages.
const STEP_TIMEOUT: Duration = Duration::from_secs(10);
/// Few, since streams use the same clients.
const QUERIES_AT_ONCE: usize = 4;
const MAX_READS_PER_ROUND: usize = 256;

pub struct LagWatch {
    pause: Duration,
    max_subscriptions: i64,
    wanted: Notify,
    latest: Mutex<Option<Arc<LagReport>>>,
}

/// The event after a cursor. The time of creation tells an event type from an earlier one of that name.
type NextEventKey = (PartitionKey, i64, Position);
/// An event's age in seconds, and when it was that old.
type Ages = BTreeMap<NextEventKey, (i64, Instant)>;

/// A partition in which a subscription has events to read.
struct UnreadPartition {
    subscription: SubscriptionId,
    place: NextEventKey,
    newest: Position,
    loaded: Arc<Loaded>,
}

impl LagWatch {
    pub fn new(pause: Duration, max_subscriptions: u32) -> Self {
        Self {
            pause,
            max_subscriptions: max_subscriptions.into(),
            wanted: Notify::new(),
            latest: Mutex::default(),
        }
    }

    /// Gives the last round's figures and asks for another. A node that nobody scrapes does none.
    pub fn report(&self, sheet: &mut Sheet) {
        self.wanted.notify_one();
        let latest = self.latest.lock().clone();
        if let Some(report) = latest {
            report.write(sheet);
        }
    }

    pub async fn run(self: Arc<Self>, stats: Arc<Stats>) {
        let mut ages = Ages::new();
        loop {
            self.wanted.notified().await;
            let report = stats.measure(self.max_subscriptions, &mut ages).await;
            *self.latest.lock() = Some(Arc::new(report));
            sleep(self.pause).await;
        }
    }
}

impl Stats {
    async fn measure(&self, limit: i64, ages: &mut Ages) -> LagReport {
        let mut report = LagReport::new();
        let overview = timeout(STEP_TIMEOUT, self.store.overview(limit)).await;
        let overview = overview.or_log("wait for the store");
        let Some(mut overview) = overview.and_then(|found| found.or_log("read positions")) else {
            return report;
        };
        let mut by_type: BTreeMap<_, Vec<_>> = BTreeMap::new();
        // The redrive type's events are mostly for other subscriptions.
        for row in (overview.partitions.drain(..)).filter(|row| !row.key.is_redrive()) {
            let name = row.key.event_type.clone();
            by_type.entry(name).or_default().push(row);
        }
        report.overview = Some(overview);

        let deadline = Instant::now() + STEP_TIMEOUT;
        let mut queries = Vec::new();
        for (name, rows) in &by_type {
            queries.push(async move {
                if Instant::now() >= deadline {
                    return None;
                }
                timeout_at(deadline, self.lags_in(name, rows))
                    .await
                    .ok()?
                    .ok()
            });
        }
        // So that a round that runs out of time does not always miss the same ones.
        fastrand::shuffle(&mut queries);
        let answers = stream::iter(queries).buffer_unordered(QUERIES_AT_ONCE);
        let answers: Vec<_> = answers.collect().await;
        report.complete = answers.iter().all(Option::is_some);
        let mut backlogs = Vec::new();
        for (lags, more) in answers.into_iter().flatten() {
            report.lags.extend(lags);
            backlogs.extend(more);
        }

        self.learn_ages(&mut backlogs, ages).await;
        for backlog in backlogs {
            let key = (backlog.subscription, backlog.place.0.event_type.clone());
            if let Some(lag) = report.lags.get_mut(&key)
                && let Some((age, at)) = ages.get(&backlog.place)
            {
                lag.seconds = lag.seconds.max(Some(age + at.elapsed().as_secs() as i64));
            }
        }
        report
    }

    /// One query of the log serves every subscription to the event type.
    async fn lags_in(
        &self,
        name: &EventTypeName,
        rows: &[PartitionStatus],
    ) -> Result<(
        BTreeMap<(SubscriptionId, EventTypeName), Lag>,
        Vec<UnreadPartition>,
    )> {
        let last = rows.iter().map(|row| row.key.partition).max();
        let loaded = self
            .streams
            .registry
            .load_covering(name, last.unwrap_or(0))
            .await?;
        let extents = self.streams.all_extents(&loaded).await?;
        let extents: Vec<_> = extents.iter().collect();
        let created = loaded.event_type.created_at.millis();
        let (mut lags, mut backlogs) = (BTreeMap::<_, Lag>::new(), Vec::new());
        for row in rows {
            let Some(extent) = extents.get(row.key.partition as usize) else {
                continue;
            };
            let resume_at = row.committed.max(extent.begin());
            let events = extent.lag(resume_at)?.max(0);
            let lag = lags.entry((row.subscription, name.clone())).or_default();
            lag.events += events;
            lag.lost += row.lost_events + extent.expired_after(row.committed)?;
            lag.unassigned += i64::from(!row.assigned);
            if let Some(open) = &row.open {
                lag.events += open.events;
                lag.waiting += open.waiting;
                lag.seconds = lag
                    .seconds
                    .max(Some(open.late_since_ms.map_or(0, age_seconds)));
            }
            if events > 0
                && row
                    .open
                    .as_ref()
                    .is_none_or(|open| open.late_since_ms.is_none())
            {
                backlogs.push(UnreadPartition {
                    subscription: row.subscription,
                    place: (row.key.clone(), created, resume_at),
                    newest: extent.newest(),
                    loaded: loaded.clone(),
                });
            }
        }
        for lag in lags.values_mut().filter(|lag| lag.events == 0) {
            lag.seconds = Some(0);
        }
        Ok((lags, backlogs))
    }

    /// A cursor that has not moved costs no read, so a stuck subscription is read only once.
    async fn learn_ages(&self, backlogs: &mut [UnreadPartition], ages: &mut Ages) {
        fastrand::shuffle(backlogs);
        let places: BTreeSet<_> = backlogs.iter().map(|backlog| &backlog.place).collect();
        // Zero may also mean that only tombstones follow, and those do not age.
        ages.retain(|place, (age, _)| *age > 0 && places.contains(place));
        let deadline = Instant::now() + STEP_TIMEOUT;
        let (mut asked, mut reads) = (BTreeSet::new(), Vec::new());
        for backlog in &*backlogs {
            let place = &backlog.place;
            if reads.len() < MAX_READS_PER_ROUND && !ages.contains_key(place) && asked.insert(place)
            {
                reads.push(async move {
                    if Instant::now() >= deadline {
                        return None;
                    }
                    let (loaded, (key, _, after)) = (backlog.loaded.clone(), place);
                    let age = self.age_of_next(loaded, key.partition, *after, backlog.newest);
                    let age = timeout_at(deadline, age).await.ok()??;
                    Some((place.clone(), (age, Instant::now())))
                });
            }
        }
        let found = stream::iter(reads).buffer_unordered(QUERIES_AT_ONCE);
        ages.extend(found.collect::<Vec<_>>().await.into_iter().flatten());
    }
}
