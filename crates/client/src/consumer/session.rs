//! One stream of a consumer, from its first line until it has been left.

use std::{sync::Arc, time::Duration};

use reqwest::StatusCode;
use serde_json::value::RawValue;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until, timeout},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{Consumer, commits::Commits, lanes::Lanes};
use crate::{Batches, Result, Retry, SubscriptionClient, views::StreamCursor};

/// Six keep-alives.
pub const SILENCE: Duration = Duration::from_secs(30);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// For the last commit, and again for ending the stream.
const LEAVING_TIMEOUT: Duration = Duration::from_secs(4);
/// Longer than any stream.
const LONGEST_WAIT: Duration = Duration::from_hours(24);

/// An event that is still to be handled.
pub struct Pending {
    pub cursor: StreamCursor,
    pub event: Box<RawValue>,
    pub attempt: u32,
    due: Instant,
}

pub struct Session {
    subscription: SubscriptionClient,
    id: String,
    /// Once it is cancelled, no further event is handled.
    over: CancellationToken,
    /// The server's `max_uncommitted_events` bounds it.
    arrivals: mpsc::UnboundedReceiver<Pending>,
    lanes: Lanes<(String, String), Pending>,
    commits: Arc<Commits>,
    /// It gives the connection back, which stays open until the stream is left, and whether the end is reached.
    reader: AbortOnDropHandle<(Batches, bool)>,
    committer: AbortOnDropHandle<()>,
}

impl Session {
    pub fn start(consumer: &Consumer, stream: Batches) -> Self {
        let subscription = SubscriptionClient {
            client: consumer.subscription.client.with_timeout(REQUEST_TIMEOUT),
            ..consumer.subscription.clone()
        };
        let (id, over) = (stream.stream_id.clone(), consumer.stop.child_token());
        let commits = Arc::new(Commits::new(subscription.clone(), id.clone()));
        let heartbeat = Duration::from_secs(consumer.commit_timeout_seconds.max(1).into()) / 3;
        let (arrived, arrivals) = mpsc::unbounded_channel();
        // Tasks of their own, so that a handler that blocks its thread loses no stream.
        let reader = tokio::spawn(read(stream, arrived, commits.clone(), over.clone()));
        let committer = tokio::spawn(commits.clone().run(heartbeat, over.clone()));
        Self {
            subscription,
            id,
            over,
            arrivals,
            lanes: Lanes::new(),
            commits,
            reader: AbortOnDropHandle::new(reader),
            committer: AbortOnDropHandle::new(committer),
        }
    }

    /// `None` once the stream is to be left.
    pub async fn next(&mut self) -> Option<Pending> {
        // A handler that never waits must still let the other tasks run.
        tokio::task::consume_budget().await;
        while !self.over.is_cancelled() {
            while let Ok(pending) = self.arrivals.try_recv() {
                self.lanes.push(pending.cursor.partition_key(), pending);
            }
            let now = Instant::now();
            if let Some(pending) = self.lanes.pop(|first| first.due <= now) {
                return Some(pending);
            }
            let due = self.lanes.firsts().map(|first| first.due).min();
            tokio::select! {
                () = self.over.cancelled() => {}
                () = sleep_until(due.unwrap_or(now)), if due.is_some() => {}
                Some(pending) = self.arrivals.recv() => self.lanes.push(pending.cursor.partition_key(), pending),
            }
        }
        None
    }

    /// Its partition waits with it.
    pub fn put_off(&mut self, mut pending: Pending, time: Duration) {
        pending.due = Instant::now() + time.min(LONGEST_WAIT);
        self.lanes.put_back(pending.cursor.partition_key(), pending);
    }

    pub fn finish(&self, cursor: StreamCursor) {
        self.commits.note_done(cursor);
    }

    /// If the stream ends first, the event stays uncommitted and comes again.
    pub async fn reject(&self, cursor: StreamCursor, reason: &str) -> Result<()> {
        let mut retry = Retry::patient(Duration::MAX);
        loop {
            let error = match self
                .subscription
                .reject(&self.id, &cursor, None, reason)
                .await
            {
                Ok(letter) => {
                    tracing::warn!(%cursor, letter, reason, "an event is parked");
                    self.commits.note_rejected(&cursor);
                    return Ok(());
                }
                Err(error) => error,
            };
            match error.status() {
                Some(StatusCode::GONE) => {
                    tracing::warn!(%cursor, reason, "the log no longer has a rejected event");
                    self.finish(cursor);
                    return Ok(());
                }
                Some(StatusCode::UNPROCESSABLE_ENTITY) => self.over.cancel(),
                Some(StatusCode::CONFLICT) => {}
                _ if error.is_transient() => {}
                _ => return Err(error),
            }
            if self
                .over
                .run_until_cancelled(retry.back_off(error))
                .await
                .is_none()
            {
                return Ok(());
            }
        }
    }

    /// Commits what is done, and frees the partitions. Returns whether the stream's `until` was reached.
    pub async fn leave(self) -> bool {
        self.over.cancel();
        drop(self.committer);
        let connection = self.reader.await;
        if !matches!(
            timeout(LEAVING_TIMEOUT, self.commits.commit()).await,
            Ok(Ok(()))
        ) {
            tracing::warn!(
                stream = self.id,
                "events that are done were not committed, and come again"
            );
        }
        let end = async {
            let mut retry = Retry::patient(LEAVING_TIMEOUT);
            while let Err(error) = self.subscription.end_stream(&self.id).await
                && retry.after(error).await.is_ok()
            {}
        };
        // Otherwise the partitions are free after the grace.
        let _ = timeout(LEAVING_TIMEOUT, end).await;
        connection.is_ok_and(|(_, is_at_end)| is_at_end)
    }
}

async fn read(
    mut stream: Batches,
    arrived: mpsc::UnboundedSender<Pending>,
    commits: Arc<Commits>,
    over: CancellationToken,
) -> (Batches, bool) {
    let _ends_session = over.drop_guard_ref();
    loop {
        let batches = match over
            .run_until_cancelled(timeout(SILENCE, stream.next()))
            .await
        {
            Some(Ok(Ok(Some(batches)))) => batches,
            None | Some(Ok(Ok(None))) => return (stream, false),
            Some(Ok(Err(error))) => {
                tracing::warn!("reconnecting, since {error}");
                return (stream, false);
            }
            Some(Err(_)) => {
                tracing::warn!("reconnecting, since the stream has been silent for {SILENCE:?}");
                return (stream, false);
            }
        };
        for mut batch in batches {
            if batch.ending().is_some() {
                return (stream, batch.reaches_end());
            }
            if let Some(event) = batch.events.pop() {
                commits.note_received();
                let _ = arrived.send(Pending {
                    cursor: batch.cursor,
                    event,
                    attempt: 1,
                    due: Instant::now(),
                });
            }
        }
    }
}
