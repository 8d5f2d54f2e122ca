//! The node's producers. librdkafka walks the list of all a producer's topics for each record, so
//! each producer gets only a few, and another starts when they are used up.

use std::{collections::HashMap, sync::Arc};

use rdkafka::producer::{Producer as _, PurgeConfig, ThreadedProducer};
use tokio::sync::Mutex;

use super::{
    client::{Client, Context},
    config::{Config, Role},
};
use crate::Result;

const TOPICS_PER_PRODUCER: usize = 128;
/// Each has a thread and a connection for every broker. Past this, they take more topics.
const MAX_PRODUCERS: usize = 64;

pub type Producer = Client<ThreadedProducer<Context>>;

pub struct Producers {
    config: Arc<Config>,
    topics: parking_lot::Mutex<TopicSlots>,
    /// Each starts on first use.
    slots: Vec<Mutex<Option<Arc<Producer>>>>,
}

/// A topic keeps its producer, which keeps its records in order.
#[derive(Default)]
struct TopicSlots {
    slots: HashMap<String, usize>,
    /// Deleted topics count too, since librdkafka keeps them in its list.
    ever_assigned: usize,
}

impl TopicSlots {
    fn slot_of(&mut self, topic: &str) -> usize {
        if let Some(&slot) = self.slots.get(topic) {
            return slot;
        }
        let slot = self.ever_assigned / TOPICS_PER_PRODUCER % MAX_PRODUCERS;
        self.ever_assigned += 1;
        self.slots.insert(topic.to_owned(), slot);
        slot
    }
}

impl Producers {
    /// Starts the first at once, so that a wrong setting stops the node's start.
    pub async fn new(config: Arc<Config>) -> Result<Self> {
        let mut first = Some(Client::create(&config, Role::Producer).await?);
        Ok(Self {
            config,
            topics: parking_lot::Mutex::default(),
            slots: (0..MAX_PRODUCERS).map(|_| first.take().into()).collect(),
        })
    }

    /// Replaces a producer that has failed for good. Appends that still wait on it keep it alive
    /// until they have their reports.
    pub async fn for_topic(&self, topic: &str) -> Result<Arc<Producer>> {
        let slot = self.topics.lock().slot_of(topic);
        let mut slot = self.slots[slot].lock().await;
        if let Some(producer) = &*slot {
            let Some((code, reason)) = producer.native().client().fatal_error() else {
                return Ok(Arc::clone(producer));
            };
            let reason = self.config.redact(&reason);
            tracing::error!(%code, reason, "a Kafka producer failed for good; starting another");
            // What it has in flight would otherwise wait out the whole write timeout.
            let everything = PurgeConfig::default().queue().inflight().non_blocking();
            producer.native().purge(everything);
        }
        let producer = Client::create(&self.config, Role::Producer).await?;
        Ok(Arc::clone(slot.insert(producer)))
    }

    /// For a topic that has been deleted.
    pub async fn forget(&self, topic: &str) {
        let slot = self.topics.lock().slots.remove(topic);
        if let Some(slot) = slot
            && let Some(producer) = &*self.slots[slot].lock().await
        {
            producer.forget(topic);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn topics_fill_one_producer_after_another_and_stay_with_it() {
        let mut topics = TopicSlots::default();
        let mut assign_all = || -> Vec<usize> {
            let numbers = 0..=TOPICS_PER_PRODUCER * MAX_PRODUCERS;
            numbers.map(|n| topics.slot_of(&n.to_string())).collect()
        };
        let slots = assign_all();
        assert_eq!(slots[TOPICS_PER_PRODUCER - 1..][..2], [0, 1]);
        assert_eq!(slots[slots.len() - 2..], [MAX_PRODUCERS - 1, 0]);
        assert_eq!(assign_all(), slots);
    }
}
