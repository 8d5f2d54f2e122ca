//! A registered event type, as its producers and consumers use it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::api::Call;
use super::{Api, Delivered, Stream, cursor, offset_number};

#[derive(Clone)]
pub struct EventType {
    api: Api,
    /// `/event-types/NAME`.
    path: String,
}

impl Api {
    /// Registers the definition, and expects success.
    pub async fn create(&self, definition: Value) -> EventType {
        self.post("/event-types")
            .json(&definition)
            .await
            .expect_empty(201);
        self.event_type(definition["name"].as_str().unwrap())
    }

    /// A handle that goes through this node.
    pub fn event_type(&self, name: &str) -> EventType {
        EventType {
            api: self.clone(),
            path: format!("/event-types/{name}"),
        }
    }
}

impl EventType {
    /// `rest` follows the event type's own path, as in `get("/partitions")`.
    pub fn get(&self, rest: &str) -> Call {
        self.api.get(&format!("{}{rest}", self.path))
    }

    pub fn post(&self, rest: &str) -> Call {
        self.api.post(&format!("{}{rest}", self.path))
    }

    pub fn put(&self, definition: &Value) -> Call {
        self.api.put(&self.path).json(definition)
    }

    pub fn delete(&self) -> Call {
        self.api.delete(&self.path)
    }

    pub async fn definition(&self) -> Value {
        self.get("").await.ok()
    }

    pub fn try_publish(&self, events: impl IntoIterator<Item = Value>) -> Call {
        self.post("/events").json(&Value::from_iter(events))
    }

    pub async fn publish(&self, events: impl IntoIterator<Item = Value>) {
        self.try_publish(events).await.expect_empty(200);
    }

    /// Opens a stream of all partitions, after their newest events.
    pub async fn stream(&self, query: &str) -> Stream {
        self.get(&format!("/events?{query}")).stream().await
    }

    pub fn try_stream_from(&self, cursors: &Value, query: &str) -> Call {
        self.get(&format!("/events?{query}"))
            .header("x-nakadi-cursors", &cursors.to_string())
    }

    /// Opens a stream of partition 0, after the offset.
    pub async fn stream_after(&self, offset: &str, query: &str) -> Stream {
        self.try_stream_from(&json!([cursor(0, offset)]), query)
            .stream()
            .await
    }

    /// The oldest and the newest offset of each partition.
    pub async fn bounds(&self) -> Vec<(i64, i64)> {
        let partitions = self.get("/partitions").await.ok();
        let bounds = |partition: &Value| {
            (
                offset_number(&partition["oldest_available_offset"]),
                offset_number(&partition["newest_available_offset"]),
            )
        };
        partitions.as_array().unwrap().iter().map(bounds).collect()
    }

    /// How many records were ever written.
    pub async fn written(&self) -> i64 {
        self.bounds()
            .await
            .iter()
            .map(|(_, newest)| newest + 1)
            .sum()
    }

    /// Every event, by partition and then as delivered. No partition may end in a tombstone.
    pub async fn read_all(&self) -> Vec<Delivered> {
        let mut unfinished: BTreeMap<u32, i64> = (0..)
            .zip(self.bounds().await)
            .filter(|(_, (oldest, newest))| oldest <= newest)
            .map(|(partition, (_, newest))| (partition, newest))
            .collect();
        let mut events = Vec::new();
        if unfinished.is_empty() {
            return events;
        }
        let cursors = unfinished
            .keys()
            .map(|&partition| cursor(partition, "BEGIN"))
            .collect();
        let mut stream = self.try_stream_from(&cursors, "").stream().await;
        while !unfinished.is_empty() {
            let event = stream.next_event().await;
            unfinished.retain(|&partition, newest| {
                partition != event.partition || event.offset < *newest
            });
            events.push(event);
        }
        events.sort_by_key(|event| event.partition);
        events
    }

    /// The `n` of every event.
    pub async fn read_numbers(&self) -> Vec<i64> {
        self.read_all()
            .await
            .iter()
            .map(Delivered::number)
            .collect()
    }
}
