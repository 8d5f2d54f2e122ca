//! One attempt to publish or replicate a batch.

use std::io::{self, Write};

use flate2::{Compression, write::GzEncoder};
use reqwest::{Method, RequestBuilder, StatusCode, header};
use rioni_api::PublishingStatus;
use rioni_model::replica::{ReplicaBatch, Replicated};
use rioni_runtime::blocking::off_thread;
use serde_json::Value;

use crate::{
    ClientError, EventTypeClient, Result,
    error::{broken, refusal},
    views::{EventOutcome, read},
};

pub(crate) const KEY_HEADER: &str = "idempotency-key";
const ZSTD_LEVEL: i32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BatchKind {
    Json,
    Avro,
    Tombstones,
}

/// A 200, or a 207 or a 422 with an outcome for each event.
pub struct Published {
    pub status: StatusCode,
    body: Value,
    /// A Nakadi ignores a key, and would store a repeat again.
    pub honours_key: bool,
}

impl Published {
    pub fn outcomes(&self) -> Vec<EventOutcome> {
        read(&self.body)
    }

    /// The index of the first event that failed, and the server's reason.
    pub fn first_failure(&self) -> Option<(usize, Option<String>)> {
        let mut outcomes = self.outcomes().into_iter().enumerate();
        let (index, failed) =
            outcomes.find(|(_, it)| it.status() == Some(PublishingStatus::Failed))?;
        Some((index, failed.detail().map(str::to_owned)))
    }

    /// Leaves those of the batch's events that are to be sent again.
    pub fn remove_submitted<T>(&self, events: &mut Vec<T>) {
        let mut statuses = self.outcomes().into_iter().map(|it| it.status());
        events.retain(|_| statuses.next().flatten() != Some(PublishingStatus::Submitted));
    }
}

impl EventTypeClient {
    pub async fn publish(&self, kind: BatchKind, mut body: Vec<u8>) -> Result<Published> {
        let mut request = self.batch_request(kind);
        if self.client.gzip {
            body = gzip(&body)?;
            request = request.header(header::CONTENT_ENCODING, "gzip");
        }
        self.send_batch(request.body(body)).await
    }

    /// Sends these very bytes under an `Idempotency-Key`, so that a repeat stores nothing twice.
    pub async fn publish_under(
        &self,
        key: &str,
        kind: BatchKind,
        body: Vec<u8>,
    ) -> Result<Published> {
        let request = self.batch_request(kind).header(KEY_HEADER, key);
        self.send_batch(request.body(body)).await
    }

    /// Has the batch checked, and stores nothing.
    pub async fn try_batch(&self, kind: BatchKind, body: Vec<u8>) -> Result<Published> {
        self.client.require("a dry run").await?;
        let request = self.batch_request(kind).query(&[("dry_run", true)]);
        self.send_batch(request.body(body)).await
    }

    /// The inner error is a refusal of some record.
    pub async fn replicate(&self, batch: ReplicaBatch) -> Result<Result<Replicated, Published>> {
        let compress = move || -> io::Result<_> {
            zstd::bulk::compress(&serde_json::to_vec(&batch)?, ZSTD_LEVEL)
        };
        let request = (self.request(Method::POST, &["replica"]))
            .header(header::CONTENT_TYPE, "application/json")
            .header(header::CONTENT_ENCODING, "zstd")
            .body(off_thread(compress).await.map_err(unusable)?);
        let reply = self.send_batch(request).await?;
        Ok(match reply.status {
            StatusCode::OK => Ok(serde_json::from_value(reply.body).map_err(unusable)?),
            _ => Err(reply),
        })
    }

    pub(crate) fn batch_request(&self, kind: BatchKind) -> RequestBuilder {
        let (route, media_type) = match kind {
            BatchKind::Json => ("events", "application/json"),
            BatchKind::Avro => ("events", "application/avro-binary"),
            BatchKind::Tombstones => ("deleted-events", "application/json"),
        };
        let request = self.request(Method::POST, &[route]);
        request.header(header::CONTENT_TYPE, media_type)
    }

    pub(crate) async fn send_batch(&self, request: RequestBuilder) -> Result<Published> {
        let response = self.client.exchange(request).await?;
        let status = response.status();
        let is_problem = (response.headers().get(header::CONTENT_TYPE))
            .is_some_and(|kind| kind.as_bytes().starts_with(b"application/problem"));
        let honours_key = response.headers().contains_key(KEY_HEADER);
        let body = match status {
            StatusCode::OK => {
                serde_json::from_slice(&response.bytes().await.map_err(broken)?).unwrap_or_default()
            }
            StatusCode::MULTI_STATUS | StatusCode::UNPROCESSABLE_ENTITY if !is_problem => {
                response.json().await.map_err(broken)?
            }
            _ => return Err(refusal(response).await),
        };
        Ok(Published {
            status,
            body,
            honours_key,
        })
    }
}

pub(crate) fn gzip(body: &[u8]) -> Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(body).map_err(unusable)?;
    encoder.finish().map_err(unusable)
}

fn unusable(error: impl ToString) -> ClientError {
    ClientError::Unusable(error.to_string())
}
