//! Shares a pool's connections out, so that urgent work never queues behind bulk work.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::futures::TaskLocalFuture,
    time::timeout,
};

use super::{Result, StoreError};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(30);
const LIMITS: usize = Priority::Lease as usize;

/// What a query is for, from the least urgent to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Webhook,
    /// Also the announcements of dead letters.
    Queue,
    /// The default.
    Request,
    /// Work at this priority or above must never wait for a subscription's locks.
    Commit,
    /// Also the readiness check.
    Lease,
}

tokio::task_local! {
    static PRIORITY: Priority;
}

impl Priority {
    /// Gives this priority to the queries of `work`, but not to those of the tasks that it spawns.
    pub fn scope<F: Future>(self, work: F) -> TaskLocalFuture<Self, F> {
        PRIORITY.scope(self, work)
    }

    pub fn current() -> Self {
        PRIORITY.try_get().unwrap_or(Self::Request)
    }
}

/// For each priority, a limit on the connections that it and all lower ones hold together.
///
/// A query passes its own limit and then each higher one, in fair queues. So bulk work waits at
/// its own limit, which nothing more urgent has to pass, and yet no priority starves. Even on a
/// single connection, at most one less urgent transaction comes first.
pub struct ConnectionLimits([Arc<Semaphore>; LIMITS]);

/// The right to one connection.
pub struct ConnectionPermit {
    _permits: [Option<OwnedSemaphorePermit>; LIMITS],
}

impl ConnectionLimits {
    pub fn of(connections: u32) -> Self {
        Self(limits(connections).map(|limit| Arc::new(Semaphore::new(limit as usize))))
    }

    pub async fn take(&self) -> Result<ConnectionPermit> {
        let priority = Priority::current();
        let mut permits = [const { None }; LIMITS];
        let mut steps = self.0.iter().zip(&mut permits).skip(priority as usize);
        // Webhook work waits without a timeout: no client is waiting, and starting again costs more.
        if priority == Priority::Webhook
            && let Some((limit, permit)) = steps.next()
        {
            *permit = limit.clone().acquire_owned().await.ok();
        }
        let most = match priority {
            Priority::Webhook | Priority::Queue => DELIVERY_TIMEOUT,
            Priority::Request | Priority::Commit | Priority::Lease => REQUEST_TIMEOUT,
        };
        let pass = async {
            for (limit, permit) in steps {
                *permit = limit.clone().acquire_owned().await.ok();
            }
        };
        (timeout(most, pass).await).map_err(|_| StoreError::TimedOut(most))?;
        Ok(ConnectionPermit { _permits: permits })
    }
}

/// Each priority leaves an eighth to the next. In a small pool, leases share with commits.
fn limits(connections: u32) -> [u32; LIMITS] {
    let below = |limit: u32| (limit - limit.div_ceil(8)).max(1);
    let commit = connections - u32::from(connections >= 4);
    let request = below(commit);
    let queue = below(request);
    [below(queue), queue, request, commit]
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, future::join_all};

    use super::*;

    #[test]
    fn every_pool_of_two_or_more_keeps_a_connection_for_commits_and_leases() {
        for (connections, expected) in [
            (1, [1, 1, 1, 1]),
            (2, [1, 1, 1, 2]),
            (3, [1, 1, 2, 3]),
            (4, [1, 1, 2, 3]),
            (9, [5, 6, 7, 8]),
            (999, [667, 763, 873, 998]),
        ] {
            assert_eq!(limits(connections), expected, "of {connections}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn on_one_connection_urgent_work_passes_a_crowd() {
        let limits = ConnectionLimits::of(1);
        let order = parking_lot::Mutex::new(Vec::new());
        let work = |priority: Priority| {
            let (limits, order) = (&limits, &order);
            priority.scope(async move {
                let _permit = limits.take().await.unwrap();
                order.lock().push(priority);
                tokio::time::sleep(Duration::from_millis(10)).await;
            })
        };
        let crowd = join_all([Priority::Webhook; 20].map(work));
        tokio::join!(biased; crowd, work(Priority::Commit));

        let order = order.into_inner();
        assert_eq!(order.len(), 21);
        assert_eq!(order[..2], [Priority::Webhook, Priority::Commit]);
    }

    #[tokio::test]
    async fn deliveries_cannot_take_what_is_kept_for_others() {
        let limits = ConnectionLimits::of(9);
        let mut held = Vec::new();
        for (priority, expected) in [
            (Priority::Webhook, 5),
            (Priority::Queue, 6),
            (Priority::Request, 7),
            (Priority::Commit, 8),
        ] {
            while let Some(permit) = priority.scope(limits.take()).now_or_never() {
                held.push(permit.unwrap());
            }
            assert_eq!(held.len(), expected, "with {priority:?}");
        }
    }
}
