//! The bus without its wire: event types, publishing, streams and subscriptions. No HTTP server, SQL or Kafka.
//!
//! Part of the `rioni` program. Its items are not public API.

pub mod admin;
pub mod catalog;
mod cpu;
pub mod publish;
pub mod readiness;
pub mod registry;
pub mod stream;
pub mod subscription;
pub mod webhook;
