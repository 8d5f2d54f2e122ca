//! Reaching Postgres: its URL, which of its servers takes writes, and what stands between.

mod examination;
mod pooler;
mod servers;
mod url;

pub use self::{
    examination::examine_postgres,
    servers::{Need, Servers},
};
pub(crate) use self::{
    pooler::{SHARED_SESSIONS, refuse_shared_sessions},
    servers::Session,
};
