//! Whether a schema declares a path of properties.

use std::collections::HashMap;

use rioni_model::event_type::Category;

use super::{
    TypeSettings,
    graph::{Graph, NodeId, ROOT, Slot},
    patterns::{MAX_COMPILED_BYTES, Pattern},
};
use crate::cloud_events::KEPT;

/// No event nests deeper.
const MAX_SEGMENTS: usize = 128;

/// Looks from the root of the effective schema.
pub fn in_event(graph: &Graph, settings: TypeSettings, dotted_path: &str) -> bool {
    let path: Vec<&str> = dotted_path.split('.').take(MAX_SEGMENTS + 1).collect();
    match (settings.category, path.as_slice()) {
        _ if path.len() > MAX_SEGMENTS => false,
        (
            _,
            [
                "metadata",
                KEPT,
                "id" | "partitionkey" | "source" | "subject" | "type",
            ],
        ) => true,
        (Category::Undefined, path) => in_schema(graph, path),
        (_, ["metadata"]) | (Category::Data, ["data_type" | "data_op"]) => true,
        (_, ["metadata", member]) => settings.metadata(graph.dialect)["properties"]
            .get(member)
            .is_some(),
        (Category::Business, path) | (Category::Data, ["data", path @ ..]) => {
            in_schema(graph, path)
        }
        (Category::Data, _) => false,
    }
}

/// Looks from the root of the user's schema, through references and branches but not into arrays.
pub fn in_schema(graph: &Graph, path: &[&str]) -> bool {
    let mut patterns = HashMap::new();
    let mut candidates: Vec<NodeId> = vec![ROOT];
    for segment in path {
        let applied = graph.reach(&candidates, |edge| {
            edge.is_in_place() && !edge.is_condition()
        });
        let edges = applied.into_iter().flat_map(|id| &graph.nodes[id].edges);
        candidates = edges
            .filter(|edge| match (edge.keyword, &edge.slot) {
                ("properties", Slot::Name(name)) => name == segment,
                ("patternProperties", Slot::Name(text)) => patterns
                    .entry(text.as_str())
                    .or_insert_with(|| Pattern::new(text, MAX_COMPILED_BYTES))
                    .as_ref()
                    .is_some_and(|pattern| pattern.matches(segment)),
                _ => false,
            })
            .map(|edge| edge.to)
            .collect();
    }
    !candidates.is_empty()
}
