//! Reading behind the tail. What a fetch brings beyond the asked size waits in a shared budget,
//! so that thousands of slow readers hold no more than a few fast ones.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    budget::{Budget, EntryId},
    range::{RecordRange, memory_bytes},
};
use crate::Chunk;

const MIN_FETCH_BYTES: usize = 256 << 10;
const MAX_FETCH_BYTES: usize = 2 << 20;
const STARTS_BYTES: usize = 32 << 20;

pub struct Backlog {
    limit_bytes: usize,
    ranges: Mutex<Budget<Arc<RecordRange>>>,
    /// The start of each fetch, until its reader has come for it. It is apart from the rest, so that
    /// a fetch moves every reader that is waiting for it.
    starts: Mutex<Budget<RecordRange>>,
    holders: AtomicUsize,
}

impl Backlog {
    pub fn new(limit_bytes: usize) -> Arc<Self> {
        // With less, a single reader would lose what it fetched before it could use it.
        let limit_bytes = limit_bytes.max(MAX_FETCH_BYTES);
        Arc::new(Self {
            limit_bytes,
            ranges: Mutex::new(Budget::new(limit_bytes)),
            starts: Mutex::new(Budget::new(STARTS_BYTES)),
            holders: AtomicUsize::new(0),
        })
    }

    /// Twice what the reader last used up, within its share of the budget.
    pub fn fetch_bytes(&self, used_bytes: usize) -> usize {
        let share = self.limit_bytes / 2 / (self.holders.load(Ordering::Relaxed) + 1);
        let wanted = used_bytes.saturating_mul(2);
        wanted.clamp(MIN_FETCH_BYTES, MAX_FETCH_BYTES).min(share)
    }

    /// Splits a fetch into the reader's next chunk and the rest.
    pub fn keep(self: &Arc<Self>, from: i64, chunk: Chunk, max_bytes: usize) -> ReadAhead {
        let bytes = chunk.records.iter().map(memory_bytes).sum();
        let mut range = RecordRange::empty_at(from);
        range.extend(from, chunk);
        let mut first = RecordRange::empty_at(from);
        let mut first_bytes = 0;
        if let Some(chunk) = range.read(from, max_bytes) {
            first_bytes = chunk.records.iter().map(memory_bytes).sum();
            first.extend(from, chunk);
        }
        // However large the flags let a record be, it must not evict itself.
        let first_bytes = first_bytes.min(STARTS_BYTES / 8);
        let first = self.starts.lock().add(first, first_bytes, Instant::now());
        let end = range.end();
        let id = (self.ranges.lock()).add(Arc::new(range), bytes, Instant::now());
        self.holders.fetch_add(1, Ordering::Relaxed);
        self.trim();
        ReadAhead {
            backlog: Arc::clone(self),
            first: Some(first),
            id,
            end,
            bytes,
        }
    }

    pub fn trim(&self) {
        let evicted = self.ranges.lock().evict(Instant::now());
        let starts = self.starts.lock().evict(Instant::now());
        drop((evicted, starts));
    }
}

/// One reader's claim on a fetch.
pub struct ReadAhead {
    backlog: Arc<Backlog>,
    first: Option<EntryId>,
    id: EntryId,
    pub end: i64,
    pub bytes: usize,
}

impl ReadAhead {
    /// `None` once it is used up or evicted.
    pub fn read(&mut self, from: i64, max_bytes: usize) -> Option<Chunk> {
        if let Some(first) = self.take_first() {
            return first.read(from, max_bytes);
        }
        let range = self.backlog.ranges.lock().get(self.id).cloned()?;
        range.read(from, max_bytes)
    }

    fn take_first(&mut self) -> Option<RecordRange> {
        let id = self.first.take()?;
        self.backlog.starts.lock().remove(id)
    }
}

impl Drop for ReadAhead {
    fn drop(&mut self) {
        self.backlog.holders.fetch_sub(1, Ordering::Relaxed);
        let range = self.backlog.ranges.lock().remove(self.id);
        drop((range, self.take_first()));
    }
}
