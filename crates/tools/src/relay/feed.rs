//! Reading the source, through a subscription or a consumer group, which also keeps the position.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use reqwest::{Method, RequestBuilder, header};
use rioni_client::{Batch, Batches, ClientError};
use rioni_log::GroupReader;
use rioni_model::{
    cursor::{Offset, Position},
    replica::{self, Record},
};
use rioni_terminal::{exit::Usage, items, output::cell, subscribing, values::Start};
use serde_json::{Value, json};
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{
    gauges::Gauges,
    nakadi,
    site::{Site, may_pass},
};
use crate::end::BusEnd;

/// Keep-alives come every second, so this much silence is a dead link.
const SILENCE: Duration = Duration::from_secs(20);
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
const UNCOMMITTED_EVENTS: u32 = 200_000;

/// One tenure over some partitions. The next one starts again from what is committed.
#[derive(Default)]
pub struct Grant {
    stream_id: String,
    pub void: CancellationToken,
}

pub struct Reading {
    pub grant: Arc<Grant>,
    pub records: Vec<(u32, Record)>,
}

pub struct Feed {
    way: Way,
    gauges: Arc<Gauges>,
}

enum Way {
    Subscription(Subscription),
    Group(GroupReader),
}

struct Subscription {
    end: BusEnd,
    id: String,
    replicates: bool,
    /// The annotation that holds the note.
    note_key: String,
}

impl Feed {
    pub async fn open(
        source: Site,
        group: &str,
        name: &str,
        start: Start,
        given: Option<Uuid>,
        gauges: Arc<Gauges>,
    ) -> anyhow::Result<Self> {
        let way = match source {
            Site::Bus(end, abilities) => {
                let found = match given {
                    Some(id) => {
                        end.client
                            .get(&[subscribing::ROOT, &id.to_string()], &[])
                            .await?
                    }
                    None => {
                        let membership = subscribing::Membership::of("rioni-relay", group, start);
                        subscribing::create(
                            &end.client,
                            std::slice::from_ref(&end.name),
                            membership,
                            None,
                        )
                        .await?
                    }
                };
                ensure!(
                    found["event_types"] == json!([end.name]),
                    Usage("--subscription must be of the source alone")
                );
                Way::Subscription(Subscription {
                    id: cell(&found["id"]),
                    end,
                    replicates: abilities.is_some(),
                    note_key: format!("rioni-relay/checkpoint-{name}"),
                })
            }
            Site::Topic(topic) => {
                ensure!(given.is_none(), Usage("--subscription is not for a topic"));
                let start = match start {
                    Start::Begin => Offset::Begin,
                    Start::End => Offset::End,
                    Start::Time(time) => Offset::Time(time),
                };
                Way::Group(GroupReader::join(topic, &format!("rioni-relay-{group}"), start).await?)
            }
        };
        Ok(Self { way, gauges })
    }

    /// Rides out outages, and so ends only with a fault that waiting cannot mend.
    pub async fn read(&self, out: mpsc::Sender<Reading>) -> anyhow::Result<Infallible> {
        let (mut tenure, mut failures) = (None, 0);
        loop {
            let outcome = match &self.way {
                Way::Subscription(subscription) => subscription.follow(&out, &self.gauges).await,
                Way::Group(group) => poll(group, &mut tenure, &out).await,
            };
            match outcome {
                Ok(()) => failures = 0,
                Err(error) if may_pass(&error) => {
                    sleep(
                        self.gauges
                            .source
                            .failed("source", &format!("{error:#}"), failures),
                    )
                    .await;
                    failures += 1;
                }
                Err(error) => return Err(error.context("cannot read the source")),
            }
        }
    }

    /// Takes the last position that the target has acknowledged in each partition.
    pub async fn commit(
        &self,
        grant: &Grant,
        positions: &BTreeMap<u32, Position>,
    ) -> anyhow::Result<()> {
        match &self.way {
            Way::Subscription(subscription) => {
                let cursor = |(partition, position): (&u32, &Position)| {
                    json!({
                        "event_type": subscription.end.name, "partition": partition.to_string(),
                        "offset": position.to_string(), "cursor_token": Uuid::new_v4(),
                    })
                };
                let body = json!({"items": Vec::from_iter(positions.iter().map(cursor))});
                let request = subscription
                    .post("cursors", grant)
                    .timeout(SILENCE)
                    .json(&body);
                let outcome = subscription.end.client.call(request).await;
                if outcome.as_ref().is_err_and(|error| !error.may_pass()) {
                    grant.void.cancel();
                }
                Ok(outcome.map(drop)?)
            }
            Way::Group(group) => {
                let next = positions
                    .iter()
                    .map(|(partition, position)| (*partition, position.offset + 1));
                Ok(group.commit(next.collect()).await?)
            }
        }
    }

    /// Where the position is kept, for a message.
    pub fn describe(&self) -> String {
        match &self.way {
            Way::Subscription(subscription) => format!("the subscription {}", subscription.id),
            Way::Group(group) => format!("the consumer group {}", group.name()),
        }
    }

    /// Whether the position is past some event that the source still has.
    pub async fn has_progress(&self) -> anyhow::Result<bool> {
        match &self.way {
            Way::Subscription(subscription) => Ok(subscription.has_progress().await?),
            Way::Group(group) => Ok(group.has_progress().await?),
        }
    }

    /// A text of up to 1,000 characters that is kept beside the position.
    pub async fn note(&self) -> anyhow::Result<Option<String>> {
        match &self.way {
            Way::Subscription(subscription) => {
                let found = subscription.definition().await?;
                let note = found["annotations"][&subscription.note_key].as_str();
                Ok(note.map(str::to_owned))
            }
            Way::Group(group) => Ok(group.note().await?),
        }
    }

    pub async fn save_note(&self, text: String) -> anyhow::Result<()> {
        match &self.way {
            Way::Subscription(subscription) => subscription.annotate(text).await,
            Way::Group(group) => Ok(group.save_note(text).await?),
        }
    }

    /// `None` while the source does not say.
    pub async fn backlog(&self) -> Option<i64> {
        let backlog = match &self.way {
            Way::Subscription(subscription) => {
                let request = subscription.request(Method::GET, "stats").timeout(SILENCE);
                let stats: Value = subscription.end.client.parse(request).await.ok()?;
                let partitions = items(&stats["items"]).flat_map(|one| items(&one["partitions"]));
                partitions
                    .map(|one| one["unconsumed_events"].as_i64())
                    .sum::<Option<i64>>()?
            }
            Way::Group(group) => match group.backlog().await {
                Ok(backlog) => {
                    self.gauges.source.answered("source");
                    backlog
                }
                Err(error) => {
                    self.gauges.source.failed("source", &error.to_string(), 0);
                    return None;
                }
            },
        };
        *self.gauges.backlog.lock() = Some(backlog);
        Some(backlog)
    }
}

async fn poll(
    group: &GroupReader,
    tenure: &mut Option<(u64, Arc<Grant>)>,
    out: &mpsc::Sender<Reading>,
) -> anyhow::Result<()> {
    let polled = group.poll().await?;
    if let Some((_, over)) = tenure.take_if(|(generation, _)| *generation != polled.generation) {
        over.void.cancel();
    }
    let (_, grant) = tenure.get_or_insert_with(|| (polled.generation, Arc::default()));
    if !polled.records.is_empty() {
        out.send(Reading {
            grant: grant.clone(),
            records: polled.records,
        })
        .await?;
    }
    Ok(())
}

impl Subscription {
    async fn follow(&self, out: &mpsc::Sender<Reading>, gauges: &Gauges) -> anyhow::Result<()> {
        // Only a batch of one tells where an event of Nakadi's stands. A dead relay keeps its
        // partitions until the commit timeout, which only heartbeats allow to be short.
        let (format, batch_limit, commit_seconds) = match self.replicates {
            true => ("replica", 1000, 5),
            false => ("events", 1, 60),
        };
        let request = (self.request(Method::GET, "events"))
            .header(header::ACCEPT_ENCODING, "gzip")
            .query(&[("event_format", format)])
            .query(&[
                ("batch_limit", batch_limit),
                ("batch_flush_timeout", 1),
                ("commit_timeout", commit_seconds),
                ("max_uncommitted_events", UNCOMMITTED_EVENTS),
            ]);
        let stream = timeout(SILENCE, self.end.client.stream(request))
            .await
            .map_err(|_| silence())??;
        gauges.source.answered("source");
        let grant = Arc::new(Grant {
            stream_id: stream.stream_id.clone(),
            ..Grant::default()
        });
        tokio::select! {
            passed = self.pass_on(stream, &grant, out) => passed?,
            () = grant.void.cancelled() => {}
            never = self.keep_alive(&grant), if self.replicates => match never {},
        }
        // A stream that ends at once, again and again, must not become a busy loop.
        sleep(Duration::from_millis(100)).await;
        Ok(())
    }

    async fn pass_on(
        &self,
        mut stream: Batches,
        grant: &Arc<Grant>,
        out: &mpsc::Sender<Reading>,
    ) -> anyhow::Result<()> {
        while let Some(batches) = timeout(SILENCE, stream.next())
            .await
            .map_err(|_| silence())??
        {
            let mut records = Vec::new();
            for batch in batches.iter().filter(|batch| !batch.events.is_empty()) {
                self.unpack(batch, &mut records)
                    .context("the source's stream is not as expected")?;
            }
            if !records.is_empty() {
                out.send(Reading {
                    grant: grant.clone(),
                    records,
                })
                .await?;
            }
        }
        Ok(())
    }

    fn unpack(&self, batch: &Batch, records: &mut Vec<(u32, Record)>) -> anyhow::Result<()> {
        ensure!(
            batch.cursor["event_type"] == self.end.name,
            "it has replayed dead letters"
        );
        let partition = cell(&batch.cursor["partition"]).parse()?;
        for event in &batch.events {
            records.push(match self.replicates {
                true => (partition, serde_json::from_str(event.get())?),
                false => (
                    partition,
                    nakadi::record(event.get(), &cell(&batch.cursor["offset"]))?,
                ),
            });
        }
        Ok(())
    }

    async fn has_progress(&self) -> Result<bool, ClientError> {
        let (end, client) = (&self.end, &self.end.client);
        let committed: Value = client.parse(self.request(Method::GET, "cursors")).await?;
        let partitions: Value = client
            .parse(end.request(Method::GET, &["partitions"]))
            .await?;
        let at = |offset: &Value| offset.as_str().and_then(replica::position);
        Ok(items(&committed["items"]).any(|cursor| {
            items(&partitions).any(|found| {
                found["partition"] == cursor["partition"]
                    && at(&cursor["offset"]) >= at(&found["oldest_available_offset"])
            })
        }))
    }

    async fn definition(&self) -> Result<Value, ClientError> {
        self.end.client.parse(self.resource(Method::GET)).await
    }

    async fn annotate(&self, note: String) -> anyhow::Result<()> {
        let mut definition = self.definition().await?;
        ensure!(definition.is_object(), "the reply is not a subscription");
        if !definition["annotations"].is_object() {
            definition["annotations"] = json!({});
        }
        if definition["annotations"][&self.note_key] != note {
            definition["annotations"][&self.note_key] = note.into();
            let request = self.resource(Method::PUT).json(&definition);
            self.end.client.call(request).await?;
        }
        Ok(())
    }

    fn resource(&self, method: Method) -> RequestBuilder {
        let path = [subscribing::ROOT, &self.id];
        self.end.client.request(method, &path).timeout(SILENCE)
    }

    /// A slow target must not cost the stream its partitions.
    async fn keep_alive(&self, grant: &Grant) -> Infallible {
        loop {
            sleep(HEARTBEAT_INTERVAL).await;
            // If the stream is gone, the next commit says so.
            let _ = self
                .end
                .client
                .call(self.post("heartbeat", grant).timeout(SILENCE))
                .await;
        }
    }

    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        self.end
            .client
            .request(method, &[subscribing::ROOT, &self.id, route])
    }

    fn post(&self, route: &str, grant: &Grant) -> RequestBuilder {
        self.request(Method::POST, route)
            .header("x-nakadi-streamid", &grant.stream_id)
    }
}

fn silence() -> ClientError {
    ClientError::Broken("the stream has fallen silent".to_owned())
}
