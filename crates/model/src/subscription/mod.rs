//! A subscription, as the API returns it. Its stored form, in `rioni-store`, shares the inner types.

pub mod assignment;
pub mod dead_letter;
pub mod delivery;
pub mod draft;
pub mod ending;
pub mod event_copy;
pub mod health;
pub mod standby;
pub mod window;

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::delivery::{Delivery, Mode, Webhook};
use super::{
    access::Attribute, name::EventTypeName, system_types::SystemType, text_enum,
    timestamp::Timestamp,
};
use crate::id::SubscriptionId;

text_enum! {
    /// Where a subscription starts.
    ReadFrom { Begin = "begin", End = "end", Cursors = "cursors" }
}

text_enum! {
    /// What becomes of an event on which the filter fails: it is only counted, or kept as a dead letter too.
    #[derive(Default)]
    OnFilterFailure { #[default] Skip = "skip", Park = "park" }
}

impl OnFilterFailure {
    fn is_skip(&self) -> bool {
        *self == Self::Skip
    }
}

/// A group of consumers whose positions the bus keeps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Subscription {
    #[schema(value_type = String, format = "uuid", example = "038fc871-1d2c-4e2e-aa29-1579e8f2e71f")]
    pub id: SubscriptionId,
    pub owning_application: String,
    /// Sorted.
    pub event_types: Vec<EventTypeName>,
    pub consumer_group: String,
    pub read_from: ReadFrom,
    /// With `begin`: events appended before this time are left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub read_from_time: Option<Timestamp>,
    pub initial_cursors: Vec<TypedCursor>,
    /// A CEL expression over `event`. Only events for which it is true are delivered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub filter: Option<String>,
    /// Absent for `skip`.
    #[serde(default, skip_serializing_if = "OnFilterFailure::is_skip")]
    pub on_filter_failure: OnFilterFailure,
    /// Whether Avro's decimals, times and UUIDs are delivered as people write them. Absent for false.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub logical_types: bool,
    /// Absent for a subscription that is read by streams.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<delivery::DeliveryDraft>, nullable = false)]
    pub delivery: Option<Delivery>,
    /// A dead letter is deleted so long after it was parked. Absent if it stays.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub dead_letter_lifetime_seconds: Option<u32>,
    pub authorization: Option<SubscriptionAuthorization>,
    pub annotations: BTreeMap<String, String>,
    pub labels: BTreeMap<String, String>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

/// Who may manage a subscription, and who may consume from it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SubscriptionAuthorization {
    pub admins: Vec<Attribute>,
    pub readers: Vec<Attribute>,
}

/// A cursor that names its event type.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TypedCursor {
    #[schema(example = "0")]
    pub partition: String,
    #[schema(example = "001-0001-000000000000000004")]
    pub offset: String,
    #[schema(example = "order.placed")]
    pub event_type: String,
}

/// A cursor as a subscription's stream sends it, and as a commit returns it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SubscriptionCursor {
    #[serde(flatten)]
    pub cursor: TypedCursor,
    /// Required in a commit, but never verified.
    #[schema(example = "b75c3102-98a4-4385-a5fd-b96f1d7872f2")]
    pub cursor_token: String,
}

impl SubscriptionCursor {
    const STAND_IN_TOKEN: &str = "5d0c8a52-93e1-8b47-a6f0-1c7e2b94d358";

    /// For a line of a stream that has no partition. Committing it does nothing.
    pub fn stand_in(cursor: TypedCursor) -> Self {
        let cursor_token = Self::STAND_IN_TOKEN.to_owned();
        Self {
            cursor,
            cursor_token,
        }
    }

    pub fn is_stand_in(&self) -> bool {
        self.cursor_token == Self::STAND_IN_TOKEN
    }
}

/// One partition of one event type.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PartitionKey {
    pub event_type: EventTypeName,
    pub partition: u32,
}

impl PartitionKey {
    pub fn is_redrive(&self) -> bool {
        SystemType::Redrive.is(&self.event_type)
    }

    pub fn cursor(&self, offset: impl ToString) -> TypedCursor {
        TypedCursor {
            partition: self.partition.to_string(),
            offset: offset.to_string(),
            event_type: self.event_type.to_string(),
        }
    }
}

impl fmt::Display for PartitionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "partition {} of {}", self.partition, self.event_type)
    }
}

impl Subscription {
    pub fn mode(&self) -> Mode {
        match self.delivery {
            None => Mode::Stream,
            Some(Delivery::Queue(_)) => Mode::Queue,
            Some(Delivery::Webhook(_)) => Mode::Webhook,
        }
    }

    pub fn webhook(&self) -> Option<&Webhook> {
        match &self.delivery {
            Some(Delivery::Webhook(webhook)) => Some(webhook),
            Some(Delivery::Queue(_)) | None => None,
        }
    }

    /// Whether it has no filter, and is neither a queue nor a webhook.
    pub fn is_plain(&self) -> bool {
        self.filter.is_none() && self.delivery.is_none()
    }

    /// Whether the bus parks events for it by itself. Any stream's consumer can reject one too.
    pub fn parks_events(&self) -> bool {
        self.delivery.is_some()
            || self.on_filter_failure == OnFilterFailure::Park
            || dead_letter::Policy::of(&self.annotations)
                .is_ok_and(|it| it.is_some_and(|it| it.park))
    }

    pub fn delivers_like(&self, other: &Self) -> bool {
        self.filters_like(other)
            && self.delivery == other.delivery
            && self.logical_types == other.logical_types
    }

    pub fn filters_like(&self, other: &Self) -> bool {
        self.filter == other.filter && self.on_filter_failure == other.on_filter_failure
    }

    /// The subscribed event type of that name.
    pub fn event_type(&self, name: &str) -> Option<&EventTypeName> {
        let index = self
            .event_types
            .binary_search_by(|known| known.as_str().cmp(name))
            .ok()?;
        self.event_types.get(index)
    }

    /// Nakadi's archiver subscribes to everything, so it must not keep an event type from being deleted.
    pub fn is_archiver(&self) -> bool {
        self.owning_application == "nakadi_archiver" && self.consumer_group == "nakadi_to_s3"
    }
}
