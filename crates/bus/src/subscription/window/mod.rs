//! The open events of queues and webhooks, as one node works on them.
//!
//! The store has each window, and the node remembers it. All that the node's workers, its pusher and
//! its reader want of a window at one time is done in one transaction, a turn.

mod feed;
mod leasing;
mod loader;
mod memory;
mod moving;
mod request;
mod runner;
mod settling;
mod texts;
mod turn;

use std::{
    collections::HashMap,
    sync::{Arc, atomic::AtomicUsize},
    time::Duration,
};

use derive_new::new;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use rioni_model::id::SubscriptionId;
use rioni_runtime::workers::{LogFailure, Workers};
use rioni_store::{Priority, Store};
use tokio::time::{sleep, timeout};

pub use self::{
    feed::{Feeder, Keeping},
    request::{Demand, Leased, Reply, Request, Shape},
    runner::LocalWindow,
    texts::texts_of,
};
use super::{Mailboxes, Wakeups};
use crate::stream::Streams;

const UPKEEP_INTERVAL: Duration = Duration::from_secs(1);
const COPIED_AT_ONCE: usize = 4;
/// A window that takes longer goes on by itself, and the others do not wait for it.
const COPY_TIMEOUT: Duration = Duration::from_secs(1);

/// For each subscription.
#[derive(Clone, Copy)]
pub struct WindowLimits {
    pub dead_letters: i64,
    pub waiting_events: i64,
}

/// What the node's windows share.
#[derive(new)]
pub struct Context {
    store: Store,
    streams: Streams,
    wakeups: Arc<Wakeups>,
    mailboxes: Mailboxes,
    limits: WindowLimits,
    /// Of the values that they hold in memory.
    #[new(default)]
    held_bytes: AtomicUsize,
}

pub struct Windows {
    context: Arc<Context>,
    in_use: Mutex<HashMap<SubscriptionId, Arc<LocalWindow>>>,
}

impl Windows {
    pub fn start(context: Context, workers: &mut Workers) -> Arc<Self> {
        let windows = Arc::new(Self {
            context: Arc::new(context),
            in_use: Mutex::default(),
        });
        workers.spawn(
            "keep windows",
            Priority::Queue.scope(windows.clone().keep()),
        );
        windows
    }

    pub fn limits(&self) -> WindowLimits {
        self.context.limits
    }

    /// For a queue or a webhook that exists.
    pub fn get(&self, id: SubscriptionId) -> Arc<LocalWindow> {
        let new = || Arc::new(LocalWindow::new(id, self.context.clone()));
        self.in_use.lock().entry(id).or_insert_with(new).clone()
    }

    pub fn find(&self, id: SubscriptionId) -> Option<Arc<LocalWindow>> {
        self.in_use.lock().get(&id).cloned()
    }

    /// Makes the copies that are due, also where no node reads the log, as for a paused webhook.
    async fn keep(self: Arc<Self>) {
        loop {
            sleep(UPKEEP_INTERVAL).await;
            let is_needed =
                |window: &mut Arc<LocalWindow>| !window.rest() || Arc::strong_count(window) > 1;
            self.in_use.lock().retain(|_, window| is_needed(window));
            let due = self.context.store.windows_to_copy().await;
            let due = due.or_log("find open events to copy").unwrap_or_default();
            let copy = |id| {
                let window = self.get(id);
                async move {
                    if let Ok(copied) = timeout(COPY_TIMEOUT, window.make_copies(false)).await {
                        copied.or_log("copy open events");
                    }
                }
            };
            stream::iter(due)
                .for_each_concurrent(COPIED_AT_ONCE, copy)
                .await;
        }
    }
}
