//! What a relay counts, and the state of its endpoints.

use std::{
    sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use rioni_metrics::{Sheet, process};
use rioni_runtime::clock;

#[derive(Default)]
pub struct Metrics {
    pub copied: AtomicU64,
    pub known: AtomicU64,
    pub looped: AtomicU64,
    pub parked: AtomicU64,
    pub backlog: parking_lot::Mutex<Option<i64>>,
    /// The time of the oldest event that is held, or 0.
    pub oldest_ms: AtomicI64,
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

    pub fn report(&self, sheet: &mut Sheet) {
        let outcomes = self
            .outcomes()
            .map(|(name, count)| (vec![("outcome", name.to_owned())], count as f64));
        sheet.counters(
            "rioni_relay_events_total",
            "Events that this relay has dealt with",
            outcomes,
        );
        if let Some(backlog) = *self.backlog.lock() {
            sheet.value(
                "rioni_relay_backlog_events",
                "Offsets past the committed position",
                backlog as f64,
            );
        }
        let lag_ms = match self.oldest_ms.load(Relaxed) {
            0 => 0,
            oldest => clock::now().millis().saturating_sub(oldest).max(0),
        };
        sheet.value(
            "rioni_relay_lag_seconds",
            "The age of the oldest event on its way",
            lag_ms as f64 / 1000.0,
        );
        let ends = [("from", &self.source), ("to", &self.target)].map(|(endpoint, health)| {
            (
                vec![("end", endpoint.to_owned())],
                f64::from(!health.is_down.load(Relaxed)),
            )
        });
        sheet.gauges("rioni_relay_end_up", "1 while the end answers", ends);
        process::report(sheet);
    }
}
