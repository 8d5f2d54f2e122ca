//! Reading an event type: its partitions, cursor arithmetic, and the low-level stream.

mod arithmetic;
mod bookmark;
pub(crate) mod counterpart;
pub(crate) mod decoder;
pub(crate) mod encoder;
pub(crate) mod ends;
pub(crate) mod extent;
mod extents;
pub(crate) mod fetch;
pub(crate) mod intake;
mod low_level;
mod memory;
pub(crate) mod pace;
mod partition_buffer;
pub(crate) mod reader;
mod runs;
mod scan;
mod search;
pub mod sink;
pub(crate) mod source;
pub mod sse;
mod start;
mod tombstones;
pub(crate) mod viewer;

use std::sync::Arc;

use rioni_log::LogError;
use rioni_model::{cursor::CursorError, errors::Invalid, rights::Denied};
use tokio_util::sync::CancellationToken;

pub use self::low_level::LowLevelRequest;
pub use self::memory::{Memory, MemoryAccount};
pub use self::start::Start;
use crate::{
    admin::Kpis,
    registry::{Registry, RegistryError},
};

#[derive(Clone)]
pub struct Streams {
    pub registry: Arc<Registry>,
    /// Events that one stream may hold while it fills its batches.
    pub buffer_bytes: usize,
    pub memory: Memory,
    pub kpis: Kpis,
    /// Cancelled when the node stops.
    pub stopping: CancellationToken,
}

#[derive(Debug, thiserror::Error)]
pub enum StreamError {
    #[error(transparent)]
    Cursor(#[from] CursorError),
    #[error(transparent)]
    Parameter(#[from] Invalid),
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error(transparent)]
    Registry(#[from] RegistryError),
    #[error(transparent)]
    Log(#[from] LogError),
}
