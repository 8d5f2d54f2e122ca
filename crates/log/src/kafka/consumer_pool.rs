//! The pool of catch-up consumers. Each fetch gets one, in the order of asking. A reader that
//! comes back soon finds its partition still assigned, with the next records fetched meanwhile.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{
    assignment::Assignment,
    client::{Client, Consumer, blocking, drain_reports, drop_off_thread},
};
use crate::{
    Result,
    readers::{TopicPartition, closed},
};

/// How long a consumer keeps what it has prefetched for a reader.
const IDLE_TIME: Duration = Duration::from_secs(2);
/// Each holds a few megabytes. Past this, readers get their partition assigned anew for each fetch.
const KEPT_PER_CONSUMER: usize = 4;

pub struct ConsumerPool {
    clients: Vec<Arc<Client<Consumer>>>,
    /// One for each consumer.
    permits: Arc<Semaphore>,
    state: Mutex<State>,
}

struct State {
    /// The partitions of each consumer, in use or idle. It can hold a partition only once.
    held: Vec<HashSet<TopicPartition>>,
    kept: Vec<IdleAssignment>,
}

struct IdleAssignment {
    consumer: usize,
    assignment: Assignment,
    since: Instant,
}

/// One partition on one consumer. It goes back to the pool when it is dropped.
pub struct PooledConsumer {
    pool: Arc<ConsumerPool>,
    consumer: usize,
    place: TopicPartition,
    /// Perhaps at another offset. What is left here is kept for the next fetch.
    pub assignment: Option<Assignment>,
    _permit: OwnedSemaphorePermit,
}

impl ConsumerPool {
    pub fn new(clients: Vec<Arc<Client<Consumer>>>) -> Arc<Self> {
        Arc::new(Self {
            permits: Arc::new(Semaphore::new(clients.len())),
            state: Mutex::new(State {
                held: vec![HashSet::new(); clients.len()],
                kept: Vec::new(),
            }),
            clients,
        })
    }

    pub async fn acquire(
        self: &Arc<Self>,
        place: &TopicPartition,
        from: i64,
    ) -> Result<PooledConsumer> {
        let permit = Arc::clone(&self.permits).acquire_owned().await;
        let permit = permit.map_err(|_| closed())?;
        let State { held, kept } = &mut *self.state.lock();
        let is_here = |kept: &IdleAssignment| kept.assignment.place == *place;
        let resumed = (kept.iter()).position(|kept| is_here(kept) && kept.assignment.next == from);
        let free = (0..held.len())
            .filter(|&consumer| !held[consumer].contains(place))
            .min_by_key(|&consumer| held[consumer].len());
        if let (None, Some(consumer)) = (resumed, free) {
            held[consumer].insert(place.clone());
            return Ok(PooledConsumer {
                pool: Arc::clone(self),
                consumer,
                place: place.clone(),
                assignment: None,
                _permit: permit,
            });
        }
        // Fewer fetches run than there are consumers, so one of them holds this partition idle.
        let index = resumed.or_else(|| kept.iter().position(is_here));
        Ok(self.acquire_idle(kept.remove(index.ok_or_else(closed)?), permit))
    }

    /// Frees what has been kept for readers that did not come back.
    pub async fn tidy(self: &Arc<Self>) {
        let is_stale = |kept: &mut IdleAssignment| kept.since.elapsed() >= IDLE_TIME;
        while self.state.lock().kept.iter_mut().any(is_stale)
            && let Ok(permit) = Arc::clone(&self.permits).acquire_owned().await
        {
            let Some(kept) = self.state.lock().kept.extract_if(.., is_stale).next() else {
                break;
            };
            let mut pooled = self.acquire_idle(kept, permit);
            let _ = blocking(move || drop((pooled.assignment.take(), pooled))).await;
        }
        for client in &self.clients {
            let _ = client.call(drain_reports).await;
        }
    }

    pub fn close(&self) {
        self.permits.close();
        let kept = std::mem::take(&mut self.state.lock().kept);
        drop_off_thread(kept);
    }

    fn acquire_idle(
        self: &Arc<Self>,
        kept: IdleAssignment,
        permit: OwnedSemaphorePermit,
    ) -> PooledConsumer {
        PooledConsumer {
            pool: Arc::clone(self),
            consumer: kept.consumer,
            place: kept.assignment.place.clone(),
            assignment: Some(kept.assignment),
            _permit: permit,
        }
    }
}

impl PooledConsumer {
    pub fn client(&self) -> Arc<Client<Consumer>> {
        Arc::clone(&self.pool.clients[self.consumer])
    }

    pub fn may_keep(&self) -> bool {
        self.pool.state.lock().kept.len() < KEPT_PER_CONSUMER * self.pool.clients.len()
    }
}

impl Drop for PooledConsumer {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock();
        let is_open = !self.pool.permits.is_closed();
        match self.assignment.take_if(|_| is_open) {
            Some(assignment) => state.kept.push(IdleAssignment {
                consumer: self.consumer,
                assignment,
                since: Instant::now(),
            }),
            None => _ = state.held[self.consumer].remove(&self.place),
        }
    }
}
