//! Reads many partitions at once for one stream.

use bytes::Bytes;
use futures_util::{
    StreamExt,
    future::{AbortHandle, Abortable, BoxFuture},
    stream::FuturesUnordered,
};

use super::{reader::PartitionReader, sink::Sink};
use crate::{
    log::{Header, LogError, Record},
    model::{
        cursor::Position,
        record_headers::{OWNER_TYPE, OWNER_VALUE},
    },
};

/// What one stream reads ahead, shared among its partitions.
const READ_AHEAD_BYTES: usize = 512 * 1024;
const FRUGAL_READ_AHEAD_BYTES: usize = 64 * 1024;
const MIN_FETCH_BYTES: usize = 16 * 1024;

pub struct Event {
    pub position: Position,
    pub appended_at_ms: i64,
    pub value: Bytes,
    headers: Vec<Header>,
}

impl Event {
    pub fn header(&self, name: &str) -> Option<&str> {
        let header = self.headers.iter().find(|header| header.name == name)?;
        Some(str::from_utf8(&header.value).unwrap_or_default())
    }

    /// The owner's type and value.
    pub fn owner(&self) -> Option<(&str, &str)> {
        self.header(OWNER_TYPE).zip(self.header(OWNER_VALUE))
    }
}

/// Records of one timeline, in order.
pub struct Fetched {
    /// Everything up to here has now been read, or does not exist.
    pub through: Position,
    pub(super) records: Vec<Record>,
}

impl Fetched {
    /// Leaves out tombstones.
    pub fn events(self) -> impl Iterator<Item = Event> {
        let timeline = self.through.timeline;
        self.records.into_iter().filter_map(move |record| {
            Some(Event {
                position: Position {
                    timeline,
                    offset: record.offset,
                },
                appended_at_ms: record.appended_at_ms,
                value: record.value?,
                headers: record.headers,
            })
        })
    }
}

type Finished<Key> = (Key, PartitionReader, Result<Fetched, LogError>);

/// The fetches under way. Each returns its reader, and the stream decides when to fetch again.
pub struct Fetches<Key>(FuturesUnordered<Abortable<BoxFuture<'static, Finished<Key>>>>);

impl<Key: Send + 'static> Fetches<Key> {
    pub fn new() -> Self {
        Self(FuturesUnordered::new())
    }

    /// A fetch that is aborted never shows up in [`Self::next`].
    pub fn start(
        &mut self,
        key: Key,
        mut reader: PartitionReader,
        partitions_in_stream: usize,
        sink: &Sink,
    ) -> AbortHandle {
        let read_ahead = if sink.is_memory_short() {
            FRUGAL_READ_AHEAD_BYTES
        } else {
            READ_AHEAD_BYTES
        };
        let max_bytes = (read_ahead / partitions_in_stream).max(MIN_FETCH_BYTES);
        let fetch = async move {
            let fetched = reader.next(max_bytes).await;
            (key, reader, fetched)
        };
        let (handle, registration) = AbortHandle::new_pair();
        self.0.push(Abortable::new(Box::pin(fetch), registration));
        handle
    }

    /// Waits for ever while no fetch is under way.
    pub async fn next(&mut self) -> Finished<Key> {
        while let Some(outcome) = self.0.next().await {
            if let Ok(finished) = outcome {
                return finished;
            }
        }
        std::future::pending().await
    }
}
