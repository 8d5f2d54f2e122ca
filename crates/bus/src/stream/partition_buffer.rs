//! One partition of a low-level stream.

use std::sync::Arc;

use rioni_metrics::Counters;
use rioni_model::{
    cursor::{Cursor, Position},
    name::EventTypeName,
    subscription::PartitionKey,
};
use tokio::time::Instant;

use super::{fetch::Event, sink::Sink};

pub(super) struct PartitionBuffer {
    pub partition: u32,
    /// The cursor of the last line, counting one that is being written; or the start.
    pub sent: Position,
    /// The cursor of the next line.
    pub reached: Position,
    pub batch: Vec<Event>,
    pub batch_bytes: usize,
    pub last_line_at: Instant,
    pub keep_alives_in_a_row: usize,
    /// Since the last line.
    failures: Option<Failures>,
    passed_over: Option<Failures>,
    counters: Option<Arc<Counters>>,
}

struct Failures {
    count: u64,
    last: Position,
    cause: String,
}

impl Failures {
    fn add(before: &mut Option<Self>, (last, cause): (Position, String)) {
        let count = before.as_ref().map_or(0, |before| before.count) + 1;
        *before = Some(Self { count, last, cause });
    }
}

impl PartitionBuffer {
    pub fn new(
        partition: u32,
        start: Position,
        now: Instant,
        counters: Option<Arc<Counters>>,
    ) -> Self {
        Self {
            partition,
            sent: start,
            reached: start,
            batch: Vec::new(),
            batch_bytes: 0,
            last_line_at: now,
            keep_alives_in_a_row: 0,
            failures: None,
            passed_over: None,
            counters,
        }
    }

    pub fn push(&mut self, event: Event) {
        self.reached = event.position;
        self.batch_bytes += event.value.len();
        self.batch.push(event);
        self.keep_alives_in_a_row = 0;
    }

    pub fn note_passed_over(&mut self, record: (Position, String)) {
        Failures::add(&mut self.passed_over, record);
    }

    pub fn note_failure(&mut self, failure: (Position, String)) {
        Failures::add(&mut self.failures, failure);
        if let Some(counters) = &self.counters {
            counters.filter_failed(1);
        }
    }

    /// Whether a line would tell the client anything.
    pub fn has_news(&self) -> bool {
        !self.batch.is_empty() || self.reached != self.sent
    }

    /// Where a client that has had every line so far would go on.
    pub fn resume_point(&self) -> Position {
        if self.batch.is_empty() {
            self.reached
        } else {
            self.sent
        }
    }

    pub fn cursor(&self) -> Cursor {
        Cursor {
            partition: self.partition.to_string(),
            offset: self.reached.to_string(),
        }
    }

    pub fn key(&self, of: &EventTypeName) -> PartitionKey {
        PartitionKey {
            event_type: of.clone(),
            partition: self.partition,
        }
    }

    pub fn write(&mut self, of: &EventTypeName, sink: &mut Sink) {
        if self.batch.is_empty() {
            self.keep_alives_in_a_row += 1;
        }
        let passed_over = self
            .passed_over
            .take()
            .map(|Failures { count, last, cause }| {
                format!("Passed over {count} invalid record(s), last at offset {last}: {cause}")
            });
        let failures = self.failures.take().map(|Failures { count, last, cause }| {
            format!("The filter failed on {count} event(s), last at offset {last}: {cause}")
        });
        let info = failures
            .into_iter()
            .chain(passed_over)
            .reduce(|one, other| format!("{one}. {other}"));
        sink.batch(of.as_str(), &self.cursor(), &self.batch, info.as_deref());
        if let Some(counters) = &self.counters {
            counters.streamed(self.batch.len(), self.batch_bytes);
        }
        self.batch.clear();
        self.batch_bytes = 0;
        self.last_line_at = Instant::now();
    }
}
