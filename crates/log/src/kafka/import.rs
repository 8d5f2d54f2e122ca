//! Fills new topics with records that keep their append times.

use std::{collections::HashSet, sync::Arc};

use rdkafka::error::KafkaError;
use rioni_runtime::blocking::off_thread;
use tokio::time::{Instant, sleep};

use super::{
    KafkaLog,
    client::{Client, REQUEST_TIMEOUT, RETRY_PAUSE},
    config::{Config, Role},
    connect,
    producers::Producer,
    reports::Sending,
    topic_config, writer,
};
use crate::{KafkaSettings, Log, LogError, LogSettings, NewRecord, Record, Result, TopicPolicy};

pub struct KafkaImport {
    log: KafkaLog,
    producer: Arc<Producer>,
}

impl KafkaImport {
    pub async fn open(kafka: KafkaSettings, settings: LogSettings) -> Result<Self> {
        let config = Arc::new(Config::new(&kafka, &settings)?);
        Ok(Self {
            log: connect(kafka, settings).await?,
            producer: Client::create(&config, Role::Producer).await?,
        })
    }

    pub fn log(&self) -> &dyn Log {
        &self.log
    }

    pub async fn topics(&self) -> Result<HashSet<String>> {
        let client = Arc::clone(&self.log.admin.client);
        off_thread(move || {
            let all = (client.native().inner()).fetch_metadata(None, REQUEST_TIMEOUT)?;
            Ok(all.topics().iter().map(|t| t.name().to_owned()).collect())
        })
        .await
    }

    /// Returns once Kafka no longer lists them, so that their names can be used again.
    pub async fn remove(&self, topics: &[String]) -> Result<()> {
        for topic in topics {
            self.log.delete_topic(topic).await?;
        }
        let started = Instant::now();
        loop {
            let listed = self.topics().await?;
            match topics.iter().find(|topic| listed.contains(*topic)) {
                None => return Ok(()),
                Some(topic) if started.elapsed() > REQUEST_TIMEOUT => {
                    let reason = format!("Kafka has not deleted topic {topic}");
                    return Err(LogError::Unavailable(reason));
                }
                Some(_) => sleep(RETRY_PAUSE).await,
            }
        }
    }

    /// The topic keeps every record, and takes the writer's times, until it is given its policy.
    pub async fn create(&self, topic: &str, partitions: u32) -> Result<()> {
        let admin = &self.log.admin;
        let keep_all = TopicPolicy {
            retention: None,
            compact: false,
        };
        let mut config = topic_config::apply(Default::default(), keep_all, &admin.settings);
        config.insert("message.timestamp.type".into(), "CreateTime".into());
        admin.create_with(topic, partitions, config).await
    }

    pub async fn append(&self, topic: &str, partition: u32, records: Vec<Record>) -> Result<()> {
        self.producer.await_partition(topic, partition).await?;
        let mut sending = Sending::new(&self.producer, records.len());
        for (index, record) in records.into_iter().enumerate() {
            let time = record.appended_at_ms;
            let record = NewRecord {
                partition,
                key: record.key,
                value: record.value,
                headers: record.headers,
            };
            sending.send(
                index,
                writer::outgoing(topic, topic, &record).timestamp(time),
            )?;
        }
        sending.until_reported().await;
        match sending
            .reports()
            .into_iter()
            .flatten()
            .find_map(Result::err)
        {
            Some(code) => Err(KafkaError::MessageProduction(code).into()),
            None => Ok(()),
        }
    }
}
