//! A bound in bytes and in age on what many owners hold together. The oldest goes first.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

/// Older entries are read from the log again, which knows what has expired or been compacted.
pub const MAX_AGE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct EntryId(u64);

struct Entry<T> {
    item: T,
    bytes: usize,
    added: Instant,
}

pub struct Budget<T> {
    limit_bytes: usize,
    used_bytes: usize,
    next_id: u64,
    entries: BTreeMap<u64, Entry<T>>,
}

impl<T> Budget<T> {
    pub fn new(limit_bytes: usize) -> Self {
        Self {
            limit_bytes,
            used_bytes: 0,
            next_id: 0,
            entries: BTreeMap::new(),
        }
    }

    /// Follow it with [`Self::evict`].
    pub fn add(&mut self, item: T, bytes: usize, added: Instant) -> EntryId {
        let bytes = bytes + size_of::<Entry<T>>();
        self.used_bytes += bytes;
        self.next_id += 1;
        self.entries
            .insert(self.next_id, Entry { item, bytes, added });
        EntryId(self.next_id)
    }

    pub fn get(&self, id: EntryId) -> Option<&T> {
        self.entries.get(&id.0).map(|entry| &entry.item)
    }

    pub fn remove(&mut self, id: EntryId) -> Option<T> {
        let entry = self.entries.remove(&id.0)?;
        self.used_bytes -= entry.bytes;
        Some(entry.item)
    }

    /// Hands out what is too much or too old, for the caller to free outside its lock.
    pub fn evict(&mut self, now: Instant) -> Vec<T> {
        let mut evicted = Vec::new();
        while let Some((&id, oldest)) = self.entries.first_key_value()
            && (self.used_bytes > self.limit_bytes || now >= oldest.added + MAX_AGE)
        {
            evicted.extend(self.remove(EntryId(id)));
        }
        evicted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_goes_when_room_or_time_runs_out() {
        let start = Instant::now();
        let mut budget = Budget::new(2500);
        let first = budget.add('a', 1000, start);
        budget.add('b', 1000, start);
        assert!(budget.evict(start).is_empty());
        let last = budget.add('c', 1000, start + MAX_AGE / 2);
        assert_eq!(budget.evict(start), ['a']);
        assert_eq!(budget.get(first), None);
        assert_eq!(budget.evict(start + MAX_AGE), ['b']);
        assert_eq!(budget.remove(last), Some('c'));
        assert_eq!(budget.used_bytes, 0);
    }

    #[test]
    fn what_is_kept_never_exceeds_the_limit() {
        let mut rng = fastrand::Rng::with_seed(1);
        let now = Instant::now();
        let mut budget = Budget::new(10_000);
        let mut ids = Vec::new();
        for _ in 0..2000 {
            let bytes = rng.usize(..12_000) >> rng.usize(..6);
            ids.push(budget.add(bytes, bytes, now));
            budget.remove(ids[rng.usize(..ids.len())]);
            budget.evict(now);
            let kept: usize = ids.iter().filter_map(|t| budget.get(*t)).sum();
            assert!(kept <= budget.used_bytes && budget.used_bytes <= 10_000);
        }
    }
}
