//! Reads a plain topic as a member of a consumer group.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use rdkafka::{
    Offset as KafkaOffset, TopicPartitionList,
    consumer::{CommitMode, Consumer as _},
    error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code},
    message::{BorrowedMessage, Headers, Message},
};
use rioni_model::{
    cursor::{Offset, Position},
    replica::{Blob, Record},
};

use super::{
    client::{Client, Consumer, REQUEST_TIMEOUT, drain_reports, in_time},
    config::Role,
    plain::PlainTopic,
};
use crate::LogError;

const POLL_TIME: Duration = Duration::from_millis(200);
const POLL_BYTES: usize = 1 << 20;

pub struct GroupReader {
    topic: Arc<PlainTopic>,
    name: String,
    client: Arc<Client<Consumer>>,
    /// Of a second group, without members, whose one commit carries the note.
    notes: Arc<Client<Consumer>>,
}

#[derive(Default)]
pub struct Polled {
    /// Changes when partitions were taken away. All that was read before then comes again, here or elsewhere.
    pub generation: u64,
    /// With their partitions. A partition's end comes as an omitted record, since transactions leave offsets unused.
    pub records: Vec<(u32, Record)>,
}

impl GroupReader {
    /// `start` counts only for a group that has never committed.
    pub async fn join(
        topic: Arc<PlainTopic>,
        group: &str,
        start: Offset,
    ) -> Result<Self, LogError> {
        let client = Client::create(&topic.config, Role::Group(group.to_owned())).await?;
        let notes =
            Client::create(&topic.config, Role::Group(format!("{group}-checkpoint"))).await?;
        let reader = Self {
            topic,
            name: group.to_owned(),
            client,
            notes,
        };
        let bounds = reader.topic.bounds().await?;
        if start != Offset::Begin
            && reader
                .committed(bounds.len())
                .await?
                .iter()
                .all(Option::is_none)
        {
            let mut starts = Vec::new();
            for (partition, bounds) in (0..).zip(bounds) {
                starts.push(match start {
                    Offset::Time(time) => (
                        partition,
                        reader.topic.offset_at(partition, time.millis()).await?,
                    ),
                    _ => (partition, bounds.end),
                });
            }
            reader.commit(starts).await?;
        }
        reader.client.native().subscribe(&[&reader.topic.name])?;
        Ok(reader)
    }

    /// Waits briefly. Callers must not drop the future.
    pub async fn poll(&self) -> Result<Polled, LogError> {
        Ok(self.client.call(poll).await??)
    }

    /// Takes the next offset to read in each partition.
    pub async fn commit(&self, offsets: Vec<(u32, i64)>) -> Result<(), LogError> {
        let mut list = TopicPartitionList::new();
        for (partition, next) in offsets {
            list.add_partition_offset(
                &self.topic.name,
                partition as i32,
                KafkaOffset::Offset(next),
            )?;
        }
        in_time(async {
            Ok(self
                .client
                .call(move |consumer| consumer.commit(&list, CommitMode::Sync))
                .await??)
        })
        .await
    }

    /// The offsets that the whole group has yet to commit.
    pub async fn backlog(&self) -> Result<i64, LogError> {
        let bounds = self.topic.bounds().await?;
        let committed = self.committed(bounds.len()).await?;
        let each = (bounds.iter().zip(committed))
            .map(|(bounds, next)| (bounds.end - next.unwrap_or(0).max(bounds.first)).abs());
        Ok(each.sum())
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the group has committed past some record that the topic still has.
    pub async fn has_progress(&self) -> Result<bool, LogError> {
        let bounds = self.topic.bounds().await?;
        let committed = self.committed(bounds.len()).await?;
        Ok((bounds.iter().zip(committed)).any(|(bounds, next)| next > Some(bounds.first)))
    }

    /// A short text that Kafka keeps as it keeps the group's offsets. `None` also without the right to it.
    pub async fn note(&self) -> Result<Option<String>, LogError> {
        let mut list = TopicPartitionList::new();
        list.add_partition(&self.topic.name, 0);
        let found = self
            .notes
            .call(move |consumer| consumer.committed_offsets(list, REQUEST_TIMEOUT));
        let found = match found.await? {
            Err(error) if error.rdkafka_error_code() == Some(Code::GroupAuthorizationFailed) => {
                return Ok(None);
            }
            found => found?,
        };
        let note = found.elements().first().map(|it| it.metadata().to_owned());
        Ok(note.filter(|text| !text.is_empty()))
    }

    pub async fn save_note(&self, text: String) -> Result<(), LogError> {
        let name = self.topic.name.clone();
        let commit = move |consumer: &Consumer| {
            drain_reports(consumer);
            let mut list = TopicPartitionList::new();
            let mut element = list.add_partition(&name, 0);
            element.set_offset(KafkaOffset::Offset(0))?;
            element.set_metadata(text);
            consumer.commit(&list, CommitMode::Sync)
        };
        in_time(async { Ok(self.notes.call(commit).await??) }).await
    }

    async fn committed(&self, partitions: usize) -> Result<Vec<Option<i64>>, LogError> {
        let mut list = TopicPartitionList::new();
        list.add_partition_range(&self.topic.name, 0, partitions as i32 - 1);
        let found = self
            .client
            .call(move |consumer| consumer.committed_offsets(list, REQUEST_TIMEOUT));
        let found = found.await??;
        let offsets = found
            .elements()
            .into_iter()
            .map(|element| element.offset().to_raw());
        Ok(offsets
            .map(|offset| offset.filter(|offset| *offset >= 0))
            .collect())
    }
}

fn poll(consumer: &Consumer) -> KafkaResult<Polled> {
    let (mut polled, mut bytes, mut wait) = (Polled::default(), 0, POLL_TIME);
    polled.generation = consumer.context().rebalances();
    while bytes < POLL_BYTES {
        let outcome = consumer.poll(std::mem::take(&mut wait));
        let generation = consumer.context().rebalances();
        if std::mem::replace(&mut polled.generation, generation) != generation {
            polled.records.clear();
        }
        match outcome {
            Some(Ok(message)) => {
                let record = record(&message);
                bytes += record.size_bytes();
                polled.records.push((message.partition() as u32, record));
            }
            Some(Err(KafkaError::PartitionEOF(partition))) => {
                let positions = consumer.position()?;
                let elements = positions.elements();
                let found = elements
                    .iter()
                    .find(|element| element.partition() == partition);
                if let Some(KafkaOffset::Offset(next @ 1..)) = found.map(|element| element.offset())
                {
                    polled
                        .records
                        .push((partition as u32, Record::omitted_at(position(next - 1))));
                }
            }
            Some(Err(error)) if polled.records.is_empty() => return Err(error),
            Some(Err(_)) | None => break,
        }
    }
    Ok(polled)
}

fn position(offset: i64) -> Position {
    Position {
        timeline: 1,
        offset,
    }
}

pub(super) fn record(message: &BorrowedMessage) -> Record {
    let blob = |bytes: &[u8]| Blob(Bytes::copy_from_slice(bytes));
    let headers = message.headers().into_iter().flat_map(|all| {
        // rdkafka panics on a name that is not UTF-8, which the protocol forbids.
        (0..all.count())
            .filter_map(move |index| catch_unwind(AssertUnwindSafe(|| all.try_get(index))).ok()?)
    });
    Record {
        offset: position(message.offset()),
        time_ms: message.timestamp().to_millis(),
        key: message.key().map(blob),
        value: message.payload().map(blob),
        headers: headers
            .map(|header| (header.key.to_owned(), header.value.map(blob)))
            .collect(),
        omitted: false,
    }
}
