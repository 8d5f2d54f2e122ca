//! What all commands share: common flags, input, output, logging and exit codes.
//!
//! Part of the `rioni` program. Its items are not public API.

pub mod connection;
pub mod exit;
pub mod input;
pub mod kafka_options;
pub mod logging;
pub mod output;
pub mod signals;
pub mod subscribing;
pub mod values;

use serde_json::Value;

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// For an owner that nobody has named.
pub fn user_name() -> String {
    std::env::var("USER")
        .ok()
        .filter(|name| !name.is_empty())
        .unwrap_or_else(|| "rioni".to_owned())
}
