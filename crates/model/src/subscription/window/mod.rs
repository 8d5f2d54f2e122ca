//! The open events of a queue or a webhook: those read from the log, and not yet accepted or parked.
//!
//! An open event is in the window, where it can be leased, or it waits outside. Of the events of one
//! ordering key, those in the window come before those that wait. The first that waits is woken when
//! the window has no more of its key.

mod admission;
mod entry;
mod leaving;
mod packing;
mod selection;
#[cfg(test)]
mod tests;
mod waiting;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use bytes::Bytes;

pub use self::{
    admission::{Arrival, Arrivals},
    entry::{Entry, Home, OrderingKey, Receipt, Verdict},
    packing::Packing,
    waiting::{Lane, OldestWaiting, Wait, Waiting, WaitingIn},
};
use super::delivery::Delivery;

/// An event larger than this still gets in when the window is empty.
pub const MAX_WINDOW_BYTES: usize = 16 << 20;
/// So many usual events make a row that Postgres stores without compressing it.
const PAGE_EVENTS: usize = 200;

/// What a window keeps to.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub delivery: &'a Delivery,
    pub now_ms: i64,
    /// 0 while a node runs that knows nothing of waiting events.
    pub max_waiting: i64,
}

#[derive(Default)]
pub struct Window {
    /// How many events the subscription has opened.
    pub opened: i64,
    pub waiting: Waiting,
    /// Whether a lane has waiting events, as far as the store has been asked.
    pub known_lanes: HashMap<Lane, bool>,
    /// By number, each with its page unless it has a legacy row.
    entries: BTreeMap<i64, (Entry, Option<usize>)>,
    page_sizes: Vec<usize>,
    filling_page: usize,
    bytes: usize,
    changes: Changes,
}

/// What the store has yet to be told.
#[derive(Default)]
pub struct Changes {
    pub pages: BTreeSet<usize>,
    /// The numbers of those that have changed or gone.
    pub legacy_rows: BTreeSet<i64>,
}

impl Window {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Oldest first.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> + Clone {
        self.entries.values().map(|(entry, _)| entry)
    }

    pub fn get(&self, number: i64) -> Option<&Entry> {
        self.entries.get(&number).map(|(entry, _)| entry)
    }

    /// The entry, which is then stored again.
    pub fn change(&mut self, number: i64) -> Option<&mut Entry> {
        let (entry, page) = self.entries.get_mut(&number)?;
        self.changes.note(number, *page);
        Some(entry)
    }

    pub fn insert(&mut self, entry: Entry) {
        let page = (entry.home != Home::LegacyRow).then(|| self.page_with_room());
        self.changes.note(entry.number, page);
        self.restore(entry, page);
    }

    /// For an entry that the store has already.
    pub fn restore(&mut self, entry: Entry, page: Option<usize>) {
        if let Some(page) = page {
            let pages = self.page_sizes.len().max(page + 1);
            self.page_sizes.resize(pages, 0);
            self.page_sizes[page] += 1;
        }
        self.bytes += entry.stored_bytes;
        self.entries.insert(entry.number, (entry, page));
    }

    pub fn remove(&mut self, number: i64) -> Option<Entry> {
        let (entry, page) = self.entries.remove(&number)?;
        if let Some(page) = page {
            self.page_sizes[page] -= 1;
        }
        self.bytes -= entry.stored_bytes;
        self.changes.note(number, page);
        Some(entry)
    }

    /// Each entry with its page.
    pub fn placed(&self) -> impl Iterator<Item = (&Entry, Option<usize>)> {
        self.entries.values().map(|(entry, page)| (entry, *page))
    }

    pub fn take_changes(&mut self) -> Changes {
        std::mem::take(&mut self.changes)
    }

    /// Those of the keys that no event in the window has.
    pub fn lacking(&self, mut keys: HashSet<OrderingKey>) -> HashSet<OrderingKey> {
        for key in self.entries().filter_map(|entry| entry.ordering_key) {
            keys.remove(&key);
        }
        keys
    }

    /// Keeps the value in memory, if its event is still here.
    pub fn hold_value(&mut self, of: &Entry, value: Bytes) {
        if let Some((entry, _)) = self.entries.get_mut(&of.number)
            && entry.is_same_event(of)
        {
            entry.value = Some(value);
        }
    }

    /// Drops the values that the store has, and those past `most_bytes`. Returns the size of the rest.
    pub fn trim_values(&mut self, most_bytes: usize) -> usize {
        let mut held = 0;
        // A leased event needs its value again only if it fails.
        for leased in [false, true] {
            for (entry, _) in self.entries.values_mut() {
                if entry.value.is_none() || entry.lease.is_some() != leased {
                    continue;
                }
                match entry.is_only_in_log() && held + entry.stored_bytes <= most_bytes {
                    true => held += entry.stored_bytes,
                    false => entry.value = None,
                }
            }
        }
        held
    }

    /// When the first event is to be copied to the store.
    pub fn copy_at_ms(&self) -> Option<i64> {
        let times = self.entries().filter_map(|entry| match entry.home {
            Home::Log { copy_at_ms } => Some(copy_at_ms),
            Home::Copy | Home::LegacyRow => None,
        });
        times.min()
    }

    /// Events that come together share a page, and a few slow ones do not keep a page each.
    fn page_with_room(&mut self) -> usize {
        let sizes = &self.page_sizes;
        if (sizes.get(self.filling_page)).is_some_and(|size| *size >= PAGE_EVENTS) {
            let emptiest = (0..sizes.len()).min_by_key(|page| sizes[*page]);
            let roomy = emptiest.filter(|page| sizes[*page] <= PAGE_EVENTS / 2);
            self.filling_page = roomy.unwrap_or(sizes.len());
        }
        self.filling_page
    }
}

impl Changes {
    fn note(&mut self, number: i64, page: Option<usize>) {
        match page {
            Some(page) => self.pages.insert(page),
            None => self.legacy_rows.insert(number),
        };
    }
}
