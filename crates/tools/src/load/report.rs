//! What a run prints: lines of JSON for a script, or a progress bar and a summary.

use std::{
    io::{self, Write},
    time::Duration,
};

use anyhow::{Context, ensure};
use hdrhistogram::Histogram;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use serde_json::{Map, json};

use super::ledger::Counts;

const HOUR_IN_MICROS: u64 = 3_600_000_000;

pub struct Latencies(Histogram<u64>);

impl Latencies {
    pub fn new() -> Self {
        Self(Histogram::new_with_max(HOUR_IN_MICROS, 3).expect("valid bounds"))
    }

    pub fn add(&mut self, time: Duration) {
        self.0.saturating_record(time.as_micros() as u64);
    }

    fn millis(&self, quantile: f64) -> f64 {
        self.0.value_at_quantile(quantile) as f64 / 1000.0
    }
}

#[derive(Serialize)]
pub struct Phase {
    #[serde(skip)]
    name: &'static str,
    /// Those that came within `seconds`.
    pub events: u32,
    seconds: f64,
    events_per_second: f64,
    pub p50_ms: f64,
    p99_ms: f64,
}

impl Phase {
    pub fn new(name: &'static str, events: u32, time: Duration, latencies: &Latencies) -> Self {
        Self {
            name,
            events,
            seconds: time.as_secs_f64(),
            events_per_second: f64::from(events) / time.as_secs_f64(),
            p50_ms: latencies.millis(0.5),
            p99_ms: latencies.millis(0.99),
        }
    }
}

pub struct Summary {
    pub events: u32,
    pub bytes: u64,
    pub phases: Vec<Phase>,
    pub counts: Counts,
    pub retried: u64,
}

impl Summary {
    /// Duplicates are no failure: delivery is at least once.
    pub fn verdict(&self) -> anyhow::Result<()> {
        let (events, lost, changed) = (self.events, self.lost(), self.counts.changed);
        ensure!(
            changed == 0,
            "{changed} of {events} events came back changed"
        );
        ensure!(
            lost == 0,
            "{lost} of {events} acknowledged events did not come back"
        );
        Ok(())
    }

    fn lost(&self) -> u32 {
        self.events - self.counts.received
    }

    fn json(&self) -> String {
        let named = |phase: &Phase| (phase.name.to_owned(), json!(phase));
        let summary = json!({
            "events": self.events,
            "bytes": self.bytes,
            "phases": Map::from_iter(self.phases.iter().map(named)),
            "lost": self.lost(),
            "duplicated": self.counts.duplicated,
            "changed": self.counts.changed,
            "foreign": self.counts.foreign,
            "retried": self.retried,
        });
        json!({"summary": summary}).to_string()
    }

    fn text(&self) -> String {
        let size = self.bytes / u64::from(self.events);
        let mut lines = vec![format!("{} events of about {size} bytes", self.events)];
        lines.extend(self.phases.iter().map(|phase| {
            format!(
                "{:<8}{:>9.0} events/s {:>7.1} MB/s   p50 {:.2} ms, p99 {:.2} ms {}",
                phase.name,
                phase.events_per_second,
                phase.events_per_second * size as f64 / 1e6,
                phase.p50_ms,
                phase.p99_ms,
                if phase.name == "live" {
                    "to receipt"
                } else {
                    "a batch"
                },
            )
        }));
        lines.push(format!(
            "{} lost, {} changed, {} duplicated, {} from others, {} batches retried",
            self.lost(),
            self.counts.changed,
            self.counts.duplicated,
            self.counts.foreign,
            self.retried,
        ));
        lines.join("\n")
    }
}

pub struct Report {
    json: bool,
    /// It draws only on a terminal.
    bar: ProgressBar,
}

impl Report {
    pub fn new(json: bool, events: u32) -> Self {
        let bar = match json {
            true => ProgressBar::hidden(),
            false => ProgressBar::new(events.into()),
        };
        let style =
            ProgressStyle::with_template("{msg:8}{wide_bar} {human_pos} events  {eta} left");
        let bar = bar.with_style(style.expect("a valid template"));
        Self { json, bar }
    }

    /// Marks the start and the end of `work`, and shows its progress in between.
    pub async fn phase<T>(
        &self,
        name: &'static str,
        progress: impl Fn() -> u32,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        self.bar.reset();
        self.bar.set_message(name);
        let show = async {
            loop {
                tokio::time::sleep(Duration::from_millis(100)).await;
                self.bar.set_position(progress().into());
            }
        };
        self.mark(name, "start")?;
        let done = tokio::select! {
            done = work => done?,
            never = show => never,
        };
        self.mark(name, "end")?;
        Ok(done)
    }

    pub fn summary(&self, summary: &Summary) -> anyhow::Result<()> {
        self.bar.finish_and_clear();
        print(&if self.json {
            summary.json()
        } else {
            summary.text()
        })
    }

    fn mark(&self, phase: &str, at: &str) -> anyhow::Result<()> {
        match self.json {
            true => print(&json!({"phase": phase, "at": at}).to_string()),
            false => Ok(()),
        }
    }
}

fn print(line: &str) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    let written = writeln!(out, "{line}").and_then(|()| out.flush());
    written.context("cannot write to standard output")
}
