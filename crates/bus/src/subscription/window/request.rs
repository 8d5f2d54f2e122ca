//! What is asked of a window, and what it answers.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use rioni_api::AckResult;
use rioni_model::{
    name::EventTypeName,
    rights::Rights,
    subscription::{
        Subscription,
        delivery::Ordering,
        window::{Entry, Packing, Receipt, Verdict},
    },
};
use rioni_payload::{
    Text,
    cloud_events::{Origin, named_type},
};
use rioni_store::AttemptNotes;
use tokio::time::Instant;

use crate::subscription::budget::{EventBudget, Reservation};

/// A long JSON form takes little memory, but counts for up to this much in a webhook's request, so that few are made at once.
const MAX_COUNTED_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Request {
    /// The definition by which the caller's rights were checked. If that has changed, nothing is done.
    pub checked: Option<Arc<Subscription>>,
    pub verdicts: Vec<(Receipt, Verdict)>,
    pub demand: Option<Demand>,
    pub notes: AttemptNotes,
    /// Whether every open event is to be copied to the store now.
    pub copy_all: bool,
}

/// A wish to lease events.
pub struct Demand {
    pub rights: Rights,
    pub lease: Duration,
    pub shape: Shape,
    pub budget: EventBudget,
    /// What the caller has waited for, after [`Reply::wanted_bytes`].
    pub awaited: Option<Reservation>,
}

#[derive(Clone, Copy)]
pub enum Shape {
    /// One reply to a worker.
    Reply { most: usize },
    /// A webhook's requests. It can start `needed` of them at once.
    Requests {
        most: usize,
        needed: usize,
        ordering: Ordering,
        packing: Packing,
    },
}

pub struct Reply {
    /// The request's definition is not the stored one.
    pub is_outdated: bool,
    /// One for each verdict.
    pub results: Vec<AckResult>,
    pub batches: Vec<(Vec<Leased>, Reservation)>,
    /// The memory that the next batch lacks.
    pub wanted_bytes: Option<usize>,
    /// When the next lease or delay ends.
    pub next_due_at: Option<Instant>,
    /// When the transaction had begun.
    pub begun_at: Instant,
    /// Whether more events are due to be copied.
    pub owes_copies: bool,
}

pub struct Leased {
    pub receipt: Receipt,
    /// Its `attempts` count this one.
    pub entry: Entry,
    /// As the log holds it.
    pub value: Bytes,
}

impl Request {
    /// Whether it may put an event off, counted from the store's clock.
    pub(super) fn puts_off(&self) -> bool {
        (self.verdicts.iter())
            .any(|(_, verdict)| matches!(verdict, Verdict::Defer(_) | Verdict::Release { .. }))
    }

    /// Whether it changes the window, whatever that holds.
    pub(super) fn has_news(&self) -> bool {
        !self.verdicts.is_empty()
            || self.copy_all
            || self.notes.attempts.is_some()
            || self.notes.last_failure.is_some()
    }
}

impl Shape {
    /// The event as it is read and as it is sent, and what a conversion adds.
    pub(super) fn memory_bytes(self, entry: &Entry) -> usize {
        match self {
            Self::Reply { .. } => 2 * entry.stored_bytes + entry.size_bytes.min(64 << 10),
            Self::Requests { .. } => entry.stored_bytes + entry.size_bytes.min(MAX_COUNTED_BYTES),
        }
    }
}

impl Reply {
    pub(super) fn empty(begun_at: Instant) -> Self {
        Self {
            is_outdated: false,
            results: Vec::new(),
            batches: Vec::new(),
            wanted_bytes: None,
            next_due_at: None,
            begun_at,
            owes_copies: false,
        }
    }
}

impl Leased {
    /// `text` is its whole JSON form, and `among` has the subscription's event types.
    pub fn origin(&self, text: &Text, among: &[EventTypeName]) -> Origin<'_> {
        let replay_of = match among {
            _ if !self.entry.key.is_redrive() => None,
            [only] => Some(only.clone()),
            _ => named_type(text.outline()).filter(|name| among.contains(name)),
        };
        Origin {
            event_type: &self.entry.key.event_type,
            partition: self.entry.key.partition,
            position: self.entry.position,
            appended_at_ms: self.entry.appended_at_ms,
            replay_of,
        }
    }
}
