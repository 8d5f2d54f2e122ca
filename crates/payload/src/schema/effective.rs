//! Writes the effective schema: the user's, closed if need be, within its category's envelope.
//!
//! Whatever a `$ref` points to becomes a definition of the new root. So pointers keep their meaning
//! wherever the user's schema ends up, and no identifiers are left to resolve.

use std::collections::{HashMap, HashSet, VecDeque};

use rioni_model::event_type::{Category, CompatibilityMode};
use serde_json::{Map, Value, json};

use super::{
    SchemaError, TypeSettings,
    closing::Closing,
    companions::{Companions, is_alternative},
    declared,
    dialect::Dialect,
    formats,
    graph::{Edge, Graph, Node, NodeId, ROOT, Slot},
    text::canonical,
};

const MAX_NAME_CHARS: usize = 100;

pub fn document(graph: &Graph, settings: TypeSettings) -> Result<Value, SchemaError> {
    let dialect = graph.dialect;
    let cloud_event = (settings.category == Category::Undefined
        && shuts_out_metadata(graph, settings))
    .then(|| settings.metadata_of_cloud_event(dialect));
    let beside_metadata = settings.category == Category::Business || cloud_event.is_some();
    let mut writer = EffectiveWriter::new(graph, settings.mode, cloud_event);
    let user = writer.root(beside_metadata);
    writer.finish(match settings.category {
        Category::Undefined => user,
        Category::Business => settings.business(dialect, user),
        Category::Data => settings.data_change(dialect, user),
    })
}

/// The user's part alone, closed if the mode says so.
pub fn without_envelope(graph: &Graph, mode: CompatibilityMode) -> Result<Value, SchemaError> {
    let mut writer = EffectiveWriter::new(graph, mode, None);
    let root = writer.root(false);
    writer.finish(root)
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

/// A node is written once for each way in which it is used.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct NodeUse {
    id: NodeId,
    beside_metadata: bool,
    /// Closing a test would change its outcome.
    is_in_test: bool,
    companions: Vec<NodeId>,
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

impl<'a> EffectiveWriter<'a> {
    fn new(graph: &'a Graph, mode: CompatibilityMode, cloud_event: Option<Value>) -> Self {
        Self {
            graph,
            cloud_event,
            closing: (mode == CompatibilityMode::Compatible).then(|| Closing::new(graph)),
            names: HashMap::new(),
            taken: HashSet::new(),
            pending: VecDeque::new(),
        }
    }

    fn root(&mut self, beside_metadata: bool) -> Value {
        let mut root = self.node(&NodeUse {
            id: ROOT,
            beside_metadata,
            ..NodeUse::default()
        });
        // In the older drafts a `$ref` would hide what the envelope puts beside it.
        if !self.graph.dialect.is_modern() && root.get("$ref").is_some() {
            root = json!({"allOf": [root]});
        }
        if let Some(closing) = &self.closing {
            closing.close_value(ROOT, &[], &mut root);
        }
        if let Some(metadata) = &self.cloud_event {
            admit_cloud_event(&mut root, metadata);
        }
        root
    }

    /// Adds the definitions.
    fn finish(mut self, mut root: Value) -> Result<Value, SchemaError> {
        let dialect = self.graph.dialect;
        while let Some((usage, name)) = self.pending.pop_front() {
            root[dialect.definitions_keyword()][name] = self.node(&usage);
        }
        if self.companions(false).is_some_and(Companions::is_exhausted) {
            return Err(SchemaError(
                "the schema combines its parts in too many ways for compatibility mode \"compatible\" to close it".into(),
            ));
        }
        if let Value::Object(members) = &mut root {
            members.shift_insert(0, "$schema".into(), dialect.uri().into());
        }
        Ok(root)
    }

    fn closing(&self, is_in_test: bool) -> Option<&Closing<'a>> {
        self.closing.as_ref().filter(|_| !is_in_test)
    }

    fn companions(&self, is_in_test: bool) -> Option<&Companions<'a>> {
        self.closing(is_in_test)?.companions.as_ref()
    }

    fn node(&mut self, usage: &NodeUse) -> Value {
        let node = &self.graph.nodes[usage.id];
        if let Some(boolean) = node.boolean {
            return boolean.into();
        }
        let mut around = usage.companions.clone();
        if let Some(companions) = self.companions(usage.is_in_test) {
            if !around.is_empty() {
                companions.charge_for_values(1 + node.size_bytes / 16);
            }
            around.extend(companions.parts(usage.id, |_| true));
        }
        let mut written = rules(node, self.graph.dialect);
        for run in node
            .edges
            .chunk_by(|a, b| a.keyword == b.keyword && is_alternative(a))
        {
            let child_use = self.use_of(&run[0], usage, &around);
            for edge in run {
                let child = self.child(
                    edge,
                    NodeUse {
                        id: edge.to,
                        ..child_use.clone()
                    },
                );
                let value = written.entry(edge.keyword).or_insert(Value::Null);
                match (&edge.slot, value) {
                    (Slot::Whole, value) => *value = child,
                    (Slot::Name(name), value) => value[name] = child,
                    (Slot::Index(_), Value::Array(items)) => items.push(child),
                    (Slot::Index(_), value) => *value = vec![child].into(),
                }
            }
        }
        if let Some(closing) = self.closing(usage.is_in_test) {
            closing.close_node(usage.id, &around, &mut written);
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

    fn use_of(&self, edge: &Edge, parent: &NodeUse, around: &[NodeId]) -> NodeUse {
        let is_test = edge.is_condition() || edge.keyword == "contains";
        let is_in_test = self.closing.is_some() && (parent.is_in_test || is_test);
        let companions = self
            .companions(is_in_test)
            .map(|all| match edge.is_in_place() {
                true => all.of_part(parent.id, &parent.companions, edge),
                false => all.of_member(around, edge),
            });
        NodeUse {
            id: edge.to,
            beside_metadata: parent.beside_metadata && edge.is_in_place(),
            is_in_test,
            companions: companions.unwrap_or_default(),
        }
    }

    fn child(&mut self, edge: &Edge, usage: NodeUse) -> Value {
        if edge.keyword == "$ref" {
            return self.pointer(&usage).into();
        }
        let node = &self.graph.nodes[edge.to];
        let mut written = if node.is_target && node.boolean.is_none() {
            json!({"$ref": self.pointer(&usage)})
        } else {
            self.node(&usage)
        };
        let is_whole_value = match edge.keyword {
            "properties" | "patternProperties" | "items" | "prefixItems" => true,
            "additionalProperties" | "additionalItems" => !self.graph.is_read_as_nakadi,
            _ => false,
        };
        if let Some(closing) = self.closing(usage.is_in_test).filter(|_| is_whole_value) {
            closing.close_value(edge.to, &usage.companions, &mut written);
        }
        written
    }

    fn pointer(&mut self, usage: &NodeUse) -> String {
        if !self.names.contains_key(usage) {
            let mut name = definition_name(&self.graph.nodes[usage.id]);
            while !self.taken.insert(name.clone()) {
                name = format!("{name}-{}", self.names.len());
            }
            self.pending.push_back((usage.clone(), name.clone()));
            self.names.insert(usage.clone(), name);
        }
        format!(
            "#/{}/{}",
            self.graph.dialect.definitions_keyword(),
            self.names[usage]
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
