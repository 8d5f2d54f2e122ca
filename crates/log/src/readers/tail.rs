//! The newest records of one partition, shared by all its readers on this node.

use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};
use tokio::{
    sync::{Notify, futures::Notified},
    time::Instant,
};

use super::{
    budget::Budget,
    range::{RecordRange, memory_bytes},
};
use crate::{Chunk, LogError};

#[derive(Clone, Debug, PartialEq, Eq, Hash, sqlx::FromRow)]
pub struct TopicPartition {
    pub topic: Arc<str>,
    #[sqlx(rename = "number")]
    pub partition: u32,
}

/// Each entry stands for a tail's records before an offset.
pub type TailBudget = Mutex<Budget<(Weak<Tail>, i64)>>;

/// Where a reader's position lies.
pub enum Lookup {
    Found(Chunk),
    /// The log has the offsets before `until`.
    Behind {
        until: i64,
    },
    /// Either the tail lags behind the log, or the position does not exist.
    Ahead,
    Wait,
    Failed(LogError),
}

enum State {
    Starting,
    Following(RecordRange),
    Ended(LogError),
}

pub struct Tail {
    pub place: TopicPartition,
    state: RwLock<State>,
    changed: Notify,
    budget: Arc<TailBudget>,
}

impl Tail {
    pub(super) fn new(place: TopicPartition, budget: Arc<TailBudget>) -> Self {
        Self {
            place,
            state: RwLock::new(State::Starting),
            changed: Notify::new(),
            budget,
        }
    }

    /// Adds all that the log holds in `from..chunk.next`, and wakes the readers.
    pub fn feed(self: &Arc<Self>, from: i64, chunk: Chunk) {
        let bytes = chunk.records.iter().map(memory_bytes).sum();
        let entry = (Arc::downgrade(self), chunk.next);
        {
            let mut state = self.state.write();
            if matches!(*state, State::Starting) {
                *state = State::Following(RecordRange::empty_at(from));
            }
            let State::Following(range) = &mut *state else {
                return;
            };
            range.extend(from, chunk);
        }
        if bytes > 0 {
            self.budget.lock().add(entry, bytes, Instant::now());
            trim(&self.budget);
        }
        self.changed.notify_waiters();
    }

    /// Sends the readers of earlier offsets to the log itself.
    pub fn forget_before(&self, offset: i64) {
        if let State::Following(range) = &mut *self.state.write() {
            range.forget_before(offset);
        }
    }

    pub fn is_ended(&self) -> bool {
        matches!(*self.state.read(), State::Ended(_))
    }

    /// Tells a new tail where its partition ends, unless a feed has already done so.
    pub(super) fn start_at(&self, end: i64) {
        let mut state = self.state.write();
        if matches!(*state, State::Starting) {
            *state = State::Following(RecordRange::empty_at(end));
            self.changed.notify_waiters();
        }
    }

    /// Forgets everything, until the next start.
    pub(super) fn reset(&self) {
        let mut state = self.state.write();
        if matches!(*state, State::Following(_)) {
            *state = State::Starting;
        }
    }

    pub(super) fn end(&self, error: LogError) {
        *self.state.write() = State::Ended(error);
        self.changed.notify_waiters();
    }

    /// Take it before looking, so that no change is missed.
    pub(super) fn changed(&self) -> Notified<'_> {
        self.changed.notified()
    }

    pub(super) fn look(&self, position: i64, max_bytes: usize) -> Lookup {
        match &*self.state.read() {
            State::Starting => Lookup::Wait,
            State::Ended(error) => Lookup::Failed(error.clone()),
            State::Following(range) => match range.read(position, max_bytes) {
                Some(chunk) => Lookup::Found(chunk),
                None if position < range.start() => Lookup::Behind {
                    until: range.start(),
                },
                None if position > range.end() => Lookup::Ahead,
                None => Lookup::Wait,
            },
        }
    }
}

/// Takes from the tails what is too much or too old.
pub fn trim(budget: &TailBudget) {
    let evicted = budget.lock().evict(Instant::now());
    for (tail, until) in evicted {
        if let Some(tail) = tail.upgrade() {
            tail.forget_before(until);
        }
    }
}
