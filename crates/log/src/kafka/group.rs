//! Reads a plain topic as a member of a consumer group.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use rdkafka::{
    Offset as KafkaOffset, TopicPartitionList,
    consumer::{CommitMode, Consumer as _},
    error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code},
    message::{BorrowedMessage, Header, Message},
};
use rioni_model::{
    cursor::{Offset, Position},
    replica::{Blob, Record},
};

use super::{
    assignment::headers,
    client::{Client, Consumer, REQUEST_TIMEOUT, drain_reports, in_time},
    config::Role,
    plain::PlainTopic,
};
use crate::Result;

const POLL_TIME: Duration = Duration::from_millis(200);
const POLL_BYTES: usize = 1 << 20;

pub struct GroupReader {
    topic: Arc<PlainTopic>,
    name: String,
    client: Arc<Client<Consumer>>,
    /// Of a second group, without members, whose one commit carries the checkpoint.
    checkpoints: Arc<Client<Consumer>>,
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
    pub async fn join(topic: Arc<PlainTopic>, group: &str, start: Offset) -> Result<Self> {
        let client = Client::create(&topic.config, Role::Group(group.to_owned())).await?;
        let checkpoints =
            Client::create(&topic.config, Role::Group(format!("{group}-checkpoint"))).await?;
        let reader = Self {
            topic,
            name: group.to_owned(),
            client,
            checkpoints,
        };
        let bounds = reader.topic.bounds().await?;
        let is_new = |committed: Vec<Option<i64>>| committed.iter().all(Option::is_none);
        if start != Offset::Begin && is_new(reader.committed(bounds.len()).await?) {
            let mut starts = Vec::new();
            for (partition, bounds) in (0..).zip(bounds) {
                let offset = match start {
                    Offset::Time(time) => reader.topic.offset_at(partition, time.millis()).await?,
                    _ => bounds.end,
                };
                starts.push((partition, offset));
            }
            reader.commit(starts).await?;
        }
        reader.client.native().subscribe(&[&reader.topic.name])?;
        Ok(reader)
    }

    /// Waits briefly. Callers must not drop the future.
    pub async fn poll(&self) -> Result<Polled> {
        Ok(self.client.call(poll).await??)
    }

    /// Takes the next offset to read in each partition.
    pub async fn commit(&self, offsets: Vec<(u32, i64)>) -> Result<()> {
        let mut list = TopicPartitionList::new();
        for (partition, next) in offsets {
            let next = KafkaOffset::Offset(next);
            list.add_partition_offset(&self.topic.name, partition as i32, next)?;
        }
        let commit = move |consumer: &Consumer| consumer.commit(&list, CommitMode::Sync);
        in_time(async { Ok(self.client.call(commit).await??) }).await
    }

    /// The offsets that the whole group has yet to commit.
    pub async fn backlog(&self) -> Result<i64> {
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
    pub async fn has_progress(&self) -> Result<bool> {
        let bounds = self.topic.bounds().await?;
        let committed = self.committed(bounds.len()).await?;
        Ok((bounds.iter().zip(committed)).any(|(bounds, next)| next > Some(bounds.first)))
    }

    /// A short text that Kafka keeps as it keeps the group's offsets. `None` also without the right to it.
    pub async fn note(&self) -> Result<Option<String>> {
        let mut list = TopicPartitionList::new();
        list.add_partition(&self.topic.name, 0);
        let found = match committed_offsets(&self.checkpoints, list).await? {
            Err(error) if error.rdkafka_error_code() == Some(Code::GroupAuthorizationFailed) => {
                return Ok(None);
            }
            found => found?,
        };
        let note = found.elements().first().map(|it| it.metadata().to_owned());
        Ok(note.filter(|text| !text.is_empty()))
    }

    pub async fn save_note(&self, text: String) -> Result<()> {
        let name = self.topic.name.clone();
        let commit = move |consumer: &Consumer| {
            drain_reports(consumer);
            let mut list = TopicPartitionList::new();
            let mut element = list.add_partition(&name, 0);
            element.set_offset(KafkaOffset::Offset(0))?;
            element.set_metadata(text);
            consumer.commit(&list, CommitMode::Sync)
        };
        in_time(async { Ok(self.checkpoints.call(commit).await??) }).await
    }

    async fn committed(&self, partitions: usize) -> Result<Vec<Option<i64>>> {
        let mut list = TopicPartitionList::new();
        list.add_partition_range(&self.topic.name, 0, partitions as i32 - 1);
        let found = committed_offsets(&self.client, list).await??;
        let offsets = found.elements().into_iter().map(|it| it.offset().to_raw());
        Ok(offsets.map(|at| at.filter(|at| *at >= 0)).collect())
    }
}

async fn committed_offsets(
    client: &Client<Consumer>,
    list: TopicPartitionList,
) -> Result<KafkaResult<TopicPartitionList>> {
    let ask = move |consumer: &Consumer| consumer.committed_offsets(list, REQUEST_TIMEOUT);
    client.call(ask).await
}

fn poll(consumer: &Consumer) -> KafkaResult<Polled> {
    let mut polled = Polled::default();
    let mut bytes = 0;
    let mut wait = POLL_TIME;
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
                let found = elements.iter().find(|it| it.partition() == partition);
                if let Some(KafkaOffset::Offset(next @ 1..)) = found.map(|it| it.offset()) {
                    let end = Record::omitted_at(position(next - 1));
                    polled.records.push((partition as u32, end));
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
    let header = |it: Header<'_, &[u8]>| (it.key.to_owned(), it.value.map(blob));
    Record {
        offset: position(message.offset()),
        time_ms: message.timestamp().to_millis(),
        key: message.key().map(blob),
        value: message.payload().map(blob),
        headers: headers(message).map(header).collect(),
        omitted: false,
    }
}
