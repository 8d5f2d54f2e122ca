//! Bounds what a node holds at once of request bodies and of all that is made of them. Past the
//! bound, a request is refused at once.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use parking_lot::Mutex;

use crate::problem::Problem;

pub const TOO_MANY_BYTES: &str = "This node has too many bytes in flight; nothing was done.";

#[derive(Clone)]
pub struct Budget {
    total_bytes: usize,
    free_bytes: Arc<AtomicUsize>,
    /// What is left of the half that slow bodies may hold.
    free_slow_bytes: Arc<AtomicUsize>,
}

/// One request's part of the budget, given back on drop.
pub struct BudgetShare {
    budget: Budget,
    bytes: usize,
    slow_bytes: usize,
}

/// A share whose body has been read, and which now also counts the work on it.
pub struct WorkShare {
    body_bytes: usize,
    share: Mutex<BudgetShare>,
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

    pub fn share(&self) -> BudgetShare {
        BudgetShare {
            budget: self.clone(),
            bytes: 0,
            slow_bytes: 0,
        }
    }
}

impl BudgetShare {
    /// For a body, of which `body_bytes` have come in all.
    pub(super) fn grow_body(
        &mut self,
        body_bytes: usize,
        held_bytes: usize,
    ) -> Result<(), Problem> {
        let total_bytes = self.budget.total_bytes;
        if body_bytes > total_bytes {
            // Trying again could never help.
            return Err(Problem::too_large(format!(
                "The body is larger than the {total_bytes} bytes that this node holds in flight."
            )));
        }
        self.resize(held_bytes)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// A request that needs more than the whole budget gets that, and so runs alone.
    pub fn resize(&mut self, bytes: usize) -> Result<(), Problem> {
        let bytes = bytes.min(self.budget.total_bytes);
        if bytes > self.bytes {
            take(&self.budget.free_bytes, bytes - self.bytes, TOO_MANY_BYTES)?;
        } else {
            (self.budget.free_bytes).fetch_add(self.bytes - bytes, Ordering::Relaxed);
        }
        self.bytes = bytes;
        Ok(())
    }

    /// Counts all of the share so far against the half for slow bodies.
    pub(super) fn count_as_slow(&mut self) -> Result<(), Problem> {
        take(
            &self.budget.free_slow_bytes,
            self.bytes.saturating_sub(self.slow_bytes),
            "This node holds too many bytes of bodies that travel slowly; nothing was done.",
        )?;
        self.slow_bytes = self.slow_bytes.max(self.bytes);
        Ok(())
    }

    /// For a reply, which its client may be slow to take.
    pub fn count_reply(&mut self, bytes: usize) -> Result<(), Problem> {
        self.resize(bytes.min(self.budget.total_bytes / 2))?;
        self.count_as_slow()
    }

    pub fn for_work(self) -> Arc<WorkShare> {
        Arc::new(WorkShare {
            body_bytes: self.bytes,
            share: Mutex::new(self),
        })
    }
}

impl WorkShare {
    pub fn set_work_bytes(&self, bytes: usize) -> bool {
        let mut share = self.share.lock();
        share.resize(self.body_bytes.saturating_add(bytes)).is_ok()
    }

    /// Once the work is over.
    pub fn take(&self) -> BudgetShare {
        let mut share = self.share.lock();
        let nothing = share.budget.share();
        std::mem::replace(&mut share, nothing)
    }
}

fn take(free_bytes: &AtomicUsize, bytes: usize, refusal: &str) -> Result<(), Problem> {
    let less = |free: usize| free.checked_sub(bytes);
    let taken = free_bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, less);
    taken.map(drop).map_err(|_| Problem::overloaded(refusal))
}

impl Drop for BudgetShare {
    fn drop(&mut self) {
        (self.budget.free_bytes).fetch_add(self.bytes, Ordering::Relaxed);
        (self.budget.free_slow_bytes).fetch_add(self.slow_bytes, Ordering::Relaxed);
    }
}
