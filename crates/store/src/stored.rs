//! The JSON that the store keeps in its columns.
//!
//! Earlier and later releases read it, so it must not follow a change to the API. Each resource that
//! the API returns has a form of its own here, which stops compiling when the resource gains a field.
//! The test pins the text of every form, with the smaller types inside it.

use std::{collections::BTreeMap, sync::Arc};

use rioni_model::{
    access::{Attribute, Authorization, Identity},
    compatibility::CompatibilityRule,
    event_type::*,
    gateway::Gateway,
    id::{LetterId, SubscriptionId},
    name::EventTypeName,
    renumbering::Renumbering,
    schema_version::{SchemaDialect, SchemaType, SchemaVersion, Version},
    sha256_hex,
    source::TopicSource,
    storage::KafkaConfiguration,
    subscription::{
        OnFilterFailure, PartitionKey, ReadFrom, Subscription, SubscriptionAuthorization,
        TypedCursor,
        dead_letter::{DeadLetter, Strikes},
        delivery::Delivery,
        window::Waiting,
    },
    timestamp::Timestamp,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Deserializer, Serializer, value::RawValue};

use super::{
    Result, Signal, StoredAttempt, StoredFailure, damaged,
    row::{Columns, FromColumns},
    window::Range,
};

const ENCODES: &str = "stored types have only string keys";

pub trait Stored: Sized {
    fn encode(&self) -> String;
    fn decode(text: &str) -> Result<Self>;
}

macro_rules! stored {
    ($($type:ty => $form:ty,)+) => {$(
        impl Stored for $type {
            fn encode(&self) -> String {
                let mut json = Vec::with_capacity(128);
                <$form>::serialize(self, &mut Serializer::new(&mut json)).expect(ENCODES);
                String::from_utf8(json).expect("JSON is UTF-8")
            }

            fn decode(text: &str) -> Result<Self> {
                let mut json = Deserializer::from_str(text);
                let value = <$form>::deserialize(&mut json).map_err(damaged)?;
                json.end().map(|()| value).map_err(damaged)
            }
        }

        impl FromColumns for $type {
            fn read(columns: &mut Columns) -> Result<Self> {
                Self::decode(columns.decode()?)
            }
        }
    )+};
}

stored! {
    EventType => EventTypeForm,
    SchemaVersion => SchemaVersionForm,
    Subscription => SubscriptionForm,
    DeadLetter => DeadLetterForm,
    KafkaConfiguration => KafkaConfigurationForm,
    StoredFailure => Self,
    Vec<StoredAttempt> => Self,
    Vec<Range> => Self,
    Waiting => Self,
    Arc<Identity> => Self,
    Attribute => Self,
    Gateway => Self,
    Renumbering => Self,
    Signal => Self,
    Strikes => Self,
    Vec<PartitionKey> => Self,
    Vec<i64> => Self,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "EventType")]
struct EventTypeForm {
    name: EventTypeName,
    owning_application: String,
    category: Category,
    enrichment_strategies: Vec<EnrichmentStrategy>,
    partition_strategy: PartitionStrategy,
    partition_key_fields: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    partition_hash: Option<PartitionHash>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    partition_order: Option<Vec<u32>>,
    partition_count: u32,
    cleanup_policy: CleanupPolicy,
    ordering_key_fields: Vec<String>,
    ordering_instance_ids: Vec<String>,
    #[serde(with = "SchemaVersionForm")]
    schema: SchemaVersion,
    default_statistic: Option<Statistic>,
    options: Options,
    authorization: Option<Authorization>,
    compatibility_mode: CompatibilityMode,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    compatibility_rule: Option<CompatibilityRule>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    audience: Option<Audience>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    event_owner_selector: Option<OwnerSelector>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    source: Option<TopicSource>,
    annotations: BTreeMap<String, String>,
    labels: BTreeMap<String, String>,
    created_at: Timestamp,
    updated_at: Timestamp,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "SchemaVersion")]
struct SchemaVersionForm {
    #[serde(rename = "type")]
    kind: SchemaType,
    schema: String,
    #[serde(
        rename = "draft",
        default,
        skip_serializing_if = "SchemaDialect::is_nakadi"
    )]
    dialect: SchemaDialect,
    version: Version,
    created_at: Timestamp,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Subscription")]
struct SubscriptionForm {
    id: SubscriptionId,
    owning_application: String,
    event_types: Vec<EventTypeName>,
    consumer_group: String,
    read_from: ReadFrom,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    read_from_time: Option<Timestamp>,
    initial_cursors: Vec<TypedCursor>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    filter: Option<String>,
    #[serde(default, skip_serializing_if = "is_skip")]
    on_filter_failure: OnFilterFailure,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    logical_types: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    delivery: Option<Delivery>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    dead_letter_lifetime_seconds: Option<u32>,
    authorization: Option<SubscriptionAuthorization>,
    annotations: BTreeMap<String, String>,
    labels: BTreeMap<String, String>,
    created_at: Timestamp,
    updated_at: Timestamp,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "DeadLetter")]
struct DeadLetterForm {
    id: LetterId,
    subscription_id: SubscriptionId,
    event_type: EventTypeName,
    partition: String,
    offset: String,
    reason: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    filter_failed: bool,
    parked_at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    replayed_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    owner: Option<Attribute>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ordering_key: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    avro: Option<String>,
    // Null in the store for Avro, whose JSON form may be far larger. Earlier releases need the member.
    event: Option<Box<RawValue>>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "KafkaConfiguration")]
struct KafkaConfigurationForm {
    #[serde(default)]
    bootstrap_servers: String,
    #[serde(default)]
    options: BTreeMap<String, String>,
    #[serde(default)]
    secrets: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    replication_factor: Option<u16>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    min_insync_replicas: Option<u16>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    topic_settings: BTreeMap<String, Option<String>>,
}

fn is_skip(action: &OnFilterFailure) -> bool {
    *action == OnFilterFailure::Skip
}

/// What makes two subscriptions the same one.
pub fn identity(of: &Subscription) -> String {
    let key = (&of.owning_application, &of.consumer_group, &of.event_types);
    sha256_hex(&to_json(&key))
}

/// The text in which a listing searches for an encoded [`Attribute`].
pub fn readers(of: &Subscription) -> String {
    to_json(&of.authorization.as_ref().map(|section| &section.readers))
}

/// For plain strings, the lists that queries take, and the progress that a caller keeps under a key.
pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect(ENCODES)
}

pub fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(damaged)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXTS: &str = include_str!("stored_forms.txt");
    type Rewrite = fn(&str) -> String;

    #[test]
    fn stored_texts_are_read_and_written_back_unchanged() {
        let forms: [(&str, Rewrite); _] = [
            ("event_type", rewrite::<EventType>),
            ("schema_version", rewrite::<SchemaVersion>),
            ("subscription", rewrite::<Subscription>),
            ("dead_letter", rewrite::<DeadLetter>),
            ("delivery_failure", rewrite::<StoredFailure>),
            ("attempts", rewrite::<Vec<StoredAttempt>>),
            ("page", rewrite::<Vec<Range>>),
            ("waiting", rewrite::<Waiting>),
            ("storage", rewrite::<KafkaConfiguration>),
            ("principal", rewrite::<Arc<Identity>>),
            ("gateway", rewrite::<Gateway>),
            ("renumbering", rewrite::<Renumbering>),
            ("signal", rewrite::<Signal>),
            ("strikes", rewrite::<Strikes>),
            ("claims", rewrite::<Vec<PartitionKey>>),
        ];
        for line in TEXTS.lines() {
            let (name, text) = line.split_once(' ').unwrap();
            let (_, rewrite) = forms.iter().find(|form| form.0 == name).unwrap();
            assert_eq!(rewrite(text), text);
        }
    }

    /// An optional member that is added to an inner type would otherwise go unnoticed.
    #[test]
    fn the_first_texts_have_every_optional_member() {
        let first = |name| TEXTS.lines().find_map(|it| it.strip_prefix(name)).unwrap();
        let event_type = EventType::decode(first("event_type ")).unwrap();
        let subscription = Subscription::decode(first("subscription ")).unwrap();
        let fields = format!("{event_type:?} {subscription:?}");
        assert!(!fields.contains(": None"), "{fields}");
    }

    fn rewrite<T: Stored>(text: &str) -> String {
        T::decode(text).expect(text).encode()
    }
}
