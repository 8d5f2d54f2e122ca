//! Hands a queue's events to a handler, several at a time, and keeps their leases.

use std::{collections::HashMap, sync::Arc, time::Duration};

use opentelemetry::context::FutureExt;
use rioni_api::{Ack, AckAction, ReceiveRequest};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::{
    sync::mpsc,
    task::JoinSet,
    time::{MissedTickBehavior, interval, timeout},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    Client, ClientError, Handled, HandlerError, Lease, Message, NewSubscription, Result, Retry,
    SubscriptionClient,
    handler::{metadata_of, parse},
    stopping, trace,
};

/// Short, since a worker that stops must wait for it: a request that is dropped may have leased events.
const POLL_SECONDS: u32 = 2;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
const LEAVING_TIMEOUT: Duration = Duration::from_secs(8);
const MAX_ITEMS: usize = 1000;
const LONGEST_BACKOFF_SECONDS: u32 = 300;

/// Change its fields before [`Self::run`].
pub struct Worker {
    pub queue: SubscriptionClient,
    /// The most handlers that run at once. No event is leased until one is free.
    pub concurrency: usize,
    /// How long the events of a worker that has died stay leased. Renewals cover a slow handler.
    pub lease_seconds: u32,
    /// Cancelling it makes `run` finish the running handlers and return.
    pub stop: CancellationToken,
    /// Whether SIGTERM and SIGINT cancel `stop`. Tokio keeps catching them after `run` has returned.
    pub stops_on_signals: bool,
}

impl Client {
    /// Creates the queue or finds it. `delivery` may have its settings.
    pub async fn worker(&self, mut wanted: NewSubscription) -> Result<Worker> {
        let delivery = wanted.delivery.get_or_insert_with(|| json!({}));
        if let Some(settings) = delivery.as_object_mut() {
            settings.entry("mode").or_insert("queue".into());
        }
        Ok(self.subscribe_patiently(&wanted).await?.worker())
    }
}

impl SubscriptionClient {
    pub fn worker(&self) -> Worker {
        Worker {
            queue: self.clone(),
            concurrency: 10,
            lease_seconds: 30,
            stop: CancellationToken::new(),
            stops_on_signals: true,
        }
    }
}

impl Worker {
    /// Each event is handled in a task of its own. It fails only if the queue is refused for good.
    pub async fn run<T, F>(
        mut self,
        handler: impl Fn(Message<T>) -> F + Send + Sync + 'static,
    ) -> Result<()>
    where
        T: DeserializeOwned + Send + 'static,
        F: Future<Output = Handled> + Send + 'static,
    {
        if self.concurrency == 0 || self.lease_seconds == 0 {
            let rule = "a worker's concurrency and lease_seconds must be at least 1";
            return Err(ClientError::Misconfigured(rule.to_owned()));
        }
        // A failure stops this worker alone, though the token may be shared.
        let signals = self
            .stops_on_signals
            .then(|| stopping::on_signals(self.stop.clone()));
        let _signals = signals.transpose()?;
        self.stop = self.stop.child_token();
        self.queue.client = self.queue.client.with_timeout(REQUEST_TIMEOUT);
        let Some(definition) = self.insist(|| self.queue.get()).await? else {
            return Ok(());
        };
        let has_backoff = !definition.json["delivery"]["min_backoff_ms"].is_null();

        let (acks, unsent) = mpsc::unbounded_channel();
        let lease = Duration::from_secs(self.lease_seconds.into());
        let sender =
            AbortOnDropHandle::new(tokio::spawn(send_acks(self.queue.clone(), unsent, lease)));
        let mut renewals = interval(lease / 3);
        renewals.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let handler = Arc::new(handler);
        let (mut running, mut held) = (JoinSet::new(), HashMap::new());
        let (mut receiving, mut outcome) = (None, Ok(()));
        loop {
            let free = self.concurrency - running.len();
            if receiving.is_none() && free > 0 && !self.stop.is_cancelled() {
                receiving = Some(Box::pin(self.receive(free)));
            }
            if receiving.is_none() && running.is_empty() {
                break;
            }
            let settled: Vec<Ack> = tokio::select! {
                Some(leases) = async { Some(receiving.as_mut()?.await) } => {
                    receiving = None;
                    let leases = leases.unwrap_or_else(|error| {
                        outcome = Err(error);
                        self.stop.cancel();
                        Vec::new()
                    });
                    if self.stop.is_cancelled() {
                        let give_back = |it: Lease| ack(it.receipt, AckAction::Defer, Some(0), None);
                        leases.into_iter().map(give_back).collect()
                    } else {
                        for lease in leases {
                            let entry = (lease.receipt.clone(), lease.attempt);
                            held.insert(running.spawn(handle(lease, handler.clone())).id(), entry);
                        }
                        Vec::new()
                    }
                }
                Some(ended) = running.join_next_with_id() => {
                    let (task, handled) = ended.unwrap_or_else(|panic| (panic.id(), Err(panic.into())));
                    let settle = |(receipt, attempt)| verdict(receipt, attempt, handled, has_backoff);
                    held.remove(&task).map(settle).into_iter().collect()
                }
                _ = renewals.tick() => {
                    let seconds = Some(self.lease_seconds);
                    let renew = |(receipt, _): &(String, u32)| ack(receipt.clone(), AckAction::Renew, seconds, None);
                    held.values().map(renew).collect()
                }
            };
            settled.into_iter().for_each(|item| _ = acks.send(item));
        }
        drop(acks);
        if timeout(LEAVING_TIMEOUT, sender).await.is_err() {
            tracing::warn!("events that are done were not acknowledged, and come again");
        }
        outcome
    }

    async fn receive(&self, most: usize) -> Result<Vec<Lease>> {
        let request = || ReceiveRequest {
            max_events: Some(most.min(MAX_ITEMS) as u32),
            wait_seconds: Some(POLL_SECONDS),
            lease_seconds: Some(self.lease_seconds),
            event_format: None,
        };
        let leases = self.insist(|| self.queue.receive(request())).await?;
        Ok(leases.unwrap_or_default())
    }

    /// Tries again through an outage. `None` if the worker is stopped meanwhile.
    async fn insist<T, F: Future<Output = Result<T>>>(
        &self,
        call: impl Fn() -> F,
    ) -> Result<Option<T>> {
        let mut retry = Retry::patient(Duration::MAX);
        loop {
            let error = match call().await {
                Ok(reply) => return Ok(Some(reply)),
                Err(error) => error,
            };
            if self
                .stop
                .run_until_cancelled(retry.after(error))
                .await
                .transpose()?
                .is_none()
            {
                return Ok(None);
            }
        }
    }
}

async fn handle<T: DeserializeOwned, F: Future<Output = Handled>>(
    lease: Lease,
    handler: Arc<impl Fn(Message<T>) -> F>,
) -> Handled {
    let metadata = metadata_of(&lease.event);
    let context = trace::of_event(&metadata);
    let message = Message {
        event: parse(&lease.event)?,
        metadata,
        cursor: lease.cursor,
        attempt: lease.attempt,
    };
    async { handler(message).await }.with_context(context).await
}

fn verdict(receipt: String, attempt: u32, handled: Handled, has_backoff: bool) -> Ack {
    match handled {
        Ok(()) => ack(receipt, AckAction::Accept, None, None),
        Err(HandlerError::Reject(reason)) => {
            tracing::warn!(reason, "an event is rejected");
            ack(receipt, AckAction::Reject, None, Some(reason))
        }
        Err(HandlerError::Defer(time)) => {
            let seconds = time.as_secs_f64().ceil() as u32;
            ack(receipt, AckAction::Defer, Some(seconds), None)
        }
        Err(HandlerError::Failed(error)) => {
            tracing::warn!(attempt, "the handler failed: {error}");
            let backoff = 2_u32.saturating_pow(attempt.saturating_sub(1));
            let seconds = (!has_backoff).then_some(backoff.min(LONGEST_BACKOFF_SECONDS));
            ack(
                receipt,
                AckAction::Release,
                seconds,
                Some(error.to_string()),
            )
        }
    }
}

fn ack(receipt: String, action: AckAction, seconds: Option<u32>, reason: Option<String>) -> Ack {
    const YEAR_SECONDS: u32 = 365 * 86_400;
    // The server would refuse a whole request for one item, and keeps no more of a reason.
    Ack {
        receipt,
        action,
        seconds: seconds.map(|seconds| seconds.min(YEAR_SECONDS)),
        reason: reason.map(|text| text.chars().take(crate::MAX_REASON_CHARS).collect()),
    }
}

/// Gives a request up once its leases have surely run out.
async fn send_acks(
    queue: SubscriptionClient,
    mut unsent: mpsc::UnboundedReceiver<Ack>,
    lease: Duration,
) {
    let mut items = Vec::new();
    while unsent.recv_many(&mut items, MAX_ITEMS).await > 0 {
        let mut retry = Retry::patient(lease.max(LEAVING_TIMEOUT));
        loop {
            match queue.acknowledge(items.clone()).await {
                Ok(results) => {
                    for (item, result) in items.iter().zip(results).filter(|(_, it)| it != "done") {
                        tracing::warn!(action = %item.action, result, "an acknowledgement had no effect");
                    }
                    break;
                }
                Err(error) => {
                    if let Err(error) = retry.after(error).await {
                        tracing::error!(events = items.len(), "cannot acknowledge: {error}");
                        break;
                    }
                }
            }
        }
        items.clear();
    }
}
