//! What a subscription's stream sends and when, and which of its clocks has run out. No I/O.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use rioni_model::{
    cursor::Position,
    subscription::{
        PartitionKey, SubscriptionCursor,
        dead_letter::{Policy, Strikes},
        ending::Ending,
    },
};
use tokio::time::Instant;
use uuid::Uuid;

use super::partition::AssignedPartition;
use crate::stream::{fetch::Event, pace::Pace, sink::Sink};

#[derive(Clone, Copy)]
pub struct StreamRules {
    pub pace: Pace,
    pub max_uncommitted: usize,
    pub commit_timeout: Duration,
    /// The longest grace once the client has gone.
    pub grace: Duration,
    pub timespan_ms: Option<i64>,
    pub policy: Option<Policy>,
    pub buffer_bytes: usize,
    /// Whether a batch goes out at once, full or not.
    pub is_eager: bool,
}

pub struct Schedule {
    pub rules: StreamRules,
    pub partitions: BTreeMap<PartitionKey, AssignedPartition>,
    /// Since when the stream has neither had a partition nor been promised one.
    pub idle_since: Option<Instant>,
    /// While it has no partition: another stream's, since every line needs a cursor.
    pub stand_in: Option<(PartitionKey, Position)>,
    /// Of the last line, while it has no partition.
    waiting_since: Instant,
    /// Goes out with the next line.
    pub info: Option<&'static str>,
    pub outstanding: usize,
    events_left: usize,
    started_at: Instant,
    commit_clock: Instant,
    last_served: Option<PartitionKey>,
}

impl Schedule {
    pub fn new(rules: StreamRules, now: Instant) -> Self {
        Self {
            rules,
            partitions: BTreeMap::new(),
            idle_since: None,
            stand_in: None,
            waiting_since: now,
            info: Some("Stream started"),
            outstanding: 0,
            events_left: rules.pace.stream_limit.unwrap_or(usize::MAX),
            started_at: now,
            commit_clock: now,
            last_served: None,
        }
    }

    /// Returns whether that was a step forward.
    pub fn commit(&mut self, key: &PartitionKey, position: Position) -> bool {
        let settled = self
            .partitions
            .get_mut(key)
            .and_then(|partition| partition.commit(position));
        self.outstanding -= settled.unwrap_or(0);
        settled.is_some()
    }

    pub fn remove(&mut self, key: &PartitionKey) {
        self.outstanding -= self
            .partitions
            .remove(key)
            .map_or(0, |partition| partition.outstanding.len());
    }

    pub fn restart_commit_clock(&mut self, now: Instant) {
        self.commit_clock = now;
    }

    /// The consumer is alive and working, so hand-overs wait for it too.
    pub fn heartbeat(&mut self, now: Instant) {
        self.restart_commit_clock(now);
        self.partitions
            .values_mut()
            .filter_map(|partition| partition.handing_over_since.as_mut())
            .for_each(|since| *since = now);
    }

    pub fn buffered_bytes(&self) -> usize {
        self.partitions
            .values()
            .map(|partition| partition.buffer_bytes)
            .sum()
    }

    pub fn is_over_budget(&self) -> bool {
        self.buffered_bytes() > self.rules.buffer_bytes
    }

    /// Writes every batch and keep-alive that is due.
    pub fn compose(&mut self, sink: &mut Sink, now: Instant, now_ms: i64) {
        let interval = self.rules.pace.flush_interval();
        let (timer_due, last_chance) = (
            |partition: &AssignedPartition| partition.last_line_at + interval <= now,
            now >= self.stream_deadline(),
        );
        for partition in self
            .partitions
            .values_mut()
            .filter(|partition| partition.next_event().is_some())
        {
            partition.urgent |=
                timer_due(partition) || last_chance || partition.overtaken || partition.is_at_end;
        }
        if self.is_over_budget() && self.room() > 0 {
            let sendable = self
                .partitions
                .values_mut()
                .filter(|partition| partition.handing_over_since.is_none());
            sendable
                .max_by_key(|partition| partition.buffer_bytes)
                .into_iter()
                .for_each(|partition| partition.urgent = true);
            self.info
                .get_or_insert("Batch flushed because of the stream's memory limit");
        }
        self.send_batches(sink, now, now_ms);
        for (key, partition) in self
            .partitions
            .iter_mut()
            .filter(|(_, partition)| timer_due(partition))
        {
            write(sink, key, partition, &[], self.info.take());
            partition.note_keep_alive(now, now_ms);
        }
        if self.partitions.is_empty() && self.waiting_since + interval <= now {
            self.waiting_since = now;
            self.write_without_partition(sink, "Waiting for a partition");
        }
    }

    /// Partitions are served round-robin, so that a busy one cannot use up `max_uncommitted`.
    fn send_batches(&mut self, sink: &mut Sink, now: Instant, now_ms: i64) {
        let (rules, mut room) = (self.rules, self.room());
        // One probe at a time in the whole stream, or a crash would count against an innocent event.
        let mut probe_under_way = self
            .partitions
            .values()
            .any(|partition| partition.is_probing() && !partition.outstanding.is_empty());
        let sendable = self.partitions.iter_mut().filter(|(_, partition)| {
            partition.handing_over_since.is_none() && partition.next_event().is_some()
        });
        let mut ready: VecDeque<_> = sendable.collect();
        ready
            .rotate_left(ready.partition_point(|(key, _)| Some(*key) <= self.last_served.as_ref()));
        while room > 0
            && let Some((key, partition)) = ready.pop_front()
        {
            let probing = partition.is_probing();
            if partition.must_give_up(&rules) || (probing && probe_under_way) {
                continue;
            }
            let most = if probing {
                1
            } else {
                rules.pace.batch_limit.min(room)
            };
            let Some(batch) = partition.take_due(most, &rules, now_ms) else {
                continue;
            };
            if self.outstanding == 0 {
                self.commit_clock = now;
            }
            partition.note_sent(&batch, now);
            write(sink, key, partition, &batch, self.info.take());
            probe_under_way |= probing;
            room -= batch.len();
            self.outstanding += batch.len();
            self.events_left -= batch.len();
            self.last_served = Some(key.clone());
            ready.push_back((key, partition));
        }
    }

    pub fn closing_line(&self, sink: &mut Sink, ending: Ending) {
        if !ending.has_closing_line() {
            return;
        }
        let info = sink.end_with(ending);
        match self.partitions.first_key_value() {
            Some((key, partition)) => write(sink, key, partition, &[], Some(info)),
            None => self.write_without_partition(sink, info),
        }
    }

    fn write_without_partition(&self, sink: &mut Sink, info: &str) {
        if let Some((key, position)) = &self.stand_in {
            let cursor = SubscriptionCursor::stand_in(key.cursor(*position));
            sink.subscription_batch(&cursor, &[], Some(info));
        }
    }

    /// `None` while nothing is uncommitted.
    pub fn commit_deadline(&self) -> Option<Instant> {
        (self.outstanding > 0).then(|| self.commit_clock + self.rules.commit_timeout)
    }

    /// The reason for which the stream should end now.
    pub fn ending(&self, now: Instant) -> Option<Ending> {
        let idle = |limit| {
            !self.partitions.is_empty()
                && self
                    .partitions
                    .values()
                    .all(|partition| partition.keep_alives_in_a_row >= limit)
        };
        if self.events_left == 0 && self.outstanding == 0 {
            return Some(Ending::StreamLimit);
        }
        let timed_out = self
            .deadlines()
            .find(|(deadline, _)| *deadline <= now)
            .map(|(_, ending)| ending);
        timed_out.or(self
            .rules
            .pace
            .keep_alive_limit
            .is_some_and(idle)
            .then_some(Ending::KeepAliveLimit))
    }

    /// When [`Self::ending`] may change by time alone.
    pub fn next_deadline(&self) -> Option<Instant> {
        self.deadlines().map(|(deadline, _)| deadline).min()
    }

    pub fn next_flush(&self) -> Instant {
        let last_lines = self.partitions.values().map(|it| it.last_line_at);
        last_lines.min().unwrap_or(self.waiting_since) + self.rules.pace.flush_interval()
    }

    /// Each partition that the stream leaves uncommitted, with its strikes if a policy counts them.
    pub fn failures(&self) -> Vec<(PartitionKey, Option<Strikes>)> {
        let failure = |(key, partition): (&PartitionKey, &AssignedPartition)| {
            let first = *partition.outstanding.front()?;
            let last = *partition
                .outstanding
                .get(self.rules.pace.batch_limit - 1)
                .or(partition.outstanding.back())?;
            let count = |policy| Strikes::after_failure(partition.strikes, first, last, policy);
            Some((key.clone(), self.rules.policy.map(count)))
        };
        self.partitions.iter().filter_map(failure).collect()
    }

    fn deadlines(&self) -> impl Iterator<Item = (Instant, Ending)> {
        let timeout = self.rules.commit_timeout;
        let blocking = self
            .partitions
            .values()
            .filter(|partition| !partition.outstanding.is_empty());
        let hand_over = blocking
            .filter_map(|partition| partition.handing_over_since)
            .min();
        let all = [
            (self.commit_deadline(), Ending::CommitTimeout),
            (
                hand_over.map(|since| since + timeout),
                Ending::HandOverOverdue,
            ),
            (Some(self.stream_deadline()), Ending::StreamTimeout),
            (
                self.idle_since.map(|since| since + timeout * 2),
                Ending::NoPartitions,
            ),
        ];
        all.into_iter()
            .filter_map(|(deadline, ending)| Some((deadline?, ending)))
    }

    fn stream_deadline(&self) -> Instant {
        self.started_at + self.rules.pace.stream_timeout
    }

    fn room(&self) -> usize {
        (self.rules.max_uncommitted - self.outstanding).min(self.events_left)
    }
}

fn write(
    sink: &mut Sink,
    key: &PartitionKey,
    partition: &AssignedPartition,
    events: &[Event],
    info: Option<&str>,
) {
    // The token is never verified, so it needs no system call for its randomness.
    let token: Uuid =
        uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid();
    sink.subscription_batch(
        &SubscriptionCursor {
            cursor: key.cursor(partition.cursor()),
            cursor_token: token.to_string(),
        },
        events,
        info,
    );
}
