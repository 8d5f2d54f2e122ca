//! Writes the effective schema: the user's, closed if need be, within its category's envelope.
//!
//! Whatever a `$ref` points to becomes a definition of the new root. So pointers keep their meaning
//! wherever the user's schema ends up, and no identifiers are left to resolve.

use std::collections::{HashMap, HashSet, VecDeque};

use rioni_model::event_type::{Category, CompatibilityMode};
use serde_json::{Map, Value, json};

use super::{
    TypeSettings,
    closing::Closing,
    declared,
    dialect::Dialect,
    formats,
    graph::{Edge, Graph, Node, NodeId, ROOT, Slot},
    text::canonical,
};

const MAX_NAME_CHARS: usize = 100;

pub fn document(graph: &Graph, settings: TypeSettings) -> Value {
    let dialect = graph.dialect;
    let cloud_event = (settings.category == Category::Undefined
        && shuts_out_metadata(graph, settings))
    .then(|| settings.metadata_of_cloud_event(dialect));
    let beside_metadata = settings.category == Category::Business || cloud_event.is_some();
    let mut writer = EffectiveWriter {
        graph,
        cloud_event,
        closing: (settings.mode == CompatibilityMode::Compatible).then(|| Closing::new(graph)),
        names: HashMap::new(),
        taken: HashSet::new(),
        pending: VecDeque::new(),
    };
    let user = writer.root(beside_metadata);
    let mut root = match settings.category {
        Category::Undefined => user,
        Category::Business => settings.business(dialect, user),
        Category::Data => settings.data_change(dialect, user),
    };
    while let Some((usage, name)) = writer.pending.pop_front() {
        root[dialect.definitions_keyword()][name] = writer.node(usage);
    }
    if let Value::Object(members) = &mut root {
        members.shift_insert(0, "$schema".into(), dialect.uri().into());
    }
    root
}

/// Whether the schema has rules for undeclared properties, and `metadata` is one of them.
fn shuts_out_metadata(graph: &Graph, settings: TypeSettings) -> bool {
    const KEYWORDS: [&str; 3] = [
        "additionalProperties",
        "unevaluatedProperties",
        "propertyNames",
    ];
    let at_root = graph.reach(&[ROOT], Edge::is_in_place);
    let any_has = |keywords: &[&str]| at_root.iter().any(|&id| graph.nodes[id].has_any(keywords));
    let is_open = |&id: &NodeId| {
        let mut rules = KEYWORDS[..2]
            .iter()
            .filter_map(|keyword| graph.nodes[id].child(keyword));
        rules.any(|rule| graph.nodes[rule].boolean != Some(false))
    };
    // An open branch evaluates any `metadata`, which a schema for it would start to refuse.
    let is_evaluated = any_has(&["unevaluatedProperties"]) && at_root.iter().skip(1).any(is_open);
    (settings.mode == CompatibilityMode::Compatible || any_has(&KEYWORDS) && !is_evaluated)
        && !declared::in_schema(graph, &["metadata"])
}

/// A node is written twice if it applies both to a business event's root and to something else.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct NodeUse {
    id: NodeId,
    beside_metadata: bool,
}

struct EffectiveWriter<'a> {
    graph: &'a Graph,
    /// The schema of `metadata`, where no envelope brings one.
    cloud_event: Option<Value>,
    closing: Option<Closing<'a>>,
    names: HashMap<NodeUse, String>,
    taken: HashSet<String>,
    pending: VecDeque<(NodeUse, String)>,
}

impl EffectiveWriter<'_> {
    fn root(&mut self, beside_metadata: bool) -> Value {
        let mut root = self.node(NodeUse {
            id: ROOT,
            beside_metadata,
        });
        // In the older drafts a `$ref` would hide what the envelope puts beside it.
        if !self.graph.dialect.is_modern() && root.get("$ref").is_some() {
            root = json!({"allOf": [root]});
        }
        if let Some(closing) = &self.closing {
            closing.close_value(ROOT, &mut root);
        }
        if let Some(metadata) = &self.cloud_event {
            admit_cloud_event(&mut root, metadata);
        }
        root
    }

    fn node(&mut self, usage: NodeUse) -> Value {
        let node = &self.graph.nodes[usage.id];
        if let Some(boolean) = node.boolean {
            return boolean.into();
        }
        let mut written = rules(node, self.graph.dialect);
        for edge in &node.edges {
            let child = self.child(edge, usage);
            let value = written.entry(edge.keyword).or_insert(Value::Null);
            match (&edge.slot, value) {
                (Slot::Whole, value) => *value = child,
                (Slot::Name(name), value) => value[name] = child,
                (Slot::Index(_), Value::Array(items)) => items.push(child),
                (Slot::Index(_), value) => *value = vec![child].into(),
            }
        }
        if let Some(closing) = &self.closing {
            closing.close_node(usage.id, &mut written);
        }
        let mut written = written.into();
        if usage.beside_metadata {
            match &self.cloud_event {
                Some(metadata) => admit_cloud_event(&mut written, metadata),
                None => admit_metadata(&mut written),
            }
            admit_its_name(&mut written, self.graph.dialect);
        }
        written
    }

    fn child(&mut self, edge: &Edge, parent: NodeUse) -> Value {
        let usage = NodeUse {
            id: edge.to,
            beside_metadata: parent.beside_metadata && edge.is_in_place(),
        };
        if edge.keyword == "$ref" {
            return self.pointer(usage).into();
        }
        let node = &self.graph.nodes[edge.to];
        let mut written = if node.is_target && node.boolean.is_none() {
            json!({"$ref": self.pointer(usage)})
        } else {
            self.node(usage)
        };
        if let Some(closing) = &self.closing
            && matches!(
                edge.keyword,
                "properties" | "patternProperties" | "items" | "prefixItems"
            )
        {
            closing.close_value(edge.to, &mut written);
        }
        written
    }

    fn pointer(&mut self, usage: NodeUse) -> String {
        if !self.names.contains_key(&usage) {
            let mut name = definition_name(&self.graph.nodes[usage.id]);
            while !self.taken.insert(name.clone()) {
                name = format!("{name}-{}", self.names.len());
            }
            self.pending.push_back((usage, name.clone()));
            self.names.insert(usage, name);
        }
        format!(
            "#/{}/{}",
            self.graph.dialect.definitions_keyword(),
            self.names[&usage]
        )
    }
}

/// The node's own name, in characters that a pointer needs no escapes for.
fn definition_name(node: &Node) -> String {
    let last_step = node.step.rsplit('/').next();
    let name = last_step.filter(|name| !name.is_empty()).unwrap_or("root");
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-.".contains(c);
    let plain = |c| if is_plain(c) { c } else { '_' };
    name.chars().take(MAX_NAME_CHARS).map(plain).collect()
}

/// Keeps a subschema from taking `metadata` for one of the user's properties.
fn admit_metadata(written: &mut Value) {
    if rule_for_the_rest(written).is_some() {
        written["properties"]["metadata"] = json!({});
    }
}

/// Lets in this `metadata`, beside any that passes already.
fn admit_cloud_event(written: &mut Value, metadata: &Value) {
    let admitted = match rule_for_the_rest(written) {
        _ if written.pointer("/properties/metadata").is_some() => return,
        None | Some(Value::Bool(true)) => return,
        Some(Value::Bool(false)) => metadata.clone(),
        Some(rest) => json!({"anyOf": [metadata, rest]}),
    };
    written["properties"]["metadata"] = admitted;
}

fn rule_for_the_rest(written: &Value) -> Option<&Value> {
    (written.get("additionalProperties")).or(written.get("unevaluatedProperties"))
}

fn admit_its_name(written: &mut Value, dialect: Dialect) {
    if dialect >= Dialect::Draft6
        && let Some(names) = written.get_mut("propertyNames")
    {
        *names = json!({"anyOf": [{"const": "metadata"}, names.take()]});
    }
}

/// A node's keywords without subschemas, less those that have no effect here, and rid of the
/// harmless slips that Nakadi accepts and the meta-schemas do not.
pub fn rules(node: &Node, dialect: Dialect) -> Map<String, Value> {
    let mut rules = node.rules.clone();
    for (keyword, value) in &mut rules {
        match (keyword.as_str(), value) {
            ("required" | "enum" | "type", Value::Array(items)) => drop_repeats(items),
            ("dependencies", Value::Object(lists)) => {
                lists.retain(|_, list| *list != json!([]));
                lists
                    .values_mut()
                    .filter_map(Value::as_array_mut)
                    .for_each(drop_repeats);
            }
            _ => {}
        }
    }
    rules.retain(|keyword, value| match keyword.as_str() {
        "$schema" | "id" | "$id" | "$anchor" | "$dynamicAnchor" | "$recursiveAnchor" => false,
        "contentEncoding" | "contentMediaType" => dialect.is_modern(),
        "format" if !dialect.is_modern() => value
            .as_str()
            .is_none_or(|name| formats::ASSERTED_BY_NAKADI.contains(&name)),
        "required" | "items" => *value != json!([]),
        "exclusiveMinimum" if dialect == Dialect::Draft4 => {
            node.has("minimum") || !value.is_boolean()
        }
        "exclusiveMaximum" if dialect == Dialect::Draft4 => {
            node.has("maximum") || !value.is_boolean()
        }
        other => !dialect.lacks(other),
    });
    rules
}

fn drop_repeats(items: &mut Vec<Value>) {
    let mut seen = HashSet::new();
    items.retain(|item| seen.insert(canonical(item)));
}
