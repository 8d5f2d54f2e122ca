//! Input that grows in the node, at a size that is cheap to send. `scripts/overload` has the full size.

mod bodies;
mod deliveries;
mod figure;
mod schemas;
mod streams;

use crate::support::*;

/// The most memory that the node has held so far. Only Linux tells.
fn peak_mib(node: &mut Node) -> u64 {
    #[cfg(target_os = "linux")]
    return node.process().peak_memory_mib();
    #[cfg(not(target_os = "linux"))]
    0
}

/// Sends the values to the replica route, from this offset on.
pub fn replicate(to: &EventType, first: i64, values: &[String]) -> Call {
    let record = |(value, number)| json!({"offset": offset(number), "value": value});
    let records = Vec::from_iter(values.iter().zip(first..).map(record));
    (to.post("/replica")).json(&json!({"source": "east", "partition": 0, "records": records}))
}

#[track_caller]
fn assert_grew_less(node: &mut Node, before_mib: u64, limit_mib: u64) {
    let grown_mib = peak_mib(node) - before_mib;
    assert!(grown_mib < limit_mib, "the node grew by {grown_mib} MiB");
}
