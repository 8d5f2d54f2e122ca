//! Sends events in order, and tries again what can be tried again.

use reqwest::{Method, StatusCode, header};
use serde_json::Value;
use uuid::Uuid;

use super::{Client, ClientError, Result, Retry, UNEXPLAINED, broken, refusal};

const KEY_HEADER: &str = "idempotency-key";

pub struct Sender<'a> {
    client: &'a Client,
    event_type: &'a str,
    dry_run: bool,
    uses_keys: bool,
    retry: Retry,
    pub stored: u64,
    /// Events that were sent without a clear answer, and so may be stored more often than counted.
    pub in_doubt: u64,
    /// Whether the server has taken a batch and passed over its key.
    ignores_keys: bool,
}

/// The first event that the server will not take. All before it are stored, and none after it.
pub struct Rejection {
    pub index: usize,
    pub cause: String,
}

enum Verdict {
    Stored,
    /// Nothing was stored. A refusal of the body as a whole does not say which event is at fault.
    Refused {
        index: Option<usize>,
        cause: String,
    },
}

struct Answer {
    status: StatusCode,
    /// Those of a 207 or a 422.
    items: Vec<Value>,
    /// Nakadi passes over a key, and would store a repeat again.
    honours_key: bool,
}

impl<'a> Sender<'a> {
    pub fn new(
        client: &'a Client,
        event_type: &'a str,
        dry_run: bool,
        uses_keys: bool,
        retry: Retry,
    ) -> Self {
        Self {
            client,
            event_type,
            dry_run,
            uses_keys,
            retry,
            stored: 0,
            in_doubt: 0,
            ignores_keys: false,
        }
    }

    pub async fn send(&mut self, events: &[&str]) -> Result<Option<Rejection>> {
        while self.dry_run
            && let Err(error) = self.client.require("a dry run").await
        {
            self.retry.after(error).await?;
        }
        let (mut start, mut size) = (0, events.len());
        while start < events.len() {
            let part = &events[start..events.len().min(start + size)];
            match self.store(part).await? {
                Verdict::Stored => start += part.len(),
                Verdict::Refused { index, cause } if part.len() == 1 || index == Some(0) => {
                    return Ok(Some(Rejection {
                        index: start,
                        cause,
                    }));
                }
                Verdict::Refused { index, .. } => size = index.unwrap_or(part.len() / 2),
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

    async fn store(&mut self, events: &[&str]) -> Result<Verdict> {
        let mut pending = events.to_vec();
        let mut key = Uuid::new_v4();
        let earlier_doubt = self.in_doubt;
        // What is left in doubt if the present key turns out to be honoured.
        let mut settled_doubt = earlier_doubt;
        loop {
            // Counted ahead, so that the count is right if the run is interrupted.
            let doubt = self.in_doubt;
            self.in_doubt = doubt.max(earlier_doubt + pending.len() as u64);
            let answer = self.post(&pending, key).await;
            if !answer.as_ref().is_err_and(leaves_doubt) {
                self.in_doubt = doubt;
            }
            let Answer {
                status,
                items,
                honours_key,
            } = match answer {
                Ok(answer) => answer,
                Err(error)
                    if pending.len() == events.len()
                        && matches!(
                            error.status(),
                            Some(StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE)
                        ) =>
                {
                    return Ok(Verdict::Refused {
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
                    self.retry.wait_out(error).await?;
                    continue;
                }
                Err(error) => {
                    self.retry.after(error).await?;
                    continue;
                }
            };
            self.ignores_keys |= self.uses_keys && status.is_success() && !honours_key;
            let failed = items
                .iter()
                .position(|item| item["publishing_status"] == "failed");
            let detail = failed
                .and_then(|index| items[index]["detail"].as_str())
                .unwrap_or("the server gave no reason")
                .to_owned();
            match status {
                StatusCode::UNPROCESSABLE_ENTITY if pending.len() == events.len() => {
                    return Ok(Verdict::Refused {
                        index: failed.filter(|index| *index < events.len()),
                        cause: detail,
                    });
                }
                StatusCode::UNPROCESSABLE_ENTITY => {
                    return Err(ClientError::Refused {
                        status,
                        detail,
                        retry_after: None,
                    });
                }
                StatusCode::MULTI_STATUS => {
                    if !honours_key {
                        let before = pending.len();
                        let mut submitted = items
                            .iter()
                            .map(|item| item["publishing_status"] == "submitted");
                        pending.retain(|_| submitted.next() != Some(true));
                        self.stored += (before - pending.len()) as u64;
                        key = Uuid::new_v4();
                        settled_doubt = doubt.max(earlier_doubt + pending.len() as u64);
                    }
                    self.in_doubt = doubt.max(earlier_doubt + pending.len() as u64);
                    self.retry
                        .after(ClientError::Refused {
                            status: StatusCode::SERVICE_UNAVAILABLE,
                            detail,
                            retry_after: None,
                        })
                        .await?;
                }
                _ => {
                    self.stored += pending.len() as u64;
                    if honours_key {
                        self.in_doubt = settled_doubt;
                    }
                    self.retry.succeeded();
                    return Ok(Verdict::Stored);
                }
            }
        }
    }

    async fn post(&self, events: &[&str], key: Uuid) -> Result<Answer> {
        let request = self
            .client
            .request(Method::POST, &["event-types", self.event_type, "events"]);
        let request = if self.dry_run {
            request.query(&[("dry_run", "true")])
        } else if self.uses_keys {
            request.header(KEY_HEADER, key.to_string())
        } else {
            request
        };
        let request = request
            .header(header::CONTENT_TYPE, "application/json")
            .body(format!("[{}]", events.join(",")));
        let Published {
            status,
            body,
            honours_key,
        } = self.client.publish(request).await?;
        let items = serde_json::from_value(body).unwrap_or_default();
        Ok(Answer {
            status,
            items,
            honours_key,
        })
    }
}

/// A 200, or a 207 or a 422 with its items.
pub struct Published {
    pub status: StatusCode,
    pub body: Value,
    honours_key: bool,
}

impl Client {
    pub async fn publish(&self, request: reqwest::RequestBuilder) -> Result<Published> {
        let response = self.exchange(request).await?;
        let (status, headers) = (response.status(), response.headers());
        let is_problem = (headers.get(header::CONTENT_TYPE))
            .is_some_and(|kind| kind.as_bytes().starts_with(b"application/problem"));
        let honours_key = headers.contains_key(KEY_HEADER);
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

/// A bus's own 503 says that nothing was written; a proxy's 502, 503 or 504 cannot know.
fn leaves_doubt(error: &ClientError) -> bool {
    match error {
        ClientError::Broken(_) => true,
        ClientError::Refused { status, detail, .. } => match status.as_u16() {
            500 | 502 | 504 => true,
            503 => detail.starts_with(UNEXPLAINED),
            _ => false,
        },
        ClientError::Unreachable { .. } | ClientError::Unusable(_) => false,
    }
}

/// The server counts lines within one request, which would mislead beside those of the file.
fn without_place(detail: &str) -> &str {
    match detail.split_once("): ") {
        Some((place, cause)) if place.starts_with("cannot read the event at index") => cause,
        _ => detail,
    }
}
