//! Hands a subscription's events to a handler, one at a time and in order within each partition.

mod commits;
mod lanes;
mod session;

use std::time::Duration;

use opentelemetry::context::FutureExt;
use reqwest::StatusCode;
use rioni_api::{FlowParameters, StreamParameters, Until};
use serde::de::DeserializeOwned;
use serde_json::{Value, value::RawValue};
use tokio::{
    sync::OnceCell,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use self::session::{SILENCE, Session};
use crate::{
    Batches, Client, ClientError, Handled, HandlerError, Message, NewSubscription, Result, Retry,
    SubscriptionClient,
    handler::{metadata_of, parse},
    stopping, trace,
};

const KEEP_ALIVE_SECONDS: i32 = 5;
/// After a broken connection, the running handler has this long before its partition goes to another.
const GRACE_SECONDS: i32 = 5;
/// So that a stream which ends at once, again and again, does not become a busy loop.
const RECONNECT_PAUSE: Duration = Duration::from_millis(100);
const FIRST_HANDLER_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_HANDLER_PAUSE: Duration = Duration::from_secs(30);

/// Change its fields before [`Self::run`].
pub struct Consumer {
    pub subscription: SubscriptionClient,
    /// After so many failures an event is parked. By default it is tried for ever, which keeps the order.
    pub max_attempts: Option<u32>,
    /// `run` returns once the subscription is committed this far.
    pub until: Option<Until>,
    pub max_uncommitted_events: u16,
    /// How long a consumer that is frozen or cut off keeps its partitions. Heartbeats cover a slow handler.
    pub commit_timeout_seconds: u16,
    /// Cancelling it makes `run` finish its event, commit, free its partitions and return.
    pub stop: CancellationToken,
    /// Whether SIGTERM and SIGINT cancel `stop`. Tokio keeps catching them after `run` has returned.
    pub stops_on_signals: bool,
}

impl Client {
    /// Creates the subscription or finds it. No event that is published after this returns is missed.
    pub async fn consumer(&self, wanted: NewSubscription) -> Result<Consumer> {
        Ok(self.subscribe_patiently(&wanted).await?.consumer())
    }
}

impl SubscriptionClient {
    pub fn consumer(&self) -> Consumer {
        Consumer {
            subscription: self.clone(),
            max_attempts: None,
            until: None,
            max_uncommitted_events: 100,
            commit_timeout_seconds: 30,
            stop: CancellationToken::new(),
            stops_on_signals: true,
        }
    }
}

impl Consumer {
    /// Goes on through outages and rebalances. It fails only if the stream is refused for good.
    pub async fn run<T, F>(self, handler: impl FnMut(Message<T>) -> F) -> Result<()>
    where
        T: DeserializeOwned,
        F: Future<Output = Handled>,
    {
        self.follow(false, |event, _| parse(event), handler).await
    }

    /// For a compacted type. The event is `None` for a deleted [`Message::compaction_key`].
    pub async fn run_with_tombstones<T, F>(
        self,
        handler: impl FnMut(Message<Option<T>>) -> F,
    ) -> Result<()>
    where
        T: DeserializeOwned,
        F: Future<Output = Handled>,
    {
        let read = |event: &RawValue, metadata: &Value| match metadata["is_tombstone"] == true {
            true => Ok(None),
            false => parse(event).map(Some),
        };
        self.follow(true, read, handler).await
    }

    async fn follow<T, F: Future<Output = Handled>>(
        self,
        tombstones: bool,
        read: fn(&RawValue, &Value) -> Result<T, HandlerError>,
        mut handler: impl FnMut(Message<T>) -> F,
    ) -> Result<()> {
        let signals = self
            .stops_on_signals
            .then(|| stopping::on_signals(self.stop.clone()));
        let _signals = signals.transpose()?;
        while let Some(stream) = self.open(tombstones).await? {
            let mut session = Session::start(&self, stream);
            let handled = self.handle_all(&mut session, read, &mut handler).await;
            let is_at_end = session.leave().await;
            handled?;
            if is_at_end {
                break;
            }
            self.stop.run_until_cancelled(sleep(RECONNECT_PAUSE)).await;
        }
        Ok(())
    }

    /// `None` once it is to stop.
    async fn open(&self, tombstones: bool) -> Result<Option<Batches>> {
        let parameters = StreamParameters {
            // So that each event has a cursor of its own.
            batch_limit: Some(1),
            batch_flush_timeout: Some(KEEP_ALIVE_SECONDS),
            tombstones: tombstones.then_some(true),
            until: self.until,
            ..Default::default()
        };
        let flow = FlowParameters {
            max_uncommitted_events: Some(self.max_uncommitted_events.into()),
            commit_timeout: Some(self.commit_timeout_seconds.into()),
            grace_seconds: Some(GRACE_SECONDS),
            batch_timespan: None,
        };
        // It downloads the API document, so a consumer that waits for a slot does it only once.
        let supported = OnceCell::new();
        let open = async || {
            let check = || self.subscription.client.require_parameters(parameters);
            supported.get_or_try_init(check).await?;
            self.subscription.stream(parameters, flow).await
        };
        let (mut retry, mut has_waited) = (Retry::patient(Duration::MAX), false);
        while !self.stop.is_cancelled() {
            let error = match self
                .stop
                .run_until_cancelled(timeout(SILENCE, open()))
                .await
            {
                None => break,
                Some(Ok(Ok(stream))) => return Ok(Some(stream)),
                Some(Ok(Err(error))) => error,
                Some(Err(_)) => ClientError::Broken("the server does not answer".to_owned()),
            };
            let pause = async {
                if error.status() != Some(StatusCode::CONFLICT) {
                    return retry.after(error).await;
                }
                if self
                    .subscription
                    .get()
                    .await
                    .is_ok_and(|it| it.delivery_mode().is_some())
                {
                    return Err(error);
                }
                if !std::mem::replace(&mut has_waited, true) {
                    tracing::info!(subscription = self.subscription.id, "waiting: {error}");
                }
                sleep(Duration::from_millis(fastrand::u64(250..750))).await;
                Ok(())
            };
            self.stop.run_until_cancelled(pause).await.transpose()?;
        }
        Ok(None)
    }

    async fn handle_all<T, F: Future<Output = Handled>>(
        &self,
        session: &mut Session,
        read: fn(&RawValue, &Value) -> Result<T, HandlerError>,
        handler: &mut impl FnMut(Message<T>) -> F,
    ) -> Result<()> {
        while let Some(mut pending) = session.next().await {
            let metadata = metadata_of(&pending.event);
            let outcome = match read(&pending.event, &metadata) {
                Err(misfit) => Err(misfit),
                Ok(event) => {
                    let context = trace::of_event(&metadata);
                    let message = Message {
                        event,
                        metadata,
                        cursor: pending.cursor.clone(),
                        attempt: pending.attempt,
                    };
                    async { handler(message).await }.with_context(context).await
                }
            };
            let attempt = pending.attempt;
            match outcome {
                Ok(()) => session.finish(pending.cursor),
                Err(HandlerError::Reject(reason)) => {
                    session.reject(pending.cursor, &reason).await?
                }
                Err(HandlerError::Defer(time)) => session.put_off(pending, time),
                Err(HandlerError::Failed(error)) => {
                    tracing::warn!(cursor = %pending.cursor, attempt, "the handler failed: {error}");
                    if self.max_attempts.is_some_and(|most| attempt >= most) {
                        let reason = format!("It failed {attempt} times: {error}");
                        session.reject(pending.cursor, &reason).await?;
                    } else {
                        let pause =
                            FIRST_HANDLER_PAUSE.saturating_mul(2_u32.saturating_pow(attempt - 1));
                        pending.attempt = attempt.saturating_add(1);
                        session.put_off(pending, pause.min(LONGEST_HANDLER_PAUSE));
                    }
                }
            }
        }
        Ok(())
    }
}
