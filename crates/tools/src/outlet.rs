//! Writes a command's own JSON objects to an event type or a topic, which it makes if need be.

use std::time::Duration;

use anyhow::{Context, bail};
use reqwest::{Method, StatusCode};
use rioni_client::{Retry, Sender};
use rioni_log::{PlainTopic, Shortfall};
use rioni_model::{
    cursor::Position,
    replica::{Blob, Record},
};
use rioni_runtime::clock;
use serde_json::json;
use uuid::Uuid;

use crate::end::{BusEnd, End};

const TIMEOUT: Duration = Duration::from_secs(300);
const EVENTS_AT_ONCE: usize = 1000;

pub enum Outlet {
    Bus { end: BusEnd, has_metadata: bool },
    Topic(Box<PlainTopic>),
}

impl Outlet {
    pub async fn open(end: End) -> anyhow::Result<Self> {
        match end {
            End::Bus(end) => {
                let found = end.definition().await?;
                if found.is_none() {
                    end.create(&BusEnd::open_definition(&end.name)).await?;
                }
                let has_metadata = found.is_some_and(|found| found["category"] != "undefined");
                Ok(Self::Bus { end, has_metadata })
            }
            End::Topic(end) => {
                let topic = PlainTopic::open(&end.settings, &end.topic).await?;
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
                Self::Bus { end, has_metadata } => publish(end, lines, *has_metadata).await?,
                Self::Topic(topic) => append(topic, lines).await?,
            }
        }
        Ok(())
    }
}

impl BusEnd {
    /// Of an event type that takes any object.
    pub fn open_definition(name: &str) -> serde_json::Value {
        json!({
            "name": name, "owning_application": "rioni", "category": "undefined",
            "schema": {"type": "json_schema", "schema": "{}"},
        })
    }

    /// False if another caller was first.
    pub async fn create(&self, definition: &serde_json::Value) -> anyhow::Result<bool> {
        match self
            .client
            .send(Method::POST, &["event-types"], definition)
            .await
        {
            Err(error) if error.status() == Some(StatusCode::CONFLICT) => Ok(false),
            created => created
                .map(|_| true)
                .with_context(|| format!("cannot create {}", self.name)),
        }
    }
}

async fn publish(end: &BusEnd, lines: &[String], has_metadata: bool) -> anyhow::Result<()> {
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
    let mut sender = Sender::new(&end.client, &end.name, false, true, retry);
    let sent = sender
        .send(&Vec::from_iter(events.iter().map(String::as_str)))
        .await;
    if let Some(doubt) = sender.doubt() {
        tracing::warn!(event_type = end.name, "{doubt}");
    }
    match sent? {
        Some(rejection) => bail!("{} refuses an event: {}", end.name, rejection.cause),
        None => Ok(()),
    }
}

async fn append(topic: &PlainTopic, lines: &[String]) -> anyhow::Result<()> {
    let record = |line: &String| Record {
        value: Some(Blob(line.clone().into())),
        omitted: false,
        ..Record::omitted_at(Position::start_of(1))
    };
    let (mut records, started) = (
        Vec::from_iter(lines.iter().map(record)),
        std::time::Instant::now(),
    );
    while let Err(Shortfall {
        stored,
        is_refusal,
        cause,
    }) = topic.append(0, &records).await
    {
        if is_refusal || started.elapsed() > TIMEOUT {
            bail!("the topic does not take a record: {cause}");
        }
        records.drain(..stored);
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Ok(())
}
