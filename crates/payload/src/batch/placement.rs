//! Chooses an event's partition and its record key.

use std::borrow::Cow;

use rioni_model::{
    event_type::{EventType, PartitionHash, PartitionStrategy},
    partitioning::{
        KeyPath, NakadiHash, crc32_partition, fnv1a_partition, key_text, murmur2_partition,
        named_partition,
    },
    quoted,
};

use crate::{pointer_step, tape::Node};

pub struct Placement<'e> {
    pub partition: u32,
    pub key: Option<Cow<'e, str>>,
}

pub struct Partitioner<'a> {
    event_type: &'a EventType,
    key_paths: Vec<KeyPath>,
}

impl<'a> Partitioner<'a> {
    pub fn new(event_type: &'a EventType) -> Self {
        let fields = event_type.partition_key_fields.iter();
        let key_paths = fields
            .map(|field| KeyPath::of_partition_key(field, event_type.category))
            .collect();
        Self {
            event_type,
            key_paths,
        }
    }

    pub fn place<'e>(
        &self,
        event: Node<'e>,
        compaction_key: Option<Cow<'e, str>>,
    ) -> Result<Placement<'e>, String> {
        self.place_by(
            self.key_texts(event),
            || event.metadata_text("partition"),
            compaction_key,
        )
    }

    /// The values of `partition_key_fields`.
    pub fn key_texts<'e>(
        &self,
        event: Node<'e>,
    ) -> impl Iterator<Item = Result<Cow<'e, str>, String>> {
        self.key_paths.iter().map(move |path| {
            let value = event.at_path(path).ok_or_else(|| missing_key(path))?;
            Ok(value
                .as_string()
                .unwrap_or_else(|| key_text(&value.to_value()).into()))
        })
    }

    /// A compaction key is always the record key; without one, only `hash` gives a key.
    pub fn place_by<'e>(
        &self,
        key_texts: impl Iterator<Item = Result<Cow<'e, str>, String>>,
        named: impl FnOnce() -> Option<Cow<'e, str>>,
        compaction_key: Option<Cow<'e, str>>,
    ) -> Result<Placement<'e>, String> {
        let count = self.event_type.partition_count.max(1);
        let mut key = compaction_key;
        let partition = match (
            self.event_type.partition_strategy,
            self.event_type.partition_hash,
        ) {
            (PartitionStrategy::Random, _) => fastrand::u32(..count),
            (PartitionStrategy::UserDefined, _) => requested_partition(named(), count)?,
            (PartitionStrategy::Hash, None | Some(PartitionHash::Nakadi)) => {
                let mut hash = NakadiHash::default();
                key.get_or_insert(joined_key(key_texts, |text| hash.add(text))?);
                hash.partition_in(count, self.event_type.partition_order.as_deref())
            }
            (PartitionStrategy::Hash, Some(hash)) => {
                let text = key.map_or_else(|| joined_key(key_texts, |_| ()), Ok)?;
                let partition = match hash {
                    PartitionHash::Crc32 => crc32_partition(text.as_bytes(), count),
                    PartitionHash::Fnv1a => fnv1a_partition(text.as_bytes(), count),
                    PartitionHash::Murmur2 | PartitionHash::Nakadi => {
                        murmur2_partition(text.as_bytes(), count)
                    }
                };
                key = Some(text);
                partition
            }
        };
        Ok(Placement { partition, key })
    }
}

/// The texts, joined by commas.
fn joined_key<'e>(
    texts: impl Iterator<Item = Result<Cow<'e, str>, String>>,
    mut each_text: impl FnMut(&str),
) -> Result<Cow<'e, str>, String> {
    let mut joined: Option<Cow<str>> = None;
    for text in texts {
        let text = text?;
        each_text(&text);
        match &mut joined {
            Some(joined) => joined.to_mut().extend([",", &text]),
            None => joined = Some(text),
        }
    }
    // Only an Avro event can have none.
    joined.ok_or_else(|| {
        "#/metadata/partition_keys: the hash strategy needs at least one key".to_owned()
    })
}

fn missing_key(path: &KeyPath) -> String {
    let mut pointer = String::from('#');
    for name in path.segments() {
        pointer.push('/');
        pointer.extend(pointer_step(name).escape_debug());
    }
    format!("{pointer}: the event lacks this value, which partition_key_fields names")
}

fn requested_partition(name: Option<Cow<str>>, count: u32) -> Result<u32, String> {
    let error = |what: &str| {
        let last = count - 1;
        format!(
            "#/metadata/partition: {what}; the user_defined strategy needs a string from \"0\" to \"{last}\""
        )
    };
    let name = name.ok_or_else(|| error("no partition is named"))?;
    named_partition(&name, count)
        .ok_or_else(|| error(&format!("there is no partition {}", quoted(&name))))
}
