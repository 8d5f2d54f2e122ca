//! The commands that talk to a running server.

mod backlog;
pub mod bench;
pub mod consume;
mod definition;
mod delivery;
pub mod event_type;
pub mod lag;
mod printer;
pub mod publish;
pub mod relay;
pub mod subscription;
pub mod tail;
mod worker;

use serde_json::Value;

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// For an owner that nobody has named.
fn user_name() -> String {
    std::env::var("USER")
        .ok()
        .filter(|name| !name.is_empty())
        .unwrap_or_else(|| "rioni".to_owned())
}
