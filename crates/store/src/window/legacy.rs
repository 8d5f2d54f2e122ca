//! Open events as releases before store format 12 keep them: a row with the state and a copy.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use rioni_model::{
    id::SubscriptionId,
    subscription::{
        event_copy::{EventCopy, INSERT_BYTES, batches},
        window::{Entry, Home, Window},
    },
};

use super::kept::run_for;
use crate::{
    Result, damaged,
    row::{Columns, FromColumns},
    sql::{Sql, params},
    stored::{Stored, to_json},
};

pub struct LegacyEntry(pub Entry);

impl FromColumns for LegacyEntry {
    fn read(columns: &mut Columns) -> Result<Self> {
        let (entry, lease) = columns.read()?;
        Ok(Self(Entry {
            lease,
            home: Home::LegacyRow,
            ..entry
        }))
    }
}

macro_rules! legacy_entries {
    ($which:expr) => {
        concat!(
            "SELECT subscription_id, number, event_type, partition_number, timeline, event_offset, appended_at, owner, size_bytes,
                    coalesce(json_bytes, size_bytes), attempts, due_at, CAST(0 AS BIGINT), CAST(NULL AS BIGINT), lease
             FROM open_events WHERE ",
            $which
        )
    };
}
pub(super) use legacy_entries;

pub async fn entries(sql: &mut Sql, id: SubscriptionId) -> Result<Vec<Entry>> {
    let rows: Vec<(SubscriptionId, LegacyEntry)> = sql
        .all(legacy_entries!("subscription_id = $1"), params![id])
        .await?;
    Ok(rows.into_iter().map(|(_, row)| row.0).collect())
}

pub async fn insert(
    sql: &mut Sql,
    id: SubscriptionId,
    entries: &[&Entry],
    is_binary: fn(&[u8]) -> bool,
) -> Result<()> {
    const INSERT: &str = "
        INSERT INTO open_events (subscription_id, number, event_type, partition_number, timeline, event_offset,
                                 appended_at, size_bytes, owner, json_bytes, event, original)
        SELECT $2, CAST(value ->> 0 AS BIGINT), value ->> 1, CAST(value ->> 2 AS BIGINT), CAST(value ->> 3 AS BIGINT),
               CAST(value ->> 4 AS BIGINT), CAST(value ->> 5 AS BIGINT), CAST(value ->> 6 AS BIGINT), value ->> 7,
               CAST(value ->> 8 AS BIGINT), value ->> 9, value ->> 10
        FROM {elements of $1}";
    for batch in Vec::from_iter(batches(entries, INSERT_BYTES, |entry| entry.stored_bytes)) {
        let mut rows = Vec::new();
        for entry in batch {
            let value = entry
                .value
                .as_ref()
                .ok_or_else(|| damaged("a new open event has no value"))?;
            let is_avro = is_binary(value);
            let kept = EventCopy::of(value, is_avro);
            rows.push((
                entry.number,
                &entry.key.event_type,
                entry.key.partition,
                entry.position.timeline,
                entry.position.offset,
                entry.appended_at_ms,
                entry.stored_bytes,
                entry.owner.as_ref().map(Stored::encode),
                is_avro.then_some(entry.size_bytes),
                kept.json.map(Box::<str>::from),
                kept.original,
            ));
        }
        // The positions have moved past these events, so every one must have been stored.
        if sql.execute(INSERT, params![&to_json(&rows), id]).await? != batch.len() as u64 {
            return Err(damaged("not all open events were stored"));
        }
    }
    Ok(())
}

/// Writes the state of those of the events that are still in the window, and deletes the others.
pub async fn save(
    sql: &mut Sql,
    id: SubscriptionId,
    window: &Window,
    numbers: &BTreeSet<i64>,
) -> Result<()> {
    const DELETE: &str = "DELETE FROM open_events WHERE subscription_id = $2 AND number {in $1}";
    const UPDATE: &str = "
        UPDATE open_events SET attempts = $3, lease = $4, due_at = $5 WHERE subscription_id = $2 AND number {in $1}";
    let (mut gone, mut alike) = (Vec::new(), BTreeMap::<_, Vec<i64>>::new());
    for number in numbers {
        match window
            .get(*number)
            .filter(|entry| entry.home == Home::LegacyRow)
        {
            Some(entry) => alike
                .entry((entry.attempts, entry.lease, entry.due_at_ms))
                .or_default()
                .push(*number),
            None => gone.push(*number),
        }
    }
    for ((attempts, lease, due_at_ms), numbers) in alike {
        let numbers = to_json(&numbers);
        sql.run(UPDATE, params![&numbers, id, attempts, lease, due_at_ms])
            .await?;
    }
    run_for(sql, DELETE, id, &gone).await
}

pub async fn values(
    sql: &mut Sql,
    id: SubscriptionId,
    numbers: &[i64],
) -> Result<HashMap<i64, Bytes>> {
    const SELECT: &str = "
        SELECT number, original IS NOT NULL, coalesce(original, event) FROM open_events WHERE subscription_id = $2 AND number {in $1}";
    if numbers.is_empty() {
        return Ok(HashMap::new());
    }
    let rows: Vec<(i64, (bool, String))> = sql.all(SELECT, params![&to_json(&numbers), id]).await?;
    let value = |(number, (is_base64, text)): (i64, (bool, String))| match is_base64 {
        true => Ok((
            number,
            BASE64_STANDARD.decode(text).map_err(damaged)?.into(),
        )),
        false => Ok((number, text.into())),
    };
    rows.into_iter().map(value).collect()
}
