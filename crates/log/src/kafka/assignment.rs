//! One partition on one consumer. Everything here blocks.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use rdkafka::{
    Message, Offset, TopicPartitionList,
    consumer::{Consumer as _, base_consumer::PartitionQueue},
    error::{KafkaError, KafkaResult, RDKafkaErrorCode},
    message::{BorrowedMessage, Headers},
};

use super::{
    TOPIC_HEADER,
    client::{Consumer, Context},
};
use crate::{
    Chunk, Header, Record,
    readers::{TopicPartition, memory_bytes},
};

/// The end of the year 9999. Another producer may write any timestamp.
const LAST_TIME_MS: i64 = 253_402_300_799_999;

/// Records are copied into shared blocks of about this size. One record keeps its whole block alive.
const BLOCK_BYTES: usize = 64 << 10;
/// Headers are counted only when a block is copied, and may be large.
const BLOCK_RECORDS: usize = 128;

/// Why a read stopped.
pub enum StopReason {
    Enough,
    Drained,
    /// The consumer was at the partition's end when it fetched this.
    End,
    /// The assignment must be dropped, since librdkafka may have skipped records.
    Failed(KafkaError),
}

/// It has its own queue, since on the shared one an error does not name its topic.
pub struct Assignment {
    consumer: Arc<Consumer>,
    pub queue: PartitionQueue<Context>,
    pub place: TopicPartition,
    /// Everything before it has been read.
    pub next: i64,
}

impl Assignment {
    pub fn new(consumer: &Arc<Consumer>, place: &TopicPartition, from: i64) -> KafkaResult<Self> {
        let queue = consumer.split_partition_queue(&place.topic, place.partition as i32);
        let queue = queue.ok_or(KafkaError::Global(RDKafkaErrorCode::UnknownPartition))?;
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&place.topic, place.partition as i32, Offset::Offset(from))?;
        consumer.incremental_assign(&list)?;
        Ok(Self {
            consumer: Arc::clone(consumer),
            queue,
            place: place.clone(),
            next: from,
        })
    }

    /// Waits up to `max_wait` for the first record, and only briefly for each further one.
    pub fn read(
        &mut self,
        until: i64,
        enough_bytes: usize,
        max_wait: Duration,
    ) -> (Chunk, StopReason) {
        let mut records = Vec::new();
        let mut block = Vec::new();
        // Those of the records, and of the messages in the block without their headers.
        let (mut bytes, mut block_bytes) = (0, 0);
        let mut wait = max_wait;
        let stop = loop {
            match self.queue.poll(wait) {
                None => break StopReason::Drained,
                Some(Err(KafkaError::PartitionEOF(_))) => break StopReason::End,
                Some(Err(error)) => break StopReason::Failed(error),
                Some(Ok(message)) if message.offset() < self.next => {}
                Some(Ok(message)) => {
                    self.next = message.offset() + 1;
                    block_bytes += size_of::<Record>() + message.key_len() + message.payload_len();
                    block.push(message);
                    if block_bytes >= BLOCK_BYTES || block.len() == BLOCK_RECORDS {
                        bytes += copy_block(&mut block, &mut records);
                        block_bytes = 0;
                    }
                    if bytes + block_bytes >= enough_bytes || self.next >= until {
                        break StopReason::Enough;
                    }
                    wait = max_wait / 100;
                }
            }
        };
        copy_block(&mut block, &mut records);
        let next = self.next;
        (Chunk { records, next }, stop)
    }

    /// Passes transaction markers, which take offsets but are never delivered. Call it only after
    /// [`StopReason::End`]: before that, a position may be left over from an earlier assignment.
    pub fn pass_markers(&mut self, positions: &TopicPartitionList) {
        let position = positions.find_partition(&self.place.topic, self.place.partition as i32);
        if let Some(Offset::Offset(position)) = position.map(|element| element.offset()) {
            self.next = self.next.max(position);
        }
    }
}

impl Drop for Assignment {
    fn drop(&mut self) {
        let mut list = TopicPartitionList::new();
        list.add_partition(&self.place.topic, self.place.partition as i32);
        if let Err(error) = self.consumer.incremental_unassign(&list) {
            tracing::warn!(%error, topic = &*self.place.topic, "cannot release a partition");
        }
    }
}

/// Returns the new records' memory. Keys have a block of their own, since a copied event still shares its key.
fn copy_block(messages: &mut Vec<BorrowedMessage<'_>>, records: &mut Vec<Record>) -> usize {
    let mut keys = Block::of(messages.iter().filter_map(Message::key));
    let mut values = Block::of(messages.iter().filter_map(Message::payload));
    let first = records.len();
    let mut whole = Some(values.bytes.clone());
    records.extend(messages.drain(..).map(|message| Record {
        key: message.key().map(|key| keys.take(key.len())),
        value: message.payload().map(|value| values.take(value.len())),
        block: whole.take(),
        ..without_content(&message)
    }));
    records[first..].iter().map(memory_bytes).sum()
}

/// Parts in one buffer, each after a comma.
struct Block {
    bytes: Bytes,
    taken: usize,
}

impl Block {
    fn of<'a>(parts: impl Iterator<Item = &'a [u8]> + Clone) -> Self {
        let mut bytes = Vec::with_capacity(parts.clone().map(|part| 1 + part.len()).sum());
        for part in parts {
            bytes.push(b',');
            bytes.extend_from_slice(part);
        }
        let bytes = bytes.into();
        Self { bytes, taken: 0 }
    }

    fn take(&mut self, length: usize) -> Bytes {
        self.taken += 1 + length;
        self.bytes.slice(self.taken - length..self.taken)
    }
}

pub fn record(message: &BorrowedMessage<'_>) -> Record {
    Record {
        key: message.key().map(Bytes::copy_from_slice),
        value: message.payload().map(Bytes::copy_from_slice),
        ..without_content(message)
    }
}

fn without_content(message: &BorrowedMessage<'_>) -> Record {
    let headers = headers(message).filter(|header| header.key != TOPIC_HEADER);
    let headers = headers.map(|header| Header {
        name: Bytes::copy_from_slice(header.key.as_bytes()),
        value: Bytes::copy_from_slice(header.value.unwrap_or_default()),
    });
    Record {
        offset: message.offset(),
        appended_at_ms: message
            .timestamp()
            .to_millis()
            .unwrap_or(0)
            .clamp(0, LAST_TIME_MS),
        key: None,
        value: None,
        headers: headers.collect(),
        block: None,
    }
}

pub fn headers<'a>(
    message: &'a BorrowedMessage,
) -> impl Iterator<Item = rdkafka::message::Header<'a, &'a [u8]>> {
    let all = message.headers();
    // rdkafka panics on a name that is not UTF-8, which another producer may have written.
    let get = move |index| catch_unwind(AssertUnwindSafe(|| all?.try_get(index))).ok()?;
    (0..all.map_or(0, Headers::count)).filter_map(get)
}
