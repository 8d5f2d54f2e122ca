//! A topic that is not Rioni's own, whose records are written exactly as they are given.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use parking_lot::Mutex;
use rdkafka::{
    Offset, TopicPartitionList,
    consumer::Consumer as _,
    error::{KafkaError, RDKafkaErrorCode as Code},
    message::{Header, OwnedHeaders},
};
use rioni_model::replica::{Blob, Record};

use super::{
    admin::Admin,
    client::{Client, Consumer, QUERY_TIMEOUT, REQUEST_TIMEOUT, RETRY_PAUSE},
    config::{Config, Role},
    producers::Producers,
    query::Query,
    reports::{Outgoing, Sending},
    topic_config::TopicConfig,
};
use crate::{Bounds, KafkaSettings, LogError, LogSettings, PartialWriteError, Result};

/// The brokers' own limits are usually far lower, and they say so.
const MAX_VALUE_BYTES: usize = 16 << 20;
/// What a copy of a topic has in common with it.
const COPIED_SETTINGS: [&str; 5] = [
    "cleanup.policy",
    "retention.ms",
    "delete.retention.ms",
    "min.compaction.lag.ms",
    "max.message.bytes",
];

pub struct PlainTopic {
    pub(super) name: String,
    pub(super) config: Arc<Config>,
    admin: Admin,
    /// Started on first use, since a reader may lack the right to write.
    producers: tokio::sync::OnceCell<Producers>,
    appended: Mutex<Appended>,
}

/// What the brokers have acknowledged to this writer.
#[derive(Clone, Default)]
struct Appended {
    last_offsets: BTreeMap<u32, i64>,
    has_gone_back: bool,
}

impl Appended {
    fn note(&mut self, partition: u32, offset: i64) {
        // A repeat that the broker has recognised comes without an offset.
        if offset >= 0 {
            self.has_gone_back |= self.last_offsets.insert(partition, offset) >= Some(offset);
        }
    }
}

impl PlainTopic {
    pub async fn open(kafka: &KafkaSettings, name: &str) -> Result<Self> {
        let settings = LogSettings {
            max_event_bytes: MAX_VALUE_BYTES,
            ..LogSettings::default()
        };
        let config = Arc::new(Config::new(kafka, &settings)?.gapless());
        Ok(Self {
            name: name.to_owned(),
            admin: Admin::connect(&config, kafka.clone(), settings).await?,
            config,
            producers: Default::default(),
            appended: Default::default(),
        })
    }

    /// The cluster's id and the topic's name, which are the same through any broker.
    pub async fn identity(&self) -> Result<String> {
        let ask = self
            .query()
            .client
            .call(|consumer| consumer.client().fetch_cluster_id(REQUEST_TIMEOUT));
        let unknown = || LogError::Unavailable("Kafka did not give its cluster's id".to_owned());
        Ok(format!("{}/{}", ask.await?.ok_or_else(unknown)?, self.name))
    }

    /// `None` if the topic does not exist.
    pub async fn partitions(&self) -> Result<Option<u32>> {
        self.query().partition_count(&self.name).await
    }

    /// The topic's own settings for what it keeps.
    pub async fn policy(&self) -> Result<TopicConfig> {
        let mut settings = self.admin.describe(&self.name).await?;
        settings.retain(|name, _| COPIED_SETTINGS.contains(&name.as_str()));
        Ok(settings)
    }

    /// The topic takes the writer's timestamps.
    pub async fn create(&self, partitions: u32, mut policy: TopicConfig) -> Result<()> {
        policy.insert("message.timestamp.type".into(), "CreateTime".into());
        self.admin.create_with(&self.name, partitions, policy).await
    }

    pub async fn grow(&self, partitions: u32) -> Result<()> {
        self.admin.grow(&self.name, partitions).await
    }

    /// Of every partition.
    pub async fn bounds(&self) -> Result<Vec<Bounds>> {
        let count = self.partitions().await?;
        let count = count.ok_or_else(|| LogError::NoSuchTopic(self.name.clone()))?;
        self.query()
            .bounds(&self.name, &Vec::from_iter(0..count))
            .await
    }

    /// False if the topic has been made again or truncated since this writer appended to it.
    pub async fn has_all_appended(&self) -> Result<bool> {
        let appended = self.appended.lock().clone();
        if appended.has_gone_back || appended.last_offsets.is_empty() {
            return Ok(!appended.has_gone_back);
        }
        let bounds = self.bounds().await?;
        let end = |partition: u32| bounds.get(partition as usize).map(|bounds| bounds.end);
        let mut lasts = appended.last_offsets.into_iter();
        Ok(lasts.all(|(partition, last)| Some(last) < end(partition)))
    }

    /// `None` if no record has that offset, or the caller may not read the topic.
    pub async fn record_at(&self, partition: u32, offset: i64) -> Result<Option<Record>> {
        let mut start = TopicPartitionList::new();
        start.add_partition_offset(&self.name, partition as i32, Offset::Offset(offset))?;
        // A client of its own, which remembers nothing of an earlier topic of this name.
        let client = Client::<Consumer>::create(&self.config, Role::CatchUp).await?;
        let read = move |consumer: &Consumer| -> Result<Option<Record>> {
            consumer.assign(&start)?;
            let started = Instant::now();
            while started.elapsed() < QUERY_TIMEOUT {
                match consumer.poll(RETRY_PAUSE) {
                    Some(Ok(message)) => return Ok(Some(super::group::record(&message))),
                    Some(Err(error)) if leaves_nothing_to_read(&error) => return Ok(None),
                    Some(Err(_)) | None => {}
                }
            }
            Err(LogError::Unavailable(
                "Kafka did not give a record in time".to_owned(),
            ))
        };
        let first = client.call(read).await??;
        Ok(first.filter(|record| record.offset.offset == offset))
    }

    pub(super) async fn offset_at(&self, partition: u32, time_ms: i64) -> Result<i64> {
        self.query().offset_at(&self.name, partition, time_ms).await
    }

    pub async fn append(
        &self,
        partition: u32,
        records: &[Record],
    ) -> Result<(), PartialWriteError> {
        let start = || Producers::new(Arc::clone(&self.config));
        let producers = self.producers.get_or_try_init(start).await?;
        let producer = producers.for_topic(&self.name).await?;
        producer.await_partition(&self.name, partition).await?;
        let mut sending = Sending::new(&producer, records.len());
        let mut wanted = records.iter().enumerate().filter(|(_, it)| !it.omitted);
        let unsent = wanted.find_map(|(index, record)| {
            let sent = sending.send(index, self.message(partition, record));
            Some(index).zip(sent.err())
        });
        // All are awaited, so that none is still on its way when the caller tries again.
        sending.until_reported().await;
        let mut failed = None;
        for (index, report) in sending.reports().into_iter().enumerate() {
            match report {
                Some(Ok(offset)) => self.appended.lock().note(partition, offset),
                Some(Err(code)) => {
                    _ = failed.get_or_insert((index, KafkaError::MessageProduction(code)))
                }
                None => {}
            }
        }
        let failure = failed.or(unsent).map(|(stored, error)| PartialWriteError {
            stored,
            is_refusal: is_refusal(&error),
            cause: error.to_string(),
        });
        failure.map_or(Ok(()), Err)
    }

    fn query(&self) -> &Query {
        &self.admin.query
    }

    fn message<'a>(&'a self, partition: u32, record: &'a Record) -> Outgoing<'a> {
        let bytes = |blob: &'a Option<Blob>| blob.as_ref().map(|blob| &blob.0[..]);
        let headers = OwnedHeaders::new_with_capacity(record.headers.len());
        let headers = record.headers.iter().fold(headers, |all, (key, value)| {
            all.insert(Header {
                key,
                value: bytes(value),
            })
        });
        Outgoing {
            partition: Some(partition as i32),
            payload: bytes(&record.value),
            key: bytes(&record.key),
            timestamp: record.time_ms,
            headers: Some(headers),
            ..Outgoing::with_opaque_to(&self.name, 0)
        }
    }
}

/// Whether a record was the cause. A broker then refuses its whole batch.
fn is_refusal(error: &KafkaError) -> bool {
    matches!(
        error.rdkafka_error_code(),
        Some(
            Code::MessageSizeTooLarge
                | Code::MessageBatchTooLarge
                | Code::InvalidRecord
                | Code::InvalidTimestamp
        )
    )
}

fn leaves_nothing_to_read(error: &KafkaError) -> bool {
    matches!(error, KafkaError::PartitionEOF(_))
        || matches!(
            error.rdkafka_error_code(),
            Some(Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::TopicAuthorizationFailed)
        )
}
