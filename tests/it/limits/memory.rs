//! Input that grows in the node, at a size that is cheap to send. `scripts/overload` has the full size.

mod streams;

use crate::support::*;

/// The most memory that the node has held so far. Only Linux tells.
fn peak_mib(node: &mut Node) -> u64 {
    #[cfg(target_os = "linux")]
    return node.process().peak_memory_mib();
    #[cfg(not(target_os = "linux"))]
    0
}

#[track_caller]
fn assert_grew_less(node: &mut Node, before_mib: u64, limit_mib: u64) {
    let grown_mib = peak_mib(node) - before_mib;
    assert!(grown_mib < limit_mib, "the node grew by {grown_mib} MiB");
}
