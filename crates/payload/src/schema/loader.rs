//! Builds the graph from a schema's JSON, and resolves every `$ref` within the document.

use std::{collections::HashMap, rc::Rc};

use rioni_model::{quoted, schema_version::SchemaDialect};
use serde_json::{Map, Value};
use url::Url;

use super::{
    SchemaError,
    dialect::{Dialect, Holds},
    graph::{Edge, Graph, Node, NodeId, ROOT, Slot},
    kind, re2,
};
use crate::pointer_step;

const MAX_SUBSCHEMAS: usize = 50_000;
const MAX_ID_BYTES: usize = 2_000;
const CLOSED_THROUGH: &[&str] = &[
    "properties",
    "dependencies",
    "items",
    "allOf",
    "anyOf",
    "oneOf",
];
/// Keywords whose arrays and objects are kept. Those of unknown keywords are not: a validator
/// might find identifiers in them.
const STRUCTURED_RULES: &[&str] = &[
    "type",
    "enum",
    "const",
    "required",
    "dependentRequired",
    "default",
    "examples",
    "title",
    "description",
];

pub fn load(json: &Value, stored: SchemaDialect) -> Result<Graph, SchemaError> {
    let base = Url::parse("rioni://schema/this-document").expect("a valid URL");
    let mut loader = Loader {
        graph: Graph {
            dialect: (Dialect::of(stored).or(Dialect::named_in(json))).unwrap_or(Dialect::Draft4),
            is_read_as_nakadi: stored.is_nakadi(),
            nodes: Vec::new(),
        },
        sources: Vec::new(),
        by_address: HashMap::new(),
        by_uri: HashMap::from([(base.clone(), ROOT)]),
        dynamic_anchors: HashMap::new(),
        references: Vec::new(),
        // A `$ref` into a keyword's value loads that text a second time.
        bytes_left: 4 * json.to_string().len(),
    };
    let root = Node {
        is_closable: true,
        ..Node::default()
    };
    loader.walk(json, root, Rc::new(base))?;
    while let Some((from, keyword, reference)) = loader.references.pop() {
        loader.link(from, keyword, reference)?;
    }
    if !loader.graph.dialect.is_modern() {
        for node in &mut loader.graph.nodes {
            re2::respell_patterns(node);
        }
    }
    Ok(loader.graph)
}

struct Loader<'a> {
    graph: Graph,
    /// Each node's JSON, and the URI that its references are relative to.
    sources: Vec<(&'a Value, Rc<Url>)>,
    by_address: HashMap<*const Value, NodeId>,
    by_uri: HashMap<Url, NodeId>,
    /// How often each name is a dynamic anchor; `$recursiveAnchor` has the empty name.
    dynamic_anchors: HashMap<&'a str, usize>,
    references: Vec<(NodeId, &'a str, &'a Value)>,
    bytes_left: usize,
}

impl<'a> Loader<'a> {
    fn walk(&mut self, json: &'a Value, node: Node, base: Rc<Url>) -> Result<NodeId, SchemaError> {
        if let Some(&known) = self.by_address.get(&std::ptr::from_ref(json)) {
            self.graph.nodes[known].is_target = true;
            return Ok(known);
        }
        let id = self.graph.nodes.len();
        if id == MAX_SUBSCHEMAS {
            return Err(SchemaError(format!(
                "the schema has more than {MAX_SUBSCHEMAS} subschemas"
            )));
        }
        self.graph.nodes.push(node);
        self.sources.push((json, base));
        self.by_address.insert(json, id);
        match json {
            Value::Bool(boolean) => self.graph.nodes[id].boolean = Some(*boolean),
            Value::Object(members) => self.read_keywords(id, members)?,
            _ => return Err(self.error(id, "a schema must be an object")),
        }
        Ok(id)
    }

    fn read_keywords(
        &mut self,
        id: NodeId,
        members: &'a Map<String, Value>,
    ) -> Result<(), SchemaError> {
        let dialect = self.graph.dialect;
        let ignores_siblings = !dialect.is_modern() && members.contains_key("$ref");
        if !ignores_siblings {
            self.register_names(id, members)?;
        }
        for (keyword, value) in members {
            self.graph.nodes[id].keywords.push(keyword.clone());
            if dialect.is_reference(keyword) {
                self.references.push((id, keyword, value));
            } else if keyword == "definitions" || keyword == dialect.definitions_keyword() {
                self.read_definitions(id, keyword, value)?;
            } else if let Some((keyword, holds)) = dialect.applicator(keyword) {
                self.read_applicator(id, keyword, holds, value)?;
            } else if STRUCTURED_RULES.contains(&keyword.as_str())
                || !(value.is_array() || value.is_object())
                || kind::is_constraint(keyword) && !dialect.lacks(keyword)
            {
                self.keep_rule(id, keyword, value.clone())?;
            }
        }
        if ignores_siblings {
            self.graph.nodes[id].rules.clear();
            self.graph.nodes[id].edges.clear();
        }
        Ok(())
    }

    fn keep_rule(&mut self, id: NodeId, keyword: &str, value: Value) -> Result<(), SchemaError> {
        let size_bytes = keyword.len() + value.to_string().len();
        self.bytes_left = (self.bytes_left.checked_sub(size_bytes))
            .ok_or_else(|| self.error(id, "too many $refs point into the values of keywords"))?;
        self.graph.nodes[id].size_bytes += size_bytes;
        self.graph.nodes[id].rules.insert(keyword.into(), value);
        Ok(())
    }

    fn read_definitions(
        &mut self,
        id: NodeId,
        keyword: &str,
        value: &'a Value,
    ) -> Result<(), SchemaError> {
        let Value::Object(definitions) = value else {
            return Err(self.error(id, format!("{keyword} must be an object")));
        };
        let is_closable = self.graph.nodes[id].is_closable;
        for (name, definition) in definitions.iter().filter(|(_, json)| json.is_object()) {
            let step = format!("/{keyword}/{}", pointer_step(name));
            self.walk_child(id, step, definition, is_closable)?;
        }
        Ok(())
    }

    fn read_applicator(
        &mut self,
        id: NodeId,
        keyword: &'static str,
        holds: Holds,
        value: &'a Value,
    ) -> Result<(), SchemaError> {
        let mut children: Vec<(Slot, &Value)> = match (holds, value) {
            (Holds::List | Holds::OneOrList, Value::Array(items)) => items
                .iter()
                .enumerate()
                .map(|(index, item)| (Slot::Index(index), item))
                .collect(),
            (Holds::One | Holds::OneOrList, _) => vec![(Slot::Whole, value)],
            (Holds::Named, Value::Object(members)) => members
                .iter()
                .map(|(name, member)| (Slot::Name(name.clone()), member))
                .collect(),
            (Holds::List, _) => return Err(self.error(id, format!("{keyword} must be an array"))),
            (Holds::Named, _) => return Err(self.error(id, format!("{keyword} must be an object"))),
        };
        if let ("dependencies", Value::Object(members)) = (keyword, value) {
            children.retain(|(_, child)| !child.is_array());
            let lists = members.iter().filter(|(_, member)| member.is_array());
            let lists = lists
                .map(|(name, list)| (name.clone(), list.clone()))
                .collect();
            self.keep_rule(id, keyword, Value::Object(lists))?;
        } else if children.is_empty() {
            self.keep_rule(id, keyword, value.clone())?;
        }
        let is_map = keyword == "additionalProperties" && !self.graph.is_read_as_nakadi;
        let is_closable =
            self.graph.nodes[id].is_closable && (is_map || CLOSED_THROUGH.contains(&keyword));
        for (slot, child) in children {
            let step = match &slot {
                Slot::Whole => format!("/{keyword}"),
                Slot::Index(index) => format!("/{keyword}/{index}"),
                Slot::Name(name) => format!("/{keyword}/{}", pointer_step(name)),
            };
            self.graph.nodes[id].size_bytes += step.len();
            let to = self.walk_child(id, step, child, is_closable)?;
            self.graph.nodes[id].edges.push(Edge { keyword, slot, to });
        }
        Ok(())
    }

    fn walk_child(
        &mut self,
        parent: NodeId,
        step: String,
        json: &'a Value,
        is_closable: bool,
    ) -> Result<NodeId, SchemaError> {
        let node = Node {
            parent: Some(parent),
            step,
            is_closable,
            ..Node::default()
        };
        self.walk(json, node, self.sources[parent].1.clone())
    }

    /// Notes the URIs by which a `$ref` may name this node.
    fn register_names(
        &mut self,
        id: NodeId,
        members: &'a Map<String, Value>,
    ) -> Result<(), SchemaError> {
        let keyword = self.graph.dialect.id_keyword();
        if let Some(name) = members.get(keyword) {
            let name = name
                .as_str()
                .ok_or_else(|| self.error(id, format!("{keyword} must be a string")))?;
            // Nakadi takes any text as an id. One that is no URI just cannot be referred to.
            if let Ok(uri) = self.sources[id].1.join(name) {
                if uri.as_str().len() > MAX_ID_BYTES {
                    return Err(
                        self.error(id, format!("{keyword} is longer than {MAX_ID_BYTES} bytes"))
                    );
                }
                let base = without_fragment(&uri);
                self.by_uri.entry(base.clone()).or_insert(id);
                self.by_uri.entry(uri).or_insert(id);
                self.sources[id].1 = Rc::new(base);
            }
        }
        if !self.graph.dialect.is_modern() {
            return Ok(());
        }
        let anchor = |keyword| members.get(keyword).and_then(Value::as_str);
        for name in [anchor("$anchor"), anchor("$dynamicAnchor")]
            .into_iter()
            .flatten()
        {
            let mut uri = Url::clone(&self.sources[id].1);
            uri.set_fragment(Some(name));
            self.by_uri.entry(uri).or_insert(id);
        }
        let recursive = members
            .get("$recursiveAnchor")
            .filter(|flag| **flag == true)
            .map(|_| "");
        if let Some(name) = anchor("$dynamicAnchor").or(recursive) {
            *self.dynamic_anchors.entry(name).or_default() += 1;
        }
        Ok(())
    }

    fn link(&mut self, from: NodeId, keyword: &str, reference: &Value) -> Result<(), SchemaError> {
        let text = reference
            .as_str()
            .ok_or_else(|| self.error(from, format!("{keyword} must be a string")))?;
        let error = |loader: &Self, cause| {
            loader.error(from, format!("{keyword} {} {cause}", quoted(text)))
        };
        let uri = self.sources[from]
            .1
            .join(text)
            .map_err(|_| error(self, "is not a valid URI reference"))?;
        let Some(&resource) = self.by_uri.get(&without_fragment(&uri)) else {
            let cause = "points to another document, which the server does not fetch; the command line bundles files";
            return Err(error(self, cause));
        };
        let fragment =
            percent_encoding::percent_decode_str(uri.fragment().unwrap_or("")).decode_utf8_lossy();
        // With one anchor of its name, a dynamic reference is an ordinary one.
        let anchors = self.dynamic_anchors.get(&*fragment);
        if keyword != "$ref" && anchors.is_some_and(|&count| count > 1) {
            let cause = "has several dynamic anchors to choose from, which is not supported";
            return Err(error(self, cause));
        }
        if self.graph.nodes[from].has("$ref") {
            let cause = "stands beside another reference; put them in an allOf";
            return Err(error(self, cause));
        }
        let to = if fragment.is_empty() || fragment.starts_with('/') {
            let json = self.sources[resource].0.pointer(&fragment);
            json.map(|json| self.walk_child(resource, fragment.to_string(), json, false))
                .transpose()?
        } else {
            self.by_uri.get(&uri).copied()
        };
        let to = to.ok_or_else(|| error(self, "points to nothing in this schema"))?;
        self.graph.nodes[to].is_target = true;
        self.graph.nodes[from].edges.push(Edge {
            keyword: "$ref",
            slot: Slot::Whole,
            to,
        });
        Ok(())
    }

    fn error(&self, id: NodeId, cause: impl std::fmt::Display) -> SchemaError {
        SchemaError::at(&self.graph.place(id), cause)
    }
}

fn without_fragment(uri: &Url) -> Url {
    let mut uri = uri.clone();
    uri.set_fragment(None);
    uri
}
