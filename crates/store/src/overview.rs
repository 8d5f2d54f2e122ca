//! For the metrics: the number of subscriptions and the progress of the newest, in a few queries.

use std::collections::{HashMap, HashSet};

use rioni_model::{
    cursor::Position,
    id::SubscriptionId,
    subscription::{PartitionKey, Subscription},
};

use super::{Occupancy, PageStart, Result, Store, SubscriptionFilter, row::columns, sql::params};

pub struct Overview {
    /// Also those past the limit.
    pub total: i64,
    pub subscriptions: Vec<Subscription>,
    pub partitions: Vec<PartitionStatus>,
    /// Those not yet replayed, by subscription.
    pub dead_letters: HashMap<SubscriptionId, i64>,
    /// Webhooks that are paused.
    pub paused: HashSet<SubscriptionId>,
}

/// One partition of one subscription.
pub struct PartitionStatus {
    pub subscription: SubscriptionId,
    pub key: PartitionKey,
    pub committed: Position,
    pub lost_events: i64,
    /// Whether a living stream holds it.
    pub assigned: bool,
    pub open: Option<Occupancy>,
}

columns!(PartitionStatus: subscription, key, committed, lost_events, assigned; open = None);

impl Store {
    pub async fn overview(&self, limit: i64) -> Result<Overview> {
        const COUNT: &str = "SELECT count(*) FROM subscriptions WHERE deleted = 0";
        const STANDINGS: &str = "
            SELECT p.subscription_id, p.event_type, p.partition_number, p.timeline, p.committed, p.lost_events, s.id IS NOT NULL
            FROM positions p LEFT JOIN streams s ON s.id = p.owner
                AND EXISTS (SELECT 1 FROM nodes n WHERE n.id = s.node_id AND n.stream_lease_end > {now})
            WHERE p.subscription_id IN (SELECT id FROM subscriptions WHERE deleted = 0 ORDER BY created_at DESC, id LIMIT $1)";
        const LETTERS: &str = "
            SELECT id, unreplayed_letters FROM subscriptions WHERE deleted = 0 ORDER BY created_at DESC, id LIMIT $1";
        const PAUSED: &str = "SELECT subscription_id FROM deliveries WHERE paused IS NOT NULL";
        let everyone = SubscriptionFilter::default();
        let subscriptions = self
            .subscriptions(&everyone, PageStart::Offset(0), limit)
            .await?;
        let mut sql = self.read();
        let total = sql.integer(COUNT, &[]).await?;
        let mut open = self.occupancy_of_newest(limit).await?;
        let mut partitions: Vec<PartitionStatus> = sql.all(STANDINGS, params![limit]).await?;
        for row in &mut partitions {
            row.open = open.remove(&(row.subscription, row.key.clone()));
        }
        let letters: Vec<(SubscriptionId, i64)> = sql.all(LETTERS, params![limit]).await?;
        Ok(Overview {
            total,
            subscriptions,
            partitions,
            dead_letters: letters.into_iter().map(|(id, n)| (id, n.max(0))).collect(),
            paused: sql
                .all::<SubscriptionId>(PAUSED, &[])
                .await?
                .into_iter()
                .collect(),
        })
    }
}
