//! A node's requests, refusals, connections and streams.

use std::{
    collections::{BTreeMap, HashMap},
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use parking_lot::Mutex;
use prometheus_client::metrics::{gauge::Gauge, histogram::Histogram};

use super::Sheet;

const BUCKET_SECONDS: [f64; 12] = [
    0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0, 30.0,
];

macro_rules! causes {
    ($($variant:ident = $label:literal),+ $(,)?) => {
        /// Why a request was not done, or not all of it.
        #[derive(Clone, Copy, Debug)]
        pub enum Cause { $($variant),+ }

        const CAUSES: &[&str] = &[$($label),+];
    };
}

causes! {
    InvalidEvent = "invalid_event",
    InvalidRequest = "invalid_request",
    Malformed = "malformed",
    TooLarge = "too_large",
    Unauthenticated = "unauthenticated",
    Forbidden = "forbidden",
    NotFound = "not_found",
    Conflict = "conflict",
    Quota = "quota",
    Overloaded = "overloaded",
    Lease = "lease",
    Store = "store",
    Log = "log",
    PartlyWritten = "partly_written",
    IdentityProvider = "identity_provider",
    Unavailable = "unavailable",
}

#[derive(Default)]
pub struct Traffic {
    /// By route template, then by method.
    routes: Mutex<HashMap<String, BTreeMap<&'static str, Operation>>>,
    refusals: [AtomicU64; CAUSES.len()],
    connections: Gauge,
    streams: Gauge,
}

#[derive(Clone)]
pub struct Operation {
    pub by_status: BTreeMap<u16, u64>,
    pub total_time: Duration,
    seconds: Histogram,
}

/// Counts as open until it is dropped.
pub struct Open(Gauge);

impl Open {
    fn new(gauge: &Gauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Traffic {
    /// Allocates only for the first request of its kind.
    pub fn answered(&self, route: &str, method: &'static str, status: u16, took: Duration) {
        let mut routes = self.routes.lock();
        let methods = match routes.get_mut(route) {
            Some(methods) => methods,
            None => routes.entry(route.to_owned()).or_default(),
        };
        let operation = methods.entry(method).or_insert_with(|| Operation {
            by_status: BTreeMap::new(),
            total_time: Duration::ZERO,
            seconds: Histogram::new(BUCKET_SECONDS),
        });
        *operation.by_status.entry(status).or_default() += 1;
        operation.total_time += took;
        operation.seconds.observe(took.as_secs_f64());
    }

    pub fn refused(&self, cause: Cause) {
        self.refusals[cause as usize].fetch_add(1, Ordering::Relaxed);
    }

    pub fn open_connection(&self) -> Open {
        Open::new(&self.connections)
    }

    pub fn open_stream(&self) -> Open {
        Open::new(&self.streams)
    }

    /// Each with its route and its method.
    pub fn operations(&self) -> Vec<(String, &'static str, Operation)> {
        let mut all = Vec::new();
        for (route, methods) in &*self.routes.lock() {
            for (method, operation) in methods {
                all.push((route.clone(), *method, operation.clone()));
            }
        }
        all
    }

    pub fn report(&self, sheet: &mut Sheet) {
        let mut counts = Vec::new();
        let mut durations = Vec::new();
        for (route, method, operation) in self.operations() {
            let labels = vec![("route", route), ("method", method.to_owned())];
            for (status, count) in operation.by_status {
                let mut labels = labels.clone();
                labels.push(("status", status.to_string()));
                counts.push((labels, count as f64));
            }
            durations.push((labels, operation.seconds));
        }
        sheet.counters("rioni_http_requests_total", "Requests answered", counts);
        sheet.histograms(
            "rioni_http_request_duration_seconds",
            "Time from a request's head to its reply's",
            durations,
        );
        let refusals = CAUSES.iter().zip(&self.refusals).map(|(cause, count)| {
            let count = count.load(Ordering::Relaxed) as f64;
            (vec![("cause", (*cause).to_owned())], count)
        });
        sheet.counters(
            "rioni_refusals_total",
            "Requests not done, or only in part",
            refusals,
        );
        let connections = self.connections.get() as f64;
        let streams = self.streams.get() as f64;
        sheet.value("rioni_open_connections", "Open connections", connections);
        sheet.value("rioni_open_streams", "Open streams of both kinds", streams);
    }
}
