//! About how much memory a compiled schema takes. The engine does not tell, so the figures here
//! come from measuring: `scripts/overload --only memory` holds a node to them.

use std::collections::HashSet;

use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

use super::{SchemaError, patterns};

const VALUE_BYTES: usize = 160;
/// What a subschema takes more than another value.
const OBJECT_BYTES: usize = 192;
/// For a new schema, without its patterns, which have a limit of their own.
const MAX_TREE_BYTES: usize = 128 << 20;
/// From here on, compiling is rare enough to be done for one schema or pattern at a time.
const HEAVY_BYTES: usize = 4 << 20;

pub fn of_document(document: &Value) -> usize {
    let mut patterns = HashSet::new();
    let tree_bytes = of_value(document, 0, &mut patterns);
    let pattern_bytes: usize = patterns.into_iter().map(patterns::memory_bytes).sum();
    tree_bytes + pattern_bytes
}

pub fn check(document: &Value) -> Result<(), SchemaError> {
    if of_value(document, 0, &mut HashSet::new()) <= MAX_TREE_BYTES {
        return Ok(());
    }
    Err(SchemaError(format!(
        "the schema compiles to more than {} MiB, since each keyword keeps the names on its path: \
         shorten them, or move large parts to definitions",
        MAX_TREE_BYTES >> 20
    )))
}

/// Each keyword keeps the pointer to its place, which is `place_bytes` long.
fn of_value<'a>(value: &'a Value, place_bytes: usize, patterns: &mut HashSet<&'a str>) -> usize {
    let inner_bytes = match value {
        Value::Object(members) => {
            patterns.extend(value["pattern"].as_str());
            let by_pattern = value["patternProperties"].as_object().into_iter();
            patterns.extend(by_pattern.flat_map(|it| it.keys()).map(String::as_str));
            let of_member = |(key, value): (&String, &'a Value)| {
                of_value(value, place_bytes + key.len() + 1, patterns)
            };
            OBJECT_BYTES + members.iter().map(of_member).sum::<usize>()
        }
        Value::Array(items) => (items.iter())
            .map(|item| of_value(item, place_bytes, patterns))
            .sum(),
        other => 2 * other.as_str().map_or(0, str::len),
    };
    VALUE_BYTES + place_bytes + inner_bytes
}

/// Hold it while compiling something of that size, or many requests could each do so at once.
pub fn lock_if_heavy(bytes: usize) -> Option<MutexGuard<'static, ()>> {
    static HEAVY: Mutex<()> = Mutex::new(());
    (bytes >= HEAVY_BYTES).then(|| HEAVY.lock())
}
