//! Queues this node's changes to one subscription in memory. Waiting for its row lock instead would
//! take a connection each, and leave none for the node's lease or for other subscriptions.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::timeout,
};
use uuid::Uuid;

use super::StoreError;

const PATIENCE: Duration = Duration::from_secs(30);

pub type Turn = OwnedMutexGuard<()>;

#[derive(Clone, Default)]
pub struct Turns(Arc<parking_lot::Mutex<HashMap<Uuid, Weak<Mutex<()>>>>>);

impl Turns {
    pub async fn take(&self, subscription: Uuid) -> Result<Turn, StoreError> {
        let turn = timeout(PATIENCE, self.queue(subscription).lock_owned()).await;
        turn.map_err(|_| StoreError::TimedOut(PATIENCE))
    }

    fn queue(&self, subscription: Uuid) -> Arc<Mutex<()>> {
        let mut queues = self.0.lock();
        if let Some(queue) = queues.get(&subscription).and_then(Weak::upgrade) {
            return queue;
        }
        queues.retain(|_, queue| queue.strong_count() > 0);
        let queue = Arc::default();
        queues.insert(subscription, Arc::downgrade(&queue));
        queue
    }
}
