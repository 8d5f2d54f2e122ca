//! Commits, many at a time. Each applies whole or not at all, on its own merits.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    Store, StoreError, parse,
    positions::{advance, lock},
    sql::{Sql, params},
    streams, to_json,
};
use crate::model::{
    cursor::Position,
    subscription::{PartitionKey, ending::Ending},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commit {
    pub subscription: Uuid,
    pub stream: Uuid,
    pub cursors: Vec<(PartitionKey, Position)>,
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
    /// The verdicts are in the order of the commits.
    pub async fn commit(&self, commits: &[Commit]) -> Result<Vec<CommitVerdict>, StoreError> {
        let applied = apply_plain(&mut self.database.write(), commits).await?;
        let others: Vec<_> = (0..commits.len())
            .filter(|index| !applied.contains(index))
            .collect();
        let all_moved = |commit: &Commit| CommitVerdict::Applied(vec![true; commit.cursors.len()]);
        let mut verdicts: Vec<_> = commits.iter().map(all_moved).collect();
        if others.is_empty() {
            return Ok(verdicts);
        }
        let mut sql = self.database.begin().await?;
        // In one order for all, so that two nodes cannot deadlock.
        let subscriptions = others.iter().map(|&index| commits[index].subscription);
        for subscription in subscriptions.collect::<BTreeSet<_>>() {
            lock(&mut sql, subscription).await?;
        }
        for index in others {
            verdicts[index] = apply(&mut sql, &commits[index]).await?;
        }
        sql.commit().await?;
        Ok(verdicts)
    }
}

/// Applies, in one round trip, the commits whose every cursor is owned and moves forward, which is
/// nearly all of them. Returns their indexes, and leaves the others untouched.
async fn apply_plain(sql: &mut Sql, commits: &[Commit]) -> Result<HashSet<usize>, StoreError> {
    // Subscriptions are locked before their positions, and in order, as everywhere. The limit
    // tells Postgres how few rows there are, or it would scan whole tables.
    const ADVANCE_ALL: &str = "
        WITH wanted AS MATERIALIZED (
            SELECT value ->> 0 AS subscription, value ->> 1 AS stream, value ->> 2 AS name,
                   CAST(value ->> 3 AS BIGINT) AS number, CAST(value ->> 4 AS BIGINT) AS to_timeline,
                   CAST(value ->> 5 AS BIGINT) AS to_offset, CAST(value ->> 6 AS BIGINT) AS request,
                   CAST(value ->> 7 AS BIGINT) AS cursors
            FROM {elements of $1} LIMIT $2),
        locked AS MATERIALIZED (
            SELECT id FROM subscriptions WHERE id IN (SELECT subscription FROM wanted) ORDER BY id {lock}),
        movable AS MATERIALIZED (
            SELECT request, cursors FROM wanted JOIN positions
                ON subscription_id = subscription AND event_type = name AND partition_number = number
            WHERE subscription IN (SELECT id FROM locked)
              AND owner = stream AND (timeline, committed) < (to_timeline, to_offset) {lock})
        UPDATE positions SET timeline = to_timeline, committed = to_offset FROM wanted
        WHERE subscription_id = subscription AND event_type = name AND partition_number = number
          AND request IN (SELECT request FROM movable GROUP BY request, cursors HAVING count(*) = cursors)
        RETURNING subscription_id, event_type, partition_number";

    if let [commit] = commits
        && let [(key, to)] = &commit.cursors[..]
    {
        let moved = advance(sql, (commit.subscription, commit.stream), key, *to, 0).await?;
        return Ok(moved.then_some(0).into_iter().collect());
    }
    // A statement can change a row only once, so a partition's second cursor has to wait.
    let mut named = HashSet::new();
    let distinct: Vec<_> = (commits.iter().enumerate())
        .filter(|(_, commit)| rows_of(commit).all(|row| named.insert(row)))
        .collect();
    let wanted: Vec<_> = (distinct.iter())
        .flat_map(|&(index, commit)| {
            commit.cursors.iter().map(move |(key, to)| {
                let (id, stream, count) =
                    (commit.subscription, commit.stream, commit.cursors.len());
                let (name, number) = (&key.event_type, key.partition);
                (
                    id,
                    stream,
                    name,
                    number,
                    to.timeline,
                    to.offset,
                    index,
                    count,
                )
            })
        })
        .collect();
    let rows: Vec<(String, String, i64)> = sql
        .all(ADVANCE_ALL, params![&to_json(&wanted), wanted.len() as i64])
        .await?;
    let moved: HashSet<_> = (rows.iter())
        .map(|(id, name, number)| Ok((parse(id)?, name.as_str(), *number as u32)))
        .collect::<Result<_, StoreError>>()?;
    Ok((distinct.into_iter())
        .filter(|(_, commit)| rows_of(commit).any(|row| moved.contains(&row)))
        .map(|(index, _)| index)
        .collect())
}

fn rows_of(commit: &Commit) -> impl Iterator<Item = (Uuid, &str, u32)> {
    let keys = commit.cursors.iter().map(|(key, _)| key);
    keys.map(|key| (commit.subscription, key.event_type.as_str(), key.partition))
}

async fn apply(sql: &mut Sql, commit: &Commit) -> Result<CommitVerdict, StoreError> {
    const OWNED: &str = "SELECT event_type, partition_number FROM positions WHERE subscription_id = $1 AND owner = $2";
    let holder = (commit.subscription, commit.stream);
    let rows: Vec<(String, i64)> = sql.all(OWNED, params![holder.0, holder.1]).await?;
    let owned: HashSet<_> = rows
        .iter()
        .map(|(event_type, partition)| (event_type.as_str(), *partition as u32))
        .collect();
    if let Some((key, _)) = commit
        .cursors
        .iter()
        .find(|(key, _)| !owned.contains(&(key.event_type.as_str(), key.partition)))
    {
        return Ok(match streams::require_open(sql, holder).await? {
            Ok(()) => CommitVerdict::NotOwned(key.clone()),
            Err(ending) => CommitVerdict::NoStream(ending),
        });
    }
    let mut moved = Vec::new();
    for (key, to) in &commit.cursors {
        moved.push(advance(sql, holder, key, *to, 0).await?);
    }
    Ok(CommitVerdict::Applied(moved))
}
