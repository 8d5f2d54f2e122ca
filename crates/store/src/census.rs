//! How many subscriptions there are and where the newest of them stand, in a few queries.

use std::collections::{HashMap, HashSet};

use rioni_model::{
    cursor::Position,
    subscription::{PartitionKey, Subscription},
};
use uuid::Uuid;

use super::{
    Occupancy, PageStart, Store, StoreError, SubscriptionFilter, parse,
    positions::{key, position},
    sql::params,
};

pub struct Census {
    /// Also those past the limit.
    pub total: i64,
    pub subscriptions: Vec<Subscription>,
    pub standings: Vec<Standing>,
    /// Those not yet replayed, by subscription.
    pub dead_letters: HashMap<Uuid, i64>,
    /// Webhooks that are paused.
    pub paused: HashSet<Uuid>,
}

/// One partition of one subscription.
pub struct Standing {
    pub subscription: Uuid,
    pub key: PartitionKey,
    pub committed: Position,
    pub lost_events: i64,
    /// Whether a living stream holds it.
    pub assigned: bool,
    pub open: Option<Occupancy>,
}

impl Store {
    pub async fn census(&self, limit: i64) -> Result<Census, StoreError> {
        const COUNT: &str = "SELECT count(*) FROM subscriptions WHERE deleted = 0";
        const STANDINGS: &str = "
            SELECT p.subscription_id, p.event_type, p.partition_number, p.timeline, p.committed, p.lost_events, s.id
            FROM positions p LEFT JOIN streams s ON s.id = p.owner
                AND EXISTS (SELECT 1 FROM nodes n WHERE n.id = s.node_id AND n.stream_lease_end > {now})
            WHERE p.subscription_id IN (SELECT id FROM subscriptions WHERE deleted = 0 ORDER BY created_at DESC, id LIMIT $1)";
        const LETTERS: &str = "
            SELECT id, unreplayed_letters FROM subscriptions WHERE deleted = 0 ORDER BY created_at DESC, id LIMIT $1";
        const PAUSED: &str = "SELECT subscription_id FROM deliveries WHERE paused IS NOT NULL";
        type Row = (String, String, i64, i64, i64, i64, Option<String>);

        let everyone = SubscriptionFilter::default();
        let subscriptions = self
            .subscriptions(&everyone, PageStart::Offset(0), limit)
            .await?;
        let mut sql = self.database.read();
        let total: Option<(i64,)> = sql.optional(COUNT, params![]).await?;
        let mut open = self.occupancy_of_newest(limit).await?;
        let mut standings = Vec::new();
        for (id, event_type, partition, timeline, offset, lost_events, owner) in
            sql.all::<Row>(STANDINGS, params![limit]).await?
        {
            let place = (parse(&id)?, key(&event_type, partition)?);
            standings.push(Standing {
                open: open.remove(&place),
                subscription: place.0,
                key: place.1,
                committed: position(timeline, offset)?,
                lost_events,
                assigned: owner.is_some(),
            });
        }
        let mut dead_letters = HashMap::new();
        for (id, count) in sql.all::<(String, i64)>(LETTERS, params![limit]).await? {
            dead_letters.insert(parse(&id)?, count.max(0));
        }
        Ok(Census {
            total: total.map_or(0, |(count,)| count),
            subscriptions,
            standings,
            dead_letters,
            paused: HashSet::from_iter(super::streams::ids(sql.all(PAUSED, &[]).await?)?),
        })
    }
}
