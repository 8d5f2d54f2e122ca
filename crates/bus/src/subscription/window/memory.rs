//! What a node remembers of a window from one turn to the next.

use std::{
    collections::BTreeSet,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use rioni_model::subscription::{
    Subscription,
    window::{Entry, Rules},
};
use rioni_store::{KnownWindow, WindowHead};
use tokio::time::Instant;

use super::{Context, Reply, Request, leasing::Crowding};

/// For the values of all windows. Each holds at most as much as it leaves free.
const HELD_BYTES: usize = 64 << 20;
const ASSURED_BYTES: usize = 32 << 10;
const LOADED_AHEAD_BYTES: usize = 4 << 20;

/// What the last turn has left.
pub struct Memory {
    context: Arc<Context>,
    pub known: KnownWindow,
    pub crowding: Crowding,
    pub seen: Option<Seen>,
    held_bytes: usize,
}

/// The store's last word.
pub struct Seen {
    pub definition: Arc<Subscription>,
    pub subscription_revision: i64,
    max_waiting: i64,
    now_ms: i64,
    pub at: Instant,
}

impl Seen {
    pub fn new(definition: Arc<Subscription>, head: &WindowHead, context: &Context) -> Self {
        Self {
            definition,
            subscription_revision: head.subscription_revision,
            max_waiting: if head.has_old_nodes {
                0
            } else {
                context.limits.waiting_events
            },
            now_ms: head.now_ms,
            at: Instant::now(),
        }
    }

    /// With the store's time as it should be by now.
    pub fn rules(&self) -> Option<Rules<'_>> {
        Some(Rules {
            delivery: self.definition.delivery.as_ref()?,
            now_ms: self.now_ms + self.at.elapsed().as_millis() as i64,
            max_waiting: self.max_waiting,
        })
    }
}

impl Memory {
    pub fn new(context: &Arc<Context>) -> Self {
        Self {
            context: context.clone(),
            known: KnownWindow::default(),
            crowding: Crowding::default(),
            seen: None,
            held_bytes: 0,
        }
    }

    /// Whether nothing has changed in the store.
    pub fn confirm(&mut self, head: &WindowHead) -> bool {
        let Some(seen) = self
            .seen
            .as_mut()
            .filter(|seen| seen.subscription_revision == head.subscription_revision)
        else {
            return false;
        };
        *seen = Seen::new(seen.definition.clone(), head, &self.context);
        self.known.is_current(head) && !head.wants_all_copied()
    }

    pub fn is_outdated(&self, request: &Request) -> bool {
        (request.checked.as_ref().zip(self.seen.as_ref())).is_some_and(|(checked, seen)| {
            !Arc::ptr_eq(checked, &seen.definition) && *checked != seen.definition
        })
    }

    /// For a request that has found nothing to do.
    pub fn reply_to(&self, request: &Request) -> Reply {
        self.completed(Reply {
            is_outdated: self.is_outdated(request),
            ..Reply::empty(Instant::now())
        })
    }

    pub fn completed(&self, mut reply: Reply) -> Reply {
        if let Some(seen) = &self.seen {
            let wait = |at_ms: i64| Duration::from_millis((at_ms - seen.now_ms).unsigned_abs());
            let crowded_until = self
                .crowding
                .ends_at_ms()
                .filter(|at_ms| *at_ms > seen.now_ms);
            let times = self
                .known
                .window
                .next_due_ms(seen.now_ms)
                .into_iter()
                .chain(crowded_until);
            reply.next_due_at = times
                .min()
                .and_then(|at_ms| seen.at.checked_add(wait(at_ms)));
        }
        reply
    }

    fn allowance(&self) -> usize {
        let others = self.context.held_bytes.load(Relaxed) - self.held_bytes;
        (HELD_BYTES.saturating_sub(others) / 2).max(ASSURED_BYTES)
    }

    /// The missing ones and, so that the next turns miss none, as many others as may be held.
    pub fn values_to_load(&self, missing: BTreeSet<i64>) -> Vec<Entry> {
        let Some(first) = missing.first() else {
            return Vec::new();
        };
        let mut room = self
            .allowance()
            .saturating_sub(self.held_bytes)
            .min(LOADED_AHEAD_BYTES);
        let absent = (self.known.window.entries())
            .filter(|entry| entry.number >= *first && !entry.is_at_hand());
        let wanted = absent.filter(|entry| {
            let is_ahead = entry.lease.is_none() && entry.stored_bytes <= room;
            room -= if is_ahead { entry.stored_bytes } else { 0 };
            is_ahead || missing.contains(&entry.number)
        });
        wanted.cloned().collect()
    }

    pub fn trim(&mut self) {
        let held_bytes = self.known.window.trim_values(self.allowance());
        let before = std::mem::replace(&mut self.held_bytes, held_bytes);
        // The addition wraps, and so subtracts too.
        self.context
            .held_bytes
            .fetch_add(held_bytes.wrapping_sub(before), Relaxed);
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.context.held_bytes.fetch_sub(self.held_bytes, Relaxed);
    }
}
