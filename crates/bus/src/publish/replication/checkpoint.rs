//! How far one partition of one source has been replicated. The store keeps it as JSON.

use rioni_model::{cursor::Position, replica::Record};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct ReplicaCheckpoint {
    through: Option<Position>,
    /// No record that was sent is newer.
    newest_ms: Option<i64>,
    /// The first and the latest record that were sent, with their times. A topic that was made again
    /// can have older times than the one before it.
    #[serde(default)]
    samples: Vec<(Position, i64)>,
    /// The source offsets of the write under way, as runs: the first, and how many.
    planned: Vec<(Position, i64)>,
    /// Where that write leads, counting omitted records.
    goal: Option<Position>,
}

impl ReplicaCheckpoint {
    /// How many of the first records are stored already. Fails with the offset of a record whose
    /// time shows that it is not the one which was stored under that offset.
    pub fn known(&self, records: &[Record]) -> Result<usize, Position> {
        let known = records.partition_point(|record| Some(record.offset) <= self.through);
        let is_another = |record: &&Record| {
            let sample = self.samples.iter().find(|(at, _)| *at == record.offset);
            (self.newest_ms.is_some() && record.time_ms > self.newest_ms)
                || (record.time_ms.zip(sample)).is_some_and(|(time, (_, sent))| time < *sent)
        };
        records[..known]
            .iter()
            .find(is_another)
            .map_or(Ok(known), |record| Err(record.offset))
    }

    pub fn plan(&mut self, records: &[Record]) {
        self.planned.clear();
        for Record { offset, .. } in records.iter().filter(|record| !record.omitted) {
            match self.planned.last_mut() {
                Some((first, count)) if nth(*first, *count) == *offset => *count += 1,
                _ => self.planned.push((*offset, 1)),
            }
        }
        self.goal = records.last().map(|record| record.offset);
        for record in records {
            if let Some(time) = record.time_ms {
                self.samples.truncate(1);
                self.samples.push((record.offset, time));
            }
        }
        let times = records.iter().map(|record| record.time_ms);
        self.newest_ms = times.fold(self.newest_ms, Option::max);
    }

    /// Ends the write under way, of which the first `stored` records are in the log.
    pub fn settle(&mut self, stored: usize) {
        let runs = std::mem::take(&mut self.planned).into_iter();
        let mut offsets = runs.flat_map(|(first, count)| (0..count).map(move |n| nth(first, n)));
        let last = offsets.by_ref().take(stored).last();
        let goal = self.goal.take().filter(|_| offsets.next().is_none());
        self.through = self.through.max(last).max(goal);
    }
}

fn nth(first: Position, n: i64) -> Position {
    Position {
        offset: first.offset + n,
        ..first
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeat_with_other_boundaries_knows_exactly_what_is_stored() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..500 {
            let mut at = Position::start_of(1);
            let source = Vec::from_iter((0..30).map(|n| {
                at = match random.u8(..8) {
                    0 => nth(Position::start_of(at.timeline + 1), 1),
                    step => nth(at, 1 + i64::from(step / 6)),
                };
                Record {
                    omitted: random.u8(..5) == 0,
                    time_ms: Some(n),
                    ..Record::omitted_at(at)
                }
            }));
            let mut checkpoint = ReplicaCheckpoint::default();
            let mut copied = Vec::new();
            while checkpoint.known(&source) != Ok(source.len()) {
                let done = checkpoint.known(&source).unwrap();
                let sent = &source[random.usize(..=done)..random.usize(done + 1..=source.len())];
                let new = &sent[checkpoint.known(sent).unwrap()..];
                checkpoint.plan(new);
                let stored = new
                    .iter()
                    .filter(|record| !record.omitted)
                    .take(random.usize(..10));
                let before = copied.len();
                copied.extend(stored);
                checkpoint.settle(copied.len() - before);
            }
            assert_eq!(
                copied,
                Vec::from_iter(source.iter().filter(|record| !record.omitted))
            );
            let anew = Record {
                time_ms: Some(30),
                ..source[0].clone()
            };
            assert_eq!(checkpoint.known(&[anew]), Err(source[0].offset));
        }
    }
}
