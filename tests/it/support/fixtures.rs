//! Definitions, events and cursors to start from.

use std::ops::Range;

use serde_json::{Value, json};
use uuid::Uuid;

pub const OCCURRED_AT: &str = "2024-05-06T09:08:07.5+02:00";

/// Variations of a JSON object.
pub trait Vary {
    /// Sets the top-level members of `changes`.
    fn with(&self, changes: Value) -> Value;
    fn without(&self, member: &str) -> Value;
    /// Sets the JSON Schema of a definition, as a string.
    fn with_schema(&self, schema: Value) -> Value;
    /// Sets members of an event's `metadata`.
    fn with_metadata(&self, changes: Value) -> Value;
}

impl Vary for Value {
    fn with(&self, changes: Value) -> Value {
        let mut members = self.as_object().unwrap().clone();
        members.extend(changes.as_object().unwrap().clone());
        members.into()
    }

    fn without(&self, member: &str) -> Value {
        let mut members = self.as_object().unwrap().clone();
        members.shift_remove(member);
        members.into()
    }

    fn with_schema(&self, schema: Value) -> Value {
        self.with(json!({"schema": json_schema(&schema)}))
    }

    fn with_metadata(&self, changes: Value) -> Value {
        self.with(json!({"metadata": self["metadata"].with(changes)}))
    }
}

/// The `schema` member of a definition.
pub fn json_schema(schema: &Value) -> Value {
    json!({"type": "json_schema", "schema": schema.to_string()})
}

/// An event type of one partition that takes any object.
pub fn undefined(name: &str) -> Value {
    json!({"name": name, "owning_application": "shop", "category": "undefined"})
        .with_schema(json!({}))
}

pub fn business(name: &str) -> Value {
    undefined(name)
        .with(json!({"category": "business", "enrichment_strategies": ["metadata_enrichment"]}))
}

pub fn data(name: &str) -> Value {
    business(name).with(json!({"category": "data"}))
}

/// A business event type whose events choose their partition: see [`event_in`].
pub fn user_partitioned(name: &str, partitions: u32) -> Value {
    business(name)
        .with(json!({"partition_strategy": "user_defined", "partition_count": partitions}))
}

/// An undefined event type that is partitioned by the member `key`.
pub fn hashed(name: &str, partitions: u32) -> Value {
    undefined(name).with(json!({
        "partition_strategy": "hash",
        "partition_key_fields": ["key"],
        "partition_count": partitions,
    }))
}

pub fn compacted(name: &str) -> Value {
    business(name).with(json!({"cleanup_policy": "compact"}))
}

pub fn kafka_storage(id: &str, brokers: &str) -> Value {
    json!({"id": id, "storage_type": "kafka", "kafka_configuration": {"bootstrap_servers": brokers}})
}

pub fn statistic(read: i64, write: i64) -> Value {
    json!({
        "messages_per_minute": 10,
        "message_size": 100,
        "read_parallelism": read,
        "write_parallelism": write,
    })
}

pub fn authorization(writer: &str) -> Value {
    let only = |value| json!([{"data_type": "service", "value": value}]);
    json!({"admins": only("admin"), "readers": only("reader"), "writers": only(writer)})
}

/// The members of a business event, with fresh metadata in front.
pub fn event(members: Value) -> Value {
    json!({"metadata": {"eid": Uuid::new_v4(), "occurred_at": OCCURRED_AT}}).with(members)
}

pub fn event_in(partition: u32, n: i64) -> Value {
    event(json!({"n": n})).with_metadata(json!({"partition": partition.to_string()}))
}

/// An event of a compacted type.
pub fn keyed(key: &str, n: i64) -> Value {
    event(json!({"n": n})).with_metadata(json!({"partition_compaction_key": key}))
}

pub fn tombstone(key: &str) -> Value {
    json!({"metadata": {"partition_compaction_key": key}})
}

/// Undefined events `{"n": …}`.
pub fn numbered(range: Range<i64>) -> Vec<Value> {
    range.map(|n| json!({"n": n})).collect()
}

pub fn cursor(partition: u32, offset: &str) -> Value {
    json!({"partition": partition.to_string(), "offset": offset})
}

/// The canonical spelling of an offset in the first timeline.
pub fn offset(number: i64) -> String {
    match number {
        -1 => "001-0001--1".to_owned(),
        _ => format!("001-0001-{number:018}"),
    }
}

/// The inverse of [`offset`]. Any other spelling fails the test.
#[track_caller]
pub fn offset_number(text: &Value) -> i64 {
    let digits = text
        .as_str()
        .and_then(|text| text.strip_prefix("001-0001-"));
    match digits.and_then(|digits| digits.parse().ok()) {
        Some(number) if *text == offset(number) => number,
        _ => panic!("{text} is not a canonical offset"),
    }
}

/// One member of each object in an array.
#[track_caller]
pub fn column(objects: &Value, member: &str) -> Value {
    let objects = objects.as_array().expect("an array");
    objects
        .iter()
        .map(|object| object[member].clone())
        .collect()
}

/// Expects the present time, give or take minutes, in UTC with exactly three decimals.
#[track_caller]
pub fn assert_recent_timestamp(value: &Value) {
    let text = value.as_str().expect("a timestamp");
    let time = chrono::DateTime::parse_from_rfc3339(text).unwrap().to_utc();
    assert_eq!(
        text,
        time.to_rfc3339_opts(chrono::SecondsFormat::Millis, true)
    );
    assert!(
        (chrono::Utc::now() - time).num_minutes().abs() < 10,
        "{text} is not recent"
    );
}
