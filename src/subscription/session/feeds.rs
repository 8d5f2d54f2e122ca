//! The readers behind a stream's partitions, which come and go with its assignment.

use std::collections::HashMap;

use futures_util::future::AbortHandle;

use super::delivery::Delivery;
use crate::{
    log::LogError,
    model::subscription::PartitionKey,
    stream::{
        fetch::{Fetched, Fetches},
        reader::PartitionReader,
        sink::Sink,
    },
};

pub struct Feeds {
    fetches: Fetches<PartitionKey>,
    fetching: HashMap<PartitionKey, AbortHandle>,
    resting: Vec<(PartitionKey, PartitionReader)>,
}

impl Feeds {
    pub fn new() -> Self {
        Self {
            fetches: Fetches::new(),
            fetching: HashMap::new(),
            resting: Vec::new(),
        }
    }

    pub fn add(&mut self, key: PartitionKey, reader: PartitionReader) {
        self.resting.push((key, reader));
    }

    pub fn remove(&mut self, key: &PartitionKey) {
        self.resting.retain(|(resting, _)| resting != key);
        if let Some(fetch) = self.fetching.remove(key) {
            fetch.abort();
        }
    }

    /// Fetches for each partition whose next batch is not yet full.
    pub fn top_up(&mut self, delivery: &Delivery, sink: &Sink) {
        let wants_more = |key: &PartitionKey| {
            delivery
                .lanes
                .get(key)
                .is_some_and(|lane| lane.wants_more(&delivery.rules))
        };
        for (key, reader) in self.resting.extract_if(.., |(key, _)| wants_more(key)) {
            self.fetching.insert(
                key.clone(),
                self.fetches.start(key, reader, delivery.lanes.len(), sink),
            );
        }
    }

    /// A reader that has failed is dropped.
    pub async fn next(&mut self) -> (PartitionKey, Result<Fetched, LogError>) {
        let (key, reader, fetched) = self.fetches.next().await;
        self.fetching.remove(&key);
        if fetched.is_ok() {
            self.add(key.clone(), reader);
        }
        (key, fetched)
    }
}
