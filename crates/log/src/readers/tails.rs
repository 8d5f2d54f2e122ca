//! The node's tails: one for each partition that has a reader, or had one a moment ago.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use super::{
    budget::Budget,
    tail::{self, Tail, TailBudget, TopicPartition},
};
use crate::LogError;

/// A client that reconnects finds its tail still there.
const LINGER: Duration = Duration::from_secs(5);

struct Entry {
    tail: Arc<Tail>,
    readers: usize,
    last_left: Instant,
}

pub struct Tails {
    entries: Mutex<HashMap<TopicPartition, Entry>>,
    budget: Arc<TailBudget>,
    unstarted: Mutex<Vec<Arc<Tail>>>,
    has_unstarted: Notify,
}

impl Tails {
    pub fn new(cache_bytes: usize) -> Arc<Self> {
        Arc::new(Self {
            entries: Mutex::default(),
            budget: Arc::new(Mutex::new(Budget::new(cache_bytes))),
            unstarted: Mutex::default(),
            has_unstarted: Notify::new(),
        })
    }

    pub fn get(&self, place: &TopicPartition) -> Option<Arc<Tail>> {
        let entries = self.entries.lock();
        entries.get(place).map(|entry| Arc::clone(&entry.tail))
    }

    /// For a tail that its feeder has lost: asks the log where the partition ends now.
    pub fn restart(&self, tail: Arc<Tail>) {
        tail.reset();
        self.queue_start(tail);
    }

    pub fn end_topic(&self, topic: &str) {
        let entries = self.entries.lock();
        for entry in entries.values().filter(|e| *e.tail.place.topic == *topic) {
            entry.tail.end(LogError::NoSuchTopic(topic.to_owned()));
        }
    }

    pub(super) fn end_all(&self, error: &LogError) {
        for entry in self.entries.lock().values() {
            entry.tail.end(error.clone());
        }
    }

    pub(super) fn join(&self, place: TopicPartition) -> Arc<Tail> {
        let mut entries = self.entries.lock();
        if let Some(entry) = entries.get_mut(&place).filter(|e| !e.tail.is_ended()) {
            entry.readers += 1;
            return Arc::clone(&entry.tail);
        }
        let tail = Arc::new(Tail::new(place.clone(), Arc::clone(&self.budget)));
        let entry = Entry {
            tail: Arc::clone(&tail),
            readers: 1,
            last_left: Instant::now(),
        };
        entries.insert(place, entry);
        self.queue_start(Arc::clone(&tail));
        tail
    }

    pub(super) fn leave(&self, tail: &Arc<Tail>) {
        if let Some(entry) = self.entries.lock().get_mut(&tail.place)
            && Arc::ptr_eq(&entry.tail, tail)
        {
            entry.readers -= 1;
            entry.last_left = Instant::now();
        }
    }

    /// Ends the tails that nobody reads, and drops old records from the others.
    pub(super) fn sweep(&self) {
        self.entries.lock().retain(|_, entry| {
            let unread = entry.readers == 0 && entry.last_left.elapsed() >= LINGER;
            if unread {
                let reason = "the partition is no longer followed".to_owned();
                entry.tail.end(LogError::Unavailable(reason));
            }
            !unread
        });
        tail::trim(&self.budget);
    }

    /// Waits for tails that do not yet know where their partition ends.
    pub(super) async fn unstarted(&self) -> Vec<Arc<Tail>> {
        self.has_unstarted.notified().await;
        std::mem::take(&mut *self.unstarted.lock())
    }

    fn queue_start(&self, tail: Arc<Tail>) {
        self.unstarted.lock().push(tail);
        self.has_unstarted.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::super::tail::Lookup;
    use super::*;
    use crate::{Chunk, Record};

    fn place(partition: u32) -> TopicPartition {
        let topic = "orders".into();
        TopicPartition { topic, partition }
    }

    fn feed_kilobyte(tail: &Arc<Tail>, offset: i64) {
        let records = vec![Record {
            offset,
            appended_at_ms: 0,
            key: None,
            value: Some(vec![0; 1000].into()),
            headers: Vec::new(),
            block: None,
        }];
        let next = offset + 1;
        tail.feed(offset, Chunk { records, next });
    }

    #[tokio::test(start_paused = true)]
    async fn tails_share_one_budget_and_old_records_leave_it() {
        let tails = Tails::new(2000);
        let (quiet, busy) = (tails.join(place(0)), tails.join(place(1)));
        feed_kilobyte(&quiet, 0);
        assert!(matches!(quiet.look(0, 1), Lookup::Found(_)));
        feed_kilobyte(&busy, 0);
        assert!(matches!(quiet.look(0, 1), Lookup::Behind { until: 1 }));
        assert!(matches!(busy.look(0, 1), Lookup::Found(_)));

        tokio::time::advance(super::super::budget::MAX_AGE).await;
        tails.sweep();
        assert!(matches!(busy.look(0, 1), Lookup::Behind { until: 1 }));
    }

    #[tokio::test(start_paused = true)]
    async fn a_tail_goes_a_little_after_its_last_reader() {
        let tails = Tails::new(2000);
        let (left, read) = (tails.join(place(0)), tails.join(place(1)));
        tails.leave(&left);
        tails.sweep();
        assert!(!left.is_ended());

        tokio::time::advance(LINGER).await;
        tails.sweep();
        assert!(left.is_ended() && tails.get(&place(0)).is_none());
        assert!(!read.is_ended());
    }
}
