//! Judges a run by the clients' records alone. No I/O.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::history::{Answer, Commit, EventId, History, Receipt};
use super::partition_of;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Violation {
    /// Acknowledged, but no stream that received it went on to commit it.
    Missed(EventId),
    OutOfOrder {
        partition: u32,
        offset: i64,
    },
    DeliveredAfterCommit {
        partition: u32,
        offset: i64,
    },
    TwoOwners {
        partition: u32,
        streams: [usize; 2],
    },
    HashedOverOldCount(EventId),
}

pub fn check(history: &History) -> Vec<Violation> {
    let numbers = BTreeSet::from_iter(history.receipts.iter().map(|receipt| receipt.partition));
    let partitions = Vec::from_iter(
        numbers
            .into_iter()
            .map(|number| Partition::of(history, number)),
    );
    let handled: HashSet<_> = partitions.iter().flat_map(Partition::handled).collect();
    let acknowledged = history
        .publications
        .iter()
        .filter(|sent| sent.acknowledged)
        .map(|sent| sent.event);
    let mut violations: Vec<_> = acknowledged
        .clone()
        .filter(|event| !handled.contains(event))
        .map(Violation::Missed)
        .collect();
    let acknowledged = acknowledged.collect();
    for partition in &partitions {
        violations.extend(partition.disorder(&acknowledged));
        violations.extend(partition.deliveries_after_commit(history));
        violations.extend(partition.two_owners());
    }
    violations.extend(misplaced(history));
    violations
}

fn misplaced(history: &History) -> Vec<Violation> {
    let Some(growth) = history.growth else {
        return Vec::new();
    };
    let places: HashMap<_, _> = history
        .receipts
        .iter()
        .flat_map(|receipt| {
            receipt
                .events
                .iter()
                .map(|event| (event, receipt.partition))
        })
        .collect();
    let later = history
        .publications
        .iter()
        .filter(|sent| sent.sent_at > growth.returned_at);
    later
        .filter(|sent| {
            places
                .get(&sent.event)
                .is_some_and(|place| *place != partition_of(sent.key, growth.count))
        })
        .map(|sent| Violation::HashedOverOldCount(sent.event))
        .collect()
}

/// The records of one partition.
struct Partition<'a> {
    number: u32,
    receipts: Vec<&'a Receipt>,
    commits: Vec<&'a Commit>,
}

impl<'a> Partition<'a> {
    fn of(history: &'a History, number: u32) -> Self {
        Self {
            number,
            receipts: history
                .receipts
                .iter()
                .filter(|receipt| receipt.partition == number)
                .collect(),
            commits: history
                .commits
                .iter()
                .filter(|commit| commit.partition == number)
                .collect(),
        }
    }

    /// The attempts of the batch's own stream to commit it.
    fn attempts(&self, batch: &Receipt) -> impl Iterator<Item = &'a Commit> {
        let covers = |commit: &&Commit| {
            commit.stream == batch.stream
                && commit.sent_at >= batch.at
                && commit.offset >= batch.last_offset()
        };
        self.commits.iter().copied().filter(covers)
    }

    /// A batch that a consumer dropped, or could not commit, must come again.
    fn handled(&self) -> impl Iterator<Item = EventId> {
        let may_be_committed = |batch: &&&Receipt| {
            self.attempts(batch)
                .any(|commit| !commit.was(Answer::Refused))
        };
        self.receipts
            .iter()
            .filter(may_be_committed)
            .flat_map(|batch| batch.events.iter().copied())
    }

    /// A stream only goes forward, no event overtakes one that nobody has had yet, an offset keeps
    /// its event, and a publisher's acknowledged events keep their order.
    fn disorder(&self, acknowledged: &HashSet<EventId>) -> Vec<Violation> {
        let (mut log, mut violations) = (HashMap::new(), Vec::new());
        let (mut last_in_stream, mut last_of_publisher) = (HashMap::new(), HashMap::new());
        for batch in &self.receipts {
            for (offset, event) in (batch.first_offset..).zip(&batch.events) {
                let forward = last_in_stream.insert(batch.stream, offset) < Some(offset);
                let in_place = match log.insert(offset, event) {
                    Some(earlier) => earlier == event,
                    None => {
                        (offset == 0 || log.contains_key(&(offset - 1)))
                            && (!acknowledged.contains(event)
                                || last_of_publisher.insert(event.publisher, event.n)
                                    < Some(event.n))
                    }
                };
                if !(forward && in_place) {
                    violations.push(Violation::OutOfOrder {
                        partition: self.number,
                        offset,
                    });
                }
            }
        }
        violations
    }

    /// A batch may sit in a socket, or in a frozen node, while another stream takes over and commits.
    /// That is no new delivery, and it shows: its stream is older than the commit, and is refused.
    fn deliveries_after_commit(&self, history: &History) -> Vec<Violation> {
        let comes_again = |batch: &&&Receipt| {
            let owns = self
                .attempts(batch)
                .any(|commit| commit.accepted_at().is_some());
            let sent_after = if owns {
                batch.at
            } else {
                history.streams[batch.stream].requested_at
            };
            let covering = self
                .commits
                .iter()
                .filter(|commit| commit.offset >= batch.first_offset);
            covering
                .filter_map(|commit| commit.accepted_at())
                .any(|at| at < sent_after)
        };
        let violation = |batch: &&Receipt| Violation::DeliveredAfterCommit {
            partition: self.number,
            offset: batch.first_offset,
        };
        self.receipts
            .iter()
            .filter(comes_again)
            .map(violation)
            .collect()
    }

    /// A stream whose first commit of a batch is accepted has owned the partition ever since the
    /// batch was sent. So no other such span overlaps its own, and no other covers the same events.
    fn two_owners(&self) -> Vec<Violation> {
        let span = |batch: &&'a Receipt| {
            let first = self.attempts(batch).next()?;
            first.accepted_at().map(|_| (*batch, first.sent_at))
        };
        let spans: Vec<_> = self.receipts.iter().filter_map(span).collect();
        let mut pairs = BTreeSet::new();
        for (index, (earlier, until)) in spans.iter().enumerate() {
            let clashes =
                |later: &Receipt| later.at < *until || later.first_offset <= earlier.last_offset();
            let rivals = spans[index + 1..]
                .iter()
                .filter(|(later, _)| later.stream != earlier.stream && clashes(later));
            pairs.extend(rivals.map(|(later, _)| [earlier.stream, later.stream]));
        }
        pairs
            .into_iter()
            .map(|streams| Violation::TwoOwners {
                partition: self.number,
                streams,
            })
            .collect()
    }
}
