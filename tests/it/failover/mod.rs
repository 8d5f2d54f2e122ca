//! Subscriptions on several nodes, some of which die or freeze.

mod campaign;
mod checker;
mod checker_tests;
mod clients;
mod history;
mod leases;
mod rolling;

use crate::support::*;

const EVENT_TYPE: &str = "orders";

async fn has_owner(subscription: &Subscription, stream: &str) -> bool {
    let stats = subscription.stats().await;
    let mut partitions = stats.as_array().unwrap().iter();
    partitions.any(|partition| partition["stream_id"] == stream)
}

async fn repartition(node: &Api, count: u32) -> reqwest::Result<Reply> {
    let path = format!("/event-types/{EVENT_TYPE}/partition-count");
    node.put(&path)
        .json(&json!({"partition_count": count}))
        .try_send()
        .await
}

/// Where a key of one letter belongs: its code picks from the partitions' names, sorted as text.
fn partition_of(key: char, count: u32) -> u32 {
    let mut partitions = Vec::from_iter(0..count);
    partitions.sort_by_key(u32::to_string);
    partitions[(u32::from(key) % count) as usize]
}
