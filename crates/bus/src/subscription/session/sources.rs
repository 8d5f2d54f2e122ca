//! The sources behind a stream's partitions, which come and go with its assignment.

use std::collections::HashMap;

use futures_util::future::AbortHandle;
use rioni_log::LogError;
use rioni_model::subscription::PartitionKey;

use super::schedule::Schedule;
use crate::stream::{
    MemoryAccount,
    fetch::Fetches,
    source::{Selected, Source},
};

pub struct Sources {
    fetches: Fetches<PartitionKey>,
    fetching: HashMap<PartitionKey, AbortHandle>,
    resting: Vec<(PartitionKey, Source)>,
}

impl Sources {
    pub fn new() -> Self {
        Self {
            fetches: Fetches::new(),
            fetching: HashMap::new(),
            resting: Vec::new(),
        }
    }

    pub fn add(&mut self, key: PartitionKey, source: Source) {
        self.resting.push((key, source));
    }

    pub fn remove(&mut self, key: &PartitionKey) {
        self.resting.retain(|(resting, _)| resting != key);
        if let Some(fetch) = self.fetching.remove(key) {
            fetch.abort();
        }
    }

    /// Fetches for each partition whose next batch is not yet full, and that holds at most `partition_bytes`.
    pub fn top_up(&mut self, schedule: &Schedule, partition_bytes: usize, account: &MemoryAccount) {
        let wants_more = |key: &PartitionKey| {
            schedule.partitions.get(key).is_some_and(|partition| {
                partition.wants_more(&schedule.rules) && partition.buffer_bytes <= partition_bytes
            })
        };
        for (key, source) in self.resting.extract_if(.., |(key, _)| wants_more(key)) {
            self.fetching.insert(
                key.clone(),
                self.fetches
                    .start(key, source, schedule.partitions.len(), account),
            );
        }
    }

    /// A source that has failed is dropped.
    pub async fn next(&mut self) -> (PartitionKey, Result<Selected, LogError>) {
        let (key, source, fetched) = self.fetches.next().await;
        self.fetching.remove(&key);
        if fetched.is_ok() {
            self.add(key.clone(), source);
        }
        (key, fetched)
    }
}
