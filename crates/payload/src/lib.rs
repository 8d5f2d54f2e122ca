//! What is inside an event: JSON Schema, Avro, CloudEvents, filters and batches. No I/O.
//!
//! Part of the `rioni` program. Its items are not public API.

pub mod batch;
pub mod cloud_events;
pub mod confluent;
pub mod filter;
pub mod foreign;
mod format;
pub mod paths;
pub mod schema;
pub mod splitter;
pub mod tape;
mod text;

pub use self::{format::PayloadFormat, text::Text};

/// `serde_json` reads an object with this key as the JSON inside the key's value.
const RESERVED_KEY: &str = "$serde_json::private::RawValue";

/// A member's name as it stands in a JSON pointer.
fn pointer_step(name: &str) -> String {
    name.replace('~', "~0").replace('/', "~1")
}
