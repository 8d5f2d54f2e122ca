//! Reading an event type: its partitions, cursor arithmetic, and the low-level stream.

mod arithmetic;
pub mod avro;
mod bookmark;
pub mod extent;
pub mod fetch;
mod lane;
mod low_level;
mod memory;
pub mod parameters;
pub mod reader;
pub mod sink;
pub mod source;
pub mod sse;
mod start;
mod survey;
pub mod text;
pub mod visibility;

use std::sync::Arc;

use rioni_log::LogError;
use rioni_model::{cursor::CursorError, faults::Invalid};
use tokio_util::sync::CancellationToken;

pub use self::low_level::Wish;
pub use self::memory::{Account, Memory};
pub use self::start::Start;
use crate::registry::{Registry, RegistryError};

#[derive(Clone)]
pub struct Streams {
    pub registry: Arc<Registry>,
    /// Events that one stream may hold while it fills its batches.
    pub buffer_bytes: usize,
    pub memory: Memory,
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
    Registry(#[from] RegistryError),
    #[error(transparent)]
    Log(#[from] LogError),
}
