//! Reads an event type: a Rioni's as records, and a Nakadi's as plain events.

use anyhow::Context;
use async_trait::async_trait;
use bytes::Bytes;
use reqwest::StatusCode;
use rioni_api::{EventFormat, ShiftQuery, StreamParameters};
use rioni_client::{Batches, ClientError, EventTypeClient};
use rioni_model::{
    cursor::{Cursor, Offset, Position},
    replica::Record,
    timestamp::Timestamp,
};
use serde_json::value::RawValue;

use super::{
    feed::{Event, Feed, Partition, warn_of_expiry},
    fields::{plausible, received_at},
};

const BATCH_EVENTS: i32 = 1000;
/// A Nakadi's cursor stops before events that it does not show. After this many keep-alives, one
/// a second, the partition counts as read up to where it ended before them.
const QUIET_SECONDS: i32 = 10;

#[derive(Clone)]
pub struct BusFeed {
    bus: EventTypeClient,
    is_rioni: bool,
}

struct BusPartition {
    feed: BusFeed,
    number: u32,
    /// As the server wrote it.
    cursor: String,
    position: Position,
    stream: Option<Batches>,
    /// On a Nakadi, where the partition ended before the stream was opened, and the keep-alives since.
    quiet: Option<(Position, i32)>,
}

impl BusFeed {
    pub async fn open(bus: EventTypeClient) -> anyhow::Result<Self> {
        let is_rioni = bus.abilities().await?.is_some();
        Ok(Self { bus, is_rioni })
    }

    async fn newest(&self, number: u32) -> Result<String, ClientError> {
        Ok(self.bus.partition(number).await?.newest_available_offset)
    }

    async fn shifted(&self, number: u32, offset: &str, shift: i64) -> Result<String, ClientError> {
        let query = ShiftQuery {
            cursor: cursor(number, offset),
            shift: Some(shift),
        };
        let shifted = self.bus.shift_cursors(&[query]).await?;
        Ok(shifted.first().map_or("", |it| it.offset()).to_owned())
    }

    async fn stream(
        &self,
        number: u32,
        offset: &str,
        mut parameters: StreamParameters,
    ) -> Result<Batches, ClientError> {
        parameters.batch_flush_timeout = Some(1);
        let cursors = [cursor(number, offset)];
        self.bus.stream(&cursors, parameters, None).await
    }

    /// A Nakadi finds no cursor by time, so this goes back in growing steps until it is early enough.
    async fn search(&self, number: u32, time: i64) -> Result<String, ClientError> {
        let newest = self.newest(number).await?;
        let only_one = StreamParameters {
            stream_limit: Some(1),
            stream_keep_alive_limit: Some(2),
            ..Default::default()
        };
        for steps in (4..60).step_by(2) {
            let look = async {
                let cursor = self.shifted(number, &newest, -(1 << steps)).await?;
                let batches = self.stream(number, &cursor, only_one).await?.next().await?;
                let mut events = batches.iter().flatten().flat_map(|batch| &batch.events);
                let first = events.next().and_then(|event| received_at(event.get()));
                Ok::<_, ClientError>(first.filter(|first| *first < time).map(|_| cursor))
            };
            match look.await {
                Ok(Some(cursor)) => return Ok(cursor),
                Ok(None) => {}
                Err(error) if matches!(error.status().map(u16::from), Some(412 | 422)) => break,
                Err(error) => return Err(error),
            }
        }
        Ok("BEGIN".into())
    }

    fn event(&self, text: &RawValue) -> anyhow::Result<Event> {
        if !self.is_rioni {
            return Ok(Event {
                appended_at: received_at(text.get()),
                key: None,
                value: Some(Bytes::copy_from_slice(text.get().as_bytes())),
            });
        }
        let record: Record = serde_json::from_str(text.get()).context("an event is no record")?;
        Ok(Event {
            appended_at: record.time_ms.and_then(plausible),
            key: record.key.map(|blob| blob.0),
            value: record.value.map(|blob| blob.0),
        })
    }
}

#[async_trait]
impl Feed for BusFeed {
    async fn ends(&self) -> anyhow::Result<Vec<Position>> {
        let mut partitions = self.bus.partitions().await?;
        anyhow::ensure!(!partitions.is_empty(), "the server names no partitions");
        partitions.sort_by_key(|it| it.partition.parse::<u32>().ok());
        let ends = partitions.iter().map(|it| &it.newest_available_offset);
        ends.map(|offset| position(offset)).collect()
    }

    async fn open(&self, number: u32, time: i64) -> anyhow::Result<Box<dyn Partition>> {
        let cursor = match self.is_rioni {
            true => {
                let time = Timestamp::from_millis(time).to_string();
                self.shifted(number, &time, 0).await?
            }
            false => self.search(number, time).await?,
        };
        Ok(Box::new(BusPartition {
            feed: self.clone(),
            number,
            position: position(&cursor)?,
            cursor,
            stream: None,
            quiet: None,
        }))
    }
}

impl BusPartition {
    async fn connect(&mut self) -> anyhow::Result<Batches> {
        let feed = &self.feed;
        if !feed.is_rioni {
            self.quiet = Some((position(&feed.newest(self.number).await?)?, 0));
        }
        let query = StreamParameters {
            batch_limit: Some(BATCH_EVENTS),
            event_format: feed.is_rioni.then_some(EventFormat::Records),
            stream_keep_alive_limit: (!feed.is_rioni).then_some(QUIET_SECONDS),
            ..Default::default()
        };
        match feed.stream(self.number, &self.cursor, query).await {
            Err(error) if error.status() == Some(StatusCode::PRECONDITION_FAILED) => {
                // The same status is given for a cursor in the future, which is not to be skipped.
                if position(&feed.newest(self.number).await?)? < self.position {
                    return Err(error.into());
                }
                warn_of_expiry(&feed.bus.name, self.number);
                self.cursor = "BEGIN".into();
                Ok(feed.stream(self.number, &self.cursor, query).await?)
            }
            stream => Ok(stream?),
        }
    }
}

#[async_trait]
impl Partition for BusPartition {
    fn position(&self) -> Position {
        self.position
    }

    async fn next(&mut self) -> anyhow::Result<Vec<Event>> {
        let (mut stream, is_new) = match self.stream.take() {
            Some(stream) => (stream, false),
            None => (self.connect().await?, true),
        };
        let Some(batches) = stream.next().await? else {
            let silent = ClientError::Broken("the stream ended before its first line".to_owned());
            anyhow::ensure!(!is_new, silent);
            return Ok(Vec::new());
        };
        self.stream = Some(stream);
        let mut events = Vec::new();
        for batch in batches {
            self.cursor = batch.cursor.offset().to_owned();
            self.position = self.position.max(position(&self.cursor)?);
            if let Some((end, keep_alives)) = &mut self.quiet {
                *keep_alives = match batch.events.is_empty() {
                    true => *keep_alives + 1,
                    false => 0,
                };
                if *keep_alives >= QUIET_SECONDS {
                    self.position = self.position.max(*end);
                }
            }
            for text in batch.events {
                events.push(self.feed.event(&text)?);
            }
        }
        Ok(events)
    }
}

fn cursor(number: u32, offset: &str) -> Cursor {
    Cursor {
        partition: number.to_string(),
        offset: offset.to_owned(),
    }
}

fn position(offset: &str) -> anyhow::Result<Position> {
    match offset.parse() {
        Ok(Offset::At(position)) => Ok(position),
        Ok(Offset::Bare(offset)) => Ok(Position {
            timeline: 1,
            offset,
        }),
        Ok(Offset::Begin) => Ok(Position::start_of(1)),
        _ => anyhow::bail!("the server gave {offset:?} as an offset"),
    }
}
