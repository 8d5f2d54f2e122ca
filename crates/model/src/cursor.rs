//! Cursors: the text that clients hold, and the positions that it names.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{partitioning::named_partition, quoted, timestamp::Timestamp};

/// A place in a partition. It names the last event seen, so reading goes on after it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Cursor {
    #[schema(example = "0")]
    pub partition: String,
    /// Opaque. Requests may also use `BEGIN`, `END`, or a time in RFC 3339.
    #[schema(example = "001-0001-000000000000000004")]
    pub offset: String,
}

/// An offset within a timeline; `-1` stands before its first event. Ordered as the log is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub timeline: u16,
    pub offset: i64,
}

impl Position {
    pub fn start_of(timeline: u16) -> Self {
        Self {
            timeline,
            offset: -1,
        }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.offset {
            ..0 => write!(f, "001-{:04x}-{}", self.timeline, self.offset),
            _ => write!(f, "001-{:04x}-{:018}", self.timeline, self.offset),
        }
    }
}

/// A cursor's offset as a client may write it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Offset {
    Begin,
    End,
    /// Before the first event that was appended at or after this time.
    Time(Timestamp),
    /// A bare number: that offset of the first timeline.
    Bare(i64),
    At(Position),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum CursorError {
    #[error(
        "offset {} is malformed: use BEGIN, END, a time in RFC 3339, or an offset from a stream such as \
         001-0001-000000000000000004", quoted(.0)
    )]
    Malformed(String),
    #[error("partition {} does not exist: the partitions are \"0\" to \"{}\"", quoted(.name), .count - 1)]
    NoSuchPartition { name: String, count: u32 },
    #[error("offset {0} names a timeline that does not exist")]
    NoSuchTimeline(Position),
    #[error(
        "offset {position} of partition {partition} has expired: the oldest usable one is {oldest_usable}"
    )]
    Expired {
        partition: u32,
        position: Position,
        oldest_usable: Position,
    },
    #[error(
        "offset {position} of partition {partition} lies in the future: the newest one is {newest}"
    )]
    Future {
        partition: u32,
        position: Position,
        newest: Position,
    },
    #[error("{0}")]
    Invalid(String),
}

impl FromStr for Offset {
    type Err = CursorError;

    fn from_str(text: &str) -> Result<Self, CursorError> {
        let parsed = if text.eq_ignore_ascii_case("begin") {
            Some(Self::Begin)
        } else if text.eq_ignore_ascii_case("end") {
            Some(Self::End)
        } else if text.contains(':') {
            Timestamp::parse(text).map(Self::Time)
        } else if text.starts_with("001") {
            versioned(text).map(Self::At)
        } else {
            number(text).map(Self::Bare)
        };
        parsed.ok_or_else(|| CursorError::Malformed(text.to_owned()))
    }
}

fn versioned(text: &str) -> Option<Position> {
    let (timeline, offset) = text.strip_prefix("001-")?.split_once('-')?;
    if timeline.len() != 4 || !timeline.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return None;
    }
    Some(Position {
        timeline: u16::from_str_radix(timeline, 16).ok()?,
        offset: number(offset)?,
    })
}

/// The largest value is left out, so that "the next offset" always exists.
fn number(text: &str) -> Option<i64> {
    let value = text.parse().ok().filter(|_| !text.starts_with('+'))?;
    (value < i64::MAX).then_some(value)
}

pub fn partition_number(name: &str, count: u32) -> Result<u32, CursorError> {
    named_partition(name, count).ok_or_else(|| CursorError::NoSuchPartition {
        name: name.to_owned(),
        count,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(timeline: u16, offset: i64) -> Option<Offset> {
        Some(Offset::At(Position { timeline, offset }))
    }

    #[test]
    fn offsets_are_read_in_every_spelling() {
        for (text, expected) in [
            ("BEGIN", Some(Offset::Begin)),
            ("bEgIn", Some(Offset::Begin)),
            ("001-0001-000000000000000004", at(1, 4)),
            ("001-000A-7", at(10, 7)),
            ("001-0001--1", at(1, -1)),
            ("000000000000000007", Some(Offset::Bare(7))),
            ("-1", Some(Offset::Bare(-1))),
            ("end", Some(Offset::End)),
            (
                "1970-01-01T01:00:01.5+01:00",
                Some(Offset::Time(Timestamp::from_millis(1500))),
            ),
            ("1970-01-01T00:00:00", None),
            ("0012", None),
            ("", None),
            ("+7", None),
            ("001-+001-7", None),
            ("001-01-7", None),
            ("001-0001-", None),
            ("002-0001-7", None),
            ("9223372036854775807", None),
            ("001-0001-99999999999999999999", None),
        ] {
            assert_eq!(text.parse().ok(), expected, "{text}");
        }
    }

    #[test]
    fn written_positions_read_back_and_sort_as_the_log_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut position = || {
            let digits = random.u32(0..18);
            Position {
                timeline: random.u16(1..20),
                offset: random.i64(-1..10_i64.pow(digits)),
            }
        };
        for _ in 0..2000 {
            let (a, b) = (position(), position());
            assert_eq!(a.to_string().parse(), Ok(Offset::At(a)));
            assert_eq!(a.to_string().cmp(&b.to_string()), a.cmp(&b), "{a} {b}");
        }
    }

    #[test]
    fn partitions_have_one_name() {
        for (name, expected) in [
            ("0", Some(0)),
            ("3", Some(3)),
            ("4", None),
            ("01", None),
            ("+1", None),
            ("", None),
        ] {
            assert_eq!(partition_number(name, 4).ok(), expected, "{name}");
        }
    }
}
