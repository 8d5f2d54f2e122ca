//! One open stream of a subscription. Only its node knows what was sent, so it runs the commit
//! clock, and lets go of a partition by itself. A queue or a webhook has one such stream inside a node,
//! which offers events to the window instead of a socket.

mod arrivals;
mod ends;
mod filling;
mod filter_failures;
mod open;
mod partition;
mod poison;
mod schedule;
mod sources;
mod store_sync;
mod upkeep;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use derive_new::new;
use rioni_log::LogError;
use rioni_metrics::OpenConsumer;
use rioni_model::{
    cursor::Position,
    id::{StreamId, SubscriptionId},
    subscription::{PartitionKey, Subscription, ending::Ending},
};
use rioni_runtime::clock;
use rioni_store::{Omission, Priority, Store};
use tokio::time::{Instant, sleep_until, timeout};

use self::{ends::Goal, filter_failures::HeldBack, schedule::Schedule, sources::Sources};
use super::{
    Cursors, Mailboxes, Result, SubscriptionAccess, Wakeups, Windows, begin_assignment,
    mailboxes::Inbox,
};
use crate::{
    registry::Term,
    stream::{
        Streams,
        sink::{Disconnected, Sink},
        source::Selected,
        viewer::Viewer,
    },
};

/// The longest grace once the client has gone or someone waits, whatever the commit timeout.
pub const MAX_UNATTENDED_GRACE: Duration = Duration::from_secs(60);
const LAST_WRITE_TIMEOUT: Duration = Duration::from_secs(5);

/// Opens the streams of subscriptions on this node, and keeps them in step with the store.
#[derive(new)]
pub struct Sessions {
    store: Store,
    streams: Streams,
    access: Arc<SubscriptionAccess>,
    cursors: Arc<Cursors>,
    mailboxes: Mailboxes,
    wakeups: Arc<Wakeups>,
    windows: Arc<Windows>,
    #[new(default)]
    is_leaving: AtomicBool,
}

impl Sessions {
    /// Ends the node's streams as soon as they have committed what they were sent, and takes no new ones.
    pub fn wind_down(&self) {
        self.is_leaving.store(true, Ordering::SeqCst);
        self.mailboxes.announce_leaving();
    }

    /// Ends a stream on any node, with no grace and no blame. False if it is not known.
    pub async fn end(&self, subscription: SubscriptionId, stream: StreamId) -> Result<bool> {
        let end = async {
            let view = self.store.stream_view(stream).await?;
            let Some(view) = view.filter(|view| view.subscription == subscription) else {
                return Ok(false);
            };
            if !view.ended {
                let mut assignment = begin_assignment(&self.store, subscription).await?;
                assignment.end_member(stream, Ending::Left).await?;
                assignment.save().await?;
            }
            Ok(true)
        };
        Priority::Commit.scope(end).await
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.is_leaving.load(Ordering::SeqCst) || self.streams.stopping.is_cancelled()
    }
}

pub struct Session {
    pub id: StreamId,
    sessions: Arc<Sessions>,
    subscription: SubscriptionId,
    /// As it was when the stream opened.
    definition: Box<Subscription>,
    inbox: Inbox,
    term: Term,
    viewer: Arc<Viewer>,
    schedule: Schedule,
    sources: Sources,
    goal: Option<Goal>,
    /// As last read from the store.
    revision: i64,
    heartbeats: i64,
    /// The revisions of the registry and of the subscription.
    rights_checked_at: Option<(i64, i64)>,
    closing: Option<Closing>,
    next_skip_at: Instant,
    /// They are counted before any cursor can pass them.
    omissions: Vec<Omitted>,
    _counted: Vec<OpenConsumer>,
}

/// Records of one fetch that are not delivered, each with its cause.
type Omitted = (Omission, PartitionKey, Vec<(Position, String)>);

/// The grace: the stream is silent, but may still commit what it was sent.
#[derive(Clone, Copy)]
struct Closing {
    ending: Ending,
    latest: Option<Instant>,
    is_announced: bool,
    is_stored: bool,
}

/// It does not count as a failure of the consumer, and what was not committed is read again.
fn evicted() -> LogError {
    LogError::Unavailable("the node needs the memory that the stream held".to_owned())
}

impl Session {
    pub async fn run(mut self, mut sink: Sink) {
        let usage =
            (self.sessions.streams.kpis).of_stream(&self.viewer.rights, Some(self.subscription));
        sink.usage = Some(Box::new(usage));
        let served = self.serve(&mut sink).await;
        // The slot is free before the client sees the end, so that it can reconnect at once.
        let ending = Box::pin(self.finish(served)).await;
        // After a lost lease, the events may have gone to another stream already.
        if !matches!(ending, Ending::NodeLost | Ending::Forbidden | Ending::Left) {
            let _ = timeout(LAST_WRITE_TIMEOUT, sink.flush()).await;
        }
    }

    pub(super) async fn finish(mut self, served: Result<Ending>) -> Ending {
        let ending = served.unwrap_or_else(|error| {
            tracing::warn!(%error, stream = %self.id, "a stream ends early");
            Ending::StorageFault
        });
        tracing::debug!(stream = %self.id, %ending, "a stream has ended");
        if let Err(error) = self.leave(ending).await {
            tracing::warn!(%error, stream = %self.id, "a stream's slot stays taken until the store answers");
        }
        ending
    }

    async fn serve(&mut self, sink: &mut Sink) -> Result<Ending> {
        let stopping = self.sessions.streams.stopping.clone();
        let (mut connected, account) = (true, sink.account().clone());
        loop {
            let ending = self.step(sink).await?;
            self.announce_closing(sink);
            if let Some(ending) = ending {
                return Ok(ending);
            }
            let open = self.closing.is_none();
            let (wake_at, may_read) = (self.wake_at(sink), open && !self.schedule.is_over_budget());
            tokio::select! {
                biased;
                () = stopping.cancelled() => return Ok(Ending::Shutdown),
                () = account.evicted() => return Err(evicted().into()),
                () = self.inbox.updated() => {}
                written = sink.progress(), if connected => if let Err(Disconnected) = written {
                    connected = false;
                    self.close(Ending::Disconnected);
                },
                (key, fetched) = self.sources.next(), if may_read => self.receive(&key, fetched)?,
                () = sleep_until(wake_at) => {}
            }
        }
    }

    /// Does all that is due. Returns the ending once the stream is over.
    async fn step(&mut self, sink: &mut Sink) -> Result<Option<Ending>> {
        let now = Instant::now();
        // A commit whose signal was lost must not end the stream.
        let must_reload = self
            .schedule
            .commit_deadline()
            .is_some_and(|deadline| deadline <= now)
            || (self.closing.is_none()
                && self.schedule.ending(now) == Some(Ending::HandOverOverdue));
        if let Some(ending) = self.keep_in_step(must_reload).await? {
            return Ok(Some(ending));
        }
        if self.closing.is_none() && self.goal.is_some() {
            Box::pin(self.approach_end()).await?;
        }
        if self.closing.is_none() {
            self.schedule.rules.buffer_bytes =
                sink.buffer_bytes(self.sessions.streams.buffer_bytes);
            // While the client is not reading, nothing more is made ready for it.
            if !sink.has_unsent_lines() {
                self.schedule.compose(sink, now, clock::now().millis());
            }
            self.sources
                .top_up(&self.schedule, usize::MAX, sink.account());
            if let Some(ending) = self.schedule.ending(now) {
                self.close(ending);
            }
        }
        Ok(self
            .closing
            .filter(|_| self.grace_end().is_none_or(|end| end <= now))
            .map(|closing| closing.ending))
    }

    /// Follows the store and the node's lease. Returns an ending that leaves no grace.
    async fn keep_in_step(&mut self, must_reload: bool) -> Result<Option<Ending>> {
        if self.has_lease()
            && let Some(ending) = self.catch_up(must_reload).await?
        {
            return Ok(Some(ending));
        }
        if self.has_lease() {
            self.write_pending().await?;
        }
        Ok((!self.has_lease()).then_some(Ending::NodeLost))
    }

    fn has_lease(&self) -> bool {
        self.sessions.streams.registry.membership.stream_term() == Some(self.term)
    }

    fn receive(
        &mut self,
        key: &PartitionKey,
        mut fetched: Result<Selected, LogError>,
    ) -> Result<()> {
        let partition = self.schedule.partitions.get_mut(key);
        let Some(partition) = partition.filter(|partition| !partition.is_at_end) else {
            return Ok(());
        };
        if let (Some(goal), Ok(selected)) = (&mut self.goal, &mut fetched) {
            goal.ends.cut(key, selected);
        }
        if let Ok(selected) = &mut fetched
            && !selected.passed_over.is_empty()
        {
            let passed_over = std::mem::take(&mut selected.passed_over);
            self.omissions
                .push((Omission::InvalidRecord, key.clone(), passed_over));
            (self.schedule.info)
                .get_or_insert("Invalid records were passed over; the stats have the cause");
        }
        match fetched {
            Ok(selected) if !selected.to_park.is_empty() => {
                partition.held_back = Some(HeldBack::new(selected));
            }
            Ok(Selected {
                events,
                through,
                failures,
                ..
            }) => {
                partition.receive(events.into_iter(), through);
                if !failures.is_empty() {
                    self.omissions
                        .push((Omission::FilterFailure, key.clone(), failures));
                }
            }
            Err(LogError::OutOfRange(_)) => partition.overtaken = true,
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// The first reason stands, but a later one may shorten the grace.
    fn close(&mut self, ending: Ending) {
        let closing = self.closing.get_or_insert(Closing {
            ending,
            latest: None,
            is_announced: false,
            is_stored: false,
        });
        let grace = match ending {
            Ending::Disconnected => self.schedule.rules.grace,
            Ending::CursorReset | Ending::Repartitioned | Ending::Changed => MAX_UNATTENDED_GRACE,
            _ => return,
        };
        let latest = Instant::now() + grace;
        closing.latest = Some(closing.latest.map_or(latest, |before| before.min(latest)));
    }

    fn announce_closing(&mut self, sink: &mut Sink) {
        if let Some(closing) = &mut self.closing
            && !std::mem::replace(&mut closing.is_announced, true)
        {
            self.schedule.closing_line(sink, closing.ending);
        }
    }

    /// `None` if there is nothing left to wait for.
    fn grace_end(&self) -> Option<Instant> {
        let deadline = self.schedule.commit_deadline()?;
        Some(
            self.closing?
                .latest
                .map_or(deadline, |latest| latest.min(deadline)),
        )
    }

    fn wake_at(&self, sink: &Sink) -> Instant {
        let flush = (!sink.has_unsent_lines()).then(|| self.schedule.next_flush());
        let end = self.goal.as_ref().and_then(|goal| goal.ends.due_at());
        let times = match self.closing {
            Some(_) => [self.grace_end(), None, None],
            None => [self.schedule.next_deadline(), flush, end],
        };
        times
            .into_iter()
            .flatten()
            .min()
            .unwrap_or_else(Instant::now)
    }
}
