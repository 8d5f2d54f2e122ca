//! A webhook's worker: it leases open events, posts them, and settles them by the reply.

use std::{sync::Arc, time::Duration};

use rioni_model::{
    id::SubscriptionId,
    rights::Rights,
    subscription::{
        Subscription,
        delivery::{Ordering, Webhook},
        event_copy::BATCH_BYTES,
        window::{Entry, Packing, Receipt, Verdict},
    },
};
use rioni_payload::schema::avro::Rendering;
use rioni_runtime::{blocking::off_thread_if_large, clock};
use rioni_store::{DeliveryState, StoredFailure};
use tokio::{
    sync::OwnedSemaphorePermit,
    task::JoinSet,
    time::{Instant, sleep_until, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::{Webhooks, message, secrets_of, throttle::Throttle};
use crate::{
    subscription::{
        Result,
        budget::Reservation,
        open_events::{Leased, QueueTx},
        wakeups::WakeReason,
    },
    webhook::{DeliveryError, Secrets},
};

/// A request's first event may be larger.
const MAX_BODY_BYTES: usize = 1 << 20;
/// A long JSON form takes little memory, but counts for up to this much, so that few are made at once.
const MAX_COUNTED_BYTES: usize = 8 << 20;
/// A lease outlasts its request by this much, which is the time to record the reply.
const LEASE_MARGIN: Duration = Duration::from_secs(5);
/// How old the store's time may be when a transaction has begun. After a longer silence, Postgres ends it.
const MAX_CLOCK_AGE: Duration = Duration::from_secs(3);
const STORE_PAUSE: Duration = Duration::from_secs(1);
/// When the node stops, requests that take longer are cut off, and sent again when their leases run out.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Pusher {
    target: Arc<Target>,
    throttle: Throttle,
    requests: JoinSet<Attempt>,
    /// Replies that are not yet recorded in the store.
    verdicts: Vec<(Receipt, Verdict)>,
    last_failure: Option<StoredFailure>,
    is_gone: bool,
    /// The node's sockets ran out, so it queues for the next one.
    lacks_socket: bool,
    next_socket: Option<OwnedSemaphorePermit>,
    /// The memory that a batch is waiting for.
    wanted_bytes: Option<usize>,
    next_reservation: Option<Reservation>,
}

struct Target {
    webhooks: Arc<Webhooks>,
    id: SubscriptionId,
    webhook: Webhook,
    rendering: Rendering,
    secrets: Secrets,
    rights: Rights,
}

struct Attempt {
    receipts: Vec<Receipt>,
    first: Entry,
    outcome: Result<(), DeliveryError>,
}

impl Pusher {
    pub fn new(
        webhooks: Arc<Webhooks>,
        subscription: &Subscription,
        webhook: Webhook,
        state: &DeliveryState,
        rights: Rights,
    ) -> Result<Self> {
        Ok(Self {
            throttle: Throttle::new(webhook.max_requests_per_second, Instant::now()),
            target: Arc::new(Target {
                webhooks,
                id: subscription.id,
                webhook,
                rendering: Rendering::asked(subscription.logical_types),
                secrets: secrets_of(state)?,
                rights,
            }),
            requests: JoinSet::new(),
            verdicts: Vec::new(),
            last_failure: None,
            is_gone: false,
            lacks_socket: false,
            next_socket: None,
            wanted_bytes: None,
            next_reservation: None,
        })
    }

    pub async fn run(mut self, stop: &CancellationToken) {
        let target = self.target.clone();
        // The stream that fills the window is on this node, so no wake-up is lost and no poll is needed.
        let mut work = target.webhooks.wakeups.listen(target.id, WakeReason::Work);
        let sockets = &target.webhooks.settings.client.sockets;
        let budget = &target.webhooks.bodies;
        while !stop.is_cancelled() {
            work.forget();
            let wake_at = self.step(stop).await.unwrap_or_else(|error| {
                tracing::warn!(%error, subscription = %target.id, "a webhook waits for the store");
                Some(Instant::now() + STORE_PAUSE)
            });
            tokio::select! {
                () = stop.cancelled() => {}
                Some(ended) = self.requests.join_next() => ended.into_iter().for_each(|attempt| self.note(attempt)),
                () = work.woken() => {}
                socket = sockets.clone().acquire_owned(), if self.lacks_socket => self.next_socket = socket.ok(),
                reservation = budget.take(target.id, self.wanted_bytes.unwrap_or(0)), if self.wanted_bytes.is_some() => self.next_reservation = Some(reservation),
                () = sleep_until(wake_at.unwrap_or_else(Instant::now)), if wake_at.is_some() => {}
            }
        }
        let is_stopping = target.webhooks.stopping.is_cancelled();
        let deadline = Instant::now()
            + if is_stopping {
                STOP_TIMEOUT
            } else {
                target.lease_time()
            };
        while let Ok(Some(ended)) = timeout_at(deadline, self.requests.join_next()).await {
            ended.into_iter().for_each(|attempt| self.note(attempt));
        }
        if let Err(error) = self.step(stop).await {
            tracing::debug!(%error, subscription = %target.id, "the last replies are not recorded, so their events come again");
        }
    }

    /// Records replies and starts requests, in one transaction. Returns when to run again if nothing wakes it.
    async fn step(&mut self, stop: &CancellationToken) -> Result<Option<Instant>> {
        while let Some(ended) = self.requests.try_join_next() {
            ended.into_iter().for_each(|attempt| self.note(attempt));
        }
        let target = self.target.clone();
        let (webhooks, webhook) = (&target.webhooks, &target.webhook);
        let free = match self.is_gone || stop.is_cancelled() {
            true => 0,
            false => webhook.max_concurrency as usize - self.requests.len(),
        };
        let (now, mut wake_at) = (Instant::now(), None);
        let slots = free.min(self.throttle.allowance(now));
        let (mut started, first_socket) = (0, self.next_socket.take());
        let first_reservation = self.next_reservation.take();
        self.lacks_socket = false;
        self.wanted_bytes = None;
        if slots > 0 || !self.verdicts.is_empty() {
            let mut queue_tx = webhooks
                .open_events
                .begin(target.id, webhook.bounds.max_attempts)
                .await?;
            // The wait for a connection may have been long, and leases start only after it.
            let begun = Instant::now();
            let lease_end =
                (now + target.lease_time()).max(begun + target.lease_time() - MAX_CLOCK_AGE);
            queue_tx.settle(&self.verdicts).await?;
            if let Some(failure) = self.last_failure.clone() {
                queue_tx
                    .window
                    .change_state(|state| state.last_failure = Some(failure))
                    .await?;
            }
            let free_sockets = &webhooks.settings.client.sockets;
            let more = std::iter::from_fn(|| free_sockets.clone().try_acquire_owned().ok());
            let sockets = Vec::from_iter(first_socket.into_iter().chain(more).take(slots));
            let mut due = target.due_batches(&mut queue_tx, sockets.len()).await?;
            let reservations = target.take_memory(&due, first_reservation);
            let wanted_bytes = due.get(reservations.len()).map(|batch| memory_bytes(batch));
            due.truncate(reservations.len());
            let batches = target.lease(&mut queue_tx, due).await?;
            started = batches.len();
            self.lacks_socket = started == sockets.len() && started < slots;
            if started < slots {
                let wait = if queue_tx.has_parked {
                    Some(Duration::ZERO)
                } else {
                    queue_tx.window.next_expiry().await?
                };
                wake_at = wait.map(|wait| begun + wait);
            }
            queue_tx.save().await?;
            self.verdicts = Vec::new();
            self.last_failure = None;
            self.wanted_bytes = wanted_bytes;
            self.throttle.spend(started, Instant::now());
            for (batch, held) in batches
                .into_iter()
                .zip(sockets.into_iter().zip(reservations))
            {
                let request = target.clone().post(batch, lease_end, held);
                self.requests.spawn(request);
            }
        }
        if self.is_gone && !stop.is_cancelled() {
            webhooks
                .pause_automatically(target.id, "The endpoint answered 410 Gone.".to_owned())
                .await?;
            stop.cancel();
        }
        let is_throttled = started == slots && slots < free;
        Ok(wake_at.or(is_throttled.then(|| self.throttle.next_at())))
    }

    fn note(
        &mut self,
        Attempt {
            receipts,
            first,
            outcome,
        }: Attempt,
    ) {
        let verdict = match outcome {
            Ok(()) => Verdict::Accept,
            Err(failure) => {
                let asked = failure.retry_after.unwrap_or_default();
                self.throttle.hold_until(Instant::now() + asked);
                self.is_gone |= failure.is_gone();
                self.last_failure = Some(StoredFailure {
                    at: clock::now(),
                    cause: failure.cause.clone(),
                    status: failure.status,
                    cursor: first.key.cursor(first.position),
                    attempt: first.attempts,
                });
                let delay = self
                    .target
                    .webhook
                    .backoff(first.attempts, fastrand::f64())
                    .max(asked);
                Verdict::Release {
                    delay,
                    cause: failure.cause,
                }
            }
        };
        self.verdicts.extend(
            receipts
                .into_iter()
                .map(|receipt| (receipt, verdict.clone())),
        );
    }
}

impl Target {
    fn lease_time(&self) -> Duration {
        self.webhook.timeout() + LEASE_MARGIN
    }

    async fn due_batches(
        &self,
        queue_tx: &mut QueueTx<'_>,
        slots: usize,
    ) -> Result<Vec<Vec<Entry>>> {
        if slots == 0 {
            return Ok(Vec::new());
        }
        let packing = Packing {
            events: self.webhook.batch_limit as usize,
            bytes: MAX_BODY_BYTES,
            max_attempts: self.webhook.bounds.max_attempts,
        };
        let mut batches = Vec::new();
        match self.webhook.ordering {
            Ordering::Unordered => {
                let due = queue_tx.window.due(slots * packing.events, &[]).await?;
                let due = queue_tx.without_hidden(due, &self.rights).await?;
                batches = packing.pack(queue_tx.without_exhausted(due).await?);
                batches.truncate(slots);
            }
            Ordering::Partition => {
                let heads = queue_tx.window.due_heads(slots).await?;
                let heads = queue_tx.without_hidden(heads, &self.rights).await?;
                for head in queue_tx.without_exhausted(heads).await? {
                    let run = match packing.events {
                        1 => vec![head],
                        most => queue_tx.window.first_in(&head.key, most).await?,
                    };
                    let visible = run
                        .into_iter()
                        .take_while(|entry| self.rights.may_see_events_of(entry.owner.as_ref()));
                    batches.extend(packing.pack(visible.collect()).into_iter().next());
                }
            }
        }
        Ok(batches)
    }

    /// A share for each of the first batches, as many as one transaction should read and the node has room for.
    fn take_memory(
        &self,
        batches: &[Vec<Entry>],
        mut awaited: Option<Reservation>,
    ) -> Vec<Reservation> {
        let (mut reservations, mut read_bytes) = (Vec::new(), 0);
        for batch in batches {
            read_bytes += batch.iter().map(|entry| entry.stored_bytes).sum::<usize>();
            if read_bytes > BATCH_BYTES && !reservations.is_empty() {
                break;
            }
            let (budget, bytes) = (&self.webhooks.bodies, memory_bytes(batch));
            let reservation = awaited
                .take()
                .filter(|reservation| reservation.covers(bytes));
            match reservation.or_else(|| budget.try_take(self.id, bytes)) {
                Some(reservation) => reservations.push(reservation),
                None => break,
            }
        }
        reservations
    }

    async fn lease(
        &self,
        queue_tx: &mut QueueTx<'_>,
        batches: Vec<Vec<Entry>>,
    ) -> Result<Vec<Vec<Leased>>> {
        let sizes = Vec::from_iter(batches.iter().map(Vec::len));
        let mut leased = queue_tx
            .lease(batches.concat(), self.lease_time())
            .await?
            .into_iter();
        let batches = sizes
            .into_iter()
            .map(|size| Vec::from_iter(leased.by_ref().take(size)));
        Ok(batches.filter(|batch| !batch.is_empty()).collect())
    }

    async fn post(
        self: Arc<Self>,
        batch: Vec<Leased>,
        lease_end: Instant,
        _held: (OwnedSemaphorePermit, Reservation),
    ) -> Attempt {
        Attempt {
            receipts: batch.iter().map(|event| event.receipt).collect(),
            first: batch[0].entry.clone(),
            outcome: self.send(batch, lease_end).await,
        }
    }

    async fn send(
        self: Arc<Self>,
        batch: Vec<Leased>,
        lease_end: Instant,
    ) -> Result<(), DeliveryError> {
        let texts = self.webhooks.open_events.texts_of(&batch, self.rendering).await.map_err(|error| {
            tracing::warn!(%error, subscription = %self.id, "cannot convert a webhook's events");
            DeliveryError::new("its events could not be converted from Avro".to_owned())
        })?;
        let bytes = batch.iter().map(|event| event.entry.size_bytes).sum();
        let target = self.clone();
        let message = off_thread_if_large(bytes, move || {
            message::compose(target.id, &target.webhook, &batch, texts).signed(&target.secrets)
        })
        .await;
        let (client, webhook) = (&self.webhooks.settings.client, &self.webhook);
        // After a freeze or a slow commit, another node may have sent these events, and later ones.
        let left = lease_end.checked_duration_since(Instant::now());
        let left = left
            .ok_or_else(|| DeliveryError::new("its lease ran out before it was sent".to_owned()))?;
        let timeout = webhook.timeout().min(left);
        client.post(&webhook.url, message, timeout).await
    }
}

fn memory_bytes(batch: &[Entry]) -> usize {
    let bytes = |entry: &Entry| entry.stored_bytes + entry.size_bytes.min(MAX_COUNTED_BYTES);
    batch.iter().map(bytes).sum()
}
