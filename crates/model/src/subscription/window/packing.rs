//! Which events share a request of a webhook.

use super::Entry;
use crate::subscription::delivery::{Ordering, Webhook};

/// A request's first event may be larger.
const MAX_BODY_BYTES: usize = 1 << 20;

/// How a webhook puts events into requests.
#[derive(Clone, Copy)]
pub struct Packing {
    pub events: usize,
    pub bytes: usize,
    /// A retry goes alone from this attempt on.
    pub alone_from_attempt: u32,
}

impl Packing {
    /// The last retry goes alone, so that no event is parked because another in its batch fails. Unless
    /// they would wait for it anyway, the others are not held up for that long.
    pub fn of(webhook: &Webhook) -> Self {
        let last = webhook.bounds.max_attempts;
        Self {
            events: webhook.batch_limit as usize,
            bytes: MAX_BODY_BYTES,
            alone_from_attempt: match webhook.ordering {
                Ordering::Partition => last,
                Ordering::Key | Ordering::Unordered => last.min(3),
            },
        }
    }

    /// Batches of one partition each, in the order of their first events.
    pub fn pack<'a>(self, entries: impl IntoIterator<Item = &'a Entry>) -> Vec<Vec<&'a Entry>> {
        let mut batches: Vec<(Vec<&Entry>, usize)> = Vec::new();
        let mut latest = std::collections::HashMap::new();
        for entry in entries {
            let fits = |(batch, bytes): &&mut (Vec<&Entry>, usize)| {
                batch.len() < self.events
                    && bytes + entry.size_bytes <= self.bytes
                    && !self.goes_alone(batch[0])
                    && !self.goes_alone(entry)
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

    fn goes_alone(self, entry: &Entry) -> bool {
        entry.attempts > 0 && entry.attempts + 1 >= self.alone_from_attempt
    }
}

#[cfg(test)]
mod tests {
    use super::{super::tests::arrival, *};

    #[test]
    fn batches_keep_to_one_partition_and_their_limits() {
        let packing = Packing {
            events: 3,
            bytes: 10,
            alone_from_attempt: 3,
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
                size_bytes,
                attempts,
                ..arrival(partition, number)
            };
            let entries = Vec::from_iter((0..).zip(events).map(entry));
            let batches = packing.pack(&entries);
            let numbers = batches
                .iter()
                .map(|batch| Vec::from_iter(batch.iter().map(|entry| entry.number)));
            assert_eq!(Vec::from_iter(numbers), expected);
        }
    }
}
