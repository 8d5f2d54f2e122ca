//! Counts the memory that the node's streams hold. Past the budget, each stream buffers less. At the
//! ceiling, a little higher, streams wait for room, and those whose clients have stalled are ended.

use std::{
    cmp::Reverse,
    collections::HashMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::sync::{CancellationToken, WaitForCancellationFuture};

/// From the budget to the ceiling.
const MARGIN_BYTES: usize = 64 << 20;
/// A stream that holds no more neither waits nor is ended.
const ALLOWANCE_BYTES: usize = 16 << 10;
/// A stream that has given nothing back for this long is stalled.
const STALLED_AFTER: Duration = Duration::from_secs(2);
/// Once a stream has waited this long, slow streams are ended as well as stalled ones.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(5);
const EVICTION_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Memory(Arc<NodeMemory>);

struct NodeMemory {
    budget_bytes: usize,
    used_bytes: AtomicUsize,
    started: Instant,
    accounts: Mutex<HashMap<u64, Weak<Balance>>>,
    next_account: AtomicU64,
    /// The streams that wait for room, in order. It holds the time of the last eviction.
    queue: tokio::sync::Mutex<Instant>,
}

/// What one stream holds.
#[derive(Clone)]
pub struct MemoryAccount(Arc<Balance>);

struct Balance {
    node: Arc<NodeMemory>,
    number: u64,
    used_bytes: AtomicUsize,
    /// When it last gave something back or held nothing, in milliseconds since `node.started`.
    moved_at_ms: AtomicU64,
    evicted: CancellationToken,
}

/// A part of the count, given back on drop.
pub struct Held {
    account: MemoryAccount,
    bytes: usize,
}

impl Memory {
    pub fn new(budget_bytes: usize) -> Self {
        Self(Arc::new(NodeMemory {
            budget_bytes,
            used_bytes: AtomicUsize::new(0),
            started: Instant::now(),
            accounts: Mutex::default(),
            next_account: AtomicU64::new(0),
            queue: tokio::sync::Mutex::new(Instant::now()),
        }))
    }

    pub fn used_bytes(&self) -> usize {
        self.0.used_bytes.load(Relaxed)
    }

    /// Once `evicted` is cancelled, the stream must give back all that it holds.
    pub fn account(&self, evicted: CancellationToken) -> MemoryAccount {
        let number = self.0.next_account.fetch_add(1, Relaxed);
        let balance = Arc::new(Balance {
            node: self.0.clone(),
            number,
            used_bytes: AtomicUsize::new(0),
            moved_at_ms: AtomicU64::new(0),
            evicted,
        });
        (self.0.accounts.lock()).insert(number, Arc::downgrade(&balance));
        MemoryAccount(balance)
    }
}

impl NodeMemory {
    fn ceiling_bytes(&self) -> usize {
        self.budget_bytes + MARGIN_BYTES
    }

    fn now_ms(&self) -> u64 {
        self.started.elapsed().as_millis() as u64
    }

    /// Ends the streams that hold most, until there is room for `wanted_bytes` and some more.
    fn evict(&self, wanted_bytes: usize, only_stalled: bool) {
        let accounts = Vec::from_iter(self.accounts.lock().values().cloned());
        let mut holders = Vec::from_iter(accounts.iter().filter_map(|account| {
            let balance = account.upgrade()?;
            let bytes = balance.used_bytes.load(Relaxed);
            let still_ms = (self.now_ms()).saturating_sub(balance.moved_at_ms.load(Relaxed));
            let is_stalled = Duration::from_millis(still_ms) >= STALLED_AFTER;
            let may_go = is_stalled || !only_stalled || balance.evicted.is_cancelled();
            (bytes > ALLOWANCE_BYTES && may_go).then_some((bytes, balance))
        }));
        // Streams that are ending already come first, since their memory will be free anyway.
        holders.sort_by_cached_key(|(bytes, it)| Reverse((it.evicted.is_cancelled(), *bytes)));
        let needed_bytes = self.used_bytes.load(Relaxed) + wanted_bytes + MARGIN_BYTES / 4;
        let mut excess_bytes = needed_bytes.saturating_sub(self.ceiling_bytes());
        for (bytes, balance) in holders {
            if excess_bytes == 0 {
                break;
            }
            tracing::warn!(bytes, "ending a stream that holds memory which others need");
            balance.evicted.cancel();
            excess_bytes = excess_bytes.saturating_sub(bytes);
        }
    }
}

impl MemoryAccount {
    /// Whether the node's streams are past their budget.
    pub fn is_memory_short(&self) -> bool {
        let node = &self.0.node;
        node.used_bytes.load(Relaxed) > node.budget_bytes
    }

    pub fn evicted(&self) -> WaitForCancellationFuture<'_> {
        self.0.evicted.cancelled()
    }

    /// For memory that takes the place of other memory, or is small.
    pub fn hold(&self, bytes: usize) -> Held {
        let mut held = Held {
            account: self.clone(),
            bytes: 0,
        };
        held.set(bytes);
        held
    }

    /// It holds a place in the node's queue, so it needs a task of its own.
    pub(super) async fn wait_for(self, bytes: usize) -> Held {
        let node = &self.0.node;
        let asked_at = Instant::now();
        let mut evicted_at = node.queue.lock().await;
        // An event may be larger than the margin, if the flags allow such events.
        while !self.has_room(bytes.min(MARGIN_BYTES / 2)) {
            if evicted_at.elapsed() >= EVICTION_INTERVAL {
                node.evict(bytes, asked_at.elapsed() < LONGEST_WAIT);
                *evicted_at = Instant::now();
            }
            sleep(POLL_INTERVAL).await;
        }
        self.hold(bytes)
    }

    fn has_room(&self, bytes: usize) -> bool {
        let node = &self.0.node;
        node.used_bytes.load(Relaxed) + bytes <= node.ceiling_bytes()
    }
}

impl Drop for Balance {
    fn drop(&mut self) {
        self.node.accounts.lock().remove(&self.number);
    }
}

impl Held {
    pub fn set(&mut self, bytes: usize) {
        if bytes == self.bytes {
            return;
        }
        let balance = &self.account.0;
        // The addition wraps, and so subtracts too.
        let change = bytes.wrapping_sub(self.bytes);
        balance.node.used_bytes.fetch_add(change, Relaxed);
        let before = balance.used_bytes.fetch_add(change, Relaxed);
        if bytes < self.bytes || before == 0 {
            balance.moved_at_ms.store(balance.node.now_ms(), Relaxed);
        }
        self.bytes = bytes;
    }

    /// Returns false, and changes nothing, if the stream has to wait for that much.
    pub(super) fn try_set(&mut self, bytes: usize) -> bool {
        let account = &self.account;
        let more_bytes = bytes.saturating_sub(self.bytes);
        let fits = more_bytes == 0
            || account.0.used_bytes.load(Relaxed) + more_bytes <= ALLOWANCE_BYTES
            || !account.is_memory_short() && account.has_room(more_bytes)
            // Nobody passes those who wait.
            || account.has_room(more_bytes) && account.0.node.queue.try_lock().is_ok();
        if fits {
            self.set(bytes);
        }
        fits
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.set(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    #[tokio::test(start_paused = true)]
    async fn at_the_ceiling_the_largest_stalled_stream_makes_room() {
        let memory = Memory::new(0);
        let tokens: [_; 3] = std::array::from_fn(|_| CancellationToken::new());
        let [large, small, moving] = tokens.clone().map(|token| memory.account(token));
        let (large, _small) = (large.hold(20 * MIB), small.hold(MIB));
        let mut moving = moving.hold(43 * MIB + 1000);
        let new_event = memory.account(CancellationToken::new());
        assert!(new_event.hold(0).try_set(ALLOWANCE_BYTES));
        assert!(!new_event.hold(0).try_set(MIB));

        let waiting = tokio::spawn(new_event.wait_for(MIB));
        for second in 0..3 {
            assert_eq!(memory.used_bytes(), 64 * MIB + 1000 - second);
            sleep(Duration::from_secs(1)).await;
            moving.set(43 * MIB + 999 - second);
        }

        assert_eq!(tokens.map(|it| it.is_cancelled()), [true, false, false]);
        drop(large);
        assert_eq!(waiting.await.unwrap().bytes, MIB);
    }
}
