//! Whether the events of one key stay in one partition, outside of which there is no order.

use std::hash::{BuildHasher, RandomState};

use parking_lot::Mutex;
use rioni_client::views::EventType;
use rioni_model::{event_type::Category, partitioning::KeyPath};
use rioni_payload::paths::value_at;

const REMEMBERED_KEYS: usize = 1 << 16;

/// What decides an event's partition.
pub enum Placement {
    OnlyPartition,
    Chance,
    Values(Vec<KeyPath>),
}

impl Placement {
    pub fn of(definition: &EventType) -> Self {
        let path = |text| Self::Values(vec![KeyPath::parse(text)]);
        let hashes_record_key = definition.partition_hash().is_some_and(|it| it != "nakadi");
        match definition.partition_strategy() {
            _ if definition.partition_count() == Some(1) => Self::OnlyPartition,
            Some("user_defined") => path("metadata.partition"),
            Some("hash") if hashes_record_key && definition.cleanup_policy() != "delete" => {
                path("metadata.partition_compaction_key")
            }
            Some("hash") => {
                let category = match definition.category() {
                    Some("data") => Category::Data,
                    _ => Category::Business,
                };
                let fields = definition.partition_key_fields();
                let fields = fields.iter().filter_map(|field| field.as_str());
                Self::Values(
                    fields
                        .map(|it| KeyPath::of_partition_key(it, category))
                        .collect(),
                )
            }
            _ => Self::Chance,
        }
    }
}

/// Hashes of recent keys, each with a hash of the values that placed its last event.
pub struct RecentKeys {
    hasher: RandomState,
    slots: Mutex<Vec<(u64, u64)>>,
}

impl Default for RecentKeys {
    fn default() -> Self {
        Self {
            hasher: RandomState::new(),
            slots: Mutex::new(vec![(0, 0); REMEMBERED_KEYS]),
        }
    }
}

impl RecentKeys {
    /// Notes the event, and returns whether the key's last event was placed by other values.
    pub fn has_moved(&self, event_type: &str, key: &str, paths: &[KeyPath], event: &str) -> bool {
        let values = paths.iter().map(|path| value_at(event.as_bytes(), path));
        // The bus refuses an event that lacks one.
        let Some(values) = values.collect::<Option<Vec<_>>>() else {
            return false;
        };
        let key = self.hasher.hash_one((event_type, key));
        let place = self.hasher.hash_one(values);
        let slot = &mut self.slots.lock()[key as usize % REMEMBERED_KEYS];
        let (last_key, last_place) = std::mem::replace(slot, (key, place));
        last_key == key && last_place != place
    }
}
