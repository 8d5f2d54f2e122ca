//! What Nakadi's clients rely on, rule by rule. Breaking one breaks a client that people use.

mod replies;
mod requests;
mod streams;

use crate::support::*;

/// A node with the undefined event type `orders`, which holds `count` numbered events.
async fn node_with_orders(count: i64) -> (Node, EventType) {
    let node = Backend::Embedded.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    orders.publish(numbered(0..count)).await;
    (node, orders)
}

/// An object's member names, in the order of the text.
fn members(object: &Value) -> Vec<&str> {
    let object = object.as_object().expect("an object");
    object.keys().map(String::as_str).collect()
}
