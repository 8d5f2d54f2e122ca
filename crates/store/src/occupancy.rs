//! How full the windows of queues and webhooks are.

use std::collections::HashMap;

use rioni_model::{cursor::Position, id::SubscriptionId, subscription::PartitionKey};

use super::{Result, Store, row::columns, sql::params};

/// The open events of one partition, of which there is at least one.
pub struct Occupancy {
    pub events: i64,
    pub bytes: i64,
    pub leased: i64,
    pub oldest: Position,
    pub oldest_appended_at_ms: i64,
}

macro_rules! occupancy {
    ($which:literal) => {
        concat!(
            "SELECT e.subscription_id, e.event_type, e.partition_number, g.events, g.bytes, g.leased,
                    e.timeline, e.event_offset, e.appended_at
             FROM (SELECT subscription_id, min(number) AS oldest, count(*) AS events, CAST(sum(size_bytes) AS BIGINT) AS bytes,
                          count(CASE WHEN due_at > {now} THEN lease END) AS leased
                   FROM open_events WHERE ", $which, " GROUP BY subscription_id, event_type, partition_number) g
             JOIN open_events e ON e.subscription_id = g.subscription_id AND e.number = g.oldest"
        )
    };
}

columns!(Occupancy: events, bytes, leased, oldest, oldest_appended_at_ms);

/// A partition of a subscription.
type Partition = (SubscriptionId, PartitionKey);

impl Store {
    pub async fn occupancy(&self, id: SubscriptionId) -> Result<HashMap<PartitionKey, Occupancy>> {
        const SELECT: &str = occupancy!("subscription_id = $1");
        let rows: Vec<(Partition, Occupancy)> = self.read().all(SELECT, params![id]).await?;
        let by_key = rows.into_iter().map(|((_, key), open)| (key, open));
        Ok(by_key.collect())
    }

    pub(super) async fn occupancy_of_newest(
        &self,
        limit: i64,
    ) -> Result<HashMap<Partition, Occupancy>> {
        const SELECT: &str = occupancy!(
            "subscription_id IN (SELECT id FROM subscriptions WHERE deleted = 0 ORDER BY created_at DESC, id LIMIT $1)"
        );
        let rows: Vec<(Partition, Occupancy)> = self.read().all(SELECT, params![limit]).await?;
        Ok(rows.into_iter().collect())
    }

    /// It takes no lock, so idle workers cost the database no write.
    pub async fn has_due_events(&self, id: SubscriptionId) -> Result<bool> {
        const SELECT: &str = "SELECT number FROM open_events WHERE subscription_id = $1 AND due_at <= {now} ORDER BY number LIMIT 1";
        self.read().has_row(SELECT, params![id]).await
    }
}
