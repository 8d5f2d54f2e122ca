//! One open event, and what is said of its lease.

use std::{fmt, str::FromStr, time::Duration};

use bytes::Bytes;
use sha2::{Digest, Sha256};

use crate::{access::Attribute, cursor::Position, subscription::PartitionKey};

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Rises with each event that the subscription opens, and is never used again.
    pub number: i64,
    pub key: PartitionKey,
    pub position: Position,
    pub appended_at_ms: i64,
    pub owner: Option<Attribute>,
    /// As it is stored.
    pub stored_bytes: usize,
    /// As JSON.
    pub size_bytes: usize,
    /// How often it has been leased.
    pub attempts: u32,
    /// The token of the last lease, unless that was given back.
    pub lease: Option<i64>,
    /// When it may next be leased, by the store's clock.
    pub due_at_ms: i64,
    /// The time to which it was put off on purpose, or 0. It is not late before that. If it equals
    /// `due_at_ms`, it is a time that the event names, and not one counted from the store's clock.
    pub not_before_ms: i64,
    pub ordering_key: Option<OrderingKey>,
    pub home: Home,
    /// As the log holds it, while this node has it in memory.
    pub value: Option<Bytes>,
}

/// Where any node finds an open event's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    Log {
        copy_at_ms: i64,
    },
    Copy,
    /// The row that earlier releases use, which has the event's state too.
    LegacyRow,
}

/// The hash of a key. Two keys that share one only wait for each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OrderingKey(pub i64);

impl OrderingKey {
    pub fn of(key: &[u8]) -> Self {
        let hash = Sha256::digest(key);
        Self((hash[..6].iter()).fold(0, |sum, byte| sum << 8 | i64::from(*byte)))
    }
}

impl Entry {
    pub fn is_leased(&self, now_ms: i64) -> bool {
        self.lease.is_some() && self.due_at_ms > now_ms
    }

    /// Whether its value can be had without a read of the log.
    pub fn is_at_hand(&self) -> bool {
        self.value.is_some() || !self.is_only_in_log()
    }

    pub fn is_only_in_log(&self) -> bool {
        matches!(self.home, Home::Log { .. })
    }

    /// From when it counts as lag.
    pub fn late_since_ms(&self) -> i64 {
        self.appended_at_ms.max(self.not_before_ms)
    }

    pub fn is_same_event(&self, other: &Self) -> bool {
        self.position == other.position && self.key == other.key
    }
}

/// Names one lease of one event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub number: i64,
    pub lease: i64,
}

impl fmt::Display for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:x}", self.number, self.lease)
    }
}

impl FromStr for Receipt {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (number, lease) = text.split_once('-').ok_or(())?;
        Ok(Self {
            number: number.parse().map_err(drop)?,
            lease: i64::from_str_radix(lease, 16).map_err(drop)?,
        })
    }
}

/// What the holder of a lease says of its event.
#[derive(Clone, Debug)]
pub enum Verdict {
    Accept,
    /// Without a delay, the backoff applies.
    Release {
        delay: Option<Duration>,
        cause: String,
    },
    Reject {
        cause: String,
    },
    Renew(Duration),
    /// It spends no attempt.
    Defer(Duration),
    /// The event was never sent.
    GiveBack,
}
