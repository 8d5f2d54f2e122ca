//! Reading a stream of batches, line by line.

use reqwest::Response;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{offset_number, within_deadline};

pub struct Stream {
    response: Response,
    buffer: Vec<u8>,
    /// Where the next line starts in `buffer`.
    start: usize,
}

#[derive(Debug)]
pub struct Batch {
    pub line: String,
    pub partition: u32,
    pub offset: i64,
    /// Each event's own text. Empty in a keep-alive.
    pub texts: Vec<String>,
}

/// One event, from a batch of its own.
#[derive(Clone, Debug, PartialEq)]
pub struct Delivered {
    pub partition: u32,
    pub offset: i64,
    pub text: String,
    pub event: Value,
}

impl Stream {
    pub(super) fn new(response: Response) -> Self {
        Self {
            response,
            buffer: Vec::new(),
            start: 0,
        }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.response
            .headers()
            .get(name)
            .map(|value| value.to_str().unwrap())
    }

    /// The body's next bytes, or `None` at its end. A broken connection fails the test.
    pub async fn next_bytes(&mut self) -> Option<bytes::Bytes> {
        let chunk = within_deadline("more of the stream", self.response.chunk()).await;
        chunk.expect("the stream ends cleanly")
    }

    /// The next batch or keep-alive, or `None` at a clean end.
    pub async fn try_next(&mut self) -> Option<Batch> {
        loop {
            let unread = &self.buffer[self.start..];
            if let Some(length) = memchr::memchr(b'\n', unread) {
                self.start += length + 1;
                return Some(Batch::parse(str::from_utf8(&unread[..length]).unwrap()));
            }
            self.buffer.drain(..self.start);
            self.start = 0;
            let Some(bytes) = self.next_bytes().await else {
                assert!(self.buffer.is_empty(), "the stream ended inside a line");
                return None;
            };
            self.buffer.extend_from_slice(&bytes);
        }
    }

    pub async fn next(&mut self) -> Batch {
        self.try_next().await.expect("the stream goes on")
    }

    /// The next batch that is not a keep-alive.
    pub async fn next_with_events(&mut self) -> Batch {
        within_deadline("events", async {
            loop {
                let batch = self.next().await;
                if !batch.texts.is_empty() {
                    return batch;
                }
            }
        })
        .await
    }

    /// The next event of a stream whose `batch_limit` is 1.
    pub async fn next_event(&mut self) -> Delivered {
        let batch = self.next_with_events().await;
        let [text] = <[String; 1]>::try_from(batch.texts).expect("one event in the batch");
        let event = serde_json::from_str(&text).unwrap();
        Delivered {
            partition: batch.partition,
            offset: batch.offset,
            text,
            event,
        }
    }

    /// Every batch up to the stream's end.
    pub async fn rest(mut self) -> Vec<Batch> {
        within_deadline("the stream to end", async {
            let mut batches = Vec::new();
            while let Some(batch) = self.try_next().await {
                batches.push(batch);
            }
            batches
        })
        .await
    }
}

impl Batch {
    pub fn parse(line: &str) -> Self {
        #[derive(Deserialize)]
        struct Line<'a> {
            cursor: Value,
            #[serde(borrow)]
            events: Option<Vec<&'a RawValue>>,
        }
        let Line { cursor, events } = serde_json::from_str(line)
            .unwrap_or_else(|error| panic!("not a batch ({error}): {line}"));
        assert!(
            events.as_ref().is_none_or(|events| !events.is_empty()),
            "empty events: {line}"
        );
        Self {
            line: line.to_owned(),
            partition: cursor["partition"].as_str().unwrap().parse().unwrap(),
            offset: offset_number(&cursor["offset"]),
            texts: events
                .iter()
                .flatten()
                .map(|event| event.get().to_owned())
                .collect(),
        }
    }

    /// The `n` of each event.
    pub fn numbers(&self) -> Vec<i64> {
        #[derive(Deserialize)]
        struct Numbered {
            n: i64,
        }
        let number = |text: &String| serde_json::from_str::<Numbered>(text).unwrap().n;
        self.texts.iter().map(number).collect()
    }
}

impl Delivered {
    pub fn number(&self) -> i64 {
        self.event["n"].as_i64().expect("the event has a number")
    }
}
