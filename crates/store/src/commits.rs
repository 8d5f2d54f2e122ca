//! Commits, many at a time. Each applies whole or not at all, whatever happens to the others.
//! A group waits for no lock, since one locked subscription would then hold up all the others.

use std::collections::{HashMap, HashSet};

use rioni_model::{
    cursor::Position,
    id::{StreamId, SubscriptionId},
    subscription::{PartitionKey, ending::Ending},
};
use serde::{Deserialize, Serialize};

use super::{
    Result, Store, StreamKey,
    locks::{TRY_LOCK, exists},
    positions::{Step, advance, advance_if_free},
    row::columns,
    sql::{Sql, params},
    stored::to_json,
    streams,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commit {
    pub subscription: SubscriptionId,
    pub stream: StreamId,
    pub cursors: Vec<(PartitionKey, Position)>,
}

impl Commit {
    fn stream_key(&self) -> StreamKey {
        StreamKey {
            subscription: self.subscription,
            id: self.stream,
        }
    }
}

#[derive(Clone, Debug)]
pub enum CommitVerdict {
    /// For each cursor, whether it moved the position.
    Applied(Vec<bool>),
    /// With the reason for its end, if that is still known.
    NoStream(Option<Ending>),
    NotOwned(PartitionKey),
}

impl Store {
    /// The verdicts are in the order of the commits. A commit that met a lock has no verdict and
    /// has changed nothing. Pass it to [`Self::commit_when_free`].
    pub async fn commit(&self, commits: &[Commit]) -> Result<Vec<Option<CommitVerdict>>> {
        let applied = apply_plain(&mut self.write(), commits).await?;
        let all_moved = |commit: &Commit| CommitVerdict::Applied(vec![true; commit.cursors.len()]);
        let mut verdicts: Vec<_> = commits.iter().map(all_moved).map(Some).collect();
        if applied.len() == commits.len() {
            return Ok(verdicts);
        }
        let mut by_stream: HashMap<_, Vec<_>> = HashMap::new();
        for (index, commit) in commits.iter().enumerate() {
            if !applied.contains(&index) {
                let stream = commit.stream_key();
                by_stream.entry(stream).or_default().push(index);
                verdicts[index] = None;
            }
        }
        let mut sql = self.begin().await?;
        for (stream, indexes) in by_stream {
            if lock_if_free(&mut sql, stream).await? {
                let mut owned = OwnedPositions::lock(&mut sql, stream).await?;
                for index in indexes {
                    verdicts[index] = Some(owned.apply(&mut sql, &commits[index]).await?);
                }
                owned.save(&mut sql).await?;
            }
        }
        sql.commit().await?;
        Ok(verdicts)
    }

    /// Waits for the subscription's lock, on its own.
    pub async fn commit_when_free(&self, commit: &Commit) -> Result<CommitVerdict> {
        let Some(mut locked) = self.lock_subscription(commit.subscription).await? else {
            return Ok(CommitVerdict::NoStream(None));
        };
        let mut owned = OwnedPositions::lock(&mut locked.sql, commit.stream_key()).await?;
        let verdict = owned.apply(&mut locked.sql, commit).await?;
        owned.save(&mut locked.sql).await?;
        locked.sql.commit().await?;
        Ok(verdict)
    }
}

/// Locks the subscription and the stream's positions. False if another holds any of them.
async fn lock_if_free(sql: &mut Sql, stream: StreamKey) -> Result<bool> {
    const HELD_BY_OTHERS: &str = "
        SELECT (SELECT count(*) FROM positions WHERE subscription_id = $1 AND owner = $2) - count(*)
        FROM (SELECT 1 FROM positions WHERE subscription_id = $1 AND owner = $2 {lock if free}) AS locked";
    if !sql.has_row(TRY_LOCK, params![stream.subscription]).await? {
        return Ok(!exists(sql, stream.subscription).await?);
    }
    let values = params![stream.subscription, stream.id];
    Ok(sql.integer(HELD_BY_OTHERS, values).await? == 0)
}

/// Applies, in one round trip, the commits whose every cursor is owned, is not locked and moves
/// forward, which is nearly all of them. Returns their indexes, and leaves the others untouched.
async fn apply_plain(sql: &mut Sql, commits: &[Commit]) -> Result<HashSet<usize>> {
    // The limit tells Postgres how few rows there are, or it would scan whole tables.
    const ADVANCE_ALL: &str = "
        WITH wanted AS MATERIALIZED (
            SELECT value ->> 0 AS subscription, value ->> 1 AS stream, value ->> 2 AS name,
                   CAST(value ->> 3 AS BIGINT) AS number, CAST(value ->> 4 AS BIGINT) AS to_timeline,
                   CAST(value ->> 5 AS BIGINT) AS to_offset, CAST(value ->> 6 AS BIGINT) AS request,
                   CAST(value ->> 7 AS BIGINT) AS cursors
            FROM {elements of $1} LIMIT $2),
        movable AS MATERIALIZED (
            SELECT request, cursors FROM wanted JOIN positions
                ON subscription_id = subscription AND event_type = name AND partition_number = number
            WHERE owner = stream AND (timeline, committed) < (to_timeline, to_offset) {lock if free})
        UPDATE positions SET timeline = to_timeline, committed = to_offset, moved_at = {now}, committed_at = {now}, failed_streams = 0
        FROM wanted
        WHERE subscription_id = subscription AND event_type = name AND partition_number = number
          AND request IN (SELECT request FROM movable GROUP BY request, cursors HAVING count(*) = cursors)
        RETURNING subscription_id, event_type, partition_number";

    if let [commit] = commits
        && let [(key, to)] = &commit.cursors[..]
    {
        let moved = advance_if_free(sql, commit.stream_key(), key, *to, Step::Commit).await?;
        return Ok(moved.then_some(0).into_iter().collect());
    }
    // A statement can change a row only once, so a partition's second cursor has to wait.
    let mut named = HashSet::new();
    let distinct: Vec<_> = (commits.iter().enumerate())
        .filter(|(_, commit)| rows_of(commit).all(|row| named.insert(row)))
        .collect();
    let mut wanted = Vec::new();
    for &(index, commit) in &distinct {
        for (key, to) in &commit.cursors {
            wanted.push((
                commit.subscription,
                commit.stream,
                &key.event_type,
                key.partition,
                to.timeline,
                to.offset,
                index,
                commit.cursors.len(),
            ));
        }
    }
    let list = to_json(&wanted);
    let values = params![&list, wanted.len() as i64];
    let rows: Vec<MovedRow> = sql.all(ADVANCE_ALL, values).await?;
    let moved: HashSet<_> = (rows.iter())
        .map(|row| (row.subscription, row.event_type.as_str(), row.partition))
        .collect();
    Ok((distinct.into_iter())
        .filter(|(_, commit)| rows_of(commit).any(|row| moved.contains(&row)))
        .map(|(index, _)| index)
        .collect())
}

struct MovedRow {
    subscription: SubscriptionId,
    event_type: String,
    partition: u32,
}

columns!(MovedRow: subscription, event_type, partition);

fn rows_of(commit: &Commit) -> impl Iterator<Item = (SubscriptionId, &str, u32)> {
    let keys = commit.cursors.iter().map(|(key, _)| key);
    keys.map(|key| (commit.subscription, key.event_type.as_str(), key.partition))
}

/// One stream's positions. Its commits are checked in memory, so that many cost no more queries
/// than one. Otherwise a client that does not wait for replies would fall ever further behind.
struct OwnedPositions {
    stream: StreamKey,
    positions: HashMap<PartitionKey, Position>,
    moved: HashSet<PartitionKey>,
}

impl OwnedPositions {
    /// The caller holds the subscription's lock.
    async fn lock(sql: &mut Sql, stream: StreamKey) -> Result<Self> {
        const SELECT: &str = "
            SELECT event_type, partition_number, timeline, committed FROM positions
            WHERE subscription_id = $1 AND owner = $2 {lock}";
        let values = params![stream.subscription, stream.id];
        let rows: Vec<(PartitionKey, Position)> = sql.all(SELECT, values).await?;
        Ok(Self {
            stream,
            positions: rows.into_iter().collect(),
            moved: HashSet::new(),
        })
    }

    async fn apply(&mut self, sql: &mut Sql, commit: &Commit) -> Result<CommitVerdict> {
        let foreign = commit
            .cursors
            .iter()
            .find(|(key, _)| !self.positions.contains_key(key));
        if let Some((key, _)) = foreign {
            return Ok(match streams::require_open(sql, self.stream).await? {
                Ok(()) => CommitVerdict::NotOwned(key.clone()),
                Err(ending) => CommitVerdict::NoStream(ending),
            });
        }
        let mut results = Vec::new();
        for (key, to) in &commit.cursors {
            let is_forward = self.positions[key] < *to;
            if is_forward {
                self.positions.insert(key.clone(), *to);
                self.moved.insert(key.clone());
            }
            results.push(is_forward);
        }
        Ok(CommitVerdict::Applied(results))
    }

    async fn save(self, sql: &mut Sql) -> Result<()> {
        for key in &self.moved {
            advance(sql, self.stream, key, self.positions[key], Step::Commit).await?;
        }
        Ok(())
    }
}
