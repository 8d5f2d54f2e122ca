//! The streams that this node holds, each with a mailbox for news from elsewhere.

use std::{collections::HashMap, sync::Arc};

use parking_lot::{Mutex, RwLock};
use rioni_model::{cursor::Position, subscription::PartitionKey};
use rioni_store::{Commit, Pulse};
use tokio::sync::Notify;
use uuid::Uuid;

type Mailboxes = Arc<RwLock<HashMap<Uuid, Arc<Mailbox>>>>;

#[derive(Default)]
pub struct Hub(Mailboxes);

struct Mailbox {
    subscription: Uuid,
    news: Mutex<News>,
    arrived: Notify,
}

/// It only ever merges, so it stays small however long a stream does not look.
#[derive(Default)]
pub struct News {
    /// The stream's rows may have changed.
    pub stale: bool,
    /// The node is about to stop.
    pub leaving: bool,
    pub pulse: Option<Pulse>,
    pub commits: HashMap<PartitionKey, Position>,
}

/// A stream's place in the hub, given up on drop.
pub struct Membership {
    stream: Uuid,
    mailbox: Arc<Mailbox>,
    all: Mailboxes,
}

impl Mailbox {
    fn post(&self, add: impl FnOnce(&mut News)) {
        add(&mut self.news.lock());
        self.arrived.notify_one();
    }
}

impl Hub {
    pub fn join(&self, subscription: Uuid, stream: Uuid) -> Membership {
        let news = News {
            stale: true,
            ..News::default()
        };
        let mailbox = Arc::new(Mailbox {
            subscription,
            news: news.into(),
            arrived: Notify::new(),
        });
        self.0.write().insert(stream, mailbox.clone());
        Membership {
            stream,
            mailbox,
            all: self.0.clone(),
        }
    }

    /// False if the stream is not on this node.
    pub fn deliver(&self, commit: &Commit) -> bool {
        self.post(commit.stream, |news| {
            for (key, position) in &commit.cursors {
                let known = news.commits.entry(key.clone()).or_insert(*position);
                *known = (*known).max(*position);
            }
        })
    }

    /// False if the stream is not on this node.
    pub fn mark_stream_stale(&self, stream: Uuid) -> bool {
        self.post(stream, |news| news.stale = true)
    }

    pub fn mark_subscription_stale(&self, subscription: Uuid) {
        let all = self.0.read();
        all.values()
            .filter(|mailbox| mailbox.subscription == subscription)
            .for_each(|mailbox| mailbox.post(|news| news.stale = true));
    }

    /// Takes the pulses of the streams that are here, and leaves the others in the map.
    pub fn hand_out<T>(&self, pulses: &mut HashMap<Uuid, (T, Pulse)>) {
        for (stream, mailbox) in self.0.read().iter() {
            mailbox.post(|news| match pulses.remove(stream) {
                Some((_, pulse)) => news.pulse = Some(pulse),
                None => news.stale = true,
            });
        }
    }

    pub fn announce_leaving(&self) {
        let all = self.0.read();
        all.values()
            .for_each(|mailbox| mailbox.post(|news| news.leaving = true));
    }

    /// Lets every stream look at the node's lease.
    pub fn wake_all(&self) {
        self.0
            .read()
            .values()
            .for_each(|mailbox| mailbox.post(|_| ()));
    }

    fn post(&self, stream: Uuid, add: impl FnOnce(&mut News)) -> bool {
        self.0
            .read()
            .get(&stream)
            .map(|mailbox| mailbox.post(add))
            .is_some()
    }
}

impl Membership {
    pub fn take_news(&self) -> News {
        std::mem::take(&mut self.mailbox.news.lock())
    }

    pub async fn news_arrived(&self) {
        self.mailbox.arrived.notified().await;
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.all.write().remove(&self.stream);
    }
}
