//! A stream's way out: lines of JSON, handed to the connection at the pace it takes them.

use bytes::Bytes;
use serde::Serialize;
use tokio::sync::mpsc;

use super::fetch::Event;

pub struct Sink {
    lines: Vec<u8>,
    connection: mpsc::Sender<Bytes>,
}

/// The client has gone.
pub struct Disconnected;

impl Sink {
    /// Each item that the receiver gets is a number of whole lines.
    pub fn new() -> (Self, mpsc::Receiver<Bytes>) {
        let (connection, receiver) = mpsc::channel(1);
        (
            Self {
                lines: Vec::new(),
                connection,
            },
            receiver,
        )
    }

    /// Adds one batch. Without events it is a keep-alive, which has no `events` member.
    pub fn batch(&mut self, cursor: &impl Serialize, events: &[Event]) {
        let line = &mut self.lines;
        line.reserve(events.iter().map(|event| event.value.len() + 1).sum());
        line.extend_from_slice(b"{\"cursor\":");
        serde_json::to_writer(&mut *line, cursor).expect("a cursor is a map of strings");
        for (index, event) in events.iter().enumerate() {
            line.extend_from_slice(if index == 0 { b",\"events\":[" } else { b"," });
            line.extend_from_slice(&event.value);
        }
        line.extend_from_slice(if events.is_empty() { b"}\n" } else { b"]}\n" });
    }

    /// Waits while the client is slow. Dropping the future loses nothing.
    pub async fn flush(&mut self) -> Result<(), Disconnected> {
        if !self.lines.is_empty() {
            let slot = self.connection.reserve().await.map_err(|_| Disconnected)?;
            slot.send(std::mem::take(&mut self.lines).into());
        }
        Ok(())
    }

    pub async fn disconnected(&self) {
        self.connection.closed().await;
    }
}
