//! Bounds the bytes of events that a node holds on their way from the store to a client or an endpoint.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rioni_model::id::SubscriptionId;
use tokio::{sync::Notify, time::timeout};

use super::{Result, SubscriptionError};

const TOTAL_BYTES: usize = 64 << 20;
/// A subscription always gets this much, so that those with small events never wait for the others.
const ASSURED_BYTES: usize = 16 << 10;
/// Reservations are capped at this, so that an event of any size fits.
const MAX_RESERVATION_BYTES: usize = TOTAL_BYTES / 4;
const WAIT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub struct EventBudget(Arc<Shared>);

#[derive(Default)]
struct Shared {
    used: Mutex<Used>,
    freed: Notify,
}

#[derive(Default)]
struct Used {
    total: usize,
    by_subscription: HashMap<SubscriptionId, usize>,
}

/// A part of the budget, given back on drop.
pub struct Reservation {
    budget: EventBudget,
    subscription: SubscriptionId,
    bytes: usize,
}

impl EventBudget {
    /// A subscription holds no more than it leaves free, so clients that do not read cannot take it all.
    pub fn try_take(&self, subscription: SubscriptionId, bytes: usize) -> Option<Reservation> {
        let bytes = bytes.min(MAX_RESERVATION_BYTES);
        let mut used = self.0.used.lock();
        let own = used.by_subscription.get(&subscription).unwrap_or(&0) + bytes;
        let left = TOTAL_BYTES.saturating_sub(used.total + bytes);
        if own > left.max(ASSURED_BYTES) {
            return None;
        }
        used.total += bytes;
        used.by_subscription.insert(subscription, own);
        Some(Reservation {
            budget: self.clone(),
            subscription,
            bytes,
        })
    }

    pub async fn take(&self, subscription: SubscriptionId, bytes: usize) -> Reservation {
        loop {
            let freed = self.0.freed.notified();
            if let Some(reservation) = self.try_take(subscription, bytes) {
                return reservation;
            }
            freed.await;
        }
    }

    /// For a request that can still be refused.
    pub async fn take_soon(
        &self,
        subscription: SubscriptionId,
        bytes: usize,
    ) -> Result<Reservation> {
        let reservation = timeout(WAIT_TIMEOUT, self.take(subscription, bytes)).await;
        reservation.map_err(|_| {
            SubscriptionError::Unavailable("This node holds too many replies that are not yet read")
        })
    }
}

impl Reservation {
    pub fn covers(&self, bytes: usize) -> bool {
        self.bytes >= bytes.min(MAX_RESERVATION_BYTES)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut used = self.budget.0.used.lock();
        used.total -= self.bytes;
        let own = used.by_subscription.remove(&self.subscription);
        if let Some(rest @ 1..) = own.map(|own| own - self.bytes) {
            used.by_subscription.insert(self.subscription, rest);
        }
        drop(used);
        self.budget.0.freed.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_subscription_leaves_room_for_the_next() {
        let budget = EventBudget::default();
        let take_all = |bytes| {
            let id = SubscriptionId::random();
            Vec::from_iter(std::iter::from_fn(|| budget.try_take(id, bytes)))
        };
        let held = [1 << 20; 8].map(take_all);
        assert_eq!(held.each_ref().map(Vec::len), [32, 16, 8, 4, 2, 1, 0, 0]);
        assert_eq!(take_all(usize::MAX).len(), 0);
        assert!(!take_all(ASSURED_BYTES).is_empty());
        drop(held);
        assert_eq!(take_all(usize::MAX).len(), 2);
        assert!(budget.0.used.lock().by_subscription.is_empty());
    }
}
