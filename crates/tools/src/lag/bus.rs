//! Reads an event type: a Rioni's as records, and a Nakadi's as plain events.

use anyhow::Context;
use async_trait::async_trait;
use bytes::Bytes;
use reqwest::{Method, StatusCode};
use rioni_client::{Batches, ClientError};
use rioni_model::{
    cursor::{Offset, Position},
    replica::Record,
    timestamp::Timestamp,
};
use rioni_terminal::items;
use serde_json::{Value, json, value::RawValue};

use super::{
    feed::{Event, Feed, Partition, warn_of_expiry},
    fields::{plausible, received_at},
};
use crate::end::BusEnd;

const BATCH_EVENTS: &str = "1000";
/// A Nakadi's cursor stops before events that it does not show. After this many keep-alives, one
/// a second, there is taken to be nothing else up to where the partition ended before them.
const QUIET_SECONDS: usize = 10;

#[derive(Clone)]
pub struct BusFeed {
    end: BusEnd,
    is_rioni: bool,
}

struct BusPartition {
    feed: BusFeed,
    number: u32,
    /// As the server wrote it.
    cursor: Value,
    position: Position,
    stream: Option<Batches>,
    /// On a Nakadi, where the partition ended before the stream was opened, and the keep-alives since.
    quiet: Option<(Position, usize)>,
}

impl BusFeed {
    pub async fn open(end: BusEnd) -> anyhow::Result<Self> {
        let is_rioni = end.abilities().await?.is_some();
        Ok(Self { end, is_rioni })
    }

    async fn newest(&self, number: u32) -> Result<Value, ClientError> {
        let request = (self.end).request(Method::GET, &["partitions", &number.to_string()]);
        Ok(self.end.client.call(request).await?.body["newest_available_offset"].take())
    }

    async fn shifted(&self, number: u32, offset: &Value, shift: i64) -> Result<Value, ClientError> {
        let body = json!([{"partition": number.to_string(), "offset": offset, "shift": shift}]);
        let request = self.end.request(Method::POST, &["shifted-cursors"]);
        let reply = self.end.client.call(request.json(&body)).await?;
        Ok(reply.body[0]["offset"].clone())
    }

    async fn stream(
        &self,
        number: u32,
        cursor: &Value,
        query: &[(&str, &str)],
    ) -> Result<Batches, ClientError> {
        let cursors = json!([{"partition": number.to_string(), "offset": cursor}]);
        let request = (self.end.request(Method::GET, &["events"]))
            .query(&[("batch_flush_timeout", "1")])
            .query(query)
            .header("x-nakadi-cursors", cursors.to_string());
        self.end.client.stream(request).await
    }

    /// A Nakadi finds no cursor by time, so this goes back in growing steps until it is early enough.
    async fn search(&self, number: u32, time: i64) -> Result<Value, ClientError> {
        let newest = self.newest(number).await?;
        for steps in (4..60).step_by(2) {
            let look = async {
                let cursor = self.shifted(number, &newest, -(1 << steps)).await?;
                let only_one = [("stream_limit", "1"), ("stream_keep_alive_limit", "2")];
                let batches = self
                    .stream(number, &cursor, &only_one)
                    .await?
                    .next()
                    .await?;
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
        let request = self.end.request(Method::GET, &["partitions"]);
        let partitions = self.end.client.call(request).await?.body;
        let mut partitions = Vec::from_iter(items(&partitions));
        anyhow::ensure!(!partitions.is_empty(), "the server names no partitions");
        partitions.sort_by_key(|it| it["partition"].as_str()?.parse::<u32>().ok());
        (partitions
            .iter()
            .map(|it| position(&it["newest_available_offset"])))
        .collect()
    }

    async fn open(&self, number: u32, time: i64) -> anyhow::Result<Box<dyn Partition>> {
        let cursor = match self.is_rioni {
            true => (self.shifted(number, &json!(Timestamp::from_millis(time)), 0)).await?,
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
        let (feed, quiet_seconds) = (&self.feed, QUIET_SECONDS.to_string());
        let kind = if feed.is_rioni {
            ("event_format", "records")
        } else {
            self.quiet = Some((position(&feed.newest(self.number).await?)?, 0));
            ("stream_keep_alive_limit", quiet_seconds.as_str())
        };
        let query = [("batch_limit", BATCH_EVENTS), kind];
        match feed.stream(self.number, &self.cursor, &query).await {
            Err(error) if error.status() == Some(StatusCode::PRECONDITION_FAILED) => {
                // The same status is given for a cursor in the future, which is not to be skipped.
                if position(&feed.newest(self.number).await?)? < self.position {
                    return Err(error.into());
                }
                warn_of_expiry(&feed.end.name, self.number);
                self.cursor = "BEGIN".into();
                Ok(feed.stream(self.number, &self.cursor, &query).await?)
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
            return if is_new {
                Err(silent.into())
            } else {
                Ok(Vec::new())
            };
        };
        self.stream = Some(stream);
        let mut events = Vec::new();
        for batch in batches {
            self.cursor = batch.cursor["offset"].clone();
            self.position = self.position.max(position(&self.cursor)?);
            if let Some((end, keep_alives)) = &mut self.quiet {
                *keep_alives = if batch.events.is_empty() {
                    *keep_alives + 1
                } else {
                    0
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

fn position(offset: &Value) -> anyhow::Result<Position> {
    match offset.as_str().and_then(|text| text.parse().ok()) {
        Some(Offset::At(position)) => Ok(position),
        Some(Offset::Bare(offset)) => Ok(Position {
            timeline: 1,
            offset,
        }),
        Some(Offset::Begin) => Ok(Position::start_of(1)),
        _ => anyhow::bail!("the server gave {offset} as an offset"),
    }
}
