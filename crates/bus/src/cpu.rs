//! Sharing the processor: [`CpuQueue`] for publishers' batches, [`run_slice`] for readers' filters
//! and conversions. Work waits here and not in the runtime, where it would delay probes and the
//! lease too, and where nobody could tell how long the wait has become.
//!
//! Each has a permit for every core, and the operating system arbitrates between them. With shared
//! permits, a batch that takes microseconds would wait behind whole slices, a costly filter would
//! get publishers refused as an overload, and one huge batch for each core would stop every filter.

use std::{
    collections::VecDeque,
    num::NonZero,
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rioni_runtime::blocking::{LARGE_BYTES, off_thread, off_thread_if_large};
use tokio::sync::{Semaphore, SemaphorePermit};

/// A queue of less weight is an ordinary burst, however slow the machine: 512 small batches, or 64 large.
const BURST_WEIGHT: usize = 1024 * 1024;
const LEAST_WEIGHT: usize = BURST_WEIGHT / 512;
const MOST_WEIGHT: usize = BURST_WEIGHT / 64;
/// While a node is refusing, it lets a batch wait only this part of the longest wait. A long queue then
/// gets no more work done, and ties up its clients' connections until all their requests are late.
const WAIT_DIVISOR_IN_OVERLOAD: u32 = 8;
/// An overload is over once nothing has been refused for this long.
const OVERLOAD_LASTS: Duration = Duration::from_millis(500);
/// After this much work, the runtime's other tasks go first.
const YIELD_AFTER_MICROS: u64 = 2000;
/// How long a reader may keep a core, so that a costly filter cannot starve the other readers.
const SLICE: Duration = Duration::from_millis(10);

static READER_CORES: LazyLock<Semaphore> = LazyLock::new(permit_for_each_core);

fn permit_for_each_core() -> Semaphore {
    Semaphore::new(std::thread::available_parallelism().map_or(1, NonZero::get))
}

/// Waits for a core, and runs a part of a reader's work. `work` is told when to stop.
pub async fn run_slice<T: Send + 'static>(work: impl FnOnce(Instant) -> T + Send + 'static) -> T {
    let core = READER_CORES.acquire().await;
    off_thread(move || {
        let _core = core;
        work(Instant::now() + SLICE)
    })
    .await
}

/// Runs batches in the order of their arrival, and estimates the wait of the next one.
pub struct CpuQueue {
    longest_wait: Duration,
    /// Apart, so that a small batch never waits for a huge one.
    small: SizeClass,
    large: SizeClass,
}

struct SizeClass {
    cores: Semaphore,
    backlog: Mutex<Backlog>,
    worked_micros: AtomicU64,
}

#[derive(Default)]
struct Backlog {
    /// When each batch came, and its place in the queue then.
    arrivals: VecDeque<(Instant, usize)>,
    weight: usize,
    refused_at: Option<Instant>,
}

/// A place in the queue, given up on drop.
struct Ticket<'a> {
    backlog: &'a Mutex<Backlog>,
    weight: usize,
}

impl CpuQueue {
    pub fn new(longest_wait: Duration) -> Self {
        let class = || SizeClass {
            cores: permit_for_each_core(),
            backlog: Mutex::default(),
            worked_micros: AtomicU64::new(0),
        };
        Self {
            longest_wait,
            small: class(),
            large: class(),
        }
    }

    pub fn is_overloaded(&self) -> bool {
        let now = Instant::now();
        [&self.small, &self.large]
            .iter()
            .any(|class| class.backlog.lock().refuses(self.longest_wait, now))
    }

    pub async fn run<T: Send + 'static>(
        &self,
        input_bytes: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let class = if input_bytes < LARGE_BYTES {
            &self.small
        } else {
            &self.large
        };
        let _core = class.core(input_bytes).await;
        let started = Instant::now();
        let outcome = off_thread_if_large(input_bytes, work).await;
        let micros = started.elapsed().as_micros() as u64;
        class.worked_micros.fetch_add(micros, Ordering::Relaxed);
        outcome
    }
}

impl SizeClass {
    async fn core(&self, input_bytes: usize) -> Option<SemaphorePermit<'_>> {
        let ticket = Ticket {
            backlog: &self.backlog,
            weight: input_bytes.clamp(LEAST_WEIGHT, MOST_WEIGHT),
        };
        self.backlog.lock().join(ticket.weight, Instant::now());
        let core = self.cores.acquire().await.ok();
        if self.worked_micros.load(Ordering::Relaxed) >= YIELD_AFTER_MICROS {
            self.worked_micros.store(0, Ordering::Relaxed);
            // It keeps the core meanwhile, so that the batches among those tasks join the queue.
            tokio::task::yield_now().await;
        }
        core
    }
}

impl Backlog {
    fn join(&mut self, weight: usize, now: Instant) {
        self.arrivals.push_back((now, self.arrivals.len() + 1));
        self.weight += weight;
    }

    fn refuses(&mut self, longest_wait: Duration, now: Instant) -> bool {
        let is_overload =
            (self.refused_at).is_some_and(|at| now.saturating_duration_since(at) < OVERLOAD_LASTS);
        let divisor = if is_overload {
            WAIT_DIVISOR_IN_OVERLOAD
        } else {
            1
        };
        let refuses = self.is_too_long(longest_wait / divisor, now);
        if refuses {
            self.refused_at = Some(now);
        }
        refuses
    }

    /// Estimates a new batch's wait from the pace at which the oldest has moved up. Checking only the oldest
    /// batch's wait would refuse too late: at five times the load, the queue would be five times too long.
    fn is_too_long(&self, longest_wait: Duration, now: Instant) -> bool {
        let Some((since, place)) = self.arrivals.front() else {
            return false;
        };
        let waited = now.saturating_duration_since(*since);
        self.weight >= BURST_WEIGHT
            // A short sample says little about the pace.
            && waited >= longest_wait / 8
            && waited.mul_f64(self.arrivals.len() as f64 / *place as f64) > longest_wait
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let mut backlog = self.backlog.lock();
        backlog.arrivals.pop_front();
        backlog.weight -= self.weight;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_is_kept_short_for_as_long_as_refusals_go_on() {
        let mut backlog = Backlog::default();
        let start = Instant::now();
        (0..100).for_each(|_| backlog.join(MOST_WEIGHT, start));
        // The time, how long the oldest batch has waited by then, and the verdict.
        for (now_ms, waited_ms, expected) in [
            (3000, 1000, false),
            (3100, 2100, true),
            (3500, 1000, true),
            (3600, 200, false),
            (3900, 300, true),
            (4400, 1000, false),
        ] {
            let now = start + Duration::from_millis(now_ms);
            backlog.arrivals[0] = (now - Duration::from_millis(waited_ms), 100);
            assert_eq!(
                backlog.refuses(Duration::from_secs(2), now),
                expected,
                "at {now_ms}"
            );
        }
    }

    #[test]
    fn a_queue_is_too_long_when_it_is_both_past_a_burst_and_slow() {
        for (weight, waiting, first_place, waited_ms, expected) in [
            (MOST_WEIGHT, 63, 1, 60_000, false),
            (MOST_WEIGHT, 64, 1, 60_000, true),
            (LEAST_WEIGHT, 511, 1, 60_000, false),
            (LEAST_WEIGHT, 512, 1, 60_000, true),
            (LEAST_WEIGHT, 5000, 1, 100, false),
            (LEAST_WEIGHT, 5000, 5000, 1900, false),
            (LEAST_WEIGHT, 5000, 1000, 500, true),
            (LEAST_WEIGHT, 1000, 5000, 3000, false),
        ] {
            let mut backlog = Backlog::default();
            let start = Instant::now();
            (0..waiting).for_each(|_| backlog.join(weight, start));
            backlog.arrivals[0].1 = first_place;
            let now = start + Duration::from_millis(waited_ms);
            assert_eq!(
                backlog.is_too_long(Duration::from_secs(2), now),
                expected,
                "{waiting} of {weight}, from place {first_place} in {waited_ms} ms"
            );
        }
    }
}
