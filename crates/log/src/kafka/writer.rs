//! Appending: records are queued in order, and their reports gathered.

use std::{collections::BTreeMap, time::Duration};

use rdkafka::{
    error::{KafkaError, RDKafkaErrorCode as Code},
    message::{Header, OwnedHeaders},
};
use rioni_model::source::kafka_name;

use super::{
    TOPIC_HEADER,
    client::REQUEST_TIMEOUT,
    prefix::{self, AFTER_FAILURE, RecordOutcome},
    producers::Producer,
    reports::{Outgoing, Report, Sending},
};
use crate::{NewRecord, Result, WriteFailure};

/// `Err` means that nothing was sent.
pub async fn deliver(
    producer: &Producer,
    topic: &str,
    records: Vec<NewRecord>,
    write_timeout: Duration,
) -> Result<Vec<WriteFailure>> {
    let partitions = Vec::from_iter(records.iter().map(|record| record.partition));
    let Some(&highest) = partitions.iter().max() else {
        return Ok(Vec::new());
    };
    let name = kafka_name(topic);
    producer.await_partition(name, highest).await?;

    let mut sending = Sending::new(producer, records.len());
    // For each partition, the first record that was not queued, and why.
    let mut broken = BTreeMap::new();
    for (index, record) in records.into_iter().enumerate() {
        if !broken.contains_key(&record.partition)
            && let Err(error) = sending.send(index, outgoing(topic, name, &record))
        {
            broken.insert(record.partition, (index, cause(&error)));
        }
        // A large append must not hold up the other tasks of this thread.
        if (index + 1).is_multiple_of(4096) {
            tokio::task::yield_now().await;
        }
    }
    // librdkafka times records out by itself, and says why. This only backs it up.
    _ = tokio::time::timeout(write_timeout + REQUEST_TIMEOUT, sending.until_reported()).await;
    let reports = partitions.into_iter().zip(sending.reports()).enumerate();
    let failures = prefix::failures(reports.map(|(index, (partition, report))| {
        let outcome = match broken.get(&partition) {
            Some((first, cause)) if index == *first => RecordOutcome::NotStored(cause.clone()),
            Some((first, _)) if index > *first => RecordOutcome::NotStored(AFTER_FAILURE.into()),
            _ => outcome(report),
        };
        (partition, outcome)
    }));
    if !failures.is_empty() {
        // The topic may be gone, which the next append then finds out before it writes.
        producer.forget(name);
    }
    Ok(failures)
}

/// `name` is the topic's name in Kafka.
pub fn outgoing<'a>(topic: &str, name: &'a str, record: &'a NewRecord) -> Outgoing<'a> {
    let mut headers = OwnedHeaders::new_with_capacity(record.headers.len() + 1);
    for header in &record.headers {
        headers = headers.insert(Header {
            key: &String::from_utf8_lossy(&header.name),
            value: Some(&header.value[..]),
        });
    }
    // The readers of someone else's topic do not expect it.
    if name == topic {
        headers = headers.insert(Header {
            key: TOPIC_HEADER,
            value: Some(topic),
        });
    }
    Outgoing {
        partition: Some(record.partition as i32),
        payload: record.value.as_deref(),
        key: record.key.as_deref(),
        headers: Some(headers),
        ..Outgoing::with_opaque_to(name, 0)
    }
}

fn outcome(report: Report) -> RecordOutcome {
    match report {
        Some(Ok(_)) => RecordOutcome::Stored,
        // Every attempt would get these errors. Any other may follow an attempt that was stored.
        Some(Err(
            code @ (Code::MessageSizeTooLarge | Code::MessageBatchTooLarge | Code::InvalidRecord),
        )) => RecordOutcome::NotStored(format!("Kafka: {code}")),
        Some(Err(code)) => RecordOutcome::Unknown(format!("Kafka: {code}")),
        None => RecordOutcome::Unknown("Kafka did not confirm the write in time".to_owned()),
    }
}

fn cause(error: &KafkaError) -> String {
    match error.rdkafka_error_code() {
        Some(code) => format!("Kafka: {code}"),
        None => format!("Kafka: {error}"),
    }
}
