//! The id of a low-level stream's Server-Sent Events: its position in every partition.
//!
//! `all.5.0.2-1f.9c41e07a` is the scope, an entry for each partition, and a mark of the event type.
//! An entry is `PARTITION:TIMELINE-NEXT_OFFSET` in hexadecimal. It leaves out a partition that
//! follows the previous entry's, and a timeline that equals it. Clients store ids: keep reading this form.

use std::{fmt::Write, str::FromStr};

use rioni_model::{
    cursor::{Cursor, Position},
    event_type::EventType,
    sha256_hex,
};

/// Every message repeats the id, and every reconnect sends it as a header.
pub const MAX_PARTITIONS: usize = 1024;
const MARK_LENGTH: usize = 8;
const ALL: &str = "all";
const CHOSEN: &str = "only";

#[derive(Debug, PartialEq)]
pub struct Bookmark {
    pub subject: StreamSubject,
    positions: Vec<(u32, Position)>,
}

/// What a stream reads.
#[derive(Debug, PartialEq)]
pub struct StreamSubject {
    /// Otherwise the client chose partitions, and gains none that are added.
    pub all_partitions: bool,
    mark: String,
}

impl StreamSubject {
    pub fn new(event_type: &EventType, all_partitions: bool) -> Self {
        // With the time, since a type that is created again under its name has other events.
        let identity = format!("{} {}", event_type.name, event_type.created_at.millis());
        Self {
            all_partitions,
            mark: sha256_hex(&identity)[..MARK_LENGTH].to_owned(),
        }
    }

    pub fn id(&self, positions: impl Iterator<Item = (u32, Position)>) -> String {
        let mut id = if self.all_partitions { ALL } else { CHOSEN }.to_owned();
        let (mut next_partition, mut timeline) = (0, 1);
        for (partition, position) in positions {
            id.push('.');
            if partition != next_partition {
                let _ = write!(id, "{partition:x}:");
            }
            if position.timeline != timeline {
                let _ = write!(id, "{:x}-", position.timeline);
            }
            let _ = write!(id, "{:x}", position.offset + 1);
            (next_partition, timeline) = (partition + 1, position.timeline);
        }
        id + "." + &self.mark
    }
}

impl Bookmark {
    pub fn is_of(&self, event_type: &EventType) -> bool {
        self.subject == StreamSubject::new(event_type, self.subject.all_partitions)
    }

    /// Partitions that were added since are read from their beginning.
    pub fn cursors(&self, partition_count: u32) -> Vec<Cursor> {
        let known = self.positions.iter();
        let known = known.map(|(partition, position)| (*partition, position.to_string()));
        let added = (self.positions.len() as u32..partition_count)
            .filter(|_| self.subject.all_partitions)
            .map(|partition| (partition, "BEGIN".to_owned()));
        let cursor = |(partition, offset): (u32, String)| Cursor {
            partition: partition.to_string(),
            offset,
        };
        known.chain(added).map(cursor).collect()
    }
}

#[derive(Debug, PartialEq)]
pub struct MalformedId;

impl FromStr for Bookmark {
    type Err = MalformedId;

    fn from_str(text: &str) -> Result<Self, MalformedId> {
        parse(text).ok_or(MalformedId)
    }
}

fn parse(text: &str) -> Option<Bookmark> {
    let (scope, rest) = text.split_once('.')?;
    let (entries, mark) = rest.rsplit_once('.')?;
    let mut positions = Vec::new();
    let (mut partition, mut timeline) = (0, 1);
    for mut entry in entries.split('.').take(MAX_PARTITIONS) {
        if let Some((named, rest)) = entry.split_once(':') {
            (partition, entry) = (u16::from_str_radix(named, 16).ok()?.into(), rest);
        }
        if let Some((named, rest)) = entry.split_once('-') {
            (timeline, entry) = (u16::from_str_radix(named, 16).ok()?, rest);
        }
        let next = i64::from_str_radix(entry, 16).ok().filter(|n| *n >= 0)?;
        let offset = next - 1;
        positions.push((partition, Position { timeline, offset }));
        partition += 1;
    }
    let subject = StreamSubject {
        all_partitions: scope == ALL,
        mark: mark.to_owned(),
    };
    // Only the spelling that a stream writes, which also refuses what was cut off above.
    let is_canonical = subject.id(positions.iter().copied()) == text;
    let has_gaps = subject.all_partitions && entries.contains(':');
    (is_canonical && !has_gaps && mark.len() == MARK_LENGTH)
        .then_some(Bookmark { subject, positions })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_reads_back_as_it_was_written() {
        let mut random = fastrand::Rng::with_seed(9);
        for round in 0..200 {
            let all_partitions = round % 2 == 0;
            let position = |index| {
                let offset = random.i64(0..i64::MAX) >> random.u32(0..64);
                let position = Position {
                    timeline: random.u16(1..4),
                    offset: offset - 1,
                };
                let chosen = random.u32(0..65_536) >> random.u32(0..16);
                (if all_partitions { index } else { chosen }, position)
            };
            let positions: Vec<_> = (0..=round).map(position).collect();
            let subject = StreamSubject {
                all_partitions,
                mark: "9c41e07a".to_owned(),
            };
            let id = subject.id(positions.iter().copied());
            assert_eq!(id.parse(), Ok(Bookmark { subject, positions }), "{id}");
        }
    }

    #[test]
    fn a_stored_id_keeps_its_meaning() {
        let bookmark: Bookmark = "all.5.0.2-1f.9c41e07a".parse().unwrap();
        let offsets = bookmark.cursors(4).into_iter().map(|cursor| cursor.offset);
        assert_eq!(
            offsets.collect::<Vec<_>>(),
            [
                "001-0001-000000000000000004",
                "001-0001--1",
                "001-0002-000000000000000030",
                "BEGIN"
            ]
        );
    }

    #[test]
    fn other_text_is_malformed() {
        let too_many = format!("all{}.9c41e07a", ".0".repeat(MAX_PARTITIONS + 1));
        for text in [
            "",
            "7",
            "all.9c41e07a",
            "all..9c41e07a",
            "all.5.0",
            "all.5.9c41e0",
            "any.5.9c41e07a",
            "all.3:5.9c41e07a",
            "all.+5.9c41e07a",
            "all.2--5.9c41e07a",
            "all.8000000000000000.9c41e07a",
            "only.ffffffff:0.9c41e07a",
            &too_many,
        ] {
            assert_eq!(text.parse::<Bookmark>(), Err(MalformedId), "{text}");
        }
    }
}
