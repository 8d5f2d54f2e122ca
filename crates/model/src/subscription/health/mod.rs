//! A subscription's health: one state with its cause, which the API, the command line and the metrics share.

mod deliveries;
mod facts;
mod streams;
#[cfg(test)]
mod tests;

use serde::Serialize;
use utoipa::ToSchema;

pub use self::facts::{DeliveryFacts, EarlierLag, Facts, PartitionFacts};
use super::delivery::Mode;
use crate::{
    name::EventTypeName,
    text_enum,
    timestamp::Timestamp,
    wording::{count, span},
};

/// An event that was lost or passed over is in the state for so long, and in the stats for ever.
const MISSED_FOR_MS: i64 = 24 * 3_600_000;
const MAX_BLAMED: usize = 100;

text_enum! {
    /// From the worst to the best.
    #[derive(PartialOrd, Ord)]
    HealthState {
        Failing = "failing",
        Stalled = "stalled",
        Paused = "paused",
        Unattended = "unattended",
        DeadLetters = "dead_letters",
        MissedEvents = "missed_events",
        Behind = "behind",
        NotChecked = "not_checked",
        Working = "working",
        CaughtUp = "caught_up",
        Idle = "idle",
        NotStarted = "not_started",
    }
}

/// One thing that is true of a subscription.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[schema(as = HealthFinding)]
pub struct Finding {
    pub state: HealthState,
    /// For people: what was seen, and what to check.
    pub cause: String,
    /// Those at fault, the longest waiting first. At most 100.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub partitions: Vec<BlamedPartition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct BlamedPartition {
    pub event_type: EventTypeName,
    pub partition: String,
}

/// How a subscription is doing. A member is absent if it is not known, or not for the caller to know.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Health {
    /// The worst finding.
    #[serde(flatten)]
    pub worst: Finding,
    /// What else is wrong.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub also: Vec<Finding>,
    pub measured_at: Timestamp,
    /// Over all partitions, with a queue's or a webhook's open events.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub unconsumed_events: Option<i64>,
    /// The age of the oldest event that could be delivered now.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub oldest_waiting_seconds: Option<i64>,
    /// Of a queue or a webhook: the open events that are put off or wait for a retry.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub deferred_events: Option<i64>,
    /// Those that have not been replayed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub dead_letters: Option<i64>,
    /// For a queue or a webhook, when an event was last accepted or parked.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub last_commit_at: Option<Timestamp>,
    /// When a queue's worker last asked for events. It may be 5 seconds behind.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub last_asked_at: Option<Timestamp>,
}

impl Finding {
    pub fn new(state: HealthState, cause: impl Into<String>) -> Self {
        Self {
            state,
            cause: cause.into(),
            partitions: Vec::new(),
        }
    }

    fn blaming(mut self, partitions: &[&PartitionFacts]) -> Self {
        let mut partitions = partitions.to_vec();
        partitions.sort_by_key(|it| std::cmp::Reverse(it.oldest_ms));
        let blame = |it: &PartitionFacts| BlamedPartition {
            event_type: it.key.event_type.clone(),
            partition: it.key.partition.to_string(),
        };
        self.partitions = partitions.into_iter().take(MAX_BLAMED).map(blame).collect();
        self
    }
}

impl Health {
    pub fn of(facts: &Facts) -> Self {
        let mut findings = match facts.mode {
            _ if facts.partitions.is_empty() => vec![Finding::new(
                HealthState::NotStarted,
                "No consumer has connected yet. The first one fixes where the subscription starts, so it has no lag until then.",
            )],
            Mode::Stream => streams::diagnose(facts),
            Mode::Queue => vec![deliveries::diagnose_queue(facts)],
            Mode::Webhook => vec![deliveries::diagnose_webhook(facts)],
        };
        if !facts.is_whole {
            findings.retain(|it| it.state < HealthState::NotChecked);
            findings.push(Finding::new(
                HealthState::NotChecked,
                "The log did not say in time how many events are waiting.",
            ));
        }
        findings.extend(missed_events(facts));
        if facts.dead_letters > 0 {
            let cause = format!(
                "Parked and not replayed: {}.",
                count(facts.dead_letters, "event")
            );
            findings.push(Finding::new(HealthState::DeadLetters, cause));
        }
        let ago = |millis: i64| Timestamp::from_millis(facts.now.millis() - millis);
        let is_measured = facts.is_whole && !facts.partitions.is_empty();
        Self {
            unconsumed_events: is_measured.then(|| facts.unconsumed()),
            oldest_waiting_seconds: facts::oldest_ms(&facts.waiting()).map(|millis| millis / 1000),
            deferred_events: (facts.mode != Mode::Stream).then(|| facts.deferred()),
            dead_letters: Some(facts.dead_letters),
            last_commit_at: facts.last_commit_ms().map(ago),
            last_asked_at: facts.delivery.asked_ms.map(ago),
            ..Self::without_figures(findings, facts.now)
        }
    }

    /// With no figures, for one that was not measured or that the caller may not view.
    pub fn not_checked(cause: &str, now: Timestamp) -> Self {
        Self::without_figures(vec![Finding::new(HealthState::NotChecked, cause)], now)
    }

    /// For a caller who may not list dead letters. They then cannot be told that all is well.
    pub fn without_dead_letters(&self, parks_events: bool) -> Self {
        let mut findings = Vec::from_iter([&self.worst].into_iter().chain(&self.also).cloned());
        findings.retain(|it| it.state != HealthState::DeadLetters);
        if parks_events || self.dead_letters > Some(0) {
            let cause = "Its dead letters were not checked, since you may not list them.";
            findings.push(Finding::new(HealthState::NotChecked, cause));
        }
        let Self { worst, also, .. } = Self::without_figures(findings, self.measured_at);
        Self {
            worst,
            also,
            dead_letters: None,
            ..self.clone()
        }
    }

    /// There is at least one finding. The others that are no trouble are left out.
    fn without_figures(mut findings: Vec<Finding>, measured_at: Timestamp) -> Self {
        findings.sort_by_key(|it| it.state);
        let worst = findings.remove(0);
        findings.retain(|it| it.state <= HealthState::NotChecked);
        Self {
            worst,
            also: findings,
            measured_at,
            unconsumed_events: None,
            oldest_waiting_seconds: None,
            deferred_events: None,
            dead_letters: None,
            last_commit_at: None,
            last_asked_at: None,
        }
    }
}

/// For events that wait, where nothing is stuck.
fn pace(facts: &Facts) -> Finding {
    let waiting = facts.waiting();
    let backlog = facts::backlog(&waiting);
    let mut late = waiting;
    late.retain(|it| it.overdue_ms() >= Some(facts.patience_ms));
    if late.is_empty() {
        return Finding::new(HealthState::Working, backlog);
    }
    let trend = facts.earlier.map(|EarlierLag { ago_ms, events }| {
        let (now, ago) = (facts.unconsumed(), span(ago_ms));
        match now - events {
            0 => " Events are consumed only as fast as they come.".to_owned(),
            more @ 1.. => format!(
                " That is {} more than {ago} ago: they come faster than they are consumed.",
                count(more, "event")
            ),
            fewer => {
                let needed = span((now as f64 / -fewer as f64 * ago_ms as f64) as i64);
                format!(" It is catching up, and at the pace of the last {ago} needs {needed}.")
            }
        }
    });
    Finding::new(HealthState::Behind, backlog + &trend.unwrap_or_default()).blaming(&late)
}

fn missed_events(facts: &Facts) -> Option<Finding> {
    let recent = |ago_ms: Option<i64>| ago_ms.filter(|millis| *millis < MISSED_FOR_MS).map(span);
    let lost = facts.partitions.iter().filter_map(|it| it.lost_ms).min();
    let causes = [
        recent(lost).map(|ago| format!("Retention took events before they were consumed, last noticed {ago} ago. A rewind cannot bring them back.")),
        recent(facts.filter_failed_ms).map(|ago| format!("The filter failed on an event {ago} ago, which was not delivered.")),
        recent(facts.met_invalid_ms).map(|ago| format!("A record that is no valid event was passed over {ago} ago.")),
    ];
    let cause = Vec::from_iter(causes.into_iter().flatten()).join(" ");
    (!cause.is_empty()).then(|| Finding::new(HealthState::MissedEvents, cause))
}
