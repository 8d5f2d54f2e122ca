//! Event types, publishing, streams and subscriptions, with no HTTP server, SQL or Kafka client.
//!
//! Part of the `rioni` program. Its items are not public API.

pub mod admin;
pub mod catalog;
mod cpu;
pub mod publish;
pub mod readiness;
pub mod registry;
mod sightings;
pub mod stream;
pub mod subscription;
pub mod webhook;
