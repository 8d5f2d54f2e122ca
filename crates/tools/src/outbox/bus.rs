//! What the outbox asks the bus.

use std::time::Duration;

use reqwest::StatusCode;
use rioni_client::{
    BatchKind, Client, ClientError, EventTypeClient, Published, Result, views::EventType,
};
use rioni_model::name::EventTypeName;
use uuid::Uuid;

use super::batches::{Batch, body_of};

const CHECK_TIMEOUT: Duration = Duration::from_secs(3);
/// A node may take 5 seconds to search its log, 5 to find a writer and 10 to write.
const TIMEOUT: Duration = Duration::from_secs(30);
pub const IGNORES_KEYS: &str = "the reply does not echo the Idempotency-Key, so the server, or a proxy before it, ignores the key";

/// Whether the bus answers, and takes the credentials.
pub async fn check(client: &Client) -> Result<()> {
    let client = client.with_timeout(CHECK_TIMEOUT);
    client.require("the outbox").await?;
    match client.event_type("rioni.outbox").find().await {
        Err(error) if !matches!(error.status().map(u16::from), Some(403 | 429)) => Err(error),
        _ => Ok(()),
    }
}

pub enum Outcome {
    Stored,
    /// It may be stored, and no repeat will tell.
    InDoubt(String),
    /// For what it holds, or for its size, or because its key was used with another body.
    Refused(String),
}

/// One event type.
pub struct Target(EventTypeClient);

impl Target {
    pub fn new(client: &Client, name: &str) -> Self {
        Self(client.with_timeout(TIMEOUT).event_type(name))
    }

    pub async fn definition(&self) -> Result<EventType> {
        let name = self.0.name.parse::<EventTypeName>();
        name.map_err(|error| ClientError::Unusable(error.to_string()))?;
        self.0.get().await
    }

    /// Fails unless this caller may publish, and keys are honoured. An empty batch stores nothing.
    pub async fn probe(&self) -> Result<()> {
        match self.send_nothing(&Uuid::new_v4().to_string()).await? {
            reply if reply.honours_key => Ok(()),
            _ => Err(ClientError::Unusable(IGNORES_KEYS.to_owned())),
        }
    }

    /// Whether the bus has begun to store a batch of this caller under the key, and remembers it.
    /// It refuses another body then. Call [`Self::probe`] first, to rule out other refusals.
    pub async fn knows(&self, key: &str) -> Result<bool> {
        match self.send_nothing(key).await {
            Err(error) if error.status() == Some(StatusCode::UNPROCESSABLE_ENTITY) => Ok(true),
            reply => reply.map(|_| false),
        }
    }

    async fn send_nothing(&self, key: &str) -> Result<Published> {
        (self.0.publish_under(key, BatchKind::Json, b"[]".into())).await
    }

    /// After an error, the same batch is to be sent again.
    pub async fn publish(&self, batch: &Batch) -> Result<Outcome> {
        let body = batch.body.as_bytes().to_vec();
        match self.0.publish_under(&batch.key, batch.kind, body).await {
            Ok(reply) => match reply.status {
                StatusCode::OK => Ok(Outcome::Stored),
                StatusCode::UNPROCESSABLE_ENTITY => Ok(Outcome::Refused(fault_in(&reply).1)),
                _ if !reply.honours_key => Ok(Outcome::InDoubt(IGNORES_KEYS.to_owned())),
                status => Err(ClientError::refused(status, fault_in(&reply).1)),
            },
            Err(error) => match error.status().map(u16::from) {
                Some(400 | 413 | 422) => Ok(Outcome::Refused(error.to_string())),
                Some(410) => Ok(Outcome::InDoubt(error.to_string())),
                _ => Err(error),
            },
        }
    }

    /// Finds refused events by dry runs, and returns their indexes and causes. The bus names one
    /// event of a batch at most, so the parts grow while they pass and shrink when they do not.
    pub async fn sift(&self, kind: BatchKind, events: &[&str]) -> Result<Vec<(usize, String)>> {
        let (mut refused, mut start, mut size) = (Vec::new(), 0, events.len());
        while start < events.len() {
            let part = &events[start..events.len().min(start + size)];
            let fault = match self.0.try_batch(kind, body_of(part).into()).await {
                Ok(reply) => (reply.status != StatusCode::OK).then(|| fault_in(&reply)),
                Err(error) if matches!(error.status().map(u16::from), Some(400 | 413)) => {
                    Some((None, error.to_string()))
                }
                Err(error) if refused.is_empty() => return Err(error),
                // Under a quota, a search that began anew each time might never end.
                Err(_) => break,
            };
            (start, size) = match fault {
                None => (start + part.len(), 2 * part.len()),
                Some((None, _)) if part.len() > 1 => (start, part.len() / 2),
                Some((index, cause)) => {
                    let index = index.unwrap_or(0).min(part.len() - 1);
                    refused.push((start + index, cause));
                    (start + index + 1, 2 * index + 1)
                }
            };
        }
        Ok(refused)
    }
}

/// The event that failed, if the reply names one, and the cause.
fn fault_in(reply: &Published) -> (Option<usize>, String) {
    let (index, detail) = reply.first_failure().unzip();
    let of_all = || Some(reply.outcomes().first()?.detail()?.to_owned());
    let cause = detail.flatten().or_else(of_all);
    (
        index,
        cause.unwrap_or_else(|| "the server gave no reason".to_owned()),
    )
}
