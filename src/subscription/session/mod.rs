//! One open stream of a subscription. Only its node knows what was sent, so it runs the commit
//! clock, and lets go of a partition by itself.

mod delivery;
mod duties;
mod feeds;
mod lane;
mod open;

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep_until, timeout};
use uuid::Uuid;

pub use self::open::{FlowParameters, PartitionDraft};
use self::{delivery::Delivery, feeds::Feeds};
use super::{Result, Subscriptions, hub::Membership};
use crate::{
    clock,
    log::LogError,
    metrics::OpenConsumer,
    model::subscription::{PartitionKey, ending::Ending},
    registry::Term,
    stream::{
        fetch::Fetched,
        sink::{Disconnected, Sink},
        visibility::Viewer,
    },
};

/// The longest grace once the client has gone or someone waits, whatever the commit timeout.
pub const MAX_UNATTENDED_GRACE: Duration = Duration::from_secs(60);
const LAST_WRITE_PATIENCE: Duration = Duration::from_secs(5);

pub struct Session {
    pub id: Uuid,
    subscriptions: Arc<Subscriptions>,
    subscription: Uuid,
    membership: Membership,
    term: Term,
    viewer: Viewer,
    delivery: Delivery,
    feeds: Feeds,
    /// As last read from the store.
    revision: i64,
    heartbeats: i64,
    /// The revisions of the registry and of the subscription.
    rights_checked_at: Option<(i64, i64)>,
    closing: Option<Closing>,
    next_skip_at: Instant,
    _counted: Vec<OpenConsumer>,
}

/// The grace: the stream is silent, but may still commit what it was sent.
#[derive(Clone, Copy)]
struct Closing {
    ending: Ending,
    latest: Option<Instant>,
}

impl Session {
    pub async fn run(mut self, mut sink: Sink) {
        let ending = self.serve(&mut sink).await.unwrap_or_else(|error| {
            tracing::warn!(%error, stream = %self.id, "a stream ends early");
            Ending::StorageFault
        });
        tracing::debug!(stream = %self.id, %ending, "a stream has ended");
        // The slot is free before the client sees the end, so that it can reconnect at once.
        if let Err(error) = Box::pin(self.leave(ending)).await {
            tracing::warn!(%error, stream = %self.id, "a stream's slot stays taken until the store answers");
        }
        drop(self);
        // After a lost lease, the events may have gone to another stream already.
        if !matches!(ending, Ending::NodeLost | Ending::Forbidden) {
            let _ = timeout(LAST_WRITE_PATIENCE, sink.flush()).await;
        }
    }

    async fn serve(&mut self, sink: &mut Sink) -> Result<Ending> {
        let stopping = self.subscriptions.streams.stopping.clone();
        let mut connected = true;
        loop {
            if let Some(ending) = self.step(sink).await? {
                return Ok(ending);
            }
            let open = self.closing.is_none();
            let (wake_at, may_read) = (self.wake_at(sink), open && !self.delivery.is_over_budget());
            tokio::select! {
                biased;
                () = stopping.cancelled() => return Ok(Ending::Shutdown),
                () = self.membership.news_arrived() => {}
                written = sink.progress(), if connected => if let Err(Disconnected) = written {
                    connected = false;
                    self.close(Ending::Disconnected, sink);
                },
                (key, fetched) = self.feeds.next(), if may_read => self.receive(&key, fetched)?,
                () = sleep_until(wake_at) => {}
            }
        }
    }

    /// Does all that is due. Returns the ending once the stream is over.
    async fn step(&mut self, sink: &mut Sink) -> Result<Option<Ending>> {
        let now = Instant::now();
        // A commit whose signal was lost must not end the stream.
        let doubt = self
            .delivery
            .commit_deadline()
            .is_some_and(|deadline| deadline <= now)
            || (self.closing.is_none()
                && self.delivery.ending(now) == Some(Ending::HandOverOverdue));
        if self.has_lease()
            && let Some(ending) = self.catch_up(doubt, sink).await?
        {
            return Ok(Some(ending));
        }
        if self.has_lease() {
            self.do_duties().await?;
        }
        if !self.has_lease() {
            return Ok(Some(Ending::NodeLost));
        }
        if self.closing.is_none() {
            self.delivery.rules.buffer_bytes =
                sink.buffer_bytes(self.subscriptions.streams.buffer_bytes);
            // While the client is not reading, nothing more is made ready for it.
            if !sink.has_unsent_lines() {
                self.delivery.compose(sink, now, clock::now().millis());
            }
            sink.note_buffered(self.delivery.buffered_bytes());
            self.feeds.top_up(&self.delivery, sink);
            if let Some(ending) = self.delivery.ending(now) {
                self.close(ending, sink);
            }
        }
        Ok(self
            .closing
            .filter(|_| self.grace_end().is_none_or(|end| end <= now))
            .map(|closing| closing.ending))
    }

    fn has_lease(&self) -> bool {
        self.subscriptions.registry.stream_term() == Some(self.term)
    }

    fn receive(&mut self, key: &PartitionKey, fetched: Result<Fetched, LogError>) -> Result<()> {
        let Some(lane) = self.delivery.lanes.get_mut(key) else {
            return Ok(());
        };
        match fetched {
            Ok(fetched) => {
                let (through, viewer, shared) = (fetched.through, &self.viewer, key.is_redrive());
                lane.receive(
                    fetched.events().filter(|event| {
                        viewer.sees(event) && (!shared || viewer.is_addressee(event))
                    }),
                    through,
                );
            }
            Err(LogError::OutOfRange(_)) => lane.overtaken = true,
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// The first reason stands, but a later one may shorten the grace.
    fn close(&mut self, ending: Ending, sink: &mut Sink) {
        if self.closing.is_none() {
            self.delivery.closing_line(sink, ending);
        }
        let closing = self.closing.get_or_insert(Closing {
            ending,
            latest: None,
        });
        if matches!(
            ending,
            Ending::Disconnected | Ending::CursorReset | Ending::Repartitioned
        ) {
            closing
                .latest
                .get_or_insert(Instant::now() + MAX_UNATTENDED_GRACE);
        }
    }

    /// `None` if there is nothing left to wait for.
    fn grace_end(&self) -> Option<Instant> {
        let deadline = self.delivery.commit_deadline()?;
        Some(
            self.closing?
                .latest
                .map_or(deadline, |latest| latest.min(deadline)),
        )
    }

    fn wake_at(&self, sink: &Sink) -> Instant {
        let flush = self
            .delivery
            .next_flush()
            .filter(|_| !sink.has_unsent_lines());
        let times = match self.closing {
            Some(_) => [self.grace_end(), None],
            None => [self.delivery.next_deadline(), flush],
        };
        times
            .into_iter()
            .flatten()
            .min()
            .unwrap_or_else(Instant::now)
    }
}
