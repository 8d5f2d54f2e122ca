//! The events that a relay has read and the target has not acknowledged, as a budget for all its event types.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

pub const MAX_HELD_BYTES: usize = 128 << 20;

#[derive(Default)]
pub struct Budget {
    bytes: AtomicUsize,
    holders: AtomicUsize,
}

/// One event type's part.
pub struct Held {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Held {
    pub fn new(budget: Arc<Budget>) -> Self {
        budget.holders.fetch_add(1, Relaxed);
        Self { budget, bytes: 0 }
    }

    /// Each has an equal share to itself, so that one whose target is stuck stalls no other.
    pub fn has_room(&self) -> bool {
        self.budget.bytes.load(Relaxed) < MAX_HELD_BYTES
            || self.bytes < MAX_HELD_BYTES / self.budget.holders.load(Relaxed)
    }

    pub fn add(&mut self, bytes: usize) {
        self.bytes += bytes;
        self.budget.bytes.fetch_add(bytes, Relaxed);
    }

    pub fn remove(&mut self, bytes: usize) {
        self.bytes -= bytes;
        self.budget.bytes.fetch_sub(bytes, Relaxed);
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.remove(self.bytes);
        self.budget.holders.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_holder_may_take_all_and_still_leaves_the_others_their_shares() {
        let budget = Arc::<Budget>::default();
        let [mut stuck, mut other] = [(); 2].map(|()| Held::new(budget.clone()));
        stuck.add(MAX_HELD_BYTES - 1);
        assert!(stuck.has_room());
        stuck.add(1);
        assert!(!stuck.has_room() && other.has_room());
        other.add(MAX_HELD_BYTES / 2);
        assert!(!other.has_room());
        drop(stuck);
        assert!(other.has_room());
    }
}
