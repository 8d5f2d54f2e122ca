//! Tokens that were found valid, kept by their hash within a bound on memory.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use aws_lc_rs::digest::{SHA256, digest};
use quick_cache::{OptionsBuilder, Weighter, sync::Cache};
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

#[derive(Clone)]
struct CachedToken {
    identity: Arc<Identity>,
    /// By the wall clock, like the token's `exp`.
    expires_s: Option<u64>,
    kept_until: Instant,
    /// The version of the key set that vouched for the token.
    version: u64,
}

/// An estimate, with the overhead of the tables and the allocator.
#[derive(Clone)]
struct TokenBytes;

impl Weighter<Fingerprint, CachedToken> for TokenBytes {
    fn weight(&self, _: &Fingerprint, entry: &CachedToken) -> u64 {
        let attributes = entry.identity.attributes.iter();
        let attribute_bytes: usize = attributes.map(|each| 128 + each.value.len()).sum();
        (256 + entry.identity.name.len() + attribute_bytes) as u64
    }
}

pub fn now_s() -> u64 {
    chrono::Utc::now().timestamp().try_into().unwrap_or(0)
}

pub struct TokenCache {
    entries: Cache<Fingerprint, CachedToken, TokenBytes>,
    keep: Duration,
}

impl TokenCache {
    pub fn new(keep: Duration) -> Self {
        // Few shards, since an entry must fit into one.
        let mut options = OptionsBuilder::new();
        options.shards(4).estimated_items_capacity(MAX_BYTES / 512);
        let options = options.weight_capacity(MAX_BYTES as u64).build();
        let options = options.expect("the capacity is set");
        let entries = Cache::with_options(options, TokenBytes, <_>::default(), <_>::default());
        Self { entries, keep }
    }

    pub fn get(&self, fingerprint: &Fingerprint, version: u64) -> Option<Arc<Identity>> {
        let entry = self.entries.get(fingerprint)?;
        let is_fresh = entry.version == version
            && Instant::now() < entry.kept_until
            && entry.expires_s.is_none_or(|end_s| now_s() < end_s);
        is_fresh.then_some(entry.identity)
    }

    pub fn put(&self, key: Fingerprint, version: u64, who: Arc<Identity>, expires_s: Option<u64>) {
        let entry = CachedToken {
            identity: who,
            expires_s,
            kept_until: Instant::now() + self.keep,
            version,
        };
        self.entries.insert(key, entry);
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
        let cache = TokenCache::new(Duration::from_secs(600));
        for n in 0..1000_u32 {
            let fingerprint = Fingerprint::of(&n.to_be_bytes());
            cache.put(fingerprint, 0, identity.clone(), None);
            assert!(cache.get(&fingerprint, 0).is_some());
            assert!(cache.entries.len() <= 100);
        }
    }
}
