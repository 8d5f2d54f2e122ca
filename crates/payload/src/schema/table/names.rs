//! A fixed map whose keys are looked up by the hash that the scanner has made.

use crate::tape::name_hash;

#[derive(Debug)]
pub struct Names<T> {
    /// In the order of their hashes.
    entries: Box<[Entry<T>]>,
    /// For each bucket, its first entry.
    starts: Box<[u32]>,
    /// A hash's top bits are its bucket.
    shift: u32,
}

#[derive(Debug)]
pub struct Entry<T> {
    hash: u32,
    name: Box<str>,
    value: T,
}

impl<T> Names<T> {
    pub fn new<'a>(all: impl IntoIterator<Item = (&'a str, T)>) -> Self {
        let entry = |(name, value): (&str, T)| Entry {
            hash: name_hash(name.as_bytes()),
            name: name.into(),
            value,
        };
        let mut entries = Vec::from_iter(all.into_iter().map(entry));
        entries.sort_by_key(|entry| entry.hash);
        let buckets = (2 * entries.len()).next_power_of_two().max(2);
        let shift = u32::BITS - buckets.ilog2();
        let start = |bucket| entries.partition_point(|it| ((it.hash >> shift) as usize) < bucket);
        Self {
            starts: (0..=buckets).map(|bucket| start(bucket) as u32).collect(),
            entries: entries.into(),
            shift,
        }
    }

    /// The entries that a name with this hash must be compared with. A schema can make them many.
    #[inline]
    pub fn bucket(&self, hash: u32) -> &[Entry<T>] {
        let bucket = (hash >> self.shift) as usize;
        &self.entries[self.starts[bucket] as usize..self.starts[bucket + 1] as usize]
    }

    pub fn memory_bytes(&self) -> usize {
        let name_bytes = |entry: &Entry<T>| entry.name.len().next_multiple_of(16);
        size_of_val(&*self.entries)
            + size_of_val(&*self.starts)
            + self.entries.iter().map(name_bytes).sum::<usize>()
    }
}

impl<T> Entry<T> {
    #[inline]
    pub fn value_if(&self, hash: u32, name: &str) -> Option<&T> {
        (self.hash == hash && *self.name == *name).then_some(&self.value)
    }
}
