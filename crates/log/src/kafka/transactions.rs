//! Fenced writers: a bounded pool of transactional producers, with one transaction for each append.

use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use parking_lot::Mutex;
use rdkafka::{
    error::KafkaResult,
    producer::{Producer as _, ThreadedProducer},
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{
    client::{Client, Context, QUERY_TIMEOUT, REQUEST_TIMEOUT},
    config::{Config, Role},
    producers::Producer,
    writer::deliver,
};
use crate::{
    FencedWriter, LogError, NewRecord, Result, WriteFailure, fenced, write_budget::WriteBudget,
};

/// Each has a thread and a connection for every broker, and starts only when the others are busy.
const MAX_WRITERS: usize = 16;
/// A fence is a short-lived producer.
const MAX_FENCES: usize = 4;
/// librdkafka never forgets a topic, and walks their list for each record.
const TOPICS_PER_WRITER: usize = 1024;
/// Kafka forgets a transactional id that is not used, by default after a week.
const MAX_IDLE_TIME: Duration = Duration::from_mins(10);

pub struct Transactions {
    config: Arc<Config>,
    budget: Arc<WriteBudget>,
    write_timeout: Duration,
    writers: Arc<Semaphore>,
    fences: Arc<Semaphore>,
    /// Oldest first, since Kafka refuses a transaction while it still closes the one before.
    idle: Mutex<VecDeque<(Instant, NamedProducer)>>,
}

struct NamedProducer {
    name: String,
    producer: Arc<Producer>,
    topics: HashSet<String>,
}

impl Transactions {
    pub fn new(
        config: Arc<Config>,
        budget: Arc<WriteBudget>,
        write_timeout: Duration,
    ) -> Arc<Self> {
        Arc::new(Self {
            config,
            budget,
            write_timeout,
            writers: Arc::new(Semaphore::new(MAX_WRITERS)),
            fences: Arc::new(Semaphore::new(MAX_FENCES)),
            idle: Mutex::default(),
        })
    }

    pub async fn writer(self: &Arc<Self>) -> Result<Box<dyn FencedWriter>> {
        let permit = permit_from(&self.writers).await?;
        let member = match self.take_idle() {
            Some(member) => member,
            None => {
                let name = fenced::new_name();
                NamedProducer {
                    producer: self.start_producer(&name).await?,
                    name,
                    topics: HashSet::new(),
                }
            }
        };
        Ok(Box::new(TransactionalWriter {
            pool: Arc::clone(self),
            member,
            is_reusable: true,
            _permit: permit,
        }))
    }

    pub async fn fence(&self, name: &str) -> Result<()> {
        let _permit = permit_from(&self.fences).await?;
        self.start_producer(name).await.map(drop)
    }

    fn take_idle(&self) -> Option<NamedProducer> {
        let mut idle = self.idle.lock();
        idle.retain(|(since, _)| since.elapsed() < MAX_IDLE_TIME);
        idle.pop_front().map(|(_, member)| member)
    }

    /// Kafka answers once it has ended the last holder's transaction, and refuses that from then on.
    async fn start_producer(&self, name: &str) -> Result<Arc<Producer>> {
        let role = Role::Transactional(name.to_owned());
        let producer: Arc<Producer> = Client::create(&self.config, role).await?;
        let started = producer.call(|native| {
            // Without a connection, librdkafka would look for the coordinator only half a second on.
            (native.client()).fetch_metadata(Some(super::query::PROBE_TOPIC), REQUEST_TIMEOUT)?;
            native.init_transactions(QUERY_TIMEOUT)
        });
        started.await?.map_err(|error| {
            let reason = self.config.redact(&error.to_string());
            LogError::Unavailable(format!("Kafka starts no transactional producer: {reason}"))
        })?;
        Ok(producer)
    }
}

async fn permit_from(permits: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit> {
    let permit = tokio::time::timeout(REQUEST_TIMEOUT, Arc::clone(permits).acquire_owned()).await;
    permit.ok().and_then(Result::ok).ok_or(LogError::Overloaded)
}

struct TransactionalWriter {
    pool: Arc<Transactions>,
    member: NamedProducer,
    /// False unless its last transaction was committed.
    is_reusable: bool,
    _permit: OwnedSemaphorePermit,
}

#[async_trait]
impl FencedWriter for TransactionalWriter {
    fn name(&self) -> &str {
        &self.member.name
    }

    async fn append(&mut self, topic: &str, records: Vec<NewRecord>) -> Result<Vec<WriteFailure>> {
        let count = records.len();
        let producer = &self.member.producer;
        let _permit = self.pool.budget.reserve(&records)?;
        self.is_reusable = false;
        self.member.topics.insert(topic.to_owned());
        producer.call(|native| native.begin_transaction()).await??;
        let failures = deliver(producer, topic, records, self.pool.write_timeout).await?;
        let (cause, may_be_stored) = match failures.into_iter().next() {
            Some(failure) => (failure.cause, false),
            None => match producer.call(commit).await {
                Ok(Ok(())) => {
                    self.is_reusable = true;
                    return Ok(Vec::new());
                }
                Ok(Err(error)) => (format!("Kafka: {error}"), true),
                Err(error) => (error.to_string(), true),
            },
        };
        // Only to free readers sooner: if it fails, a fence or the timeout ends the transaction.
        let _ = (producer.call(|native| native.abort_transaction(REQUEST_TIMEOUT))).await;
        let cause = self.pool.config.redact(&cause);
        Ok(WriteFailure::of_all(count, &cause, may_be_stored))
    }

    fn release(self: Box<Self>) {
        if self.is_reusable && self.member.topics.len() < TOPICS_PER_WRITER {
            (self.pool.idle.lock()).push_back((Instant::now(), self.member));
        }
    }
}

fn commit(producer: &ThreadedProducer<Context>) -> KafkaResult<()> {
    // rdkafka sleeps for 100 ms if its thread has not yet put the last report away.
    let started = Instant::now();
    while producer.in_flight_count() > 0 && started.elapsed() < Duration::from_millis(100) {
        std::thread::sleep(Duration::from_micros(50));
    }
    producer.commit_transaction(QUERY_TIMEOUT)
}
