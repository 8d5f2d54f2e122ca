//! The client commands, run as a user runs them. A file for each group of commands.

mod apply;
mod bench;
mod compaction;
mod connecting;
mod deliveries;
mod event_types;
mod idle;
mod nakadi;
mod publish;
mod reading;
pub mod run;
mod schemas;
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

/// A folder with these files, and its path.
fn folder(files: &[(&str, &str)]) -> (tempfile::TempDir, String) {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = directory.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let path = directory.path().display().to_string();
    (directory, path)
}
