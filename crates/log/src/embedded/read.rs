//! Reading the file. SQLite shows a commit to other connections only after its fsync.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::TryStreamExt;

use super::{
    database::Database,
    row::{self, RowHead},
};
use crate::{
    Bounds, Chunk, LogError, Record, Result,
    readers::{Fetch, Source, Tail, TopicPartition, memory_bytes},
};

pub struct Batch {
    pub head: RowHead,
    pub records: Vec<Record>,
}

#[async_trait]
impl Source for Database {
    async fn bounds(&self, topic: &str, partitions: &[u32]) -> Result<Vec<Bounds>> {
        let lowest = partitions.iter().copied().min().unwrap_or(0);
        let rows: Vec<(i64, i64)> = sqlx::query_as(
            "SELECT first_offset, next_offset FROM partitions
             WHERE topic = $1 AND number BETWEEN $2 AND $3 ORDER BY number",
        )
        .bind(topic)
        .bind(lowest)
        .bind(partitions.iter().copied().max())
        .fetch_all(&self.readers)
        .await?;
        let bounds = |partition: &u32| match rows.get((partition - lowest) as usize) {
            Some(&(first, end)) => Ok(Bounds { first, end }),
            None => Err(LogError::NoSuchTopic(topic.to_owned())),
        };
        partitions.iter().map(bounds).collect()
    }

    /// The writer feeds every tail that exists.
    fn follow(&self, _: Arc<Tail>, _: i64) {}

    async fn fetch(&self, fetch: &Fetch) -> Result<Chunk> {
        let TopicPartition {
            ref topic,
            partition,
        } = fetch.place;
        let (id, _) = self.partition(topic, partition).await?;
        let batches = (self.batches(id, fetch.from, fetch.until, fetch.enough_bytes)).await?;
        // Checked afterwards, so that what retention took meanwhile is not mistaken for a gap.
        if fetch.from < self.partition(topic, partition).await?.1.first {
            return Err(LogError::OutOfRange(fetch.from));
        }
        let next = batches.last().map_or(fetch.until, |b| b.head.end_offset);
        let records = batches.into_iter().flat_map(|batch| batch.records);
        let records = records.skip_while(|r| r.offset < fetch.from).collect();
        Ok(Chunk { records, next })
    }
}

impl Database {
    /// The batches that end after `from`, until one reaches `until` or they are about large enough.
    pub async fn batches(
        &self,
        partition_id: i64,
        from: i64,
        until: i64,
        enough_bytes: usize,
    ) -> Result<Vec<Batch>> {
        // The limit, judged by the first row, keeps SQLite from reading large rows ahead in vain.
        let mut rows = sqlx::query_as::<_, (i64, i64, Vec<u8>)>(
            "SELECT end_offset, appended_at_ms, data FROM batches
             WHERE partition_id = $1 AND end_offset > $2 ORDER BY end_offset
             LIMIT 1 + coalesce((SELECT $3 / length(data) FROM batches
                                 WHERE partition_id = $1 AND end_offset > $2 ORDER BY end_offset LIMIT 1), 0)",
        )
        .bind(partition_id)
        .bind(from)
        .bind(enough_bytes as i64)
        .fetch(&self.readers);
        let mut batches = Vec::new();
        let mut bytes = 0;
        while let Some((end_offset, appended_at_ms, data)) = rows.try_next().await? {
            let head = RowHead {
                partition_id,
                end_offset,
                appended_at_ms,
            };
            let records = match row::decode(head, data.into()) {
                Ok(records) => records,
                Err(damage) if batches.is_empty() => return Err(damage),
                // What lies before the damage is still served.
                Err(_) => break,
            };
            bytes += records.iter().map(memory_bytes).sum::<usize>();
            batches.push(Batch { head, records });
            if end_offset >= until || bytes >= enough_bytes {
                break;
            }
        }
        Ok(batches)
    }

    pub async fn offset_at(&self, topic: &str, partition: u32, time_ms: i64) -> Result<i64> {
        let (id, bounds) = self.partition(topic, partition).await?;
        // Append times never go back, so a binary search saves every write a second index.
        let (mut low, mut high) = (bounds.first, bounds.end);
        while low < high {
            let middle = low + (high - low) / 2;
            match self.batch_after(id, middle).await? {
                Some(head) if head.appended_at_ms < time_ms => low = head.end_offset,
                _ => high = middle,
            }
        }
        let batches = self.batches(id, low, low, 0).await?;
        let first = batches.first().and_then(|batch| batch.records.first());
        Ok(first.map_or(bounds.end, |record| record.offset.min(bounds.end)))
    }

    async fn batch_after(&self, partition_id: i64, offset: i64) -> Result<Option<RowHead>> {
        let query = sqlx::query_as(
            "SELECT partition_id, end_offset, appended_at_ms FROM batches
             WHERE partition_id = $1 AND end_offset > $2 ORDER BY end_offset LIMIT 1",
        );
        let query = query.bind(partition_id).bind(offset);
        Ok(query.fetch_optional(&self.readers).await?)
    }

    pub async fn partition(&self, topic: &str, partition: u32) -> Result<(i64, Bounds)> {
        let (id, first, end) = sqlx::query_as(
            "SELECT id, first_offset, next_offset FROM partitions WHERE topic = $1 AND number = $2",
        )
        .bind(topic)
        .bind(partition)
        .fetch_optional(&self.readers)
        .await?
        .ok_or_else(|| LogError::NoSuchTopic(topic.to_owned()))?;
        Ok((id, Bounds { first, end }))
    }
}
