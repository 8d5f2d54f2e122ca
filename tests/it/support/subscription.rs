//! A subscription and its streams, as their consumers use them.

use std::collections::BTreeMap;

use reqwest::Method;
use serde_json::{Value, json};

use super::api::Call;
use super::{Api, Batch, Stream, Vary, eventually, offset, offset_number};

/// The least that `POST /subscriptions` takes.
pub fn subscription(event_types: &[&str]) -> Value {
    json!({"owning_application": "billing", "event_types": event_types})
}

/// A cursor, as initial cursors and resets take it.
pub fn position(event_type: &str, partition: u32, offset: &str) -> Value {
    json!({"event_type": event_type, "partition": partition.to_string(), "offset": offset})
}

/// A cursor, as commits take it.
pub fn commit_cursor(event_type: &str, partition: u32, number: i64) -> Value {
    position(event_type, partition, &offset(number)).with(json!({"cursor_token": "any"}))
}

/// The members of a work queue.
pub fn queue(settings: Value) -> Value {
    json!({"delivery": json!({"mode": "queue"}).with(settings)})
}

/// The `n` of each leased event.
pub fn leased_numbers(leases: &[Value]) -> Vec<i64> {
    leases
        .iter()
        .map(|lease| lease["event"]["n"].as_i64().unwrap())
        .collect()
}

#[derive(Clone)]
pub struct Subscription {
    api: Api,
    pub id: String,
}

/// An open stream of a subscription. Dropping it hangs up.
pub struct Consumer {
    pub id: String,
    pub stream: Stream,
    /// Takes the commits. Replace it to commit through another node.
    pub subscription: Subscription,
}

impl Api {
    /// Creates a subscription that reads these event types from their beginning.
    pub async fn subscribe(&self, event_types: &[&str]) -> Subscription {
        self.subscribe_with(event_types, json!({})).await
    }

    /// Like [`Self::subscribe`], with further members. Each call makes a new consumer group.
    pub async fn subscribe_with(&self, event_types: &[&str], members: Value) -> Subscription {
        let body = subscription(event_types)
            .with(json!({"read_from": "begin", "consumer_group": uuid::Uuid::new_v4()}))
            .with(members);
        let reply = self.post("/subscriptions").json(&body).await;
        self.subscription(reply.expect(201).json()["id"].as_str().unwrap())
    }

    /// A handle that goes through this node.
    pub fn subscription(&self, id: &str) -> Subscription {
        Subscription {
            api: self.clone(),
            id: id.to_owned(),
        }
    }
}

impl Subscription {
    /// `rest` follows the subscription's own path, as in `get("/stats")`.
    pub fn call(&self, method: Method, rest: &str) -> Call {
        let path = format!("/subscriptions/{}{rest}", self.id);
        self.api.call(method, &path)
    }

    pub fn get(&self, rest: &str) -> Call {
        self.call(Method::GET, rest)
    }

    pub fn post(&self, rest: &str) -> Call {
        self.call(Method::POST, rest)
    }

    pub fn put(&self, definition: &Value) -> Call {
        self.call(Method::PUT, "").json(definition)
    }

    pub fn delete(&self, rest: &str) -> Call {
        self.call(Method::DELETE, rest)
    }

    pub fn try_stream(&self, query: &str) -> Call {
        self.get(&format!("/events?{query}"))
    }

    /// Opens a stream by GET.
    pub async fn stream(&self, query: &str) -> Consumer {
        self.consumer(self.try_stream(query).stream().await)
    }

    /// Opens a stream by POST.
    pub async fn stream_with(&self, parameters: Value) -> Consumer {
        self.consumer(self.post("/events").json(&parameters).stream().await)
    }

    fn consumer(&self, stream: Stream) -> Consumer {
        let id = stream.header("x-nakadi-streamid").expect("a stream id");
        Consumer {
            id: id.to_owned(),
            stream,
            subscription: self.clone(),
        }
    }

    pub fn try_commit(&self, stream_id: &str, cursors: &[Value]) -> Call {
        self.post("/cursors")
            .header("x-nakadi-streamid", stream_id)
            .json(&json!({"items": cursors}))
    }

    pub fn heartbeat(&self, stream_id: &str) -> Call {
        self.post("/heartbeat")
            .header("x-nakadi-streamid", stream_id)
    }

    pub fn try_reset(&self, positions: &[Value]) -> Call {
        self.call(Method::PATCH, "/cursors")
            .json(&json!({"items": positions}))
    }

    pub async fn reset(&self, positions: &[Value]) {
        self.try_reset(positions).await.expect_empty(204);
    }

    pub async fn reset_dropping_waiting(&self, positions: &[Value]) {
        let call = self.call(reqwest::Method::PATCH, "/cursors?drop_waiting=true");
        call.json(&json!({"items": positions})).await.expect(204);
    }

    /// Leases from a queue, waiting at most so long.
    pub async fn receive(&self, max_events: usize, wait_seconds: u32) -> Vec<Value> {
        let request = json!({"max_events": max_events, "wait_seconds": wait_seconds});
        let reply = self.post("/receive").json(&request).await.ok();
        reply["items"].as_array().unwrap().clone()
    }

    pub async fn receive_exactly(&self, count: usize) -> Vec<Value> {
        let mut leases = Vec::new();
        eventually("events to lease", async || {
            leases.extend(self.receive(count - leases.len(), 5).await);
            leases.len() == count
        })
        .await;
        leases
    }

    /// Gives each lease the same acknowledgement, and returns the results.
    pub async fn ack(&self, leases: &[Value], ack: Value) -> Value {
        let items = leases
            .iter()
            .map(|lease| json!({"receipt": lease["receipt"]}).with(ack.clone()));
        let body = json!({"items": Value::from_iter(items)});
        super::column(
            &self.post("/acks").json(&body).await.ok()["items"],
            "result",
        )
    }

    pub async fn delivery_stats(&self) -> Value {
        self.get("/stats").await.ok()["delivery"].take()
    }

    pub async fn until_delivery_stats(&self, member: &str, value: i64) {
        eventually(&format!("{member} to be {value}"), async || {
            self.delivery_stats().await[member] == value
        })
        .await;
    }

    /// Waits until the webhook is paused, and returns the reason.
    pub async fn until_paused(&self) -> String {
        eventually("a pause", async || {
            self.delivery_stats().await["paused"].is_string()
        })
        .await;
        self.delivery_stats().await["paused"].to_string()
    }

    /// The committed offsets, by event type and then by partition number.
    pub async fn committed(&self) -> Vec<i64> {
        let cursors = self.get("/cursors").await.ok();
        let entry = |cursor: &Value| {
            let event_type = cursor["event_type"].as_str().unwrap().to_owned();
            let partition: u32 = cursor["partition"].as_str().unwrap().parse().unwrap();
            ((event_type, partition), offset_number(&cursor["offset"]))
        };
        let items = cursors["items"].as_array().unwrap().iter();
        let sorted: BTreeMap<_, _> = items.map(entry).collect();
        sorted.into_values().collect()
    }

    /// The stats of every partition, as one array in the server's order.
    pub async fn stats(&self) -> Value {
        let stats = self.get("/stats").await.ok();
        let items = stats["items"].as_array().unwrap().iter();
        items
            .flat_map(|item| item["partitions"].as_array().unwrap().clone())
            .collect()
    }

    /// Waits until this member of the partitions' stats has these values.
    pub async fn until_stats(&self, member: &str, values: Value) {
        eventually(&format!("{member} to be {values}"), async || {
            super::column(&self.stats().await, member) == values
        })
        .await;
    }
}

impl Consumer {
    /// The next batch that is not a keep-alive.
    pub async fn batch(&mut self) -> Batch {
        self.stream.next_with_events().await
    }

    pub fn try_commit(&self, batch: &Batch) -> Call {
        self.subscription.try_commit(&self.id, &[batch.cursor()])
    }

    pub async fn commit(&self, batch: &Batch) {
        self.try_commit(batch).await.expect_empty(204);
    }

    /// Reads and commits batches until `count` events have come, and returns their numbers.
    pub async fn consume(&mut self, count: usize) -> Vec<i64> {
        let mut numbers = Vec::new();
        while numbers.len() < count {
            let batch = self.batch().await;
            self.commit(&batch).await;
            numbers.extend(batch.numbers());
        }
        numbers
    }

    pub fn heartbeat(&self) -> Call {
        self.subscription.heartbeat(&self.id)
    }
}

impl Batch {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.line).unwrap()
    }

    /// The cursor as it was sent.
    pub fn cursor(&self) -> Value {
        self.json()["cursor"].take()
    }

    /// The text of `info`, or nothing.
    pub fn info(&self) -> String {
        let line = self.json();
        line["info"]["debug"].as_str().unwrap_or("").to_owned()
    }
}
