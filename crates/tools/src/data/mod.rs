//! Backup, restore and migration, which work on a data directory and not through a server.

mod backup;
pub mod directory;
mod manifest;
mod migrate;
mod records;
mod restore;

pub use self::{backup::backup, migrate::migrate, restore::restore};
