//! One partition of a stream: what has been read, sent and committed. No I/O.

use std::{collections::VecDeque, sync::Arc};

use rioni_metrics::Counters;
use rioni_model::{cursor::Position, subscription::dead_letter::Strikes};
use tokio::time::Instant;

use super::{filter_failures::HeldBack, schedule::StreamRules};
use crate::stream::fetch::Event;

pub struct AssignedPartition {
    pub committed: Position,
    /// Sent and not yet committed. Events are counted, since offsets have gaps.
    pub outstanding: VecDeque<Position>,
    buffer: VecDeque<Event>,
    pub buffer_bytes: usize,
    pub read_through: Position,
    /// Read, but not to be taken in until its failures are parked.
    pub held_back: Option<Box<HeldBack>>,
    /// Retention has passed the reader.
    pub overtaken: bool,
    /// All that the stream's `until` allows has been read.
    pub is_at_end: bool,
    pub handing_over_since: Option<Instant>,
    pub strikes: Option<Strikes>,
    /// The buffer goes out as soon as there is room, full or not.
    pub urgent: bool,
    pub last_line_at: Instant,
    pub keep_alives_in_a_row: usize,
    timespan_start_ms: Option<i64>,
    counters: Option<Arc<Counters>>,
}

impl AssignedPartition {
    pub fn new(
        committed: Position,
        strikes: Option<Strikes>,
        now: Instant,
        counters: Option<Arc<Counters>>,
    ) -> Self {
        Self {
            committed,
            outstanding: VecDeque::new(),
            buffer: VecDeque::new(),
            buffer_bytes: 0,
            read_through: committed,
            held_back: None,
            overtaken: false,
            is_at_end: false,
            handing_over_since: None,
            strikes,
            urgent: false,
            last_line_at: now,
            keep_alives_in_a_row: 0,
            timespan_start_ms: None,
            counters,
        }
    }

    pub fn receive(&mut self, events: impl Iterator<Item = Event>, through: Position) {
        for event in events.filter(|event| event.position > self.committed) {
            self.buffer_bytes += event.value.len();
            self.buffer.push_back(event);
        }
        self.read_through = through;
    }

    /// Returns how many sent events that settles, or `None` if it is not a step forward.
    pub fn commit(&mut self, position: Position) -> Option<usize> {
        if position <= self.committed {
            return None;
        }
        self.committed = position;
        // A client may commit past what it was sent.
        self.take(
            self.buffer
                .partition_point(|event| event.position <= position),
        );
        let settled = self.outstanding.partition_point(|sent| *sent <= position);
        self.outstanding.drain(..settled);
        Some(settled)
    }

    pub fn next_event(&self) -> Option<&Event> {
        self.buffer.front()
    }

    pub fn buffered_after(&self, position: Option<Position>) -> impl Iterator<Item = &Event> {
        let first = self
            .buffer
            .partition_point(|event| Some(event.position) <= position);
        self.buffer.range(first..)
    }

    pub fn cursor(&self) -> Position {
        self.outstanding.back().copied().unwrap_or(self.committed)
    }

    pub fn wants_more(&self, rules: &StreamRules) -> bool {
        self.handing_over_since.is_none()
            && self.held_back.is_none()
            && !self.is_at_end
            && self.buffer.len() < rules.pace.batch_limit.min(rules.max_uncommitted)
    }

    /// Nothing that has been read is still to be sent or committed.
    pub fn is_settled(&self) -> bool {
        self.buffer.is_empty() && self.outstanding.is_empty()
    }

    pub fn is_probing(&self) -> bool {
        let first = self
            .outstanding
            .front()
            .copied()
            .or(self.next_event().map(|event| event.position));
        self.strikes
            .zip(first)
            .is_some_and(|(strikes, first)| strikes.probes(first))
    }

    /// Whether the next event is to be given up instead of sent.
    pub fn must_give_up(&self, rules: &StreamRules) -> bool {
        let next = self.next_event().filter(|_| self.outstanding.is_empty());
        next.zip(self.strikes.zip(rules.policy))
            .is_some_and(|(event, (strikes, policy))| strikes.condemns(event.position, policy))
    }

    /// The batch that is due, if any, of at most `most` events.
    pub fn take_due(
        &mut self,
        most: usize,
        rules: &StreamRules,
        now_ms: i64,
    ) -> Option<Vec<Event>> {
        let (first, last) = (self.buffer.front()?, self.buffer.back()?);
        let timespan_end = rules
            .timespan_ms
            .map(|span| self.timespan_start_ms.unwrap_or(first.appended_at_ms) + span);
        if let Some(end) = timespan_end.filter(|end| last.appended_at_ms >= *end) {
            let within = self
                .buffer
                .iter()
                .take(most)
                .take_while(|event| event.appended_at_ms < end)
                .count();
            let batch = self.take(within.max(1));
            self.timespan_start_ms = batch.last().map(|event| event.appended_at_ms.max(end));
            return Some(batch);
        }
        (self.urgent || rules.is_eager || self.buffer.len() >= most).then(|| {
            self.timespan_start_ms = Some(now_ms);
            self.take(most.min(self.buffer.len()))
        })
    }

    pub fn count(&self, events: usize, bytes: usize) {
        if let Some(counters) = &self.counters {
            counters.streamed(events, bytes);
        }
    }

    pub fn note_sent(&mut self, batch: &[Event], now: Instant) {
        self.count(
            batch.len(),
            batch.iter().map(|event| event.value.len()).sum(),
        );
        self.outstanding
            .extend(batch.iter().map(|event| event.position));
        self.keep_alives_in_a_row = 0;
        self.urgent = false;
        self.last_line_at = now;
    }

    pub fn note_keep_alive(&mut self, now: Instant, now_ms: i64) {
        self.keep_alives_in_a_row += 1;
        self.last_line_at = now;
        self.timespan_start_ms = self.timespan_start_ms.map(|_| now_ms);
    }

    fn take(&mut self, count: usize) -> Vec<Event> {
        let batch: Vec<_> = self.buffer.drain(..count).collect();
        self.buffer_bytes -= batch.iter().map(|event| event.value.len()).sum::<usize>();
        batch
    }
}
