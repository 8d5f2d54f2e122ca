//! The consumers that readers behind the tail borrow, one fetch at a time and in order of asking.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::assignment::{Assignment, Stop};
use super::client::{Client, Consumer, blocking, drain_reports};
use super::query::Query;
use crate::log::readers::{Fetch, Place, closed};
use crate::log::{Chunk, LogError};

/// How long a turn waits for its first record.
const PATIENCE: Duration = Duration::from_secs(3);
/// How long a consumer keeps what it has prefetched for its last reader.
const IDLE_TIME: Duration = Duration::from_secs(2);

struct Slot {
    client: Arc<Client<Consumer>>,
    assignment: Option<Assignment>,
    idle_since: Instant,
}

enum Turn {
    Moved(Chunk),
    /// Kafka says that the partition ends without another record.
    Nothing,
}

pub struct CatchUp {
    /// Longest idle first.
    idle: Mutex<VecDeque<Slot>>,
    turns: Arc<Semaphore>,
    query: Arc<Query>,
}

impl CatchUp {
    pub fn new(clients: Vec<Arc<Client<Consumer>>>, query: Arc<Query>) -> Arc<Self> {
        let slot = |client| Slot {
            client,
            assignment: None,
            idle_since: Instant::now(),
        };
        Arc::new(Self {
            turns: Arc::new(Semaphore::new(clients.len())),
            idle: Mutex::new(clients.into_iter().map(slot).collect()),
            query,
        })
    }

    pub async fn fetch(self: &Arc<Self>, fetch: &Fetch) -> Result<Chunk, LogError> {
        let Place { topic, partition } = &fetch.place;
        let mut end_confirmed = false;
        loop {
            let error = match self.take_turn(fetch).await? {
                Ok(Turn::Moved(chunk)) => return Ok(chunk),
                Ok(Turn::Nothing) if end_confirmed => {
                    let (records, next) = (Vec::new(), fetch.until);
                    return Ok(Chunk { records, next });
                }
                Ok(Turn::Nothing) => None,
                Err(error) => Some(error),
            };
            let bounds = self.query.bounds(topic, &[*partition]).await?[0];
            if !(bounds.first..=bounds.end).contains(&fetch.from) {
                return Err(LogError::OutOfRange(fetch.from));
            }
            if let Some(error) = error {
                return Err(explain(error, fetch));
            }
            if bounds.end < fetch.until {
                let reason = format!("partition {partition} of {topic} has become shorter");
                return Err(LogError::Unavailable(reason));
            }
            // A new leader shows an early end to fetches for a moment, but not to this question.
            // So a gap is believed only if it is still there afterwards.
            end_confirmed = true;
        }
    }

    /// Frees what idle consumers hold.
    pub async fn tidy(self: &Arc<Self>) {
        let is_stale = |slot: &Slot| slot.idle_since.elapsed() >= IDLE_TIME;
        while let Ok(turn) = Arc::clone(&self.turns).try_acquire_owned() {
            let Some(slot) = self.idle.lock().pop_front_if(|slot| is_stale(slot)) else {
                return;
            };
            let mut loan = self.lend(slot, turn);
            let _ = blocking(move || loan.slot().rest()).await;
        }
    }

    /// Takes the consumers away to be dropped on another thread.
    pub fn close(&self) {
        self.turns.close();
        let slots = std::mem::take(&mut *self.idle.lock());
        let _ = std::thread::Builder::new().spawn(move || drop(slots));
    }

    async fn take_turn(self: &Arc<Self>, fetch: &Fetch) -> Result<KafkaResult<Turn>, LogError> {
        let turn = Arc::clone(&self.turns).acquire_owned().await;
        let turn = turn.map_err(|_| closed())?;
        let slot = {
            let mut idle = self.idle.lock();
            let index = idle.iter().position(|slot| slot.is_at(fetch));
            idle.remove(index.unwrap_or(0)).ok_or_else(closed)?
        };
        let client = Arc::clone(&slot.client);
        let mut loan = self.lend(slot, turn);
        (client.learn(&fetch.place.topic, fetch.place.partition)).await?;
        let fetch = fetch.clone();
        blocking(move || loan.slot().read(&fetch)).await
    }

    fn lend(self: &Arc<Self>, slot: Slot, turn: OwnedSemaphorePermit) -> Loan {
        Loan {
            pool: Arc::clone(self),
            slot: Some(slot),
            _turn: turn,
        }
    }
}

impl Slot {
    fn is_at(&self, fetch: &Fetch) -> bool {
        (self.assignment.as_ref()).is_some_and(|a| a.place == fetch.place && a.next == fetch.from)
    }

    fn rest(&mut self) {
        self.assignment = None;
        drain_reports(self.client.native());
    }

    fn read(&mut self, fetch: &Fetch) -> KafkaResult<Turn> {
        let is_fresh = !self.is_at(fetch);
        if is_fresh {
            self.rest();
        }
        let consumer = self.client.native();
        let mut assignment = match self.assignment.take() {
            Some(assignment) => assignment,
            None => Assignment::new(consumer, &fetch.place, fetch.from)?,
        };
        let (mut chunk, stop) = assignment.read(fetch.until, fetch.enough_bytes, PATIENCE);
        if matches!(stop, Stop::End) {
            assignment.pass_markers(&consumer.position()?);
            chunk.next = assignment.next;
        }
        if matches!(stop, Stop::Enough | Stop::Drained) && chunk.next < fetch.until {
            self.assignment = Some(assignment);
        } else {
            drop(assignment);
        }
        match stop {
            _ if chunk.next > fetch.from => Ok(Turn::Moved(chunk)),
            Stop::End if is_fresh => Ok(Turn::Nothing),
            // That end was prefetched, and the partition may have grown since.
            Stop::End => self.read(fetch),
            Stop::Failed(error) => {
                self.client.forget(&fetch.place.topic);
                Err(error)
            }
            _ => Err(KafkaError::MessageConsumption(Code::OperationTimedOut)),
        }
    }
}

fn explain(error: KafkaError, fetch: &Fetch) -> LogError {
    match error.rdkafka_error_code() {
        Some(code @ (Code::BadMessage | Code::BadCompression | Code::InvalidMessage)) => {
            let (Place { topic, partition }, from) = (&fetch.place, fetch.from);
            LogError::Damaged(format!(
                "offset {from} in partition {partition} of {topic}: {code}"
            ))
        }
        _ => error.into(),
    }
}

/// Gives the consumer back however the turn ends.
struct Loan {
    pool: Arc<CatchUp>,
    slot: Option<Slot>,
    _turn: OwnedSemaphorePermit,
}

impl Loan {
    fn slot(&mut self) -> &mut Slot {
        self.slot.as_mut().expect("it is taken only on drop")
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(mut slot) = self.slot.take()
            && !self.pool.turns.is_closed()
        {
            slot.idle_since = Instant::now();
            self.pool.idle.lock().push_back(slot);
        }
    }
}
