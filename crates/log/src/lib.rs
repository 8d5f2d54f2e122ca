//! Where events live. Two implementations, Kafka and embedded, stand behind one trait.
//!
//! Part of the `rioni` program. Its items are not public API.

mod background;
mod embedded;
mod fenced;
mod kafka;
mod readers;
mod renumbered;
mod settings;
#[cfg(test)]
mod tests;
mod write_budget;

use std::time::Duration;

use async_trait::async_trait;
use rioni_model::record::{Header, NewRecord, Record, WriteFailure};

pub use self::embedded::{LogFile, StoredTopic, open_embedded};
pub use self::fenced::FencedWriter;
pub use self::kafka::{
    GroupReader, KafkaImport, PlainTopic, Survey, SurveyedTopic, TopicOverrides,
    check_kafka_option, examine_kafka, open_kafka,
};
pub use self::renumbered::renumbered;
pub use self::settings::{KafkaSettings, LogSettings};

/// What happens to a topic's old records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicPolicy {
    /// `None` keeps records for ever.
    pub retention: Option<Duration>,
    /// Whether a record goes once a newer one has the same key.
    pub compact: bool,
}

/// The offsets that a partition holds: `first..end`. They may have gaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    /// Moved by retention only, never by compaction.
    pub first: i64,
    /// The offset that the next record gets. Readers may wait before it for an open transaction.
    pub end: i64,
}

/// What Kafka says of a topic that is someone else's.
#[derive(Clone, Copy, Debug)]
pub struct TopicFacts {
    pub partitions: u32,
    /// -1 for no limit. `None` if the topic's settings may not be read.
    pub retention_ms: Option<i64>,
    /// False too if the settings may not be read.
    pub compacts: bool,
    pub id: uuid::Uuid,
}

/// Why only some of one partition's records were copied.
#[derive(Debug)]
pub struct PartialWriteError {
    /// How many of the first records are stored.
    pub stored: usize,
    /// Whether one of the others was refused, so that sending the same again cannot help.
    pub is_refusal: bool,
    pub cause: String,
}

impl From<LogError> for PartialWriteError {
    fn from(error: LogError) -> Self {
        Self {
            stored: 0,
            is_refusal: false,
            cause: error.to_string(),
        }
    }
}

/// Consecutive records of one partition.
#[derive(Debug)]
pub struct Chunk {
    /// May be empty, when only a gap was passed.
    pub records: Vec<Record>,
    /// Where reading goes on: everything before it has been returned or does not exist.
    pub next: i64,
}

impl Chunk {
    fn gap_until(next: i64) -> Self {
        let records = Vec::new();
        Self { records, next }
    }
}

type Result<T, E = LogError> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum LogError {
    #[error("topic {0} does not exist in the log")]
    NoSuchTopic(String),
    #[error("offset {0} is outside the partition's retained range")]
    OutOfRange(i64),
    /// Nothing was written.
    #[error("the log's write queue is full")]
    Overloaded,
    #[error("stored data is damaged: {0}")]
    Damaged(String),
    /// Kafka has said no, and asking again would not help.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Unavailable(String),
}

/// Every call but [`Reader::next`] ends within a bounded time. A topic may be named by a source's
/// alias: it is then read and appended to, and calls that would change it do nothing.
#[async_trait]
pub trait Log: Send + Sync + 'static {
    /// Returns once the topic takes writes. Creating it again is no error.
    async fn create_topic(&self, topic: &str, partitions: u32, policy: TopicPolicy) -> Result<()>;

    /// Raises the partition count to at least `partitions`, and returns once all take writes.
    async fn grow_topic(&self, topic: &str, partitions: u32) -> Result<()>;

    async fn configure_topic(&self, topic: &str, policy: TopicPolicy) -> Result<()>;

    /// Fails with `Refused` if [`Self::configure_topic`] would. It changes nothing.
    async fn check_policy(&self, _topic: &str, _policy: TopicPolicy) -> Result<()> {
        Ok(())
    }

    /// Deleting a topic that does not exist is no error.
    async fn delete_topic(&self, topic: &str) -> Result<()>;

    /// Only Kafka has others' topics.
    async fn describe_topic(&self, topic: &str) -> Result<TopicFacts> {
        Err(LogError::NoSuchTopic(topic.to_owned()))
    }

    /// Writes the records, in order within each partition, and returns those that failed, by index.
    /// All others are durable, and in each partition they are a prefix of what was given.
    /// `Err` means that nothing was written. Callers must not drop the future.
    async fn append(&self, topic: &str, records: Vec<NewRecord>) -> Result<Vec<WriteFailure>>;

    /// A writer for the caller alone. It waits briefly if all are in use.
    async fn fenced_writer(&self) -> Result<Box<dyn FencedWriter>>;

    /// Once this returns, all that the named writer, of any node, will ever store is within
    /// [`Self::bounds`].
    async fn fence(&self, writer: &str) -> Result<()>;

    /// How long the topic's records are safe from compaction.
    async fn compaction_lag(&self, topic: &str) -> Result<Duration>;

    /// False if an operator's settings may remove records sooner than their topic's policy says.
    fn keeps_to_policies(&self) -> bool {
        true
    }

    /// Asks the log itself, never a cache. The answers are in the order of `partitions`.
    async fn bounds(&self, topic: &str, partitions: &[u32]) -> Result<Vec<Bounds>>;

    /// For each partition and range, the offset after its last record. On Kafka, transaction markers and
    /// aborted records may follow that. Where it cannot be found in time, it is the range's end.
    async fn record_ends(&self, _topic: &str, ranges: &[(u32, Bounds)]) -> Vec<i64> {
        ranges.iter().map(|(_, bounds)| bounds.end).collect()
    }

    /// The first offset appended at or after the time, or the partition's end if there is none.
    async fn offset_at(&self, topic: &str, partition: u32, time_ms: i64) -> Result<i64>;

    /// Reads from offset `from`. A reader is cheap: it owns no thread and no socket.
    fn reader(&self, topic: &str, partition: u32, from: i64) -> Box<dyn Reader>;

    /// The cheapest request that shows that the log answers.
    async fn ping(&self) -> Result<()>;

    /// Stops the log's background work. Appends have finished by then.
    async fn close(&self);
}

#[async_trait]
pub trait Reader: Send {
    /// Waits, without polling, until the position can move, and moves it. The chunk holds at most
    /// `max_bytes` of records, or one record if that is larger. Dropping the future loses nothing.
    async fn next(&mut self, max_bytes: usize) -> Result<Chunk>;
}
