//! A stream's way out: lines of JSON or Server-Sent Events, handed to the connection at the pace it takes them.

use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::{
    fetch::Event,
    memory::{Held, Memory},
    sse,
};
use crate::{model::subscription::SubscriptionCursor, schema::avro};

/// What a stream may buffer while the node's memory for streams is short.
const FRUGAL_BUFFER_BYTES: usize = 64 * 1024;
/// More than a connection ever takes at once.
const MAX_CHUNKS: u32 = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Framing {
    Lines,
    ServerSentEvents,
    /// Only for subscriptions.
    Avro,
}

pub struct Sink {
    framing: Framing,
    /// For the next Server-Sent Event.
    id: Option<String>,
    lines: Vec<u8>,
    connection: mpsc::Sender<Bytes>,
    /// One permit is out for each chunk that the connection has yet to write.
    chunks: Arc<Semaphore>,
    held_lines: Held,
    held_events: Held,
}

/// Lines on their way, which count until the connection has written them.
struct Chunk {
    lines: Vec<u8>,
    _held: Held,
    _permit: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Chunk {
    fn as_ref(&self) -> &[u8] {
        &self.lines
    }
}

/// The client has gone.
pub struct Disconnected;

impl Sink {
    /// Each item that the receiver gets is a number of whole lines.
    pub fn new(memory: &Memory, framing: Framing) -> (Self, mpsc::Receiver<Bytes>) {
        let (connection, receiver) = mpsc::channel(1);
        (
            Self {
                framing,
                id: None,
                lines: Vec::new(),
                connection,
                chunks: Arc::new(Semaphore::new(MAX_CHUNKS as usize)),
                held_lines: memory.hold(0),
                held_events: memory.hold(0),
            },
            receiver,
        )
    }

    /// Adds one batch. Without events it is a keep-alive, which has no `events` member.
    pub fn batch(&mut self, cursor: &impl Serialize, events: &[Event], info: Option<&str>) {
        let line = &mut self.lines;
        line.reserve(events.iter().map(|event| event.value.len() + 1).sum());
        if self.framing == Framing::ServerSentEvents {
            let name = events.is_empty().then_some(sse::KEEP_ALIVE);
            sse::begin(line, name, self.id.take().as_deref());
        }
        let start = line.len();
        line.extend_from_slice(b"{\"cursor\":");
        write_json(line, cursor);
        for (index, event) in events.iter().enumerate() {
            line.extend_from_slice(if index == 0 { b",\"events\":[" } else { b"," });
            line.extend_from_slice(&event.value);
        }
        if !events.is_empty() {
            line.push(b']');
        }
        if let Some(text) = info {
            line.extend_from_slice(b",\"info\":");
            write_json(line, &serde_json::json!({"debug": text}));
        }
        line.push(b'}');
        match self.framing {
            Framing::Lines | Framing::Avro => line.push(b'\n'),
            Framing::ServerSentEvents => {
                sse::make_one_line(&mut line[start..]);
                line.extend_from_slice(sse::END);
            }
        }
        self.held_lines.set(line.len());
    }

    pub fn subscription_batch(
        &mut self,
        cursor: &SubscriptionCursor,
        events: &[Event],
        info: Option<&str>,
    ) {
        if self.framing != Framing::Avro {
            return self.batch(cursor, events, info);
        }
        let SubscriptionCursor {
            cursor,
            cursor_token,
        } = cursor;
        let cursor = [
            &*cursor.partition,
            &cursor.offset,
            cursor.event_type.as_str(),
            cursor_token,
        ];
        let events = events.iter().map(|event| &event.value[..]);
        avro::write_consumption(cursor, info, events, &mut self.lines);
        self.held_lines.set(self.lines.len());
    }

    /// Gives the next batch an id. Without one, the client keeps the last.
    pub fn identify_next(&mut self, id: String) {
        self.id = Some(id);
    }

    pub fn unsent_bytes(&self) -> usize {
        self.lines.len()
    }

    /// Counts the events that the stream holds for batches to come.
    pub fn note_buffered(&mut self, bytes: usize) {
        self.held_events.set(bytes);
    }

    pub fn is_memory_short(&self) -> bool {
        self.held_lines.memory.is_short()
    }

    /// How much of its usual buffer the stream may use now.
    pub fn buffer_bytes(&self, usual: usize) -> usize {
        if self.is_memory_short() {
            usual.min(FRUGAL_BUFFER_BYTES)
        } else {
            usual
        }
    }

    pub fn has_unsent_lines(&self) -> bool {
        !self.lines.is_empty()
    }

    /// Waits while the client is slow. Dropping the future loses nothing.
    pub async fn flush(&mut self) -> Result<(), Disconnected> {
        if self.lines.is_empty() {
            return Ok(());
        }
        if self.is_memory_short() {
            // One chunk at a time, which holds back only those who do not read.
            drop(self.chunks.acquire_many(MAX_CHUNKS).await);
        }
        let permit = self.chunks.clone().acquire_owned().await;
        let permit = permit.map_err(|_| Disconnected)?;
        let slot = self.connection.reserve().await.map_err(|_| Disconnected)?;
        let nothing = self.held_lines.memory.hold(0);
        slot.send(Bytes::from_owner(Chunk {
            lines: std::mem::take(&mut self.lines),
            _held: std::mem::replace(&mut self.held_lines, nothing),
            _permit: permit,
        }));
        Ok(())
    }

    /// Resolves once the lines are sent or, if there are none, only when the client goes.
    pub async fn progress(&mut self) -> Result<(), Disconnected> {
        if self.has_unsent_lines() {
            return self.flush().await;
        }
        self.disconnected().await;
        Err(Disconnected)
    }

    pub async fn disconnected(&self) {
        self.connection.closed().await;
    }
}

fn write_json(line: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(line, value).expect("only maps of strings are written");
}
