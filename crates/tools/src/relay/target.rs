//! One attempt to write one partition's records.

use std::time::Duration;

use reqwest::StatusCode;
use rioni_api::PublishingStatus;
use rioni_client::{ClientError, EventTypeClient, Published};
use rioni_log::LogError;
use rioni_model::replica::{Record, ReplicaBatch};
use serde_json::json;

use super::{nakadi, pace::USUAL_BYTES, peer::Peer};

const BATCH_EVENTS: usize = 10_000;
const REPLICA_BATCH_EVENTS: usize = 50_000;
/// A link that silently drops packets must not hold a partition for long.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(45);

pub struct WriteError {
    /// How many of the first records are stored.
    pub stored: usize,
    pub kind: WriteErrorKind,
}

pub enum WriteErrorKind {
    /// The target refuses one of the remaining records. `culprit` is its index among them, if known.
    Refused {
        culprit: Option<usize>,
        cause: String,
    },
    Other(anyhow::Error),
}

impl WriteError {
    pub fn refusal(culprit: Option<usize>, cause: impl ToString) -> Self {
        Self {
            stored: 0,
            kind: WriteErrorKind::Refused {
                culprit,
                cause: cause.to_string(),
            },
        }
    }

    pub fn other(error: impl Into<anyhow::Error>) -> Self {
        Self {
            stored: 0,
            kind: WriteErrorKind::Other(error.into()),
        }
    }

    fn after(mut self, stored: usize) -> Self {
        self.stored += stored;
        self
    }
}

impl Peer {
    /// Bytes and events.
    pub fn batch_limits(&self) -> (usize, usize) {
        match self {
            // Escapes can make the body several times as large.
            Self::Bus(_, Some(limits)) => (
                limits.max_batch_bytes / 4,
                REPLICA_BATCH_EVENTS.min(limits.max_batch_events),
            ),
            _ => (USUAL_BYTES, BATCH_EVENTS),
        }
    }

    /// Returns how many of the first records the target had already.
    pub async fn write(
        &self,
        source: &str,
        partition: u32,
        records: &[Record],
    ) -> Result<usize, WriteError> {
        match self {
            Self::Bus(bus, Some(_)) => {
                let replica_batch = ReplicaBatch {
                    source: source.to_owned(),
                    partition,
                    records: records.to_vec(),
                };
                let sent = with_timeout(bus).replicate(replica_batch).await;
                match sent.map_err(request_error)? {
                    Ok(replicated) => Ok(replicated.known.min(records.len())),
                    Err(reply) => Err(refusal_in(&reply, Some)),
                }
            }
            Self::Bus(bus, None) => {
                let mut stored = 0;
                while stored < records.len() {
                    let published = publish(bus, partition, &records[stored..]).await;
                    stored += published.map_err(|error| error.after(stored))?;
                }
                Ok(0)
            }
            Self::Topic(topic) => match topic.append(partition, records).await {
                Ok(()) => Ok(0),
                Err(error) => Err(match error.is_refusal {
                    true => WriteError::refusal(None, error.cause),
                    false => WriteError::other(LogError::Unavailable(error.cause)),
                }
                .after(error.stored)),
            },
        }
    }
}

/// An ordinary publish takes one kind of record. Returns how many of the first records are done.
async fn publish(
    bus: &EventTypeClient,
    partition: u32,
    records: &[Record],
) -> Result<usize, WriteError> {
    let batch = nakadi::next_batch(&bus.name, partition, records)?;
    if batch.indexes.is_empty() {
        return Ok(batch.length);
    }
    let sent = with_timeout(bus).publish(batch.kind, batch.body).await;
    let reply = sent.map_err(request_error)?;
    let place = |index: usize| batch.indexes.get(index).copied();
    match reply.status {
        StatusCode::OK => Ok(batch.length),
        StatusCode::MULTI_STATUS => {
            let outcomes = reply.outcomes();
            let first = (outcomes.iter())
                .position(|it| it.status() != Some(PublishingStatus::Submitted))
                .unwrap_or(0);
            let detail = json!(outcomes.get(first).and_then(|it| it.detail()));
            let cause = format!("the target stored only a part of a batch: {detail}");
            Err(WriteError::other(ClientError::Broken(cause)).after(place(first).unwrap_or(0)))
        }
        _ => Err(refusal_in(&reply, place)),
    }
}

/// `place` turns an index in the request into one among the records.
fn refusal_in(reply: &Published, place: impl Fn(usize) -> Option<usize>) -> WriteError {
    let failed = reply.first_failure().map(|(index, _)| index);
    let outcomes = reply.outcomes();
    let detail = outcomes.get(failed.unwrap_or(0)).and_then(|it| it.detail());
    let detail = detail.filter(|text| !text.is_empty());
    WriteError::refusal(
        failed.and_then(place),
        detail.unwrap_or("the server gave no reason"),
    )
}

fn with_timeout(bus: &EventTypeClient) -> EventTypeClient {
    let client = bus.client.with_timeout(REQUEST_TIMEOUT);
    client.event_type(&bus.name)
}

fn request_error(error: ClientError) -> WriteError {
    match error.status().map(u16::from) {
        Some(400 | 413) => WriteError::refusal(None, error),
        _ => WriteError::other(error),
    }
}
