//! Where findings go: the terminal, event types or topics, and Prometheus.

use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use rioni_metrics::{ServeSheet, Sheet};
use rioni_model::timestamp::Timestamp;
use rioni_terminal::output;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::{
    flags::OutputFlags,
    monitor::{Counts, Finding, Monitor, WindowReport},
    side::Warnings,
};
use crate::endpoint::{
    flags::{Address, OutputAccess},
    writer::JsonWriter,
};

const HEAD: [&str; 11] = [
    "COUNT",
    "MIN_MS",
    "AVG_MS",
    "P50_MS",
    "P95_MS",
    "P99_MS",
    "MAX_MS",
    "STDDEV_MS",
    "LOST",
    "LATE",
    "DUPLICATED",
];

pub struct Outputs {
    flags: OutputFlags,
    windows: Option<JsonWriter>,
    pairs: Option<JsonWriter>,
    state: Arc<Mutex<State>>,
    drops: Warnings,
    _metrics: Option<AbortOnDropHandle<()>>,
}

#[derive(Default)]
struct State {
    totals: Counts,
    time: i64,
    memory_bytes: usize,
    /// The latest one that has pairs.
    window: Option<WindowReport>,
}

impl Outputs {
    pub async fn open(
        flags: OutputFlags,
        access: &OutputAccess,
        serve_sheet: ServeSheet,
    ) -> anyhow::Result<Self> {
        let state = Arc::<Mutex<State>>::default();
        let mut metrics = None;
        if let Some(wanted) = &flags.metrics_listen {
            let listener = (TcpListener::bind(wanted).await)
                .with_context(|| format!("cannot listen on --metrics-listen {wanted}"))?;
            output::tell(&format!(
                "metrics are at http://{}/metrics",
                listener.local_addr()?
            ));
            let state = state.clone();
            metrics = Some(serve_sheet(
                listener,
                Box::new(move |sheet| state.lock().report(sheet)),
            ));
        }
        let outputs = Self {
            windows: writer(flags.output.as_ref(), access).await?,
            pairs: writer(flags.pairs_output.as_ref(), access).await?,
            flags,
            state,
            drops: Warnings::default(),
            _metrics: metrics,
        };
        if !outputs.flags.json {
            output::line(&row("WINDOW", HEAD.map(str::to_owned), "OTHER"))?;
        }
        Ok(outputs)
    }

    pub async fn write(&mut self, findings: Vec<Finding>, monitor: &Monitor) -> anyhow::Result<()> {
        self.note(&findings, monitor);
        let (mut shown, mut windows, mut pairs) = (String::new(), Vec::new(), Vec::new());
        let shows_pairs = self.flags.json && !self.flags.no_pairs;
        for finding in &findings {
            let (is_shown, lines) = match finding {
                Finding::Pair(_) if !shows_pairs && self.pairs.is_none() => continue,
                Finding::Pair(_) => (shows_pairs, &mut pairs),
                Finding::Window(window) => {
                    if !self.flags.json {
                        shown.extend([&window_row(window), "\n"]);
                    }
                    (self.flags.json, &mut windows)
                }
            };
            let line = serde_json::to_string(finding)?;
            if is_shown {
                shown.extend([&line, "\n"]);
            }
            lines.push(line);
        }
        for (writer, lines) in [(&mut self.pairs, pairs), (&mut self.windows, windows)] {
            if let Some(writer) = writer {
                writer
                    .send(&lines)
                    .await
                    .context("cannot write the output")?;
            }
        }
        output::write(shown.as_bytes())
    }

    pub fn totals(&self, totals: Counts) -> anyhow::Result<()> {
        let named = totals.named();
        let shown = named
            .iter()
            .enumerate()
            .filter(|(index, it)| *index < 4 || it.1 > 0);
        let text = format!("total: {}", listed(shown.map(|(_, it)| it)));
        if self.flags.json {
            output::tell(&text);
            return Ok(());
        }
        output::line(&text)
    }

    fn note(&self, findings: &[Finding], monitor: &Monitor) {
        let (mut state, totals) = (self.state.lock(), monitor.totals());
        if totals.dropped > state.totals.dropped {
            self.drops.give(|| {
                format!(
                    "--memory-mib is used up, and {} events have been dropped so far; raise it, or shorten --lost-after",
                    totals.dropped
                )
            });
        }
        (state.totals, state.time) = (totals, monitor.time());
        state.memory_bytes = monitor.memory_bytes();
        for finding in findings {
            if let Finding::Window(window) = finding
                && window.counts.count > 0
                && (state.window.as_ref())
                    .is_none_or(|last| last.window_start < window.window_start)
            {
                state.window = Some((**window).clone());
            }
        }
    }
}

impl State {
    fn report(&self, sheet: &mut Sheet) {
        let seconds = |millis: i64| millis as f64 / 1000.0;
        let totals = self
            .totals
            .named()
            .map(|(name, n)| (vec![("outcome", name.to_owned())], n as f64));
        sheet.counters(
            "rioni_lag_events_total",
            "Events, by what became of them",
            totals,
        );
        let help = "The time up to which events have been paired";
        sheet.value(
            "rioni_lag_progress_timestamp_seconds",
            help,
            seconds(self.time),
        );
        let help = "What counts against --memory-mib";
        sheet.value("rioni_lag_memory_bytes", help, self.memory_bytes as f64);
        let Some(WindowReport {
            window_end, lags, ..
        }) = &self.window
        else {
            return;
        };
        let help = "The end of the latest window with pairs";
        sheet.value(
            "rioni_lag_window_end_timestamp_seconds",
            help,
            seconds(*window_end),
        );
        let statistics = [
            ("min", lags.min_lag_ms.map(seconds)),
            ("max", lags.max_lag_ms.map(seconds)),
            ("avg", lags.avg_lag_ms.map(|millis| millis / 1000.0)),
            ("stddev", lags.stddev_lag_ms.map(|millis| millis / 1000.0)),
            ("p50", lags.p50_lag_ms.map(seconds)),
            ("p95", lags.p95_lag_ms.map(seconds)),
            ("p99", lags.p99_lag_ms.map(seconds)),
        ];
        let rows = (statistics.into_iter())
            .filter_map(|(name, value)| Some((vec![("statistic", name.to_owned())], value?)));
        sheet.gauges("rioni_lag_window_seconds", "The lag in that window", rows);
    }
}

async fn writer(
    address: Option<&Address>,
    access: &OutputAccess,
) -> anyhow::Result<Option<JsonWriter>> {
    let Some(address) = address else {
        return Ok(None);
    };
    let writer = JsonWriter::open(access.endpoint(address)?).await;
    (writer.map(Some)).with_context(|| format!("the output {address}"))
}

fn window_row(window: &WindowReport) -> String {
    let WindowReport { lags, counts, .. } = window;
    let whole = |lag: Option<i64>| lag.map_or("-".to_owned(), |lag| lag.to_string());
    let rounded = |lag: Option<f64>| lag.map_or("-".to_owned(), |lag| format!("{lag:.1}"));
    let cells = [
        counts.count.to_string(),
        whole(lags.min_lag_ms),
        rounded(lags.avg_lag_ms),
        whole(lags.p50_lag_ms),
        whole(lags.p95_lag_ms),
        whole(lags.p99_lag_ms),
        whole(lags.max_lag_ms),
        rounded(lags.stddev_lag_ms),
        counts.lost.to_string(),
        counts.late.to_string(),
        counts.duplicated.to_string(),
    ];
    let other = listed(counts.named()[4..].iter().filter(|it| it.1 > 0));
    let start = Timestamp::from_millis(window.window_start);
    row(&start.to_string(), cells, &other)
}

/// The widths are fixed, since rows are printed as they come.
fn row(window: &str, cells: [String; HEAD.len()], other: &str) -> String {
    let padded = |(cell, head): (&String, &str)| format!(" {cell:>0$}", head.len().max(7));
    let cells: String = cells.iter().zip(HEAD).map(padded).collect();
    format!("{window:<24}{cells}  {other}")
        .trim_end()
        .to_owned()
}

fn listed<'a>(counts: impl Iterator<Item = &'a (&'static str, u64)>) -> String {
    Vec::from_iter(counts.map(|(name, count)| format!("{count} {name}"))).join(", ")
}
