//! How late a pipeline runs: pairs the events of its two ends, and sums them up in windows.
//! It is pure. Times are milliseconds since the epoch, and the caller brings the wall clock.

mod matcher;
mod progress;
mod report;
#[cfg(test)]
mod tests;
mod windows;

use std::{cmp::Reverse, collections::BinaryHeap, sync::Arc};

pub use self::report::{Counts, Finding, Pair, WindowReport};
use self::{matcher::Matcher, progress::Progress};

/// The year 9999. Sums of such times and of the settings cannot overflow.
pub const LATEST_TIME: i64 = 253_402_300_799_999;
/// An observation in the heap, which may have twice the room that it needs, without its key.
const SORTED_BYTES: usize = 112;

type Key = Arc<[u8]>;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// At least 1.
    pub window: i64,
    pub disorder: i64,
    pub lost_after: i64,
    pub since: i64,
    pub until: Option<i64>,
    pub memory_bytes: usize,
}

/// At the same time, a source comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Source,
    Target,
}

#[derive(Clone, Debug)]
pub struct Observation {
    pub key: Key,
    pub time: i64,
    pub appended_at: i64,
}

/// Takes the partitions' events in any interleaving, and gives them to the matcher in time order.
pub struct Monitor {
    settings: Settings,
    progress: Progress,
    sorted: BinaryHeap<Reverse<(i64, Side, Key)>>,
    sorted_bytes: usize,
    matcher: Matcher,
}

impl Settings {
    /// Earlier events cannot change what is counted.
    pub fn first_time(&self) -> i64 {
        (self.since - self.lost_after - self.disorder).max(0)
    }

    /// By then, every event of the range is paired or lost.
    fn horizon(&self) -> i64 {
        (self.until).map_or(i64::MAX, |until| until + self.lost_after + self.disorder)
    }

    fn covers(&self, time: i64) -> bool {
        time >= self.since && self.until.is_none_or(|until| time < until)
    }

    fn window_start(&self, time: i64) -> i64 {
        time - time.rem_euclid(self.window)
    }
}

impl Monitor {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            progress: Progress::new(settings),
            sorted: BinaryHeap::new(),
            sorted_bytes: 0,
            matcher: Matcher::new(settings),
        }
    }

    /// Partitions are numbered in the order in which they are added, across both sides.
    pub fn add_partition(&mut self, side: Side) {
        self.progress.add(side);
    }

    /// The partition to read next, so that a backlog is not read into memory. `None` at the end.
    pub fn furthest_behind(&self) -> Option<usize> {
        let has_more = self.time() < self.settings.horizon();
        self.progress.furthest_behind().filter(|_| has_more)
    }

    pub fn observe(&mut self, partition: usize, observation: Observation, now: i64) {
        let side = self.progress.saw(partition, &observation, now);
        let Observation { key, time, .. } = observation;
        if time < self.settings.horizon() {
            self.sorted_bytes += SORTED_BYTES + key.len();
            self.sorted.push(Reverse((time, side, key)));
        }
    }

    pub fn unreadable(&mut self, appended_at: i64) {
        (self.matcher.windows).count_always(appended_at, |counts| counts.unreadable += 1);
    }

    /// All that the partition had when the wall clock showed `at` has been observed.
    pub fn caught_up(&mut self, partition: usize, at: i64) {
        self.progress.caught_up(partition, at);
    }

    /// Works through what nothing can precede any more, and keeps the bound on memory.
    pub fn step(&mut self, now: i64) -> Vec<Finding> {
        let time = self.progress.lowest().min(now) - self.settings.disorder;
        self.release(time, time);
        while self.memory_bytes() > self.settings.memory_bytes && self.drop_oldest() {}
        self.matcher.windows.take_findings()
    }

    /// Gives the rest. What might still have found its partner is `pending`.
    pub fn finish(&mut self) -> Vec<Finding> {
        let is_all_read = self.progress.furthest_behind().is_none();
        let known_until = match is_all_read {
            true => self.progress.lowest(),
            false => self.time(),
        };
        self.release(i64::MAX, known_until);
        self.matcher.finish();
        self.matcher.windows.take_findings()
    }

    /// Everything earlier has been through the matcher.
    pub fn time(&self) -> i64 {
        self.matcher.windows.time()
    }

    pub fn totals(&self) -> Counts {
        self.matcher.windows.totals
    }

    /// An estimate, on the high side.
    pub fn memory_bytes(&self) -> usize {
        self.sorted_bytes + self.matcher.memory_bytes()
    }

    fn release(&mut self, before: i64, known_until: i64) {
        while let Some((time, side, key)) = self.take_before(before) {
            self.matcher.advance(time.min(known_until));
            self.matcher.take(side, key, time);
        }
        self.matcher.advance(known_until);
    }

    fn take_before(&mut self, before: i64) -> Option<(i64, Side, Key)> {
        self.sorted.peek().filter(|first| first.0.0 < before)?;
        let Reverse(first) = self.sorted.pop()?;
        self.sorted_bytes -= SORTED_BYTES + first.2.len();
        Some(first)
    }

    fn drop_oldest(&mut self) -> bool {
        if self.matcher.drop_oldest() {
            return true;
        }
        let Some((time, ..)) = self.take_before(i64::MAX) else {
            return self.matcher.windows.close_oldest();
        };
        (self.matcher.windows).count_always(time, |counts| counts.dropped += 1);
        true
    }
}
