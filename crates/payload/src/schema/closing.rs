//! The `compatible` mode's closing of a schema, which makes adding a property safe.
//!
//! Up to draft 7 each subschema is closed, and later drafts can close a value as a whole. Maps and
//! free values stay open, and a subschema admits the properties of its companions, except in a
//! schema that is read as Nakadi reads it.

use serde_json::{Map, Value, json};

use super::{
    companions::Companions,
    dialect::{COMBINATORS, Dialect},
    graph::{Edge, Graph, Node, NodeId, ROOT, Slot},
    kind,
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
    pub companions: Option<Companions<'a>>,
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
        let mut pending = Vec::from_iter((0..graph.nodes.len()).filter(|&id| is_closed(graph, id)));
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut covers_object[id], true) {
                pending.append(&mut parents[id]);
            }
        }
        Self {
            graph,
            covers_object,
            companions: (!graph.is_read_as_nakadi).then(|| Companions::new(graph)),
        }
    }

    /// Closes what was written for one node. `around` has its companions and its own parts.
    pub fn close_node(&self, id: NodeId, around: &[NodeId], written: &mut Map<String, Value>) {
        let node = &self.graph.nodes[id];
        if self.graph.dialect.is_modern() {
            // It would count every property as evaluated.
            let is_open = written
                .get("additionalProperties")
                .is_some_and(|rest| *rest != false);
            if is_open && !is_map(self.graph, id) {
                written.shift_remove("additionalProperties");
            }
        } else if !node.is_closable {
            return;
        } else if is_closed(self.graph, id) {
            self.close_object(id, around, "additionalProperties", written);
        }
        let (is_tuple, rest) = match self.graph.dialect {
            Dialect::Draft2020 => (node.has("prefixItems"), "items"),
            _ => (
                node.has_type("array") || node.has_any(ARRAY_KEYWORDS),
                "additionalItems",
            ),
        };
        if is_tuple && (self.graph.is_read_as_nakadi || !node.has_any(&[rest, "unevaluatedItems"]))
        {
            written.insert(rest.into(), false.into());
        }
    }

    /// Closes what was written for the whole of a value: the root, a property or an item.
    pub fn close_value(&self, id: NodeId, beside: &[NodeId], written: &mut Value) {
        if !self.graph.dialect.is_modern() || !self.covers_object[id] {
            return;
        }
        if *written == true {
            *written = Map::new().into();
        }
        let has_parts = written.get("$ref").is_some()
            || self.graph.nodes[id].edges.iter().any(Edge::is_in_place);
        let keyword = if has_parts {
            "unevaluatedProperties"
        } else {
            "additionalProperties"
        };
        if let Value::Object(written) = written {
            self.close_object(id, beside, keyword, written);
        }
    }

    fn close_object(
        &self,
        id: NodeId,
        around: &[NodeId],
        keyword: &str,
        written: &mut Map<String, Value>,
    ) {
        if around.iter().chain([&id]).any(|&id| is_map(self.graph, id)) {
            return;
        }
        let is_closed_by_author = ["additionalProperties", "unevaluatedProperties"]
            .iter()
            .any(|keyword| written.get(*keyword).is_some_and(|rest| *rest == false));
        if let Some(companions) = self.companions.as_ref().filter(|_| !is_closed_by_author) {
            for edge in around.iter().flat_map(|&id| &self.graph.nodes[id].edges) {
                if let ("properties" | "patternProperties", Slot::Name(name)) =
                    (edge.keyword, &edge.slot)
                    && !companions.is_exhausted()
                    && let Value::Object(named) = written.entry(edge.keyword).or_insert(json!({}))
                {
                    companions.charge_for_values(1 + name.len() / 100);
                    named.entry(name).or_insert(json!({}));
                }
            }
        }
        written.insert(keyword.into(), false.into());
    }
}

/// Whether the node lets in properties of any name, and closing leaves it so.
pub fn is_map(graph: &Graph, id: NodeId) -> bool {
    let node = &graph.nodes[id];
    let rules =
        ["additionalProperties", "unevaluatedProperties"].map(|keyword| node.child(keyword));
    // Beside declared properties, `true` only spells out the default.
    let is_for_any_name = |rule: NodeId| match graph.nodes[rule].boolean {
        Some(is_open) => is_open && id != ROOT && !node.has("properties"),
        None => true,
    };
    !graph.is_read_as_nakadi && rules.into_iter().flatten().any(is_for_any_name)
}

/// An empty root is closed too, or its first property would be a breaking change.
fn is_closed(graph: &Graph, id: NodeId) -> bool {
    let node = &graph.nodes[id];
    let is_free = node.edges.is_empty()
        && !node
            .rules
            .keys()
            .any(|keyword| kind::is_constraint(keyword));
    is_object(node) && (graph.is_read_as_nakadi || id == ROOT || !is_free)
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
