//! The step of a turn in which events are leased.

use rioni_model::{
    access::Attribute,
    subscription::{
        delivery::Ordering,
        event_copy::BATCH_BYTES,
        window::{Entry, Receipt, Rules, Window},
    },
};

use super::{
    Demand, Leased, Reply, Shape,
    runner::Pending,
    settling::exhausted,
    turn::{Result, Turn},
};
use crate::subscription::budget::Reservation;

/// A reply's first event may be larger.
const MAX_REPLY_BYTES: usize = 4 << 20;

/// Keys that fill the window for this long without moving it on make way for others.
const CROWDING_MS: i64 = 500;

/// Since when a few keys have filled the window while workers asked for more, and how many events had been opened then.
#[derive(Default)]
pub struct Crowding(Option<(i64, i64)>);

impl Crowding {
    /// Copying the events of keys that move quickly would only slow them down.
    fn is_slow(&mut self, window: &Window, rules: Rules) -> bool {
        let half = i64::from(rules.delivery.bounds().max_open_events / 2).max(1);
        self.0
            .take_if(|(_, opened)| window.opened >= *opened + half);
        if !window.is_crowded(rules) {
            return false;
        }
        let (since_ms, _) = self.0.get_or_insert((rules.now_ms, window.opened));
        rules.now_ms >= *since_ms + CROWDING_MS
    }

    /// When asking again may bring more.
    pub fn ends_at_ms(&self) -> Option<i64> {
        self.0.map(|(since_ms, _)| since_ms + CROWDING_MS)
    }
}

/// Whether a turn could do anything for the demand.
pub fn may_serve(window: &Window, demand: &Demand, rules: Rules) -> bool {
    let may_read = |owner: Option<&Attribute>| demand.may_take(owner);
    let mut due = window.due(rules.delivery.ordering(), rules.now_ms, |entry| {
        may_read(entry.owner.as_ref()) || is_spent(entry, rules)
    });
    due.next().is_some()
        || window.waiting.need_workers
        || window.waiting.room(rules.max_waiting) > 0
            && (window.is_crowded(rules) || !window.in_the_way(rules, false, may_read).is_empty())
}

/// Its last lease has run out, if it is due.
fn is_spent(entry: &Entry, rules: Rules) -> bool {
    entry.lease.is_some() && entry.attempts >= rules.delivery.bounds().max_attempts
}

impl Demand {
    /// A webhook also takes what it may not read, in order to park it.
    fn may_take(&self, owner: Option<&Attribute>) -> bool {
        matches!(self.shape, Shape::Requests { .. }) || self.rights.may_see_events_of(owner)
    }
}

impl Turn<'_> {
    /// Takes away the reply of a request for which nothing could be done without values from the log.
    pub async fn lease_for(
        &mut self,
        batch: &mut [Pending],
        replies: &mut [Option<Reply>],
    ) -> Result<()> {
        let mut granted = Vec::new();
        let mut has_parked = false;
        for (index, (pending, reply)) in batch.iter_mut().zip(&mut *replies).enumerate() {
            let Some((demand, answer)) = pending.request.demand.as_mut().zip(reply.as_mut()) else {
                continue;
            };
            let mut is_at_hand =
                std::mem::replace(&mut has_parked, true) || self.park_undeliverable(demand).await?;
            self.bring_back_for(demand).await?;
            let mut batches = self.choose(demand, false);
            self.clear_the_way(demand, &batches).await?;
            let wanted = batches.len();
            batches.retain(|numbers| self.require_values(numbers.iter().copied()));
            is_at_hand &= batches.len() == wanted;
            // Other nodes may take each event that is read for it, so it then takes what there is.
            if batches.len() < wanted && pending.loads > 0 {
                batches = self.choose(demand, true);
            }
            if batches.is_empty() && !is_at_hand && answer.results.is_empty() {
                *reply = None;
                continue;
            }
            for (numbers, reservation) in self.reserve(demand, batches, &mut answer.wanted_bytes) {
                granted.push((index, self.lease(&numbers, demand), reservation));
            }
        }
        let entries = Vec::from_iter(granted.iter().flat_map(|(_, entries, _)| entries));
        let mut values = self.tx.values(&entries).await?.into_iter();
        for (index, entries, reservation) in granted {
            let leased = entries
                .into_iter()
                .zip(&mut values)
                .map(|(entry, value)| Leased {
                    receipt: Receipt {
                        number: entry.number,
                        lease: self.lease_token,
                    },
                    entry,
                    value,
                });
            if let Some(reply) = &mut replies[index] {
                reply.batches.push((leased.collect(), reservation));
            }
        }
        Ok(())
    }

    /// Those whose last lease has run out, and those that an earlier principal of a webhook opened and
    /// this one may not read. False if some must first be read from the log.
    async fn park_undeliverable(&mut self, demand: &Demand) -> Result<bool> {
        let (rules, mut bytes) = (self.rules, 0);
        let reason = |entry: &Entry| match demand.shape {
            Shape::Requests { .. } if !demand.rights.may_see_events_of(entry.owner.as_ref()) => {
                Some("The webhook's new principal may not read it".to_owned())
            }
            _ => is_spent(entry, rules).then(|| exhausted(entry, "its lease ran out")),
        };
        let due = self
            .known
            .window
            .entries()
            .filter(|entry| entry.due_at_ms <= rules.now_ms);
        let found = due.filter_map(|entry| Some((entry, reason(entry)?)));
        let first = found.take_while(|(entry, _)| {
            let before = bytes;
            bytes += entry.stored_bytes;
            before < 4 * BATCH_BYTES
        });
        let mut events = Vec::from_iter(first.map(|(entry, reason)| (entry.number, reason)));
        let wanted = events.len();
        events.retain(|(number, _)| self.require_values([*number]));
        self.park_or_put_off(&events).await?;
        Ok(events.len() == wanted)
    }

    /// Events that wait for a worker come back when one asks that may read them, even into a full window.
    async fn bring_back_for(&mut self, demand: &Demand) -> Result<()> {
        let window = &self.known.window;
        let (Shape::Reply { most }, true) = (demand.shape, window.waiting.need_workers) else {
            return Ok(());
        };
        let bound = self.rules.delivery.bounds().max_open_events as usize;
        let leased = window
            .entries()
            .filter(|entry| entry.is_leased(self.rules.now_ms))
            .count();
        let most = most
            .min(bound.saturating_sub(leased))
            .min((2 * bound).saturating_sub(window.len()));
        let anyone = Attribute {
            data_type: "*".to_owned(),
            value: "*".to_owned(),
        };
        let owners = (demand.rights.caller.identity())
            .map(|identity| Vec::from_iter(identity.attributes.iter().cloned().chain([anyone])));
        let next = self.tx.next_unattended(owners.as_deref(), most).await?;
        if next.is_empty() && self.tx.next_unattended(None, 1).await?.is_empty() {
            self.known.window.waiting.need_workers = false;
            self.known.window.known_lanes.clear();
        }
        self.bring_back(next).await.map(drop)
    }

    /// The numbers of the events in each batch.
    fn choose(&self, demand: &Demand, only_at_hand: bool) -> Vec<Vec<i64>> {
        let (window, rules) = (&self.known.window, self.rules);
        let may_go = |entry: &Entry| {
            demand.rights.may_see_events_of(entry.owner.as_ref())
                && !is_spent(entry, rules)
                && (!only_at_hand || entry.is_at_hand())
        };
        let batches = match demand.shape {
            Shape::Reply { most } => {
                let mut bytes = 0;
                let due = window
                    .due(rules.delivery.ordering(), rules.now_ms, may_go)
                    .take(most);
                vec![Vec::from_iter(due.take_while(|entry| {
                    bytes += entry.size_bytes;
                    bytes <= MAX_REPLY_BYTES || bytes == entry.size_bytes
                }))]
            }
            Shape::Requests {
                most,
                ordering,
                packing,
                ..
            } => window.due_batches((ordering, packing), most, rules.now_ms, may_go),
        };
        let numbers = |batch: &Vec<&Entry>| batch.iter().map(|entry| entry.number).collect();
        batches
            .iter()
            .filter(|batch| !batch.is_empty())
            .map(numbers)
            .collect()
    }

    /// If the demand cannot be met, what is in its way leaves the window, and the next turn fills the room.
    async fn clear_the_way(&mut self, demand: &Demand, chosen: &[Vec<i64>]) -> Result<()> {
        let is_short = match demand.shape {
            Shape::Reply { most } => chosen.first().map_or(0, Vec::len) < most,
            Shape::Requests {
                needed, ordering, ..
            } => ordering == Ordering::Key && chosen.len() < needed,
        };
        if !is_short {
            return Ok(());
        }
        let (window, rules) = (&self.known.window, self.rules);
        let are_keys_slow = self.crowding.is_slow(window, rules);
        let in_the_way = window.in_the_way(rules, are_keys_slow, |owner| demand.may_take(owner));
        self.send_out(&in_the_way, i64::MAX).await
    }

    /// Memory for each of the first batches, as many as one turn should read and the node has room for.
    fn reserve(
        &self,
        demand: &mut Demand,
        batches: Vec<Vec<i64>>,
        wanted_bytes: &mut Option<usize>,
    ) -> Vec<(Vec<i64>, Reservation)> {
        let (mut reserved, mut read_bytes) = (Vec::new(), 0);
        for numbers in batches {
            let entries = numbers
                .iter()
                .filter_map(|number| self.known.window.get(*number));
            let bytes = entries
                .clone()
                .map(|entry| demand.shape.memory_bytes(entry))
                .sum();
            read_bytes += entries
                .filter(|entry| entry.value.is_none())
                .map(|entry| entry.stored_bytes)
                .sum::<usize>();
            let awaited = demand
                .awaited
                .take()
                .filter(|reservation| reservation.covers(bytes));
            let may_read = read_bytes <= BATCH_BYTES || reserved.is_empty();
            match awaited
                .or_else(|| demand.budget.try_take(self.tx.subscription, bytes))
                .filter(|_| may_read)
            {
                Some(reservation) => reserved.push((numbers, reservation)),
                None => {
                    *wanted_bytes = Some(bytes);
                    break;
                }
            }
        }
        reserved
    }

    fn lease(&mut self, numbers: &[i64], demand: &Demand) -> Vec<Entry> {
        let due_at_ms = self.rules.now_ms + demand.lease.as_millis() as i64;
        let lease = |number: &i64| {
            let entry = self.known.window.change(*number)?;
            (entry.attempts, entry.lease, entry.due_at_ms) =
                (entry.attempts + 1, Some(self.lease_token), due_at_ms);
            Some(entry.clone())
        };
        numbers.iter().filter_map(lease).collect()
    }
}
