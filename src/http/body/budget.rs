//! Bounds the bytes of all request bodies that a node holds at once. Past it, nothing queues.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use crate::{http::problem::Problem, metrics::Cause};

#[derive(Clone)]
pub struct Budget {
    total_bytes: usize,
    free_bytes: Arc<AtomicUsize>,
}

/// One request's part of the budget, given back on drop.
pub struct Share {
    budget: Budget,
    bytes: usize,
}

impl Budget {
    pub fn new(total_bytes: usize) -> Self {
        Self {
            total_bytes,
            free_bytes: Arc::new(total_bytes.into()),
        }
    }

    pub fn used_and_total(&self) -> (usize, usize) {
        let free = self.free_bytes.load(Ordering::Relaxed);
        (self.total_bytes - free, self.total_bytes)
    }

    pub(super) fn share(&self) -> Share {
        Share {
            budget: self.clone(),
            bytes: 0,
        }
    }
}

impl Share {
    pub(super) fn grow(&mut self, more_bytes: usize) -> Result<(), Problem> {
        let Budget {
            total_bytes,
            free_bytes,
        } = &self.budget;
        if self.bytes + more_bytes > *total_bytes {
            // Trying again could never help.
            return Err(Problem::too_large(format!(
                "The body is larger than the {total_bytes} bytes that this node holds in flight."
            )));
        }
        free_bytes
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |free| {
                free.checked_sub(more_bytes)
            })
            .map_err(|_| {
                Problem::unavailable("This node has too many bytes in flight; nothing was done.")
                    .caused_by(Cause::Overloaded)
            })?;
        self.bytes += more_bytes;
        Ok(())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.budget
            .free_bytes
            .fetch_add(self.bytes, Ordering::Relaxed);
    }
}
