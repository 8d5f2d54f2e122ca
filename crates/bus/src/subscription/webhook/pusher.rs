//! A webhook's worker: it leases open events, posts them, and settles them by the reply. It has one
//! turn of the window under way at a time, and its requests go on meanwhile.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use futures_util::{
    FutureExt,
    future::{BoxFuture, OptionFuture},
};
use rioni_model::{
    rights::Rights,
    subscription::{
        delivery::Ordering,
        window::{Packing, Receipt, Verdict},
    },
};
use rioni_store::AttemptNotes;
use tokio::{
    sync::OwnedSemaphorePermit,
    task::JoinSet,
    time::{Instant, sleep_until, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::{
    Webhooks,
    attempts::Attempts,
    target::{Attempt, Target},
    throttle::Throttle,
};
use crate::subscription::{
    Result,
    budget::Reservation,
    wakeups::WakeReason,
    window::{Demand, Leased, LocalWindow, Reply, Request, Shape},
};

/// A lease outlasts its request by this much, which is the time to start it and to record the reply.
const LEASE_MARGIN: Duration = Duration::from_secs(5);
/// How old the store's time may be when a transaction has begun. After a longer silence, Postgres ends it.
const MAX_CLOCK_AGE: Duration = Duration::from_secs(3);
/// A leased batch that has not been started by then is given back.
const START_WITHIN: Duration = Duration::from_secs(1);
/// For an endpoint that accepts this quickly, batches are leased ahead, so that no request waits for the store.
const QUICK_MS: u32 = 100;
const MAX_AHEAD: usize = 128;
const STORE_PAUSE: Duration = Duration::from_secs(1);
/// When the node stops, requests that take longer are cut off, and sent again when their leases run out.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Pusher {
    webhooks: Arc<Webhooks>,
    target: Arc<Target>,
    window: Arc<LocalWindow>,
    rights: Rights,
    throttle: Throttle,
    attempts: Attempts,
    ready: VecDeque<Batch>,
    requests: JoinSet<Attempt>,
    /// Replies that are not yet recorded in the store.
    verdicts: Vec<(Receipt, Verdict)>,
    /// When the window may have events again.
    ask_at: Option<Instant>,
    /// After a failure of the store, no turn comes sooner.
    paused_until: Instant,
    /// Requests that have been accepted quickly since the last turn began, and since any failure.
    quick_requests: usize,
    is_gone: bool,
    next_socket: Option<OwnedSemaphorePermit>,
    /// The memory that a batch is waiting for.
    wanted_bytes: Option<usize>,
    next_reservation: Option<Reservation>,
}

/// Leased, and not yet sent.
struct Batch {
    events: Vec<Leased>,
    reservation: Reservation,
    start_by: Instant,
    lease_end: Instant,
}

/// A turn that has ended, with what it was given.
struct TurnEnd {
    reply: Result<Reply>,
    asked_at: Instant,
    asked_for: usize,
    verdicts: Vec<(Receipt, Verdict)>,
    notes: AttemptNotes,
}

impl Pusher {
    pub(super) fn new(
        webhooks: Arc<Webhooks>,
        target: Target,
        rights: Rights,
        attempts: Attempts,
    ) -> Self {
        let now = Instant::now();
        Self {
            throttle: Throttle::new(target.webhook.max_requests_per_second, now),
            window: webhooks.windows.get(target.id),
            webhooks,
            target: Arc::new(target),
            rights,
            attempts,
            ready: VecDeque::new(),
            requests: JoinSet::new(),
            verdicts: Vec::new(),
            ask_at: Some(now),
            paused_until: now,
            quick_requests: 0,
            is_gone: false,
            next_socket: None,
            wanted_bytes: None,
            next_reservation: None,
        }
    }

    pub async fn run(mut self, stop: &CancellationToken) {
        let (webhooks, id) = (self.webhooks.clone(), self.target.id);
        // The stream that fills the window is on this node, so no wake-up is lost and no poll is needed.
        let mut work = webhooks.wakeups.listen(id, WakeReason::Work);
        let sockets = &webhooks.settings.client.sockets;
        let mut turn = None;
        while !stop.is_cancelled() {
            while let Some(ended) = self.requests.try_join_next() {
                ended.into_iter().for_each(|attempt| self.note(attempt));
            }
            if self.is_gone && self.pause().await {
                stop.cancel();
                break;
            }
            let lacks_socket = self.start_requests(turn.is_some());
            if turn.is_none() {
                turn = self.begin_turn(lacks_socket, false);
            }
            let wake_at = self.wake_at(turn.is_none(), lacks_socket);
            tokio::select! {
                () = stop.cancelled() => {}
                Some(ended) = self.requests.join_next() => ended.into_iter().for_each(|attempt| self.note(attempt)),
                Some(end) = OptionFuture::from(turn.as_mut()) => {
                    turn = None;
                    self.end_turn(end);
                }
                () = work.woken() => self.ask_at = Some(Instant::now()),
                socket = sockets.clone().acquire_owned(), if lacks_socket => self.next_socket = socket.ok(),
                reservation = webhooks.bodies.take(id, self.wanted_bytes.unwrap_or(0)), if self.wanted_bytes.is_some() => {
                    (self.next_reservation, self.wanted_bytes) = (Some(reservation), None);
                    self.ask_at = Some(Instant::now());
                }
                () = sleep_until(wake_at.unwrap_or_else(Instant::now)), if wake_at.is_some() => {}
            }
        }
        self.finish(turn).await;
    }

    /// Lets the requests under way end, and records them.
    async fn finish(mut self, turn: Option<BoxFuture<'static, TurnEnd>>) {
        let is_stopping = self.webhooks.streams.stopping.is_cancelled();
        let deadline = Instant::now()
            + if is_stopping {
                STOP_TIMEOUT
            } else {
                self.lease_time()
            };
        while let Ok(Some(ended)) = timeout_at(deadline, self.requests.join_next()).await {
            ended.into_iter().for_each(|attempt| self.note(attempt));
        }
        if let Some(turn) = turn {
            let end = turn.await;
            self.end_turn(end);
        }
        while !self.ready.is_empty() {
            self.give_back_first();
        }
        if let Some(turn) = self.begin_turn(true, true)
            && let Err(error) = turn.await.reply
        {
            tracing::debug!(%error, subscription = %self.target.id, "the last replies are not recorded, so their events come again");
        }
    }

    /// False if it has to be tried again.
    async fn pause(&mut self) -> bool {
        if Instant::now() < self.paused_until {
            return false;
        }
        let paused = (self.webhooks)
            .pause_automatically(self.target.id, "The endpoint answered 410 Gone.".to_owned());
        let paused = Box::pin(paused).await;
        self.paused_until = Instant::now() + STORE_PAUSE;
        paused.inspect_err(|error| tracing::warn!(%error, subscription = %self.target.id, "a webhook waits for the store")).is_ok()
    }

    /// Returns whether it has to wait for one of the node's sockets.
    fn start_requests(&mut self, is_leasing: bool) -> bool {
        let now = Instant::now();
        while self
            .ready
            .front()
            .is_some_and(|batch| self.is_gone || batch.start_by <= now)
        {
            self.give_back_first();
        }
        let sockets = self.webhooks.settings.client.sockets.clone();
        let may_start = self.free_slots().min(self.throttle.allowance(now));
        let mut free = (self.next_socket.take().into_iter()).chain(std::iter::from_fn(|| {
            sockets.clone().try_acquire_owned().ok()
        }));
        for _ in 0..may_start {
            let Some(socket) = free.next() else {
                return !self.ready.is_empty() || self.ask_at.is_some_and(|at| at <= now);
            };
            let Some(Batch {
                events,
                reservation,
                lease_end,
                ..
            }) = self.ready.pop_front()
            else {
                // It leases only with a socket in hand, which it keeps until that turn has ended.
                self.next_socket =
                    (is_leasing || self.ask_at.is_some_and(|at| at <= now)).then_some(socket);
                break;
            };
            let request = self.target.clone().post(events, lease_end);
            self.requests
                .spawn(request.inspect(move |_| drop((socket, reservation))));
            self.throttle.spend(1, now);
        }
        false
    }

    fn free_slots(&self) -> usize {
        self.target.webhook.max_concurrency as usize - self.requests.len()
    }

    /// How many batches it could start now, and how many it would lease beyond those.
    fn appetite(&self, now: Instant) -> (usize, usize) {
        let webhook = &self.target.webhook;
        if self.is_gone || self.wanted_bytes.is_some() {
            return (0, 0);
        }
        let allowance = self.throttle.allowance(now);
        let needed = self.free_slots().min(allowance);
        // If the node dies, those leased ahead have spent an attempt.
        let may_lease_ahead = webhook.ordering != Ordering::Partition
            && allowance == usize::MAX
            && webhook.bounds.max_attempts > 2;
        let ahead = if may_lease_ahead {
            (2 * self.quick_requests).min(MAX_AHEAD)
        } else {
            0
        };
        (
            needed.saturating_sub(self.ready.len()),
            (needed + ahead).saturating_sub(self.ready.len()),
        )
    }

    /// `None` if there is nothing to record or to ask for.
    fn begin_turn(
        &mut self,
        leases_nothing: bool,
        is_last: bool,
    ) -> Option<BoxFuture<'static, TurnEnd>> {
        let now = Instant::now();
        if now < self.paused_until && !is_last {
            return None;
        }
        let (needed, most) = if leases_nothing {
            (0, 0)
        } else {
            self.appetite(now)
        };
        let notes = self.attempts.take_notes(is_last);
        let has_reason = most > 0 && self.ask_at.is_some_and(|at| at <= now);
        if !has_reason && self.verdicts.is_empty() && notes.attempts.is_none() {
            return None;
        }
        let webhook = &self.target.webhook;
        let packing = Packing::of(webhook);
        let (ordering, lease) = (webhook.ordering, self.lease_time());
        let demand = (most > 0).then(|| Demand {
            rights: self.rights.clone(),
            lease,
            shape: Shape::Requests {
                most,
                needed,
                ordering,
                packing,
            },
            budget: self.webhooks.bodies.clone(),
            awaited: self.next_reservation.take(),
        });
        // A turn that leases nothing may still make events due.
        self.ask_at = demand.is_none().then_some(now);
        self.quick_requests = 0;
        let verdicts = std::mem::take(&mut self.verdicts);
        let request = Request {
            verdicts: verdicts.clone(),
            demand,
            notes: notes.clone(),
            ..Request::default()
        };
        let reply = self.window.submit(request);
        Some(Box::pin(reply.map(move |reply| TurnEnd {
            reply,
            asked_at: now,
            asked_for: most,
            verdicts,
            notes,
        })))
    }

    fn end_turn(&mut self, end: TurnEnd) {
        let now = Instant::now();
        let reply = match end.reply {
            Ok(reply) => reply,
            Err(error) => {
                tracing::warn!(%error, subscription = %self.target.id, "a webhook waits for the store");
                self.verdicts.extend(end.verdicts);
                self.attempts.put_back(end.notes);
                (self.paused_until, self.ask_at) = (now + STORE_PAUSE, Some(now));
                return;
            }
        };
        let may_have_more = end.asked_for > 0 && reply.batches.len() == end.asked_for;
        let times = [self.ask_at, reply.next_due_at, may_have_more.then_some(now)];
        self.ask_at = times.into_iter().flatten().min();
        self.wanted_bytes = self.wanted_bytes.or(reply.wanted_bytes);
        // The wait for a connection may have been long, and leases start only after it.
        let lease_end = (end.asked_at + self.lease_time())
            .max(reply.begun_at + self.lease_time() - MAX_CLOCK_AGE);
        let batch = |(events, reservation)| Batch {
            events,
            reservation,
            start_by: now + START_WITHIN,
            lease_end,
        };
        self.ready.extend(reply.batches.into_iter().map(batch));
    }

    /// When there is something to do even if nothing happens.
    fn wake_at(&self, may_begin_turn: bool, lacks_socket: bool) -> Option<Instant> {
        let now = Instant::now();
        let throttled = (self.throttle.allowance(now) == 0).then(|| self.throttle.next_at());
        let ask_at = self
            .ask_at
            .filter(|_| !lacks_socket && self.appetite(now).1 > 0);
        let has_work = self.is_gone || !self.verdicts.is_empty();
        let turn_at = [ask_at, self.attempts.due_at(), has_work.then_some(now)]
            .into_iter()
            .flatten()
            .min();
        let turn_at = turn_at
            .filter(|_| may_begin_turn)
            .map(|at| at.max(self.paused_until));
        [
            throttled,
            turn_at,
            self.ready.front().map(|batch| batch.start_by),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    fn note(
        &mut self,
        Attempt {
            receipts,
            record,
            failure,
        }: Attempt,
    ) {
        let verdict = match failure {
            None => {
                self.quick_requests += usize::from(record.duration_ms < QUICK_MS);
                Verdict::Accept
            }
            Some(failure) => {
                let asked = failure.retry_after.unwrap_or_default();
                self.throttle.hold_until(Instant::now() + asked);
                self.is_gone |= failure.is_gone();
                self.quick_requests = 0;
                let backoff = self
                    .target
                    .webhook
                    .backoff
                    .after(record.attempt, fastrand::f64());
                Verdict::Release {
                    delay: Some(backoff.max(asked)),
                    cause: failure.cause,
                }
            }
        };
        self.attempts.add(record);
        (self.verdicts).extend(
            receipts
                .into_iter()
                .map(|receipt| (receipt, verdict.clone())),
        );
    }

    fn give_back_first(&mut self) {
        let events = self
            .ready
            .pop_front()
            .into_iter()
            .flat_map(|batch| batch.events);
        (self.verdicts).extend(events.map(|event| (event.receipt, Verdict::GiveBack)));
    }

    fn lease_time(&self) -> Duration {
        self.target.webhook.timeout() + LEASE_MARGIN
    }
}
