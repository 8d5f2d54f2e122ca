//! Reads many partitions at once for one stream, each across its timelines.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, future::BoxFuture, stream::FuturesUnordered};

use crate::{
    log::{Log, LogError, Reader, Record},
    model::cursor::Position,
    registry::Loaded,
};

/// What one stream reads ahead, shared among its partitions.
const READ_AHEAD_BYTES: usize = 512 * 1024;
const MIN_FETCH_BYTES: usize = 16 * 1024;

pub struct Event {
    pub position: Position,
    pub value: Bytes,
}

/// Records of one timeline, in order.
pub struct Fetched {
    timeline: u16,
    records: Vec<Record>,
}

impl Fetched {
    /// Leaves out tombstones.
    pub fn events(self) -> impl Iterator<Item = Event> {
        let timeline = self.timeline;
        self.records.into_iter().filter_map(move |record| {
            Some(Event {
                position: Position {
                    timeline,
                    offset: record.offset,
                },
                value: record.value?,
            })
        })
    }
}

pub struct PartitionReader {
    log: Arc<dyn Log>,
    loaded: Arc<Loaded>,
    partition: u32,
    /// Everything up to here has been read.
    position: Position,
    reader: Option<Box<dyn Reader>>,
}

impl PartitionReader {
    pub fn new(log: Arc<dyn Log>, loaded: Arc<Loaded>, partition: u32, after: Position) -> Self {
        Self {
            log,
            loaded,
            partition,
            position: after,
            reader: None,
        }
    }

    async fn next(&mut self, max_bytes: usize) -> Result<Fetched, LogError> {
        let (timelines, partition, before) =
            (&self.loaded.timelines, self.partition, self.position);
        let gone = |_| LogError::OutOfRange(before.offset);
        let start = timelines.normalised(partition, before).map_err(gone)?;
        let timeline = timelines.of(start).map_err(gone)?;
        if start != before {
            (self.position, self.reader) = (start, None);
        }
        let reader = self.reader.get_or_insert_with(|| {
            self.log
                .reader(&timeline.topic, partition, start.offset + 1)
        });
        let mut chunk = reader.next(max_bytes).await?;
        let last = timeline.last_offset(partition).unwrap_or(i64::MAX);
        chunk.records.retain(|record| record.offset <= last);
        self.position.offset = last.min(chunk.next - 1);
        Ok(Fetched {
            timeline: start.timeline,
            records: chunk.records,
        })
    }
}

type Finished<Key> = (Key, PartitionReader, Result<Fetched, LogError>);

/// The fetches under way. Each returns its reader, and the stream decides when to fetch again.
pub struct Fetches<Key>(FuturesUnordered<BoxFuture<'static, Finished<Key>>>);

impl<Key: Send + 'static> Fetches<Key> {
    pub fn new() -> Self {
        Self(FuturesUnordered::new())
    }

    pub fn start(&mut self, key: Key, mut reader: PartitionReader, partitions_in_stream: usize) {
        let max_bytes = (READ_AHEAD_BYTES / partitions_in_stream).max(MIN_FETCH_BYTES);
        self.0.push(Box::pin(async move {
            let fetched = reader.next(max_bytes).await;
            (key, reader, fetched)
        }));
    }

    /// Waits for ever while no fetch is under way.
    pub async fn next(&mut self) -> Finished<Key> {
        match self.0.next().await {
            Some(finished) => finished,
            None => std::future::pending().await,
        }
    }
}
