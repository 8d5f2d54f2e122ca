//! Reads one side, with a task for each partition, and finds out when each is caught up.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use parking_lot::Mutex;
use rioni_client::ClientError;
use rioni_log::LogError;
use rioni_model::cursor::Position;
use rioni_runtime::clock;
use rioni_terminal::output;
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::{Instant, sleep},
};

use super::{
    feed::{Event, Feed},
    fields::Fields,
    format::Format,
    monitor::{Observation, Side},
};

const SNAPSHOT_PAUSE: Duration = Duration::from_millis(500);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const WARNING_PAUSE: Duration = Duration::from_secs(60);
/// For each partition.
const QUEUED_MESSAGES: usize = 2;

pub enum Message {
    Events {
        observed: Vec<Observation>,
        /// Their append times.
        unreadable: Vec<i64>,
    },
    CaughtUp(i64),
}

/// A partition that has been found. There is one of these for each, which bounds their channel.
pub type Found = (Side, mpsc::Receiver<Message>);

pub struct SideReader {
    pub side: Side,
    /// For messages.
    pub name: String,
    pub feed: Box<dyn Feed>,
    pub format: Format,
    pub fields: Fields,
    pub outages: Warnings,
    pub unreadable: Warnings,
}

/// Where the partitions ended, no earlier than `at`.
#[derive(Clone)]
struct Snapshot {
    at: i64,
    ends: Arc<[Position]>,
}

/// At most one a minute.
#[derive(Default)]
pub struct Warnings(Mutex<Option<Instant>>);

impl Warnings {
    pub fn give(&self, text: impl FnOnce() -> String) {
        let mut last = self.0.lock();
        if last.is_none_or(|last| last.elapsed() >= WARNING_PAUSE) {
            *last = Some(Instant::now());
            output::warn(&text());
        }
    }
}

impl SideReader {
    /// Returns once `found` has the present partitions. The task ends only by failing.
    pub async fn start(
        self,
        first_time: i64,
        found: mpsc::UnboundedSender<Found>,
    ) -> anyhow::Result<impl Future<Output = anyhow::Error> + use<>> {
        let reader = Arc::new(self);
        let snapshots = watch::Sender::new(reader.snapshot().await.context(reader.name.clone())?);
        let mut tasks = JoinSet::new();
        let name = reader.name.clone();
        let for_tasks = reader.clone();
        let subscribed = snapshots.subscribe();
        let cover = move |tasks: &mut JoinSet<_>, count: usize, time: i64| {
            for number in tasks.len()..count {
                let (messages, receiver) = mpsc::channel(QUEUED_MESSAGES);
                let _ = found.send((for_tasks.side, receiver));
                tasks.spawn((for_tasks.clone()).follow(number, time, subscribed.clone(), messages));
            }
        };
        cover(&mut tasks, snapshots.borrow().ends.len(), first_time);
        let watch = async move {
            loop {
                tokio::select! {
                    Some(ended) = tasks.join_next() => return ended?,
                    () = sleep(SNAPSHOT_PAUSE) => {}
                }
                match reader.snapshot().await {
                    Ok(snapshot) => {
                        // New partitions are made known first, so that time cannot pass them by.
                        cover(&mut tasks, snapshot.ends.len(), first_time);
                        snapshots.send_replace(snapshot);
                    }
                    Err(error) => reader.back_off(error).await?,
                }
            }
        };
        Ok(async move {
            let ended: anyhow::Result<()> = watch.await;
            let error = ended
                .err()
                .unwrap_or_else(|| anyhow::anyhow!("reading has stopped"));
            error.context(name)
        })
    }

    async fn snapshot(&self) -> anyhow::Result<Snapshot> {
        let at = clock::now().millis();
        let ends = self.feed.ends().await?.into();
        Ok(Snapshot { at, ends })
    }

    async fn follow(
        self: Arc<Self>,
        number: usize,
        time: i64,
        mut snapshots: watch::Receiver<Snapshot>,
        messages: mpsc::Sender<Message>,
    ) -> anyhow::Result<()> {
        let mut partition = loop {
            match self.feed.open(number as u32, time).await {
                Ok(partition) => break partition,
                Err(error) => self.back_off(error).await?,
            }
        };
        snapshots.mark_changed();
        // It is kept until it is reached, since a busy partition may never reach the newest one.
        let mut goal: Option<(i64, Position)> = None;
        loop {
            let position = partition.position();
            let mut next = partition.next();
            let read = loop {
                if let Some((at, _)) = goal.take_if(|(_, end)| *end <= position) {
                    messages.send(Message::CaughtUp(at)).await?;
                }
                tokio::select! {
                    biased;
                    Ok(()) = snapshots.changed(), if goal.is_none() => {
                        let snapshot = snapshots.borrow_and_update();
                        goal = snapshot.ends.get(number).map(|end| (snapshot.at, *end));
                    }
                    read = &mut next => break read,
                }
            };
            match read {
                Ok(events) if events.is_empty() => {}
                Ok(events) => messages.send(self.observe(events).await?).await?,
                Err(error) => self.back_off(error).await?,
            }
        }
    }

    async fn observe(&self, events: Vec<Event>) -> anyhow::Result<Message> {
        let (mut observed, mut unreadable) = (Vec::with_capacity(events.len()), Vec::new());
        for event in events {
            let json = match &event.value {
                _ if !self.fields.need_value() => Ok("".into()),
                None => continue,
                Some(value) => loop {
                    match self.format.json(value).await {
                        Ok(json) => break json,
                        Err(error) => self.back_off(error).await?,
                    }
                },
            };
            match json.and_then(|json| self.fields.observe(&event, &json)) {
                Ok(observation) => observed.push(observation),
                Err(cause) => {
                    let text = || format!("{}: an event is unreadable: {cause}", self.name);
                    self.unreadable.give(text);
                    unreadable.push(event.appended_at.unwrap_or_else(|| clock::now().millis()));
                }
            }
        }
        Ok(Message::Events {
            observed,
            unreadable,
        })
    }

    /// Meanwhile the partition's time stands still, so an outage makes no loss.
    async fn back_off(&self, error: anyhow::Error) -> anyhow::Result<()> {
        let is_transient = error.downcast_ref().is_some_and(ClientError::is_transient)
            || matches!(error.downcast_ref(), Some(LogError::Unavailable(_)));
        if !is_transient {
            return Err(error);
        }
        (self.outages).give(|| format!("{}: {error:#} (trying again)", self.name));
        sleep(RETRY_PAUSE).await;
        Ok(())
    }
}
