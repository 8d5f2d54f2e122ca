//! Committed cursors: reading them, and moving them forward.

use rioni_model::{
    cursor::Position,
    id::{StreamId, SubscriptionId},
    subscription::PartitionKey,
};

use super::{
    Result, Store, StreamKey,
    row::columns,
    sql::{Sql, params},
};

/// One partition of a subscription, as the stats show it.
pub struct Progress {
    pub key: PartitionKey,
    pub committed: Position,
    pub lost_events: i64,
    /// Only a stream whose node is alive.
    pub owner: Option<Owner>,
}

pub struct Owner {
    pub stream: StreamId,
    pub claimed: bool,
    pub handing_over: bool,
}

/// Why a position moves forward.
#[derive(Clone, Copy)]
pub(super) enum Step {
    Commit,
    Skip { lost_events: i64 },
}

macro_rules! advance_where {
    ($condition:literal) => {
        concat!(
            "UPDATE positions SET timeline = $5, committed = $6, lost_events = lost_events + $7, moved_at = {now}, failed_streams = 0,
                 lost_at = CASE WHEN $7 > 0 THEN {now} ELSE lost_at END,
                 committed_at = CASE WHEN $8 = 1 THEN {now} ELSE committed_at END
             WHERE subscription_id = $1 AND event_type = $2 AND partition_number = $3 AND ",
            $condition
        )
    };
}

columns!(Progress: key, committed, lost_events, owner);
columns!(Owner: stream, claimed, handing_over);

impl Store {
    /// Sorted. Empty until the start is fixed.
    pub async fn progress(&self, subscription: SubscriptionId) -> Result<Vec<Progress>> {
        const SELECT: &str = "
            SELECT p.event_type, p.partition_number, p.timeline, p.committed, p.lost_events, s.id, s.claims <> '[]', p.heir IS NOT NULL
            FROM positions p LEFT JOIN streams s ON s.id = p.owner
                AND EXISTS (SELECT 1 FROM nodes n WHERE n.id = s.node_id AND n.stream_lease_end > {now})
            WHERE p.subscription_id = $1";
        let mut all: Vec<Progress> = self.read().all(SELECT, params![subscription]).await?;
        all.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(all)
    }

    pub async fn has_been_read(&self, subscription: SubscriptionId) -> Result<bool> {
        has_been_read(&mut self.read(), subscription).await
    }

    /// Moves a position past events that the stream will never send, `lost_events` of them expired.
    pub async fn skip(
        &self,
        stream: StreamKey,
        key: &PartitionKey,
        to: Position,
        lost_events: i64,
    ) -> Result<bool> {
        let step = Step::Skip { lost_events };
        if advance_if_free(&mut self.write(), stream, key, to, step).await? {
            return Ok(true);
        }
        let Some(mut locked) = self.lock_subscription(stream.subscription).await? else {
            return Ok(false);
        };
        let moved = advance(&mut locked.sql, stream, key, to, step).await?;
        locked.sql.commit().await?;
        Ok(moved)
    }
}

/// Whether a stream has ever had one of its partitions. A node of the first release does not write `owned_at`.
pub(super) async fn has_been_read(sql: &mut Sql, subscription: SubscriptionId) -> Result<bool> {
    const SELECT: &str = "
        SELECT partition_number FROM positions WHERE subscription_id = $1 AND (owned_at IS NOT NULL OR owner IS NOT NULL) LIMIT 1";
    sql.has_row(SELECT, params![subscription]).await
}

pub(super) async fn insert(
    sql: &mut Sql,
    subscription: SubscriptionId,
    key: &PartitionKey,
    start: Position,
) -> Result<()> {
    const INSERT: &str = "
        INSERT INTO positions (subscription_id, event_type, partition_number, timeline, committed) VALUES ($1, $2, $3, $4, $5)";
    let values = params![
        subscription,
        &key.event_type,
        key.partition,
        start.timeline,
        start.offset
    ];
    sql.run(INSERT, values).await
}

/// Moves nothing unless the stream still owns the partition and the cursor goes forward.
pub(super) async fn advance(
    sql: &mut Sql,
    stream: StreamKey,
    key: &PartitionKey,
    to: Position,
    step: Step,
) -> Result<bool> {
    const ADVANCE: &str = advance_where!("owner = $4 AND (timeline, committed) < ($5, $6)");
    update(sql, ADVANCE, stream, key, to, step).await
}

/// Like [`advance`], but it does not wait for a position that is locked, and leaves it alone.
pub(super) async fn advance_if_free(
    sql: &mut Sql,
    stream: StreamKey,
    key: &PartitionKey,
    to: Position,
    step: Step,
) -> Result<bool> {
    const ADVANCE: &str = advance_where!(
        "$4 = (SELECT owner FROM positions WHERE subscription_id = $1 AND event_type = $2 AND partition_number = $3
                 AND owner = $4 AND (timeline, committed) < ($5, $6) {lock if free})"
    );
    update(sql, ADVANCE, stream, key, to, step).await
}

async fn update(
    sql: &mut Sql,
    text: &'static str,
    stream: StreamKey,
    key: &PartitionKey,
    to: Position,
    step: Step,
) -> Result<bool> {
    let (lost_events, is_commit): (i64, i64) = match step {
        Step::Commit => (0, 1),
        Step::Skip { lost_events } => (lost_events, 0),
    };
    let values = params![
        stream.subscription,
        &key.event_type,
        key.partition,
        stream.id,
        to.timeline,
        to.offset,
        lost_events,
        is_commit
    ];
    Ok(sql.execute(text, values).await? == 1)
}
