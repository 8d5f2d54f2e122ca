//! What the store knows of open streams, for the nodes that hold them.

use std::time::Duration;

use rioni_model::{
    cursor::Position,
    id::{StreamId, SubscriptionId},
    subscription::{PartitionKey, dead_letter::Strikes, ending::Ending},
};

use super::{
    Result, Store,
    row::columns,
    sql::{Sql, params},
};

/// A stream, and the subscription that it reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StreamKey {
    pub subscription: SubscriptionId,
    pub id: StreamId,
}

/// One stream's rows, read at one moment.
pub struct StreamView {
    pub subscription: SubscriptionId,
    pub revision: i64,
    pub heartbeats: i64,
    /// Why it has ended, or is asked to.
    pub ending: Option<Ending>,
    pub ended: bool,
    /// A partition that another stream is handing over to it, with its committed position.
    pub promised: Option<(PartitionKey, Position)>,
    pub owned: Vec<OwnedPartition>,
}

pub struct OwnedPartition {
    pub key: PartitionKey,
    pub committed: Position,
    pub handing_over: bool,
    pub strikes: Option<Strikes>,
}

/// A summary of a [`StreamView`], so that one query for a whole node shows which streams are behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StreamDigest {
    revision: i64,
    heartbeats: i64,
    checksum: i64,
}

impl StreamDigest {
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
pub type StreamLiveness = Result<(), Option<Ending>>;

/// A stream, beside one partition that it owns or is to take over.
struct PartitionRow {
    view: StreamView,
    is_owner: Option<bool>,
    partition: Option<OwnedPartition>,
}

columns!(PartitionRow: view, is_owner, partition);
columns!(StreamView: subscription, revision, heartbeats, ending, ended; promised = None; owned = Vec::new());
columns!(OwnedPartition: key, committed, handing_over, strikes);
columns!(StreamKey: id, subscription);
columns!(StreamDigest: revision, heartbeats, checksum);

impl Store {
    /// `None` if the subscription is gone.
    pub async fn stream_view(&self, stream: StreamId) -> Result<Option<StreamView>> {
        const SELECT: &str = "
            SELECT u.id, u.revision, s.heartbeats, s.ending, s.ended_at IS NOT NULL, p.owner = s.id,
                   p.event_type, p.partition_number, p.timeline, p.committed, p.heir IS NOT NULL, p.strikes
            FROM streams s JOIN subscriptions u ON u.id = s.subscription_id
            LEFT JOIN positions p ON p.subscription_id = u.id AND (p.owner = s.id OR p.heir = s.id) WHERE s.id = $1";
        let rows: Vec<PartitionRow> = self.read().all(SELECT, params![stream]).await?;
        let mut view = None;
        for row in rows {
            let view = view.get_or_insert(row.view);
            match row.partition {
                Some(partition) if row.is_owner == Some(true) => view.owned.push(partition),
                Some(partition) if partition.handing_over => {
                    view.promised = Some((partition.key, partition.committed))
                }
                _ => {}
            }
        }
        Ok(view)
    }

    /// Of each open stream of the node.
    pub async fn digests(&self, node: &str) -> Result<Vec<(StreamKey, StreamDigest)>> {
        const SELECT: &str = "
            SELECT s.id, u.id, u.revision, s.heartbeats,
                   (SELECT CAST(coalesce(sum(committed % 1000000007 + timeline * 4000000000), 0) AS BIGINT)
                    FROM positions WHERE owner = s.id)
            FROM streams s JOIN subscriptions u ON u.id = s.subscription_id WHERE s.ended_at IS NULL AND s.node_id = $1";
        self.read().all(SELECT, params![node]).await
    }

    /// The subscriptions in which a dead node still has streams.
    pub async fn subscriptions_with_orphans(&self) -> Result<Vec<SubscriptionId>> {
        const SELECT: &str = "
            SELECT DISTINCT subscription_id FROM streams s WHERE ended_at IS NULL
            AND NOT EXISTS (SELECT 1 FROM nodes n WHERE n.id = s.node_id AND n.stream_lease_end > {now})";
        self.read().all(SELECT, &[]).await
    }

    pub async fn open_streams(&self, subscription: SubscriptionId) -> Result<Vec<StreamId>> {
        const SELECT: &str =
            "SELECT id FROM streams WHERE subscription_id = $1 AND ended_at IS NULL";
        self.read().all(SELECT, params![subscription]).await
    }

    pub async fn heartbeat(
        &self,
        subscription: SubscriptionId,
        stream: StreamId,
    ) -> Result<StreamLiveness> {
        const BEAT_IF_FREE: &str = "
            UPDATE streams SET heartbeats = heartbeats + 1 WHERE id = (
                SELECT id FROM streams WHERE subscription_id = $1 AND id = $2 AND ended_at IS NULL {lock if free})";
        const BEAT: &str = "UPDATE streams SET heartbeats = heartbeats + 1 WHERE subscription_id = $1 AND id = $2 AND ended_at IS NULL";
        let values = params![subscription, stream];
        let stream = StreamKey {
            subscription,
            id: stream,
        };
        if self.write().execute(BEAT_IF_FREE, values).await? == 1 {
            return Ok(Ok(()));
        }
        if let Err(ending) = require_open(&mut self.read(), stream).await? {
            return Ok(Err(ending));
        }
        let Some(mut locked) = self.lock_subscription(subscription).await? else {
            return Ok(Err(None));
        };
        locked.sql.run(BEAT, values).await?;
        let liveness = require_open(&mut locked.sql, stream).await?;
        locked.sql.commit().await?;
        Ok(liveness)
    }

    /// Records that the stream only waits out its grace. It does nothing if the row is locked, and then says so.
    pub async fn note_closing(&self, stream: StreamId, ending: Ending) -> Result<bool> {
        const NOTE: &str = "
            UPDATE streams SET ending = coalesce(ending, $2) WHERE id = (SELECT id FROM streams WHERE id = $1 {lock if free})";
        let ending = ending.to_string();
        Ok(self.write().execute(NOTE, params![stream, &ending]).await? == 1)
    }

    pub async fn forget_ended_streams(&self, older_than: Duration) -> Result<()> {
        const DELETE: &str = "DELETE FROM streams WHERE id IN (SELECT id FROM streams WHERE ended_at < (SELECT {now} - $1) {lock if free})";
        self.write().run(DELETE, params![older_than]).await
    }
}

pub(super) async fn require_open(sql: &mut Sql, stream: StreamKey) -> Result<StreamLiveness> {
    const SELECT: &str =
        "SELECT ending, ended_at IS NOT NULL FROM streams WHERE subscription_id = $1 AND id = $2";
    let values = params![stream.subscription, stream.id];
    Ok(match sql.optional(SELECT, values).await? {
        Some((_, false)) => Ok(()),
        Some((ending, true)) => Err(ending),
        None => Err(None),
    })
}
