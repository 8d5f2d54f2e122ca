//! The commands that work on a data directory, not through a server.

pub mod backup;
pub mod directory;
mod manifest;
pub mod migrate;
mod records;
pub mod restore;
