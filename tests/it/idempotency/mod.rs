//! Publishing with an `Idempotency-Key`.

mod clients;
mod crashes;
mod groups;
mod repeats;
mod tampering;

use crate::support::*;

fn under(key: &str, orders: &EventType, events: &[Value]) -> Call {
    (orders.try_publish(events.to_vec())).header("idempotency-key", key)
}

/// Expects a 200, and returns whether an earlier request stored the batch.
#[track_caller]
fn is_replay(reply: &Reply) -> bool {
    assert!(reply.expect_empty(200).header("idempotency-key").is_some());
    reply.header("idempotent-replayed") == Some("true")
}

/// Repeats the request for as long as it is told to wait.
async fn insist(key: &str, orders: &EventType, events: &[Value]) -> Reply {
    let mut last = None;
    eventually("a verdict on the key", async || {
        let reply = last.insert(under(key, orders, events).await);
        reply.header("retry-after").is_none()
    })
    .await;
    last.unwrap()
}

/// The numbers of all events, sorted, for a type whose events choose their partition.
async fn stored(orders: &EventType) -> Vec<i64> {
    // Reading ends at an event, and a transaction's marker may come last, or late.
    let partitions = orders
        .get("/partitions")
        .await
        .ok()
        .as_array()
        .unwrap()
        .len() as u32;
    let last = (0..partitions).map(|partition| event_in(partition, i64::MIN));
    orders.publish(last).await;
    let cursors = Value::from_iter((0..partitions).map(|partition| cursor(partition, "BEGIN")));
    let stream = orders.try_stream_from(&cursors, "batch_limit=1000&batch_flush_timeout=1");
    let (mut stream, mut buffer, mut numbers) = (stream.stream().await, Vec::new(), Vec::new());
    while numbers.iter().filter(|&&n| n == i64::MIN).count() < partitions as usize {
        let bytes = within_deadline("events", stream.next_bytes()).await;
        buffer.extend(bytes.expect("the stream goes on"));
        while let Some(end) = memchr::memchr(b'\n', &buffer) {
            let batch: Value =
                serde_json::from_slice(&Vec::from_iter(buffer.drain(..=end))).unwrap();
            let events = batch["events"].as_array().into_iter().flatten();
            numbers.extend(events.map(|event| event["n"].as_i64().unwrap()));
        }
    }
    numbers.retain(|&n| n >= 0);
    numbers.sort_unstable();
    numbers
}

/// Events that alternate between two partitions.
fn spread(numbers: std::ops::Range<i64>) -> Vec<Value> {
    numbers.map(|n| event_in(n as u32 % 2, n)).collect()
}

async fn start(backend: Backend, flags: &[&str]) -> (Node, EventType) {
    let node = backend.start(flags).await;
    let orders = node.create(user_partitioned("orders", 2)).await;
    (node, orders)
}
