//! The event types that this node has used, so that publishing makes no store query.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
};

use parking_lot::RwLock;
use rioni_metrics::Counters;
use rioni_model::name::EventTypeName;
use rioni_store::Registered;
use tokio::sync::{Mutex, MutexGuard, Notify};

use super::{Loaded, compiled::CompiledSchemas};

/// For the definitions. Those in use stay, even past it.
const MAX_BYTES: usize = 128 << 20;

pub struct Cache {
    pub schemas: CompiledSchemas,
    state: RwLock<State>,
    loading: [Mutex<()>; 16],
    applied: Notify,
    /// No write under an older revision is running, and none can start.
    confirmed_revision: AtomicI64,
    pub confirmed: Notify,
}

#[derive(Default)]
struct State {
    entries: HashMap<EventTypeName, Arc<Loaded>>,
    used_bytes: usize,
    /// The registry's revision at the last refresh, and each type's own at that time.
    revision: i64,
    revisions: HashMap<String, i64>,
    /// Evicted, but perhaps with writes still running.
    draining: Vec<Arc<Loaded>>,
    /// They last as long as their event type. Each has the revision at which it was first loaded.
    counters: HashMap<EventTypeName, (i64, Arc<Counters>)>,
}

impl Cache {
    pub fn new(schema_bytes: usize) -> Self {
        Self {
            schemas: CompiledSchemas::new(schema_bytes),
            state: RwLock::default(),
            loading: Default::default(),
            applied: Notify::new(),
            confirmed_revision: AtomicI64::new(0),
            confirmed: Notify::new(),
        }
    }

    pub fn get(&self, name: &EventTypeName) -> Option<Arc<Loaded>> {
        self.state.read().entries.get(name).cloned()
    }

    /// After a change, thousands of streams miss at once; only the first should ask the store.
    pub async fn lock_for_loading(&self, name: &EventTypeName) -> MutexGuard<'_, ()> {
        let stripe = crc32fast::hash(name.as_str().as_bytes()) as usize % self.loading.len();
        self.loading[stripe].lock().await
    }

    /// `None` if a refresh has overtaken the read, since nothing would evict the entry any more.
    pub fn insert(&self, registered: Registered) -> Option<Arc<Loaded>> {
        let loaded = Arc::new(Loaded::from(registered));
        let (state, name) = (&mut *self.state.write(), &loaded.event_type.name);
        let is_current = loaded.revision > state.revision
            || state.revisions.get(name.as_str()) == Some(&loaded.revision);
        if !is_current {
            return None;
        }
        let counters = state.counters.entry(name.clone());
        counters.or_insert_with(|| (loaded.revision, Arc::default()));
        if let Some(cached) = state.entries.get(name) {
            return Some(cached.clone());
        }
        state.used_bytes += loaded.memory_bytes;
        if state.used_bytes > MAX_BYTES {
            self.make_room(state);
        }
        state.entries.insert(name.clone(), loaded.clone());
        Some(loaded.clone())
    }

    /// Evicts the largest entries that nobody holds. A holder has to hear when its entry is outdated.
    fn make_room(&self, state: &mut State) {
        let entries = state.entries.iter();
        let unused = entries.filter(|(_, entry)| Arc::strong_count(entry) == 1);
        let mut unused = Vec::from_iter(unused.map(|(name, it)| (it.memory_bytes, name.clone())));
        unused.sort_unstable_by_key(|(bytes, _)| *bytes);
        while state.used_bytes > MAX_BYTES - MAX_BYTES / 16
            && let Some((_, name)) = unused.pop()
            && let Some(entry) = state.entries.remove(&name)
        {
            state.used_bytes -= entry.memory_bytes;
            self.schemas.forget(entry.number);
        }
    }

    pub fn counters(&self, name: &EventTypeName) -> Option<Arc<Counters>> {
        Some(self.state.read().counters.get(name)?.1.clone())
    }

    pub fn all_counters(&self) -> Vec<(EventTypeName, Arc<Counters>)> {
        let state = self.state.read();
        let all = state.counters.iter();
        all.map(|(name, (_, counters))| (name.clone(), counters.clone()))
            .collect()
    }

    pub fn revision(&self) -> i64 {
        self.state.read().revision
    }

    /// Evicts every entry that differs from the store.
    pub fn apply(&self, revision: i64, revisions: HashMap<String, i64>) {
        let state = &mut *self.state.write();
        let stale = state
            .entries
            .extract_if(|name, entry| revisions.get(name.as_str()) != Some(&entry.revision));
        for (_, entry) in stale {
            entry.mark_outdated();
            state.used_bytes -= entry.memory_bytes;
            self.schemas.forget(entry.number);
            state.draining.push(entry);
        }
        state
            .counters
            .retain(|name, (since, _)| *since > revision || revisions.contains_key(name.as_str()));
        (state.revision, state.revisions) = (revision, revisions);
        self.applied.notify_one();
    }

    /// Waits for each new revision, then for the writes that began before it.
    pub async fn confirm_revisions(self: Arc<Self>) {
        loop {
            self.applied.notified().await;
            let (revision, draining) = {
                let mut state = self.state.write();
                (state.revision, std::mem::take(&mut state.draining))
            };
            for entry in draining {
                entry.writes_drained().await;
            }
            self.confirmed_revision.store(revision, Ordering::SeqCst);
            self.confirmed.notify_one();
        }
    }

    pub fn confirmed_revision(&self) -> i64 {
        self.confirmed_revision.load(Ordering::SeqCst)
    }
}
