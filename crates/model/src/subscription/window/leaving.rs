//! Which events leave the window to wait outside it.

use std::collections::{HashMap, HashSet};

use super::{Entry, Lane, MAX_WINDOW_BYTES, Rules, Wait, Window};
use crate::{
    access::Attribute,
    subscription::{
        delivery::{Delivery, Ordering},
        event_copy::BATCH_BYTES,
    },
};

/// An event that is due sooner is not worth its copy.
const SHORT_WAIT_MS: i64 = 500;
const MAX_AT_ONCE: usize = 1000;

impl Rules<'_> {
    /// A webhook's retries stay in the window, so that an endpoint that is down does not spend the
    /// attempts of the whole backlog.
    pub(super) fn is_put_off(&self, entry: &Entry) -> bool {
        let until_ms = match self.delivery {
            Delivery::Queue(_) => entry.due_at_ms,
            Delivery::Webhook(_) => entry.not_before_ms,
        };
        entry.lease.is_none() && until_ms > self.now_ms + SHORT_WAIT_MS
    }
}

impl Window {
    /// The events that should leave, oldest first, each with what it would wait for. `first_new` is
    /// the lowest number that has just been opened.
    pub fn should_leave(&self, rules: Rules, first_new: i64) -> Vec<(i64, Wait)> {
        let choose = |entry: &Entry| {
            let is_new = entry.number >= first_new;
            if is_new && self.is_behind_waiting(entry) {
                Some(Wait::Key)
            } else if rules.is_put_off(entry) {
                Some(Wait::Time)
            } else {
                (is_new && self.lacks_worker(entry)).then_some(Wait::Worker)
            }
        };
        match self.entries().any(|entry| choose(entry).is_some()) {
            true => self.with_followers(rules, choose),
            false => Vec::new(),
        }
    }

    /// Whether a few keys fill the window. With more keys, it is the window's size that sets the pace.
    pub fn is_crowded(&self, rules: Rules) -> bool {
        if rules.delivery.ordering() != Ordering::Key || !self.is_in_the_way(rules) {
            return false;
        }
        let keyed = self.entries().filter_map(|entry| entry.ordering_key);
        let followers = keyed.clone().count() - HashSet::<_>::from_iter(keyed).len();
        let heads = self.len() - followers;
        followers >= 2 * heads || heads == 1 && followers > 0
    }

    /// The same as [`Self::should_leave`], for the events that keep a worker from getting any more: those
    /// that it may not read, and perhaps all but the first of each key.
    pub fn in_the_way(
        &self,
        rules: Rules,
        with_followers: bool,
        may_read: impl Fn(Option<&Attribute>) -> bool,
    ) -> Vec<(i64, Wait)> {
        let has_hidden = || self.entries().any(|entry| !may_read(entry.owner.as_ref()));
        if !self.is_in_the_way(rules) || !with_followers && !has_hidden() {
            return Vec::new();
        }
        let mut seen = HashSet::new();
        self.with_followers(rules, |entry| {
            match (entry.ordering_key).is_some_and(|key| !seen.insert(key)) {
                true => with_followers.then_some(Wait::Key),
                false => (!may_read(entry.owner.as_ref())).then_some(Wait::Worker),
            }
        })
    }

    fn is_in_the_way(&self, rules: Rules) -> bool {
        self.is_full(rules) || self.bytes >= MAX_WINDOW_BYTES / 4 * 3
    }

    /// Takes out as many of `wanted` as one transaction can copy, from the newest, so that no key's
    /// events get out of order. Also returns those whose values must first be read from the log.
    pub fn take_out(
        &mut self,
        wanted: &[(i64, Wait)],
        rules: Rules,
        first_new: i64,
    ) -> (Vec<(Entry, Wait)>, Vec<i64>) {
        // A new event whose key has waiting events must go, and admission has left room for it.
        let is_bound = |entry: &Entry| entry.number >= first_new && self.is_behind_waiting(entry);
        let bound = HashSet::<i64>::from_iter(
            wanted
                .iter()
                .map(|(number, _)| *number)
                .filter(|number| self.get(*number).is_some_and(is_bound)),
        );
        let mut room =
            (self.waiting.room(rules.max_waiting).min(MAX_AT_ONCE)).saturating_sub(bound.len());
        let (mut leaving, mut missing) = (Vec::new(), Vec::new());
        let (mut bytes, mut keys_staying) = (0, HashSet::new());
        for (number, wait) in wanted.iter().rev() {
            let Some(entry) = self.get(*number) else {
                continue;
            };
            let must_go = bound.contains(number);
            let fits = room > 0 && bytes < BATCH_BYTES;
            if fits && !entry.is_at_hand() {
                missing.push(*number);
            }
            let may_go = fits
                && entry.is_at_hand()
                && (entry.ordering_key).is_none_or(|key| !keys_staying.contains(&key));
            if !must_go && !may_go {
                keys_staying.extend(entry.ordering_key);
                continue;
            }
            (room, bytes) = (room - usize::from(!must_go), bytes + entry.stored_bytes);
            leaving.extend(self.remove(*number).map(|entry| (entry, *wait)));
        }
        leaving.reverse();
        for (entry, wait) in &mut leaving {
            entry.lease = None;
            self.waiting.add(entry, *wait);
            let owner = entry.owner.clone().filter(|_| *wait == Wait::Worker);
            let lanes = [entry.ordering_key.map(Lane::Key), owner.map(Lane::Owner)];
            (self.known_lanes).extend(lanes.into_iter().flatten().map(|lane| (lane, true)));
        }
        (leaving, missing)
    }

    /// An event that has waited is in the window again.
    pub fn bring_back(&mut self, entry: Entry) {
        self.waiting.remove(&entry);
        let lanes = [
            entry.ordering_key.map(Lane::Key),
            entry.owner.clone().map(Lane::Owner),
        ];
        for lane in lanes.iter().flatten() {
            self.known_lanes.remove(lane);
        }
        self.insert(entry);
    }

    /// The events that `choose` picks, and all later ones of their keys. Only the first of a key in
    /// the window waits for anything else than its key.
    fn with_followers(
        &self,
        rules: Rules,
        mut choose: impl FnMut(&Entry) -> Option<Wait>,
    ) -> Vec<(i64, Wait)> {
        let mut chosen = Vec::new();
        let mut is_leaving = HashMap::new();
        for entry in self.entries() {
            let earlier = entry
                .ordering_key
                .and_then(|key| is_leaving.get(&key).copied());
            let wait = match (choose(entry), earlier) {
                _ if entry.is_leased(rules.now_ms) => None,
                (_, Some(true)) | (Some(_), Some(false)) => Some(Wait::Key),
                (wait, _) => wait,
            };
            if let Some(key) = entry.ordering_key {
                is_leaving.insert(key, wait.is_some());
            }
            chosen.extend(wait.map(|wait| (entry.number, wait)));
        }
        chosen
    }
}
