//! One consumer with all partitions assigned, polled by a thread that does nothing else.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context;
use rdkafka::{
    ClientConfig, Message, Offset, TopicPartitionList,
    consumer::{BaseConsumer, CommitMode, Consumer},
    error::KafkaResult,
};
use rioni_tools::load::{Ledger, Plan, Reader};
use tokio_util::sync::CancellationToken;

use crate::TIMEOUT;

#[derive(Clone)]
pub struct BareReader {
    consumer: Arc<BaseConsumer>,
    topic: String,
    plan: Plan,
}

impl BareReader {
    /// Connects ahead of the clock, as a running gateway has done.
    pub async fn new(mut config: ClientConfig, topic: &str, plan: Plan) -> anyhow::Result<Self> {
        config
            .set("group.id", topic)
            .set("auto.offset.reset", "error")
            .set("isolation.level", "read_committed")
            .set("check.crcs", "true")
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            // By default a full queue stops the fetching for a second.
            .set("fetch.queue.backoff.ms", "1")
            .set("fetch.error.backoff.ms", "100")
            .set(
                "fetch.wait.max.ms",
                if plan.rate.is_some() { "50" } else { "5" },
            );
        let reader = Self {
            consumer: Arc::new(config.create()?),
            topic: topic.to_owned(),
            plan,
        };
        // A new cluster takes a while to choose the group's coordinator.
        let started = Instant::now();
        while let Err(error) = reader.connect() {
            if started.elapsed() > TIMEOUT {
                return Err(error).context("the consumer cannot connect");
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(reader)
    }

    fn connect(&self) -> KafkaResult<()> {
        for partition in 0..self.plan.partitions as i32 {
            self.consumer
                .fetch_watermarks(&self.topic, partition, TIMEOUT)?;
        }
        self.consumer
            .commit(&self.list(&self.starts())?, CommitMode::Sync)
    }

    fn consume(&self, ledger: &Ledger, abandoned: &CancellationToken) -> anyhow::Result<()> {
        let (mut next, mut uncommitted) = (self.starts(), 0);
        self.consumer.assign(&self.list(&next)?)?;
        while !ledger.is_complete() {
            let Some(message) = self.consumer.poll(Duration::from_millis(100)) else {
                anyhow::ensure!(!abandoned.is_cancelled(), "the run has ended");
                continue;
            };
            let message = message?;
            ledger.record(message.payload().unwrap_or_default());
            next[message.partition() as usize] = message.offset() + 1;
            uncommitted += 1;
            if uncommitted == self.plan.read_batch {
                anyhow::ensure!(!abandoned.is_cancelled(), "the run has ended");
                self.consumer
                    .commit(&self.list(&next)?, CommitMode::Async)?;
                uncommitted = 0;
            }
        }
        Ok(self.consumer.commit(&self.list(&next)?, CommitMode::Sync)?)
    }

    fn starts(&self) -> Vec<i64> {
        vec![0; self.plan.partitions as usize]
    }

    fn list(&self, offsets: &[i64]) -> KafkaResult<TopicPartitionList> {
        let mut list = TopicPartitionList::with_capacity(offsets.len());
        for (partition, &offset) in (0..).zip(offsets) {
            list.add_partition_offset(&self.topic, partition, Offset::Offset(offset))?;
        }
        Ok(list)
    }
}

impl Reader for BareReader {
    /// Nothing is held back here, but the clock must stop where that of `rioni bench` does.
    fn held_back(&self) -> u64 {
        u64::from(self.plan.partitions) * u64::from(self.plan.read_batch - 1)
    }

    async fn read(&self, ledger: &Arc<Ledger>) -> anyhow::Result<()> {
        let (reader, ledger, abandoned) = (self.clone(), ledger.clone(), CancellationToken::new());
        let _on_drop = abandoned.clone().drop_guard();
        tokio::task::spawn_blocking(move || reader.consume(&ledger, &abandoned)).await?
    }
}
