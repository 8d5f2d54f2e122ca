//! The health of a subscription that is read by streams.

use std::collections::HashMap;

use super::{
    Facts, Finding, HealthState, PartitionFacts,
    facts::{backlog, oldest_ms},
    pace,
};
use crate::wording::span;

/// One stream that ends with events uncommitted is an ordinary deploy.
const STREAMS_OF_A_CRASH_LOOP: u32 = 2;
/// In units of patience: for how long a failed stream counts, and the longest that a busy one may neglect a partition.
const LONG: i64 = 10;

pub fn diagnose(facts: &Facts) -> Vec<Finding> {
    let patience_ms = facts.patience_ms;
    let is_within = |ago_ms: Option<i64>, limit_ms| ago_ms.is_some_and(|millis| millis < limit_ms);
    let committing = (facts.partitions.iter()).filter(|it| is_within(it.committed_ms, patience_ms));
    // Each stream that commits, with how many turns a partition of it may have to wait.
    let mut turns = HashMap::<_, i64>::from_iter(committing.filter_map(|it| Some((it.holder?, 1))));
    for stream in facts.waiting().iter().filter_map(|it| it.holder) {
        turns
            .entry(stream)
            .and_modify(|count| *count = LONG.min(*count + 1));
    }
    let has_consumer = facts.partitions.iter().any(|it| it.holder.is_some());

    let (mut failing, mut stalled, mut unread) = (Vec::new(), Vec::new(), Vec::new());
    for partition in facts.waiting() {
        let failures = match is_within(partition.failed_ms, LONG * patience_ms) {
            true => partition.failed_streams,
            false => 0,
        };
        match partition.holder {
            _ if failures >= STREAMS_OF_A_CRASH_LOOP => failing.push(partition),
            Some(stream) => {
                let limit_ms = turns.get(&stream).unwrap_or(&1) * patience_ms;
                stalled.extend((still_ms(partition, failures) >= limit_ms).then_some(partition));
            }
            // Beside other streams, it may only be changing hands.
            None if has_consumer && oldest_ms(&[partition]) < Some(patience_ms) => {}
            None => unread.push(partition),
        }
    }

    let mut findings = Vec::new();
    if let Some(streams) = failing.iter().map(|it| it.failed_streams).max() {
        let cause = format!(
            "{streams} streams in a row ended without committing {}, so the consumer probably fails on an event of the next batch. {}",
            facts.name(&failing),
            backlog(&failing)
        );
        findings.push(Finding::new(HealthState::Failing, cause).blaming(&failing));
    }
    if let Some(millis) = stalled
        .iter()
        .map(|it| still_ms(it, it.failed_streams))
        .min()
    {
        let cause = format!(
            "A consumer is connected, but has not committed {} for {}. {} It probably hangs, or fails on the next batch.",
            facts.name(&stalled),
            span(millis),
            backlog(&stalled)
        );
        findings.push(Finding::new(HealthState::Stalled, cause).blaming(&stalled));
    }
    if !unread.is_empty() {
        let cause = match has_consumer {
            true => format!(
                "No connected stream holds {}. {} Streams that claim partitions get no others.",
                facts.name(&unread),
                backlog(&unread)
            ),
            false => format!(
                "No consumer is connected. {} Check that it runs, reaches the bus and may read.",
                backlog(&unread)
            ),
        };
        findings.push(Finding::new(HealthState::Unattended, cause).blaming(&unread));
    }
    if findings.is_empty() {
        findings.push(match (facts.waiting().is_empty(), has_consumer) {
            (false, _) => pace(facts),
            (true, true) => Finding::new(HealthState::CaughtUp, "No event is waiting."),
            (true, false) => Finding::new(
                HealthState::Idle,
                "No consumer is connected, and no event is waiting.",
            ),
        });
    }
    findings
}

/// For how long consumers have had the next event, and not committed it.
fn still_ms(partition: &PartitionFacts, failures: u32) -> i64 {
    // A stream that takes over from one that failed here starts no new count.
    let held_ms = if failures > 0 {
        Some(i64::MAX)
    } else {
        partition.held_ms
    };
    let limits = [partition.overdue_ms(), held_ms].map(|millis| millis.unwrap_or(0));
    limits
        .into_iter()
        .chain(partition.moved_ms)
        .min()
        .unwrap_or(0)
}
