//! The input is a key path, a tab and an event. The key must be what a plain parse finds there.

use std::sync::LazyLock;

use rioni_model::{
    event_type::PartitionStrategy,
    partitioning::{KeyPath, NakadiHash, key_text},
};
use rioni_payload::batch::{BatchError, check_syntax};
use serde_json::Value;

use super::publishing::{LIMITS, OpenType, PARTITIONS};

static PLAIN: LazyLock<OpenType> = LazyLock::new(|| OpenType::new("undefined"));

pub fn run(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let (field, body) = text.split_once('\t').unwrap_or((&text, ""));
    let path = KeyPath::parse(field);
    check_spelling(field, &path);

    let parsed = serde_json::from_str(body).ok().filter(Value::is_object);
    let (Some(event), Ok(())) = (parsed, check_syntax(body.as_bytes(), LIMITS)) else {
        return false;
    };
    let mut names = path.segments().iter();
    let value = names.try_fold(&event, |value, name| value.get(name));
    let mut definition = PLAIN.definition.clone();
    definition.partition_strategy = PartitionStrategy::Hash;
    definition.partition_key_fields = vec![field.to_owned()];
    let record = match PLAIN.publish(&definition, None, body.as_bytes()) {
        Ok(mut prepared) => prepared.records.remove(0),
        Err(BatchError::Rejected(items)) => {
            let detail = &items[0].detail;
            assert!(value.is_none() || detail.contains("larger than the event"));
            assert!(!detail.contains(char::is_control), "{detail:?}");
            return false;
        }
        Err(other) => panic!("{other:?}"),
    };
    let value = value.expect("a key is found that is not there");
    let key = key_text(value);
    if value.is_f64() {
        assert_eq!(key.parse().ok(), value.as_f64(), "{key} is another number");
    }
    let mut hash = NakadiHash::default();
    hash.add(&key);
    assert_eq!(record.partition, hash.partition(PARTITIONS));
    assert_eq!(record.key, Some(key.into()));
    true
}

fn check_spelling(field: &str, path: &KeyPath) {
    let escaped = |name: &String| name.chars().flat_map(|next| ['\\', next]).collect();
    let names: Vec<String> = path.segments().iter().map(escaped).collect();
    assert_eq!(&KeyPath::parse(&names.join(".")), path);
    if !field.contains(['\\', '\'']) {
        let plain = field.split('.').take_while(|name| !name.is_empty());
        assert_eq!(path.segments(), plain.collect::<Vec<_>>());
    }
}
