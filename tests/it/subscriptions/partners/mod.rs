//! What a partner's endpoint needs of a webhook.

mod credentials;
mod encryption;
mod requests;

use super::*;

/// Publishes one more event, and returns the request that it makes.
async fn next_push(orders: &EventType, receiver: &Receiver) -> Push {
    let before = receiver.pushes().len();
    orders.publish(events_in(0, 0..1)).await;
    receiver.until(before + 1).await.remove(before)
}
