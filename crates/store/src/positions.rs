//! Committed cursors: reading them, and moving them forward.

use rioni_model::{cursor::Position, subscription::PartitionKey};
use uuid::Uuid;

use super::{
    Store, StoreError, damaged, parse,
    sql::{Sql, params},
};

/// One partition of a subscription, as the stats show it.
pub struct Progress {
    pub key: PartitionKey,
    pub committed: Position,
    pub lost_events: i64,
    /// Only a living one.
    pub owner: Option<Owner>,
}

pub struct Owner {
    pub stream: Uuid,
    pub claimed: bool,
    pub handing_over: bool,
}

impl Store {
    /// Sorted. Empty until the start is fixed.
    pub async fn progress(&self, subscription: Uuid) -> Result<Vec<Progress>, StoreError> {
        const SELECT: &str = "
            SELECT p.event_type, p.partition_number, p.timeline, p.committed, p.lost_events, s.id, s.claims <> '[]', p.heir
            FROM positions p LEFT JOIN streams s ON s.id = p.owner
                AND EXISTS (SELECT 1 FROM nodes n WHERE n.id = s.node_id AND n.stream_lease_end > {now})
            WHERE p.subscription_id = $1";
        type Row = (
            String,
            i64,
            i64,
            i64,
            i64,
            Option<String>,
            Option<bool>,
            Option<String>,
        );
        let mut all = Vec::new();
        for (event_type, partition, timeline, offset, lost_events, owner, claimed, heir) in self
            .database
            .read()
            .all::<Row>(SELECT, params![subscription])
            .await?
        {
            let stream = owner.as_deref().map(parse).transpose()?;
            let owner = stream.map(|stream| Owner {
                stream,
                claimed: claimed == Some(true),
                handing_over: heir.is_some(),
            });
            all.push(Progress {
                key: key(&event_type, partition)?,
                committed: position(timeline, offset)?,
                lost_events,
                owner,
            });
        }
        all.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(all)
    }

    /// Moves a position past events that the stream will never send, `lost_events` of them expired.
    pub async fn skip(
        &self,
        holder: (Uuid, Uuid),
        key: &PartitionKey,
        to: Position,
        lost_events: i64,
    ) -> Result<bool, StoreError> {
        if advance_if_free(&mut self.database.write(), holder, key, to, lost_events).await? {
            return Ok(true);
        }
        let Some(mut locked) = self.lock_subscription(holder.0).await? else {
            return Ok(false);
        };
        let moved = advance(&mut locked.sql, holder, key, to, lost_events).await?;
        locked.sql.commit().await?;
        Ok(moved)
    }
}

pub(super) async fn insert(
    sql: &mut Sql,
    subscription: Uuid,
    key: &PartitionKey,
    start: Position,
) -> Result<(), StoreError> {
    const INSERT: &str = "
        INSERT INTO positions (subscription_id, event_type, partition_number, timeline, committed) VALUES ($1, $2, $3, $4, $5)";
    let values = params![
        subscription,
        &key.event_type,
        key.partition,
        start.timeline,
        start.offset
    ];
    sql.execute(INSERT, values).await.map(drop)
}

/// Moves nothing unless the stream still owns the partition and the cursor goes forward.
pub(super) async fn advance(
    sql: &mut Sql,
    holder: (Uuid, Uuid),
    key: &PartitionKey,
    to: Position,
    lost_events: i64,
) -> Result<bool, StoreError> {
    const ADVANCE: &str = "
        UPDATE positions SET timeline = $5, committed = $6, lost_events = lost_events + $7
        WHERE subscription_id = $1 AND event_type = $2 AND partition_number = $3 AND owner = $4
          AND (timeline, committed) < ($5, $6)";
    update(sql, ADVANCE, holder, key, to, lost_events).await
}

/// Like [`advance`], but it does not wait for a position that is locked, and leaves it alone.
pub(super) async fn advance_if_free(
    sql: &mut Sql,
    holder: (Uuid, Uuid),
    key: &PartitionKey,
    to: Position,
    lost_events: i64,
) -> Result<bool, StoreError> {
    const ADVANCE: &str = "
        UPDATE positions SET timeline = $5, committed = $6, lost_events = lost_events + $7
        WHERE subscription_id = $1 AND event_type = $2 AND partition_number = $3 AND $4 = (
            SELECT owner FROM positions WHERE subscription_id = $1 AND event_type = $2 AND partition_number = $3
              AND owner = $4 AND (timeline, committed) < ($5, $6) {lock if free})";
    update(sql, ADVANCE, holder, key, to, lost_events).await
}

async fn update(
    sql: &mut Sql,
    text: &'static str,
    (subscription, stream): (Uuid, Uuid),
    key: &PartitionKey,
    to: Position,
    lost_events: i64,
) -> Result<bool, StoreError> {
    let values = params![
        subscription,
        &key.event_type,
        key.partition,
        stream,
        to.timeline,
        to.offset,
        lost_events
    ];
    Ok(sql.execute(text, values).await? == 1)
}

pub(super) fn key(event_type: &str, partition: i64) -> Result<PartitionKey, StoreError> {
    Ok(PartitionKey {
        event_type: parse(event_type)?,
        partition: partition.try_into().map_err(damaged)?,
    })
}

pub(super) fn position(timeline: i64, offset: i64) -> Result<Position, StoreError> {
    Ok(Position {
        timeline: timeline.try_into().map_err(damaged)?,
        offset,
    })
}
