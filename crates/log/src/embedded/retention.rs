//! Removes expired records and those of deleted topics, and gives their space back.

use std::sync::Arc;

use rioni_runtime::clock;

use super::database::Database;
use crate::{
    Result,
    readers::{Tails, TopicPartition},
};

/// Each step is one transaction, and writes go on between steps.
const STEP_ROWS: i64 = 1000;
const STEP_BYTES: i64 = 4 << 20;
/// Free pages that stay in the file, since new records would soon take them again.
const SPARE_PAGES: i64 = 32;

#[derive(sqlx::FromRow)]
struct DuePartition {
    id: i64,
    /// `None` once the topic is deleted.
    topic: Option<Arc<str>>,
    number: u32,
    cutoff_ms: i64,
}

pub async fn pass(database: &Database, tails: &Tails) -> Result<()> {
    let due: Vec<DuePartition> = sqlx::query_as(
        "SELECT id, topic, number, iif(topic IS NULL, $2, $1 - retention_ms) AS cutoff_ms
         FROM partitions LEFT JOIN topics ON name = topic
         WHERE topic IS NULL OR cutoff_ms > (
             SELECT appended_at_ms FROM batches WHERE partition_id = id ORDER BY end_offset LIMIT 1)",
    )
    .bind(clock::now().millis())
    .bind(i64::MAX)
    .fetch_all(&database.readers)
    .await?;
    for row in due {
        let place = row.topic.map(|topic| TopicPartition {
            topic,
            partition: row.number,
        });
        while let Some(first) = expire_step(database, row.id, row.cutoff_ms).await? {
            if let Some(tail) = place.as_ref().and_then(|place| tails.get(place)) {
                tail.forget_before(first);
            }
        }
        if place.is_none() {
            let query = sqlx::query("DELETE FROM partitions WHERE id = $1").bind(row.id);
            query.execute(&database.writer).await?;
        }
    }
    shrink_file(database).await
}

/// Returns the partition's new first offset, or `None` if nothing more has expired.
async fn expire_step(
    database: &Database,
    partition_id: i64,
    cutoff_ms: i64,
) -> Result<Option<i64>> {
    let first: Option<i64> = sqlx::query_scalar(
        "SELECT max(end_offset) FROM (
             SELECT end_offset, appended_at_ms, sum(bytes) OVER (ORDER BY end_offset) - bytes AS before
             FROM (SELECT end_offset, appended_at_ms, length(data) AS bytes FROM batches
                   WHERE partition_id = $1 ORDER BY end_offset LIMIT $3))
         WHERE appended_at_ms < $2 AND before < $4",
    )
    .bind(partition_id)
    .bind(cutoff_ms)
    .bind(STEP_ROWS)
    .bind(STEP_BYTES)
    .fetch_one(&database.readers)
    .await?;
    let Some(first) = first else { return Ok(None) };
    let mut transaction = database.begin().await?;
    for statement in [
        "DELETE FROM batches WHERE partition_id = $1 AND end_offset <= $2",
        "UPDATE partitions SET first_offset = $2 WHERE id = $1",
    ] {
        let query = sqlx::query(statement).bind(partition_id).bind(first);
        query.execute(&mut *transaction).await?;
    }
    transaction.commit().await?;
    Ok(Some(first))
}

async fn shrink_file(database: &Database) -> Result<()> {
    let mut shrunk = false;
    loop {
        let free_pages: i64 = sqlx::query_scalar("PRAGMA freelist_count")
            .fetch_one(&database.writer)
            .await?;
        if free_pages <= SPARE_PAGES {
            break;
        }
        let step = sqlx::query("PRAGMA incremental_vacuum(128)");
        step.execute(&database.writer).await?;
        shrunk = true;
    }
    if shrunk {
        // The file gets shorter only at a checkpoint. A passive one waits for no reader.
        let checkpoint = sqlx::query("PRAGMA wal_checkpoint(PASSIVE)");
        checkpoint.execute(&database.writer).await?;
    }
    Ok(())
}
