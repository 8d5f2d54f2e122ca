//! Windows that tumble on source time, and when each is given out.

use std::{collections::BTreeMap, mem};

use super::{Counts, Finding, Pair, Settings, WindowReport, report::Statistics};

const WINDOW_BYTES: usize = 512;
/// For each distinct lag of a window.
const LAG_BYTES: usize = 40;

pub struct Windows {
    settings: Settings,
    pub totals: Counts,
    time: i64,
    /// By start. A window without events is never opened.
    open: BTreeMap<i64, Open>,
    /// A window that starts before this closes as soon as nothing in it waits.
    due_before: i64,
    distinct_lags: usize,
    findings: Vec<Finding>,
}

#[derive(Default)]
struct Open {
    counts: Counts,
    lags: BTreeMap<i64, u64>,
    waiting: u64,
}

impl Windows {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            totals: Counts::default(),
            time: 0,
            open: BTreeMap::new(),
            due_before: i64::MIN,
            distinct_lags: 0,
            findings: Vec::new(),
        }
    }

    pub fn time(&self) -> i64 {
        self.time
    }

    pub fn memory_bytes(&self) -> usize {
        self.open.len() * WINDOW_BYTES + self.distinct_lags * LAG_BYTES
    }

    pub fn take_findings(&mut self) -> Vec<Finding> {
        mem::take(&mut self.findings)
    }

    pub fn advance(&mut self, time: i64) {
        self.time = self.time.max(time);
        let settings = &self.settings;
        // Over a range, a window also waits for the last duplicate of its last pair.
        let hold = (settings.until).map_or(0, |_| 2 * (settings.lost_after + settings.disorder));
        let due_before = settings.window_start(self.time - hold);
        let newly_due = mem::replace(&mut self.due_before, due_before)..due_before;
        let settled = self.open.range(newly_due).filter(|(_, it)| it.waiting == 0);
        for start in Vec::from_iter(settled.map(|(&start, _)| start)) {
            self.close(start);
        }
    }

    /// Whether a source event counts. If so, its window stays open until [`Self::settle`].
    pub fn admit(&mut self, time: i64) -> bool {
        if !self.settings.covers(time) {
            return false;
        }
        let Some(window) = self.window_of(time) else {
            self.count(time, |counts| counts.out_of_order += 1);
            return false;
        };
        window.waiting += 1;
        true
    }

    pub fn settle(&mut self, time: i64) {
        let start = self.settings.window_start(time);
        if let Some(window) = self.open.get_mut(&start) {
            window.waiting = window.waiting.saturating_sub(1);
            if window.waiting == 0 && start < self.due_before {
                self.close(start);
            }
        }
    }

    pub fn pair(&mut self, key: &[u8], timestamp0: i64, timestamp1: i64) {
        let end = self.settings.window_start(timestamp0) + self.settings.window;
        let lag_ms = timestamp1 - timestamp0;
        let (late, clock_skew) = (timestamp1 >= end + self.settings.disorder, lag_ms < 0);
        self.count(timestamp0, |counts| {
            counts.count += 1;
            counts.late += u64::from(late);
            counts.clock_skew += u64::from(clock_skew);
        });
        if let Some(window) = self.window_of(timestamp0) {
            let occurrences = window.lags.entry(lag_ms).or_default();
            *occurrences += 1;
            let is_new = *occurrences == 1;
            self.distinct_lags += usize::from(is_new);
        }
        let key = str::from_utf8(key).map_or_else(|_| key.escape_ascii().to_string(), Into::into);
        self.findings.push(Finding::Pair(Pair {
            key,
            timestamp0,
            timestamp1,
            lag_ms,
            late,
            clock_skew,
        }));
    }

    /// In the window of that time while it is open, and else in the present one.
    pub fn count(&mut self, time: i64, add: impl Fn(&mut Counts)) {
        if !self.settings.covers(time) {
            return;
        }
        add(&mut self.totals);
        let present = self.settings.window_start(self.time);
        match self.window_of(time) {
            Some(window) => add(&mut window.counts),
            None => add(&mut self.open.entry(present).or_default().counts),
        }
    }

    /// For what may spoil the results even from outside the range, where only the totals have it.
    pub fn count_always(&mut self, time: i64, add: impl Fn(&mut Counts)) {
        match self.settings.covers(time) {
            true => self.count(time, add),
            false => add(&mut self.totals),
        }
    }

    /// False if none is open.
    pub fn close_oldest(&mut self) -> bool {
        let oldest = self.open.keys().next().copied();
        oldest.inspect(|&start| self.close(start)).is_some()
    }

    /// `None` once it has closed.
    fn window_of(&mut self, time: i64) -> Option<&mut Open> {
        let start = self.settings.window_start(time);
        match start < self.due_before {
            true => self.open.get_mut(&start),
            false => Some(self.open.entry(start).or_default()),
        }
    }

    fn close(&mut self, start: i64) {
        if let Some(Open { counts, lags, .. }) = self.open.remove(&start) {
            self.distinct_lags -= lags.len();
            self.findings.push(Finding::Window(Box::new(WindowReport {
                window_start: start,
                window_end: start + self.settings.window,
                lags: Statistics::of(&lags),
                counts,
            })));
        }
    }
}
