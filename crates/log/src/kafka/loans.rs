//! Lends the catch-up consumers out, a partition at a time and in order of asking. A reader that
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
    client::{Client, Consumer, blocking, drain_reports},
};
use crate::{
    LogError,
    readers::{Place, closed},
};

/// How long a consumer keeps what it has prefetched for a reader.
const IDLE_TIME: Duration = Duration::from_secs(2);
/// Each holds a few megabytes. Past this, readers get their partition assigned anew for each turn.
const KEPT_PER_CONSUMER: usize = 4;

pub struct Lender {
    clients: Vec<Arc<Client<Consumer>>>,
    /// One for each consumer.
    turns: Arc<Semaphore>,
    state: Mutex<State>,
}

struct State {
    /// What each consumer has on loan or kept: it can hold a partition only once.
    held: Vec<HashSet<Place>>,
    kept: Vec<Kept>,
}

struct Kept {
    consumer: usize,
    assignment: Assignment,
    since: Instant,
}

/// One partition on one consumer. It is given back however the turn ends.
pub struct Loan {
    lender: Arc<Lender>,
    consumer: usize,
    place: Place,
    /// Perhaps at another offset. What is left here is kept for the next turn.
    pub assignment: Option<Assignment>,
    _turn: OwnedSemaphorePermit,
}

impl Lender {
    pub fn new(clients: Vec<Arc<Client<Consumer>>>) -> Arc<Self> {
        Arc::new(Self {
            turns: Arc::new(Semaphore::new(clients.len())),
            state: Mutex::new(State {
                held: vec![HashSet::new(); clients.len()],
                kept: Vec::new(),
            }),
            clients,
        })
    }

    pub async fn lend(self: &Arc<Self>, place: &Place, from: i64) -> Result<Loan, LogError> {
        let turn = Arc::clone(&self.turns).acquire_owned().await;
        let turn = turn.map_err(|_| closed())?;
        let State { held, kept } = &mut *self.state.lock();
        let is_here = |kept: &Kept| kept.assignment.place == *place;
        let resumed = (kept.iter()).position(|kept| is_here(kept) && kept.assignment.next == from);
        let free = (0..held.len())
            .filter(|&consumer| !held[consumer].contains(place))
            .min_by_key(|&consumer| held[consumer].len());
        if let (None, Some(consumer)) = (resumed, free) {
            held[consumer].insert(place.clone());
            return Ok(Loan {
                lender: Arc::clone(self),
                consumer,
                place: place.clone(),
                assignment: None,
                _turn: turn,
            });
        }
        // The other turns are fewer than the consumers, so one of them only keeps this partition.
        let index = resumed.or_else(|| kept.iter().position(is_here));
        Ok(self.lend_kept(kept.remove(index.ok_or_else(closed)?), turn))
    }

    /// Frees what has been kept for readers that did not come back.
    pub async fn tidy(self: &Arc<Self>) {
        let is_stale = |kept: &mut Kept| kept.since.elapsed() >= IDLE_TIME;
        while self.state.lock().kept.iter_mut().any(is_stale)
            && let Ok(turn) = Arc::clone(&self.turns).acquire_owned().await
        {
            let Some(kept) = self.state.lock().kept.extract_if(.., is_stale).next() else {
                break;
            };
            let mut loan = self.lend_kept(kept, turn);
            let _ = blocking(move || drop((loan.assignment.take(), loan))).await;
        }
        for client in &self.clients {
            let _ = client.call(drain_reports).await;
        }
    }

    /// Releasing a partition blocks, so that is left to another thread.
    pub fn close(&self) {
        self.turns.close();
        let kept = std::mem::take(&mut self.state.lock().kept);
        let _ = std::thread::Builder::new().spawn(move || drop(kept));
    }

    fn lend_kept(self: &Arc<Self>, kept: Kept, turn: OwnedSemaphorePermit) -> Loan {
        Loan {
            lender: Arc::clone(self),
            consumer: kept.consumer,
            place: kept.assignment.place.clone(),
            assignment: Some(kept.assignment),
            _turn: turn,
        }
    }
}

impl Loan {
    pub fn client(&self) -> Arc<Client<Consumer>> {
        Arc::clone(&self.lender.clients[self.consumer])
    }

    pub fn may_keep(&self) -> bool {
        self.lender.state.lock().kept.len() < KEPT_PER_CONSUMER * self.lender.clients.len()
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let mut state = self.lender.state.lock();
        let is_open = !self.lender.turns.is_closed();
        match self.assignment.take_if(|_| is_open) {
            Some(assignment) => state.kept.push(Kept {
                consumer: self.consumer,
                assignment,
                since: Instant::now(),
            }),
            None => _ = state.held[self.consumer].remove(&self.place),
        }
    }
}
