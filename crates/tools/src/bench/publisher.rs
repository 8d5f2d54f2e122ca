//! Publishing the load over HTTP.

use std::{ops::Range, time::Duration};

use reqwest::StatusCode;
use rioni_client::{BatchKind, ClientError, EventTypeClient, Retry};
use rioni_terminal::output::cell;

use crate::load::{Events, Publisher};

const TIMEOUT: Duration = Duration::from_secs(60);

pub struct HttpPublisher<'a> {
    pub event_types: &'a [EventTypeClient],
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
        let event_type = &self.event_types[destination];
        let mut pending = Vec::from_iter(numbers);
        let mut backoff = Backoff::new();
        loop {
            let body = array(events, &pending);
            let error = match event_type.publish(BatchKind::Json, body).await {
                Ok(reply) if reply.status == StatusCode::OK => return Ok(backoff.retries),
                Ok(reply) if reply.status == StatusCode::MULTI_STATUS => {
                    reply.remove_submitted(&mut pending);
                    let cause = reply.first_failure().map(|(_, cause)| cell(cause));
                    let cause = cause.unwrap_or_default();
                    let detail = format!("a batch was stored only in part: {cause}");
                    ClientError::refused(StatusCode::SERVICE_UNAVAILABLE, detail)
                }
                Ok(reply) => ClientError::unexplained(reply.status),
                Err(error) => error,
            };
            if error.status() == Some(StatusCode::UNPROCESSABLE_ENTITY) {
                let context = format!("{} does not take the benchmark's orders", event_type.name);
                return Err(anyhow::Error::new(error).context(context));
            }
            backoff.after(error).await?;
        }
    }
}

/// Waits out overload and quotas. Any other error spoils the measurement, and so ends it.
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
        self.retry.back_off(error).await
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
