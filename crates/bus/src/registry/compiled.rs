//! The node's compiled schemas, of every kind, within one budget. The least recently used go first.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::RwLock;
use rioni_model::schema_version::Version;
use rioni_payload::schema::{Validator, avro::AvroSchema};

/// What a schema version is compiled for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    JsonEvents,
    /// Events that another bus has enriched.
    JsonCopies,
    Avro,
}

#[derive(Clone)]
pub enum Compiled {
    Json(Arc<Validator>),
    Avro(Arc<AvroSchema>),
}

pub struct CompiledSchemas {
    budget_bytes: usize,
    /// The LRU clock. Only inserts advance it, so that cache hits do not contend on it.
    clock: AtomicU64,
    state: RwLock<State>,
}

#[derive(Default)]
struct State {
    /// By the number of their `Loaded`, whose settings are compiled into them.
    owners: BTreeMap<u64, Vec<Entry>>,
    used_bytes: usize,
}

struct Entry {
    key: (Version, Purpose),
    compiled: Compiled,
    used_at: AtomicU64,
}

impl Compiled {
    fn memory_bytes(&self) -> usize {
        match self {
            Self::Json(validator) => validator.memory_bytes(),
            Self::Avro(schema) => schema.memory_bytes(),
        }
    }
}

impl CompiledSchemas {
    pub fn new(budget_bytes: usize) -> Self {
        Self {
            budget_bytes,
            clock: AtomicU64::new(0),
            state: RwLock::default(),
        }
    }

    pub fn used_bytes(&self) -> usize {
        self.state.read().used_bytes
    }

    pub fn get(&self, owner: u64, key: (Version, Purpose)) -> Option<Compiled> {
        let state = self.state.read();
        let entry = state.owners.get(&owner)?.iter().find(|it| it.key == key)?;
        entry.used_at.store(self.clock.load(Relaxed), Relaxed);
        Some(entry.compiled.clone())
    }

    /// The newcomer stays even if it alone is past the budget.
    pub fn insert(&self, owner: u64, key: (Version, Purpose), compiled: Compiled) {
        let bytes = compiled.memory_bytes();
        let mut state = self.state.write();
        let evicted = (state.used_bytes + bytes > self.budget_bytes).then(|| {
            // Some more than is needed, since finding the oldest takes a look at all.
            let wanted_bytes = bytes + self.budget_bytes / 16;
            state.shrink_to(self.budget_bytes.saturating_sub(wanted_bytes))
        });
        state.used_bytes += bytes;
        state.owners.entry(owner).or_default().push(Entry {
            key,
            compiled,
            used_at: self.clock.fetch_add(1, Relaxed).into(),
        });
        // Freeing them takes time, for which publishers must not wait.
        drop(state);
        drop(evicted);
    }

    pub fn forget(&self, owner: u64) {
        let mut state = self.state.write();
        let entries = state.owners.remove(&owner).unwrap_or_default();
        state.used_bytes -= entries.iter().map(Entry::bytes).sum::<usize>();
        drop(state);
    }
}

impl Entry {
    fn bytes(&self) -> usize {
        self.compiled.memory_bytes()
    }
}

impl State {
    fn shrink_to(&mut self, most_bytes: usize) -> Vec<Entry> {
        let mut by_age = Vec::from_iter(self.owners.iter().flat_map(|(owner, entries)| {
            (entries.iter()).map(|entry| (entry.used_at.load(Relaxed), *owner, entry.key))
        }));
        by_age.sort_unstable_by_key(|(used_at, ..)| *used_at);
        let mut evicted = Vec::new();
        for (_, owner, key) in by_age {
            if self.used_bytes <= most_bytes {
                break;
            }
            let entries = self.owners.entry(owner).or_default();
            for entry in entries.extract_if(.., |entry| entry.key == key) {
                self.used_bytes -= entry.bytes();
                evicted.push(entry);
            }
        }
        self.owners.retain(|_, entries| !entries.is_empty());
        evicted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_goes_and_the_newest_always_stays() {
        let schema = Compiled::Avro(Arc::new(AvroSchema::parse(r#""int""#).unwrap()));
        let key = (Version::FIRST, Purpose::Avro);
        let kept = |cache: &CompiledSchemas| [0, 1, 2].map(|it| cache.get(it, key).is_some());
        let cache = CompiledSchemas::new(schema.memory_bytes() * 5 / 2);
        cache.insert(0, key, schema.clone());
        cache.insert(1, key, schema.clone());
        cache.get(0, key);
        cache.insert(2, key, schema.clone());
        assert_eq!(kept(&cache), [true, false, true]);
        cache.forget(0);
        assert_eq!(cache.used_bytes(), schema.memory_bytes());

        let tiny = CompiledSchemas::new(1);
        (0..3).for_each(|owner| tiny.insert(owner, key, schema.clone()));
        assert_eq!(kept(&tiny), [false, false, true]);
    }
}
