//! How a queue or a webhook delivers. These JSON forms are also the stored ones.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use crate::{errors::FieldErrors, text_enum};

pub const MAX_LEASE_SECONDS: u32 = 12 * 3600;
const MAX_BACKOFF_MS: u32 = 24 * 3600 * 1000;
const MAX_URL_BYTES: usize = 2048;

text_enum! {
    /// Consumers open streams, workers lease single events, or the bus sends them to a URL.
    #[schema(as = DeliveryMode)]
    Mode { Stream = "stream", Queue = "queue", Webhook = "webhook" }
}

text_enum! {
    /// With `partition`, an event waits until those before it in its partition are accepted or parked.
    #[schema(as = WebhookOrdering)]
    Ordering { Partition = "partition", Unordered = "none" }
}

text_enum! {
    /// Events as they were published, or CloudEvents: structured (in batches, the batch form) or binary.
    #[schema(as = WebhookFormat)]
    Format { Plain = "events", Structured = "cloudevents", Binary = "cloudevents_binary" }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "mode", rename_all = "lowercase")]
pub enum Delivery {
    Queue(Queue),
    Webhook(Webhook),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    pub max_attempts: u32,
    pub max_open_events: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Queue {
    pub lease_seconds: u32,
    #[serde(flatten)]
    pub bounds: Bounds,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Webhook {
    pub url: String,
    pub format: Format,
    pub batch_limit: u32,
    pub ordering: Ordering,
    pub max_concurrency: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_requests_per_second: Option<u32>,
    pub timeout_seconds: u32,
    pub min_backoff_ms: u32,
    pub max_backoff_ms: u32,
    #[serde(flatten)]
    pub bounds: Bounds,
}

impl Delivery {
    pub fn bounds(&self) -> Bounds {
        match self {
            Self::Queue(queue) => queue.bounds,
            Self::Webhook(webhook) => webhook.bounds,
        }
    }
}

impl Webhook {
    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds.into())
    }

    /// The wait after so many failed attempts. `chance`, from 0 to 1, picks it from the upper half of the range.
    pub fn backoff(&self, attempts: u32, chance: f64) -> Duration {
        let doubled = u64::from(self.min_backoff_ms) << attempts.clamp(1, 32);
        let longest = Duration::from_millis(doubled.min(self.max_backoff_ms.into()));
        let shortest = (longest / 2).max(Duration::from_millis(self.min_backoff_ms.into()));
        shortest + (longest - shortest).mul_f64(chance)
    }
}

/// How a subscription delivers. Each mode takes only its own members, and replies give them all.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(expecting = "a delivery object", deny_unknown_fields)]
#[schema(as = Delivery)]
pub struct DeliveryDraft {
    mode: Mode,
    /// After so many attempts an event is parked. Default 5 for a queue and 20 for a webhook, at most 1000.
    max_attempts: Option<u32>,
    /// Events read from the log and not yet accepted or parked. Default 1000, at most 10,000.
    max_open_events: Option<u32>,
    /// Queue: how long a worker has an event to itself. Default 30, at most 43,200.
    lease_seconds: Option<u32>,
    /// Webhook: where events are posted. Required.
    url: Option<String>,
    /// Webhook: default `events`.
    #[schema(nullable = false)]
    format: Option<Format>,
    /// Webhook: with 1, the default, the body is the event. With more it is an array. At most 1000.
    batch_limit: Option<u32>,
    /// Webhook: default `partition`.
    #[schema(nullable = false)]
    ordering: Option<Ordering>,
    /// Webhook: requests at once. Default 8, at most 100.
    max_concurrency: Option<u32>,
    /// Webhook: by default there is no cap.
    max_requests_per_second: Option<u32>,
    /// Webhook: for one request. Default 15, at most 60.
    timeout_seconds: Option<u32>,
    /// Webhook: the least wait before a retry. Default 1000.
    min_backoff_ms: Option<u32>,
    /// Webhook: the wait doubles up to this. Default 600,000, at most a day.
    max_backoff_ms: Option<u32>,
}

impl DeliveryDraft {
    /// `None` for streams.
    pub fn checked(mut self, errors: &mut FieldErrors) -> Option<Delivery> {
        let delivery = match self.mode {
            Mode::Stream => None,
            Mode::Queue => {
                let lease = self.lease_seconds.take();
                Some(Delivery::Queue(Queue {
                    lease_seconds: count("lease_seconds", lease, MAX_LEASE_SECONDS, errors)
                        .unwrap_or(30),
                    bounds: self.take_bounds(5, errors),
                }))
            }
            Mode::Webhook => Some(Delivery::Webhook(self.take_webhook(errors))),
        };
        for (member, is_left) in [
            ("max_attempts", self.max_attempts.is_some()),
            ("max_open_events", self.max_open_events.is_some()),
            ("lease_seconds", self.lease_seconds.is_some()),
            ("url", self.url.is_some()),
            ("format", self.format.is_some()),
            ("batch_limit", self.batch_limit.is_some()),
            ("ordering", self.ordering.is_some()),
            ("max_concurrency", self.max_concurrency.is_some()),
            (
                "max_requests_per_second",
                self.max_requests_per_second.is_some(),
            ),
            ("timeout_seconds", self.timeout_seconds.is_some()),
            ("min_backoff_ms", self.min_backoff_ms.is_some()),
            ("max_backoff_ms", self.max_backoff_ms.is_some()),
        ] {
            let rule = format_args!("does not apply to the mode {}", self.mode);
            errors.require(!is_left, &format!("delivery.{member}"), rule);
        }
        delivery
    }

    fn take_bounds(&mut self, usual_attempts: u32, errors: &mut FieldErrors) -> Bounds {
        let mut take =
            |member, given: &mut Option<u32>, most| count(member, given.take(), most, errors);
        Bounds {
            max_attempts: take("max_attempts", &mut self.max_attempts, 1000)
                .unwrap_or(usual_attempts),
            max_open_events: take("max_open_events", &mut self.max_open_events, 10_000)
                .unwrap_or(1000),
        }
    }

    fn take_webhook(&mut self, errors: &mut FieldErrors) -> Webhook {
        let url = errors.present("delivery.url", self.url.take());
        if let Some(Err(rule)) = url.as_deref().map(check_url) {
            errors.add("delivery.url", rule);
        }
        let mut take =
            |member, given: &mut Option<u32>, most| count(member, given.take(), most, errors);
        let usual_shortest = self.max_backoff_ms.unwrap_or(u32::MAX).clamp(1, 1000);
        let shortest = take("min_backoff_ms", &mut self.min_backoff_ms, MAX_BACKOFF_MS)
            .unwrap_or(usual_shortest);
        let cap = &mut self.max_requests_per_second;
        let webhook = Webhook {
            url: url.unwrap_or_default(),
            format: self.format.take().unwrap_or(Format::Plain),
            batch_limit: take("batch_limit", &mut self.batch_limit, 1000).unwrap_or(1),
            ordering: self.ordering.take().unwrap_or(Ordering::Partition),
            max_concurrency: take("max_concurrency", &mut self.max_concurrency, 100).unwrap_or(8),
            max_requests_per_second: take("max_requests_per_second", cap, 100_000),
            timeout_seconds: take("timeout_seconds", &mut self.timeout_seconds, 60).unwrap_or(15),
            min_backoff_ms: shortest,
            max_backoff_ms: take("max_backoff_ms", &mut self.max_backoff_ms, MAX_BACKOFF_MS)
                .unwrap_or(shortest.max(600_000)),
            bounds: self.take_bounds(20, errors),
        };
        errors.require(
            shortest <= webhook.max_backoff_ms,
            "delivery.max_backoff_ms",
            "must be at least min_backoff_ms",
        );
        errors.require(
            webhook.format != Format::Binary || webhook.batch_limit == 1,
            "delivery.batch_limit",
            "must be 1 with the format cloudevents_binary",
        );
        webhook
    }
}

fn count(member: &str, given: Option<u32>, most: u32, errors: &mut FieldErrors) -> Option<u32> {
    errors.count(&format!("delivery.{member}"), given, 1..=most)
}

fn check_url(text: &str) -> Result<(), String> {
    if text.len() > MAX_URL_BYTES || text.contains(char::is_control) {
        return Err(format!("must be one line of at most {MAX_URL_BYTES} bytes"));
    }
    let url = Url::parse(text).map_err(|cause| format!("is not a URL: {cause}"))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("must start with https:// or http://".to_owned());
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err(
            "must not hold credentials, since listings show it; verify the signature instead"
                .to_owned(),
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_wait_doubles_between_its_bounds() {
        let draft = json!({"mode": "webhook", "url": "http://a", "min_backoff_ms": 100, "max_backoff_ms": 1000});
        let draft: DeliveryDraft = serde_json::from_value(draft).unwrap();
        let Some(Delivery::Webhook(webhook)) = draft.checked(&mut FieldErrors::default()) else {
            panic!("not a webhook");
        };
        for (attempts, range) in [
            (1, [100, 200]),
            (2, [200, 400]),
            (4, [500, 1000]),
            (1000, [500, 1000]),
        ] {
            let waits = [0.0, 1.0].map(|chance| webhook.backoff(attempts, chance).as_millis());
            assert_eq!(waits, range, "after {attempts}");
        }
    }
}
