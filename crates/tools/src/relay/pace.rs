//! How large a batch is. A partition has one batch in flight, so a long link needs large ones, above
//! all if lost packets cost each batch further round trips. A thin link needs small ones, which arrive in time.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

pub const USUAL_BYTES: usize = 2 << 20;
const LEAST_BYTES: usize = 64 << 10;
pub const MOST_BYTES: usize = 16 << 20;
const QUICK: Duration = Duration::from_secs(3);
pub const SLOW: Duration = Duration::from_secs(10);

pub struct Pace(AtomicUsize);

impl Default for Pace {
    fn default() -> Self {
        Self(USUAL_BYTES.into())
    }
}

impl Pace {
    pub fn bytes(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// Goes by the batch's own size, so that several batches in flight count as one step.
    pub fn note_acknowledged(&self, bytes: usize, after: Duration) {
        if after < QUICK {
            self.0.fetch_max((bytes * 2).min(MOST_BYTES), Relaxed);
        } else if after > SLOW {
            self.note_too_large(bytes);
        }
    }

    pub fn note_too_large(&self, bytes: usize) {
        self.0.fetch_min((bytes / 2).max(LEAST_BYTES), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_grow_while_they_are_quick_and_shrink_when_they_are_slow() {
        const KIB: usize = 1024;
        for (batches, wanted) in [
            (&[(1, 0)][..], 2048),
            (&[(2048, 1); 8], 4096),
            (&[(2048, 1), (4096, 1), (8192, 1), (16384, 1)], 16384),
            (&[(2048, 5)], 2048),
            (&[(2048, 11); 8], 1024),
            (&[(1, 40)], 64),
            (&[(1, 40), (64, 1)], 128),
        ] {
            let pace = Pace::default();
            for (size, seconds) in batches {
                pace.note_acknowledged(size * KIB, Duration::from_secs(*seconds));
            }
            assert_eq!(pace.bytes(), wanted * KIB, "{batches:?}");
        }
    }
}
