//! The flags and the output of the short commands.

pub mod adopt;
pub mod apply;
mod authorization;
mod backlog;
pub mod consume;
pub mod dead_letters;
mod definition;
mod delivery;
pub mod event_type;
pub mod export;
pub mod migrate;
mod printer;
pub mod publish;
mod reset;
pub mod schema;
mod schema_file;
pub mod subscription;
pub mod tail;
pub mod token;
mod worker;
