//! What the monitor needs from an endpoint, and that for a plain topic.

use std::sync::Arc;

use anyhow::Context;
use async_trait::async_trait;
use bytes::Bytes;
use rioni_log::{Log, LogError, LogSettings, PlainTopic, Reader, open_kafka};
use rioni_model::cursor::Position;
use rioni_terminal::output;

use super::{bus::BusFeed, fields::plausible};
use crate::endpoint::{Endpoint, position_before};

const CHUNK_BYTES: usize = 256 * 1024;

pub struct Event {
    pub appended_at: Option<i64>,
    pub key: Option<Bytes>,
    /// `None` in a tombstone.
    pub value: Option<Bytes>,
}

#[async_trait]
pub trait Feed: Send + Sync {
    /// The newest position of each partition, in the order of their numbers.
    async fn ends(&self) -> anyhow::Result<Vec<Position>>;

    /// Starts no later than the first event that was appended at or after the time.
    async fn open(&self, partition: u32, time: i64) -> anyhow::Result<Box<dyn Partition>>;
}

#[async_trait]
pub trait Partition: Send {
    /// Everything up to here has been returned.
    fn position(&self) -> Position;

    /// May return no events. It can be called again after an error.
    async fn next(&mut self) -> anyhow::Result<Vec<Event>>;
}

pub async fn open(endpoint: Endpoint) -> anyhow::Result<Box<dyn Feed>> {
    Ok(match endpoint {
        Endpoint::Bus(endpoint) => Box::new(BusFeed::open(endpoint).await?),
        Endpoint::Topic(endpoint) => Box::new(TopicFeed {
            topic: PlainTopic::open(&endpoint.settings, &endpoint.topic).await?,
            log: open_kafka(endpoint.settings, LogSettings::default()).await?,
            name: endpoint.topic,
        }),
    })
}

pub fn warn_of_expiry(name: &str, partition: u32) {
    output::warn(&format!(
        "events in partition {partition} of {name} expired before they were read"
    ));
}

struct TopicFeed {
    topic: PlainTopic,
    log: Arc<dyn Log>,
    name: String,
}

struct TopicPartition {
    log: Arc<dyn Log>,
    name: String,
    number: u32,
    next: i64,
    reader: Option<Box<dyn Reader>>,
}

#[async_trait]
impl Feed for TopicFeed {
    async fn ends(&self) -> anyhow::Result<Vec<Position>> {
        let count = self.topic.partitions().await?;
        let numbers = Vec::from_iter(0..count.context("the topic does not exist")?);
        let bounds = self.log.bounds(&self.name, &numbers).await?;
        Ok(bounds
            .iter()
            .map(|bounds| position_before(bounds.end))
            .collect())
    }

    async fn open(&self, number: u32, time: i64) -> anyhow::Result<Box<dyn Partition>> {
        Ok(Box::new(TopicPartition {
            next: self.log.offset_at(&self.name, number, time).await?,
            log: self.log.clone(),
            name: self.name.clone(),
            number,
            reader: None,
        }))
    }
}

#[async_trait]
impl Partition for TopicPartition {
    fn position(&self) -> Position {
        position_before(self.next)
    }

    async fn next(&mut self) -> anyhow::Result<Vec<Event>> {
        let open = || self.log.reader(&self.name, self.number, self.next);
        let mut reader = self.reader.take().unwrap_or_else(open);
        let chunk = match reader.next(CHUNK_BYTES).await {
            Err(error @ LogError::OutOfRange(_)) => {
                let bounds = self.log.bounds(&self.name, &[self.number]).await?;
                let later = bounds.first().filter(|bounds| bounds.first > self.next);
                self.next = later.ok_or(error)?.first;
                warn_of_expiry(&self.name, self.number);
                return Ok(Vec::new());
            }
            chunk => chunk?,
        };
        self.reader = Some(reader);
        self.next = chunk.next;
        let events = chunk.records.into_iter().map(|record| Event {
            appended_at: plausible(record.appended_at_ms),
            key: record.key,
            value: record.value,
        });
        Ok(events.collect())
    }
}
