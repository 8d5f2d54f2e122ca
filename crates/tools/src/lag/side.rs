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
};
use crate::lag::monitor::{Observation, Side};

const SURVEY_PAUSE: Duration = Duration::from_millis(500);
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
struct Survey {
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
        let surveys = watch::Sender::new(reader.survey().await.context(reader.name.clone())?);
        let (mut tasks, name) = (JoinSet::new(), reader.name.clone());
        let (for_tasks, heard) = (reader.clone(), surveys.subscribe());
        let cover = move |tasks: &mut JoinSet<_>, count: usize, time: i64| {
            for number in tasks.len()..count {
                let (messages, receiver) = mpsc::channel(QUEUED_MESSAGES);
                let _ = found.send((for_tasks.side, receiver));
                tasks.spawn((for_tasks.clone()).follow(number, time, heard.clone(), messages));
            }
        };
        cover(&mut tasks, surveys.borrow().ends.len(), first_time);
        let watch = async move {
            loop {
                tokio::select! {
                    Some(ended) = tasks.join_next() => return ended?,
                    () = sleep(SURVEY_PAUSE) => {}
                }
                match reader.survey().await {
                    Ok(survey) => {
                        // New partitions are made known first, so that time cannot pass them by.
                        cover(&mut tasks, survey.ends.len(), first_time);
                        surveys.send_replace(survey);
                    }
                    Err(error) => reader.wait_out(error).await?,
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

    async fn survey(&self) -> anyhow::Result<Survey> {
        let at = clock::now().millis();
        let ends = self.feed.ends().await?.into();
        Ok(Survey { at, ends })
    }

    async fn follow(
        self: Arc<Self>,
        number: usize,
        time: i64,
        mut surveys: watch::Receiver<Survey>,
        messages: mpsc::Sender<Message>,
    ) -> anyhow::Result<()> {
        let mut partition = loop {
            match self.feed.open(number as u32, time).await {
                Ok(partition) => break partition,
                Err(error) => self.wait_out(error).await?,
            }
        };
        surveys.mark_changed();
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
                    Ok(()) = surveys.changed(), if goal.is_none() => {
                        let survey = surveys.borrow_and_update();
                        goal = survey.ends.get(number).map(|end| (survey.at, *end));
                    }
                    read = &mut next => break read,
                }
            };
            match read {
                Ok(events) if events.is_empty() => {}
                Ok(events) => messages.send(self.observe(events).await?).await?,
                Err(error) => self.wait_out(error).await?,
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
                        Err(error) => self.wait_out(error).await?,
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
    async fn wait_out(&self, error: anyhow::Error) -> anyhow::Result<()> {
        let may_pass = error.downcast_ref().is_some_and(ClientError::may_pass)
            || matches!(error.downcast_ref(), Some(LogError::Unavailable(_)));
        if !may_pass {
            return Err(error);
        }
        (self.outages).give(|| format!("{}: {error:#} (trying again)", self.name));
        sleep(RETRY_PAUSE).await;
        Ok(())
    }
}
