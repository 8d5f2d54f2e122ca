//! The client commands, run as a user runs them. A file for each group of commands.

mod bench;
mod compaction;
mod connecting;
mod event_types;
mod idle;
mod nakadi;
mod publish;
mod reading;
pub mod run;
mod subscriptions;

use self::run::*;
use crate::support::*;

/// A node with the undefined event type `orders`, which holds `count` numbered events.
async fn node_with_orders(count: i64) -> (Node, EventType) {
    let node = Backend::Embedded.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    orders.publish(numbered(0..count)).await;
    (node, orders)
}

/// Numbered events, one on each line.
fn lines(range: std::ops::Range<i64>) -> String {
    range.map(|n| format!("{{\"n\":{n}}}\n")).collect()
}
