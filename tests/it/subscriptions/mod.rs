//! Subscriptions, a file for each topic.

mod addressed;
mod changes;
mod commits;
mod dead_letters;
mod endings;
mod filters;
mod flow;
mod full_node;
mod head;
mod health;
mod health_listing;
mod leaving;
mod letters;
mod listing;
mod locks;
mod modes;
mod neighbours;
mod nodes;
mod partners;
mod pipelined;
mod queues;
mod rebalancing;
mod rejecting;
mod repartitioning;
mod replay;
mod reset;
mod reset_plans;
mod resource;
mod stats;
mod streams;
mod times;
mod webhook_control;
mod webhooks;
mod work;

use std::ops::Range;

use sqlx::{AssertSqlSafe, ConnectOptions, sqlite::SqliteConnectOptions};

use crate::{
    avro::{Codec, envelope},
    support::*,
};

const UNKNOWN_ID: &str = "7b0e2c1a-5d4f-4e3b-9a86-0c1d2e3f4a5b";
const SEND_COUNT: &str = "nakadi.zalando.org/subscription-max-event-send-count";
const POLICY: &str = "nakadi.zalando.org/subscription-unprocessable-event-policy";

/// A new event type with `each` events in every partition, numbered as their offsets are.
async fn filled(api: &Api, name: &str, partitions: u32, each: i64) -> EventType {
    let event_type = api.create(user_partitioned(name, partitions)).await;
    for partition in (0..partitions).filter(|_| each > 0) {
        event_type.publish(events_in(partition, 0..each)).await;
    }
    event_type
}

fn events_in(partition: u32, numbers: Range<i64>) -> Vec<Value> {
    numbers.map(|n| event_in(partition, n)).collect()
}

/// The parameters of a stream that asks for these partitions of `orders`.
fn claiming(partitions: &[u32]) -> Value {
    let claim =
        |partition: &u32| json!({"event_type": "orders", "partition": partition.to_string()});
    json!({"partitions": Value::from_iter(partitions.iter().map(claim))})
}

/// Hangs up, and waits until the stream is over. Its commit timeout must be short if it owes a commit.
async fn hang_up(consumer: Consumer) {
    let Consumer {
        id,
        stream,
        subscription,
    } = consumer;
    drop(stream);
    eventually("the stream to give up its partitions", async || {
        !subscription.stats().await.to_string().contains(&id)
    })
    .await;
}

/// Expects that nothing but a keep-alive comes next.
async fn expect_keep_alive(consumer: &mut Consumer) -> Batch {
    let batch = consumer.stream.next().await;
    assert!(
        batch.texts.is_empty(),
        "expected a keep-alive: {}",
        batch.line
    );
    batch
}

/// Reads to the stream's end, and expects a closing line that names the cause.
async fn expect_closing(stream: Stream, cause: &str) {
    let last = stream.rest().await.pop().expect("a closing line");
    assert!(
        last.texts.is_empty() && last.info().to_lowercase().contains(cause),
        "expected {cause:?}: {}",
        last.line
    );
}

/// The members of a subscription that gives up on an event after two sends.
fn giving_up(policy: &str) -> Value {
    json!({"annotations": {SEND_COUNT: "2", POLICY: policy}})
}

/// A consumer that crashes on every batch with a negative number, and starts again, until it has
/// committed `last`. Returns every batch that it was sent.
async fn crash_until(subscription: &Subscription, batch_limit: usize, last: i64) -> Vec<Vec<i64>> {
    let query = format!(
        "batch_limit={batch_limit}&max_uncommitted_events={batch_limit}&commit_timeout=1&batch_flush_timeout=1"
    );
    let mut sent = Vec::new();
    let mut consumer = subscription.stream(&query).await;
    loop {
        let batch = consumer.batch().await;
        let numbers = batch.numbers();
        sent.push(numbers.clone());
        assert!(sent.len() < 40, "the consumer does not get on: {sent:?}");
        if numbers.iter().any(|n| *n < 0) {
            hang_up(consumer).await;
            consumer = subscription.stream(&query).await;
            continue;
        }
        consumer.commit(&batch).await;
        if numbers.contains(&last) {
            hang_up(consumer).await;
            return sent;
        }
    }
}

/// A consumer may leave an event waiting for only a second.
const IMPATIENT: &str = "--stalled-after-ms=1000";

/// Waits until the subscription is in this state, and returns its health.
async fn until_state(subscription: &Subscription, state: &str) -> Value {
    let mut health = Value::Null;
    eventually(&format!("the state {state}"), async || {
        health = subscription.get("/health").await.ok()["health"].take();
        health["state"] == state
    })
    .await;
    health
}

async fn dead_letters(subscription: &Subscription) -> Value {
    subscription.get("/dead-letters").await.ok()["items"].take()
}

fn repartition(api: &Api, name: &str, count: Value) -> Call {
    api.put(&format!("/event-types/{name}/partition-count"))
        .json(&json!({"partition_count": count}))
}

/// Runs a statement in the node's store, and returns the number that it gives, if any.
async fn in_store(backend: Backend, node: &Node, statement: &str) -> Option<i64> {
    let statement = AssertSqlSafe(statement);
    let number = match backend {
        Backend::Embedded => {
            let file = node.storage().directory().join("store.sqlite");
            let options = SqliteConnectOptions::new().filename(file);
            let mut file = options.connect().await.unwrap();
            sqlx::query_scalar(statement).fetch_all(&mut file).await
        }
        Backend::Kafka => {
            let url = node.storage().database_url();
            let mut database = connect_to_postgres(&url).await.unwrap();
            sqlx::query_scalar(statement).fetch_all(&mut database).await
        }
    };
    number.unwrap().pop()
}

/// An Avro type `orders` whose events have one field, and one event for each datum of that field.
async fn avro_orders(node: &Api, field: Value, data: &[Vec<u8>]) -> EventType {
    let schema = json!({"type": "record", "name": "Order", "fields": [field]});
    let schema = json!({"type": "avro_schema", "schema": schema.to_string()});
    let definition = business("orders").with(json!({"schema": schema}));
    let orders = node.create(definition).await;
    let codec = Codec::fetch(node, "publishing", 1).await;
    for datum in data {
        let mut event = envelope("orders", json!({"n": 0}));
        event["payload"] = datum.clone().into();
        codec.publish(&orders, &[event]).await.expect(200);
    }
    orders
}
