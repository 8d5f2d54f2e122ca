//! Commits and heartbeats. Any node takes them, and tells the one that holds the stream.

use std::sync::Arc;

use rioni_model::{
    id::StreamId,
    subscription::{Subscription, SubscriptionCursor, TypedCursor},
};
use rioni_runtime::workers::Workers;
use rioni_store::{Commit, CommitVerdict, Priority, Signal, Store, StoreError};
use tokio::sync::{mpsc, oneshot};

use super::{CommitError, Cursors, Mailboxes, Result, SubscriptionError, cursors::CursorCheck};

const MAX_QUEUED: usize = 4096;
const MAX_IN_TRANSACTION: usize = 128;
/// With the longest names this stays below the 8000 bytes of a Postgres notification.
const CURSORS_PER_SIGNAL: usize = 16;
const UNCERTAIN: SubscriptionError = SubscriptionError::Unavailable(
    "The store failed, and the commit may or may not have been applied",
);

/// The reply is dropped if the store failed, and `None` if the commit met a lock.
type Queued = (Commit, oneshot::Sender<Option<CommitVerdict>>);

pub struct Committer {
    store: Store,
    cursors: Arc<Cursors>,
    mailboxes: Mailboxes,
    unwritten: mpsc::Sender<Queued>,
    /// Applied, for streams on other nodes.
    unsignalled: mpsc::Sender<Commit>,
}

impl Committer {
    pub(super) fn start(
        store: Store,
        cursors: Arc<Cursors>,
        mailboxes: Mailboxes,
        workers: &mut Workers,
    ) -> Arc<Self> {
        let (unwritten, to_write) = mpsc::channel(MAX_QUEUED);
        let (unsignalled, to_signal) = mpsc::channel(MAX_QUEUED);
        let signal = signal_commits(store.clone(), to_signal);
        workers.spawn("signal commits", Priority::Commit.scope(signal));
        let committer = Arc::new(Self {
            store,
            cursors,
            mailboxes,
            unwritten,
            unsignalled,
        });
        let write = committer.clone().write_commits(to_write);
        workers.spawn("write commits", Priority::Commit.scope(write));
        committer
    }

    /// Durable once it returns. Says for each cursor whether it moved the position.
    pub async fn commit(
        &self,
        subscription: &Subscription,
        stream: StreamId,
        sent: &[SubscriptionCursor],
    ) -> Result<Vec<bool>, CommitError> {
        // Some clients commit every line, and a waiting stream's keep-alive names another's partition.
        let own = sent.iter().filter(|sent| !sent.is_stand_in());
        let cursors = Vec::from_iter(own.map(|sent| sent.cursor.clone()));
        let mut moved = match cursors.is_empty() {
            true => Vec::new(),
            false => self.commit_own(subscription, stream, &cursors).await?,
        }
        .into_iter();
        let has_moved =
            |sent: &SubscriptionCursor| !sent.is_stand_in() && moved.next() == Some(true);
        Ok(sent.iter().map(has_moved).collect())
    }

    async fn commit_own(
        &self,
        subscription: &Subscription,
        stream: StreamId,
        cursors: &[TypedCursor],
    ) -> Result<Vec<bool>, CommitError> {
        let located = self
            .cursors
            .locate(subscription, cursors, CursorCheck::Committable);
        let commit = Commit {
            subscription: subscription.id,
            stream,
            cursors: Priority::Commit.scope(located).await?,
        };
        let (reply, verdict) = oneshot::channel();
        let queued = self.unwritten.try_send((commit.clone(), reply));
        queued.map_err(|_| SubscriptionError::Unavailable("Too many commits are waiting"))?;
        let verdict = match verdict.await.map_err(|_| UNCERTAIN)? {
            Some(verdict) => verdict,
            None => Box::pin(self.commit_alone(commit)).await?,
        };
        match verdict {
            CommitVerdict::Applied(moved) => Ok(moved),
            CommitVerdict::NoStream(ending) => Err(CommitError::NoSuchStream { stream, ending }),
            CommitVerdict::NotOwned(key) => Err(CommitError::NotOwned { stream, key }),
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
        if matches!(verdict, CommitVerdict::Applied(_)) {
            self.announce(commit);
        }
    }

    /// Tells the stream of a commit that is stored.
    pub(super) fn announce(&self, commit: Commit) {
        if !self.mailboxes.deliver(&commit) {
            // If there is no room, the other node's poll finds the commit.
            let _ = self.unsignalled.try_send(commit);
        }
    }

    /// Restarts the stream's commit clock, and moves no cursor.
    pub async fn heartbeat(
        &self,
        subscription: &Subscription,
        stream: StreamId,
    ) -> Result<(), CommitError> {
        let beat = async {
            let open = self.store.heartbeat(subscription.id, stream).await?;
            open.map_err(|ending| CommitError::NoSuchStream { stream, ending })?;
            if !self.mailboxes.mark_stream_stale(stream) {
                self.store.signal(Signal::Heartbeat(stream)).await;
            }
            Ok(())
        };
        Priority::Commit.scope(beat).await
    }

    async fn write_commits(self: Arc<Self>, mut queue: mpsc::Receiver<Queued>) {
        let mut batch = Vec::new();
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
}

async fn signal_commits(store: Store, mut queue: mpsc::Receiver<Commit>) {
    let mut batch = Vec::new();
    while queue.recv_many(&mut batch, MAX_IN_TRANSACTION).await > 0 {
        let mut singles = Vec::new();
        for commit in batch.drain(..) {
            singles.extend(commit.cursors.into_iter().map(|cursor| Commit {
                subscription: commit.subscription,
                stream: commit.stream,
                cursors: vec![cursor],
            }));
        }
        for commits in singles.chunks(CURSORS_PER_SIGNAL) {
            store.signal(Signal::Commits(commits.to_vec())).await;
        }
    }
}
