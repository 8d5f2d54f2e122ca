//! Reading the source, through a subscription or a consumer group, which also keeps the position.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc};

use anyhow::ensure;
use rioni_client::{NewSubscription, Start};
use rioni_log::GroupReader;
use rioni_model::{
    cursor::{Offset, Position},
    replica::Record,
};
use rioni_terminal::{exit::Usage, output};
use tokio::{sync::mpsc, time::sleep};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{
    metrics::Metrics,
    peer::{Peer, is_transient},
    subscription::{Form, Subscription},
};

/// The owner of a relay's subscriptions.
pub const APPLICATION: &str = "rioni-relay";

/// The time for which this relay holds some partitions. The next one starts again from what is committed.
#[derive(Default)]
pub struct Assignment {
    pub stream_id: String,
    pub revoked: CancellationToken,
}

pub struct Fetched {
    pub assignment: Arc<Assignment>,
    pub records: Vec<(u32, Record)>,
}

pub struct SourceReader {
    consumer: Consumer,
    /// Its subscription was there already.
    pub is_resumed: bool,
    metrics: Arc<Metrics>,
}

enum Consumer {
    Subscription(Box<Subscription>),
    Group(GroupReader),
}

impl SourceReader {
    pub async fn open(
        (source, target): (Peer, &Peer),
        group: &str,
        name: &str,
        start: Start,
        given: Option<Uuid>,
        metrics: Arc<Metrics>,
    ) -> anyhow::Result<Self> {
        let mut is_resumed = false;
        let consumer = match source {
            Peer::Bus(bus, abilities) => {
                let found = match given {
                    Some(id) => bus.client.subscription(&id.to_string()).get().await?,
                    None => {
                        let wanted = NewSubscription {
                            owning_application: APPLICATION.to_owned(),
                            event_types: vec![bus.name.clone()],
                            consumer_group: group.to_owned(),
                            read_from: Some(start),
                            ..Default::default()
                        };
                        let (found, is_new) = bus.client.subscribe(&wanted, output::warn).await?;
                        is_resumed = !is_new;
                        found
                    }
                };
                ensure!(
                    found.event_types() == [bus.name.as_str()],
                    Usage("--subscription must be of the source alone")
                );
                let form = Form::between(&bus, abilities.is_some(), target).await?;
                Consumer::Subscription(Box::new(Subscription::new(bus, found.id(), form, name)))
            }
            Peer::Topic(topic) => {
                ensure!(given.is_none(), Usage("--subscription is not for a topic"));
                let start = match start {
                    Start::Begin => Offset::Begin,
                    Start::End => Offset::End,
                    Start::Time(time) => Offset::Time(time),
                };
                Consumer::Group(
                    GroupReader::join(topic, &format!("rioni-relay-{group}"), start).await?,
                )
            }
        };
        Ok(Self {
            consumer,
            metrics,
            is_resumed,
        })
    }

    /// Waits through outages, and so ends only with a permanent error.
    pub async fn read(&self, out: mpsc::Sender<Fetched>) -> anyhow::Result<Infallible> {
        let mut current = None;
        let mut failures = 0;
        loop {
            let outcome = match &self.consumer {
                Consumer::Subscription(subscription) => {
                    subscription.follow(&out, &self.metrics).await
                }
                Consumer::Group(group) => poll(group, &mut current, &out).await,
            };
            match outcome {
                Ok(()) => failures = 0,
                Err(error) if is_transient(&error) => {
                    let cause = format!("{error:#}");
                    sleep(self.metrics.source.failed("source", &cause, failures)).await;
                    failures += 1;
                }
                Err(error) => return Err(error.context("cannot read the source")),
            }
        }
    }

    /// Takes the last position that the target has acknowledged in each partition.
    pub async fn commit(
        &self,
        assignment: &Assignment,
        positions: &BTreeMap<u32, Position>,
    ) -> anyhow::Result<()> {
        match &self.consumer {
            Consumer::Subscription(subscription) => {
                Ok(subscription.commit(assignment, positions).await?)
            }
            Consumer::Group(group) => {
                let next = positions
                    .iter()
                    .map(|(partition, position)| (*partition, position.offset + 1));
                Ok(group.commit(next.collect()).await?)
            }
        }
    }

    /// Where the position is kept, for a message.
    pub fn describe(&self) -> String {
        match &self.consumer {
            Consumer::Subscription(subscription) => {
                format!("the subscription {}", subscription.client.id)
            }
            Consumer::Group(group) => format!("the consumer group {}", group.name()),
        }
    }

    /// Whether the position is past some event that the source still has.
    pub async fn has_progress(&self) -> anyhow::Result<bool> {
        match &self.consumer {
            Consumer::Subscription(subscription) => Ok(subscription.has_progress().await?),
            Consumer::Group(group) => Ok(group.has_progress().await?),
        }
    }

    /// A text of up to 1,000 characters that is kept beside the position.
    pub async fn note(&self) -> anyhow::Result<Option<String>> {
        match &self.consumer {
            Consumer::Subscription(subscription) => Ok(subscription.note().await?),
            Consumer::Group(group) => Ok(group.note().await?),
        }
    }

    pub async fn save_note(&self, text: String) -> anyhow::Result<()> {
        match &self.consumer {
            Consumer::Subscription(subscription) => subscription.annotate(text).await,
            Consumer::Group(group) => Ok(group.save_note(text).await?),
        }
    }

    /// `None` while the source does not say.
    pub async fn backlog(&self) -> Option<i64> {
        let backlog = match &self.consumer {
            Consumer::Subscription(subscription) => subscription.backlog().await?,
            Consumer::Group(group) => match group.backlog().await {
                Ok(backlog) => {
                    self.metrics.source.answered("source");
                    backlog
                }
                Err(error) => {
                    self.metrics.source.failed("source", &error.to_string(), 0);
                    return None;
                }
            },
        };
        *self.metrics.backlog.lock() = Some(backlog);
        Some(backlog)
    }
}

async fn poll(
    group: &GroupReader,
    current: &mut Option<(u64, Arc<Assignment>)>,
    out: &mpsc::Sender<Fetched>,
) -> anyhow::Result<()> {
    let polled = group.poll().await?;
    if let Some((_, over)) = current.take_if(|(generation, _)| *generation != polled.generation) {
        over.revoked.cancel();
    }
    let (_, assignment) = current.get_or_insert_with(|| (polled.generation, Arc::default()));
    if !polled.records.is_empty() {
        let assignment = assignment.clone();
        let records = polled.records;
        out.send(Fetched {
            assignment,
            records,
        })
        .await?;
    }
    Ok(())
}
