//! The log on Kafka: plain topics that any Kafka client can read.

mod admin;
mod assignment;
mod bearer;
mod catch_up;
mod client;
mod config;
mod consumer_pool;
mod examination;
mod follower;
mod gathering;
mod group;
mod import;
mod markers;
mod plain;
mod prefix;
mod producers;
mod query;
mod reports;
mod source;
mod survey;
mod topic_config;
mod transactions;
mod writer;

use std::{collections::HashSet, sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use rioni_model::source::{is_alias, kafka_name, topic_id};
use uuid::Uuid;

use self::{
    admin::Admin, config::Config, gathering::Gathering, producers::Producers, source::Consumers,
    transactions::Transactions,
};
pub use self::{
    config::check_option as check_kafka_option,
    examination::examine_kafka,
    group::GroupReader,
    import::KafkaImport,
    plain::PlainTopic,
    survey::{Survey, SurveyedTopic},
    topic_config::TopicOverrides,
};
use super::{
    Bounds, FencedWriter, KafkaSettings, Log, LogSettings, NewRecord, Reader, Result, TopicFacts,
    TopicPolicy, WriteFailure,
    readers::{Readers, Tails},
    write_budget::WriteBudget,
};

/// Nakadi puts the topic's name last in every record's headers. Readers are not shown it.
const TOPIC_HEADER: &str = "DEBUG_PUBLISHER_TOPIC_ID";
/// Short, so that another broker is asked before the node counts as not ready.
const PING_TIMEOUT: Duration = Duration::from_secs(2);

struct KafkaLog {
    admin: Admin,
    producers: Producers,
    gathering: Gathering,
    budget: Arc<WriteBudget>,
    transactions: Arc<Transactions>,
    consumers: Arc<Consumers>,
    tails: Arc<Tails>,
    readers: Readers,
    /// Of the sources that have been read.
    topic_ids: Mutex<HashSet<Uuid>>,
}

pub async fn open_kafka(kafka: KafkaSettings, settings: LogSettings) -> Result<Arc<dyn Log>> {
    Ok(Arc::new(connect(kafka, settings).await?))
}

async fn connect(kafka: KafkaSettings, settings: LogSettings) -> Result<KafkaLog> {
    let config = Arc::new(Config::new(&kafka, &settings)?);
    let mut admin = Admin::connect(&config, kafka.clone(), settings.clone()).await?;
    let brokers = *admin.brokers.get_mut();
    let (replication_factor, min_insync_replicas) = admin::replication(&kafka, brokers)?;
    tracing::info!(
        brokers,
        replication_factor,
        min_insync_replicas,
        "connected to Kafka"
    );
    for warning in kafka.topic_settings.weaknesses(&settings) {
        tracing::warn!("{warning}");
    }

    let tails = Tails::new(settings.read_cache_bytes);
    let query = Arc::clone(&admin.query);
    let consumers = Arc::new(Consumers::start(&config, &kafka, query, &tails).await?);
    let source = Arc::clone(&consumers);
    let budget = Arc::new(WriteBudget::new());
    Ok(KafkaLog {
        readers: Readers::start(source, Arc::clone(&tails), settings.read_cache_bytes),
        producers: Producers::new(Arc::clone(&config)).await?,
        transactions: Transactions::new(config, Arc::clone(&budget), settings.write_timeout),
        gathering: Gathering::default(),
        budget,
        admin,
        consumers,
        tails,
        topic_ids: Mutex::default(),
    })
}

impl KafkaLog {
    fn forget(&self, topic: &str) {
        self.tails.end_topic(topic);
        self.admin.query.client.forget(topic);
        self.consumers.forget(topic);
    }

    /// What is cached under the name may be of an earlier topic.
    fn notice_new_source(&self, topic: &str) {
        if let Some(id) = topic_id(topic) {
            let mut known = self.topic_ids.lock();
            if known.insert(id) {
                self.forget(kafka_name(topic));
            }
        }
    }
}

#[async_trait]
impl Log for KafkaLog {
    async fn create_topic(&self, topic: &str, partitions: u32, policy: TopicPolicy) -> Result<()> {
        if is_alias(topic) {
            return Ok(());
        }
        self.admin.create(topic, partitions, policy).await
    }

    async fn grow_topic(&self, topic: &str, partitions: u32) -> Result<()> {
        if is_alias(topic) {
            return Ok(());
        }
        self.admin.grow(topic, partitions).await
    }

    async fn configure_topic(&self, topic: &str, policy: TopicPolicy) -> Result<()> {
        if is_alias(topic) {
            return Ok(());
        }
        self.admin.configure(topic, policy).await
    }

    async fn check_policy(&self, topic: &str, policy: TopicPolicy) -> Result<()> {
        self.admin.check_policy(topic, policy).await
    }

    async fn delete_topic(&self, topic: &str) -> Result<()> {
        if is_alias(topic) {
            return Ok(());
        }
        self.admin.delete(topic).await?;
        self.forget(topic);
        self.producers.forget(topic).await;
        Ok(())
    }

    async fn describe_topic(&self, topic: &str) -> Result<TopicFacts> {
        self.admin.facts(kafka_name(topic)).await
    }

    async fn append(&self, topic: &str, records: Vec<NewRecord>) -> Result<Vec<WriteFailure>> {
        let permit = self.budget.reserve(&records)?;
        let producer = self.producers.for_topic(kafka_name(topic)).await?;
        self.gathering.join(permit.num_permits()).await;
        let timeout = self.admin.settings.write_timeout;
        writer::deliver(&producer, topic, records, timeout).await
    }

    async fn fenced_writer(&self) -> Result<Box<dyn FencedWriter>> {
        self.transactions.writer().await
    }

    async fn fence(&self, writer: &str) -> Result<()> {
        self.transactions.fence(writer).await
    }

    fn keeps_to_policies(&self) -> bool {
        self.admin.keeps_to_policies()
    }

    async fn compaction_lag(&self, topic: &str) -> Result<Duration> {
        self.admin.compaction_lag(kafka_name(topic)).await
    }

    async fn bounds(&self, topic: &str, partitions: &[u32]) -> Result<Vec<Bounds>> {
        self.admin.query.bounds(kafka_name(topic), partitions).await
    }

    async fn record_ends(&self, topic: &str, ranges: &[(u32, Bounds)]) -> Vec<i64> {
        self.notice_new_source(topic);
        self.consumers.record_ends(kafka_name(topic), ranges).await
    }

    async fn offset_at(&self, topic: &str, partition: u32, time_ms: i64) -> Result<i64> {
        self.admin
            .query
            .offset_at(kafka_name(topic), partition, time_ms)
            .await
    }

    fn reader(&self, topic: &str, partition: u32, from: i64) -> Box<dyn Reader> {
        self.notice_new_source(topic);
        self.readers.reader(kafka_name(topic), partition, from)
    }

    async fn ping(&self) -> Result<()> {
        self.admin.query.live_brokers(PING_TIMEOUT).await.map(drop)
    }

    async fn close(&self) {
        self.readers.close();
        self.consumers.close();
    }
}
