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
    pub fn batch(&mut self, cursor: &impl Serialize, events: &[Event], info: Option<&str>) {
        let line = &mut self.lines;
        line.reserve(events.iter().map(|event| event.value.len() + 1).sum());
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
        line.extend_from_slice(b"}\n");
    }

    pub fn has_unsent_lines(&self) -> bool {
        !self.lines.is_empty()
    }

    /// Waits while the client is slow. Dropping the future loses nothing.
    pub async fn flush(&mut self) -> Result<(), Disconnected> {
        if !self.lines.is_empty() {
            let slot = self.connection.reserve().await.map_err(|_| Disconnected)?;
            slot.send(std::mem::take(&mut self.lines).into());
        }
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
