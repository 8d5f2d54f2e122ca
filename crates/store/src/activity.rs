//! Who was last seen when: the workers of queues, and the publishers of event types.

use std::time::Duration;

use rioni_model::{id::SubscriptionId, name::EventTypeName, timestamp::Timestamp};

use super::{
    Result, Store,
    row::{Columns, FromColumns},
    sql::params,
    stored::{from_json, to_json},
};

pub struct SeenPublisher {
    pub event_type: EventTypeName,
    pub name: String,
    pub published_at: Timestamp,
}

impl FromColumns for SeenPublisher {
    fn read(columns: &mut Columns) -> Result<Self> {
        Ok(Self {
            event_type: columns.read()?,
            name: from_json(columns.decode()?)?,
            published_at: columns.read()?,
        })
    }
}

impl Store {
    /// Takes each queue with how long ago a worker asked. A gap of more than `pause` is a new start.
    pub async fn note_asking(
        &self,
        mut queues: Vec<(SubscriptionId, Duration)>,
        pause: Duration,
    ) -> Result<()> {
        const NOTE: &str = "
            INSERT INTO queue_workers AS known (subscription_id, asked_at, asking_since)
            SELECT value ->> 0, {now} - CAST(value ->> 1 AS BIGINT), {now} - CAST(value ->> 1 AS BIGINT) FROM {elements of $1} WHERE TRUE
            ON CONFLICT (subscription_id) DO UPDATE SET asked_at = excluded.asked_at,
                asking_since = CASE WHEN excluded.asked_at - known.asked_at > $2 THEN excluded.asking_since ELSE known.asking_since END
            WHERE known.asked_at < excluded.asked_at OR known.asked_at > {now}";
        // All nodes lock the rows in one order.
        queues.sort();
        let rows = Vec::from_iter(queues.iter().map(|(id, ago)| (id, ago.as_millis() as i64)));
        self.write()
            .run(NOTE, params![&to_json(&rows), pause])
            .await
    }

    /// Each event type keeps its `most` latest.
    pub async fn note_publishers(&self, mut seen: Vec<SeenPublisher>, most: i64) -> Result<()> {
        const NOTE: &str = "
            INSERT INTO publishers AS known (event_type, name, published_at)
            SELECT value ->> 0, value ->> 1, CAST(value ->> 2 AS BIGINT) FROM {elements of $1} WHERE TRUE
            ON CONFLICT (event_type, name) DO UPDATE SET published_at = excluded.published_at WHERE known.published_at < excluded.published_at";
        const TRIM: &str = "
            DELETE FROM publishers WHERE (event_type, name) IN (SELECT event_type, name FROM (
                SELECT event_type, name, row_number() OVER (PARTITION BY event_type ORDER BY published_at DESC) AS place
                FROM publishers WHERE event_type {in texts $1}) AS ranked WHERE place > $2)";
        seen.sort_by(|a, b| (&a.event_type, &a.name).cmp(&(&b.event_type, &b.name)));
        let rows = seen
            .iter()
            .map(|it| (&it.event_type, to_json(&it.name), it.published_at.millis()));
        self.write()
            .run(NOTE, params![&to_json(&Vec::from_iter(rows))])
            .await?;
        let event_types = to_json(&Vec::from_iter(seen.iter().map(|it| &it.event_type)));
        self.write().run(TRIM, params![&event_types, most]).await
    }

    /// Of one event type or of all, the latest first. Some may be of a deleted type of that name.
    pub async fn publishers(&self, of: Option<&EventTypeName>) -> Result<Vec<SeenPublisher>> {
        const ALL: &str = "SELECT event_type, name, published_at FROM publishers ORDER BY published_at DESC, name";
        const ONE: &str = "SELECT event_type, name, published_at FROM publishers WHERE event_type = $1 ORDER BY published_at DESC, name";
        match of {
            Some(name) => self.read().all(ONE, params![name]).await,
            None => self.read().all(ALL, &[]).await,
        }
    }

    /// Forgets what was seen of deleted queues and event types, and publishers from before `oldest`.
    pub async fn forget_activity(&self, oldest: Timestamp) -> Result<()> {
        const WORKERS: &str = "DELETE FROM queue_workers WHERE NOT EXISTS (SELECT 1 FROM subscriptions WHERE id = subscription_id)";
        const PUBLISHERS: &str = "
            DELETE FROM publishers WHERE published_at < $1 OR NOT EXISTS (SELECT 1 FROM event_types e WHERE e.name = event_type)";
        self.write().run(WORKERS, &[]).await?;
        self.write().run(PUBLISHERS, params![oldest.millis()]).await
    }
}
