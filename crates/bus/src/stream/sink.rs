//! A stream's way out: lines of JSON or Server-Sent Events, handed to the connection at the pace it takes them.

use std::sync::Arc;

use bytes::Bytes;
use rioni_model::subscription::{SubscriptionCursor, ending::Ending};
use rioni_payload::{PayloadFormat, Text, schema::avro};
use serde::Serialize;
use tokio::sync::{Semaphore, mpsc};

use super::{
    fetch::Event,
    memory::{Held, MemoryAccount},
    runs::{Run, runs},
    sse,
};
use crate::admin::StreamUsage;

/// What a stream may buffer while the node's memory for streams is short.
const FRUGAL_BUFFER_BYTES: usize = 64 * 1024;
/// More than a connection ever takes at once.
const MAX_CHUNKS: u32 = 1024;
const USUAL_CURSOR_BYTES: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Framing {
    /// One batch after another. In JSON each is a line; only subscriptions offer other formats.
    Batches(PayloadFormat),
    ServerSentEvents,
}

impl Framing {
    pub fn payload(self) -> PayloadFormat {
        match self {
            Self::Batches(format) => format,
            Self::ServerSentEvents => PayloadFormat::Json,
        }
    }
}

pub struct Sink {
    framing: Framing,
    /// For the next Server-Sent Event.
    id: Option<String>,
    /// For the next line's `info`.
    ending: Option<Ending>,
    lines: Vec<u8>,
    gaps: Vec<Gap>,
    connection: mpsc::Sender<OutgoingChunk>,
    /// One permit is out for each chunk that the connection has yet to write.
    chunks: Arc<Semaphore>,
    account: MemoryAccount,
    held_lines: Held,
    pub(crate) usage: Option<Box<StreamUsage>>,
}

/// A place in the lines for a text that is not copied there: it is large, or made only as the connection takes it.
struct Gap {
    at: usize,
    text: Text,
    held: Option<Arc<Held>>,
}

/// A number of whole lines on their way.
pub struct OutgoingChunk {
    lines: Bytes,
    gaps: Vec<Gap>,
    account: MemoryAccount,
}

/// Bytes that count until the connection has written them.
struct Guarded<Content, Guard> {
    content: Content,
    _guard: Guard,
}

impl<Content: AsRef<[u8]>, Guard> AsRef<[u8]> for Guarded<Content, Guard> {
    fn as_ref(&self) -> &[u8] {
        self.content.as_ref()
    }
}

fn guarded(content: impl AsRef<[u8]> + Send + 'static, guard: impl Send + 'static) -> Bytes {
    Bytes::from_owner(Guarded {
        content,
        _guard: guard,
    })
}

impl OutgoingChunk {
    pub fn into_pieces(self) -> impl Iterator<Item = Bytes> + Send {
        let Self { lines, account, .. } = self;
        let rest = lines.slice(self.gaps.last().map_or(0, |gap| gap.at)..);
        let mut from = 0;
        let filled = self
            .gaps
            .into_iter()
            .flat_map(move |Gap { at, text, held }| {
                let before = lines.slice(std::mem::replace(&mut from, at)..at);
                let account = account.clone();
                // The fetch has paid for a text that exists already.
                let is_made = matches!(text, Text::Deferred(_));
                let made = text.pieces().map(move |piece| {
                    let guard = (is_made.then(|| account.hold(piece.len())), held.clone());
                    guarded(piece, guard)
                });
                std::iter::once(before).chain(made)
            });
        filled.chain([rest]).filter(|piece| !piece.is_empty())
    }
}

/// The client has gone.
pub struct Disconnected;

impl Sink {
    pub fn new(account: MemoryAccount, framing: Framing) -> (Self, mpsc::Receiver<OutgoingChunk>) {
        let (connection, receiver) = mpsc::channel(1);
        let sink = Self {
            framing,
            id: None,
            ending: None,
            lines: Vec::new(),
            connection,
            chunks: Arc::new(Semaphore::new(MAX_CHUNKS as usize)),
            gaps: Vec::new(),
            held_lines: account.hold(0),
            usage: None,
            account,
        };
        (sink, receiver)
    }

    /// Adds one batch. Without events it is a keep-alive, which has no `events` member.
    pub fn batch(
        &mut self,
        event_type: &str,
        cursor: &impl Serialize,
        events: &[Event],
        info: Option<&str>,
    ) {
        self.count(event_type, events);
        let line = &mut self.lines;
        let copied_bytes = |run: Run| match run {
            Run::One(event) => event.value.outline().len() + 1,
            Run::Joined(..) => 0,
        };
        line.reserve(USUAL_CURSOR_BYTES + runs(events).map(copied_bytes).sum::<usize>());
        if self.framing == Framing::ServerSentEvents {
            let name = events.is_empty().then_some(sse::KEEP_ALIVE);
            sse::begin(line, name, self.id.take().as_deref());
        }
        let start = line.len();
        line.extend_from_slice(b"{\"cursor\":");
        write_json(line, cursor);
        for (index, run) in runs(events).enumerate() {
            line.extend_from_slice(if index == 0 { b",\"events\":[" } else { b"," });
            let (event, text) = match run {
                Run::One(Event {
                    value: Text::Whole(text),
                    ..
                }) => {
                    line.extend_from_slice(text);
                    continue;
                }
                Run::One(deferred) => (deferred, deferred.value.clone()),
                Run::Joined(first, block) if index == 0 => (first, Text::Whole(block.slice(1..))),
                // With the block's own comma, no tiny piece stands between two blocks.
                Run::Joined(first, block) => {
                    line.pop();
                    (first, Text::Whole(block.clone()))
                }
            };
            self.gaps.push(Gap {
                at: line.len(),
                text,
                held: event.held.clone(),
            });
        }
        if !events.is_empty() {
            line.push(b']');
        }
        if let Some(text) = info {
            line.extend_from_slice(b",\"info\":");
            let mut info = serde_json::json!({"debug": text});
            if let Some(ending) = self.ending.take() {
                info["ending"] = ending.to_string().into();
            }
            write_json(line, &info);
        }
        line.push(b'}');
        match self.framing {
            Framing::Batches(_) => line.push(b'\n'),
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
        match self.framing.payload() {
            PayloadFormat::Json => self.batch(&cursor.cursor.event_type, cursor, events, info),
            PayloadFormat::Avro => {
                self.count(&cursor.cursor.event_type, events);
                let events = events.iter().map(|event| &event.value.outline()[..]);
                avro::write_consumption(cursor, info, events, &mut self.lines);
                self.held_lines.set(self.lines.len());
            }
        }
    }

    fn count(&mut self, event_type: &str, events: &[Event]) {
        if let Some(usage) = &mut self.usage {
            usage.add(
                event_type,
                events.len(),
                events.iter().map(|event| event.value.len()).sum(),
            );
        }
    }

    /// Gives the next batch an id. Without one, the client keeps the last.
    pub fn identify_next(&mut self, id: String) {
        self.id = Some(id);
    }

    /// Makes the next line the closing one. Returns the text for its `info`.
    pub fn end_with(&mut self, ending: Ending) -> &'static str {
        self.ending = Some(ending);
        ending.explanation()
    }

    pub fn unsent_bytes(&self) -> usize {
        self.lines.len()
            + self
                .gaps
                .iter()
                .map(|gap| gap.text.outline().len())
                .sum::<usize>()
    }

    pub fn account(&self) -> &MemoryAccount {
        &self.account
    }

    /// How much of its usual buffer the stream may use now.
    pub fn buffer_bytes(&self, usual: usize) -> usize {
        if self.account.is_memory_short() {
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
        if self.account.is_memory_short() {
            // One chunk at a time, which holds back only those who do not read.
            drop(self.chunks.acquire_many(MAX_CHUNKS).await);
        }
        let permit = self.chunks.clone().acquire_owned().await;
        let permit = permit.map_err(|_| Disconnected)?;
        let slot = self.connection.reserve().await.map_err(|_| Disconnected)?;
        let held = std::mem::replace(&mut self.held_lines, self.account.hold(0));
        slot.send(OutgoingChunk {
            lines: guarded(std::mem::take(&mut self.lines), (held, permit)),
            gaps: std::mem::take(&mut self.gaps),
            account: self.account.clone(),
        });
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
