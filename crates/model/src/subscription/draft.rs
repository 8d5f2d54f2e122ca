//! Subscriptions and cursors as a client sends them, and the rules that they must meet.

use std::collections::BTreeSet;

use serde::Deserialize;
use utoipa::ToSchema;

use super::{
    OnFilterFailure, ReadFrom, Subscription, SubscriptionAuthorization, SubscriptionCursor,
    TypedCursor,
    dead_letter::Policy,
    delivery::{Delivery, DeliveryDraft, Ordering, credentials::GivenSecrets},
};
use crate::{
    access::{AuthorizationDraft, checked_list},
    annotations::{self, Map},
    errors::{FieldErrors, Invalid},
    id::SubscriptionId,
    name::EventTypeName,
    quoted,
    system_types::SystemType,
    timestamp::Timestamp,
};

const MAX_LETTER_LIFETIME_SECONDS: u32 = 3653 * 24 * 3600;

/// A subscription to create or to update. Read-only members are ignored, and unknown ones with a warning.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(expecting = "a subscription object")]
#[schema(as = SubscriptionInput)]
pub struct SubscriptionDraft {
    #[schema(required, value_type = String, min_length = 1, example = "billing")]
    owning_application: Option<String>,
    #[schema(required, value_type = Vec<String>, min_items = 1, example = json!(["order.placed"]))]
    event_types: Option<Vec<String>>,
    /// Default `default`.
    consumer_group: Option<String>,
    /// `begin`, `end` (the default), `cursors`, or a time in RFC 3339.
    #[schema(value_type = Option<String>, example = "begin")]
    read_from: Option<Start>,
    /// The other spelling of a time in `read_from`, beside `begin`.
    read_from_time: Option<Timestamp>,
    /// With `cursors`: one for every partition.
    #[schema(value_type = Option<Vec<TypedCursor>>)]
    initial_cursors: Option<Vec<CursorDraft>>,
    /// A CEL expression over `event`, such as `event.total > 100`. An update keeps the old one if
    /// this is absent, and removes it if this is empty.
    filter: Option<String>,
    /// By default `skip`. An update keeps the old choice if this is absent.
    #[schema(nullable = false)]
    on_filter_failure: Option<OnFilterFailure>,
    /// Deliver Avro's decimals, times and UUIDs as people write them. An update keeps the old choice if this is absent.
    #[schema(nullable = false)]
    logical_types: Option<bool>,
    /// By default, streams. An update keeps the old one if this is absent, and cannot change its mode.
    delivery: Option<DeliveryDraft>,
    /// A dead letter is deleted so long after it was parked; with 0, the default, it stays. At most
    /// ten years. An update keeps the old choice if this is absent.
    dead_letter_lifetime_seconds: Option<u32>,
    #[schema(value_type = Option<SubscriptionAuthorization>)]
    authorization: Option<AuthorizationDraft>,
    #[schema(value_type = Option<std::collections::BTreeMap<String, String>>)]
    annotations: Option<Map>,
    #[schema(value_type = Option<std::collections::BTreeMap<String, String>>)]
    labels: Option<Map>,
}

/// A time is kept as `begin` and a field of its own: Nakadi's clients fail on a new enum value.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Start(ReadFrom, Option<Timestamp>);

impl TryFrom<String> for Start {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match Timestamp::parse(&text) {
            Some(time) => Ok(Self(ReadFrom::Begin, Some(time))),
            None => text
                .parse()
                .map(|start| Self(start, None))
                .map_err(|cause| format!("{cause}, or a time in RFC 3339")),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(expecting = "a cursor object")]
pub struct CursorDraft {
    event_type: Option<String>,
    partition: Option<String>,
    offset: Option<String>,
    cursor_token: Option<String>,
}

impl CursorDraft {
    pub fn typed(self, field: &str, errors: &mut FieldErrors) -> Option<TypedCursor> {
        let mut present = |member, value| errors.present(&format!("{field}[].{member}"), value);
        let event_type = present("event_type", self.event_type);
        let partition = present("partition", self.partition);
        let offset = present("offset", self.offset);
        Some(TypedCursor {
            event_type: event_type?,
            partition: partition?,
            offset: offset?,
        })
    }

    pub fn with_token(
        mut self,
        field: &str,
        errors: &mut FieldErrors,
    ) -> Option<SubscriptionCursor> {
        let token = errors.present(&format!("{field}[].cursor_token"), self.cursor_token.take());
        Some(SubscriptionCursor {
            cursor: self.typed(field, errors)?,
            cursor_token: token?,
        })
    }
}

/// Gives the rule that a filter breaks. The compiler is in `rioni-payload`.
pub type CheckFilter = fn(&str) -> Result<(), String>;

impl SubscriptionDraft {
    /// The values that the subscription itself hides.
    pub fn secrets(&self) -> GivenSecrets {
        (self.delivery.as_ref()).map_or_else(GivenSecrets::default, DeliveryDraft::secrets)
    }

    pub fn create(
        self,
        id: SubscriptionId,
        now: Timestamp,
        check_filter: CheckFilter,
    ) -> Result<Subscription, Invalid> {
        let mut errors = FieldErrors::default();
        let owning_application = self.owning_application.unwrap_or_default();
        let consumer_group = self.consumer_group.unwrap_or_else(|| "default".to_owned());
        errors.require(
            !owning_application.is_empty(),
            "owning_application",
            "is required, and must not be empty",
        );
        errors.require(
            !consumer_group.is_empty(),
            "consumer_group",
            "must not be empty",
        );
        let Start(read_from, time) = self.read_from.unwrap_or(Start(ReadFrom::End, None));
        let read_from_time = time.or(self.read_from_time);
        errors.require(
            read_from_time.is_none() || read_from == ReadFrom::Begin,
            "read_from_time",
            "needs read_from begin",
        );
        annotations::check(self.annotations.as_ref(), self.labels.as_ref(), &mut errors);
        let annotations = self.annotations.unwrap_or_default();
        if let Err(rule) = Policy::of(&annotations) {
            errors.add("annotations", rule);
        }
        let filter = self.filter.filter(|text| !text.trim().is_empty());
        if let Some(Err(rule)) = filter.as_deref().map(check_filter) {
            errors.add("filter", rule);
        }
        let cursors = self.initial_cursors.into_iter().flatten();
        let subscription = Subscription {
            id,
            owning_application,
            event_types: event_types(self.event_types.unwrap_or_default(), &mut errors),
            consumer_group,
            read_from,
            read_from_time,
            initial_cursors: cursors
                .filter_map(|cursor| cursor.typed("initial_cursors", &mut errors))
                .collect(),
            filter,
            on_filter_failure: self.on_filter_failure.unwrap_or_default(),
            logical_types: self.logical_types.unwrap_or_default(),
            delivery: self.delivery.and_then(|draft| draft.checked(&mut errors)),
            dead_letter_lifetime_seconds: errors
                .count(
                    "dead_letter_lifetime_seconds",
                    self.dead_letter_lifetime_seconds,
                    0..=MAX_LETTER_LIFETIME_SECONDS,
                )
                .filter(|seconds| *seconds > 0),
            authorization: self.authorization.map(|section| SubscriptionAuthorization {
                admins: checked_list("authorization.admins", section.admins, &mut errors),
                readers: checked_list("authorization.readers", section.readers, &mut errors),
            }),
            annotations,
            labels: self.labels.unwrap_or_default(),
            created_at: now,
            updated_at: now,
        };
        errors.finish_with(Some(subscription))
    }

    pub fn update(
        mut self,
        old: &Subscription,
        now: Timestamp,
        check_filter: CheckFilter,
    ) -> Result<Subscription, Invalid> {
        self.annotations
            .get_or_insert_with(|| old.annotations.clone());
        self.labels.get_or_insert_with(|| old.labels.clone());
        self.on_filter_failure.get_or_insert(old.on_filter_failure);
        self.logical_types.get_or_insert(old.logical_types);
        self.dead_letter_lifetime_seconds = self
            .dead_letter_lifetime_seconds
            .or(old.dead_letter_lifetime_seconds);
        if let Some((draft, webhook)) = self.delivery.as_mut().zip(old.webhook()) {
            draft.keep_omitted_of(webhook);
        }
        let (keeps_filter, keeps_delivery) = (self.filter.is_none(), self.delivery.is_none());
        let mut new = self.create(old.id, now.after(old.updated_at), check_filter)?;
        new.created_at = old.created_at;
        new.read_from_time = new.read_from_time.or(old.read_from_time);
        if keeps_filter {
            new.filter.clone_from(&old.filter);
        }
        if keeps_delivery {
            new.delivery.clone_from(&old.delivery);
        }

        let mut errors = FieldErrors::default();
        for (field, same) in [
            (
                "owning_application",
                new.owning_application == old.owning_application,
            ),
            ("event_types", new.event_types == old.event_types),
            ("consumer_group", new.consumer_group == old.consumer_group),
            (
                "read_from",
                (new.read_from, new.read_from_time) == (old.read_from, old.read_from_time),
            ),
            (
                "initial_cursors",
                new.initial_cursors == old.initial_cursors,
            ),
            ("delivery.mode", new.mode() == old.mode()),
        ] {
            errors.require(same, field, "cannot be changed: send it as it is stored");
        }
        // Open events have their keys already, and would not be ordered with the later ones.
        errors.require(
            key_source(&new) == key_source(old) || new.mode() != old.mode(),
            "delivery.ordering",
            "cannot be changed to or from key, nor can ordering_key be changed: create another subscription",
        );
        errors.require(
            new.authorization.is_some() || old.authorization.is_none(),
            "authorization",
            "cannot be removed",
        );
        errors.finish_with(Some(new))
    }
}

/// `None` unless it is ordered by key.
fn key_source(of: &Subscription) -> Option<&Option<String>> {
    let by_key = |delivery: &&Delivery| delivery.ordering() == Ordering::Key;
    Some(
        &of.delivery
            .as_ref()
            .filter(by_key)?
            .scheduling()
            .ordering_key,
    )
}

fn event_types(names: Vec<String>, errors: &mut FieldErrors) -> Vec<EventTypeName> {
    errors.require(
        !names.is_empty(),
        "event_types",
        "must name at least one event type",
    );
    let mut sorted = BTreeSet::new();
    for name in names {
        match name.parse() {
            Ok(name) if SystemType::Redrive.is(&name) => errors.add(
                "event_types",
                format!("cannot name {name}: its events find their subscription by themselves"),
            ),
            Ok(name) => _ = sorted.insert(name),
            Err(_) => errors.add(
                "event_types",
                format!("names {}, which does not exist", quoted(&name)),
            ),
        }
    }
    sorted.into_iter().collect()
}
