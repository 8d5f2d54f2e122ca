//! Finding the event that a consumer cannot get past, and what is kept of it.

use std::{fmt, str::FromStr};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{PartitionKey, event_copy::EventCopy};
use crate::{
    access::Attribute,
    annotations::Map,
    cursor::Position,
    id::{LetterId, SubscriptionId},
    name::EventTypeName,
    rights::Rights,
    timestamp::Timestamp,
};

const SEND_COUNT: &str = "nakadi.zalando.org/subscription-max-event-send-count";
const ACTION: &str = "nakadi.zalando.org/subscription-unprocessable-event-policy";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    pub max_sends: u32,
    /// Otherwise the event is skipped.
    pub park: bool,
}

/// It completes the sentence `Field "annotations" ...`.
#[derive(Debug, thiserror::Error)]
pub enum PolicyError {
    #[error("needs both {SEND_COUNT} and {ACTION}, or neither")]
    Incomplete,
    #[error("needs {SEND_COUNT} to be from 2 to 10")]
    Count,
    #[error("needs {ACTION} to be SKIP_EVENT or DEAD_LETTER_QUEUE")]
    Action,
}

impl Policy {
    pub fn of(annotations: &Map) -> Result<Option<Self>, PolicyError> {
        let (count, action) = match (annotations.get(SEND_COUNT), annotations.get(ACTION)) {
            (None, None) => return Ok(None),
            (Some(count), Some(action)) => (count, action),
            _ => return Err(PolicyError::Incomplete),
        };
        let max_sends = count.parse().ok().filter(|count| (2..=10).contains(count));
        let max_sends = max_sends.ok_or(PolicyError::Count)?;
        let park = match action.as_str() {
            "SKIP_EVENT" => false,
            "DEAD_LETTER_QUEUE" => true,
            _ => return Err(PolicyError::Action),
        };
        Ok(Some(Self { max_sends, park }))
    }
}

/// A partition's record of streams that ended without committing. It is stored as JSON.
///
/// After `max_sends` such ends, the uncommitted batch is probed: sent one event at a time. An event
/// that then fails `max_sends` times on its own is given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Strikes {
    /// The first uncommitted event. Strikes count against it alone, never against its successor.
    suspect: Position,
    count: u32,
    probe_end: Option<Position>,
}

impl Strikes {
    /// The record after one more stream has left the batch from `first` to `last` uncommitted.
    pub fn after_failure(
        before: Option<Self>,
        first: Position,
        last: Position,
        policy: Policy,
    ) -> Self {
        let count = 1 + before
            .filter(|before| before.suspect == first)
            .map_or(0, |before| before.count);
        match before
            .and_then(|before| before.probe_end)
            .filter(|end| first <= *end)
        {
            None if count >= policy.max_sends => Self {
                suspect: first,
                count: 0,
                probe_end: Some(last),
            },
            probe_end => Self {
                suspect: first,
                count,
                probe_end,
            },
        }
    }

    pub fn probes(self, event: Position) -> bool {
        self.probe_end.is_some_and(|end| event <= end)
    }

    pub fn condemns(self, event: Position, policy: Policy) -> bool {
        self.probes(event) && self.suspect == event && self.count >= policy.max_sends
    }
}

/// An event that was parked.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DeadLetter {
    #[schema(value_type = String, format = "uuid")]
    pub id: LetterId,
    #[schema(value_type = String, format = "uuid")]
    pub subscription_id: SubscriptionId,
    pub event_type: EventTypeName,
    pub partition: String,
    pub offset: String,
    pub reason: String,
    /// True if the filter failed on the event, which then meets the filter again when it is replayed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub filter_failed: bool,
    pub parked_at: Timestamp,
    /// When it was last replayed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub replayed_at: Option<Timestamp>,
    /// The event's owner, if its type has an `event_owner_selector`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub owner: Option<Attribute>,
    /// So that it is not replayed beside another event of its key.
    #[serde(skip)]
    pub ordering_key: Option<i64>,
    /// The stored bytes in base64, if `event` was converted from them. They are what is replayed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub avro: Option<String>,
    /// The event byte for byte, or its JSON form if it is not JSON.
    // Null in the store for Avro, whose JSON form may be far larger. Earlier releases need the member.
    #[schema(required, value_type = Object)]
    pub event: Option<Box<RawValue>>,
}

impl DeadLetter {
    pub fn new(
        subscription_id: SubscriptionId,
        (key, position): (&PartitionKey, Position),
        owner: Option<Attribute>,
        kept: EventCopy,
        reason: String,
        parked_at: Timestamp,
    ) -> Self {
        Self {
            id: LetterId::random(),
            subscription_id,
            event_type: key.event_type.clone(),
            partition: key.partition.to_string(),
            offset: position.to_string(),
            reason,
            filter_failed: false,
            parked_at,
            replayed_at: None,
            owner,
            ordering_key: None,
            event: kept.json,
            avro: kept.original,
        }
    }

    pub fn is_visible_to(&self, rights: &Rights) -> bool {
        rights.may_see_events_of(self.owner.as_ref())
    }

    /// The record's value, as the log held it.
    pub fn stored(&self) -> Result<Bytes, base64::DecodeError> {
        Ok(match (&self.avro, &self.event) {
            (Some(original), _) => BASE64_STANDARD.decode(original)?.into(),
            (None, Some(json)) => Bytes::copy_from_slice(json.get().as_bytes()),
            (None, None) => "null".into(),
        })
    }
}

/// Where a letter stands among those of its subscription. As text it is a listing's `after`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LetterKey {
    pub parked_at_ms: i64,
    pub id: LetterId,
}

impl LetterKey {
    pub const BEFORE_ALL: Self = Self {
        parked_at_ms: i64::MIN,
        id: LetterId::NIL,
    };
}

impl fmt::Display for LetterKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.parked_at_ms, self.id.0.simple())
    }
}

impl FromStr for LetterKey {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (time, id) = text.split_once('.').ok_or(())?;
        Ok(Self {
            parked_at_ms: time.parse().map_err(drop)?,
            id: id.parse().map_err(drop)?,
        })
    }
}

/// A letter, without its text.
#[derive(Clone, Copy, Debug)]
pub struct LetterEntry {
    pub key: LetterKey,
    pub size_bytes: usize,
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLICY: Policy = Policy {
        max_sends: 2,
        park: true,
    };

    fn at(offset: i64) -> Position {
        Position {
            timeline: 1,
            offset,
        }
    }

    fn after(failed_batches: &[(i64, i64)]) -> Strikes {
        let fail = |before, &(first, last)| {
            Some(Strikes::after_failure(before, at(first), at(last), POLICY))
        };
        failed_batches.iter().fold(None, fail).unwrap()
    }

    #[test]
    fn only_an_event_that_fails_on_its_own_is_condemned() {
        for (failed_batches, event, probed, condemned) in [
            (&[(0, 9)][..], 0, false, false),
            (&[(0, 9), (10, 19)], 10, false, false),
            (&[(0, 9), (0, 9)], 0, true, false),
            (&[(0, 9), (0, 9)], 10, false, false),
            (&[(0, 9), (0, 9), (4, 4)], 4, true, false),
            (&[(0, 9), (0, 9), (4, 4), (5, 5)], 5, true, false),
            (&[(0, 9), (0, 9), (4, 4), (4, 4)], 4, true, true),
            // Compaction or retention has taken the suspect away.
            (&[(0, 9), (0, 9), (4, 4), (4, 4)], 5, true, false),
            (&[(0, 9), (0, 9), (10, 19)], 10, false, false),
        ] {
            let strikes = after(failed_batches);
            assert_eq!(
                (
                    strikes.probes(at(event)),
                    strikes.condemns(at(event), POLICY)
                ),
                (probed, condemned),
                "{failed_batches:?} {event}"
            );
        }
    }
}
