//! What a node counts, and the text in which Prometheus reads it.
//!
//! Part of the `rioni` program. Its items are not public API.

mod counters;
mod endpoint;
pub mod kafka;
pub mod process;
mod sheet;
mod traffic;

pub use self::{
    counters::{Counters, Counts, OpenConsumer},
    endpoint::{FillSheet, ServeSheet, listen_for_scrapes},
    sheet::{Format, Labels, Sheet},
    traffic::{Cause, Traffic},
};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The commit, if the build was told of it.
pub const REVISION: Option<&str> = option_env!("RIONI_BUILD_REVISION");
