//! A schema as a graph: one node for each subschema, and a `$ref` as an edge like any other.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::dialect::Dialect;

pub type NodeId = usize;
pub const ROOT: NodeId = 0;

#[derive(Debug)]
pub struct Graph {
    pub dialect: Dialect,
    /// Nakadi closes each subschema on its own, maps and free values included.
    pub is_read_as_nakadi: bool,
    pub nodes: Vec<Node>,
}

#[derive(Debug, Default)]
pub struct Node {
    /// The node this one is written in, and the JSON pointer from there to here.
    pub parent: Option<NodeId>,
    pub step: String,
    /// Set for the schemas `true` and `false`.
    pub boolean: Option<bool>,
    /// Every keyword as written, whether or not it takes effect.
    pub keywords: Vec<String>,
    /// The keywords without subschemas.
    pub rules: Map<String, Value>,
    pub edges: Vec<Edge>,
    /// Whether a `$ref` leads here.
    pub is_target: bool,
    /// Whether it is written under keywords that Nakadi follows when it closes a schema.
    pub is_closable: bool,
    /// About the length of its own text, without its subschemas.
    pub size_bytes: usize,
}

#[derive(Debug)]
pub struct Edge {
    pub keyword: &'static str,
    pub slot: Slot,
    pub to: NodeId,
}

/// Where a subschema is within its keyword's value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    Whole,
    Index(usize),
    Name(String),
}

impl Edge {
    /// Whether the subschema applies to the same value as its parent, and not to a part of it.
    pub fn is_in_place(&self) -> bool {
        matches!(
            self.keyword,
            "$ref"
                | "allOf"
                | "anyOf"
                | "oneOf"
                | "not"
                | "if"
                | "then"
                | "else"
                | "dependencies"
                | "dependentSchemas"
        )
    }

    /// Whether the subschema is a test, so that loosening it can refuse more.
    pub fn is_condition(&self) -> bool {
        matches!(self.keyword, "not" | "if")
    }
}

impl Node {
    pub fn has(&self, keyword: &str) -> bool {
        self.rules.contains_key(keyword) || self.edges.iter().any(|edge| edge.keyword == keyword)
    }

    pub fn has_any(&self, keywords: &[&str]) -> bool {
        keywords.iter().any(|keyword| self.has(keyword))
    }

    pub fn has_type(&self, name: &str) -> bool {
        match self.rules.get("type") {
            Some(Value::Array(names)) => names.iter().any(|listed| listed == name),
            single => single.is_some_and(|single| single == name),
        }
    }

    pub fn edges_of(&self, keyword: &'static str) -> impl Iterator<Item = &Edge> {
        self.edges
            .iter()
            .filter(move |edge| edge.keyword == keyword)
    }

    pub fn child(&self, keyword: &'static str) -> Option<NodeId> {
        self.edges_of(keyword).next().map(|edge| edge.to)
    }
}

impl Graph {
    /// Where a node is in the user's text, such as `#/properties/a`.
    pub fn place(&self, id: NodeId) -> String {
        let ancestors = std::iter::successors(Some(id), |&id| self.nodes[id].parent);
        let mut steps: Vec<&str> = ancestors.map(|id| self.nodes[id].step.as_str()).collect();
        steps.push("#");
        steps.into_iter().rev().collect()
    }

    /// The given nodes and all that the chosen edges lead to, each once.
    pub fn reach(&self, from: &[NodeId], follow: impl Fn(&Edge) -> bool) -> Vec<NodeId> {
        let mut seen = HashSet::new();
        let mut is_new = |id: &NodeId| seen.insert(*id);
        let mut found: Vec<NodeId> = from.iter().copied().filter(&mut is_new).collect();
        let mut next = 0;
        while let Some(&id) = found.get(next) {
            let edges = self.nodes[id].edges.iter().filter(|edge| follow(edge));
            found.extend(edges.map(|edge| edge.to).filter(&mut is_new));
            next += 1;
        }
        found
    }

    /// The nodes that take part in validation, which leaves out unused definitions.
    pub fn used(&self) -> Vec<NodeId> {
        self.reach(&[ROOT], |_| true)
    }
}
