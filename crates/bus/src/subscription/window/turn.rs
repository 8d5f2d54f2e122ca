//! One transaction on a window. Its steps are in `settling`, `moving` and `leasing`.

use std::collections::{BTreeSet, HashSet};

use parking_lot::Mutex;
use rioni_model::{
    cursor::Position,
    id::StreamId,
    name::EventTypeName,
    subscription::{
        PartitionKey,
        window::{OrderingKey, Rules},
    },
};
use rioni_store::{AttemptNotes, KnownWindow, StoreError, WindowTx};
use tokio::time::Instant;
use tokio_util::sync::DropGuard;
use uuid::Uuid;

use super::{
    Reply, WindowLimits,
    leasing::Crowding,
    loader::Loaded,
    runner::{Inbox, Pending},
};

pub type Result<T> = std::result::Result<T, StoreError>;

pub struct Turn<'a> {
    pub tx: WindowTx,
    pub known: &'a mut KnownWindow,
    pub crowding: &'a mut Crowding,
    pub rules: Rules<'a>,
    pub limits: WindowLimits,
    pub inbox: &'a Mutex<Inbox>,
    /// Of all leases that this turn gives. It need not be secret from those who may acknowledge, but must not repeat.
    pub lease_token: i64,
    /// The keys of the events that have been settled.
    pub freed_keys: HashSet<OrderingKey>,
    /// The events that workers have deferred, which have yet to leave the window.
    pub deferred: usize,
    /// Breaks the feed if its events are taken, and the transaction is not known to be committed.
    pub feed_guard: Option<DropGuard>,
    pub outcome: Outcome,
    notes: AttemptNotes,
}

/// What is left to do after the commit.
#[derive(Default)]
pub struct Outcome {
    pub advanced: Option<(StreamId, Vec<(PartitionKey, Position)>)>,
    /// Events and their bytes.
    pub opened: Vec<(EventTypeName, usize, usize)>,
    /// The events whose values must be read from the log.
    pub missing: BTreeSet<i64>,
    pub has_parked: bool,
    pub has_made_room: bool,
    /// Whether an event may have become due.
    pub has_freed: bool,
    /// Whether another turn may find more to do.
    pub may_go_on: bool,
}

impl<'a> Turn<'a> {
    pub fn new(
        tx: WindowTx,
        (known, crowding): (&'a mut KnownWindow, &'a mut Crowding),
        rules: Rules<'a>,
        limits: WindowLimits,
        inbox: &'a Mutex<Inbox>,
    ) -> Self {
        Self {
            tx,
            known,
            crowding,
            rules,
            limits,
            inbox,
            lease_token: (Uuid::new_v4().as_u64_pair().1 >> 2) as i64,
            freed_keys: HashSet::new(),
            deferred: 0,
            feed_guard: None,
            outcome: Outcome::default(),
            notes: AttemptNotes::default(),
        }
    }

    /// A request gets no reply if nothing could be done for it without values from the log.
    pub async fn run(
        &mut self,
        batch: &mut [Pending],
        loaded: Vec<Loaded>,
    ) -> Result<Vec<Option<Reply>>> {
        let begun_at = Instant::now();
        self.take_in(loaded).await?;
        let mut replies = Vec::new();
        for Pending { request, .. } in &mut *batch {
            let results = self.settle(&request.verdicts).await?;
            replies.push(results.map(|results| Reply {
                results,
                ..Reply::empty(begun_at)
            }));
            self.notes.last_failure = request
                .notes
                .last_failure
                .take()
                .or(self.notes.last_failure.take());
            self.notes.attempts = request.notes.attempts.take().or(self.notes.attempts.take());
        }
        self.wake_freed_keys().await?;
        self.free_followers().await?;
        self.bring_back_due().await?;
        self.open_arrivals().await?;
        self.lease_for(batch, &mut replies).await?;
        self.wake_freed_keys().await?;

        let copy_all =
            self.tx.head.wants_all_copied() || batch.iter().any(|pending| pending.request.copy_all);
        let (has_copied, owes_copies) = self.make_copies(copy_all).await?;
        for (pending, reply) in batch.iter_mut().zip(&mut replies) {
            let request = &mut pending.request;
            request.copy_all = false;
            let wants_only_copies = request.demand.is_none() && request.verdicts.is_empty();
            reply.take_if(|_| wants_only_copies && owes_copies && !has_copied);
            reply
                .iter_mut()
                .for_each(|reply| reply.owes_copies = owes_copies);
        }
        Ok(replies)
    }

    pub async fn save(self) -> Result<Outcome> {
        self.tx.save(self.known, self.notes).await?;
        self.feed_guard.map(DropGuard::disarm);
        Ok(self.outcome)
    }

    /// Whether all are at hand. If not, the others are read from the log after this turn.
    pub fn require_values(&mut self, numbers: impl IntoIterator<Item = i64>) -> bool {
        let window = &self.known.window;
        let mut absent = (numbers.into_iter())
            .filter(|number| window.get(*number).is_some_and(|entry| !entry.is_at_hand()))
            .peekable();
        let has_all = absent.peek().is_none();
        self.outcome.missing.extend(absent);
        has_all
    }
}
