//! A standby is the copy of another site's subscription. It follows the original until it is first read.

use super::{Subscription, delivery::Mode};
use crate::{cursor::Position, sha256_hex};

/// The annotation that tells people, and the successor of its original, that it is a standby.
pub const STANDBY: &str = "rioni-relay/standby";
/// The annotation of a standby whose original is a queue or a webhook, with that mode. Those would
/// deliver at once, so the standby is a stream until its owner registers it.
pub const STANDS_IN_FOR: &str = "rioni-relay/stands-in-for";

/// Writes and reads the header that says where in its source a replicated record stood.
pub struct CopyMark(String);

/// What a record of the target is to a subscription of the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provenance {
    Copy(Position),
    /// It came from the source before any marked copy, through an earlier release or a relay of another name.
    EarlierCopy,
    /// The source never had it, so no consumer there has read it.
    Foreign,
}

impl CopyMark {
    pub fn of(source: &str) -> Self {
        Self(format!("{}:", &sha256_hex(source)[..12]))
    }

    pub fn at(&self, position: Position) -> String {
        format!("{}{}:{}", self.0, position.timeline, position.offset)
    }

    /// Takes the record's two headers, and the name by which the second knows the source.
    pub fn provenance(&self, mark: Option<&str>, path: Option<&str>, origin: &str) -> Provenance {
        let position = || {
            let (timeline, offset) = mark?.strip_prefix(&self.0)?.split_once(':')?;
            Some(Position {
                timeline: timeline.parse().ok()?,
                offset: offset.parse().ok()?,
            })
        };
        match position() {
            Some(position) => Provenance::Copy(position),
            None if path.and_then(|it| it.rsplit(',').next()) == Some(origin) => {
                Provenance::EarlierCopy
            }
            None => Provenance::Foreign,
        }
    }
}

impl Subscription {
    /// A standby is made younger than its original, so that relays in both directions never move the original.
    pub fn is_standby_of(&self, original: &Self) -> bool {
        self.id == original.id && self.created_at > original.created_at
    }

    /// For one that is named like `newer`. Names are unique at the source, so its own original has been deleted.
    pub fn is_standby_before(&self, newer: &Self) -> bool {
        self.annotations.contains_key(STANDBY)
            && self.mode() == Mode::Stream
            && self.created_at < newer.created_at
    }

    pub fn stands_in_for(&self, wanted: &Self) -> bool {
        self.mode() == Mode::Stream
            && wanted.mode() != Mode::Stream
            && self.annotations.get(STANDS_IN_FOR) == Some(&wanted.mode().to_string())
            && self.is_named_like(wanted)
    }

    pub fn is_named_like(&self, other: &Self) -> bool {
        self.owning_application == other.owning_application
            && self.consumer_group == other.consumer_group
            && self.event_types == other.event_types
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_is_known_by_its_mark_or_else_by_its_last_stop() {
        let at = Position {
            timeline: 2,
            offset: 7,
        };
        let (ours, other) = (CopyMark::of("east-a").at(at), CopyMark::of("east-b").at(at));
        for (mark, path, wanted) in [
            (Some(&*ours), Some("east"), Provenance::Copy(at)),
            (Some(&*other), Some("east"), Provenance::EarlierCopy),
            (None, Some("north,east"), Provenance::EarlierCopy),
            (Some(&*other), Some("east,north"), Provenance::Foreign),
            (None, None, Provenance::Foreign),
        ] {
            assert_eq!(
                CopyMark::of("east-a").provenance(mark, path, "east"),
                wanted,
                "{path:?}"
            );
        }
    }
}
