//! What a subscription's health is judged by. Each `_ms` says how long ago something was, if that is known.

use crate::{
    id::StreamId,
    subscription::{PartitionKey, delivery::Mode},
    timestamp::Timestamp,
    wording::{count, span},
};

pub struct Facts {
    pub now: Timestamp,
    /// How long a healthy consumer may leave an event waiting.
    pub patience_ms: i64,
    pub mode: Mode,
    /// Empty until the start is fixed.
    pub partitions: Vec<PartitionFacts>,
    /// Whether the log answered for all of them.
    pub is_whole: bool,
    pub delivery: DeliveryFacts,
    pub dead_letters: i64,
    pub filter_failed_ms: Option<i64>,
    pub met_invalid_ms: Option<i64>,
    pub earlier: Option<EarlierLag>,
}

#[derive(Clone)]
pub struct PartitionFacts {
    pub key: PartitionKey,
    /// The events that could be delivered now, and the age of the oldest.
    pub waiting: i64,
    pub oldest_ms: Option<i64>,
    pub leased: i64,
    pub deferred: i64,
    /// A stream whose client is connected.
    pub holder: Option<StreamId>,
    pub held_ms: Option<i64>,
    /// For how long its stream may hold these events back, since they do not fill a batch.
    pub gathering_ms: i64,
    /// The age of the oldest open event that has come back twice or more.
    pub returning_ms: Option<i64>,
    pub moved_ms: Option<i64>,
    pub committed_ms: Option<i64>,
    /// The streams that ended without committing what follows the cursor.
    pub failed_streams: u32,
    pub failed_ms: Option<i64>,
    pub lost_ms: Option<i64>,
}

/// All empty for a subscription that is read by streams.
#[derive(Clone, Default)]
pub struct DeliveryFacts {
    pub is_ordered: bool,
    /// How long a worker or a request may hold an event.
    pub lease_ms: i64,
    pub settled_ms: Option<i64>,
    pub asked_ms: Option<i64>,
    pub asking_ms: Option<i64>,
    pub paused: Option<String>,
    pub held_up: Option<String>,
    /// A webhook's last failure, if its event is still being retried.
    pub failure: Option<(PartitionKey, String)>,
}

#[derive(Clone, Copy)]
pub struct EarlierLag {
    pub ago_ms: i64,
    pub events: i64,
}

impl PartitionFacts {
    /// For how long a consumer could have had the oldest event.
    pub(super) fn overdue_ms(&self) -> Option<i64> {
        self.oldest_ms.map(|millis| millis - self.gathering_ms)
    }
}

impl Facts {
    pub(super) fn waiting(&self) -> Vec<&PartitionFacts> {
        self.partitions.iter().filter(|it| it.waiting > 0).collect()
    }

    pub(super) fn leased(&self) -> i64 {
        self.partitions.iter().map(|it| it.leased).sum()
    }

    pub(super) fn deferred(&self) -> i64 {
        self.partitions.iter().map(|it| it.deferred).sum()
    }

    pub(super) fn unconsumed(&self) -> i64 {
        self.partitions
            .iter()
            .map(|it| it.waiting + it.leased + it.deferred)
            .sum()
    }

    pub(super) fn last_commit_ms(&self) -> Option<i64> {
        match self.mode {
            Mode::Stream => self
                .partitions
                .iter()
                .filter_map(|it| it.committed_ms)
                .min(),
            Mode::Queue | Mode::Webhook => self.delivery.settled_ms,
        }
    }

    /// Such as "partition 1", and "3 partitions" where names would be too many.
    pub(super) fn name(&self, chosen: &[&PartitionFacts]) -> String {
        let mut own = self.partitions.iter().filter(|it| !it.key.is_redrive());
        let first = own.next().map(|it| &it.key.event_type);
        let has_one_type = own.all(|it| Some(&it.key.event_type) == first);
        let name = |it: &&PartitionFacts| match &it.key {
            key if key.is_redrive() => "the replayed dead letters".to_owned(),
            key if has_one_type => format!("partition {}", key.partition),
            key => key.to_string(),
        };
        match chosen.len() {
            ..=2 => Vec::from_iter(chosen.iter().map(name)).join(" and "),
            many => count(many as i64, "partition"),
        }
    }
}

pub(super) fn oldest_ms(partitions: &[&PartitionFacts]) -> Option<i64> {
    partitions.iter().filter_map(|it| it.oldest_ms).max()
}

pub(super) fn backlog(partitions: &[&PartitionFacts]) -> String {
    let events: i64 = partitions.iter().map(|it| it.waiting).sum();
    let age = oldest_ms(partitions)
        .filter(|millis| *millis >= 1000)
        .map(span);
    match (events, age) {
        (0, _) => "No event is waiting.".to_owned(),
        (1, None) => "1 event is waiting.".to_owned(),
        (1, Some(age)) => format!("1 event has been waiting for {age}."),
        (_, None) => format!("{} are waiting.", count(events, "event")),
        (_, Some(age)) => format!(
            "{} are waiting, the oldest for {age}.",
            count(events, "event")
        ),
    }
}
