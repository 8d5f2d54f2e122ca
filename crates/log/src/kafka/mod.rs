//! The log on Kafka: plain topics that any Kafka client can read.

mod admin;
mod assignment;
mod catch_up;
mod client;
mod config;
mod follower;
mod group;
mod import;
mod loans;
mod plain;
mod prefix;
mod producers;
mod query;
mod source;
mod topic_config;
mod transactions;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use self::admin::Admin;
use self::client::Client;
pub use self::config::check_option as check_kafka_option;
use self::config::{Config, Role};
pub use self::import::KafkaImport;
use self::query::Query;
use self::source::Consumers;
use self::transactions::Transactions;
use self::writer::Writer;
pub use self::{group::GroupReader, plain::PlainTopic};
use super::readers::{Readers, Tails};
use super::room::WriteRoom;
use super::{
    Bounds, FencedWriter, KafkaSettings, Log, LogError, LogSettings, NewRecord, Reader,
    TopicPolicy, WriteFailure,
};

/// Nakadi puts the topic's name last in every record's headers. Readers are not shown it.
const TOPIC_HEADER: &str = "DEBUG_PUBLISHER_TOPIC_ID";
/// Short, so that another broker is asked before the node counts as not ready.
const PING_TIMEOUT: Duration = Duration::from_secs(2);

struct KafkaLog {
    admin: Admin,
    query: Arc<Query>,
    writer: Writer,
    transactions: Arc<Transactions>,
    consumers: Arc<Consumers>,
    tails: Arc<Tails>,
    readers: Readers,
}

pub async fn open_kafka(
    kafka: KafkaSettings,
    settings: LogSettings,
) -> Result<Arc<dyn Log>, LogError> {
    Ok(Arc::new(connect(kafka, settings).await?))
}

async fn connect(kafka: KafkaSettings, settings: LogSettings) -> Result<KafkaLog, LogError> {
    let config = Arc::new(Config::new(&kafka, &settings)?);
    let (query, brokers) = Query::connect(&config, &kafka).await?;
    let (replication_factor, min_insync_replicas) = admin::replication(&kafka, brokers)?;
    tracing::info!(
        brokers,
        replication_factor,
        min_insync_replicas,
        "connected to Kafka"
    );

    let tails = Tails::new(settings.read_cache_bytes);
    let consumers = Arc::new(Consumers::start(&config, &kafka, Arc::clone(&query), &tails).await?);
    let source = Arc::clone(&consumers);
    let (room, write_timeout) = (Arc::new(WriteRoom::new()), settings.write_timeout);
    Ok(KafkaLog {
        readers: Readers::start(source, Arc::clone(&tails), settings.read_cache_bytes),
        writer: Writer::new(Arc::clone(&config), Arc::clone(&room), write_timeout).await?,
        transactions: Transactions::new(Arc::clone(&config), room, write_timeout),
        admin: Admin {
            client: Client::create(&config, Role::Admin).await?,
            query: Arc::clone(&query),
            kafka,
            settings,
            brokers: brokers.into(),
        },
        query,
        consumers,
        tails,
    })
}

#[async_trait]
impl Log for KafkaLog {
    async fn create_topic(
        &self,
        topic: &str,
        partitions: u32,
        policy: TopicPolicy,
    ) -> Result<(), LogError> {
        self.admin.create(topic, partitions, policy).await
    }

    async fn grow_topic(&self, topic: &str, partitions: u32) -> Result<(), LogError> {
        self.admin.grow(topic, partitions).await
    }

    async fn configure_topic(&self, topic: &str, policy: TopicPolicy) -> Result<(), LogError> {
        self.admin.configure(topic, policy).await
    }

    async fn delete_topic(&self, topic: &str) -> Result<(), LogError> {
        self.admin.delete(topic).await?;
        self.tails.end_topic(topic);
        self.query.client.forget(topic);
        self.consumers.forget(topic);
        self.writer.forget(topic).await;
        Ok(())
    }

    async fn append(
        &self,
        topic: &str,
        records: Vec<NewRecord>,
    ) -> Result<Vec<WriteFailure>, LogError> {
        self.writer.append(topic, records).await
    }

    async fn fenced_writer(&self) -> Result<Box<dyn FencedWriter>, LogError> {
        self.transactions.writer().await
    }

    async fn fence(&self, writer: &str) -> Result<(), LogError> {
        self.transactions.fence(writer).await
    }

    async fn compaction_lag(&self, topic: &str) -> Result<Duration, LogError> {
        self.admin.compaction_lag(topic).await
    }

    async fn bounds(&self, topic: &str, partitions: &[u32]) -> Result<Vec<Bounds>, LogError> {
        self.query.bounds(topic, partitions).await
    }

    async fn offset_at(&self, topic: &str, partition: u32, time_ms: i64) -> Result<i64, LogError> {
        self.query.offset_at(topic, partition, time_ms).await
    }

    fn reader(&self, topic: &str, partition: u32, from: i64) -> Box<dyn Reader> {
        self.readers.reader(topic, partition, from)
    }

    async fn ping(&self) -> Result<(), LogError> {
        let brokers = self.query.live_brokers(PING_TIMEOUT).await;
        brokers.map(drop).map_err(LogError::Unavailable)
    }

    async fn close(&self) {
        self.readers.close();
        self.consumers.close();
    }
}
