//! Reading an event type through a subscription, on a Rioni or a Nakadi.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use rioni_api::{EventFormat, FlowParameters, StreamParameters};
use rioni_client::{Batches, ClientError, EventTypeClient, SubscriptionClient};
use rioni_model::{
    cursor::Position,
    replica::{Record, position},
    subscription::{SubscriptionCursor, TypedCursor},
};
use rioni_payload::schema::avro;
use serde_json::json;
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};
use uuid::Uuid;

use super::{
    metrics::Metrics,
    nakadi,
    peer::Peer,
    reader::{Assignment, Fetched},
};

/// Keep-alives come every second, so this much silence is a dead link.
const SILENCE: Duration = Duration::from_secs(20);
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
const UNCOMMITTED_EVENTS: i32 = 200_000;
/// After this many keep-alives in a row, a Nakadi is taken to have nothing more in a partition.
const QUIET_LINES: usize = 5;
/// Above the largest event that a server can be set to take.
const MAX_BATCH_BYTES: usize = 128 << 20;

const UNEXPECTED: &str = "the source's stream is not as expected";

/// How the source sends its events.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Replica,
    Json,
    Avro,
}

pub struct Subscription {
    bus: EventTypeClient,
    pub client: SubscriptionClient,
    /// For all but the stream.
    with_timeout: SubscriptionClient,
    form: Form,
    /// The annotation that holds the note.
    note_key: String,
    /// Of the open stream, by partition.
    activity: Mutex<BTreeMap<u32, Activity>>,
}

#[derive(Default)]
struct Activity {
    read: Option<Position>,
    committed: Option<Position>,
    keep_alives_in_a_row: usize,
}

/// A batch's cursor, and its records.
type Unpacked = (SubscriptionCursor, Vec<Record>);

impl Form {
    /// Nakadi cannot put an event of JSON into a stream of Avro, and a target of JSON wants JSON.
    pub async fn between(
        source: &EventTypeClient,
        replicates: bool,
        target: &Peer,
    ) -> Result<Self, ClientError> {
        let target = match target {
            _ if replicates => return Ok(Self::Replica),
            Peer::Topic(_) => return Ok(Self::Json),
            Peer::Bus(target, _) => target,
        };
        let (ours, theirs) = tokio::try_join!(source.schemas(), target.schemas())?;
        let is_avro = |it: &rioni_client::views::Schema| it.kind() == "avro_schema";
        let is_shared = |version| {
            theirs
                .iter()
                .any(|it| is_avro(it) && it.version() == version)
        };
        Ok(
            match ours.iter().all(|it| is_avro(it) && is_shared(it.version())) {
                true => Self::Avro,
                false => Self::Json,
            },
        )
    }
}

impl Subscription {
    pub fn new(bus: EventTypeClient, id: &str, form: Form, relay_name: &str) -> Self {
        Self {
            client: bus.client.subscription(id),
            with_timeout: bus.client.with_timeout(SILENCE).subscription(id),
            bus,
            form,
            note_key: format!("rioni-relay/checkpoint-{relay_name}"),
            activity: Mutex::default(),
        }
    }

    pub async fn commit(
        &self,
        assignment: &Assignment,
        positions: &BTreeMap<u32, Position>,
    ) -> Result<(), ClientError> {
        let cursor = |(partition, position): (&u32, &Position)| SubscriptionCursor {
            cursor: TypedCursor {
                partition: partition.to_string(),
                offset: position.to_string(),
                event_type: self.bus.name.clone(),
            },
            cursor_token: Uuid::new_v4().to_string(),
        };
        let cursors = Vec::from_iter(positions.iter().map(cursor));
        let outcome = self
            .with_timeout
            .commit(&assignment.stream_id, &cursors)
            .await;
        if outcome.as_ref().is_err_and(|error| !error.is_transient()) {
            assignment.revoked.cancel();
        }
        outcome?;
        for (partition, position) in positions {
            self.activity
                .lock()
                .entry(*partition)
                .or_default()
                .committed = Some(*position);
        }
        Ok(())
    }

    /// `None` while the source does not say. Nakadi never commits past the tombstones at a
    /// partition's end and counts them as unconsumed for ever, so a quiet partition has none.
    pub async fn backlog(&self) -> Option<i64> {
        let stats = self.with_timeout.stats(false).await.ok()?;
        let activity = self.activity.lock();
        let is_quiet = |partition: &str| {
            let found = partition
                .parse()
                .ok()
                .and_then(|partition| activity.get(&partition));
            found
                .is_some_and(|it| it.keep_alives_in_a_row >= QUIET_LINES && it.read <= it.committed)
        };
        let unconsumed = stats.partitions().into_iter().map(|(_, one)| {
            match self.form != Form::Replica && is_quiet(one.partition()) {
                true => Some(0),
                false => one.unconsumed_events(),
            }
        });
        unconsumed.sum()
    }

    pub async fn note(&self) -> Result<Option<String>, ClientError> {
        let found = self.with_timeout.get().await?;
        Ok(found.annotation(&self.note_key).map(str::to_owned))
    }

    pub async fn follow(
        &self,
        out: &mpsc::Sender<Fetched>,
        metrics: &Metrics,
    ) -> anyhow::Result<()> {
        // Only a batch of one tells the offset of a Nakadi's event. A dead relay keeps its
        // partitions until the commit timeout, which only heartbeats allow to be short.
        let (format, batch_limit, commit_seconds) = match self.form {
            Form::Replica => (EventFormat::Replica, 1000, 5),
            Form::Json | Form::Avro => (EventFormat::Plain, 1, 60),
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
            ..Default::default()
        };
        self.activity.lock().clear();
        let stream = match self.form {
            Form::Avro => unless_silent(self.client.stream_avro(parameters, flow)).await?,
            Form::Json | Form::Replica => {
                unless_silent(self.client.stream(parameters, flow)).await?
            }
        };
        metrics.source.answered("source");
        let assignment = Arc::new(Assignment {
            stream_id: stream.stream_id.clone(),
            ..Assignment::default()
        });
        tokio::select! {
            passed = self.forward(stream, &assignment, out) => passed?,
            () = assignment.revoked.cancelled() => {}
            never = self.keep_alive(&assignment), if self.form == Form::Replica => match never {},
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
        let mut unread = Vec::new();
        while let Some(batches) = self.next_batches(&mut stream, &mut unread).await? {
            let mut records = Vec::new();
            // A stream that waits for a partition knows nothing of its backlog.
            let own = batches
                .into_iter()
                .filter(|(cursor, _)| !cursor.is_stand_in());
            for (SubscriptionCursor { cursor, .. }, batch) in own {
                if cursor.event_type != self.bus.name {
                    ensure!(
                        batch.is_empty(),
                        "{UNEXPECTED}: it has replayed dead letters"
                    );
                    continue;
                }
                let partition = cursor.partition.parse().context(UNEXPECTED)?;
                let mut activity = self.activity.lock();
                let activity = activity.entry(partition).or_default();
                activity.keep_alives_in_a_row += 1;
                if let Some(last) = batch.last() {
                    (activity.read, activity.keep_alives_in_a_row) = (Some(last.offset), 0);
                }
                records.extend(batch.into_iter().map(|record| (partition, record)));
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

    /// `unread` is the start of a batch of Avro.
    async fn next_batches(
        &self,
        stream: &mut Batches,
        unread: &mut Vec<u8>,
    ) -> anyhow::Result<Option<Vec<Unpacked>>> {
        if self.form == Form::Avro {
            let Some(bytes) = unless_silent(stream.next_bytes()).await? else {
                return Ok(None);
            };
            unread.extend_from_slice(&bytes);
            return unpack_avro(unread).map(Some).context(UNEXPECTED);
        }
        let unpack = |batch: rioni_client::Batch| {
            let records = batch.events.iter().map(|event| match self.form {
                Form::Replica => Ok(serde_json::from_str(event.get())?),
                _ => nakadi::record(event.get(), batch.cursor.offset()),
            });
            let records = records.collect::<anyhow::Result<_>>()?;
            anyhow::Ok((serde_json::from_value(batch.cursor.json)?, records))
        };
        let batches = unless_silent(stream.next()).await?;
        (batches
            .map(|all| all.into_iter().map(unpack).collect())
            .transpose())
        .map_err(|error: anyhow::Error| error.context(UNEXPECTED))
    }

    pub async fn has_progress(&self) -> Result<bool, ClientError> {
        let committed = self.client.cursors().await?;
        let partitions = self.bus.partitions().await?;
        Ok(committed.iter().any(|cursor| {
            partitions.iter().any(|found| {
                found.partition == cursor.partition()
                    && position(cursor.offset()) >= position(&found.oldest_available_offset)
            })
        }))
    }

    pub async fn annotate(&self, note: String) -> anyhow::Result<()> {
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

/// Takes the whole batches from the front.
fn unpack_avro(unread: &mut Vec<u8>) -> anyhow::Result<Vec<Unpacked>> {
    let (mut batches, mut rest) = (Vec::new(), &unread[..]);
    while let Some(batch) = avro::read_consumption(rest)? {
        let records = batch
            .events
            .iter()
            .map(|event| nakadi::avro_record(event, &batch.cursor.cursor.offset));
        let records = records.collect::<anyhow::Result<_>>()?;
        batches.push((batch.cursor, records));
        rest = batch.rest;
    }
    ensure!(
        rest.len() <= MAX_BATCH_BYTES,
        "a batch is longer than {MAX_BATCH_BYTES} bytes"
    );
    unread.drain(..unread.len() - rest.len());
    Ok(batches)
}

async fn unless_silent<T>(
    next: impl Future<Output = Result<T, ClientError>>,
) -> Result<T, ClientError> {
    let silent = |_| ClientError::Broken("the stream has fallen silent".to_owned());
    timeout(SILENCE, next).await.map_err(silent)?
}
