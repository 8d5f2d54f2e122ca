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
    /// What is left of the half that slow bodies may hold.
    free_slow_bytes: Arc<AtomicUsize>,
}

/// One request's part of the budget, given back on drop.
pub struct Share {
    budget: Budget,
    bytes: usize,
    slow_bytes: usize,
}

impl Budget {
    pub fn new(total_bytes: usize) -> Self {
        Self {
            total_bytes,
            free_bytes: Arc::new(total_bytes.into()),
            free_slow_bytes: Arc::new((total_bytes / 2).into()),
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
            slow_bytes: 0,
        }
    }
}

impl Share {
    pub fn grow(&mut self, more_bytes: usize) -> Result<(), Problem> {
        let Budget {
            total_bytes,
            free_bytes,
            ..
        } = &self.budget;
        if self.bytes + more_bytes > *total_bytes {
            // Trying again could never help.
            return Err(Problem::too_large(format!(
                "The body is larger than the {total_bytes} bytes that this node holds in flight."
            )));
        }
        take(
            free_bytes,
            more_bytes,
            "This node has too many bytes in flight; nothing was done.",
        )?;
        self.bytes += more_bytes;
        Ok(())
    }

    /// Counts all of the share so far against the half for slow bodies.
    pub(super) fn count_as_slow(&mut self) -> Result<(), Problem> {
        take(
            &self.budget.free_slow_bytes,
            self.bytes - self.slow_bytes,
            "This node holds too many bytes of bodies that arrive slowly; nothing was done.",
        )?;
        self.slow_bytes = self.bytes;
        Ok(())
    }
}

fn take(free_bytes: &AtomicUsize, bytes: usize, refusal: &str) -> Result<(), Problem> {
    free_bytes
        .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |free| {
            free.checked_sub(bytes)
        })
        .map(drop)
        .map_err(|_| Problem::unavailable(refusal).caused_by(Cause::Overloaded))
}

impl Drop for Share {
    fn drop(&mut self) {
        self.budget
            .free_bytes
            .fetch_add(self.bytes, Ordering::Relaxed);
        self.budget
            .free_slow_bytes
            .fetch_add(self.slow_bytes, Ordering::Relaxed);
    }
}
