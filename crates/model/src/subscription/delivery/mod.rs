//! How a queue or a webhook delivers. These JSON forms are also the stored ones.

pub mod credentials;
mod draft;

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use self::credentials::{Hidden, OAuth2};
pub use self::draft::DeliveryDraft;
use crate::text_enum;

pub const MAX_LEASE_SECONDS: u32 = 12 * 3600;
/// A leap year.
pub const MAX_DELAY_SECONDS: u32 = 366 * 24 * 3600;

text_enum! {
    /// Consumers open streams, workers lease single events, or the bus sends them to a URL.
    #[schema(as = DeliveryMode)]
    Mode { Stream = "stream", Queue = "queue", Webhook = "webhook" }
}

text_enum! {
    /// An event waits until those before it in its `partition`, or with its `key`, are accepted or parked.
    #[schema(as = WebhookOrdering)]
    Ordering { Partition = "partition", Key = "key", Unordered = "none" }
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
    Webhook(Box<Webhook>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    pub max_attempts: u32,
    pub max_open_events: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backoff {
    pub min_backoff_ms: u32,
    pub max_backoff_ms: u32,
}

/// What decides when an event's turn comes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scheduling {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ordering_key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_before: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delay_seconds: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Queue {
    pub lease_seconds: u32,
    /// `key`, or absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ordering: Option<Ordering>,
    #[serde(flatten)]
    pub backoff: Option<Backoff>,
    #[serde(flatten)]
    pub bounds: Bounds,
    #[serde(flatten)]
    pub scheduling: Scheduling,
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
    #[serde(flatten)]
    pub backoff: Backoff,
    #[serde(flatten)]
    pub bounds: Bounds,
    #[serde(flatten)]
    pub scheduling: Scheduling,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fields: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, Hidden>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oauth2: Option<OAuth2>,
}

impl Delivery {
    pub fn bounds(&self) -> Bounds {
        match self {
            Self::Queue(queue) => queue.bounds,
            Self::Webhook(webhook) => webhook.bounds,
        }
    }

    pub fn ordering(&self) -> Ordering {
        match self {
            Self::Queue(queue) => queue.ordering.unwrap_or(Ordering::Unordered),
            Self::Webhook(webhook) => webhook.ordering,
        }
    }

    pub fn scheduling(&self) -> &Scheduling {
        match self {
            Self::Queue(queue) => &queue.scheduling,
            Self::Webhook(webhook) => &webhook.scheduling,
        }
    }

    pub fn backoff(&self) -> Option<Backoff> {
        match self {
            Self::Queue(queue) => queue.backoff,
            Self::Webhook(webhook) => Some(webhook.backoff),
        }
    }

    /// Whether a release from before store format 12 would deliver it rightly.
    pub fn suits_earlier_releases(&self) -> bool {
        self.ordering() != Ordering::Key
            && *self.scheduling() == Scheduling::default()
            && match self {
                Self::Queue(queue) => queue.backoff.is_none(),
                Self::Webhook(webhook) => webhook.fields.is_none() && !webhook.has_credentials(),
            }
    }
}

impl Webhook {
    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds.into())
    }

    pub fn has_credentials(&self) -> bool {
        !self.headers.is_empty() || self.oauth2.is_some()
    }
}

impl Backoff {
    /// The wait after so many failed attempts. `chance`, from 0 to 1, picks it from the upper half of the range.
    pub fn after(self, attempts: u32, chance: f64) -> Duration {
        let doubled = u64::from(self.min_backoff_ms) << attempts.clamp(1, 32);
        let longest = Duration::from_millis(doubled.min(self.max_backoff_ms.into()));
        let shortest = (longest / 2).max(Duration::from_millis(self.min_backoff_ms.into()));
        shortest + (longest - shortest).mul_f64(chance)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::errors::FieldErrors;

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
            let waits =
                [0.0, 1.0].map(|chance| webhook.backoff.after(attempts, chance).as_millis());
            assert_eq!(waits, range, "after {attempts}");
        }
    }
}
