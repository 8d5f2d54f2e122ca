//! Sends events in order, and tries again what can be tried again.

use reqwest::{StatusCode, header};
use rioni_runtime::blocking::off_thread;
use uuid::Uuid;

use crate::{
    BatchKind, ClientError, EventTypeClient, Published, Result, Retry,
    error::UNEXPLAINED,
    publish::{KEY_HEADER, gzip},
};

const MIN_GZIP_BYTES: usize = 1024;

/// For a caller that makes its own batches. [`super::Producer`] is the easier way.
pub struct BatchSender<'a> {
    event_type: &'a EventTypeClient,
    dry_run: bool,
    uses_keys: bool,
    retry: Retry,
    pub(super) kind: BatchKind,
    /// How many events of the last call are stored, from its first.
    pub(super) settled: usize,
    pub stored: u64,
    /// Events that were sent without a clear answer, and so may be stored more often than counted.
    pub in_doubt: u64,
    /// Whether the server has taken a batch and ignored its key.
    ignores_keys: bool,
}

/// The first event that the server will not take. All before it are stored, and none after it.
pub struct Rejection {
    pub index: usize,
    pub cause: String,
}

enum Outcome {
    Stored,
    /// Nothing was stored. A refusal of the body as a whole does not say which event is wrong.
    Refused {
        index: Option<usize>,
        cause: String,
    },
}

impl<'a> BatchSender<'a> {
    pub fn new(
        event_type: &'a EventTypeClient,
        dry_run: bool,
        uses_keys: bool,
        retry: Retry,
    ) -> Self {
        Self {
            event_type,
            dry_run,
            uses_keys,
            retry,
            kind: BatchKind::Json,
            settled: 0,
            stored: 0,
            in_doubt: 0,
            ignores_keys: false,
        }
    }

    pub async fn send(&mut self, events: &[&str]) -> Result<Option<Rejection>> {
        self.settled = 0;
        while self.dry_run
            && let Err(error) = self.event_type.client.require("a dry run").await
        {
            self.retry.after(error).await?;
        }
        let mut size = events.len();
        while self.settled < events.len() {
            let start = self.settled;
            let part = &events[start..events.len().min(start + size)];
            match self.store(part).await? {
                Outcome::Stored => self.settled += part.len(),
                Outcome::Refused { index, cause } if part.len() == 1 || index == Some(0) => {
                    return Ok(Some(Rejection {
                        index: start,
                        cause,
                    }));
                }
                Outcome::Refused { index, .. } => size = index.unwrap_or(part.len() / 2),
            }
        }
        Ok(None)
    }

    /// What the user must be told, if some events are in doubt.
    pub fn doubt(&self) -> Option<String> {
        let count = self.in_doubt;
        let consequence = match self.ignores_keys {
            true => "the server ignores Idempotency-Key, so they may be stored twice",
            false => "may be stored beyond the count",
        };
        (count > 0 && !self.dry_run)
            .then(|| format!("{count} events were sent without a clear answer, and {consequence}"))
    }

    async fn store(&mut self, events: &[&str]) -> Result<Outcome> {
        let mut pending = events.to_vec();
        let mut key = Uuid::new_v4();
        let earlier_doubt = self.in_doubt;
        // What is left in doubt if the present key turns out to be honoured.
        let mut settled_doubt = earlier_doubt;
        // After a 207, what is left could not go under a new key without a duplicate.
        let mut is_begun = false;
        loop {
            // Counted ahead, so that the count is right if the run is interrupted.
            let doubt = self.in_doubt;
            self.in_doubt = doubt.max(earlier_doubt + pending.len() as u64);
            let answer = self.post(&pending, key).await;
            if !answer.as_ref().is_err_and(leaves_doubt) {
                self.in_doubt = doubt;
            }
            let reply = match answer {
                Ok(reply) => reply,
                Err(error)
                    if !is_begun
                        && matches!(
                            error.status(),
                            Some(StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE)
                        ) =>
                {
                    return Ok(Outcome::Refused {
                        index: None,
                        cause: without_place(&error.to_string()).to_owned(),
                    });
                }
                // An earlier try with this key is still at work.
                Err(
                    error @ ClientError::Refused {
                        status: StatusCode::CONFLICT,
                        retry_after: Some(_),
                        ..
                    },
                ) => {
                    self.in_doubt = doubt.max(earlier_doubt + pending.len() as u64);
                    self.retry.back_off(error).await?;
                    continue;
                }
                Err(error) => {
                    self.retry.after(error).await?;
                    continue;
                }
            };
            let Published {
                status,
                honours_key,
                ..
            } = reply;
            self.ignores_keys |= self.uses_keys && status.is_success() && !honours_key;
            let (failed, detail) = reply.first_failure().unzip();
            let detail = detail
                .flatten()
                .unwrap_or_else(|| "the server gave no reason".to_owned());
            match status {
                StatusCode::UNPROCESSABLE_ENTITY if !is_begun => {
                    return Ok(Outcome::Refused {
                        index: failed.filter(|index| *index < events.len()),
                        cause: detail,
                    });
                }
                StatusCode::UNPROCESSABLE_ENTITY => {
                    return Err(ClientError::refused(status, detail));
                }
                StatusCode::MULTI_STATUS => {
                    if !honours_key {
                        let before = pending.len();
                        reply.remove_submitted(&mut pending);
                        self.stored += (before - pending.len()) as u64;
                        key = Uuid::new_v4();
                        settled_doubt = doubt.max(earlier_doubt + pending.len() as u64);
                    }
                    is_begun = honours_key || pending.len() < events.len();
                    self.in_doubt = doubt.max(earlier_doubt + pending.len() as u64);
                    let error = ClientError::refused(StatusCode::SERVICE_UNAVAILABLE, detail);
                    self.retry.after(error).await?;
                }
                _ => {
                    self.stored += pending.len() as u64;
                    if honours_key {
                        self.in_doubt = settled_doubt;
                    }
                    self.retry.succeeded();
                    return Ok(Outcome::Stored);
                }
            }
        }
    }

    async fn post(&self, events: &[&str], key: Uuid) -> Result<Published> {
        let mut request = self.event_type.batch_request(self.kind);
        if self.dry_run {
            request = request.query(&[("dry_run", "true")]);
        } else if self.uses_keys {
            request = request.header(KEY_HEADER, key.to_string());
        }
        let mut body = format!("[{}]", events.join(",")).into_bytes();
        if self.event_type.client.gzip && body.len() >= MIN_GZIP_BYTES {
            body = off_thread(move || gzip(&body)).await?;
            request = request.header(header::CONTENT_ENCODING, "gzip");
        }
        self.event_type.send_batch(request.body(body)).await
    }
}

/// A bus's own 503 says that nothing was written; a proxy's 502, 503 or 504 cannot know.
fn leaves_doubt(error: &ClientError) -> bool {
    match error {
        ClientError::Broken(_) => true,
        ClientError::Refused { status, detail, .. } => match status.as_u16() {
            500 | 502 | 504 => true,
            503 => detail.starts_with(UNEXPLAINED),
            _ => false,
        },
        ClientError::Unreachable { .. }
        | ClientError::Unusable(_)
        | ClientError::Misconfigured(_) => false,
    }
}

/// The server counts lines within one request, which would mislead beside those of the file.
fn without_place(detail: &str) -> &str {
    match detail.split_once("): ") {
        Some((place, cause)) if place.starts_with("cannot read the event at index") => cause,
        _ => detail,
    }
}
