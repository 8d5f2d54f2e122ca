//! What a node counts for each event type, apart from any format to show it in.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

pub struct Counters {
    since: Instant,
    counts: Mutex<Counts>,
}

#[derive(Clone, Default)]
pub struct Counts {
    /// Records that the log has confirmed, tombstones included.
    pub events: u64,
    /// Their size as stored, before compression.
    pub bytes: u64,
    pub publishes_by_status: BTreeMap<u16, u64>,
    /// Open streams of both kinds.
    pub consumers: u64,
    /// Put into batches; one that is sent again counts again.
    pub streamed_events: u64,
    pub streamed_bytes: u64,
    /// Events on which a reader's filter failed; one that is read again counts again.
    pub filter_failures: u64,
    /// Records that were passed over or wrapped; one that is read again counts again.
    pub invalid_records: u64,
    /// Each is a second for which a reader of one partition has waited for a schema registry.
    pub schema_waits: u64,
    /// Keyed batches that were written together with others.
    pub grouped_batches: u64,
}

/// Counts as one consumer until it is dropped.
pub struct OpenConsumer(Arc<Counters>);

impl Default for Counters {
    fn default() -> Self {
        Self {
            since: Instant::now(),
            counts: Mutex::default(),
        }
    }
}

impl Counters {
    pub fn stored(&self, events: usize, bytes: usize) {
        let mut counts = self.counts.lock();
        counts.events += events as u64;
        counts.bytes += bytes as u64;
    }

    pub fn streamed(&self, events: usize, bytes: usize) {
        let mut counts = self.counts.lock();
        counts.streamed_events += events as u64;
        counts.streamed_bytes += bytes as u64;
    }

    pub fn filter_failed(&self, events: usize) {
        self.counts.lock().filter_failures += events as u64;
    }

    pub fn met_invalid_records(&self, records: usize) {
        self.counts.lock().invalid_records += records as u64;
    }

    pub fn waited_for_schema(&self) {
        self.counts.lock().schema_waits += 1;
    }

    pub fn grouped_a_batch(&self) {
        self.counts.lock().grouped_batches += 1;
    }

    pub fn answered_publish(&self, status: u16) {
        let mut counts = self.counts.lock();
        *counts.publishes_by_status.entry(status).or_default() += 1;
    }

    pub fn open_consumer(self: Arc<Self>) -> OpenConsumer {
        self.counts.lock().consumers += 1;
        OpenConsumer(self)
    }

    pub fn read(&self) -> Counts {
        self.counts.lock().clone()
    }

    pub fn age(&self) -> Duration {
        self.since.elapsed()
    }
}

impl Drop for OpenConsumer {
    fn drop(&mut self) {
        self.0.counts.lock().consumers -= 1;
    }
}
