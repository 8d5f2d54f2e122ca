//! Kafka's side of the pooled readers.

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use tokio_util::task::AbortOnDropHandle;

use super::{
    catch_up::CatchUp,
    client::{Client, drain_reports},
    config::{Config, Role},
    consumer_pool::ConsumerPool,
    follower::Follower,
    markers::RecordEnds,
    query::Query,
};
use crate::{
    Bounds, Chunk, KafkaSettings, Result,
    background::named,
    readers::{Fetch, Source, Tail, Tails},
};

const TIDY_INTERVAL: Duration = Duration::from_secs(1);

pub struct Consumers {
    query: Arc<Query>,
    followers: Vec<Follower>,
    spread: RandomState,
    catch_up: CatchUp,
    record_ends: RecordEnds,
    tidying: AbortOnDropHandle<()>,
}

impl Consumers {
    pub async fn start(
        config: &Arc<Config>,
        kafka: &KafkaSettings,
        query: Arc<Query>,
        tails: &Arc<Tails>,
    ) -> Result<Self> {
        let mut clients = Vec::new();
        for _ in 0..kafka.catch_up_consumers.max(1) {
            clients.push(Client::create(config, Role::CatchUp).await?);
        }
        let pool = ConsumerPool::new(clients);
        let readable = Client::create(config, Role::ReadableQuery).await?;
        let readable = Arc::new(Query::new(readable));
        let queries = [Arc::clone(&query), Arc::clone(&readable)];
        let tidying = tokio::spawn(named("idle consumers", keep_tidy(pool.clone(), queries)));
        let mut consumers = Self {
            query,
            followers: Vec::new(),
            spread: RandomState::new(),
            catch_up: CatchUp {
                pool,
                query: readable,
            },
            record_ends: RecordEnds::default(),
            tidying: AbortOnDropHandle::new(tidying),
        };
        for _ in 0..kafka.tail_consumers.max(1) {
            let client = Client::create(config, Role::Tail).await?;
            (consumers.followers).push(Follower::start(client, Arc::clone(tails))?);
        }
        Ok(consumers)
    }

    /// For a topic that has been deleted.
    pub fn forget(&self, topic: &str) {
        self.catch_up.query.client.forget(topic);
        self.record_ends.forget(topic);
    }

    pub async fn record_ends(&self, topic: &str, ranges: &[(u32, Bounds)]) -> Vec<i64> {
        self.record_ends.find(&self.catch_up, topic, ranges).await
    }

    pub fn close(&self) {
        self.tidying.abort();
        self.followers.iter().for_each(Follower::stop);
        self.catch_up.pool.close();
    }
}

impl Drop for Consumers {
    fn drop(&mut self) {
        self.close();
    }
}

async fn keep_tidy(pool: Arc<ConsumerPool>, queries: [Arc<Query>; 2]) {
    loop {
        tokio::time::sleep(TIDY_INTERVAL).await;
        pool.tidy().await;
        for query in &queries {
            let _ = query.client.call(drain_reports).await;
        }
    }
}

#[async_trait]
impl Source for Consumers {
    async fn bounds(&self, topic: &str, partitions: &[u32]) -> Result<Vec<Bounds>> {
        self.query.bounds(topic, partitions).await
    }

    async fn readable_bounds(&self, topic: &str, partitions: &[u32]) -> Result<Vec<Bounds>> {
        self.catch_up.query.bounds(topic, partitions).await
    }

    fn follow(&self, tail: Arc<Tail>, from: i64) {
        let index = self.spread.hash_one(&tail.place) as usize % self.followers.len();
        tokio::spawn(self.followers[index].clone().follow(tail, from));
    }

    async fn fetch(&self, fetch: &Fetch) -> Result<Chunk> {
        self.catch_up.fetch(fetch).await
    }
}
