//! Reads many partitions at once for one stream.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{
    StreamExt,
    future::{AbortHandle, Abortable, BoxFuture},
    stream::FuturesUnordered,
};
use rioni_log::LogError;
use rioni_model::{
    access::Attribute,
    cursor::Position,
    id::SubscriptionId,
    record::{Header, Record},
    record_headers::{ATTEMPT, COPY, OWNER_TYPE, OWNER_VALUE},
    replica::{self, Blob},
    subscription::{PartitionKey, dead_letter::DeadLetter, event_copy::EventCopy},
};
use rioni_payload::{PayloadFormat, Text};
use rioni_runtime::clock;

use super::{
    memory::{Held, MemoryAccount},
    source::{Selected, Source},
    tombstones,
};

/// What one stream reads ahead, shared among its partitions.
const READ_AHEAD_BYTES: usize = 512 * 1024;
const FRUGAL_READ_AHEAD_BYTES: usize = 64 * 1024;
const MIN_FETCH_BYTES: usize = 16 * 1024;

pub struct Event {
    pub position: Position,
    pub appended_at_ms: i64,
    /// As it is to be delivered.
    pub value: Text,
    /// As it is stored, if that differs.
    original: Option<Bytes>,
    /// Its value only stands for a record that has none.
    pub(super) is_tombstone: bool,
    key: Option<Bytes>,
    headers: Vec<Header>,
    /// As its record has it.
    pub(super) block: Option<Bytes>,
    /// The memory of its whole fetch, which counts until the last of those events has gone.
    pub(super) held: Option<Arc<Held>>,
}

impl Event {
    pub(super) fn convert(&mut self, value: Text) {
        self.original = Some(self.original().clone());
        self.value = value;
    }

    /// For a copy of its value: the few events that a reader gets must not keep the memory of all the others.
    pub(super) fn detach(&mut self, copy: Bytes) {
        self.value = Text::Whole(copy);
        self.block = None;
    }

    pub(super) fn memory_bytes(&self) -> usize {
        let parts = [self.value.outline()].into_iter();
        let parts = parts.chain(&self.original).chain(&self.key);
        let headers = self.headers.iter();
        size_of::<Self>()
            + parts.map(Bytes::len).sum::<usize>()
            + headers
                .map(|header| size_of::<Header>() + header.name.len() + header.value.len())
                .sum::<usize>()
    }

    /// The record around the event's JSON form.
    pub(super) fn as_record(&self, json: &Text, with_headers: bool) -> Text {
        let headers = if with_headers { &self.headers[..] } else { &[] };
        let value = (!self.is_tombstone).then(|| json.outline().clone());
        let content = [self.key.clone(), value];
        let record = record_json(self.position, self.appended_at_ms, content, headers);
        json.with_outline(record, true)
    }

    pub fn original(&self) -> &Bytes {
        self.original.as_ref().unwrap_or(self.value.outline())
    }

    /// It keeps the event as it is stored, whatever form a stream gives it.
    pub fn letter(&self, of: SubscriptionId, key: &PartitionKey, reason: String) -> DeadLetter {
        let stored = self.original();
        DeadLetter::new(
            of,
            (key, self.position),
            self.owner_attribute(),
            EventCopy::of(stored, !PayloadFormat::of_stored(stored).is_json()),
            reason,
            clock::now(),
        )
    }

    pub fn key(&self) -> Option<&Bytes> {
        self.key.as_ref()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let header = self.headers.iter().find(|header| header.name == name)?;
        Some(str::from_utf8(&header.value).unwrap_or_default())
    }

    pub fn owner_attribute(&self) -> Option<Attribute> {
        let (data_type, value) = self.owner()?;
        Some(Attribute {
            data_type: data_type.to_owned(),
            value: value.to_owned(),
        })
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
    /// The records that are no valid events, with the cause. They have lost their values.
    pub(super) passed_over: Vec<(Position, String)>,
}

impl Fetched {
    pub(super) fn keep_first(&mut self, count: usize) {
        if let Some(next) = self.records.get(count) {
            self.through.offset = next.offset - 1;
            self.records.truncate(count);
        }
    }

    /// Leaves out tombstones.
    pub fn events(self) -> impl Iterator<Item = Event> {
        self.events_and_tombstones(None)
    }

    /// With `tombstones_of`, those are events of that partition too.
    pub(super) fn events_and_tombstones(
        mut self,
        tombstones_of: Option<&PartitionKey>,
    ) -> impl Iterator<Item = Event> {
        let timeline = self.through.timeline;
        if tombstones_of.is_some() {
            self.drop_passed_over();
        }
        self.records.into_iter().filter_map(move |record| {
            let is_tombstone = record.value.is_none();
            let tombstone = || {
                let (of, key) = tombstones_of.zip(record.key.as_ref())?;
                Some(tombstones::as_event(of, key, record.appended_at_ms))
            };
            Some(Event {
                position: Position {
                    timeline,
                    offset: record.offset,
                },
                appended_at_ms: record.appended_at_ms,
                value: Text::Whole(record.value.or_else(tombstone)?),
                is_tombstone,
                original: None,
                key: record.key,
                headers: record.headers,
                block: record.block,
                held: None,
            })
        })
    }

    /// Every record, as the JSON that a relay reads.
    pub(super) fn replicas(mut self) -> impl Iterator<Item = Event> {
        let timeline = self.through.timeline;
        self.drop_passed_over();
        for record in &mut self.records {
            let offset = record.offset;
            let position = Position { timeline, offset };
            let content = [record.key.take(), record.value.take()];
            let headers = std::mem::take(&mut record.headers);
            let json = record_json(position, record.appended_at_ms, content, &headers);
            record.value = Some(json);
        }
        self.events()
    }

    /// Without their values, they would pass for tombstones.
    fn drop_passed_over(&mut self) {
        let passed_over = &self.passed_over;
        let index = |offset| passed_over.binary_search_by_key(&offset, |(at, _)| at.offset);
        self.records.retain(|record| index(record.offset).is_err());
    }
}

fn record_json(
    offset: Position,
    time_ms: i64,
    [key, value]: [Option<Bytes>; 2],
    headers: &[Header],
) -> Bytes {
    let headers = headers
        .iter()
        .filter(|header| header.name != ATTEMPT && header.name != COPY);
    let pair = |header: &Header| {
        let name = String::from_utf8_lossy(&header.name).into_owned();
        (name, Some(Blob(header.value.clone())))
    };
    let record = replica::Record {
        offset,
        time_ms: Some(time_ms),
        key: key.map(Blob),
        value: value.map(Blob),
        headers: headers.map(pair).collect(),
        omitted: false,
    };
    serde_json::to_vec(&record)
        .expect("it has only string keys")
        .into()
}

type Finished<Key> = (Key, Source, Result<Selected, LogError>);

/// The fetches under way. Each returns its source, and the stream decides when to fetch again.
pub struct Fetches<Key>(FuturesUnordered<Abortable<BoxFuture<'static, Finished<Key>>>>);

impl<Key: Send + 'static> Fetches<Key> {
    pub fn new() -> Self {
        Self(FuturesUnordered::new())
    }

    /// A fetch that is aborted never shows up in [`Self::next`].
    pub fn start(
        &mut self,
        key: Key,
        mut source: Source,
        partitions_in_stream: usize,
        account: &MemoryAccount,
    ) -> AbortHandle {
        let read_ahead = if account.is_memory_short() {
            FRUGAL_READ_AHEAD_BYTES
        } else {
            READ_AHEAD_BYTES
        };
        let max_bytes = (read_ahead / partitions_in_stream).max(MIN_FETCH_BYTES);
        let account = account.clone();
        let fetch = async move {
            let selected = source.next(max_bytes, &account).await;
            (key, source, selected)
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
