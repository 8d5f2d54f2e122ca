//! The prefix rule: in each partition, everything after the first failure has failed too.

use std::collections::HashSet;

use crate::WriteFailure;

/// What Kafka said about one record.
#[derive(Clone, Debug)]
pub enum RecordOutcome {
    Stored,
    NotStored(String),
    Unknown(String),
}

pub const AFTER_FAILURE: &str = "an earlier event of the same partition failed";

/// Takes each record's partition and outcome, in the order of the append.
pub fn failures(outcomes: impl IntoIterator<Item = (u32, RecordOutcome)>) -> Vec<WriteFailure> {
    let mut broken = HashSet::new();
    let mut failures = Vec::new();
    for (index, (partition, outcome)) in outcomes.into_iter().enumerate() {
        let (cause, may_be_stored) = match outcome {
            RecordOutcome::Stored if !broken.contains(&partition) => continue,
            RecordOutcome::Stored => (AFTER_FAILURE.to_owned(), true),
            RecordOutcome::NotStored(cause) => (cause, false),
            RecordOutcome::Unknown(cause) => (cause, true),
        };
        broken.insert(partition);
        failures.push(WriteFailure {
            index,
            cause,
            may_be_stored,
        });
    }
    failures
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_stored_prefix_of_each_partition_is_acknowledged() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let outcomes: Vec<(u32, RecordOutcome)> = (0..rng.usize(..20))
                .map(|_| match (rng.u32(..3), rng.u8(..10)) {
                    (partition, 0) => (partition, RecordOutcome::NotStored("too large".into())),
                    (partition, 1) => (partition, RecordOutcome::Unknown("timed out".into())),
                    (partition, _) => (partition, RecordOutcome::Stored),
                })
                .collect();
            let failures = failures(outcomes.clone());
            for (index, (partition, outcome)) in outcomes.iter().enumerate() {
                let in_prefix = (outcomes[..=index].iter()).all(|(other, outcome)| {
                    other != partition || matches!(outcome, RecordOutcome::Stored)
                });
                let expected =
                    (!in_prefix).then_some(!matches!(outcome, RecordOutcome::NotStored(_)));
                let failure = failures.iter().find(|failure| failure.index == index);
                assert_eq!(failure.map(|f| f.may_be_stored), expected, "{outcomes:?}");
            }
        }
    }
}
