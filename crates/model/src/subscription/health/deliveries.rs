//! The health of a queue or a webhook.

use super::{
    Facts, Finding, HealthState,
    facts::{backlog, oldest_ms},
    pace,
};
use crate::wording::{count, span};

pub fn diagnose_queue(facts: &Facts) -> Finding {
    let (delivery, waiting) = (&facts.delivery, facts.waiting());
    if let Some(cause) = &delivery.held_up {
        return Finding::new(HealthState::Failing, cause);
    }
    let has_workers = facts.leased() > 0
        || delivery
            .asked_ms
            .is_some_and(|millis| millis < facts.patience_ms);
    if has_workers {
        if let Some(finding) = returning(facts) {
            return finding;
        }
        let stall = "Workers ask for events, but have accepted none";
        return progress(facts, delivery.asking_ms, stall);
    }
    let absence = match delivery.asked_ms {
        Some(millis) => format!("No worker has asked for {}.", span(millis)),
        None => "No worker has been seen to ask.".to_owned(),
    };
    if waiting.is_empty() {
        return Finding::new(
            HealthState::Idle,
            format!("{absence} No event is waiting.{}", put_off(facts)),
        );
    }
    let cause = format!(
        "{absence} {} Check that workers run, reach the bus and may read.",
        backlog(&waiting)
    );
    Finding::new(HealthState::Unattended, cause).blaming(&waiting)
}

/// Workers that fail on every event keep all of them leased or put off, so that none waits.
fn returning(facts: &Facts) -> Option<Finding> {
    let is_long = |millis: i64| millis >= facts.patience_ms;
    let blamed = Vec::from_iter(
        facts
            .partitions
            .iter()
            .filter(|it| it.returning_ms.is_some_and(is_long)),
    );
    let oldest_ms = blamed.iter().filter_map(|it| it.returning_ms).max()?;
    let still_ms = oldest_ms.min(facts.delivery.settled_ms.unwrap_or(i64::MAX));
    let cause = format!(
        "Workers take events, but have accepted none for {}: they release them, or their leases run out. Not accepted yet: {}.",
        span(still_ms),
        count(facts.unconsumed(), "event")
    );
    is_long(still_ms).then(|| Finding::new(HealthState::Failing, cause).blaming(&blamed))
}

pub fn diagnose_webhook(facts: &Facts) -> Finding {
    let delivery = &facts.delivery;
    let undelivered = format!("Not delivered yet: {}.", count(facts.unconsumed(), "event"));
    let failed = delivery.failure.as_ref().map(|(key, _)| key);
    let failed = Vec::from_iter(facts.partitions.iter().filter(|it| Some(&it.key) == failed));
    let failure = delivery.failure.as_ref().map(|(_, failure)| failure);
    let (state, causes) = match (&delivery.paused, &delivery.held_up) {
        (Some(reason), _) => (HealthState::Paused, [Some(reason), failure]),
        (None, None) if failure.is_none() => {
            let running_ms = facts
                .partitions
                .iter()
                .filter_map(|it| it.holder.and(it.held_ms))
                .max();
            let stall = "The webhook is not paused, but has delivered nothing";
            return progress(facts, running_ms.or(Some(i64::MAX)), stall);
        }
        (None, held_up) => (HealthState::Failing, [held_up.as_ref(), failure]),
    };
    let sentences = causes
        .into_iter()
        .flatten()
        .map(|cause| sentence(cause))
        .chain([undelivered]);
    Finding::new(state, Vec::from_iter(sentences).join(" ")).blaming(&failed)
}

/// For one whose workers, or whose node, have been there for `present_ms`.
fn progress(facts: &Facts, present_ms: Option<i64>, stall: &str) -> Finding {
    let (delivery, waiting) = (&facts.delivery, facts.waiting());
    if waiting.is_empty() {
        let (state, held) = match facts.leased() {
            0 if facts.deferred() == 0 || facts.delivery.asked_ms.is_none() => {
                (HealthState::CaughtUp, String::new())
            }
            0 => (HealthState::Working, String::new()),
            leased => (
                HealthState::Working,
                format!(" Being delivered: {}.", count(leased, "event")),
            ),
        };
        return Finding::new(
            state,
            format!("No event is waiting.{held}{}", put_off(facts)),
        );
    }
    let limits = [oldest_ms(&waiting), present_ms].map(|millis| millis.unwrap_or(0));
    let still_ms = limits
        .into_iter()
        .chain(delivery.settled_ms)
        .min()
        .unwrap_or(0);
    if still_ms < facts.patience_ms.max(delivery.lease_ms) {
        let mut finding = pace(facts);
        finding.cause += &put_off(facts);
        return finding;
    }
    let finding = match delivery.is_ordered && facts.deferred() > 0 {
        true => Finding::new(
            HealthState::Behind,
            format!(
                "{} They keep their order behind others.{}",
                backlog(&waiting),
                put_off(facts)
            ),
        ),
        false => Finding::new(
            HealthState::Stalled,
            format!(
                "{stall} for {}. {}{}",
                span(still_ms),
                backlog(&waiting),
                put_off(facts)
            ),
        ),
    };
    finding.blaming(&waiting)
}

fn put_off(facts: &Facts) -> String {
    match facts.deferred() {
        0 => String::new(),
        events => format!(" Put off until later: {}.", count(events, "event")),
    }
}

/// A stored reason may be a clause.
fn sentence(text: &str) -> String {
    let mut characters = text.trim_end_matches('.').chars();
    let first = characters.next().into_iter().flat_map(char::to_uppercase);
    first.chain(characters).chain(['.']).collect()
}
