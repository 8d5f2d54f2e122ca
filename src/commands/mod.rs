//! The flags and the output of the short commands.

mod backlog;
pub mod consume;
mod definition;
mod delivery;
pub mod event_type;
pub mod migrate;
mod printer;
pub mod publish;
pub mod subscription;
pub mod tail;
mod worker;
