//! The copies of open events, and among them those that wait outside the window.
//!
//! The table can grow a thousandfold before Postgres has statistics of it. So a query names its key
//! with `BETWEEN` and sorts by it, which leaves only the index that is meant.

use std::collections::{HashMap, HashSet};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use rioni_model::{
    access::Attribute,
    id::SubscriptionId,
    subscription::{
        PartitionKey,
        event_copy::{INSERT_BYTES, batches},
        window::{Entry, Home, Lane, OldestWaiting, OrderingKey, Wait, Waiting},
    },
};
use rioni_runtime::memory;

use super::WindowTx;
use crate::{
    Result, damaged,
    row::{Columns, FromColumns, columns},
    sql::{Sql, params},
    stored::{Stored, to_json},
};

macro_rules! entries {
    ($rest:literal) => {
        concat!(
            "SELECT number, event_type, partition_number, timeline, event_offset, appended_at, owner, size_bytes, json_bytes,
                    attempts, due_at, not_before, ordering_key
             FROM kept_events WHERE subscription_id = $1 AND ",
            $rest
        )
    };
}

/// A column of the first waiting event of the key in `value`.
macro_rules! first_of_key {
    ($column:literal) => {
        concat!(
            "(SELECT ", $column, " FROM kept_events WHERE subscription_id = $2 AND waits > 0 AND ordering_key IS NOT NULL
                AND ordering_key BETWEEN CAST(value ->> 0 AS BIGINT) AND CAST(value ->> 0 AS BIGINT)
              ORDER BY ordering_key, number LIMIT 1)"
        )
    };
}

struct ValueRow {
    number: i64,
    is_base64: i64,
    text: String,
}

columns!(ValueRow: number, is_base64, text);
columns!(Entry: number, key, position, appended_at_ms, owner, stored_bytes, size_bytes, attempts, due_at_ms, not_before_ms, ordering_key;
    lease = None; home = Home::Copy; value = None);

impl FromColumns for OrderingKey {
    fn read(columns: &mut Columns) -> Result<Self> {
        columns.read().map(Self)
    }
}

impl WindowTx {
    /// Stores each event with what it waits for, if anything. One that has no copy yet must be at hand.
    pub async fn keep(&mut self, events: &[(&Entry, Option<Wait>)]) -> Result<()> {
        const KEEP: &str = "
            INSERT INTO kept_events (subscription_id, number, event_type, partition_number, timeline, event_offset, appended_at, owner,
                                     size_bytes, json_bytes, ordering_key, waits, attempts, due_at, not_before, is_base64, event)
            SELECT $2, CAST(value ->> 0 AS BIGINT), value ->> 1, CAST(value ->> 2 AS BIGINT), CAST(value ->> 3 AS BIGINT),
                   CAST(value ->> 4 AS BIGINT), CAST(value ->> 5 AS BIGINT), value ->> 6, CAST(value ->> 7 AS BIGINT),
                   CAST(value ->> 8 AS BIGINT), CAST(value ->> 9 AS BIGINT), CAST(value ->> 10 AS BIGINT), CAST(value ->> 11 AS BIGINT),
                   CAST(value ->> 12 AS BIGINT), CAST(value ->> 13 AS BIGINT), CAST(value ->> 14 AS BIGINT), coalesce($3, value ->> 15)
            FROM {elements of $1} WHERE TRUE
            ON CONFLICT (subscription_id, number) DO UPDATE
            SET waits = excluded.waits, attempts = excluded.attempts, due_at = excluded.due_at, not_before = excluded.not_before";
        let is_new = |entry: &Entry| entry.home != Home::Copy;
        let size = |(entry, _): &(&Entry, _)| if is_new(entry) { entry.stored_bytes } else { 0 };
        for batch in Vec::from_iter(batches(events, INSERT_BYTES, size)) {
            let new = Vec::from_iter(
                batch
                    .iter()
                    .map(|(entry, _)| *entry)
                    .filter(|entry| is_new(entry)),
            );
            let mut values = self.values(&new).await?.into_iter();
            let (mut rows, mut beside) = (Vec::new(), None);
            for (entry, wait) in batch {
                let value = is_new(entry).then(|| values.next()).flatten();
                let (mut text, is_base64) = as_text(&value.unwrap_or_default());
                // SQLite copies the JSON list several times, so a large event goes beside it.
                if batch.len() == 1 {
                    beside = Some(std::mem::take(&mut text));
                }
                rows.push((
                    entry.number,
                    &entry.key.event_type,
                    entry.key.partition,
                    entry.position.timeline,
                    entry.position.offset,
                    entry.appended_at_ms,
                    entry.owner.as_ref().map(Stored::encode),
                    entry.stored_bytes,
                    entry.size_bytes,
                    entry.ordering_key.map(|key| key.0),
                    wait.map_or(0, |wait| wait as u8),
                    entry.attempts,
                    entry.due_at_ms,
                    entry.not_before_ms,
                    u8::from(is_base64),
                    text,
                ));
            }
            let rows = to_json(&rows);
            // Nothing else says that these events are open, so every one must have been stored.
            if self
                .sql
                .execute(KEEP, params![&rows, self.subscription, &beside])
                .await?
                != batch.len() as u64
            {
                return Err(damaged("not all open events were stored"));
            }
            drop((rows, beside));
            memory::release_if_large(batch.iter().map(size));
        }
        Ok(())
    }

    /// The events that wait for their time, soonest first, whether or not it has come.
    pub async fn next_timed(&mut self, most: usize) -> Result<Vec<Entry>> {
        const SELECT: &str = entries!("waits = 1 ORDER BY due_at, number LIMIT (SELECT $2)");
        self.sql
            .all(SELECT, params![self.subscription, most as i64])
            .await
    }

    /// The first waiting events of a key.
    pub async fn next_of_key(&mut self, key: OrderingKey, most: usize) -> Result<Vec<Entry>> {
        const SELECT: &str = entries!(
            "waits > 0 AND ordering_key IS NOT NULL AND ordering_key BETWEEN $2 AND $2 ORDER BY ordering_key, number LIMIT (SELECT $3)"
        );
        self.sql
            .all(SELECT, params![self.subscription, key.0, most as i64])
            .await
    }

    /// Events that wait for a worker: of that one of the owners who has waited longest or, without a list, of anyone.
    pub async fn next_unattended(
        &mut self,
        owners: Option<&[Attribute]>,
        most: usize,
    ) -> Result<Vec<Entry>> {
        const ANY: &str = entries!("waits = 3 ORDER BY owner, number LIMIT (SELECT $2)");
        const OF_OWNER: &str = entries!(
            "waits = 3 AND owner BETWEEN $3 AND $3 ORDER BY owner, number LIMIT (SELECT $2)"
        );
        let (id, most) = (self.subscription, most as i64);
        let Some(owners) = owners else {
            return self.sql.all(ANY, params![id, most]).await;
        };
        let firsts = self.first_unattended(owners.iter()).await?;
        match firsts.into_iter().min_by_key(|(_, number)| *number) {
            Some((owner, _)) => {
                self.sql
                    .all(OF_OWNER, params![id, most, &owner.encode()])
                    .await
            }
            None => Ok(Vec::new()),
        }
    }

    /// For waiting events that are in the window again.
    pub async fn end_waits(&mut self, numbers: &[i64]) -> Result<()> {
        const UPDATE: &str =
            "UPDATE kept_events SET waits = 0 WHERE subscription_id = $2 AND number {in $1}";
        run_for(&mut self.sql, UPDATE, self.subscription, numbers).await
    }

    /// Lets the first waiting event of each key wait only for its time. False if there is none.
    pub async fn wake(&mut self, keys: &HashSet<OrderingKey>) -> Result<bool> {
        wake(&mut self.sql, self.subscription, keys).await
    }

    /// Takes their keys from some waiting events, which then wait only for their time. False if none had one.
    pub async fn drop_keys(&mut self, most: usize) -> Result<bool> {
        const SELECT: &str = "
            SELECT number FROM kept_events WHERE subscription_id = $1 AND waits > 0 AND ordering_key IS NOT NULL
            ORDER BY ordering_key, number LIMIT (SELECT $2)";
        const UPDATE: &str = "
            UPDATE kept_events SET ordering_key = NULL, waits = CASE WHEN waits = 2 THEN 1 ELSE waits END
            WHERE subscription_id = $2 AND number {in $1}";
        let numbers: Vec<i64> = self
            .sql
            .all(SELECT, params![self.subscription, most as i64])
            .await?;
        run_for(&mut self.sql, UPDATE, self.subscription, &numbers).await?;
        Ok(!numbers.is_empty())
    }

    /// Those of the lanes that have waiting events.
    pub async fn waiting_lanes(&mut self, lanes: &HashSet<Lane>) -> Result<HashSet<Lane>> {
        const KEYS: &str = concat!(
            "SELECT CAST(value ->> 0 AS BIGINT) FROM {elements of $1} WHERE ",
            first_of_key!("number"),
            " IS NOT NULL"
        );
        let (mut keys, mut owners) = (Vec::new(), Vec::new());
        for lane in lanes {
            match lane {
                Lane::Key(key) => keys.push([key.0]),
                Lane::Owner(owner) => owners.push(owner),
            }
        }
        let owners = self.first_unattended(owners.into_iter()).await?;
        let mut found = HashSet::from_iter(owners.into_iter().map(|(owner, _)| Lane::Owner(owner)));
        if !keys.is_empty() {
            let keys = self
                .sql
                .all(KEYS, params![&to_json(&keys), self.subscription])
                .await?;
            found.extend(keys.into_iter().map(Lane::Key));
        }
        Ok(found)
    }

    /// The number of the first event of each owner that has some waiting for a worker.
    async fn first_unattended(
        &mut self,
        owners: impl Iterator<Item = &Attribute>,
    ) -> Result<Vec<(Attribute, i64)>> {
        const SELECT: &str = "
            SELECT value ->> 0, (SELECT number FROM kept_events WHERE subscription_id = $2 AND waits = 3
                                   AND owner BETWEEN (value ->> 0) AND (value ->> 0) ORDER BY owner, number LIMIT 1)
            FROM {elements of $1}";
        let owners = Vec::from_iter(owners.map(|owner| [owner.encode()]));
        if owners.is_empty() {
            return Ok(Vec::new());
        }
        let rows: Vec<(Attribute, Option<i64>)> = self
            .sql
            .all(SELECT, params![&to_json(&owners), self.subscription])
            .await?;
        Ok(rows
            .into_iter()
            .filter_map(|(owner, number)| Some((owner, number?)))
            .collect())
    }
}

pub async fn wake(sql: &mut Sql, id: SubscriptionId, keys: &HashSet<OrderingKey>) -> Result<bool> {
    const FIRSTS: &str = concat!(
        "SELECT ",
        first_of_key!("CASE WHEN waits = 2 THEN number END"),
        " FROM {elements of $1}"
    );
    const WAKE: &str =
        "UPDATE kept_events SET waits = 1 WHERE subscription_id = $2 AND number {in $1}";
    if keys.is_empty() {
        return Ok(false);
    }
    let keys = to_json(&Vec::from_iter(keys.iter().map(|key| [key.0])));
    let firsts: Vec<Option<i64>> = sql.all(FIRSTS, params![&keys, id]).await?;
    let firsts = Vec::from_iter(firsts.into_iter().flatten());
    run_for(sql, WAKE, id, &firsts).await?;
    Ok(!firsts.is_empty())
}

/// The newest waiting events of a partition.
pub async fn last_in(
    sql: &mut Sql,
    id: SubscriptionId,
    key: &PartitionKey,
    most: usize,
) -> Result<Vec<Entry>> {
    const SELECT: &str = entries!(
        "waits > 0 AND event_type = $2 AND partition_number BETWEEN $3 AND $3 ORDER BY partition_number DESC, number DESC LIMIT (SELECT $4)"
    );
    sql.all(
        SELECT,
        params![id, &key.event_type, key.partition, most as i64],
    )
    .await
}

/// For the partitions whose oldest waiting event has left.
pub async fn find_oldest(sql: &mut Sql, id: SubscriptionId, waiting: &mut Waiting) -> Result<()> {
    const SELECT: &str = entries!(
        "waits > 0 AND event_type = $2 AND partition_number BETWEEN $3 AND $3 ORDER BY partition_number, number LIMIT 1"
    );
    for of in waiting
        .partitions
        .iter_mut()
        .filter(|of| of.oldest.is_none())
    {
        let values = params![id, &of.key.event_type, of.key.partition];
        of.oldest = sql
            .optional(SELECT, values)
            .await?
            .as_ref()
            .map(OldestWaiting::of);
    }
    Ok(())
}

pub async fn values(
    sql: &mut Sql,
    id: SubscriptionId,
    numbers: &[i64],
) -> Result<HashMap<i64, Bytes>> {
    const SELECT: &str = "SELECT number, is_base64, event FROM kept_events WHERE subscription_id = $2 AND number {in $1}";
    if numbers.is_empty() {
        return Ok(HashMap::new());
    }
    let rows: Vec<ValueRow> = sql.all(SELECT, params![&to_json(&numbers), id]).await?;
    let value = |row: ValueRow| match row.is_base64 {
        0 => Ok((row.number, row.text.into())),
        _ => Ok((
            row.number,
            BASE64_STANDARD.decode(row.text).map_err(damaged)?.into(),
        )),
    };
    rows.into_iter().map(value).collect()
}

pub async fn delete(sql: &mut Sql, id: SubscriptionId, numbers: &[i64]) -> Result<()> {
    const DELETE: &str = "DELETE FROM kept_events WHERE subscription_id = $2 AND number {in $1}";
    run_for(sql, DELETE, id, numbers).await
}

pub async fn run_for(
    sql: &mut Sql,
    text: &'static str,
    id: SubscriptionId,
    numbers: &[i64],
) -> Result<()> {
    match numbers {
        [] => Ok(()),
        _ => sql.run(text, params![&to_json(&numbers), id]).await,
    }
}

/// The text, and whether it is base64. Postgres takes no NUL.
fn as_text(value: &[u8]) -> (String, bool) {
    match str::from_utf8(value) {
        Ok(text) if !text.contains('\0') => (text.to_owned(), false),
        _ => (BASE64_STANDARD.encode(value), true),
    }
}
