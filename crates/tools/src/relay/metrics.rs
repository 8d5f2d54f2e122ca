//! What a relay counts, and the state of its endpoints.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use rioni_metrics::{Sheet, process};
use rioni_runtime::clock;

#[derive(Default)]
pub struct Metrics {
    pub copied: AtomicU64,
    pub known: AtomicU64,
    pub looped: AtomicU64,
    pub parked: AtomicU64,
    pub backlog: Mutex<Option<i64>>,
    /// The time of the oldest event that is held, or 0.
    pub oldest_ms: AtomicI64,
    pub is_stopped: AtomicBool,
    /// How many subscriptions' copies are in each state.
    pub standbys: Mutex<Vec<(&'static str, usize)>>,
    pub source: Health,
    pub target: Health,
}

#[derive(Default)]
pub struct Health {
    is_down: AtomicBool,
}

impl Health {
    pub fn answered(&self, endpoint: &str) {
        if self.is_down.swap(false, Relaxed) {
            tracing::info!("the {endpoint} answers again");
        }
    }

    /// Logs an outage once, and returns the pause before the next try.
    pub fn failed(&self, endpoint: &str, cause: &str, failures_in_a_row: u32) -> Duration {
        if !self.is_down.swap(true, Relaxed) {
            tracing::warn!(cause, "waiting for the {endpoint}");
        }
        let longest = Duration::from_millis(100 << failures_in_a_row.min(5));
        longest.mul_f32(0.5 + fastrand::f32() / 2.0)
    }
}

impl Metrics {
    fn outcomes(&self) -> [(&'static str, u64); 4] {
        [
            ("copied", &self.copied),
            ("known", &self.known),
            ("looped", &self.looped),
            ("parked", &self.parked),
        ]
        .map(|(name, count)| (name, count.load(Relaxed)))
    }

    pub fn summary(&self) -> String {
        self.outcomes()
            .map(|(name, count)| format!("{count} {name}"))
            .join(", ")
    }

    fn lag_seconds(&self) -> f64 {
        match self.oldest_ms.load(Relaxed) {
            0 => 0.0,
            oldest => clock::now().millis().saturating_sub(oldest).max(0) as f64 / 1000.0,
        }
    }
}

type Labels = Vec<(&'static str, String)>;

/// The metrics of all that a relay copies. With `--event-type` they are labelled by name.
#[derive(Default)]
pub struct Board(Mutex<BTreeMap<Option<String>, Arc<Metrics>>>);

impl Board {
    pub fn of(&self, event_type: Option<&str>) -> Arc<Metrics> {
        self.0
            .lock()
            .entry(event_type.map(str::to_owned))
            .or_default()
            .clone()
    }

    pub fn forget(&self, event_type: &str) {
        self.0.lock().remove(&Some(event_type.to_owned()));
    }

    fn series<Rows>(&self, rows: impl Fn(&Metrics) -> Rows) -> Vec<(Labels, f64)>
    where
        Rows: IntoIterator<Item = (Labels, f64)>,
    {
        let mut series = Vec::new();
        for (name, metrics) in &*self.0.lock() {
            for (mut labels, value) in rows(metrics) {
                labels.extend(name.clone().map(|name| ("event_type", name)));
                series.push((labels, value));
            }
        }
        series
    }

    pub fn report(&self, sheet: &mut Sheet) {
        let by = |label, text: &str, value: f64| (vec![(label, text.to_owned())], value);
        let plain = |value: f64| (Labels::new(), value);
        sheet.counters(
            "rioni_relay_events_total",
            "Events that this relay has dealt with",
            self.series(|it| {
                it.outcomes()
                    .map(|(name, count)| by("outcome", name, count as f64))
            }),
        );
        sheet.gauges(
            "rioni_relay_backlog_events",
            "Offsets past the committed position",
            self.series(|it| it.backlog.lock().map(|count| plain(count as f64))),
        );
        sheet.gauges(
            "rioni_relay_lag_seconds",
            "The age of the oldest event on its way",
            self.series(|it| [plain(it.lag_seconds())]),
        );
        let up = |(name, health): (&str, &Health)| {
            by("end", name, f64::from(!health.is_down.load(Relaxed)))
        };
        sheet.gauges(
            "rioni_relay_end_up",
            "1 while the end answers",
            self.series(|it| [("from", &it.source), ("to", &it.target)].map(up)),
        );
        sheet.gauges(
            "rioni_relay_stopped",
            "1 while an error keeps the event type from being copied",
            self.series(|it| [plain(it.is_stopped.load(Relaxed).into())]),
        );
        let standbys = |it: &Metrics| it.standbys.lock().clone();
        sheet.gauges(
            "rioni_relay_subscriptions",
            "The source's subscriptions, by the state of their copies",
            self.series(|it| {
                standbys(it)
                    .into_iter()
                    .map(|(state, count)| by("state", state, count as f64))
            }),
        );
        process::report(sheet);
    }
}
