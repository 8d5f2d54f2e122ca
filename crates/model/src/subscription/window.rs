//! The open events of a queue or a webhook: those read from the log, and not yet accepted or parked.

use std::{fmt, str::FromStr, time::Duration};

use super::{PartitionKey, event_copy::BATCH_BYTES};
use crate::{access::Attribute, cursor::Position};

/// An event larger than this still gets in when the window is empty.
pub const MAX_WINDOW_BYTES: usize = 16 << 20;

/// An open event, without its text.
#[derive(Clone, Debug)]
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
    Release { delay: Duration, cause: String },
    Reject { cause: String },
    Renew(Duration),
}

/// What one partition has in the window, and the sizes of the events that wait to get in.
pub struct PartitionLoad {
    pub open: usize,
    pub waiting: Vec<usize>,
}

pub struct Room {
    pub events: usize,
    pub bytes: usize,
    /// Keeps a partition that is stuck from taking the room of the others.
    pub events_per_partition: usize,
    pub is_empty: bool,
}

/// How many events of each partition get in with one transaction. The one with the fewest open events goes first.
pub fn share_room(mut room: Room, partitions: &[PartitionLoad]) -> Vec<usize> {
    let mut admitted = vec![0; partitions.len()];
    let mut admitted_bytes = 0;
    let loads = partitions.iter().enumerate();
    let mut by_load: std::collections::BTreeSet<_> =
        loads.map(|(index, one)| (one.open, index)).collect();
    while room.events > 0
        && let Some((open, index)) = by_load.pop_first()
    {
        let next = partitions[index].waiting.get(admitted[index]);
        let Some(&size) = next.filter(|_| open < room.events_per_partition) else {
            continue;
        };
        // Smaller events must not overtake a large one for ever.
        if size > room.bytes && !room.is_empty {
            break;
        }
        if admitted_bytes > 0 && admitted_bytes + size > BATCH_BYTES {
            break;
        }
        admitted_bytes += size;
        (room.events, room.bytes, room.is_empty) =
            (room.events - 1, room.bytes.saturating_sub(size), false);
        admitted[index] += 1;
        by_load.insert((open + 1, index));
    }
    admitted
}

/// How a webhook puts events into requests.
#[derive(Clone, Copy)]
pub struct Packing {
    pub events: usize,
    pub bytes: usize,
    pub max_attempts: u32,
}

impl Packing {
    /// Batches of one partition each, in the order of their first events.
    pub fn pack(self, entries: Vec<Entry>) -> Vec<Vec<Entry>> {
        let mut batches: Vec<(Vec<Entry>, usize)> = Vec::new();
        let mut latest = std::collections::HashMap::new();
        for entry in entries {
            let fits = |(batch, bytes): &&mut (Vec<Entry>, usize)| {
                batch.len() < self.events
                    && bytes + entry.size_bytes <= self.bytes
                    && !self.goes_alone(&batch[0])
                    && !self.goes_alone(&entry)
            };
            let current = latest
                .get(&entry.key)
                .and_then(|index: &usize| batches.get_mut(*index));
            if let Some((batch, bytes)) = current.filter(fits) {
                *bytes += entry.size_bytes;
                batch.push(entry);
            } else {
                latest.insert(entry.key.clone(), batches.len());
                let bytes = entry.size_bytes;
                batches.push((vec![entry], bytes));
            }
        }
        batches.into_iter().map(|(batch, _)| batch).collect()
    }

    /// The last retry is made alone, so that no event is parked because another in its batch fails.
    fn goes_alone(self, entry: &Entry) -> bool {
        entry.attempts > 0 && entry.attempts + 1 >= self.max_attempts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_goes_to_the_partition_with_the_fewest_open_events() {
        for ((events, bytes, events_per_partition, is_empty), partitions, expected) in [
            (
                (4, 99, 9, true),
                vec![(0, vec![1; 9]), (0, vec![1; 9])],
                vec![2, 2],
            ),
            (
                (4, 99, 9, false),
                vec![(3, vec![1; 9]), (0, vec![1; 9])],
                vec![1, 3],
            ),
            (
                (4, 99, 9, true),
                vec![(0, vec![1]), (0, vec![1; 9])],
                vec![1, 3],
            ),
            (
                (9, 99, 3, false),
                vec![(3, vec![1; 9]), (1, vec![1; 9])],
                vec![0, 2],
            ),
            (
                (9, 10, 9, false),
                vec![(0, vec![4, 40]), (1, vec![1; 9])],
                vec![1, 0],
            ),
            ((9, 10, 9, true), vec![(0, vec![40, 1])], vec![1]),
            ((9, 9 << 20, 9, true), vec![(0, vec![2 << 20, 1])], vec![1]),
            ((0, 99, 9, false), vec![(0, vec![1])], vec![0]),
        ] {
            let room = Room {
                events,
                bytes,
                events_per_partition,
                is_empty,
            };
            let partitions = partitions
                .into_iter()
                .map(|(open, waiting)| PartitionLoad { open, waiting });
            assert_eq!(share_room(room, &Vec::from_iter(partitions)), expected);
        }
    }

    #[test]
    fn batches_keep_to_one_partition_and_their_limits() {
        let packing = Packing {
            events: 3,
            bytes: 10,
            max_attempts: 3,
        };
        // Each event is its partition, its size and its attempts.
        for (events, expected) in [
            (vec![(0, 1, 0); 4], vec![vec![0, 1, 2], vec![3]]),
            (
                vec![(0, 1, 0), (1, 1, 0), (0, 1, 1)],
                vec![vec![0, 2], vec![1]],
            ),
            (
                vec![(0, 99, 0), (0, 6, 0), (0, 6, 0), (0, 4, 0)],
                vec![vec![0], vec![1], vec![2, 3]],
            ),
            (
                vec![(0, 1, 2), (0, 1, 2), (0, 1, 0), (0, 1, 0)],
                vec![vec![0], vec![1], vec![2, 3]],
            ),
        ] {
            let entry = |(number, (partition, size_bytes, attempts))| Entry {
                number,
                key: PartitionKey {
                    event_type: "orders".parse().unwrap(),
                    partition,
                },
                position: Position {
                    timeline: 1,
                    offset: number,
                },
                appended_at_ms: 0,
                owner: None,
                stored_bytes: size_bytes,
                size_bytes,
                attempts,
                lease: None,
            };
            let batches = packing.pack((0..).zip(events).map(entry).collect());
            let numbers = batches
                .iter()
                .map(|batch| Vec::from_iter(batch.iter().map(|entry| entry.number)));
            assert_eq!(Vec::from_iter(numbers), expected);
        }
    }
}
