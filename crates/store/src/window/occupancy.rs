//! How many events queues and webhooks have open.

use std::collections::HashMap;

use rioni_model::{
    cursor::Position,
    id::SubscriptionId,
    subscription::{
        PartitionKey,
        window::{Entry, OldestWaiting, Waiting},
    },
};

use super::{
    legacy::{LegacyEntry, legacy_entries},
    pages::Range,
};
use crate::{
    Result, Store,
    overview::{Scope, in_scope},
    row::columns,
    stored::from_json,
};

/// The open events of one partition, of which there is at least one.
pub struct Occupancy {
    /// With those that are leased or waiting.
    pub events: i64,
    pub leased: i64,
    pub waiting: i64,
    pub oldest: Position,
    /// When the event that has been due the longest became so. `None` if all are put off.
    pub late_since_ms: Option<i64>,
    /// Those that nobody could be given now: put off, waiting for a retry, or behind one of these.
    pub deferred: i64,
    /// Those of which an attempt has failed.
    pub retried: i64,
    /// When the oldest event of which two attempts have failed was first due.
    pub returning_since_ms: Option<i64>,
    /// Since when an event has been free for a worker to take.
    pub ready_since_ms: Option<i64>,
}

/// A summary or a page, or neither.
struct Row {
    subscription: SubscriptionId,
    now_ms: i64,
    waiting: Option<Waiting>,
    ranges: Option<String>,
}

columns!(Row: subscription, now_ms, waiting, ranges);

/// One statement reads pages and summaries, since events move between them.
macro_rules! queries {
    ($which:expr) => {
        [
            legacy_entries!($which),
            concat!(
                "SELECT subscription_id, {now}, waiting, NULL FROM deliveries WHERE ", $which,
                " UNION ALL SELECT subscription_id, {now}, NULL, ranges FROM window_pages WHERE ranges <> '[]' AND ", $which
            ),
        ]
    };
}

/// A partition of a subscription.
type Partition = (SubscriptionId, PartitionKey);

impl Occupancy {
    fn of(entry: &Entry, now_ms: i64) -> Self {
        let is_leased = entry.is_leased(now_ms);
        let failures = entry.attempts.saturating_sub(is_leased.into());
        let is_ready = entry.due_at_ms <= now_ms;
        Self {
            events: 1,
            leased: is_leased.into(),
            deferred: (!is_leased && !is_ready).into(),
            retried: (failures > 0).into(),
            returning_since_ms: (failures > 1).then(|| entry.late_since_ms()),
            ready_since_ms: is_ready.then(|| entry.late_since_ms().max(entry.due_at_ms)),
            waiting: 0,
            oldest: entry.position,
            late_since_ms: Some(entry.late_since_ms()).filter(|_| entry.not_before_ms <= now_ms),
        }
    }

    /// The summary tells of all partitions together, so this errs towards events that are ready.
    fn of_waiting(all: &Waiting, events: i64, oldest: OldestWaiting, now_ms: i64) -> Self {
        let late_since_ms = Some(oldest.late_since_ms).filter(|since| *since <= now_ms);
        let (ready, ready_since_ms) = match all.next_due_ms {
            _ if all.need_workers => (events, late_since_ms),
            None => (events, late_since_ms),
            Some(due_ms) if due_ms <= now_ms => (1, Some(due_ms.max(late_since_ms.unwrap_or(0)))),
            Some(_) => (0, None),
        };
        Self {
            events,
            leased: 0,
            waiting: events,
            oldest: oldest.position,
            late_since_ms,
            deferred: events - ready,
            retried: 0,
            returning_since_ms: None,
            ready_since_ms,
        }
    }

    fn add(&mut self, other: &Self) {
        let earlier = |one: Option<i64>, other| one.into_iter().chain(other).min();
        self.deferred += other.deferred;
        self.retried += other.retried;
        self.returning_since_ms = earlier(self.returning_since_ms, other.returning_since_ms);
        self.ready_since_ms = earlier(self.ready_since_ms, other.ready_since_ms);
        self.events += other.events;
        self.leased += other.leased;
        self.waiting += other.waiting;
        self.oldest = self.oldest.min(other.oldest);
        self.late_since_ms = earlier(self.late_since_ms, other.late_since_ms);
    }
}

impl Store {
    pub async fn occupancy(&self, id: SubscriptionId) -> Result<HashMap<PartitionKey, Occupancy>> {
        let all = self.occupancy_in(Scope::One(id)).await?.into_iter();
        Ok(all.map(|((_, key), open)| (key, open)).collect())
    }

    pub(crate) async fn occupancy_in(&self, scope: Scope) -> Result<HashMap<Partition, Occupancy>> {
        let [legacy, rest] = in_scope!(scope, queries);
        let values = &[scope.param()];
        // In this order, since an event may move from the first to the second.
        let legacy: Vec<(SubscriptionId, LegacyEntry)> = self.read().all(legacy, values).await?;
        let rows: Vec<Row> = self.read().all(rest, values).await?;
        let now_ms = rows.first().map_or(0, |row| row.now_ms);
        let mut all = HashMap::<Partition, Occupancy>::new();
        let mut add = |id, key, more: Occupancy| {
            all.entry((id, key))
                .and_modify(|known| known.add(&more))
                .or_insert(more);
        };
        for (id, LegacyEntry(entry)) in legacy {
            add(id, entry.key.clone(), Occupancy::of(&entry, now_ms));
        }
        for row in rows {
            for range in from_json::<Vec<Range>>(row.ranges.as_deref().unwrap_or("[]"))? {
                let Some(first) = range.entries().next() else {
                    continue;
                };
                let one = Occupancy::of(&first, now_ms);
                let events = range.events as i64;
                add(
                    row.subscription,
                    first.key,
                    Occupancy {
                        events,
                        leased: one.leased * events,
                        deferred: one.deferred * events,
                        retried: one.retried * events,
                        ..one
                    },
                );
            }
            let summary = row.waiting.unwrap_or_default();
            for of in &summary.partitions {
                let Some(oldest) = of.oldest else { continue };
                let waiting = Occupancy::of_waiting(&summary, of.events, oldest, now_ms);
                add(row.subscription, of.key.clone(), waiting);
            }
        }
        Ok(all)
    }
}
