//! The `compatible` mode's closing of a schema, which makes adding a property safe.
//!
//! Up to draft 7 each subschema is closed on its own, as in Nakadi. Later drafts can close a value
//! as a whole, so there `allOf` branches and the siblings of a `$ref` add up.

use serde_json::{Map, Value};

use super::{
    dialect::{COMBINATORS, Dialect},
    graph::{Edge, Graph, Node, NodeId},
};

const OBJECT_KEYWORDS: &[&str] = &["properties", "required", "minProperties", "maxProperties"];
const ARRAY_KEYWORDS: &[&str] = &[
    "items",
    "prefixItems",
    "minItems",
    "maxItems",
    "uniqueItems",
];

pub struct Closing<'a> {
    graph: &'a Graph,
    /// Whether a node, or one applied in place below it, describes an object.
    covers_object: Vec<bool>,
}

impl<'a> Closing<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        let mut parents = vec![Vec::new(); graph.nodes.len()];
        for (id, node) in graph.nodes.iter().enumerate() {
            for edge in node.edges.iter().filter(|edge| edge.is_in_place()) {
                parents[edge.to].push(id);
            }
        }
        let mut covers_object = vec![false; graph.nodes.len()];
        let mut pending: Vec<NodeId> = (0..graph.nodes.len())
            .filter(|&id| is_object(&graph.nodes[id]))
            .collect();
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut covers_object[id], true) {
                pending.append(&mut parents[id]);
            }
        }
        Self {
            graph,
            covers_object,
        }
    }

    /// Closes what was written for one node.
    pub fn close_node(&self, id: NodeId, written: &mut Map<String, Value>) {
        let node = &self.graph.nodes[id];
        if self.graph.dialect.is_modern() {
            // It would count every property as evaluated.
            if written
                .get("additionalProperties")
                .is_some_and(|rest| *rest != false)
            {
                written.shift_remove("additionalProperties");
            }
        } else if !node.is_closable {
            return;
        } else if is_object(node) {
            written.insert("additionalProperties".into(), false.into());
        }
        if self.graph.dialect == Dialect::Draft2020 {
            if node.has("prefixItems") {
                written.insert("items".into(), false.into());
            }
        } else if node.has_type("array") || node.has_any(ARRAY_KEYWORDS) {
            written.insert("additionalItems".into(), false.into());
        }
    }

    /// Closes what was written for the whole of a value: the root, a property or an item.
    pub fn close_value(&self, id: NodeId, written: &mut Value) {
        if !self.graph.dialect.is_modern() || !self.covers_object[id] {
            return;
        }
        if *written == true {
            *written = Map::new().into();
        }
        let has_parts = written.get("$ref").is_some()
            || self.graph.nodes[id].edges.iter().any(Edge::is_in_place);
        written[if has_parts {
            "unevaluatedProperties"
        } else {
            "additionalProperties"
        }] = false.into();
    }
}

/// Whether the node describes an object, or says nothing about the kind of its value.
pub fn is_object(node: &Node) -> bool {
    // Closing would refuse the objects that these list.
    if node.boolean == Some(false) || node.has_any(&["enum", "const"]) {
        return false;
    }
    node.has_type("object")
        || node.has_any(OBJECT_KEYWORDS)
        || !(node.has_any(ARRAY_KEYWORDS)
            || node.has_any(&COMBINATORS)
            || node.has_any(&["$ref", "type"]))
}
