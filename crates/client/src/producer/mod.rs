//! Publishes events in order and once each, in batches, through outages.

mod batching;
mod receipt;
mod sender;

use std::{sync::Arc, time::Duration};

use rioni_runtime::clock;
use serde::Serialize;
use serde_json::json;
use tokio::sync::{Semaphore, mpsc, oneshot};

use self::{
    batching::{Command, Queued},
    receipt::Unseen,
};
pub use self::{
    receipt::{Receipt, SendError},
    sender::{BatchSender, Rejection},
};
use crate::{BatchKind, EventTypeClient, metadata, trace};

/// What an event takes in the buffer beside its text.
const OVERHEAD_BYTES: usize = 256;

#[derive(Clone, Copy, Debug)]
pub struct ProducerOptions {
    pub batch_events: usize,
    pub batch_bytes: usize,
    /// How long a batch waits for more events.
    pub linger: Duration,
    /// While this much is unsent, `send` waits.
    pub buffer_bytes: u32,
    /// In an outage, a batch fails this long after its last event was buffered.
    pub retry_for: Duration,
}

impl Default for ProducerOptions {
    fn default() -> Self {
        Self {
            batch_events: 1000,
            batch_bytes: 1 << 20,
            linger: Duration::from_millis(5),
            buffer_bytes: 32 << 20,
            retry_for: Duration::from_secs(120),
        }
    }
}

/// Clones share one buffer and one order. Call [`Self::flush`] before the program ends.
#[derive(Clone)]
pub struct Producer {
    /// `room` bounds it.
    commands: mpsc::UnboundedSender<Command>,
    room: Arc<Semaphore>,
    buffer_bytes: u32,
    unseen: Arc<Unseen>,
}

impl EventTypeClient {
    /// Starts a task, so it needs a Tokio runtime.
    pub fn producer(&self) -> Producer {
        self.producer_with(ProducerOptions::default())
    }

    pub fn producer_with(&self, options: ProducerOptions) -> Producer {
        let (commands, queue) = mpsc::unbounded_channel();
        tokio::spawn(batching::run(self.clone(), options, queue));
        let buffer_bytes = options.buffer_bytes.max(1);
        Producer {
            commands,
            room: Arc::new(Semaphore::new(buffer_bytes as usize)),
            buffer_bytes,
            unseen: Arc::default(),
        }
    }
}

impl Producer {
    /// Buffers the event. Its receipt tells when it is stored; if that is dropped, [`Self::flush`] tells of a failure.
    ///
    /// `metadata` gets `eid`, `occurred_at` and the current trace context, unless it has them.
    pub async fn send(&self, event: &impl Serialize) -> Result<Receipt, SendError> {
        self.enqueue(BatchKind::Json, event, None).await
    }

    /// For a compacted type.
    pub async fn send_keyed(
        &self,
        key: &str,
        event: &impl Serialize,
    ) -> Result<Receipt, SendError> {
        self.enqueue(BatchKind::Json, event, Some(key)).await
    }

    /// Removes a key from a compacted type, in order with the events.
    pub async fn delete(&self, key: &str) -> Result<Receipt, SendError> {
        self.delete_with(key, &json!({})).await
    }

    /// For a compacted type that is partitioned by other fields than its key.
    pub async fn delete_with(
        &self,
        key: &str,
        fields: &impl Serialize,
    ) -> Result<Receipt, SendError> {
        self.enqueue(BatchKind::Tombstones, fields, Some(key)).await
    }

    /// Waits for all that was sent before. Fails if an event has failed whose receipt was dropped unread.
    pub async fn flush(&self) -> Result<(), SendError> {
        let (done, flushed) = oneshot::channel();
        let _ = self.commands.send(Command::Flush(done));
        flushed.await.map_err(|_| SendError::stopped())?;
        self.unseen.take()
    }

    async fn enqueue(
        &self,
        kind: BatchKind,
        event: &impl Serialize,
        key: Option<&str>,
    ) -> Result<Receipt, SendError> {
        let text = serde_json::to_string(event)
            .map_err(|error| SendError::Refused(format!("it has no JSON form: {error}")))?;
        let mut metadata = metadata::required(clock::now());
        metadata.extend(key.map(|key| ("partition_compaction_key", json!(key))));
        metadata.extend(trace::current().map(|context| ("span_ctx", context)));
        let added = metadata
            .iter()
            .map(|(name, value)| format!(r#""{name}":{value},"#).len());
        let body_bytes = text.len() + r#"["metadata":{},]"#.len() + added.sum::<usize>();
        let bytes = u32::try_from(body_bytes + OVERHEAD_BYTES).unwrap_or(u32::MAX);
        let room = self
            .room
            .clone()
            .acquire_many_owned(bytes.min(self.buffer_bytes));
        let room = room.await.map_err(|_| SendError::stopped())?;
        let (reply, receipt) = receipt::pair(self.unseen.clone());
        let queued = Queued {
            kind,
            text,
            body_bytes,
            metadata,
            reply,
            buffered_at: tokio::time::Instant::now(),
            _room: room,
        };
        (self.commands.send(Command::Send(queued))).map_err(|_| SendError::stopped())?;
        Ok(receipt)
    }
}
