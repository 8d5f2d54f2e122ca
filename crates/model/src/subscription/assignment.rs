//! Which stream of a subscription reads which partition.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

use super::PartitionKey;
use crate::id::StreamId;

/// An open stream.
#[derive(Clone, Debug)]
pub struct Member {
    pub id: StreamId,
    /// Empty for automatic assignment.
    pub claims: Vec<PartitionKey>,
}

/// Who holds one partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ownership {
    pub owner: Option<StreamId>,
    /// Takes over once the owner has let go.
    pub heir: Option<StreamId>,
}

pub type Ownerships = BTreeMap<PartitionKey, Ownership>;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum AdmissionError {
    #[error(
        "No free slots for streaming: the {0} partitions that can be shared out have a stream each."
    )]
    Full(usize),
    #[error("Another stream has claimed {0}.")]
    Claimed(PartitionKey),
}

impl Ownership {
    fn destination(self) -> Option<StreamId> {
        self.heir.or(self.owner)
    }

    /// A living owner keeps the partition until it lets go by itself.
    fn send_to(&mut self, stream: Option<StreamId>) {
        self.owner = self.owner.or(stream);
        self.heir = stream.filter(|_| stream != self.owner);
    }

    pub fn let_go(&mut self) {
        if let Some(heir) = self.heir.take() {
            self.owner = Some(heir);
        }
    }
}

fn claimants(members: &[Member]) -> HashMap<&PartitionKey, StreamId> {
    members
        .iter()
        .flat_map(|member| member.claims.iter().map(|key| (key, member.id)))
        .collect()
}

fn automatic(members: &[Member]) -> impl Iterator<Item = StreamId> {
    let unclaiming = members.iter().filter(|member| member.claims.is_empty());
    unclaiming.map(|member| member.id)
}

pub fn admit(
    members: &[Member],
    ownerships: &Ownerships,
    joining: &Member,
) -> Result<(), AdmissionError> {
    let claimed = claimants(members);
    if let Some(key) = joining.claims.iter().find(|key| claimed.contains_key(key)) {
        return Err(AdmissionError::Claimed(key.clone()));
    }
    let shared = ownerships
        .keys()
        .filter(|key| !key.is_redrive() && !claimed.contains_key(key))
        .count();
    if joining.claims.is_empty() && automatic(members).count() >= shared {
        return Err(AdmissionError::Full(shared));
    }
    Ok(())
}

/// Serves claims first, then shares the rest out evenly, moving as few partitions as it can.
pub fn rebalance(members: &[Member], ownerships: &mut Ownerships) {
    let claimed = claimants(members);
    let mut held: BTreeMap<StreamId, Vec<&mut Ownership>> =
        automatic(members).map(|id| (id, Vec::new())).collect();
    let mut loose = Vec::new();
    let mut shared = 0;
    let living = |stream: &StreamId| members.iter().any(|member| member.id == *stream);
    for (key, ownership) in ownerships {
        *ownership = Ownership {
            owner: ownership.owner.filter(living),
            heir: ownership.heir.filter(living),
        };
        let holder = ownership
            .destination()
            .filter(|stream| held.contains_key(stream));
        if let Some(claimant) = claimed.get(key) {
            ownership.send_to(Some(*claimant));
        } else if key.is_redrive() {
            // It is nearly always idle, so it does not count towards any stream's share.
            ownership.send_to(holder.or_else(|| held.keys().next().copied()));
        } else {
            shared += 1;
            holder
                .and_then(|stream| held.get_mut(&stream))
                .unwrap_or(&mut loose)
                .push(ownership);
        }
    }

    // Those that hold the most get the larger shares.
    let mut shares: Vec<_> = held.into_iter().collect();
    shares.sort_by_key(|(_, ownerships)| Reverse(ownerships.len()));
    let streams = shares.len();
    let quota = |rank: usize| shared / streams + usize::from(rank < shared % streams);
    for (rank, (_, ownerships)) in shares.iter_mut().enumerate() {
        // A partition that is still on its way here is the cheapest to give up.
        ownerships.sort_by_key(|ownership| ownership.heir.is_some());
        loose.extend(ownerships.drain(quota(rank).min(ownerships.len())..));
    }
    for (rank, (stream, mut ownerships)) in shares.into_iter().enumerate() {
        ownerships.extend(loose.drain(..quota(rank) - ownerships.len()));
        ownerships
            .into_iter()
            .for_each(|ownership| ownership.send_to(Some(stream)));
    }
    loose
        .into_iter()
        .for_each(|ownership| ownership.send_to(None));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::system_types::SystemType;

    fn key(partition: u32) -> PartitionKey {
        PartitionKey {
            event_type: "order".parse().unwrap(),
            partition,
        }
    }

    fn ownerships(count: u32) -> Ownerships {
        (0..count)
            .map(|partition| (key(partition), Ownership::default()))
            .collect()
    }

    fn member(id: u128, claims: &[u32]) -> Member {
        Member {
            id: StreamId(uuid::Uuid::from_u128(id)),
            claims: claims.iter().copied().map(key).collect(),
        }
    }

    fn loads(members: &[Member], ownerships: &Ownerships) -> Vec<usize> {
        let load = |member: &Member| {
            ownerships
                .values()
                .filter(|ownership| ownership.destination() == Some(member.id))
                .count()
        };
        members.iter().map(load).collect()
    }

    /// The fewest moves to any even assignment, by trying every choice of who gets a larger share.
    fn fewest_moves(loads: &[usize], partitions: usize) -> usize {
        let (base, larger) = (partitions / loads.len(), partitions % loads.len());
        let choices =
            (0_u32..1 << loads.len()).filter(|choice| choice.count_ones() as usize == larger);
        let kept = |choice: u32| {
            (0..)
                .zip(loads)
                .map(|(bit, load)| (*load).min(base + (choice >> bit & 1) as usize))
                .sum::<usize>()
        };
        partitions - choices.map(kept).max().unwrap()
    }

    #[test]
    fn joins_and_leaves_keep_it_complete_even_and_sticky() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut ownerships = ownerships(random.u32(1..40));
            let mut members = Vec::new();
            for _ in 0..30 {
                let joining = member(random.u128(..), &[]);
                if members.len() > 1 && (members.len() == 8 || random.bool()) {
                    members.swap_remove(random.usize(..members.len()));
                } else if admit(&members, &ownerships, &joining).is_ok() {
                    members.push(joining);
                }
                let before = ownerships.clone();
                rebalance(&members, &mut ownerships);

                let living = |stream: Option<StreamId>| {
                    members.iter().any(|member| Some(member.id) == stream)
                };
                let pairs = || before.values().zip(ownerships.values());
                assert!(
                    ownerships
                        .values()
                        .all(|ownership| living(ownership.owner) && living(ownership.destination())),
                    "seed {seed}"
                );
                assert!(
                    pairs().all(|(old, new)| !living(old.owner) || old.owner == new.owner),
                    "seed {seed}: taken from its owner"
                );
                let after = loads(&members, &ownerships);
                assert!(
                    after.iter().max().unwrap() - after.iter().min().unwrap() <= 1,
                    "seed {seed}: {after:?}"
                );
                // A partition whose heir has left is back with its owner, and that is no move.
                let headed = |ownership: &Ownership| Ownership {
                    heir: ownership.heir.filter(|heir| living(Some(*heir))),
                    ..*ownership
                };
                let start: Ownerships = before
                    .iter()
                    .map(|(key, ownership)| (key.clone(), headed(ownership)))
                    .collect();
                let moves = start
                    .values()
                    .zip(ownerships.values())
                    .filter(|(old, new)| old.destination() != new.destination())
                    .count();
                assert_eq!(
                    moves,
                    fewest_moves(&loads(&members, &start), ownerships.len()),
                    "seed {seed}"
                );

                ownerships
                    .values_mut()
                    .filter(|_| random.bool())
                    .for_each(Ownership::let_go);
            }
        }
    }

    #[test]
    fn claims_come_first_and_surplus_streams_idle() {
        let mut ownerships = ownerships(3);
        let mut members = vec![member(1, &[]), member(2, &[]), member(3, &[])];
        rebalance(&members, &mut ownerships);
        assert_eq!(
            admit(&members, &ownerships, &member(4, &[])),
            Err(AdmissionError::Full(3))
        );
        assert_eq!(admit(&members, &ownerships, &member(4, &[0, 1])), Ok(()));

        members.push(member(4, &[0, 1]));
        rebalance(&members, &mut ownerships);
        assert_eq!(loads(&members, &ownerships), [0, 0, 1, 2]);
        assert_eq!(
            admit(&members, &ownerships, &member(5, &[1])),
            Err(AdmissionError::Claimed(key(1)))
        );
    }

    #[test]
    fn the_redrive_partition_gives_no_slot_and_goes_to_an_automatic_stream() {
        let redrive = PartitionKey {
            event_type: SystemType::Redrive.name(),
            partition: 0,
        };
        let mut ownerships = ownerships(2);
        ownerships.insert(redrive.clone(), Ownership::default());
        let members = [member(1, &[0]), member(2, &[])];
        rebalance(&members, &mut ownerships);
        assert_eq!(ownerships[&redrive].owner, Some(members[1].id));
        assert_eq!(
            admit(&members, &ownerships, &member(3, &[])),
            Err(AdmissionError::Full(1))
        );
    }
}
