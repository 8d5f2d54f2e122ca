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
    producer::{FutureProducer, Producer as _},
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{
    client::{Client, Context, QUESTION_TIMEOUT, REQUEST_TIMEOUT},
    config::{Config, Role},
    producers::Producer,
    writer::deliver,
};
use crate::{FencedWriter, LogError, NewRecord, WriteFailure, fenced, room::WriteRoom};

/// Each has a thread and a connection for every broker, and starts only when the others are busy.
const MAX_WRITERS: usize = 16;
/// A fence is a short-lived producer.
const MAX_FENCES: usize = 4;
/// librdkafka never forgets a topic, and walks their list for each record.
const TOPICS_PER_WRITER: usize = 1024;
/// Kafka forgets a transactional id that is not used, by default after a week.
const LONGEST_REST: Duration = Duration::from_mins(10);

pub struct Transactions {
    config: Arc<Config>,
    room: Arc<WriteRoom>,
    write_timeout: Duration,
    writers: Arc<Semaphore>,
    fences: Arc<Semaphore>,
    /// Longest rested first: Kafka refuses a transaction while it still closes the one before.
    resting: Mutex<VecDeque<(Instant, Member)>>,
}

struct Member {
    name: String,
    producer: Arc<Producer>,
    topics: HashSet<String>,
}

impl Transactions {
    pub fn new(config: Arc<Config>, room: Arc<WriteRoom>, write_timeout: Duration) -> Arc<Self> {
        Arc::new(Self {
            config,
            room,
            write_timeout,
            writers: Arc::new(Semaphore::new(MAX_WRITERS)),
            fences: Arc::new(Semaphore::new(MAX_FENCES)),
            resting: Mutex::default(),
        })
    }

    pub async fn writer(self: &Arc<Self>) -> Result<Box<dyn FencedWriter>, LogError> {
        let turn = turn_at(&self.writers).await?;
        let member = match self.wake() {
            Some(member) => member,
            None => {
                let name = fenced::new_name();
                Member {
                    producer: self.take_name(&name).await?,
                    name,
                    topics: HashSet::new(),
                }
            }
        };
        Ok(Box::new(Lent {
            pool: Arc::clone(self),
            member,
            is_sound: true,
            _turn: turn,
        }))
    }

    pub async fn fence(&self, name: &str) -> Result<(), LogError> {
        let _turn = turn_at(&self.fences).await?;
        self.take_name(name).await.map(drop)
    }

    fn wake(&self) -> Option<Member> {
        let mut resting = self.resting.lock();
        resting.retain(|(since, _)| since.elapsed() < LONGEST_REST);
        resting.pop_front().map(|(_, member)| member)
    }

    /// Kafka answers once it has ended the last holder's transaction, and refuses that from then on.
    async fn take_name(&self, name: &str) -> Result<Arc<Producer>, LogError> {
        let role = Role::Transactional(name.to_owned());
        let producer: Arc<Producer> = Client::create(&self.config, role).await?;
        let started = producer.call(|native| {
            // Without a connection, librdkafka would look for the coordinator only half a second on.
            (native.client()).fetch_metadata(Some(super::query::PROBE_TOPIC), REQUEST_TIMEOUT)?;
            native.init_transactions(QUESTION_TIMEOUT)
        });
        started.await?.map_err(|error| {
            let reason = self.config.redact(&error.to_string());
            LogError::Unavailable(format!("Kafka starts no transactional producer: {reason}"))
        })?;
        Ok(producer)
    }
}

async fn turn_at(turns: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit, LogError> {
    let turn = tokio::time::timeout(REQUEST_TIMEOUT, Arc::clone(turns).acquire_owned()).await;
    turn.ok().and_then(Result::ok).ok_or(LogError::Overloaded)
}

struct Lent {
    pool: Arc<Transactions>,
    member: Member,
    /// False unless its last transaction was committed.
    is_sound: bool,
    _turn: OwnedSemaphorePermit,
}

#[async_trait]
impl FencedWriter for Lent {
    fn name(&self) -> &str {
        &self.member.name
    }

    async fn append(
        &mut self,
        topic: &str,
        records: Vec<NewRecord>,
    ) -> Result<Vec<WriteFailure>, LogError> {
        let (count, producer) = (records.len(), &self.member.producer);
        let _room = self.pool.room.reserve(&records)?;
        self.is_sound = false;
        self.member.topics.insert(topic.to_owned());
        producer.call(|native| native.begin_transaction()).await??;
        let failures = deliver(producer, topic, records, self.pool.write_timeout).await?;
        let (cause, may_be_stored) = match failures.into_iter().next() {
            Some(failure) => (failure.cause, false),
            None => match producer.call(commit).await {
                Ok(Ok(())) => {
                    self.is_sound = true;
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
        if self.is_sound && self.member.topics.len() < TOPICS_PER_WRITER {
            (self.pool.resting.lock()).push_back((Instant::now(), self.member));
        }
    }
}

fn commit(producer: &FutureProducer<Context>) -> KafkaResult<()> {
    // rdkafka sleeps for 100 ms if its thread has not yet put the last report away.
    let started = Instant::now();
    while producer.in_flight_count() > 0 && started.elapsed() < Duration::from_millis(100) {
        std::thread::sleep(Duration::from_micros(50));
    }
    producer.commit_transaction(QUESTION_TIMEOUT)
}
