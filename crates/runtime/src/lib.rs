//! What the other crates need of the machine: the clock, threads, tasks and files with passwords.
//!
//! Part of the `rioni` program. Its items are not public API.

pub mod blocking;
pub mod clock;
pub mod memory;
pub mod secret_file;
pub mod workers;
