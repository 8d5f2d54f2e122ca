//! Wakes the tasks that wait for a queue or a webhook: on this node at once, and on the others by a signal.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use rioni_model::id::SubscriptionId;
use rioni_runtime::workers::Workers;
use rioni_store::{Signal, Store};
use tokio::{
    sync::{Notify, OwnedMutexGuard, watch},
    time::sleep,
};

/// Keeps a signal below the 8000 bytes of a Postgres notification.
const WAKEUPS_PER_SIGNAL: usize = 128;
/// Notifications take a server-wide lock, so a node sends few.
const SIGNAL_PAUSE: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum WakeReason {
    /// There are events to lease.
    Work,
    /// Events have left the window.
    Room,
}

type IdleWorkers = tokio::sync::Mutex<()>;

#[derive(Default)]
pub struct Wakeups {
    /// On this node: there is a dead letter to announce.
    pub letter_parked: Notify,
    /// On this node: a queue or a webhook may be waiting for a node.
    pub delivery_unassigned: Notify,
    channels: Mutex<HashMap<(SubscriptionId, WakeReason), watch::Sender<()>>>,
    idle_workers: Mutex<HashMap<(SubscriptionId, String), Weak<IdleWorkers>>>,
    unsent: Mutex<HashSet<(SubscriptionId, WakeReason)>>,
    has_unsent: Notify,
}

pub struct Listener(watch::Receiver<()>);

impl Listener {
    /// Call it before querying the store, so that only later wake-ups count.
    pub fn forget(&mut self) {
        self.0.mark_unchanged();
    }

    pub async fn woken(&mut self) {
        // The sender is dropped only when it has no listener.
        let _ = self.0.changed().await;
    }
}

impl Wakeups {
    pub fn start(store: Store, workers: &mut Workers) -> Arc<Self> {
        let wakeups = Arc::<Self>::default();
        workers.spawn("signal wake-ups", wakeups.clone().signal_other_nodes(store));
        wakeups
    }

    pub fn listen(&self, subscription: SubscriptionId, reason: WakeReason) -> Listener {
        Listener(
            self.channels
                .lock()
                .entry((subscription, reason))
                .or_default()
                .subscribe(),
        )
    }

    /// Of the idle workers with the same rights, only the one that has this lock polls the store.
    pub async fn become_poller(
        &self,
        subscription: SubscriptionId,
        rights: String,
    ) -> OwnedMutexGuard<()> {
        let lock = {
            let mut idle_workers = self.idle_workers.lock();
            let known = idle_workers.entry((subscription, rights)).or_default();
            let lock = known.upgrade().unwrap_or_default();
            *known = Arc::downgrade(&lock);
            lock
        };
        lock.lock_owned().await
    }

    pub fn wake(&self, subscription: SubscriptionId, reason: WakeReason) {
        self.wake_here(subscription, reason);
        self.unsent.lock().insert((subscription, reason));
        self.has_unsent.notify_one();
    }

    pub fn wake_here(&self, subscription: SubscriptionId, reason: WakeReason) {
        if let Some(channel) = self.channels.lock().get(&(subscription, reason)) {
            channel.send_replace(());
        }
    }

    pub fn forget_unused(&self) {
        self.channels
            .lock()
            .retain(|_, channel| channel.receiver_count() > 0);
        self.idle_workers
            .lock()
            .retain(|_, lock| lock.strong_count() > 0);
    }

    async fn signal_other_nodes(self: Arc<Self>, store: Store) {
        loop {
            self.has_unsent.notified().await;
            let unsent = Vec::from_iter(std::mem::take(&mut *self.unsent.lock()));
            for chunk in unsent.chunks(WAKEUPS_PER_SIGNAL) {
                let of = |reason| {
                    chunk
                        .iter()
                        .filter(|wake| wake.1 == reason)
                        .map(|wake| wake.0)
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
