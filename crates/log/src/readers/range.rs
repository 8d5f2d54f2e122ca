//! A run of one partition's records that knows which offsets it covers.

use std::collections::VecDeque;

use crate::{Chunk, Header, Record};

/// Holds every record that exists in `start..end`, so a missing offset in there is a true gap.
#[derive(Debug)]
pub struct RecordRange {
    start: i64,
    end: i64,
    records: VecDeque<Record>,
}

impl RecordRange {
    pub fn empty_at(offset: i64) -> Self {
        Self {
            start: offset,
            end: offset,
            records: VecDeque::new(),
        }
    }

    pub fn start(&self) -> i64 {
        self.start
    }

    pub fn end(&self) -> i64 {
        self.end
    }

    /// Adds all that exists in `from..chunk.next`. If that leaves a hole, what came before goes.
    pub fn extend(&mut self, from: i64, chunk: Chunk) {
        if from > self.end {
            *self = Self::empty_at(from);
        }
        let known_until = self.end;
        let records = chunk.records.into_iter();
        self.records
            .extend(records.skip_while(|record| record.offset < known_until));
        self.end = self.end.max(chunk.next);
    }

    pub fn forget_before(&mut self, offset: i64) {
        self.start = offset.clamp(self.start, self.end);
        self.records.drain(..self.index_of(self.start));
        if self.records.len() < self.records.capacity() / 4 {
            self.records.shrink_to(self.records.len() * 2);
        }
    }

    /// `None` if the range does not cover `from`.
    pub fn read(&self, from: i64, max_bytes: usize) -> Option<Chunk> {
        if !(self.start..self.end).contains(&from) {
            return None;
        }
        let mut records = Vec::new();
        let mut bytes = 0;
        for record in self.records.range(self.index_of(from)..) {
            // A chunk of tiny records would otherwise take many times `max_bytes`.
            bytes += record.size_bytes().max(size_of::<Record>());
            if bytes > max_bytes && !records.is_empty() {
                let next = record.offset;
                return Some(Chunk { records, next });
            }
            records.push(record.clone());
        }
        let next = self.end;
        Some(Chunk { records, next })
    }

    fn index_of(&self, offset: i64) -> usize {
        self.records.partition_point(|r| r.offset < offset)
    }
}

/// About what the record takes in a cache.
pub fn memory_bytes(record: &Record) -> usize {
    record.size_bytes() + size_of::<Record>() + record.headers.len() * size_of::<Header>()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(offset: i64) -> Record {
        Record {
            offset,
            appended_at_ms: 0,
            key: None,
            value: Some(vec![0; 1 + offset as usize % 17].into()),
            headers: Vec::new(),
            block: None,
        }
    }

    #[test]
    fn an_evicted_offset_is_a_miss_and_a_gap_is_passed() {
        let mut range = RecordRange::empty_at(0);
        let records = vec![record(0), record(4)];
        range.extend(0, Chunk { records, next: 7 });
        range.forget_before(2);

        assert!(range.read(1, 100).is_none());
        assert_eq!(range.read(2, 100).unwrap().records, [record(4)]);
        let gap = range.read(5, 100).unwrap();
        assert_eq!((gap.records.len(), gap.next), (0, 7));
        assert!(range.read(7, 100).is_none());
    }

    #[test]
    fn whatever_a_range_answers_is_exactly_what_the_log_holds() {
        let mut hits = 0;
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let log: Vec<_> = (0..2000).filter(|_| rng.u8(..4) > 0).map(record).collect();
            let between = |from: i64, next: i64| -> Vec<Record> {
                let wanted = |record: &&Record| (from..next).contains(&record.offset);
                log.iter().filter(wanted).cloned().collect()
            };
            let mut range = RecordRange::empty_at(0);
            for _ in 0..40 {
                // Feeds overlap, follow on and jump ahead.
                let from = range.end() + [-5, 0, 0, 0, 0, 3][rng.usize(..6)];
                let next = from + rng.i64(0..30);
                let records = between(from, next);
                range.extend(from, Chunk { records, next });
                range.forget_before(range.start() + rng.i64(-5..15));

                let from = range.end() - rng.i64(0..40);
                let max_bytes = rng.usize(..100);
                let Some(chunk) = range.read(from, max_bytes) else {
                    assert!(from < range.start() || from == range.end(), "seed {seed}");
                    continue;
                };
                hits += 1;
                assert!(chunk.next > from, "seed {seed}");
                assert_eq!(chunk.records, between(from, chunk.next), "seed {seed}");
                let bytes: usize = chunk.records.iter().map(Record::size_bytes).sum();
                assert!(bytes <= max_bytes || chunk.records.len() == 1);
            }
        }
        assert!(hits > 1000);
    }
}
