//! What a window must know of an event that has been read: its key, and its time. No I/O.

use bytes::Bytes;
use rioni_model::{
    access::Attribute,
    cursor::Position,
    partitioning::KeyPath,
    record_headers::ORDERING_KEY,
    subscription::{
        PartitionKey, Subscription,
        delivery::{Delivery, Ordering},
        window::{Arrival, Entry, Home, OrderingKey},
    },
    timestamp::Timestamp,
};
use rioni_payload::{Text, paths::value_at};

use crate::stream::fetch::Event;

/// An event this far from the one before is copied, or another node would have to search the log for it.
const SPARSE_OFFSETS: i64 = 256;

/// A part of an [`Event`].
pub struct Unscheduled {
    pub position: Position,
    appended_at_ms: i64,
    owner: Option<Attribute>,
    stored: Bytes,
    json: Text,
    record_key: Option<Bytes>,
    /// Of a replayed event.
    earlier_key: Option<OrderingKey>,
}

pub struct Scheduler {
    ordering: Ordering,
    key_path: Option<KeyPath>,
    time_path: Option<KeyPath>,
    delay_ms: Option<i64>,
}

impl Unscheduled {
    pub fn of(event: &Event) -> Self {
        Self {
            position: event.position,
            appended_at_ms: event.appended_at_ms,
            owner: event.owner_attribute(),
            stored: event.original().clone(),
            json: event.value.clone(),
            record_key: event.key().cloned(),
            earlier_key: (event.header(ORDERING_KEY))
                .and_then(|text| text.parse().ok().map(OrderingKey)),
        }
    }
}

impl Scheduler {
    pub fn of(subscription: &Subscription) -> Self {
        let delivery = subscription.delivery.as_ref();
        let scheduling = delivery
            .map(Delivery::scheduling)
            .cloned()
            .unwrap_or_default();
        Self {
            ordering: delivery.map_or(Ordering::Unordered, Delivery::ordering),
            key_path: scheduling.ordering_key.as_deref().map(KeyPath::parse),
            time_path: scheduling.not_before.as_deref().map(KeyPath::parse),
            delay_ms: scheduling
                .delay_seconds
                .map(|seconds| i64::from(seconds) * 1000),
        }
    }

    pub fn bytes_to_read(&self, events: &[Unscheduled]) -> usize {
        match self.key_path.is_some() || self.time_path.is_some() {
            true => events.iter().map(|event| event.json.len()).sum(),
            false => 0,
        }
    }

    /// The events follow `before` in their partition.
    pub fn arrivals(
        &self,
        key: &PartitionKey,
        mut before: Position,
        events: Vec<Unscheduled>,
    ) -> Vec<Arrival> {
        let of_partition = (self.ordering == Ordering::Partition)
            .then(|| OrderingKey::of(key.to_string().as_bytes()));
        let is_replay = key.is_redrive();
        let arrival = |event: Unscheduled| {
            let json = (self.key_path.as_ref().or(self.time_path.as_ref()))
                .map(|_| event.json.whole())
                .unwrap_or_default();
            // A replayed event has had its delay, and may have been parked since its time cannot be read.
            let time = match is_replay {
                true => self.named_time(&json).or(Ok(0)),
                false => self.time_of(&event, &json),
            };
            let gap = event.position.offset - std::mem::replace(&mut before, event.position).offset;
            let not_before_ms = *time.as_ref().unwrap_or(&0);
            let entry = Entry {
                number: 0,
                key: key.clone(),
                position: event.position,
                appended_at_ms: event.appended_at_ms,
                stored_bytes: event.stored.len(),
                size_bytes: event.json.len(),
                attempts: 0,
                lease: None,
                due_at_ms: not_before_ms,
                not_before_ms,
                ordering_key: of_partition
                    .or_else(|| self.key_of(&event, &json, is_replay))
                    .filter(|_| time.is_ok()),
                home: if gap > SPARSE_OFFSETS {
                    Home::Copy
                } else {
                    Home::Log { copy_at_ms: 0 }
                },
                owner: event.owner,
                // One event that stays open must not keep the memory of its whole fetch.
                value: Some(Bytes::copy_from_slice(&event.stored)),
            };
            Arrival {
                entry,
                refusal: time.err(),
            }
        };
        events.into_iter().map(arrival).collect()
    }

    fn key_of(&self, event: &Unscheduled, json: &[u8], is_replay: bool) -> Option<OrderingKey> {
        if self.ordering != Ordering::Key {
            return None;
        }
        let Some(path) = &self.key_path else {
            // The record of a replayed event has its letter's id as its key.
            return if is_replay {
                event.earlier_key
            } else {
                event.record_key.as_deref().map(OrderingKey::of)
            };
        };
        let text = value_at(json, path)?;
        let string = serde_json::from_str::<String>(text).ok();
        Some(OrderingKey::of(
            string.as_deref().unwrap_or(text).as_bytes(),
        ))
    }

    /// The error is the reason for its dead letter, since any guess might deliver it early.
    fn time_of(&self, event: &Unscheduled, json: &[u8]) -> Result<i64, String> {
        let delayed = self.delay_ms.map_or(0, |delay_ms| {
            event.appended_at_ms.saturating_add(delay_ms + 1)
        });
        Ok(delayed.max(self.named_time(json)?))
    }

    fn named_time(&self, json: &[u8]) -> Result<i64, String> {
        let Some(text) = self
            .time_path
            .as_ref()
            .and_then(|path| value_at(json, path))
        else {
            return Ok(0);
        };
        let time = serde_json::from_str::<Timestamp>(text);
        // Parts of a millisecond have been cut off.
        time.map(|time| (time.millis() + 1).max(0)).map_err(|_| {
            "Its value at delivery.not_before is not a time in RFC 3339, such as 2026-01-15T09:00:00Z".to_owned()
        })
    }
}
