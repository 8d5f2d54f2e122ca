//! Leasing and acknowledging a queue's events.

use rioni_model::{subscription::TypedCursor, text_enum};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::EventFormat;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(expecting = "an object")]
pub struct ReceiveRequest {
    /// Default 10, at most 1000.
    pub max_events: Option<u32>,
    /// How long to wait if there is no event. Default 0, at most 60.
    pub wait_seconds: Option<u32>,
    /// Default: the queue's.
    pub lease_seconds: Option<u32>,
    /// `events`, the default, or `cloudevents`.
    pub event_format: Option<EventFormat>,
}

impl ReceiveRequest {
    pub fn may_wait(&self) -> bool {
        self.wait_seconds.is_some_and(|seconds| seconds > 0)
    }
}

#[derive(Default, Serialize, ToSchema)]
pub struct LeasedEvent {
    /// Names this lease in an acknowledgement.
    pub receipt: String,
    /// 1 for the first delivery.
    pub attempt: u32,
    pub cursor: TypedCursor,
    #[schema(value_type = Object)]
    pub event: (),
}

text_enum! {
    /// The event is done, is to be delivered again, is to be parked, needs more time, or is put off without spending an attempt.
    AckAction { Accept = "accept", Release = "release", Reject = "reject", Renew = "renew", Defer = "defer" }
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(expecting = "an acknowledgement object")]
pub struct Ack {
    pub receipt: String,
    pub action: AckAction,
    /// With `release`, the delay before the next delivery: default the queue's backoff, or 0. With `renew`, the new
    /// lease: default the queue's. With `defer` it is required, and at most a year.
    pub seconds: Option<u32>,
    /// With `release` or `reject`: what the dead letter says. Its first 300 characters are kept.
    pub reason: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct AckOutcome {
    pub receipt: String,
    pub result: AckResult,
}

text_enum! {
    /// `stale`: the event is settled already, or was leased again. `dead_letters_full`: it could not
    /// be parked, and is delivered again in a minute. `too_many_waiting`: it could not be deferred, and is still leased.
    AckResult { Done = "done", Stale = "stale", DeadLettersFull = "dead_letters_full", TooManyWaiting = "too_many_waiting" }
}

#[derive(ToSchema)]
pub struct LeasedEvents {
    pub items: Vec<LeasedEvent>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Acks {
    /// At most 1000.
    pub items: Vec<Ack>,
}

#[derive(Serialize, ToSchema)]
pub struct AckOutcomes {
    pub items: Vec<AckOutcome>,
}
