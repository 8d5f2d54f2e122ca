//! Committed cursors: reading them, and moving them forward.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    Store, StoreError, damaged, parse,
    sql::{Sql, params},
    streams,
};
use crate::model::{
    cursor::Position,
    subscription::{PartitionKey, ending::Ending},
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

    /// Applies the commits in one transaction. Each applies whole or not at all, on its own merits.
    pub async fn commit(&self, commits: &[Commit]) -> Result<Vec<CommitVerdict>, StoreError> {
        // The usual case needs neither a transaction nor a diagnosis.
        if let [
            Commit {
                subscription,
                stream,
                cursors,
            },
        ] = commits
            && let [(key, to)] = &cursors[..]
            && advance(
                &mut self.database.write(),
                (*subscription, *stream),
                key,
                *to,
                0,
            )
            .await?
        {
            return Ok(vec![CommitVerdict::Applied(vec![true])]);
        }
        let mut sql = self.database.begin().await?;
        // In one order for all, so that two nodes cannot deadlock.
        for subscription in commits
            .iter()
            .map(|commit| commit.subscription)
            .collect::<BTreeSet<_>>()
        {
            lock(&mut sql, subscription).await?;
        }
        let mut verdicts = Vec::new();
        for commit in commits {
            verdicts.push(apply(&mut sql, commit).await?);
        }
        sql.commit().await?;
        Ok(verdicts)
    }

    /// Moves a position past events that the stream will never send, `lost_events` of them expired.
    pub async fn skip(
        &self,
        holder: (Uuid, Uuid),
        key: &PartitionKey,
        to: Position,
        lost_events: i64,
    ) -> Result<bool, StoreError> {
        advance(&mut self.database.write(), holder, key, to, lost_events).await
    }
}

/// While it is held, no partition of the subscription changes its owner.
pub(super) async fn lock(sql: &mut Sql, subscription: Uuid) -> Result<(), StoreError> {
    sql.all::<(i64,)>(
        "SELECT revision FROM subscriptions WHERE id = $1 {lock}",
        params![subscription],
    )
    .await
    .map(drop)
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

/// Moves nothing unless the stream still owns the partition and the cursor goes forward.
pub(super) async fn advance(
    sql: &mut Sql,
    (subscription, stream): (Uuid, Uuid),
    key: &PartitionKey,
    to: Position,
    lost_events: i64,
) -> Result<bool, StoreError> {
    const ADVANCE: &str = "
        UPDATE positions SET timeline = $5, committed = $6, lost_events = lost_events + $7
        WHERE subscription_id = $1 AND event_type = $2 AND partition_number = $3 AND owner = $4
          AND (timeline, committed) < ($5, $6)";
    let values = params![
        subscription,
        &key.event_type,
        key.partition,
        stream,
        to.timeline,
        to.offset,
        lost_events
    ];
    Ok(sql.execute(ADVANCE, values).await? == 1)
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
