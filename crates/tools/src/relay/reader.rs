//! Reading the source, through a subscription or a consumer group, which also keeps the position.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use rioni_api::{EventFormat, FlowParameters, StreamParameters};
use rioni_client::{
    Batch, Batches, ClientError, EventTypeClient, NewSubscription, Start, SubscriptionClient,
};
use rioni_log::GroupReader;
use rioni_model::{
    cursor::{Offset, Position},
    replica::{Record, position},
    subscription::{SubscriptionCursor, TypedCursor},
};
use rioni_terminal::{exit::Usage, output};
use serde_json::json;
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{
    metrics::Metrics,
    nakadi,
    peer::{Peer, is_transient},
};

/// Keep-alives come every second, so this much silence is a dead link.
const SILENCE: Duration = Duration::from_secs(20);
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
const UNCOMMITTED_EVENTS: i32 = 200_000;

/// The time for which this relay holds some partitions. The next one starts again from what is committed.
#[derive(Default)]
pub struct Assignment {
    stream_id: String,
    pub revoked: CancellationToken,
}

pub struct Fetched {
    pub assignment: Arc<Assignment>,
    pub records: Vec<(u32, Record)>,
}

pub struct SourceReader {
    consumer: Consumer,
    metrics: Arc<Metrics>,
}

enum Consumer {
    Subscription(Box<Subscription>),
    Group(GroupReader),
}

struct Subscription {
    bus: EventTypeClient,
    client: SubscriptionClient,
    /// For all but the stream.
    with_timeout: SubscriptionClient,
    replicates: bool,
    /// The annotation that holds the note.
    note_key: String,
}

impl SourceReader {
    pub async fn open(
        source: Peer,
        group: &str,
        name: &str,
        start: Start,
        given: Option<Uuid>,
        metrics: Arc<Metrics>,
    ) -> anyhow::Result<Self> {
        let consumer = match source {
            Peer::Bus(bus, abilities) => {
                let found = match given {
                    Some(id) => bus.client.subscription(&id.to_string()).get().await?,
                    None => {
                        let wanted = NewSubscription {
                            owning_application: "rioni-relay".to_owned(),
                            event_types: vec![bus.name.clone()],
                            consumer_group: group.to_owned(),
                            read_from: Some(start),
                            ..Default::default()
                        };
                        let (found, is_new) = bus.client.subscribe(&wanted, output::warn).await?;
                        if !is_new {
                            output::tell_subscription_exists();
                        }
                        found
                    }
                };
                ensure!(
                    found.event_types() == [bus.name.as_str()],
                    Usage("--subscription must be of the source alone")
                );
                Consumer::Subscription(Box::new(Subscription {
                    client: bus.client.subscription(found.id()),
                    with_timeout: bus.client.with_timeout(SILENCE).subscription(found.id()),
                    bus,
                    replicates: abilities.is_some(),
                    note_key: format!("rioni-relay/checkpoint-{name}"),
                }))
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
        Ok(Self { consumer, metrics })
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
                let cursor = |(partition, position): (&u32, &Position)| SubscriptionCursor {
                    cursor: TypedCursor {
                        partition: partition.to_string(),
                        offset: position.to_string(),
                        event_type: subscription.bus.name.clone(),
                    },
                    cursor_token: Uuid::new_v4().to_string(),
                };
                let cursors = Vec::from_iter(positions.iter().map(cursor));
                let client = &subscription.with_timeout;
                let outcome = client.commit(&assignment.stream_id, &cursors).await;
                if outcome.as_ref().is_err_and(|error| !error.is_transient()) {
                    assignment.revoked.cancel();
                }
                Ok(outcome?)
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
            Consumer::Subscription(subscription) => {
                let found = subscription.with_timeout.get().await?;
                Ok(found.annotation(&subscription.note_key).map(str::to_owned))
            }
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
            Consumer::Subscription(subscription) => {
                let stats = subscription.with_timeout.stats(false).await.ok()?;
                let partitions = stats.partitions().into_iter();
                let unconsumed = partitions.map(|(_, one)| one.unconsumed_events());
                unconsumed.sum::<Option<i64>>()?
            }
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

impl Subscription {
    async fn follow(&self, out: &mpsc::Sender<Fetched>, metrics: &Metrics) -> anyhow::Result<()> {
        // Only a batch of one tells the offset of a Nakadi's event. A dead relay keeps its
        // partitions until the commit timeout, which only heartbeats allow to be short.
        let (format, batch_limit, commit_seconds) = match self.replicates {
            true => (EventFormat::Replica, 1000, 5),
            false => (EventFormat::Plain, 1, 60),
        };
        let parameters = StreamParameters {
            event_format: Some(format),
            batch_limit: Some(batch_limit),
            batch_flush_timeout: Some(1),
            ..Default::default()
        };
        let flow = FlowParameters {
            max_uncommitted_events: Some(UNCOMMITTED_EVENTS),
            commit_timeout: Some(commit_seconds),
            batch_timespan: None,
        };
        let stream = unless_silent(self.client.stream(parameters, flow)).await?;
        metrics.source.answered("source");
        let assignment = Arc::new(Assignment {
            stream_id: stream.stream_id.clone(),
            ..Assignment::default()
        });
        tokio::select! {
            passed = self.forward(stream, &assignment, out) => passed?,
            () = assignment.revoked.cancelled() => {}
            never = self.keep_alive(&assignment), if self.replicates => match never {},
        }
        // A stream that ends at once, again and again, must not become a busy loop.
        sleep(Duration::from_millis(100)).await;
        Ok(())
    }

    async fn forward(
        &self,
        mut stream: Batches,
        assignment: &Arc<Assignment>,
        out: &mpsc::Sender<Fetched>,
    ) -> anyhow::Result<()> {
        while let Some(batches) = unless_silent(stream.next()).await? {
            let mut records = Vec::new();
            for batch in batches.iter().filter(|batch| !batch.events.is_empty()) {
                self.unpack(batch, &mut records)
                    .context("the source's stream is not as expected")?;
            }
            if !records.is_empty() {
                let assignment = assignment.clone();
                out.send(Fetched {
                    assignment,
                    records,
                })
                .await?;
            }
        }
        Ok(())
    }

    fn unpack(&self, batch: &Batch, records: &mut Vec<(u32, Record)>) -> anyhow::Result<()> {
        ensure!(
            batch.cursor.event_type() == self.bus.name,
            "it has replayed dead letters"
        );
        let partition = batch.cursor.partition().parse()?;
        for event in &batch.events {
            let record = match self.replicates {
                true => serde_json::from_str(event.get())?,
                false => nakadi::record(event.get(), batch.cursor.offset())?,
            };
            records.push((partition, record));
        }
        Ok(())
    }

    async fn has_progress(&self) -> Result<bool, ClientError> {
        let committed = self.client.cursors().await?;
        let partitions = self.bus.partitions().await?;
        Ok(committed.iter().any(|cursor| {
            partitions.iter().any(|found| {
                found.partition == cursor.partition()
                    && position(cursor.offset()) >= position(&found.oldest_available_offset)
            })
        }))
    }

    async fn annotate(&self, note: String) -> anyhow::Result<()> {
        let mut definition = self.with_timeout.get().await?;
        let json = &mut definition.json;
        ensure!(json.is_object(), "the reply is not a subscription");
        if !json["annotations"].is_object() {
            json["annotations"] = json!({});
        }
        if json["annotations"][&self.note_key] != note {
            json["annotations"][&self.note_key] = note.into();
            self.with_timeout.update(&definition).await?;
        }
        Ok(())
    }

    /// A slow target must not cost the stream its partitions.
    async fn keep_alive(&self, assignment: &Assignment) -> Infallible {
        loop {
            sleep(HEARTBEAT_INTERVAL).await;
            // If the stream is gone, the next commit says so.
            let _ = self.with_timeout.heartbeat(&assignment.stream_id).await;
        }
    }
}

async fn unless_silent<T>(
    next: impl Future<Output = Result<T, ClientError>>,
) -> Result<T, ClientError> {
    let silent = |_| ClientError::Broken("the stream has fallen silent".to_owned());
    timeout(SILENCE, next).await.map_err(silent)?
}
