//! The checker finds each kind of violation, and lets pass what the guarantee allows.

use std::time::Duration;

use super::checker::{Violation, Violation::*, check};
use super::history::{Answer::*, *};

/// Steps happen one after the other, in partition 0 and with one publisher.
#[derive(Clone, Copy, Debug)]
enum Step {
    /// The event's number, its key, and whether it is acknowledged.
    Publish(u64, char, bool),
    /// Streams are numbered as they open.
    Open,
    /// The stream, the first offset and the events' numbers.
    Receive(usize, i64, &'static [u64]),
    /// The stream and the offset.
    Commit(usize, i64, Option<Answer>),
    GrowTo(u32),
}
use Step::{GrowTo, Open, Publish, Receive};

/// Two acknowledged events and two streams.
const START: [Step; 4] = [Publish(0, 'd', true), Publish(1, 'd', true), Open, Open];

fn event(n: u64) -> EventId {
    EventId { publisher: 0, n }
}

fn commit(stream: usize, offset: i64, answer: Answer) -> Step {
    Step::Commit(stream, offset, Some(answer))
}

fn judge(steps: &[Step]) -> Vec<Violation> {
    let mut history = History::default();
    for (second, step) in (0..).zip(START.iter().chain(steps)) {
        let at = Duration::from_secs(second);
        match *step {
            Publish(n, key, acknowledged) => history.publications.push(Publication {
                event: event(n),
                key,
                sent_at: at,
                acknowledged,
            }),
            Open => history.streams.push(Opening {
                id: String::new(),
                requested_at: at,
            }),
            Receive(stream, first_offset, numbers) => {
                let events = numbers.iter().copied().map(event).collect();
                history.receipts.push(Receipt {
                    stream,
                    partition: 0,
                    first_offset,
                    events,
                    at,
                });
            }
            Step::Commit(stream, offset, answer) => {
                let answer = answer.map(|answer| (answer, at));
                history.commits.push(Commit {
                    stream,
                    partition: 0,
                    offset,
                    sent_at: at,
                    answer,
                });
            }
            GrowTo(count) => {
                history.growth = Some(Growth {
                    count,
                    returned_at: at,
                })
            }
        }
    }
    check(&history)
}

#[test]
fn allows_what_the_guarantee_allows() {
    let (first, both) = (
        |stream| Receive(stream, 0, &[0]),
        |stream| Receive(stream, 0, &[0, 1]),
    );
    let done = |stream| commit(stream, 1, Committed);
    for (case, steps) in [
        ("one stream", vec![both(0), done(0)]),
        (
            "a dropped batch comes again",
            vec![both(0), both(1), done(1)],
        ),
        (
            "a commit is repeated",
            vec![both(0), Step::Commit(0, 1, None), commit(0, 1, Outdated)],
        ),
        (
            "an unanswered commit was lost",
            vec![both(0), Step::Commit(0, 1, None), both(1), done(1)],
        ),
        (
            "a frozen node's batch arrives late",
            vec![both(1), done(1), both(0), commit(0, 1, Refused)],
        ),
        (
            "an unacknowledged event is absent",
            vec![Publish(2, 'd', false), both(0), done(0)],
        ),
        (
            "an unacknowledged event is out of turn",
            vec![
                Publish(2, 'd', false),
                Receive(0, 0, &[2, 0, 1]),
                commit(0, 2, Committed),
            ],
        ),
        (
            "a partition goes and comes back",
            vec![
                Publish(2, 'd', true),
                first(0),
                commit(0, 0, Committed),
                Receive(1, 1, &[1]),
                done(1),
                Receive(0, 2, &[2]),
                commit(0, 2, Committed),
            ],
        ),
        (
            "the new count is used",
            vec![
                GrowTo(16),
                Publish(2, 'p', true),
                Receive(0, 0, &[0, 1, 2]),
                commit(0, 2, Committed),
            ],
        ),
    ] {
        assert_eq!(judge(&steps), [], "{case}");
    }
}

#[test]
fn reports_each_kind_of_violation() {
    let (first, second) = (
        |stream| Receive(stream, 0, &[0]),
        |stream| Receive(stream, 1, &[1]),
    );
    let (both, done) = (
        |stream| Receive(stream, 0, &[0, 1]),
        |stream| commit(stream, 1, Committed),
    );
    let disorder = |offset| OutOfOrder {
        partition: 0,
        offset,
    };
    let again = DeliveredAfterCommit {
        partition: 0,
        offset: 0,
    };
    let rivals = TwoOwners {
        partition: 0,
        streams: [0, 1],
    };
    for (case, steps, expected) in [
        (
            "never delivered",
            vec![first(0), commit(0, 0, Committed)],
            vec![Missed(event(1))],
        ),
        (
            "dropped, then skipped",
            vec![first(0), second(1), done(1)],
            vec![Missed(event(0))],
        ),
        (
            "refused, then skipped",
            vec![first(0), commit(0, 0, Refused), second(1), done(1)],
            vec![Missed(event(0))],
        ),
        (
            "stored out of order",
            vec![Receive(0, 0, &[1, 0]), done(0)],
            vec![disorder(1)],
        ),
        (
            "sent out of order",
            vec![second(0), first(0), done(0)],
            vec![disorder(1), disorder(0)],
        ),
        (
            "a stream goes back",
            vec![both(0), second(0), done(0)],
            vec![disorder(1)],
        ),
        (
            "an offset changes its event",
            vec![Receive(0, 0, &[7]), both(1), done(1)],
            vec![disorder(0)],
        ),
        (
            "a new stream repeats",
            vec![both(0), done(0), Open, both(2)],
            vec![again],
        ),
        (
            "the next owner repeats",
            vec![both(0), done(0), both(1), commit(1, 1, Outdated)],
            vec![again, rivals],
        ),
        (
            "both commit one batch",
            vec![both(0), both(1), done(1), commit(0, 1, Outdated)],
            vec![rivals],
        ),
        (
            "both hold a batch",
            vec![first(0), second(1), commit(0, 0, Committed), done(1)],
            vec![rivals],
        ),
        (
            "the old count is used",
            vec![
                GrowTo(16),
                Publish(2, 'd', true),
                Receive(0, 0, &[0, 1, 2]),
                commit(0, 2, Committed),
            ],
            vec![HashedOverOldCount(event(2))],
        ),
    ] {
        assert_eq!(judge(&steps), expected, "{case}");
    }
}
