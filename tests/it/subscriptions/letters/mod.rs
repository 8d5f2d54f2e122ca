//! Dead letters that are many, large, about other letters, or of an earlier release.

mod as_stored;
mod large;
mod loops;
mod many;
mod selections;
mod tagged;

use super::*;

const QUEUE: &str = "nakadi.dead.letter.queue";
const REDRIVE: &str = "nakadi.dead.letter.redrive";

async fn reject(jobs: &Subscription, count: usize) -> Value {
    let leases = jobs.receive_exactly(count).await;
    jobs.ack(&leases, json!({"action": "reject"})).await
}

async fn replay_all(subscription: &Subscription) -> Value {
    subscription.post("/dead-letters/replay").await.ok()
}

/// Stores a letter as release 0.1.0 did. `members` are `event`, and perhaps `avro`.
async fn park_as_released(
    backend: Backend,
    node: &Node,
    subscription: &Subscription,
    parked_at: i64,
    members: Value,
) -> String {
    let (id, subscription) = (uuid::Uuid::new_v4(), &subscription.id);
    let letter = position("orders", 0, &offset(parked_at)).with(members).with(json!({
        "id": id, "subscription_id": subscription, "reason": "Rejected", "parked_at": "2024-05-06T07:08:07.500Z",
    }));
    let insert = format!(
        "INSERT INTO dead_letters (id, subscription_id, parked_at, definition, announce_at)
         VALUES ('{id}', '{subscription}', {parked_at}, '{letter}', 0)"
    );
    in_store(backend, node, &insert).await;
    id.to_string()
}

/// A count in Avro's encoding, and so many bytes of 1.
fn ones(count: usize) -> Vec<u8> {
    let (mut rest, mut datum) = (count << 1, Vec::new());
    while rest >= 0x80 {
        datum.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    datum.push(rest as u8);
    datum.extend(std::iter::repeat_n(1, count));
    datum
}
