//! What the store knows of open streams, for the nodes that hold them.

use std::time::Duration;

use rioni_model::{
    cursor::Position,
    subscription::{PartitionKey, dead_letter::Strikes, ending::Ending},
};
use uuid::Uuid;

use super::{
    Store, StoreError, from_json, parse,
    positions::{key, position},
    sql::{Sql, params},
};

/// One stream's rows, read at one moment.
pub struct StreamView {
    pub revision: i64,
    pub heartbeats: i64,
    /// Why it has ended, or is asked to.
    pub ending: Option<Ending>,
    pub ended: bool,
    /// Whether a partition is on its way to it.
    pub promised: bool,
    pub holdings: Vec<Holding>,
}

pub struct Holding {
    pub key: PartitionKey,
    pub committed: Position,
    pub handing_over: bool,
    pub strikes: Option<Strikes>,
}

/// A summary of a [`StreamView`], so that one query for a whole node shows which streams are behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pulse {
    revision: i64,
    heartbeats: i64,
    checksum: i64,
}

impl Pulse {
    pub fn of(revision: i64, heartbeats: i64, committed: impl Iterator<Item = Position>) -> Self {
        let checksum = committed
            .map(|position| {
                position.offset % 1_000_000_007 + i64::from(position.timeline) * 4_000_000_000
            })
            .sum();
        Self {
            revision,
            heartbeats,
            checksum,
        }
    }
}

/// `Err` holds the reason for the stream's end, if that is still known.
pub type Openness = Result<(), Option<Ending>>;

impl Store {
    /// `None` if the subscription is gone.
    pub async fn stream_view(&self, stream: Uuid) -> Result<Option<StreamView>, StoreError> {
        const SELECT: &str = "
            SELECT u.revision, s.heartbeats, s.ending, s.ended_at,
                   p.event_type, p.partition_number, p.timeline, p.committed, p.owner = s.id, p.heir, p.strikes
            FROM streams s JOIN subscriptions u ON u.id = s.subscription_id
            LEFT JOIN positions p ON p.subscription_id = u.id AND (p.owner = s.id OR p.heir = s.id) WHERE s.id = $1";
        type Text = Option<String>;
        type Number = Option<i64>;
        type Row = (
            i64,
            i64,
            Text,
            Number,
            Text,
            Number,
            Number,
            Number,
            Option<bool>,
            Text,
            Text,
        );
        let rows: Vec<Row> = self.database.read().all(SELECT, params![stream]).await?;
        let Some((revision, heartbeats, ending, ended_at, ..)) = rows.first().cloned() else {
            return Ok(None);
        };
        let ending = ending.as_deref().map(known_ending);
        let mut view = StreamView {
            revision,
            heartbeats,
            ending,
            ended: ended_at.is_some(),
            promised: false,
            holdings: Vec::new(),
        };
        for row in rows {
            match row {
                (
                    ..,
                    Some(event_type),
                    Some(partition),
                    Some(timeline),
                    Some(offset),
                    Some(true),
                    heir,
                    strikes,
                ) => view.holdings.push(Holding {
                    key: key(&event_type, partition)?,
                    committed: position(timeline, offset)?,
                    handing_over: heir.is_some(),
                    strikes: strikes.as_deref().map(from_json).transpose()?,
                }),
                (.., heir, _) => view.promised |= heir.is_some(),
            }
        }
        Ok(Some(view))
    }

    /// For each open stream of the node: its id, its subscription and its pulse.
    pub async fn pulses(&self, node: &str) -> Result<Vec<(Uuid, Uuid, Pulse)>, StoreError> {
        const SELECT: &str = "
            SELECT s.id, u.id, u.revision, s.heartbeats,
                   (SELECT CAST(coalesce(sum(committed % 1000000007 + timeline * 4000000000), 0) AS BIGINT)
                    FROM positions WHERE owner = s.id)
            FROM streams s JOIN subscriptions u ON u.id = s.subscription_id WHERE s.ended_at IS NULL AND s.node_id = $1";
        let rows: Vec<(String, String, i64, i64, i64)> =
            self.database.read().all(SELECT, params![node]).await?;
        let pulse =
            |(stream, subscription, revision, heartbeats, checksum): (String, String, _, _, _)| {
                Ok((
                    parse(&stream)?,
                    parse(&subscription)?,
                    Pulse {
                        revision,
                        heartbeats,
                        checksum,
                    },
                ))
            };
        rows.into_iter().map(pulse).collect()
    }

    /// The subscriptions in which a dead node still has streams.
    pub async fn subscriptions_with_orphans(&self) -> Result<Vec<Uuid>, StoreError> {
        const SELECT: &str = "
            SELECT DISTINCT subscription_id FROM streams s WHERE ended_at IS NULL
            AND NOT EXISTS (SELECT 1 FROM nodes n WHERE n.id = s.node_id AND n.stream_lease_end > {now})";
        ids(self.database.read().all(SELECT, &[]).await?)
    }

    pub async fn open_streams(&self, subscription: Uuid) -> Result<Vec<Uuid>, StoreError> {
        const SELECT: &str =
            "SELECT id FROM streams WHERE subscription_id = $1 AND ended_at IS NULL";
        ids(self
            .database
            .read()
            .all(SELECT, params![subscription])
            .await?)
    }

    pub async fn heartbeat(
        &self,
        subscription: Uuid,
        stream: Uuid,
    ) -> Result<Openness, StoreError> {
        const BEAT_IF_FREE: &str = "
            UPDATE streams SET heartbeats = heartbeats + 1 WHERE id = (
                SELECT id FROM streams WHERE subscription_id = $1 AND id = $2 AND ended_at IS NULL {lock if free})";
        const BEAT: &str = "UPDATE streams SET heartbeats = heartbeats + 1 WHERE subscription_id = $1 AND id = $2 AND ended_at IS NULL";
        let (holder, values) = ((subscription, stream), params![subscription, stream]);
        if self.database.write().execute(BEAT_IF_FREE, values).await? == 1 {
            return Ok(Ok(()));
        }
        if let Err(ending) = require_open(&mut self.database.read(), holder).await? {
            return Ok(Err(ending));
        }
        let Some(mut locked) = self.lock_subscription(subscription).await? else {
            return Ok(Err(None));
        };
        locked.sql.execute(BEAT, values).await?;
        let openness = require_open(&mut locked.sql, holder).await?;
        locked.sql.commit().await?;
        Ok(openness)
    }

    pub async fn forget_ended_streams(&self, older_than: Duration) -> Result<(), StoreError> {
        self.database
            .write()
            .execute(
                "DELETE FROM streams WHERE id IN (SELECT id FROM streams WHERE ended_at < (SELECT {now} - $1) {lock if free})",
                params![older_than],
            )
            .await
            .map(drop)
    }
}

pub(super) async fn require_open(
    sql: &mut Sql,
    (subscription, stream): (Uuid, Uuid),
) -> Result<Openness, StoreError> {
    const SELECT: &str =
        "SELECT ending, ended_at FROM streams WHERE subscription_id = $1 AND id = $2";
    Ok(
        match sql
            .optional::<(Option<String>, Option<i64>)>(SELECT, params![subscription, stream])
            .await?
        {
            Some((_, None)) => Ok(()),
            Some((ending, Some(_))) => Err(ending.as_deref().map(known_ending)),
            None => Err(None),
        },
    )
}

/// During an upgrade, a newer node may write a reason that this one does not know.
fn known_ending(name: &str) -> Ending {
    name.parse().unwrap_or(Ending::NodeLost)
}

pub(super) fn ids(rows: Vec<(String,)>) -> Result<Vec<Uuid>, StoreError> {
    rows.iter().map(|(id,)| parse(id)).collect()
}
