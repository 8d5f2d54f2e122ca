//! Commits and heartbeats. Any node takes them, and tells the one that holds the stream.

use tokio::sync::{Mutex, mpsc, oneshot};
use uuid::Uuid;

use super::{Result, SubscriptionError, Subscriptions, cursors::Check};
use crate::{
    model::subscription::{Subscription, TypedCursor},
    store::{Commit, CommitVerdict, Signal},
};

const MAX_QUEUED: usize = 4096;
const MAX_IN_TRANSACTION: usize = 128;
/// With the longest names this stays below the 8000 bytes of a Postgres notification.
const CURSORS_PER_SIGNAL: usize = 16;

/// The reply is `None` if the store failed.
type Queued = (Commit, oneshot::Sender<Option<CommitVerdict>>);

pub struct CommitQueue {
    sender: mpsc::Sender<Queued>,
    receiver: Mutex<mpsc::Receiver<Queued>>,
}

impl CommitQueue {
    pub fn new() -> Self {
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
        let cursors = self
            .locate(subscription, cursors, Check::Committable)
            .await?;
        let (reply, verdict) = oneshot::channel();
        let queued = self.commits.sender.try_send((
            Commit {
                subscription: subscription.id,
                stream,
                cursors,
            },
            reply,
        ));
        queued.map_err(|_| SubscriptionError::Unavailable("Too many commits are waiting"))?;
        match verdict.await.ok().flatten() {
            Some(CommitVerdict::Applied(moved)) => Ok(moved),
            Some(CommitVerdict::NoStream(ending)) => {
                Err(SubscriptionError::NoSuchStream { stream, ending })
            }
            Some(CommitVerdict::NotOwned(key)) => Err(SubscriptionError::NotOwned { stream, key }),
            None => Err(SubscriptionError::Unavailable(
                "The store failed, and the commit may or may not have been applied",
            )),
        }
    }

    /// Restarts the stream's commit clock, and moves no cursor.
    pub async fn heartbeat(&self, subscription: &Subscription, stream: Uuid) -> Result<()> {
        let openness = self.store.heartbeat(subscription.id, stream).await?;
        openness.map_err(|ending| SubscriptionError::NoSuchStream { stream, ending })?;
        if !self.hub.mark_stream_stale(stream) {
            self.store.signal(Signal::Heartbeat(stream)).await;
        }
        Ok(())
    }

    pub(super) async fn write_commits(&self) {
        let (remote, to_signal) = mpsc::channel(MAX_QUEUED);
        let write = async {
            let (mut queue, mut batch) = (self.commits.receiver.lock().await, Vec::new());
            while queue.recv_many(&mut batch, MAX_IN_TRANSACTION).await > 0 {
                let (commits, replies): (Vec<_>, Vec<oneshot::Sender<_>>) = batch.drain(..).unzip();
                let verdicts = self
                    .store
                    .commit(&commits)
                    .await
                    .inspect_err(|error| tracing::error!(%error, "commits failed"));
                let mut verdicts = verdicts.into_iter().flatten();
                for (commit, reply) in commits.into_iter().zip(replies) {
                    let verdict = verdicts.next();
                    if matches!(verdict, Some(CommitVerdict::Applied(_)))
                        && !self.hub.deliver(&commit)
                    {
                        // If there is no room, the other node's poll finds the commit.
                        let _ = remote.try_send(commit);
                    }
                    let _ = reply.send(verdict);
                }
            }
        };
        tokio::join!(write, self.signal_commits(to_signal));
    }

    async fn signal_commits(&self, mut queue: mpsc::Receiver<Commit>) {
        let mut batch = Vec::new();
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
