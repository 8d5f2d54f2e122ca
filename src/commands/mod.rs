//! The commands that talk to a running server.

mod backlog;
pub mod consume;
mod definition;
mod delivery;
pub mod event_type;
mod printer;
pub mod publish;
pub mod subscription;
pub mod tail;
mod worker;
