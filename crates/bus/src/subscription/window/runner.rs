//! Gathers what is asked of one window on this node, and runs its turns one after another.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use rioni_log::LogError;
use rioni_model::{
    id::SubscriptionId,
    subscription::{
        Subscription,
        delivery::Mode,
        window::{Entry, Rules},
    },
};
use rioni_store::{Commit, Priority, StoreError};
use tokio::{sync::oneshot, time::Instant};

use super::{
    Context, Reply, Request,
    feed::Feed,
    leasing,
    loader::{Loaded, Loader},
    memory::{Memory, Seen},
    turn::Turn,
};
use crate::subscription::{Result, SubscriptionError, wakeups::WakeReason};

const MAX_IN_TURN: usize = 256;
/// A request is put back this often at most, while other nodes take the events that were read for it.
const MAX_LOADS: u32 = 20;
/// A nudge alone asks the store no more often, since requests would wait behind that.
const FRESH_FOR: Duration = Duration::from_millis(500);
const REST_AFTER: Duration = Duration::from_secs(10);
/// Of a transaction that may or may not have been committed.
const UNCERTAIN: SubscriptionError =
    SubscriptionError::Unavailable("The queue's transaction was broken off");

pub struct LocalWindow {
    id: SubscriptionId,
    context: Arc<Context>,
    pub(super) inbox: Mutex<Inbox>,
}

pub(super) struct Inbox {
    pub feed: Option<Feed>,
    pending: Vec<Pending>,
    /// They go back to `pending` when the loader has finished.
    awaiting_values: Vec<Pending>,
    loaded: Vec<Loaded>,
    is_nudged: bool,
    /// Another node has changed the window.
    is_outdated: bool,
    /// `None` while a task runs turns.
    memory: Option<Memory>,
    /// `None` while it is loading.
    loader: Option<Loader>,
    definition: Option<Arc<Subscription>>,
    used_at: Instant,
    loaded_at: Instant,
}

pub(super) struct Pending {
    pub request: Request,
    /// How often it has waited for the loader.
    pub loads: u32,
    load_failure: Option<String>,
    reply: oneshot::Sender<Result<Reply>>,
}

impl LocalWindow {
    pub(super) fn new(id: SubscriptionId, context: Arc<Context>) -> Self {
        let inbox = Inbox {
            feed: None,
            pending: Vec::new(),
            awaiting_values: Vec::new(),
            loaded: Vec::new(),
            is_nudged: false,
            is_outdated: false,
            memory: Some(Memory::new(&context)),
            loader: Some(Loader::default()),
            definition: None,
            used_at: Instant::now(),
            loaded_at: Instant::now(),
        };
        Self {
            id,
            context,
            inbox: inbox.into(),
        }
    }

    /// As of the last turn.
    pub fn definition(&self) -> Option<Arc<Subscription>> {
        self.inbox.lock().definition.clone()
    }

    /// The request goes on if the future is dropped, but leases nothing if that is before its turn.
    pub fn submit(
        self: &Arc<Self>,
        request: Request,
    ) -> impl Future<Output = Result<Reply>> + use<> {
        let (reply, answer) = oneshot::channel();
        self.post(|inbox| {
            inbox.pending.push(Pending {
                request,
                loads: 0,
                load_failure: None,
                reply,
            })
        });
        async { answer.await.unwrap_or(Err(UNCERTAIN)) }
    }

    /// Has it look for work that nobody asks for, such as events to open.
    pub fn nudge(self: &Arc<Self>) {
        self.post(|inbox| inbox.is_nudged = true);
    }

    /// For when another node has made room.
    pub fn note_change(&self) {
        self.inbox.lock().is_outdated = true;
    }

    /// Copies the events that are due to be copied, or all.
    pub async fn make_copies(self: &Arc<Self>, mut copy_all: bool) -> Result<()> {
        while self
            .submit(Request {
                copy_all,
                ..Request::default()
            })
            .await?
            .owes_copies
        {
            copy_all = false;
        }
        Ok(())
    }

    /// As far as this node knows.
    pub fn may_depend_on_log(&self) -> bool {
        (self.inbox.lock().memory.as_ref())
            .is_none_or(|memory| memory.known.window.copy_at_ms().is_some())
    }

    /// Lets go of readers that are not used. True if the whole window is not.
    pub(super) fn rest(&self) -> bool {
        let mut inbox = self.inbox.lock();
        if inbox.loaded_at.elapsed() > REST_AFTER && inbox.loader.is_some() {
            inbox.loader = Some(Loader::default());
        }
        inbox.used_at.elapsed() > REST_AFTER
    }

    fn post(self: &Arc<Self>, add: impl FnOnce(&mut Inbox)) {
        let mut inbox = self.inbox.lock();
        add(&mut inbox);
        inbox.used_at = Instant::now();
        if let Some(memory) = inbox.memory.take() {
            drop(inbox);
            tokio::spawn(Priority::current().scope(self.clone().run(memory)));
        }
    }

    async fn run(self: Arc<Self>, mut memory: Memory) {
        let _unless_it_ends_well = Recovery(&self);
        loop {
            let mut batch = {
                let mut inbox = self.inbox.lock();
                if inbox.pending.is_empty() && !inbox.is_nudged {
                    inbox.memory = Some(memory);
                    return;
                }
                inbox.is_nudged = false;
                let count = MAX_IN_TURN.min(inbox.pending.len());
                Vec::from_iter(inbox.pending.drain(..count))
            };
            if let Err(error) = self.serve(&mut memory, &mut batch).await {
                memory.known.doubt();
                let error = || match &error {
                    Some(error) => error.duplicate().into(),
                    None => SubscriptionError::NoSuchSubscription(self.id.to_string()),
                };
                if batch.is_empty() {
                    tracing::debug!(error = %error(), subscription = %self.id, "a window's turn failed");
                }
                batch
                    .into_iter()
                    .for_each(|pending| _ = pending.reply.send(Err(error())));
            }
        }
    }

    /// The error is `None` if the subscription has gone.
    async fn serve(
        self: &Arc<Self>,
        memory: &mut Memory,
        batch: &mut Vec<Pending>,
    ) -> Result<(), Option<StoreError>> {
        if !self.has_work(memory, batch) {
            let window = &memory.known.window;
            let has_arrivals = (self.inbox.lock().feed.iter())
                .any(|feed| feed.arrivals.values().any(|of| !of.is_empty()));
            let is_idle = window.is_empty() && window.waiting.is_empty() && !has_arrivals;
            let is_outdated = std::mem::take(&mut self.inbox.lock().is_outdated);
            let is_fresh =
                !is_outdated && (memory.seen.iter()).any(|seen| seen.at.elapsed() < FRESH_FOR);
            if batch.is_empty() && (is_idle || is_fresh) {
                return Ok(());
            }
            let head = self.context.store.window_head(self.id).await?.ok_or(None)?;
            if memory.confirm(&head) && !self.has_work(memory, batch) {
                for pending in batch.drain(..) {
                    let reply = memory.reply_to(&pending.request);
                    let _ = pending.reply.send(Ok(reply));
                }
                return Ok(());
            }
        }
        Box::pin(self.take_turn(memory, batch)).await
    }

    /// By what the node remembers.
    fn has_work(&self, memory: &Memory, batch: &[Pending]) -> bool {
        let Some(rules) = memory.seen.as_ref().and_then(Seen::rules) else {
            return true;
        };
        let window = &memory.known.window;
        let has_come = |at_ms: Option<i64>| at_ms.is_some_and(|at_ms| at_ms <= rules.now_ms);
        let mut requests = batch.iter().map(|pending| &pending.request);
        let may_open = |feed: &Feed| {
            !window.unknown_lanes(&feed.arrivals).is_empty()
                || window
                    .admissible(&feed.arrivals, rules)
                    .iter()
                    .any(|count| *count > 0)
        };
        requests.clone().any(Request::has_news)
            || requests.any(|request| {
                request
                    .demand
                    .iter()
                    .any(|demand| leasing::may_serve(window, demand, rules))
            })
            || has_come(window.copy_at_ms())
            || window.waiting.are_held_in_vain(rules)
            || has_come(window.waiting.next_due_ms) && window.room(rules).0 > 0
            || window.waiting.room(rules.max_waiting) > 0
                && !window.should_leave(rules, i64::MAX).is_empty()
            || {
                let inbox = self.inbox.lock();
                !inbox.loaded.is_empty() || inbox.feed.as_ref().is_some_and(may_open)
            }
    }

    async fn take_turn(
        self: &Arc<Self>,
        memory: &mut Memory,
        batch: &mut Vec<Pending>,
    ) -> Result<(), Option<StoreError>> {
        let context = &*self.context;
        let mut tx = context
            .store
            .window_tx(self.id, &mut memory.known)
            .await?
            .ok_or(None)?;
        let definition = match memory.seen.take() {
            Some(seen) if seen.subscription_revision == tx.head.subscription_revision => {
                seen.definition
            }
            _ => Arc::new(tx.definition().await?),
        };
        memory.seen = Some(Seen::new(definition.clone(), &tx.head, context));
        let rules = memory.seen.as_ref().and_then(Seen::rules).ok_or(None)?;
        let rules = Rules {
            now_ms: tx.head.now_ms,
            ..rules
        };
        // Whatever has come while the lock was taken shares the transaction. A delay must wait for the next,
        // since it may have been asked for after the clock was read, and would end early.
        let loaded = {
            let mut inbox = self.inbox.lock();
            inbox.definition = Some(definition.clone());
            inbox.is_nudged = false;
            let room = MAX_IN_TURN - batch.len();
            batch.extend(
                inbox
                    .pending
                    .extract_if(.., |pending| !pending.request.puts_off())
                    .take(room),
            );
            std::mem::take(&mut inbox.loaded)
        };
        for pending in batch.extract_if(.., |pending| {
            memory.is_outdated(&pending.request) || pending.is_abandoned()
        }) {
            let _ = pending.reply.send(Ok(Reply {
                is_outdated: true,
                ..Reply::empty(Instant::now())
            }));
        }

        let mut turn = Turn::new(
            tx,
            (&mut memory.known, &mut memory.crowding),
            rules,
            context.limits,
            &self.inbox,
        );
        let replies = turn.run(batch, loaded).await?;
        let outcome = turn.save().await?;
        if let Some((stream, cursors)) = outcome.advanced {
            context.mailboxes.deliver(&Commit {
                subscription: self.id,
                stream,
                cursors,
            });
        }
        for (name, events, bytes) in outcome.opened {
            context
                .streams
                .registry
                .counters(&name)
                .inspect(|counters| counters.streamed(events, bytes));
        }

        let window = &memory.known.window;
        let has_due = window
            .due(rules.delivery.ordering(), rules.now_ms, |_| true)
            .next()
            .is_some();
        let is_queue = definition.mode() == Mode::Queue;
        let wanted = memory.values_to_load(outcome.missing);
        let mut inbox = self.inbox.lock();
        for (mut pending, reply) in batch.drain(..).zip(replies) {
            let reply = match (reply, pending.load_failure.take()) {
                (Some(reply), _) => Ok(memory.completed(reply)),
                (None, Some(cause)) => Err(LogError::Unavailable(cause).into()),
                (None, None) if pending.loads >= MAX_LOADS => {
                    Err(SubscriptionError::Unavailable("The log is read too slowly"))
                }
                (None, None) => {
                    inbox.awaiting_values.push(pending);
                    continue;
                }
            };
            let _ = pending.reply.send(reply);
        }
        inbox.is_nudged |= outcome.may_go_on;
        // What has been loaded meanwhile may be just that.
        let wanted = if inbox.loaded.is_empty() {
            wanted
        } else {
            Vec::new()
        };
        let is_needed = !wanted.is_empty() || !inbox.awaiting_values.is_empty();
        if let Some(loader) = inbox.loader.take_if(|_| is_needed) {
            tokio::spawn(Priority::current().scope(self.clone().load(loader, wanted)));
        }
        let has_feed = inbox.feed.is_some();
        drop(inbox);
        memory.trim();

        let wakeups = &context.wakeups;
        if outcome.has_parked {
            wakeups.letter_parked.notify_one();
        }
        match outcome.has_freed && (has_due || memory.known.window.waiting.need_workers) {
            true if is_queue => wakeups.wake(self.id, WakeReason::Work),
            true => wakeups.wake_here(self.id, WakeReason::Work),
            false => {}
        }
        if outcome.has_made_room && !has_feed {
            wakeups.wake(self.id, WakeReason::Room);
        }
        Ok(())
    }

    async fn load(self: Arc<Self>, mut loader: Loader, wanted: Vec<Entry>) {
        let (loaded, outcome) = loader.load(&self.context.streams, wanted).await;
        let failure = outcome.err().map(|error| error.to_string());
        if let Some(cause) = &failure {
            tracing::warn!(cause, subscription = %self.id, "cannot read open events from the log");
        }
        let has_loaded = !loaded.is_empty();
        self.post(|inbox| {
            (inbox.loader, inbox.loaded_at) = (Some(loader), Instant::now());
            inbox.is_nudged |= has_loaded;
            inbox.loaded.extend(loaded);
            for mut pending in std::mem::take(&mut inbox.awaiting_values) {
                pending.loads += 1;
                pending.load_failure.clone_from(&failure);
                inbox.pending.push(pending);
            }
        });
    }
}

impl Pending {
    fn is_abandoned(&self) -> bool {
        self.reply.is_closed() && !self.request.has_news()
    }
}

/// After a panic in a turn, the next request starts afresh instead of waiting for ever.
struct Recovery<'a>(&'a LocalWindow);

impl Drop for Recovery<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let mut inbox = self.0.inbox.lock();
            inbox.pending.clear();
            inbox.memory = Some(Memory::new(&self.0.context));
        }
    }
}
