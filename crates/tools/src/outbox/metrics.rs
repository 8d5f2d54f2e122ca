//! What an outbox counts, and the troubles that it logs once each.

use std::{
    collections::BTreeMap,
    fmt::Display,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use parking_lot::Mutex;
use rioni_metrics::{Sheet, process};

use super::rows::Backlog;

pub struct Metrics {
    pub published: AtomicU64,
    pub refused: AtomicU64,
    pub in_doubt: AtomicU64,
    pub scattered: AtomicU64,
    /// `None` while it cannot be measured.
    pub backlog: Mutex<Option<Backlog>>,
    pub database: Health,
    pub bus: Health,
    is_active: AtomicBool,
    /// Event types whose last try failed, with the cause.
    held: Mutex<BTreeMap<String, String>>,
}

pub struct Health {
    service: &'static str,
    is_down: AtomicBool,
}

impl Health {
    fn of(service: &'static str) -> Self {
        let is_down = false.into();
        Self { service, is_down }
    }

    fn is_down(&self) -> bool {
        self.is_down.load(Relaxed)
    }

    pub fn answered(&self) {
        if self.is_down.swap(false, Relaxed) {
            tracing::info!("the {} answers again", self.service);
        }
    }

    pub fn failed(&self, cause: &dyn Display) {
        if !self.is_down.swap(true, Relaxed) {
            tracing::warn!(%cause, "waiting for the {}", self.service);
        }
    }
}

impl Metrics {
    pub fn new() -> Self {
        Self {
            published: 0.into(),
            refused: 0.into(),
            in_doubt: 0.into(),
            scattered: 0.into(),
            backlog: Mutex::default(),
            database: Health::of("database"),
            bus: Health::of("bus"),
            is_active: false.into(),
            held: Mutex::default(),
        }
    }

    pub fn set_active(&self, is_active: bool) {
        self.is_active.store(is_active, Relaxed);
        self.held.lock().clear();
    }

    pub fn hold(&self, event_type: &str, cause: &str) {
        let last = (self.held.lock()).insert(event_type.to_owned(), cause.to_owned());
        if last.as_deref() != Some(cause) {
            tracing::warn!(event_type, cause, "an event type's rows are held up");
        }
    }

    pub fn resume(&self, event_type: &str) {
        if self.held.lock().remove(event_type).is_some() {
            tracing::info!(event_type, "an event type's rows are no longer held up");
        }
    }

    fn outcomes(&self) -> [(&'static str, u64); 3] {
        [
            ("published", &self.published),
            ("refused", &self.refused),
            ("in_doubt", &self.in_doubt),
        ]
        .map(|(name, count)| (name, count.load(Relaxed)))
    }

    pub fn summary(&self) -> String {
        let counts = self
            .outcomes()
            .map(|(name, count)| format!("{count} {name}"));
        counts.join(", ").replace('_', " ")
    }

    pub fn report(&self, sheet: &mut Sheet) {
        let label = |name, value: &str| vec![(name, value.to_owned())];
        sheet.counters(
            "rioni_outbox_rows_total",
            "Rows that this outbox has published or set aside",
            (self.outcomes()).map(|(name, count)| (label("outcome", name), count as f64)),
        );
        sheet.counters(
            "rioni_outbox_scattered_rows_total",
            "Rows that were partitioned by other values than the last row with their key",
            [(Vec::new(), self.scattered.load(Relaxed) as f64)],
        );
        if let Some(backlog) = *self.backlog.lock() {
            sheet.value(
                "rioni_outbox_waiting_rows",
                "Rows that are neither published nor set aside",
                backlog.waiting as f64,
            );
            sheet.value(
                "rioni_outbox_oldest_waiting_seconds",
                "The age of the oldest waiting row",
                backlog.oldest_ms.max(0) as f64 / 1000.0,
            );
            sheet.value(
                "rioni_outbox_set_aside_rows",
                "Rows that are set aside",
                backlog.set_aside as f64,
            );
        }
        sheet.value(
            "rioni_outbox_held_event_types",
            "Event types whose last try failed",
            self.held.lock().len() as f64,
        );
        sheet.value(
            "rioni_outbox_active",
            "1 for the outbox that publishes, and 0 for a standby",
            f64::from(self.is_active.load(Relaxed)),
        );
        sheet.gauges(
            "rioni_outbox_up",
            "1 while the service answers",
            [&self.database, &self.bus]
                .map(|it| (label("service", it.service), f64::from(!it.is_down()))),
        );
        process::report(sheet);
    }
}
