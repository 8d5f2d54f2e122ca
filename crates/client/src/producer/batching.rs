//! A producer's task. It has one batch under way at a time, which keeps the order.

use std::{collections::VecDeque, time::Duration};

use reqwest::StatusCode;
use serde_json::Value;
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc, oneshot},
    time::{Instant, timeout_at},
};

use super::{BatchSender, ProducerOptions, Rejection, SendError, receipt::Reply};
use crate::{BatchKind, ClientError, EventTypeClient, Result, Retry, metadata};

/// Longer than a node takes to give up on its log.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(45);

pub enum Command {
    Send(Queued),
    Flush(oneshot::Sender<()>),
}

pub struct Queued {
    pub kind: BatchKind,
    pub text: String,
    /// The most that it adds to a request, with its metadata.
    pub body_bytes: usize,
    /// Added where the event lacks them, if its category has `metadata`.
    pub metadata: Vec<(&'static str, Value)>,
    pub reply: Reply,
    pub buffered_at: Instant,
    pub _room: OwnedSemaphorePermit,
}

struct Publisher {
    event_type: EventTypeClient,
    retry_for: Duration,
    has_metadata: Option<bool>,
    /// When the bus last gave a verdict. Time that a batch waits behind others counts only from then.
    answered_at: Instant,
}

/// Ends once every producer is dropped and all is sent.
pub async fn run(
    mut event_type: EventTypeClient,
    options: ProducerOptions,
    mut queue: mpsc::UnboundedReceiver<Command>,
) {
    event_type.client = event_type.client.with_timeout(REQUEST_TIMEOUT).with_gzip();
    let mut publisher = Publisher {
        event_type,
        retry_for: options.retry_for,
        has_metadata: None,
        answered_at: Instant::now(),
    };
    let mut next = queue.recv().await;
    while let Some(command) = next.take() {
        match command {
            Command::Flush(done) => _ = done.send(()),
            Command::Send(first) => {
                let batch;
                (batch, next) = gather(first, &mut queue, &options).await;
                publisher.publish(batch).await;
            }
        }
        if next.is_none() {
            next = queue.recv().await;
        }
    }
}

/// Also returns the command that did not fit.
async fn gather(
    first: Queued,
    queue: &mut mpsc::UnboundedReceiver<Command>,
    options: &ProducerOptions,
) -> (VecDeque<Queued>, Option<Command>) {
    let deadline = Instant::now() + options.linger;
    let (kind, mut bytes) = (first.kind, first.body_bytes);
    let mut batch = VecDeque::from([first]);
    while batch.len() < options.batch_events {
        match timeout_at(deadline, queue.recv()).await.ok().flatten() {
            Some(Command::Send(event))
                if event.kind == kind && bytes + event.body_bytes <= options.batch_bytes =>
            {
                bytes += event.body_bytes;
                batch.push_back(event);
            }
            other => return (batch, other),
        }
    }
    (batch, None)
}

impl Publisher {
    async fn publish(&mut self, mut batch: VecDeque<Queued>) {
        let name = self.event_type.name.clone();
        let fail = |events: &mut dyn ExactSizeIterator<Item = Queued>, error: SendError| {
            tracing::error!(event_type = name, events = events.len(), "{error}");
            events.for_each(|event| event.reply.give(Some(error.clone())));
        };
        let waited = self
            .answered_at
            .max(batch[batch.len() - 1].buffered_at)
            .elapsed();
        let left = self.retry_for.saturating_sub(waited);
        if left.is_zero() && waited > REQUEST_TIMEOUT {
            let cause = format!("the bus has been unavailable for {} s", waited.as_secs());
            return fail(&mut batch.into_iter(), SendError::NotStored(cause));
        }
        let mut retry = Retry::patient(left);
        match self.has_metadata(&mut retry).await {
            Ok(false) => {}
            Ok(true) => batch.iter_mut().for_each(|event| {
                if let Some(text) = metadata::add_missing(&event.text, &event.metadata) {
                    event.text = text;
                }
            }),
            Err(error) => {
                return fail(
                    &mut batch.into_iter(),
                    SendError::NotStored(error.to_string()),
                );
            }
        }
        let mut sender = BatchSender::new(&self.event_type, false, true, retry);
        sender.kind = batch[0].kind;
        let mut size = batch.len();
        while !batch.is_empty() {
            size = size.clamp(1, batch.len());
            let texts = Vec::from_iter(batch.range(..size).map(|event| event.text.as_str()));
            let outcome = sender.send(&texts).await;
            (batch.drain(..sender.settled)).for_each(|event| event.reply.give(None));
            if !outcome.as_ref().is_err_and(ClientError::is_transient) {
                self.answered_at = Instant::now();
            }
            match outcome {
                Ok(None) => size *= 2,
                Ok(Some(Rejection { cause, .. })) => {
                    fail(&mut batch.drain(..1), SendError::Refused(cause));
                    // Or a batch of invalid events would be sent whole for each of them.
                    size /= 2;
                }
                Err(error) => {
                    let is_unknown =
                        sender.in_doubt > 0 || error.status() == Some(StatusCode::GONE);
                    let error = match is_unknown {
                        true => SendError::Unknown(error.to_string()),
                        false => SendError::NotStored(error.to_string()),
                    };
                    fail(&mut batch.drain(..), error);
                }
            }
        }
    }

    async fn has_metadata(&mut self, retry: &mut Retry) -> Result<bool> {
        loop {
            if let Some(known) = self.has_metadata {
                return Ok(known);
            }
            match self.event_type.get().await {
                Ok(found) => self.has_metadata = Some(found.category() != Some("undefined")),
                Err(error) => retry.after(error).await?,
            }
        }
    }
}
