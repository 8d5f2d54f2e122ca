//! Which stream of a subscription reads which partition.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

use uuid::Uuid;

use super::PartitionKey;

/// An open stream.
#[derive(Clone, Debug)]
pub struct Member {
    pub id: Uuid,
    /// Empty for automatic assignment.
    pub claims: Vec<PartitionKey>,
}

/// Who holds one partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Seat {
    pub owner: Option<Uuid>,
    /// Takes over once the owner has let go.
    pub heir: Option<Uuid>,
}

pub type Seats = BTreeMap<PartitionKey, Seat>;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoRoom {
    #[error(
        "No free slots for streaming: the {0} partitions that can be shared out have a stream each."
    )]
    Full(usize),
    #[error("Another stream has claimed {0}.")]
    Claimed(PartitionKey),
}

impl Seat {
    fn destination(self) -> Option<Uuid> {
        self.heir.or(self.owner)
    }

    /// A living owner keeps the partition until it lets go by itself.
    fn send_to(&mut self, stream: Option<Uuid>) {
        self.owner = self.owner.or(stream);
        self.heir = stream.filter(|_| stream != self.owner);
    }

    pub fn let_go(&mut self) {
        if let Some(heir) = self.heir.take() {
            self.owner = Some(heir);
        }
    }
}

fn claimants(members: &[Member]) -> HashMap<&PartitionKey, Uuid> {
    members
        .iter()
        .flat_map(|member| member.claims.iter().map(|key| (key, member.id)))
        .collect()
}

fn automatic(members: &[Member]) -> impl Iterator<Item = Uuid> {
    let unclaiming = members.iter().filter(|member| member.claims.is_empty());
    unclaiming.map(|member| member.id)
}

pub fn admit(members: &[Member], seats: &Seats, newcomer: &Member) -> Result<(), NoRoom> {
    let claimed = claimants(members);
    if let Some(key) = newcomer.claims.iter().find(|key| claimed.contains_key(key)) {
        return Err(NoRoom::Claimed(key.clone()));
    }
    let shared = seats
        .keys()
        .filter(|key| !key.is_redrive() && !claimed.contains_key(key))
        .count();
    if newcomer.claims.is_empty() && automatic(members).count() >= shared {
        return Err(NoRoom::Full(shared));
    }
    Ok(())
}

/// Serves claims first, then shares the rest out evenly, moving as few partitions as it can.
pub fn rebalance(members: &[Member], seats: &mut Seats) {
    let claimed = claimants(members);
    let mut held: BTreeMap<Uuid, Vec<&mut Seat>> =
        automatic(members).map(|id| (id, Vec::new())).collect();
    let mut loose = Vec::new();
    let mut shared = 0;
    let living = |stream: &Uuid| members.iter().any(|member| member.id == *stream);
    for (key, seat) in seats {
        *seat = Seat {
            owner: seat.owner.filter(living),
            heir: seat.heir.filter(living),
        };
        let holder = seat
            .destination()
            .filter(|stream| held.contains_key(stream));
        if let Some(claimant) = claimed.get(key) {
            seat.send_to(Some(*claimant));
        } else if key.is_redrive() {
            // It is nearly always idle, so it does not count towards any stream's share.
            seat.send_to(holder.or_else(|| held.keys().next().copied()));
        } else {
            shared += 1;
            holder
                .and_then(|stream| held.get_mut(&stream))
                .unwrap_or(&mut loose)
                .push(seat);
        }
    }

    // Those that hold the most get the larger shares.
    let mut shares: Vec<_> = held.into_iter().collect();
    shares.sort_by_key(|(_, seats)| Reverse(seats.len()));
    let streams = shares.len();
    let quota = |rank: usize| shared / streams + usize::from(rank < shared % streams);
    for (rank, (_, seats)) in shares.iter_mut().enumerate() {
        // A partition that is still on its way here is the cheapest to give up.
        seats.sort_by_key(|seat| seat.heir.is_some());
        loose.extend(seats.drain(quota(rank).min(seats.len())..));
    }
    for (rank, (stream, mut seats)) in shares.into_iter().enumerate() {
        seats.extend(loose.drain(..quota(rank) - seats.len()));
        seats
            .into_iter()
            .for_each(|seat| seat.send_to(Some(stream)));
    }
    loose.into_iter().for_each(|seat| seat.send_to(None));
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

    fn seats(count: u32) -> Seats {
        (0..count)
            .map(|partition| (key(partition), Seat::default()))
            .collect()
    }

    fn member(id: u128, claims: &[u32]) -> Member {
        Member {
            id: Uuid::from_u128(id),
            claims: claims.iter().copied().map(key).collect(),
        }
    }

    fn loads(members: &[Member], seats: &Seats) -> Vec<usize> {
        let load = |member: &Member| {
            seats
                .values()
                .filter(|seat| seat.destination() == Some(member.id))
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
            let mut seats = seats(random.u32(1..40));
            let mut members = Vec::new();
            for _ in 0..30 {
                let newcomer = member(random.u128(..), &[]);
                if members.len() > 1 && (members.len() == 8 || random.bool()) {
                    members.swap_remove(random.usize(..members.len()));
                } else if admit(&members, &seats, &newcomer).is_ok() {
                    members.push(newcomer);
                }
                let before = seats.clone();
                rebalance(&members, &mut seats);

                let living =
                    |stream: Option<Uuid>| members.iter().any(|member| Some(member.id) == stream);
                let pairs = || before.values().zip(seats.values());
                assert!(
                    seats
                        .values()
                        .all(|seat| living(seat.owner) && living(seat.destination())),
                    "seed {seed}"
                );
                assert!(
                    pairs().all(|(old, new)| !living(old.owner) || old.owner == new.owner),
                    "seed {seed}: taken from its owner"
                );
                let after = loads(&members, &seats);
                assert!(
                    after.iter().max().unwrap() - after.iter().min().unwrap() <= 1,
                    "seed {seed}: {after:?}"
                );
                // A partition whose heir has left is back with its owner, and that is no move.
                let headed = |seat: &Seat| Seat {
                    heir: seat.heir.filter(|heir| living(Some(*heir))),
                    ..*seat
                };
                let start: Seats = before
                    .iter()
                    .map(|(key, seat)| (key.clone(), headed(seat)))
                    .collect();
                let moves = start
                    .values()
                    .zip(seats.values())
                    .filter(|(old, new)| old.destination() != new.destination())
                    .count();
                assert_eq!(
                    moves,
                    fewest_moves(&loads(&members, &start), seats.len()),
                    "seed {seed}"
                );

                seats
                    .values_mut()
                    .filter(|_| random.bool())
                    .for_each(Seat::let_go);
            }
        }
    }

    #[test]
    fn claims_come_first_and_surplus_streams_idle() {
        let mut seats = seats(3);
        let mut members = vec![member(1, &[]), member(2, &[]), member(3, &[])];
        rebalance(&members, &mut seats);
        assert_eq!(
            admit(&members, &seats, &member(4, &[])),
            Err(NoRoom::Full(3))
        );
        assert_eq!(admit(&members, &seats, &member(4, &[0, 1])), Ok(()));

        members.push(member(4, &[0, 1]));
        rebalance(&members, &mut seats);
        assert_eq!(loads(&members, &seats), [0, 0, 1, 2]);
        assert_eq!(
            admit(&members, &seats, &member(5, &[1])),
            Err(NoRoom::Claimed(key(1)))
        );
    }

    #[test]
    fn the_redrive_partition_gives_no_slot_and_goes_to_an_automatic_stream() {
        let redrive = PartitionKey {
            event_type: SystemType::Redrive.name(),
            partition: 0,
        };
        let mut seats = seats(2);
        seats.insert(redrive.clone(), Seat::default());
        let members = [member(1, &[0]), member(2, &[])];
        rebalance(&members, &mut seats);
        assert_eq!(seats[&redrive].owner, Some(members[1].id));
        assert_eq!(
            admit(&members, &seats, &member(3, &[])),
            Err(NoRoom::Full(1))
        );
    }
}
