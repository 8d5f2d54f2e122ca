//! Wakes those who wait on a window: on this node at once, and on the others by a signal.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use rioni_store::{Signal, Store};
use tokio::{
    sync::{Notify, OwnedMutexGuard, watch},
    time::sleep,
};
use uuid::Uuid;

/// Keeps a signal below the 8000 bytes of a Postgres notification.
const RINGS_PER_SIGNAL: usize = 128;
/// Notifications take a server-wide lock, so a node sends few.
const SIGNAL_PAUSE: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum WakeReason {
    /// There are events to lease.
    Work,
    /// Events have left the window.
    Room,
}

type Line = tokio::sync::Mutex<()>;

#[derive(Default)]
pub struct Wakeups {
    bells: Mutex<HashMap<(Uuid, WakeReason), watch::Sender<()>>>,
    lines: Mutex<HashMap<(Uuid, String), Weak<Line>>>,
    unsent: Mutex<HashSet<(Uuid, WakeReason)>>,
    has_unsent: Notify,
}

pub struct Listener(watch::Receiver<()>);

impl Listener {
    /// Call it before looking at the store: only what rings after that is news.
    pub fn forget(&mut self) {
        self.0.mark_unchanged();
    }

    pub async fn rung(&mut self) {
        // A bell is removed only when nobody listens to it.
        let _ = self.0.changed().await;
    }
}

impl Wakeups {
    pub fn listen(&self, subscription: Uuid, tone: WakeReason) -> Listener {
        Listener(
            self.bells
                .lock()
                .entry((subscription, tone))
                .or_default()
                .subscribe(),
        )
    }

    /// Idle workers with the same rights stand in line, and only the first asks the store.
    pub async fn first_in_line(&self, subscription: Uuid, worker: String) -> OwnedMutexGuard<()> {
        let line = {
            let mut lines = self.lines.lock();
            let known = lines.entry((subscription, worker)).or_default();
            let line = known.upgrade().unwrap_or_default();
            *known = Arc::downgrade(&line);
            line
        };
        line.lock_owned().await
    }

    pub fn ring(&self, subscription: Uuid, tone: WakeReason) {
        self.ring_here(subscription, tone);
        self.unsent.lock().insert((subscription, tone));
        self.has_unsent.notify_one();
    }

    pub fn ring_here(&self, subscription: Uuid, tone: WakeReason) {
        if let Some(bell) = self.bells.lock().get(&(subscription, tone)) {
            bell.send_replace(());
        }
    }

    pub fn forget_unused(&self) {
        self.bells
            .lock()
            .retain(|_, bell| bell.receiver_count() > 0);
        self.lines.lock().retain(|_, line| line.strong_count() > 0);
    }

    /// It ends when the future is dropped.
    pub async fn signal_other_nodes(&self, store: &Store) {
        loop {
            self.has_unsent.notified().await;
            let unsent = Vec::from_iter(std::mem::take(&mut *self.unsent.lock()));
            for rings in unsent.chunks(RINGS_PER_SIGNAL) {
                let of = |tone| {
                    rings
                        .iter()
                        .filter(|ring| ring.1 == tone)
                        .map(|ring| ring.0)
                        .collect()
                };
                store
                    .signal(Signal::Windows {
                        work: of(WakeReason::Work),
                        room: of(WakeReason::Room),
                    })
                    .await;
            }
            sleep(SIGNAL_PAUSE).await;
        }
    }
}
