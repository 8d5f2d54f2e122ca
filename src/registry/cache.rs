//! The event types that this node has used, so that publishing makes no store query.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
};

use parking_lot::RwLock;
use tokio::sync::{Mutex, MutexGuard, Notify};

use super::Loaded;
use crate::{model::name::EventTypeName, store::Registered};

#[derive(Default)]
pub struct Cache {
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
    /// The registry's revision at the last refresh, and each type's own at that time.
    revision: i64,
    revisions: HashMap<String, i64>,
    /// Evicted, but perhaps with writes still running.
    draining: Vec<Arc<Loaded>>,
}

impl Cache {
    pub fn get(&self, name: &EventTypeName) -> Option<Arc<Loaded>> {
        self.state.read().entries.get(name).cloned()
    }

    /// After a change, thousands of streams miss at once; only the first should ask the store.
    pub async fn turn_to_load(&self, name: &EventTypeName) -> MutexGuard<'_, ()> {
        let stripe = crc32fast::hash(name.as_str().as_bytes()) as usize % self.loading.len();
        self.loading[stripe].lock().await
    }

    /// `None` if a refresh has overtaken the read, since nothing would evict the entry any more.
    pub fn insert(&self, registered: Registered) -> Option<Arc<Loaded>> {
        let mut state = self.state.write();
        let name = registered.event_type.name.clone();
        let current = registered.revision > state.revision
            || state.revisions.get(name.as_str()) == Some(&registered.revision);
        current.then(|| {
            state
                .entries
                .entry(name)
                .or_insert_with(|| Arc::new(registered.into()))
                .clone()
        })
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
        state.draining.extend(
            stale
                .map(|(_, entry)| entry)
                .inspect(|entry| entry.mark_outdated()),
        );
        (state.revision, state.revisions) = (revision, revisions);
        self.applied.notify_one();
    }

    /// Waits for a new revision, then for the writes that began before it.
    pub async fn confirm_next(&self) {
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

    pub fn confirmed_revision(&self) -> i64 {
        self.confirmed_revision.load(Ordering::SeqCst)
    }
}
