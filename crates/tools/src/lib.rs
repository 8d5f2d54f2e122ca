//! The programs that run beside a bus: the relay, the outbox, the lag monitor, the benchmark, and
//! the commands for a data directory.
//!
//! Part of the `rioni` program. Its items are not public API.

pub mod adopt;
pub mod bench;
pub mod data;
mod endpoint;
pub mod lag;
pub mod load;
pub mod outbox;
pub mod relay;
