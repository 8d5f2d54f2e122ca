//! Bounds what connections keep for reading. hyper's buffer grows with the largest read and the
//! longest head, and stays so while the connection is open. So only some may have a large one.

use std::{
    sync::{Arc, LazyLock},
    task::{Context, Poll, ready},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::PollSemaphore;

pub const SMALL_READ_BYTES: usize = 12 * 1024;
/// The longest token, and more.
const SHORT_HEAD_BYTES: usize = 40 * 1024;
const PERMITS: usize = 256;

/// Separate limits, so that busy publishers cannot keep a long head waiting.
static LARGE_READS: LazyLock<Arc<Semaphore>> = LazyLock::new(|| Arc::new(Semaphore::new(PERMITS)));
static LONG_HEADS: LazyLock<Arc<Semaphore>> = LazyLock::new(|| Arc::new(Semaphore::new(PERMITS)));

pub struct ReadLimit {
    permit: Option<OwnedSemaphorePermit>,
    long_heads: PollSemaphore,
    head_bytes: usize,
}

impl ReadLimit {
    pub fn new() -> Self {
        Self {
            permit: None,
            long_heads: PollSemaphore::new(LONG_HEADS.clone()),
            head_bytes: 0,
        }
    }

    /// Whether a read may be larger than [`SMALL_READ_BYTES`]. A long head waits for a permit.
    pub fn poll_is_large(&mut self, context: &mut Context<'_>) -> Poll<bool> {
        if self.permit.is_none() && self.head_bytes > SHORT_HEAD_BYTES {
            self.permit = ready!(self.long_heads.poll_acquire(context));
        }
        Poll::Ready(self.permit.is_some())
    }

    pub fn note_small_read(&mut self, bytes: usize, is_head: bool) {
        self.head_bytes = if is_head { self.head_bytes + bytes } else { 0 };
        if !is_head && bytes == SMALL_READ_BYTES {
            self.permit = LARGE_READS.clone().try_acquire_owned().ok();
        }
    }

    /// A reply means that the head before it is complete.
    pub fn note_write(&mut self) {
        self.head_bytes = 0;
    }
}
