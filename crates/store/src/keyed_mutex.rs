//! Queues this node's changes to one subscription in memory. Waiting for its row lock instead would
//! take a connection each, and leave none for the node's lease or for other subscriptions.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use rioni_model::id::SubscriptionId;
use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::timeout,
};

use super::{Priority, Result, StoreError};

pub type KeyedGuard = OwnedMutexGuard<()>;

#[derive(Clone, Default)]
pub struct KeyedMutex(Arc<parking_lot::Mutex<HashMap<SubscriptionId, Weak<Mutex<()>>>>>);

impl KeyedMutex {
    pub async fn lock_within(
        &self,
        subscription: SubscriptionId,
        most: Duration,
    ) -> Result<KeyedGuard> {
        // The webhook's other task may hold this lock while it waits, without limit, for a connection.
        if Priority::current() == Priority::Webhook {
            return Ok(self.queue(subscription).lock_owned().await);
        }
        let guard = timeout(most, self.queue(subscription).lock_owned()).await;
        guard.map_err(|_| StoreError::Locked(subscription))
    }

    fn queue(&self, subscription: SubscriptionId) -> Arc<Mutex<()>> {
        let mut queues = self.0.lock();
        if let Some(queue) = queues.get(&subscription).and_then(Weak::upgrade) {
            return queue;
        }
        // Only when the map would grow, or each lock would cost a look at all the others.
        if queues.len() == queues.capacity() {
            queues.retain(|_, queue| queue.strong_count() > 0);
            let living = queues.len();
            queues.reserve(living);
        }
        let queue = Arc::default();
        queues.insert(subscription, Arc::downgrade(&queue));
        queue
    }
}
