//! A mailbox for each stream on this node, through which it learns of commits and other changes.

use std::{collections::HashMap, sync::Arc};

use parking_lot::{Mutex, RwLock};
use rioni_model::{
    cursor::Position,
    id::{StreamId, SubscriptionId},
    subscription::PartitionKey,
};
use rioni_store::{Commit, StreamDigest};
use tokio::sync::Notify;

#[derive(Clone, Default)]
pub struct Mailboxes(Arc<RwLock<HashMap<StreamId, Arc<Mailbox>>>>);

struct Mailbox {
    subscription: SubscriptionId,
    updates: Mutex<Updates>,
    arrived: Notify,
}

/// New ones are merged into it, so it stays small even if the stream does not read it.
#[derive(Default)]
pub struct Updates {
    /// The stream's rows may have changed.
    pub stale: bool,
    /// The node is about to stop.
    pub leaving: bool,
    pub digest: Option<StreamDigest>,
    pub commits: HashMap<PartitionKey, Position>,
}

/// A stream's end of its mailbox. Dropping it removes the mailbox.
pub struct Inbox {
    stream: StreamId,
    mailbox: Arc<Mailbox>,
    all: Mailboxes,
}

impl Mailbox {
    fn post(&self, add: impl FnOnce(&mut Updates)) {
        add(&mut self.updates.lock());
        self.arrived.notify_one();
    }
}

impl Mailboxes {
    pub fn open(&self, subscription: SubscriptionId, stream: StreamId) -> Inbox {
        let updates = Updates {
            stale: true,
            ..Updates::default()
        };
        let mailbox = Arc::new(Mailbox {
            subscription,
            updates: updates.into(),
            arrived: Notify::new(),
        });
        self.0.write().insert(stream, mailbox.clone());
        Inbox {
            stream,
            mailbox,
            all: self.clone(),
        }
    }

    /// False if the stream is not on this node.
    pub fn deliver(&self, commit: &Commit) -> bool {
        self.post(commit.stream, |updates| {
            for (key, position) in &commit.cursors {
                let known = updates.commits.entry(key.clone()).or_insert(*position);
                *known = (*known).max(*position);
            }
        })
    }

    /// False if the stream is not on this node.
    pub fn mark_stream_stale(&self, stream: StreamId) -> bool {
        self.post(stream, |updates| updates.stale = true)
    }

    pub fn mark_subscription_stale(&self, subscription: SubscriptionId) {
        let all = self.0.read();
        all.values()
            .filter(|mailbox| mailbox.subscription == subscription)
            .for_each(|mailbox| mailbox.post(|updates| updates.stale = true));
    }

    /// Gives each stream on this node its state in the store, and leaves the other entries in the map.
    pub fn distribute<T>(&self, digests: &mut HashMap<StreamId, (T, StreamDigest)>) {
        for (stream, mailbox) in self.0.read().iter() {
            mailbox.post(|updates| match digests.remove(stream) {
                Some((_, digest)) => updates.digest = Some(digest),
                None => updates.stale = true,
            });
        }
    }

    pub fn announce_leaving(&self) {
        let all = self.0.read();
        all.values()
            .for_each(|mailbox| mailbox.post(|updates| updates.leaving = true));
    }

    /// Lets every stream look at the node's lease.
    pub fn wake_all(&self) {
        self.0
            .read()
            .values()
            .for_each(|mailbox| mailbox.post(|_| ()));
    }

    fn post(&self, stream: StreamId, add: impl FnOnce(&mut Updates)) -> bool {
        self.0
            .read()
            .get(&stream)
            .map(|mailbox| mailbox.post(add))
            .is_some()
    }
}

impl Inbox {
    pub fn take_updates(&self) -> Updates {
        std::mem::take(&mut self.mailbox.updates.lock())
    }

    pub async fn updated(&self) {
        self.mailbox.arrived.notified().await;
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.all.0.write().remove(&self.stream);
    }
}
