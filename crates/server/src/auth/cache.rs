//! Tokens that were found valid, kept by their hash within a bound on memory.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use aws_lc_rs::digest::{SHA256, digest};
use parking_lot::RwLock;
use rioni_model::access::Identity;

const MAX_BYTES: usize = 32 * 1024 * 1024;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fingerprint([u8; 32]);

impl Fingerprint {
    pub fn of(token: &[u8]) -> Self {
        let mut hash = [0; 32];
        hash.copy_from_slice(digest(&SHA256, token).as_ref());
        Self(hash)
    }
}

pub struct Entry {
    identity: Arc<Identity>,
    /// By the wall clock, like the token's `exp`.
    expires_s: Option<u64>,
    kept_until: Instant,
    /// The version of the key set that vouched for the token.
    version: u64,
}

impl Entry {
    pub fn new(
        identity: Arc<Identity>,
        expires_s: Option<u64>,
        keep: Duration,
        version: u64,
    ) -> Self {
        Self {
            identity,
            expires_s,
            kept_until: Instant::now() + keep,
            version,
        }
    }

    fn is_fresh(&self) -> bool {
        Instant::now() < self.kept_until && self.expires_s.is_none_or(|end_s| now_s() < end_s)
    }

    /// An estimate, with the overhead of the tables and the allocator.
    fn bytes(&self) -> usize {
        let attributes = self.identity.attributes.iter();
        let attribute_bytes: usize = attributes.map(|each| 128 + each.value.len()).sum();
        256 + self.identity.name.len() + attribute_bytes
    }
}

pub fn now_s() -> u64 {
    chrono::Utc::now().timestamp().try_into().unwrap_or(0)
}

#[derive(Default)]
pub struct Cache(RwLock<Table>);

#[derive(Default)]
struct Table {
    entries: HashMap<Fingerprint, Entry>,
    bytes: usize,
}

impl Cache {
    pub fn get(&self, fingerprint: &Fingerprint, version: u64) -> Option<Arc<Identity>> {
        let table = self.0.read();
        let entry = table.entries.get(fingerprint)?;
        (entry.version == version && entry.is_fresh()).then(|| entry.identity.clone())
    }

    pub fn put(&self, fingerprint: Fingerprint, entry: Entry) {
        let mut table = self.0.write();
        if table.bytes + entry.bytes() > MAX_BYTES {
            table.shrink();
        }
        table.bytes += entry.bytes();
        if let Some(replaced) = table.entries.insert(fingerprint, entry) {
            table.bytes -= replaced.bytes();
        }
    }
}

impl Table {
    /// Drops what is stale, and any others down to half the bound, so that this is rare.
    fn shrink(&mut self) {
        let mut kept_bytes = 0;
        self.entries.retain(|_, entry| {
            let keep = entry.is_fresh() && kept_bytes + entry.bytes() <= MAX_BYTES / 2;
            if keep {
                kept_bytes += entry.bytes();
            }
            keep
        });
        self.bytes = kept_bytes;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stays_within_its_bound_and_keeps_the_newest() {
        let identity = Arc::new(Identity {
            name: "n".repeat(MAX_BYTES / 100),
            attributes: Default::default(),
        });
        let cache = Cache::default();
        for n in 0..1000_u32 {
            let fingerprint = Fingerprint::of(&n.to_be_bytes());
            let entry = Entry::new(identity.clone(), None, Duration::from_secs(600), 0);
            cache.put(fingerprint, entry);
            assert!(cache.get(&fingerprint, 0).is_some());
            assert!(cache.0.read().entries.len() <= 100);
        }
    }
}
