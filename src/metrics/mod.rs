//! What a node counts, and the text in which Prometheus reads it.

mod counters;
pub mod kafka;
pub mod process;
mod sheet;
mod traffic;

pub use self::{
    counters::{Counters, Counts, OpenConsumer},
    sheet::{Format, Labels, Sheet},
    traffic::{Cause, Traffic},
};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The commit, if the build was told of it.
pub const REVISION: Option<&str> = option_env!("RIONI_BUILD_REVISION");
