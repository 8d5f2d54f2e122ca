//! How many events queues and webhooks have open.

use std::collections::HashMap;

use rioni_model::{
    cursor::Position,
    id::SubscriptionId,
    subscription::{
        PartitionKey,
        window::{Entry, Waiting},
    },
};

use super::{
    legacy::{LegacyEntry, legacy_entries},
    pages::Range,
};
use crate::{
    Result, Store,
    row::columns,
    sql::{Param, params},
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
    ($which:literal) => {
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
        Self {
            events: 1,
            leased: entry.is_leased(now_ms).into(),
            waiting: 0,
            oldest: entry.position,
            late_since_ms: Some(entry.late_since_ms()).filter(|_| entry.not_before_ms <= now_ms),
        }
    }

    fn add(&mut self, other: &Self) {
        self.events += other.events;
        self.leased += other.leased;
        self.waiting += other.waiting;
        self.oldest = self.oldest.min(other.oldest);
        self.late_since_ms = self
            .late_since_ms
            .into_iter()
            .chain(other.late_since_ms)
            .min();
    }
}

impl Store {
    pub async fn occupancy(&self, id: SubscriptionId) -> Result<HashMap<PartitionKey, Occupancy>> {
        let all = self
            .occupancy_by(queries!("subscription_id = $1"), params![id])
            .await?;
        Ok(all
            .into_iter()
            .map(|((_, key), open)| (key, open))
            .collect())
    }

    pub(crate) async fn occupancy_of_newest(
        &self,
        limit: i64,
    ) -> Result<HashMap<Partition, Occupancy>> {
        const QUERIES: [&str; 2] = queries!(
            "subscription_id IN (SELECT id FROM subscriptions WHERE deleted = 0 ORDER BY created_at DESC, id LIMIT $1)"
        );
        self.occupancy_by(QUERIES, params![limit]).await
    }

    async fn occupancy_by(
        &self,
        [legacy, rest]: [&'static str; 2],
        values: &[Param<'_>],
    ) -> Result<HashMap<Partition, Occupancy>> {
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
                        ..one
                    },
                );
            }
            for of in row.waiting.unwrap_or_default().partitions {
                let Some(oldest) = of.oldest else { continue };
                let waiting = Occupancy {
                    events: of.events,
                    leased: 0,
                    waiting: of.events,
                    oldest: oldest.position,
                    late_since_ms: Some(oldest.late_since_ms).filter(|since| *since <= now_ms),
                };
                add(row.subscription, of.key, waiting);
            }
        }
        Ok(all)
    }
}
