//! The bounds on what users may send. Each is a flag of `rioni serve`.

/// How much enrichment may add to an event. It alone is fixed.
pub const ENRICHMENT_BYTES: usize = 16 * 1024;

/// Bounds on one published batch.
#[derive(Clone, Copy, Debug)]
pub struct BatchLimits {
    /// One event from `{` to `}`, as sent.
    pub event_bytes: usize,
    /// The body after decompression.
    pub batch_bytes: usize,
    pub batch_events: usize,
    /// Open arrays and objects, counting the batch's own array. At most 128.
    pub nesting: usize,
}

/// Bounds and defaults for an event type's definition.
#[derive(Clone, Copy, Debug)]
pub struct RegistryLimits {
    pub schema_bytes: usize,
    pub max_partitions: u32,
    pub default_partitions: u32,
    pub retention_min_ms: i64,
    pub retention_max_ms: i64,
    pub retention_default_ms: i64,
    pub allows_unlimited_retention: bool,
}
