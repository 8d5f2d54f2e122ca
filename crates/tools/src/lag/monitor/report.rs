//! What is found, under the names that programs read.

use std::collections::BTreeMap;

use serde::Serialize;

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Finding {
    Pair(Pair),
    Window(Box<WindowReport>),
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Pair {
    pub key: String,
    pub timestamp0: i64,
    pub timestamp1: i64,
    pub lag_ms: i64,
    pub late: bool,
    pub clock_skew: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WindowReport {
    pub window_start: i64,
    pub window_end: i64,
    #[serde(flatten)]
    pub lags: Statistics,
    #[serde(flatten)]
    pub counts: Counts,
}

/// All are `None` without a pair.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Statistics {
    pub min_lag_ms: Option<i64>,
    pub max_lag_ms: Option<i64>,
    pub avg_lag_ms: Option<f64>,
    pub stddev_lag_ms: Option<f64>,
    pub p50_lag_ms: Option<i64>,
    pub p95_lag_ms: Option<i64>,
    pub p99_lag_ms: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    /// Of pairs.
    pub count: u64,
    pub lost: u64,
    pub late: u64,
    pub duplicated: u64,
    pub clock_skew: u64,
    pub unmatched: u64,
    pub out_of_order: u64,
    pub pending: u64,
    pub unreadable: u64,
    pub dropped: u64,
}

impl Counts {
    pub fn named(&self) -> [(&'static str, u64); 10] {
        [
            ("paired", self.count),
            ("lost", self.lost),
            ("late", self.late),
            ("duplicated", self.duplicated),
            ("clock_skew", self.clock_skew),
            ("unmatched", self.unmatched),
            ("out_of_order", self.out_of_order),
            ("pending", self.pending),
            ("unreadable", self.unreadable),
            ("dropped", self.dropped),
        ]
    }
}

impl Statistics {
    /// From how often each lag occurred.
    pub fn of(lags: &BTreeMap<i64, u64>) -> Self {
        let count: u64 = lags.values().sum();
        let mean = |term: &dyn Fn(f64) -> f64| {
            let terms = lags.iter().map(|(&lag, &n)| term(lag as f64) * n as f64);
            (count > 0).then(|| terms.sum::<f64>() / count as f64)
        };
        let percentile = |percent: u64| {
            let (rank, mut seen) = ((count * percent).div_ceil(100), 0);
            lags.iter().find_map(|(&lag, n)| {
                seen += n;
                (seen >= rank).then_some(lag)
            })
        };
        let average = mean(&|lag| lag);
        let variance = average.and_then(|average| mean(&|lag| (lag - average).powi(2)));
        Self {
            min_lag_ms: percentile(0),
            max_lag_ms: percentile(100),
            avg_lag_ms: average,
            stddev_lag_ms: variance.map(f64::sqrt),
            p50_lag_ms: percentile(50),
            p95_lag_ms: percentile(95),
            p99_lag_ms: percentile(99),
        }
    }
}
