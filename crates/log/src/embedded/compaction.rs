//! Keeps the last record of each key. A round notes the keys of the newer records, as many as fit
//! in memory, and then sweeps the partition from its start. Offsets never change.

use std::collections::HashMap;

use rioni_runtime::clock;

use super::{database::Database, read::Batch, row};
use crate::{
    LogSettings, Record, Result,
    readers::{Tails, TopicPartition},
    settings::millis,
};

/// How much is read, and rewritten in one transaction, at a time.
const STEP_BYTES: usize = 1 << 20;
const KEY_MAP_BYTES: usize = if cfg!(test) { 16 << 10 } else { 32 << 20 };
const KEY_OVERHEAD_BYTES: usize = 64;

#[derive(sqlx::FromRow)]
struct DuePartition {
    id: i64,
    #[sqlx(flatten)]
    place: TopicPartition,
    compacted_until: i64,
}

struct Round<'a> {
    database: &'a Database,
    partition_id: i64,
    /// Records appended later are left alone.
    cutoff_ms: i64,
    tombstone_cutoff_ms: i64,
    last_offsets: HashMap<Box<[u8]>, i64>,
    /// The keys are noted up to here.
    until: i64,
}

pub async fn pass(database: &Database, tails: &Tails, settings: &LogSettings) -> Result<()> {
    let cutoff_ms = clock::now()
        .millis()
        .saturating_sub(millis(settings.compaction_lag));
    let tombstone_cutoff_ms = cutoff_ms.saturating_sub(millis(settings.tombstone_retention));
    let due: Vec<DuePartition> = sqlx::query_as(
        "SELECT id, topic, number, compacted_until FROM partitions JOIN topics ON name = topic
         WHERE compact AND (oldest_tombstone_ms < $2 OR $1 > (
             SELECT appended_at_ms FROM batches
             WHERE partition_id = id AND end_offset > compacted_until ORDER BY end_offset LIMIT 1))",
    )
    .bind(cutoff_ms)
    .bind(tombstone_cutoff_ms)
    .fetch_all(&database.readers)
    .await?;
    for row in due {
        let mut round = Round {
            database,
            partition_id: row.id,
            cutoff_ms,
            tombstone_cutoff_ms,
            last_offsets: HashMap::new(),
            until: row.compacted_until,
        };
        if let Err(error) = round.repeat().await {
            let TopicPartition { topic, partition } = &row.place;
            tracing::error!(topic = &**topic, partition, %error, "compaction failed");
        }
        if let Some(tail) = tails.get(&row.place) {
            tail.forget_before(round.until);
        }
    }
    Ok(())
}

impl Round<'_> {
    async fn repeat(&mut self) -> Result<()> {
        loop {
            let is_last = self.note_keys().await?;
            self.sweep().await?;
            if is_last {
                return Ok(());
            }
        }
    }

    /// Returns false if memory ran out before the records did.
    async fn note_keys(&mut self) -> Result<bool> {
        self.last_offsets.clear();
        let mut bytes = 0;
        while bytes < KEY_MAP_BYTES {
            let batches = self.step(self.until, i64::MAX).await?;
            if batches.is_empty() {
                return Ok(true);
            }
            for batch in batches {
                if batch.head.appended_at_ms >= self.cutoff_ms {
                    return Ok(true);
                }
                for record in &batch.records {
                    if let Some(key) = record.key.as_deref()
                        && (self.last_offsets.insert(key.into(), record.offset)).is_none()
                    {
                        bytes += key.len() + KEY_OVERHEAD_BYTES;
                    }
                }
                self.until = batch.head.end_offset;
            }
        }
        Ok(false)
    }

    /// Goes from old to new, so that a crash never leaves a value whose tombstone is gone.
    async fn sweep(&self) -> Result<()> {
        let mut from = 0;
        let mut oldest_tombstone_ms = None;
        while from < self.until {
            let mut batches = self.step(from, self.until).await?;
            batches.retain(|batch| batch.head.end_offset <= self.until);
            from = batches.last().map_or(self.until, |b| b.head.end_offset);
            batches.retain_mut(|batch| {
                let count = batch.records.len();
                batch.records.retain(|record| self.keeps(record));
                if (batch.records.iter()).any(|r| r.key.is_some() && r.value.is_none()) {
                    oldest_tombstone_ms.get_or_insert(batch.head.appended_at_ms);
                }
                batch.records.len() < count
            });
            if !batches.is_empty() {
                self.rewrite(&batches).await?;
            }
        }
        sqlx::query(
            "UPDATE partitions SET compacted_until = $2, oldest_tombstone_ms = $3 WHERE id = $1",
        )
        .bind(self.partition_id)
        .bind(self.until)
        .bind(oldest_tombstone_ms)
        .execute(&self.database.writer)
        .await?;
        Ok(())
    }

    async fn step(&self, from: i64, until: i64) -> Result<Vec<Batch>> {
        let id = self.partition_id;
        self.database.batches(id, from, until, STEP_BYTES).await
    }

    fn keeps(&self, record: &Record) -> bool {
        let Some(key) = record.key.as_deref() else {
            return true;
        };
        let replaced = (self.last_offsets.get(key)).is_some_and(|&last| last > record.offset);
        let spent = record.value.is_none() && record.appended_at_ms < self.tombstone_cutoff_ms;
        !replaced && !spent
    }

    async fn rewrite(&self, batches: &[Batch]) -> Result<(), sqlx::Error> {
        let mut transaction = self.database.begin().await?;
        for Batch { head, records } in batches {
            let query = |sql| (sqlx::query(sql).bind(head.partition_id)).bind(head.end_offset);
            let query = if records.is_empty() {
                query("DELETE FROM batches WHERE partition_id = $1 AND end_offset = $2")
            } else {
                query("UPDATE batches SET data = $3 WHERE partition_id = $1 AND end_offset = $2")
                    .bind(Vec::from(row::encode(*head, records)))
            };
            query.execute(&mut *transaction).await?;
        }
        transaction.commit().await
    }
}
