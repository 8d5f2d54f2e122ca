//! Regular expressions: bounded in memory one by one and as a whole, and linear in time unless they backtrack.

use std::collections::HashSet;

use jsonschema::json::{Json, JsonText};
use rioni_model::quoted;
use serde_json::json;

use super::{
    SchemaError,
    backtracking::{self, Backtracking},
    dialect::Dialect,
    engine,
    graph::{Graph, Slot},
    meter, weight,
};

const MAX_TEXT_BYTES: usize = 10_000;
pub const MAX_COMPILED_BYTES: usize = 10 << 20;
const MAX_TOTAL_BYTES: usize = 128 << 20;
/// The engine does not tell a pattern's size, so each counts as the first of these that it fits.
const SIZE_CLASSES_BYTES: [usize; 4] = [16 << 10, 128 << 10, 1 << 20, MAX_COMPILED_BYTES];

/// One linear pattern, read exactly as validation reads it.
pub struct Pattern(engine::MeteredValidator);

impl Pattern {
    pub fn new(text: &str, size_limit_bytes: usize) -> Option<Self> {
        let schema = json!({"$schema": Dialect::Draft4.uri(), "pattern": text});
        engine::compile(&schema, Dialect::Draft4, size_limit_bytes, false)
            .ok()
            .map(Self)
    }

    pub fn matches(&self, text: &str) -> bool {
        JsonText::with_string_node(&mut Default::default(), text, |text| {
            meter::run(text, 0, |text| self.0.is_valid(text)) == Some(true)
        })
    }
}

pub fn has_backtracking(graph: &Graph) -> bool {
    let patterns = graph
        .nodes
        .iter()
        .filter_map(|node| node.rules.get("pattern")?.as_str());
    HashSet::<&str>::from_iter(patterns)
        .into_iter()
        .any(backtracking::is_needed_for)
}

pub fn check(graph: &Graph) -> Result<(), SchemaError> {
    let mut seen = HashSet::new();
    let mut total_bytes = 0;
    for id in graph.used() {
        let node = &graph.nodes[id];
        let keys = node
            .edges_of("patternProperties")
            .filter_map(|edge| match &edge.slot {
                Slot::Name(pattern) => Some(pattern.as_str()),
                _ => None,
            });
        let keys = Vec::from_iter(keys);
        if let Some(key) = keys.iter().find(|key| backtracking::is_needed_for(key)) {
            let cause = format!(
                "the pattern {} has look-around or back-references, which patternProperties cannot take; propertyNames can",
                quoted(key)
            );
            return Err(SchemaError::at(&graph.place(id), cause));
        }
        let own = node.rules.get("pattern").and_then(|it| it.as_str());
        for pattern in keys
            .into_iter()
            .chain(own)
            .filter(|pattern| seen.insert(*pattern))
        {
            let error = |cause| SchemaError::at(&graph.place(id), cause);
            total_bytes += compiled_bytes(pattern).map_err(error)?;
            if total_bytes > MAX_TOTAL_BYTES {
                let limit = MAX_TOTAL_BYTES >> 20;
                return Err(error(format!(
                    "the schema's patterns together compile to more than {limit} MiB"
                )));
            }
        }
    }
    Ok(())
}

/// A stored pattern that breaks today's rules counts as the largest.
pub fn memory_bytes(pattern: &str) -> usize {
    // Most are this small, and every event type has some. What surrounds them is as large again.
    const TINY_BYTES: usize = 4 << 10;
    if Pattern::new(pattern, TINY_BYTES).is_some() {
        return 2 * TINY_BYTES;
    }
    compiled_bytes(pattern).unwrap_or(MAX_COMPILED_BYTES)
}

fn compiled_bytes(pattern: &str) -> Result<usize, String> {
    if pattern.len() > MAX_TEXT_BYTES {
        return Err(format!("a pattern is longer than {MAX_TEXT_BYTES} bytes"));
    }
    let size_within = |limit: usize| {
        let _lock = weight::lock_if_heavy(limit);
        match Backtracking::new(pattern, limit) {
            Some(compiled) => Some(limit * compiled.size_factor()),
            None => Pattern::new(pattern, limit).map(|_| limit),
        }
    };
    SIZE_CLASSES_BYTES
        .into_iter()
        .find_map(size_within)
        .ok_or_else(|| {
            format!(
                "the pattern {} must be a regular expression that compiles to at most {} MiB",
                quoted(pattern),
                MAX_COMPILED_BYTES >> 20
            )
        })
}
