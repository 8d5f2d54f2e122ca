//! Gives freed memory back to the system. Only the binary knows which allocator it has.

use std::sync::OnceLock;

const LARGE_EVENT_BYTES: usize = 512 << 10;

static RELEASE: OnceLock<fn()> = OnceLock::new();

pub fn release_with(release: fn()) {
    RELEASE.get_or_init(|| release);
}

/// A database's driver copies a large event many times, and the allocator keeps each freed copy
/// for a second. Having it always return memory at once would cost readers a third of their speed.
pub fn release_if_large(mut event_sizes: impl Iterator<Item = usize>) {
    if event_sizes.any(|bytes| bytes > LARGE_EVENT_BYTES)
        && let Some(release) = RELEASE.get()
    {
        release();
    }
}
