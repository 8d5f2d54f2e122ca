//! The queue for the processor. Batches wait here and not in the runtime, where they would delay
//! probes and the lease too, and where nobody could tell how long the wait has become.

use std::{
    collections::VecDeque,
    num::NonZero,
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rioni_runtime::blocking::{LARGE_BYTES, off_thread_if_large};
use tokio::sync::{Semaphore, SemaphorePermit};

/// A queue of less weight is an ordinary burst, however slow the machine: 512 small batches, or 64 large.
const BURST_WEIGHT: usize = 1024 * 1024;
const LEAST_WEIGHT: usize = BURST_WEIGHT / 512;
const MOST_WEIGHT: usize = BURST_WEIGHT / 64;
/// After this much work, the runtime's other tasks go first.
const SLICE_MICROS: u64 = 2000;

pub struct Turns {
    longest_wait: Duration,
    /// Apart, so that a small batch never waits for a huge one.
    small: Lane,
    large: Lane,
}

struct Lane {
    cores: Semaphore,
    queue: Mutex<Queue>,
    worked_micros: AtomicU64,
}

#[derive(Default)]
struct Queue {
    /// When each batch came, and its place in the queue then.
    arrivals: VecDeque<(Instant, usize)>,
    weight: usize,
}

/// A place in the queue, given up on drop.
struct Place<'a> {
    queue: &'a Mutex<Queue>,
    weight: usize,
}

impl Turns {
    pub fn new(longest_wait: Duration) -> Self {
        let lane = || Lane {
            cores: Semaphore::new(std::thread::available_parallelism().map_or(1, NonZero::get)),
            queue: Mutex::default(),
            worked_micros: AtomicU64::new(0),
        };
        Self {
            longest_wait,
            small: lane(),
            large: lane(),
        }
    }

    pub fn is_overloaded(&self) -> bool {
        let now = Instant::now();
        [&self.small, &self.large]
            .iter()
            .any(|lane| lane.queue.lock().is_too_long(self.longest_wait, now))
    }

    pub async fn run<T: Send + 'static>(
        &self,
        input_bytes: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let lane = if input_bytes < LARGE_BYTES {
            &self.small
        } else {
            &self.large
        };
        let _turn = lane.turn(input_bytes).await;
        let started = Instant::now();
        let outcome = off_thread_if_large(input_bytes, work).await;
        let micros = started.elapsed().as_micros() as u64;
        lane.worked_micros.fetch_add(micros, Ordering::Relaxed);
        outcome
    }
}

impl Lane {
    async fn turn(&self, input_bytes: usize) -> Option<SemaphorePermit<'_>> {
        let place = Place {
            queue: &self.queue,
            weight: input_bytes.clamp(LEAST_WEIGHT, MOST_WEIGHT),
        };
        self.queue.lock().join(place.weight, Instant::now());
        let turn = self.cores.acquire().await.ok();
        if self.worked_micros.load(Ordering::Relaxed) >= SLICE_MICROS {
            self.worked_micros.store(0, Ordering::Relaxed);
            // With the turn in hand, so that the batches among those tasks join the queue.
            tokio::task::yield_now().await;
        }
        turn
    }
}

impl Queue {
    fn join(&mut self, weight: usize, now: Instant) {
        self.arrivals.push_back((now, self.arrivals.len() + 1));
        self.weight += weight;
    }

    /// Judges a newcomer's wait by the pace at which the first in line has moved up. Its wait
    /// alone would tell too late: by then, five times the load has queued five times the limit.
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

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut queue = self.queue.lock();
        queue.arrivals.pop_front();
        queue.weight -= self.weight;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
            let (mut queue, start) = (Queue::default(), Instant::now());
            (0..waiting).for_each(|_| queue.join(weight, start));
            queue.arrivals[0].1 = first_place;
            let now = start + Duration::from_millis(waited_ms);
            assert_eq!(
                queue.is_too_long(Duration::from_secs(2), now),
                expected,
                "{waiting} of {weight}, from place {first_place} in {waited_ms} ms"
            );
        }
    }
}
