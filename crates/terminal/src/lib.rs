//! What all commands share: common flags, input, output, logging and exit codes.
//!
//! Part of the `rioni` program. Its items are not public API.

pub mod connection;
pub mod credentials;
pub mod exit;
pub mod input;
pub mod kafka_options;
pub mod logging;
pub mod output;
pub mod values;

/// For an owner that nobody has named.
pub fn user_name() -> String {
    std::env::var("USER")
        .ok()
        .filter(|name| !name.is_empty())
        .unwrap_or_else(|| "rioni".to_owned())
}
