//! The node's loops that keep streams and the store in step.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use rioni_model::{
    id::{StreamId, SubscriptionId},
    subscription::ending::Ending,
};
use rioni_runtime::workers::{LogFailure, Workers};
use rioni_store::{Signal, StreamKey};
use tokio::{sync::watch, time::sleep};

use super::Sessions;
use crate::subscription::{Result, wakeups::WakeReason};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const CLEARED_AT_ONCE: usize = 4;
/// A subscription that is locked for longer is left for the next round.
const LOCK_TIMEOUT: Duration = Duration::from_millis(100);
const TIDY_INTERVAL: Duration = Duration::from_secs(60);
/// For this long, a refused commit can be told why its stream ended.
const REMEMBER_ENDINGS: Duration = Duration::from_secs(2 * 3600);

impl Sessions {
    pub(in crate::subscription) fn spawn_workers(self: &Arc<Self>, workers: &mut Workers) {
        // Freeing slots takes locks, which the poll must not wait for.
        let (abandoned, mut latest) = watch::channel(Vec::new());
        workers.spawn("poll streams", self.clone().poll_streams(abandoned));
        let sessions = self.clone();
        workers.spawn("free stream slots", async move {
            while latest.changed().await.is_ok() {
                let streams = latest.borrow_and_update().clone();
                sessions.free_slots(streams).await;
            }
        });
        workers.spawn("deliver signals", self.clone().deliver_signals());
        workers.spawn("forget ended streams", self.clone().forget_ended());
    }

    async fn deliver_signals(self: Arc<Self>) {
        let mut signals = self.store.signals();
        loop {
            match signals.recv().await {
                Ok(Signal::Subscription(id)) => self.mailboxes.mark_subscription_stale(id),
                Ok(Signal::Heartbeat(stream)) => _ = self.mailboxes.mark_stream_stale(stream),
                Ok(Signal::Commits(commits)) => commits
                    .iter()
                    .for_each(|commit| _ = self.mailboxes.deliver(commit)),
                Ok(Signal::Windows { work, room }) => {
                    work.into_iter()
                        .for_each(|id| self.wakeups.wake_here(id, WakeReason::Work));
                    room.into_iter()
                        .for_each(|id| self.wakeups.wake_here(id, WakeReason::Room));
                }
                // The poll makes up for signals that were missed.
                Ok(Signal::Registry) | Err(_) => {}
            }
        }
    }

    /// One poll for the whole node. It finds every change, and signals only make that sooner.
    async fn poll_streams(self: Arc<Self>, abandoned: watch::Sender<Vec<StreamKey>>) {
        loop {
            sleep(POLL_INTERVAL).await;
            match self.poll_once().await.or_log("poll streams") {
                Some(streams) => _ = abandoned.send_replace(streams),
                None => self.mailboxes.wake_all(),
            }
        }
    }

    /// Returns the streams that have ended here without being able to say so.
    async fn poll_once(&self) -> Result<Vec<StreamKey>> {
        let digests = self
            .store
            .digests(self.streams.registry.membership.node())
            .await?
            .into_iter();
        let mut digests: HashMap<_, _> = digests
            .map(|(stream, digest)| (stream.id, (stream, digest)))
            .collect();
        self.mailboxes.distribute(&mut digests);
        Ok(digests.into_values().map(|(stream, _)| stream).collect())
    }

    /// Ends these streams and those of dead nodes. What fails is found again by the next poll.
    async fn free_slots(&self, abandoned: Vec<StreamKey>) {
        let orphaned = self.store.subscriptions_with_orphans().await;
        let orphaned = orphaned.or_log("find the streams of dead nodes");
        let mut due: HashMap<SubscriptionId, Vec<StreamId>> =
            (orphaned.unwrap_or_default().into_iter())
                .map(|id| (id, Vec::new()))
                .collect();
        for StreamKey { subscription, id } in abandoned {
            due.entry(subscription).or_default().push(id);
        }
        let free = |(id, streams)| async move {
            if let Err(error) = self.end_streams(id, streams).await {
                tracing::debug!(%error, subscription = %id, "cannot free the slots of ended streams");
            }
        };
        stream::iter(due)
            .for_each_concurrent(CLEARED_AT_ONCE, free)
            .await;
    }

    async fn end_streams(&self, id: SubscriptionId, streams: Vec<StreamId>) -> Result<()> {
        let Some(mut assignment) = self.store.assignment_tx_within(id, LOCK_TIMEOUT).await? else {
            return Ok(());
        };
        for stream in streams {
            assignment.end_member(stream, Ending::StorageFault).await?;
        }
        Ok(assignment.save().await?)
    }

    async fn forget_ended(self: Arc<Self>) {
        loop {
            let forgotten = self.store.forget_ended_streams(REMEMBER_ENDINGS).await;
            forgotten.or_log("forget ended streams");
            self.wakeups.forget_unused();
            sleep(TIDY_INTERVAL).await;
        }
    }
}
