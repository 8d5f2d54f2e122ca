//! A subschema's keywords, sorted for lookup and in one spelling for all drafts. The subschemas of
//! both schemas are in one table, so that either can stand on either side of a comparison.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::types::Types;
use crate::schema::{
    dialect::Dialect,
    graph::{Graph, Node, Slot},
};

/// A place in the table.
pub type Id = usize;

/// The constraints that are compared as they are written.
pub const LIMITS: &[&str] = &[
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "pattern",
    "format",
    "minItems",
    "maxItems",
    "uniqueItems",
    "minContains",
    "maxContains",
    "minProperties",
    "maxProperties",
];

pub struct Rules<'a> {
    pub node: &'a Node,
    pub dialect: Dialect,
    /// By `type`, `enum` and `const`.
    pub types: Types,
    /// What `enum` and `const` allow, by [`key`].
    pub values: Option<BTreeMap<String, &'a Value>>,
    pub limits: BTreeMap<&'static str, &'a Value>,
    pub required: BTreeSet<&'a str>,
    /// A property, and one that it requires.
    pub needs: BTreeSet<(&'a str, &'a str)>,
    /// Those of `allOf` and `$ref`.
    pub all: Vec<Id>,
    /// Sorted, like `one`.
    pub any: Vec<Id>,
    pub one: Vec<Id>,
    pub tuple: Vec<Id>,
    pub properties: BTreeMap<&'a str, Id>,
    pub patterns: BTreeMap<&'a str, Id>,
    pub dependent: Vec<(&'a str, Id)>,
    /// The keywords with one subschema. `items` is for all that follow the tuple.
    pub single: BTreeMap<&'static str, Id>,
}

impl<'a> Rules<'a> {
    /// `first` is the place of the graph's first node.
    pub fn of_graph(graph: &'a Graph, first: Id) -> Vec<Self> {
        let known = jsonschema::options()
            .known_formats(jsonschema::Draft::Draft202012)
            .join(" ");
        let is_checked = |format: &str| {
            format.eq_ignore_ascii_case("iso-4217") || known.split(' ').any(|it| it == format)
        };
        let of_node = |node| {
            let mut rules = Self::new(node, graph.dialect);
            rules.limits.retain(|keyword, value| {
                *keyword != "format" || value.as_str().is_some_and(is_checked)
            });
            rules.add_subschemas(first);
            rules
        };
        graph.nodes.iter().map(of_node).collect()
    }

    fn new(node: &'a Node, dialect: Dialect) -> Self {
        let rule = |keyword: &str| node.rules.get(keyword);
        let values = listed(node);
        let by_type = rule("type").map_or(Types::ANY, Types::named);
        let by_values = (values.as_ref()).map_or(Types::ANY, |all| {
            all.values().copied().map(Types::of).collect()
        });
        let lists = ["dependencies", "dependentRequired"]
            .into_iter()
            .filter_map(rule);
        let lists = lists.filter_map(Value::as_object).flatten();
        let limits = LIMITS
            .iter()
            .filter_map(|&keyword| Some((keyword, rule(keyword)?)));
        Self {
            node,
            dialect,
            types: if node.boolean == Some(false) {
                Types::NONE
            } else {
                by_type & by_values
            },
            values,
            limits: limits.filter(|(_, value)| **value != false).collect(),
            required: rule("required").into_iter().flat_map(texts).collect(),
            needs: lists
                .flat_map(|(name, list)| texts(list).map(move |needed| (name.as_str(), needed)))
                .collect(),
            all: Vec::new(),
            any: Vec::new(),
            one: Vec::new(),
            tuple: Vec::new(),
            properties: BTreeMap::new(),
            patterns: BTreeMap::new(),
            dependent: Vec::new(),
            single: BTreeMap::new(),
        }
    }

    fn add_subschemas(&mut self, first: Id) {
        for edge in &self.node.edges {
            let to = first + edge.to;
            match (edge.keyword, &edge.slot) {
                ("$ref" | "allOf", _) => self.all.push(to),
                ("anyOf", _) => self.any.push(to),
                ("oneOf", _) => self.one.push(to),
                (_, Slot::Index(_)) => self.tuple.push(to),
                ("properties", Slot::Name(name)) => _ = self.properties.insert(name, to),
                ("patternProperties", Slot::Name(name)) => _ = self.patterns.insert(name, to),
                (_, Slot::Name(name)) => self.dependent.push((name, to)),
                (keyword, Slot::Whole) => _ = self.single.insert(keyword, to),
            }
        }
        self.any.sort_unstable();
        self.one.sort_unstable();
        if let Some(rest) = self
            .single
            .remove("additionalItems")
            .filter(|_| !self.tuple.is_empty())
        {
            self.single.insert("items", rest);
        }
    }

    pub fn child(&self, keyword: &str) -> Option<Id> {
        self.single.get(keyword).copied()
    }

    pub fn limit(&self, keyword: &str) -> Option<&'a Value> {
        self.limits.get(keyword).copied()
    }

    pub fn count(&self, keyword: &str) -> Option<u64> {
        let limit = self.limit(keyword)?;
        limit.as_u64().or_else(|| Some(limit.as_f64()? as u64))
    }

    /// Whether it says nothing at all.
    pub fn is_free(&self) -> bool {
        self.types == Types::ANY
            && self.values.is_none()
            && self.limits.is_empty()
            && self.required.is_empty()
            && self.needs.is_empty()
            && self.node.edges.is_empty()
    }
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
}

fn listed(node: &Node) -> Option<BTreeMap<String, &Value>> {
    let by_enum = node.rules.get("enum").and_then(Value::as_array);
    let by_enum =
        by_enum.map(|all| BTreeMap::from_iter(all.iter().map(|value| (key(value), value))));
    let Some(only) = node.rules.get("const") else {
        return by_enum;
    };
    let is_listed = by_enum.is_none_or(|all| all.contains_key(&key(only)));
    Some(is_listed.then(|| (key(only), only)).into_iter().collect())
}

/// The same for equal values: `1` and `1.0`, or objects in any order.
pub fn key(value: &Value) -> String {
    match value {
        Value::Number(number) if number.is_f64() && Types::of(value) == Types::INTEGER => {
            format!("{:.0}", number.as_f64().unwrap_or_default() + 0.0)
        }
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(key)).join(",")),
        Value::Object(members) => {
            let members = members
                .iter()
                .map(|(name, value)| format!("{name:?}:{}", key(value)));
            format!(
                "{{{}}}",
                Vec::from_iter(BTreeSet::from_iter(members)).join(",")
            )
        }
        other => other.to_string(),
    }
}
