//! What a window knows of the events that wait outside it.

use super::{Entry, OrderingKey, Rules};
use crate::{
    access::Attribute,
    cursor::Position,
    subscription::{PartitionKey, delivery::Ordering},
};

/// With the limit on their number, this gives the limit on their bytes.
const BYTES_PER_EVENT: i64 = 4096;
const LEAST_BYTES: i64 = 1 << 30;

/// What an event outside the window waits for. The numbers are the stored ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Time = 1,
    /// The earlier events of its key.
    Key = 2,
    /// A worker that may read its owner's events.
    Worker = 3,
}

/// If one event of a lane waits, the later ones do too.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    Key(OrderingKey),
    Owner(Attribute),
}

/// This JSON form is the stored one.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Waiting {
    pub partitions: Vec<WaitingIn>,
    pub bytes: i64,
    /// Of those that wait for their time. It may be too early.
    pub next_due_ms: Option<i64>,
    /// Whether some may be waiting for a worker.
    pub need_workers: bool,
    /// Whether some may be waiting for their keys.
    pub have_followers: bool,
    /// Whether some may have been put off on purpose, and not by a retry.
    pub are_scheduled: bool,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct WaitingIn {
    pub key: PartitionKey,
    pub events: i64,
    /// `None` from when it leaves until the store has named the next, within one transaction.
    pub oldest: Option<OldestWaiting>,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct OldestWaiting {
    pub number: i64,
    pub position: Position,
    pub late_since_ms: i64,
}

impl OldestWaiting {
    pub fn of(entry: &Entry) -> Self {
        Self {
            number: entry.number,
            position: entry.position,
            late_since_ms: entry.late_since_ms(),
        }
    }
}

impl Waiting {
    pub fn events(&self) -> i64 {
        self.partitions.iter().map(|one| one.events).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.partitions.is_empty()
    }

    /// How many more may wait.
    pub fn room(&self, most: i64) -> usize {
        match self.bytes < most.saturating_mul(BYTES_PER_EVENT).max(LEAST_BYTES) {
            true => (most - self.events()).max(0) as usize,
            false => 0,
        }
    }

    pub fn add(&mut self, entry: &Entry, wait: Wait) {
        let this = OldestWaiting::of(entry);
        match self.partitions.iter_mut().find(|one| one.key == entry.key) {
            Some(known) => {
                known.events += 1;
                if let Some(oldest) = known.oldest.as_mut().filter(|it| it.number > this.number) {
                    *oldest = this;
                }
            }
            None => self.partitions.push(WaitingIn {
                key: entry.key.clone(),
                events: 1,
                oldest: Some(this),
            }),
        }
        self.bytes += entry.stored_bytes as i64;
        self.are_scheduled |= entry.not_before_ms > 0;
        match wait {
            Wait::Time => self.note_due(entry.due_at_ms),
            Wait::Worker => self.need_workers = true,
            Wait::Key => self.have_followers = true,
        }
    }

    /// Whether some wait for an order that the subscription no longer has.
    pub fn are_held_in_vain(&self, rules: Rules) -> bool {
        self.have_followers && rules.delivery.ordering() == Ordering::Unordered
    }

    pub fn note_due(&mut self, at_ms: i64) {
        self.next_due_ms = Some(self.next_due_ms.map_or(at_ms, |known| known.min(at_ms)));
    }

    pub fn remove(&mut self, entry: &Entry) {
        if let Some(known) = self.partitions.iter_mut().find(|one| one.key == entry.key) {
            known.events -= 1;
            known.oldest.take_if(|it| it.number == entry.number);
        }
        self.partitions.retain(|one| one.events > 0);
        self.bytes -= entry.stored_bytes as i64;
        if self.is_empty() {
            *self = Self::default();
        }
    }
}
