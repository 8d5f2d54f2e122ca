//! Lets requests that wait for the same kind of work share one run of it.

use std::{
    collections::{HashMap, VecDeque},
    hash::Hash,
    panic::AssertUnwindSafe,
    sync::Arc,
    time::Duration,
};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::{
    sync::oneshot,
    time::{Instant, timeout},
};

/// How long a request waits for its group to begin.
pub const TIMEOUT: Duration = Duration::from_secs(5);
/// A request that has waited so long starts a further group, so that one which hangs holds up no others.
const STALLED_AFTER: Duration = Duration::from_millis(200);
const MAX_RUNNING: usize = 8;

#[derive(Clone, Copy)]
pub struct GroupLimits {
    /// How many groups of one key run side by side while all goes well.
    pub running: usize,
    pub members: usize,
    /// A request that is larger runs alone.
    pub bytes: usize,
}

/// A request that finds room begins at once, so grouping costs an idle node nothing.
pub struct Groups<Key, Request, Reply> {
    limits: GroupLimits,
    queues: Mutex<HashMap<Key, Queue<Request, Reply>>>,
}

struct Queue<Request, Reply> {
    waiting: VecDeque<Waiting<Request, Reply>>,
    running: usize,
    /// In all running groups.
    running_members: usize,
    /// The most requests that have lately waited or run at once.
    peak: usize,
}

impl<Request, Reply> Queue<Request, Reply> {
    /// A group begins beside another only with its share of the load, or groups would get ever smaller.
    fn has_room(&self, others: usize, limits: GroupLimits) -> bool {
        let has_its_share = self.waiting.len() * limits.running >= self.peak;
        others == 0 || (others < limits.running && has_its_share)
    }
}

struct Waiting<Request, Reply> {
    request: Request,
    bytes: usize,
    /// Closed when its caller has given up. Once it is sent on, the caller stays for the reply.
    begun: oneshot::Sender<oneshot::Receiver<Reply>>,
}

#[derive(Debug, PartialEq)]
pub enum GroupError {
    /// Nothing was done.
    NotBegun,
    /// The work ended without a reply, by a panic.
    Lost,
}

impl<Key, Request, Reply> Groups<Key, Request, Reply>
where
    Key: Clone + Eq + Hash + Send + Sync + 'static,
    Request: Send + 'static,
    Reply: Send + 'static,
{
    pub fn new(limits: GroupLimits) -> Arc<Self> {
        let queues = Mutex::default();
        Arc::new(Self { limits, queues })
    }

    /// `work` gives one reply for each request, in order. It may be run for any requests with this key.
    pub async fn join<Work>(
        self: &Arc<Self>,
        key: &Key,
        (request, bytes): (Request, usize),
        work: impl Fn(Vec<Request>) -> Work + Clone + Send + 'static,
    ) -> Result<Reply, GroupError>
    where
        Work: Future<Output = Vec<Reply>> + Send + 'static,
    {
        let (begun, mut beginning) = oneshot::channel();
        let waiting = Waiting {
            request,
            bytes,
            begun,
        };
        let deadline = Instant::now() + TIMEOUT;
        let mut must_serve = self.enter(key, waiting);
        let reply = loop {
            if must_serve {
                tokio::spawn(self.clone().serve(key.clone(), work.clone()));
            }
            match timeout(STALLED_AFTER, &mut beginning).await {
                Ok(reply) => break reply.ok(),
                Err(_) if Instant::now() < deadline => must_serve = self.reinforce(key),
                Err(_) => {
                    beginning.close();
                    self.drop_abandoned(key);
                    break beginning.try_recv().ok();
                }
            }
        };
        let reply = reply.ok_or(GroupError::NotBegun)?;
        reply.await.map_err(|_| GroupError::Lost)
    }

    /// Returns whether the caller must start a task that serves the queue.
    fn enter(&self, key: &Key, waiting: Waiting<Request, Reply>) -> bool {
        let mut queues = self.queues.lock();
        let queue = queues.entry(key.clone()).or_insert_with(|| Queue {
            waiting: VecDeque::new(),
            running: 0,
            running_members: 0,
            peak: 0,
        });
        queue.waiting.push_back(waiting);
        queue.peak = queue.peak.max(queue.waiting.len() + queue.running_members);
        let has_room = queue.has_room(queue.running, self.limits);
        queue.running += usize::from(has_room);
        has_room
    }

    /// Likewise, for a caller that has waited too long.
    fn reinforce(&self, key: &Key) -> bool {
        let mut queues = self.queues.lock();
        let queue = queues.get_mut(key).filter(|it| it.running < MAX_RUNNING);
        queue.map(|queue| queue.running += 1).is_some()
    }

    /// Their memory is no longer charged to anybody.
    fn drop_abandoned(&self, key: &Key) {
        if let Some(queue) = self.queues.lock().get_mut(key) {
            queue.waiting.retain(|waiting| !waiting.begun.is_closed());
        }
    }

    async fn serve<Work>(self: Arc<Self>, key: Key, work: impl Fn(Vec<Request>) -> Work)
    where
        Work: Future<Output = Vec<Reply>>,
    {
        // Requests that were woken together then join together.
        tokio::task::yield_now().await;
        let mut done = 0;
        while let Some((requests, repliers)) = self.next_group(&key, done) {
            done = requests.len();
            // A panic must not leave the queue without its task.
            let replies = AssertUnwindSafe(work(requests)).catch_unwind().await;
            for (replier, reply) in repliers.into_iter().zip(replies.unwrap_or_default()) {
                _ = replier.send(reply);
            }
        }
    }

    /// `done` is the size of the asking task's last group, if it had one. `None` ends that task.
    fn next_group(
        &self,
        key: &Key,
        done: usize,
    ) -> Option<(Vec<Request>, Vec<oneshot::Sender<Reply>>)> {
        let mut queues = self.queues.lock();
        let queue = queues.get_mut(key)?;
        let (mut requests, mut repliers) = (Vec::new(), Vec::new());
        let mut bytes = 0;
        queue.running_members -= done;
        let has_room = done == 0 || queue.has_room(queue.running - 1, self.limits);
        while has_room
            && requests.len() < self.limits.members
            && let Some(next) = (queue.waiting)
                .pop_front_if(|next| requests.is_empty() || bytes + next.bytes <= self.limits.bytes)
        {
            let (replier, reply) = oneshot::channel();
            if next.begun.send(reply).is_ok() {
                bytes += next.bytes;
                requests.push(next.request);
                repliers.push(replier);
            }
        }
        if !requests.is_empty() {
            queue.running_members += requests.len();
            queue.peak = queue.peak.saturating_sub(1);
            return Some((requests, repliers));
        }
        queue.running -= 1;
        if queue.running == 0 {
            queues.remove(key);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    const LIMITS: GroupLimits = GroupLimits {
        running: 1,
        members: 3,
        bytes: 10,
    };

    /// Each request is its size, and its reply is its whole group. A group with a 7 panics.
    async fn groups_of(sizes: &[usize], time: Duration) -> Vec<Result<Vec<usize>, GroupError>> {
        let groups = Groups::new(LIMITS);
        let work = move |group: Vec<usize>| async move {
            tokio::time::sleep(time).await;
            assert!(!group.contains(&7));
            vec![group.clone(); group.len()]
        };
        let replies = join_all(
            sizes
                .iter()
                .map(|&size| groups.join(&(), (size, size), work)),
        )
        .await;
        tokio::task::yield_now().await;
        assert!(groups.queues.lock().is_empty());
        replies
    }

    #[tokio::test(start_paused = true)]
    async fn groups_keep_the_order_and_their_limits() {
        let replies = groups_of(&[1, 2, 3, 4, 6, 1, 20], Duration::from_millis(1)).await;
        let mut groups = Vec::from_iter(replies.into_iter().map(Result::unwrap));
        groups.dedup();
        assert_eq!(groups, [&[1, 2, 3][..], &[4, 6], &[1], &[20]]);
    }

    #[tokio::test(start_paused = true)]
    async fn groups_that_hang_hold_up_others_only_at_the_limit_and_none_gives_up_once_begun() {
        let mut replies = groups_of(&[10; MAX_RUNNING + 1], 2 * TIMEOUT).await;
        assert_eq!(replies.pop(), Some(Err(GroupError::NotBegun)));
        assert!(replies.iter().all(|reply| *reply == Ok(vec![10])));
    }

    #[tokio::test(start_paused = true)]
    async fn a_panic_fails_only_its_own_group() {
        let replies = groups_of(&[7, 9], Duration::ZERO).await;
        assert_eq!(replies, [Err(GroupError::Lost), Ok(vec![9])]);
    }
}
