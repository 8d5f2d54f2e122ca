//! Commits and heartbeats. Any node takes them, and tells the one that holds the stream.

use rioni_model::subscription::{Subscription, TypedCursor};
use rioni_store::{Commit, CommitVerdict, Priority, Signal, StoreError};
use tokio::sync::{Mutex, mpsc, oneshot};
use uuid::Uuid;

use super::{Result, SubscriptionError, Subscriptions, cursors::Check};

const MAX_QUEUED: usize = 4096;
const MAX_IN_TRANSACTION: usize = 128;
/// With the longest names this stays below the 8000 bytes of a Postgres notification.
const CURSORS_PER_SIGNAL: usize = 16;
const UNCERTAIN: SubscriptionError = SubscriptionError::Unavailable(
    "The store failed, and the commit may or may not have been applied",
);

/// The reply is dropped if the store failed, and `None` if the commit met a lock.
type Queued = (Commit, oneshot::Sender<Option<CommitVerdict>>);

pub struct CommitQueue {
    unwritten: Channel<Queued>,
    /// Applied, for streams on other nodes.
    unsignalled: Channel<Commit>,
}

struct Channel<T> {
    sender: mpsc::Sender<T>,
    receiver: Mutex<mpsc::Receiver<T>>,
}

impl CommitQueue {
    pub fn new() -> Self {
        Self {
            unwritten: Channel::new(),
            unsignalled: Channel::new(),
        }
    }
}

impl<T> Channel<T> {
    fn new() -> Self {
        let (sender, receiver) = mpsc::channel(MAX_QUEUED);
        Self {
            sender,
            receiver: receiver.into(),
        }
    }
}

impl Subscriptions {
    /// Durable once it returns. Says for each cursor whether it moved the position.
    pub async fn commit(
        &self,
        subscription: &Subscription,
        stream: Uuid,
        cursors: &[TypedCursor],
    ) -> Result<Vec<bool>> {
        let located = self.locate(subscription, cursors, Check::Committable);
        let commit = Commit {
            subscription: subscription.id,
            stream,
            cursors: Priority::Commit.scope(located).await?,
        };
        let (reply, verdict) = oneshot::channel();
        let queued = self
            .commits
            .unwritten
            .sender
            .try_send((commit.clone(), reply));
        queued.map_err(|_| SubscriptionError::Unavailable("Too many commits are waiting"))?;
        let verdict = match verdict.await.map_err(|_| UNCERTAIN)? {
            Some(verdict) => verdict,
            None => Box::pin(self.commit_alone(commit)).await?,
        };
        match verdict {
            CommitVerdict::Applied(moved) => Ok(moved),
            CommitVerdict::NoStream(ending) => {
                Err(SubscriptionError::NoSuchStream { stream, ending })
            }
            CommitVerdict::NotOwned(key) => Err(SubscriptionError::NotOwned { stream, key }),
        }
    }

    async fn commit_alone(&self, commit: Commit) -> Result<CommitVerdict> {
        match self.store.commit_when_free(&commit).await {
            Ok(verdict) => {
                self.tell_stream(commit, &verdict);
                Ok(verdict)
            }
            Err(locked @ StoreError::Locked(_)) => Err(locked.into()),
            Err(error) => {
                tracing::error!(%error, "a commit failed");
                Err(UNCERTAIN)
            }
        }
    }

    fn tell_stream(&self, commit: Commit, verdict: &CommitVerdict) {
        if matches!(verdict, CommitVerdict::Applied(_)) && !self.hub.deliver(&commit) {
            // If there is no room, the other node's poll finds the commit.
            let _ = self.commits.unsignalled.sender.try_send(commit);
        }
    }

    /// Restarts the stream's commit clock, and moves no cursor.
    pub async fn heartbeat(&self, subscription: &Subscription, stream: Uuid) -> Result<()> {
        let beat = async {
            let openness = self.store.heartbeat(subscription.id, stream).await?;
            openness.map_err(|ending| SubscriptionError::NoSuchStream { stream, ending })?;
            if !self.hub.mark_stream_stale(stream) {
                self.store.signal(Signal::Heartbeat(stream)).await;
            }
            Ok(())
        };
        Priority::Commit.scope(beat).await
    }

    /// Give it a task of its own. It ends when the future is dropped.
    pub async fn run_commits(&self) {
        let both = async { tokio::join!(self.write_commits(), self.signal_commits()) };
        Priority::Commit.scope(both).await;
    }

    async fn write_commits(&self) {
        let (mut queue, mut batch) = (self.commits.unwritten.receiver.lock().await, Vec::new());
        while queue.recv_many(&mut batch, MAX_IN_TRANSACTION).await > 0 {
            let (commits, replies): (Vec<_>, Vec<oneshot::Sender<_>>) = batch.drain(..).unzip();
            let verdicts = self
                .store
                .commit(&commits)
                .await
                .inspect_err(|error| tracing::error!(%error, "commits failed"))
                .unwrap_or_default();
            for ((commit, reply), verdict) in commits.into_iter().zip(replies).zip(verdicts) {
                if let Some(verdict) = &verdict {
                    self.tell_stream(commit, verdict);
                }
                let _ = reply.send(verdict);
            }
        }
    }

    async fn signal_commits(&self) {
        let (mut queue, mut batch) = (self.commits.unsignalled.receiver.lock().await, Vec::new());
        while queue.recv_many(&mut batch, MAX_IN_TRANSACTION).await > 0 {
            let single = |commit: &Commit, cursor: &(_, _)| Commit {
                cursors: vec![Clone::clone(cursor)],
                ..*commit
            };
            let singles: Vec<_> = batch
                .iter()
                .flat_map(|commit| {
                    commit
                        .cursors
                        .iter()
                        .map(move |cursor| single(commit, cursor))
                })
                .collect();
            batch.clear();
            for commits in singles.chunks(CURSORS_PER_SIGNAL) {
                self.store.signal(Signal::Commits(commits.to_vec())).await;
            }
        }
    }
}
