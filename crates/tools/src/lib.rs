//! The programs that run beside a bus: the relay, the lag monitor and the benchmark.
//!
//! Part of the `rioni` program. Its items are not public API.

pub mod bench;
mod end;
mod end_flags;
pub mod lag;
pub mod load;
mod outlet;
pub mod relay;
