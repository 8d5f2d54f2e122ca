//! Counts what all streams of the node hold. Past the limit nothing fails: each makes do with little.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

#[derive(Clone)]
pub struct Memory {
    limit_bytes: usize,
    used_bytes: Arc<AtomicUsize>,
}

/// A part of the count, given back on drop.
pub struct Held {
    pub memory: Memory,
    bytes: usize,
}

impl Memory {
    pub fn new(limit_bytes: usize) -> Self {
        Self {
            limit_bytes,
            used_bytes: Arc::default(),
        }
    }

    pub fn used_bytes(&self) -> usize {
        self.used_bytes.load(Ordering::Relaxed)
    }

    pub fn is_short(&self) -> bool {
        self.used_bytes() > self.limit_bytes
    }

    pub fn hold(&self, bytes: usize) -> Held {
        let mut held = Held {
            memory: self.clone(),
            bytes: 0,
        };
        held.set(bytes);
        held
    }
}

impl Held {
    pub fn set(&mut self, bytes: usize) {
        if bytes != self.bytes {
            // The addition wraps, and so subtracts too.
            let change = bytes.wrapping_sub(self.bytes);
            self.memory.used_bytes.fetch_add(change, Ordering::Relaxed);
            self.bytes = bytes;
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.set(0);
    }
}
