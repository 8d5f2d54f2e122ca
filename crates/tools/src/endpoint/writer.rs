//! Writes a command's own JSON objects to an event type or a topic, which it makes if need be.

use std::time::{Duration, Instant};

use anyhow::bail;
use rioni_client::{BatchSender, EventTypeClient, Retry};
use rioni_log::PlainTopic;
use rioni_model::{
    cursor::Position,
    replica::{Blob, Record},
};
use rioni_runtime::clock;
use serde_json::json;
use uuid::Uuid;

use super::{Endpoint, create_event_type, open_definition};

const TIMEOUT: Duration = Duration::from_secs(300);
const EVENTS_AT_ONCE: usize = 1000;

#[expect(clippy::large_enum_variant, reason = "a command has one")]
pub enum JsonWriter {
    Bus {
        endpoint: EventTypeClient,
        has_metadata: bool,
    },
    Topic(Box<PlainTopic>),
}

impl JsonWriter {
    pub async fn open(endpoint: Endpoint) -> anyhow::Result<Self> {
        match endpoint {
            Endpoint::Bus(endpoint) => {
                let found = endpoint.find().await?;
                if found.is_none() {
                    create_event_type(&endpoint, &open_definition(&endpoint.name)).await?;
                }
                let has_metadata = found.is_some_and(|found| found.category() != Some("undefined"));
                Ok(Self::Bus {
                    endpoint,
                    has_metadata,
                })
            }
            Endpoint::Topic(endpoint) => {
                let topic = PlainTopic::open(&endpoint.settings, &endpoint.topic).await?;
                if topic.partitions().await?.is_none() {
                    topic.create(1, Default::default()).await?;
                }
                Ok(Self::Topic(Box::new(topic)))
            }
        }
    }

    /// Each line is an object with at least one member. It waits out an outage of some minutes.
    pub async fn send(&mut self, lines: &[String]) -> anyhow::Result<()> {
        for lines in lines.chunks(EVENTS_AT_ONCE) {
            match self {
                Self::Bus {
                    endpoint,
                    has_metadata,
                } => publish(endpoint, lines, *has_metadata).await?,
                Self::Topic(topic) => append(topic, lines).await?,
            }
        }
        Ok(())
    }
}

async fn publish(
    endpoint: &EventTypeClient,
    lines: &[String],
    has_metadata: bool,
) -> anyhow::Result<()> {
    let event = |line: &String| match line.strip_prefix('{').filter(|_| has_metadata) {
        Some(members) => {
            let metadata = json!({"eid": Uuid::new_v4(), "occurred_at": clock::now()});
            format!("{{\"metadata\":{metadata},{members}")
        }
        None => line.clone(),
    };
    let events = Vec::from_iter(lines.iter().map(event));
    let mut retry = Retry::new(TIMEOUT, |cause| tracing::warn!("{cause}"));
    retry.succeeded();
    let mut producer = BatchSender::new(endpoint, false, true, retry);
    let sent = producer
        .send(&Vec::from_iter(events.iter().map(String::as_str)))
        .await;
    if let Some(doubt) = producer.doubt() {
        tracing::warn!(event_type = endpoint.name, "{doubt}");
    }
    match sent? {
        Some(rejection) => bail!("{} refuses an event: {}", endpoint.name, rejection.cause),
        None => Ok(()),
    }
}

async fn append(topic: &PlainTopic, lines: &[String]) -> anyhow::Result<()> {
    let record = |line: &String| Record {
        value: Some(Blob(line.clone().into())),
        omitted: false,
        ..Record::omitted_at(Position::start_of(1))
    };
    let mut records = Vec::from_iter(lines.iter().map(record));
    let started = Instant::now();
    while let Err(error) = topic.append(0, &records).await {
        if error.is_refusal || started.elapsed() > TIMEOUT {
            bail!("the topic does not take a record: {}", error.cause);
        }
        records.drain(..error.stored);
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Ok(())
}
