//! A log whose copied partitions keep the offsets that they had before the copy.

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use rioni_model::renumbering::Renumbering;

use super::{
    Bounds, Chunk, FencedWriter, Log, LogError, NewRecord, Reader, Result, TopicFacts, TopicPolicy,
    WriteFailure,
};

struct Renumbered {
    log: Arc<dyn Log>,
    maps: HashMap<String, HashMap<u32, Arc<Renumbering>>>,
}

/// Partitions that are not listed pass through.
pub fn renumbered(log: Arc<dyn Log>, list: Vec<(String, u32, Renumbering)>) -> Arc<dyn Log> {
    if list.is_empty() {
        return log;
    }
    let mut maps = HashMap::<_, HashMap<_, _>>::new();
    for (topic, partition, map) in list {
        (maps.entry(topic).or_default()).insert(partition, Arc::new(map));
    }
    Arc::new(Renumbered { log, maps })
}

impl Renumbered {
    fn map(&self, topic: &str, partition: u32) -> Option<&Arc<Renumbering>> {
        self.maps.get(topic)?.get(&partition)
    }
}

#[async_trait]
impl Log for Renumbered {
    async fn create_topic(&self, topic: &str, partitions: u32, policy: TopicPolicy) -> Result<()> {
        self.log.create_topic(topic, partitions, policy).await
    }

    async fn grow_topic(&self, topic: &str, partitions: u32) -> Result<()> {
        self.log.grow_topic(topic, partitions).await
    }

    async fn configure_topic(&self, topic: &str, policy: TopicPolicy) -> Result<()> {
        self.log.configure_topic(topic, policy).await
    }

    async fn check_policy(&self, topic: &str, policy: TopicPolicy) -> Result<()> {
        self.log.check_policy(topic, policy).await
    }

    async fn delete_topic(&self, topic: &str) -> Result<()> {
        self.log.delete_topic(topic).await
    }

    async fn describe_topic(&self, topic: &str) -> Result<TopicFacts> {
        self.log.describe_topic(topic).await
    }

    async fn append(&self, topic: &str, records: Vec<NewRecord>) -> Result<Vec<WriteFailure>> {
        self.log.append(topic, records).await
    }

    async fn fenced_writer(&self) -> Result<Box<dyn FencedWriter>> {
        self.log.fenced_writer().await
    }

    async fn fence(&self, writer: &str) -> Result<()> {
        self.log.fence(writer).await
    }

    fn keeps_to_policies(&self) -> bool {
        self.log.keeps_to_policies()
    }

    async fn compaction_lag(&self, topic: &str) -> Result<Duration> {
        self.log.compaction_lag(topic).await
    }

    async fn bounds(&self, topic: &str, partitions: &[u32]) -> Result<Vec<Bounds>> {
        let mut all = self.log.bounds(topic, partitions).await?;
        for (bounds, &partition) in all.iter_mut().zip(partitions) {
            if let Some(map) = self.map(topic, partition) {
                bounds.first = map.first_offset(bounds.first);
                bounds.end = map.offset_of(bounds.end);
            }
        }
        Ok(all)
    }

    async fn record_ends(&self, topic: &str, ranges: &[(u32, Bounds)]) -> Vec<i64> {
        let mut places = ranges.to_vec();
        for (partition, bounds) in &mut places {
            if let Some(map) = self.map(topic, *partition) {
                (bounds.first, bounds.end) = (map.place_of(bounds.first), map.place_of(bounds.end));
            }
        }
        let mut ends = self.log.record_ends(topic, &places).await;
        for ((end, (partition, range)), (_, places)) in ends.iter_mut().zip(ranges).zip(&places) {
            if let Some(map) = self.map(topic, *partition) {
                *end = match *end {
                    end if end == places.end => range.end,
                    end if end == places.first => range.first,
                    end => map.offset_of(end - 1) + 1,
                };
            }
        }
        ends
    }

    async fn offset_at(&self, topic: &str, partition: u32, time_ms: i64) -> Result<i64> {
        let place = self.log.offset_at(topic, partition, time_ms).await?;
        Ok((self.map(topic, partition)).map_or(place, |map| map.offset_of(place)))
    }

    fn reader(&self, topic: &str, partition: u32, from: i64) -> Box<dyn Reader> {
        match self.map(topic, partition) {
            None => self.log.reader(topic, partition, from),
            Some(map) => Box::new(RenumberedReader {
                reader: self.log.reader(topic, partition, map.place_of(from)),
                map: Arc::clone(map),
                position: from,
            }),
        }
    }

    async fn ping(&self) -> Result<()> {
        self.log.ping().await
    }

    async fn close(&self) {
        self.log.close().await;
    }
}

struct RenumberedReader {
    reader: Box<dyn Reader>,
    map: Arc<Renumbering>,
    position: i64,
}

#[async_trait]
impl Reader for RenumberedReader {
    async fn next(&mut self, max_bytes: usize) -> Result<Chunk> {
        if self.position < self.map.first_offset(0) {
            return Err(LogError::OutOfRange(self.position));
        }
        // The copy has no such gap, so its reader would wait for the next record.
        if let Some(next) = self.map.end_of_last_gap(self.position) {
            self.position = next;
            return Ok(Chunk::gap_until(next));
        }
        let mut chunk = match self.reader.next(max_bytes).await {
            Err(LogError::OutOfRange(_)) => return Err(LogError::OutOfRange(self.position)),
            other => other?,
        };
        for record in &mut chunk.records {
            record.offset = self.map.offset_of(record.offset);
        }
        chunk.next = self.map.offset_of(chunk.next);
        self.position = chunk.next;
        Ok(chunk)
    }
}
