//! Which of the events that have been read from the log are opened next.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

use super::{Entry, Lane, MAX_WINDOW_BYTES, Rules, Window};
use crate::subscription::{PartitionKey, delivery::Ordering, event_copy::BATCH_BYTES};

/// For one transaction, which workers have to wait for.
const MAX_AT_ONCE: usize = 1000;

pub struct Arrival {
    /// It has its value, and no number yet.
    pub entry: Entry,
    /// Why it is to be parked at once.
    pub refusal: Option<String>,
}

pub type Arrivals = BTreeMap<PartitionKey, VecDeque<Arrival>>;

/// What one partition has in the window.
#[derive(Clone, Copy, Default)]
struct Load {
    events: usize,
    bytes: usize,
}

impl Window {
    /// The lanes of the arrivals that may have waiting events, and that the store must be asked about.
    pub fn unknown_lanes(&self, arrivals: &Arrivals) -> HashSet<Lane> {
        let entries = arrivals.values().flatten().map(|arrival| &arrival.entry);
        let lanes = entries.flat_map(|entry| self.lanes_of(entry));
        lanes
            .filter(|lane| !self.known_lanes.contains_key(lane))
            .collect()
    }

    /// How many events of each partition get in with one transaction. The one with the fewest open
    /// events goes first. An event that is going to wait needs no room in the window.
    pub fn admissible(&self, arrivals: &Arrivals, rules: Rules) -> Vec<usize> {
        let mut admitted = vec![0; arrivals.len()];
        if arrivals.values().all(VecDeque::is_empty) {
            return admitted;
        }
        let most = rules.delivery.bounds().max_open_events as usize;
        // An equal share keeps a partition that is stuck from taking the room of the others.
        let sharers = match rules.delivery.ordering() {
            Ordering::Partition => arrivals.len(),
            Ordering::Key | Ordering::Unordered => 1,
        };
        let mut loads = self.loads(arrivals);
        let share = (most / sharers).max(1);
        // Events that get in one by one would each be a range, so a little room is left to grow.
        let is_stocked = self.is_full(rules) && self.stock(rules) > most / 8;
        let is_topped_up = |load: &Load| {
            is_stocked && sharers == 1 || sharers > 1 && load.events > share - share / 4
        };
        let topped_up = Vec::from_iter(loads.iter().map(is_topped_up));
        let queues = Vec::from_iter(arrivals.values());
        let mut by_load = BTreeSet::from_iter(loads.iter().map(|load| load.events).zip(0..));
        let (mut events, mut bytes) = (self.len(), self.bytes);
        let mut waiting_room = self.waiting.room(rules.max_waiting);
        let (mut taken, mut taken_bytes, mut keys_leaving) = (0, 0, HashSet::new());
        while taken < MAX_AT_ONCE
            && let Some((rank, index)) = by_load.pop_first()
        {
            let Some(Arrival { entry, .. }) = queues[index].get(admitted[index]) else {
                continue;
            };
            let size = entry.stored_bytes;
            if taken > 0 && taken_bytes + size > BATCH_BYTES {
                break;
            }
            let load: &mut Load = &mut loads[index];
            let follows = self.is_behind_waiting(entry)
                || (entry.ordering_key).is_some_and(|key| keys_leaving.contains(&key));
            if waiting_room > 0 && (follows || rules.is_put_off(entry) || self.lacks_worker(entry))
            {
                waiting_room -= 1;
                keys_leaving.extend(entry.ordering_key);
            } else if follows
                || events >= most
                || topped_up[index]
                || load.events >= share
                || load.bytes >= MAX_WINDOW_BYTES / sharers
            {
                continue;
            } else if events > 0 && bytes + size > MAX_WINDOW_BYTES {
                // Smaller events must not overtake a large one for ever.
                break;
            } else {
                (events, bytes) = (events + 1, bytes + size);
                (load.events, load.bytes) = (load.events + 1, load.bytes + size);
            }
            (taken, taken_bytes) = (taken + 1, taken_bytes + size);
            admitted[index] += 1;
            by_load.insert((rank + 1, index));
        }
        admitted
    }

    /// How many events that have waited may come back, and how many bytes.
    pub fn room(&self, rules: Rules) -> (usize, usize) {
        let most = rules.delivery.bounds().max_open_events as usize;
        let bytes = match self.is_empty() {
            true => usize::MAX,
            false => MAX_WINDOW_BYTES.saturating_sub(self.bytes),
        };
        (most.saturating_sub(self.len()), bytes)
    }

    /// Or nearly so.
    pub(super) fn is_full(&self, rules: Rules) -> bool {
        self.room(rules).0 <= rules.delivery.bounds().max_open_events as usize / 8
    }

    /// How many events are due and not leased.
    fn stock(&self, rules: Rules) -> usize {
        self.entries()
            .filter(|entry| entry.due_at_ms <= rules.now_ms)
            .count()
    }

    pub(super) fn is_behind_waiting(&self, entry: &Entry) -> bool {
        !self.waiting.is_empty()
            && (entry.ordering_key).is_some_and(|key| self.has_waiting(&Lane::Key(key)))
    }

    pub(super) fn lacks_worker(&self, entry: &Entry) -> bool {
        self.waiting.need_workers
            && (entry.owner.clone()).is_some_and(|owner| self.has_waiting(&Lane::Owner(owner)))
    }

    fn has_waiting(&self, lane: &Lane) -> bool {
        self.known_lanes.get(lane) == Some(&true)
    }

    fn lanes_of(&self, entry: &Entry) -> impl Iterator<Item = Lane> {
        let key = entry.ordering_key.filter(|_| !self.waiting.is_empty());
        let owner = entry.owner.as_ref().filter(|_| self.waiting.need_workers);
        (key.map(Lane::Key).into_iter()).chain(owner.cloned().map(Lane::Owner))
    }

    fn loads(&self, arrivals: &Arrivals) -> Vec<Load> {
        let indexes: HashMap<_, usize> = arrivals.keys().zip(0..).collect();
        let mut loads = vec![Load::default(); arrivals.len()];
        // Neighbours are mostly of one partition, which saves looking it up.
        let mut last: Option<(&PartitionKey, Option<usize>)> = None;
        for entry in self.entries() {
            last.take_if(|(key, _)| **key != entry.key);
            let look_up = || (&entry.key, indexes.get(&entry.key).copied());
            if let Some(index) = last.get_or_insert_with(look_up).1 {
                loads[index].events += 1;
                loads[index].bytes += entry.stored_bytes;
            }
        }
        loads
    }
}
