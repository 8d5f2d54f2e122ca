//! Publishing the load over HTTP.

use std::{ops::Range, time::Duration};

use reqwest::{Method, StatusCode, header};
use rioni_client::{Client, ClientError, Retry};
use rioni_terminal::{items, output::cell};

use crate::load::{Events, Publisher};

const TIMEOUT: Duration = Duration::from_secs(60);

pub struct HttpPublisher<'a> {
    pub client: &'a Client,
    pub event_types: &'a [String],
}

impl Publisher for HttpPublisher<'_> {
    fn destinations(&self) -> usize {
        self.event_types.len()
    }

    async fn publish(
        &self,
        destination: usize,
        events: &Events,
        numbers: Range<u32>,
    ) -> anyhow::Result<u64> {
        let path = ["event-types", &self.event_types[destination], "events"];
        let (mut pending, mut backoff) = (Vec::from_iter(numbers), Backoff::new());
        loop {
            let request = (self.client.request(Method::POST, &path))
                .header(header::CONTENT_TYPE, "application/json")
                .body(array(events, &pending));
            let error = match self.client.call(request).await {
                Ok(reply) if reply.status == StatusCode::MULTI_STATUS => {
                    let mut stored =
                        items(&reply.body).map(|item| item["publishing_status"] == "submitted");
                    pending.retain(|_| stored.next() != Some(true));
                    let failed =
                        items(&reply.body).find(|item| item["publishing_status"] == "failed");
                    let cause = failed.map(|item| cell(&item["detail"])).unwrap_or_default();
                    ClientError::Refused {
                        status: StatusCode::SERVICE_UNAVAILABLE,
                        detail: format!("a batch was stored only in part: {cause}"),
                        retry_after: None,
                    }
                }
                Ok(_) => return Ok(backoff.retries),
                Err(error) if error.status() == Some(StatusCode::UNPROCESSABLE_ENTITY) => {
                    let context = format!("{} does not take the benchmark's orders", path[1]);
                    return Err(anyhow::Error::new(error).context(context));
                }
                Err(error) => error,
            };
            backoff.after(error).await?;
        }
    }
}

/// Waits out overload and quotas. Any other fault spoils the measurement, and so ends it.
pub struct Backoff {
    retry: Retry,
    retries: u64,
}

impl Backoff {
    pub fn new() -> Self {
        Self {
            retry: Retry::new(TIMEOUT, |_| {}),
            retries: 0,
        }
    }

    pub async fn after(&mut self, error: ClientError) -> Result<(), ClientError> {
        if !matches!(error.status().map(u16::from), Some(429 | 503)) {
            return Err(error);
        }
        self.retries += 1;
        self.retry.wait_out(error).await
    }
}

fn array(events: &Events, numbers: &[u32]) -> Vec<u8> {
    let bytes: usize = numbers.iter().map(|&number| events.size(number) + 1).sum();
    let mut body = Vec::with_capacity(bytes + 1);
    body.push(b'[');
    for (index, &number) in numbers.iter().enumerate() {
        if index > 0 {
            body.push(b',');
        }
        events.write(number, &mut body);
    }
    body.push(b']');
    body
}
