//! Which events of a window may be leased now.

use std::collections::HashSet;

use super::{Entry, Packing, Window};
use crate::subscription::delivery::Ordering;

impl Window {
    /// Oldest first. In a partition's order, that is each partition's events up to the first that
    /// is not due, or that `may_go` holds back.
    pub fn due(
        &self,
        ordering: Ordering,
        now_ms: i64,
        may_go: impl Fn(&Entry) -> bool,
    ) -> impl Iterator<Item = &Entry> {
        let (mut keys, mut stopped) = (HashSet::new(), HashSet::new());
        self.entries().filter(move |entry| {
            let is_due = entry.due_at_ms <= now_ms && may_go(entry);
            match ordering {
                Ordering::Unordered => is_due,
                Ordering::Key => entry.ordering_key.is_none_or(|key| keys.insert(key)) && is_due,
                Ordering::Partition if is_due => !stopped.contains(&entry.key),
                Ordering::Partition => {
                    stopped.insert(&entry.key);
                    false
                }
            }
        })
    }

    /// The next requests of a webhook.
    pub fn due_batches(
        &self,
        (ordering, packing): (Ordering, Packing),
        most: usize,
        now_ms: i64,
        may_go: impl Fn(&Entry) -> bool,
    ) -> Vec<Vec<&Entry>> {
        let due = self.due(ordering, now_ms, may_go);
        let mut batches = match ordering {
            Ordering::Partition => {
                let (mut batches, mut partitions) = (packing.pack(due), HashSet::new());
                batches.retain(|batch| partitions.insert(&batch[0].key));
                batches
            }
            Ordering::Key | Ordering::Unordered => packing.pack(due.take(most * packing.events)),
        };
        batches.truncate(most);
        batches
    }

    /// When the next lease or delay ends.
    pub fn next_due_ms(&self, now_ms: i64) -> Option<i64> {
        let times = self.entries().map(|entry| entry.due_at_ms);
        (times.chain(self.waiting.next_due_ms))
            .filter(|at| *at > now_ms)
            .min()
    }
}
