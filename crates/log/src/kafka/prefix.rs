//! The prefix rule: in each partition, everything after the first failure has failed too.

use std::collections::HashSet;

use crate::WriteFailure;

/// What Kafka said about one record.
#[derive(Clone, Debug)]
pub enum Fate {
    Stored,
    NotStored(String),
    Unknown(String),
}

pub const AFTER_FAILURE: &str = "an earlier event of the same partition failed";

/// Takes each record's partition and fate, in the order of the append.
pub fn failures(fates: impl IntoIterator<Item = (u32, Fate)>) -> Vec<WriteFailure> {
    let mut broken = HashSet::new();
    let mut failures = Vec::new();
    for (index, (partition, fate)) in fates.into_iter().enumerate() {
        let (cause, may_be_stored) = match fate {
            Fate::Stored if !broken.contains(&partition) => continue,
            Fate::Stored => (AFTER_FAILURE.to_owned(), true),
            Fate::NotStored(cause) => (cause, false),
            Fate::Unknown(cause) => (cause, true),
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
            let fates: Vec<(u32, Fate)> = (0..rng.usize(..20))
                .map(|_| match (rng.u32(..3), rng.u8(..10)) {
                    (partition, 0) => (partition, Fate::NotStored("too large".into())),
                    (partition, 1) => (partition, Fate::Unknown("timed out".into())),
                    (partition, _) => (partition, Fate::Stored),
                })
                .collect();
            let failures = failures(fates.clone());
            for (index, (partition, fate)) in fates.iter().enumerate() {
                let in_prefix = (fates[..=index].iter())
                    .all(|(other, fate)| other != partition || matches!(fate, Fate::Stored));
                let expected = (!in_prefix).then_some(!matches!(fate, Fate::NotStored(_)));
                let failure = failures.iter().find(|failure| failure.index == index);
                assert_eq!(failure.map(|f| f.may_be_stored), expected, "{fates:?}");
            }
        }
    }
}
