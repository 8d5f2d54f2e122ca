//! Appending: records are queued in order, and their reports gathered.

use std::{collections::HashSet, sync::Arc, time::Duration};

use rdkafka::{
    error::{KafkaError, RDKafkaErrorCode as Code},
    message::{Header, OwnedHeaders},
    producer::{DeliveryFuture, FutureRecord},
};
use tokio::time::Instant;

use super::{
    TOPIC_HEADER,
    client::REQUEST_TIMEOUT,
    config::Config,
    prefix::{self, AFTER_FAILURE, Fate},
    producers::{Producer, Producers},
};
use crate::{LogError, NewRecord, WriteFailure, room::WriteRoom};

/// A record's partition, and its coming report or why it was not queued.
type Queued = (u32, Result<DeliveryFuture, String>);

pub struct Writer {
    producers: Producers,
    room: Arc<WriteRoom>,
    write_timeout: Duration,
}

impl Writer {
    pub async fn new(
        config: Arc<Config>,
        room: Arc<WriteRoom>,
        write_timeout: Duration,
    ) -> Result<Self, LogError> {
        Ok(Self {
            producers: Producers::new(config).await?,
            room,
            write_timeout,
        })
    }

    pub async fn append(
        &self,
        topic: &str,
        records: Vec<NewRecord>,
    ) -> Result<Vec<WriteFailure>, LogError> {
        let _room = self.room.reserve(&records)?;
        let producer = self.producers.for_topic(topic).await?;
        deliver(&producer, topic, records, self.write_timeout).await
    }

    pub async fn forget(&self, topic: &str) {
        self.producers.forget(topic).await;
    }
}

/// `Err` means that nothing was sent.
pub async fn deliver(
    producer: &Producer,
    topic: &str,
    records: Vec<NewRecord>,
    write_timeout: Duration,
) -> Result<Vec<WriteFailure>, LogError> {
    let Some(highest) = records.iter().map(|record| record.partition).max() else {
        return Ok(Vec::new());
    };
    producer.learn(topic, highest).await?;

    let queued = queue(producer, topic, records).await;
    // librdkafka times records out by itself, and says why. This only backs it up.
    let deadline = Instant::now() + write_timeout + REQUEST_TIMEOUT;
    let mut fates = vec![(0, Fate::Stored); queued.len()];
    // Last first: by the time it is reported most others are, which saves a wake-up for each.
    for (slot, (partition, report)) in fates.iter_mut().zip(queued).rev() {
        *slot = (partition, fate(report, deadline).await);
    }
    let failures = prefix::failures(fates);
    if !failures.is_empty() {
        // The topic may be gone, which the next append then finds out before it writes.
        producer.forget(topic);
    }
    Ok(failures)
}

async fn queue(producer: &Producer, topic: &str, records: Vec<NewRecord>) -> Vec<Queued> {
    let mut broken = HashSet::new();
    let mut queued = Vec::with_capacity(records.len());
    for record in records {
        let report = if broken.contains(&record.partition) {
            Err(AFTER_FAILURE.to_owned())
        } else {
            send(producer, topic, &record, None).map_err(|error| cause(&error))
        };
        if report.is_err() {
            broken.insert(record.partition);
        }
        queued.push((record.partition, report));
        // A large append must not hold up the other tasks of this thread.
        if queued.len().is_multiple_of(1024) {
            tokio::task::yield_now().await;
        }
    }
    queued
}

pub fn send(
    producer: &Producer,
    topic: &str,
    record: &NewRecord,
    timestamp: Option<i64>,
) -> Result<DeliveryFuture, KafkaError> {
    let mut headers = OwnedHeaders::new_with_capacity(record.headers.len() + 1);
    for header in &record.headers {
        headers = headers.insert(Header {
            key: &String::from_utf8_lossy(&header.name),
            value: Some(&header.value[..]),
        });
    }
    let message = FutureRecord {
        topic,
        partition: Some(record.partition as i32),
        payload: record.value.as_deref(),
        key: record.key.as_deref(),
        timestamp,
        headers: Some(headers.insert(Header {
            key: TOPIC_HEADER,
            value: Some(topic),
        })),
    };
    (producer.native().send_result(message)).map_err(|(error, _)| error)
}

async fn fate(report: Result<DeliveryFuture, String>, deadline: Instant) -> Fate {
    let report = match report {
        Ok(report) => report,
        Err(cause) => return Fate::NotStored(cause),
    };
    match tokio::time::timeout_at(deadline, report).await {
        Ok(Ok(Ok(_))) => Fate::Stored,
        Ok(Ok(Err((error, _)))) => match error.rdkafka_error_code() {
            // These would have met every attempt. Any other may follow one that was stored.
            Some(Code::MessageSizeTooLarge | Code::MessageBatchTooLarge | Code::InvalidRecord) => {
                Fate::NotStored(cause(&error))
            }
            _ => Fate::Unknown(cause(&error)),
        },
        Ok(Err(_)) | Err(_) => Fate::Unknown("Kafka did not confirm the write in time".to_owned()),
    }
}

fn cause(error: &KafkaError) -> String {
    match error.rdkafka_error_code() {
        Some(code) => format!("Kafka: {code}"),
        None => format!("Kafka: {error}"),
    }
}
