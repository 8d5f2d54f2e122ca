//! Finds what changed between two schemas, node by node, as Nakadi does.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

use rioni_model::quoted;
use serde_json::Value;

use super::{
    graph::{Edge, Graph, Node, NodeId, ROOT, Slot},
    kind::Kind,
    text::canonical,
};

/// Two recursive schemas can pair each node of one with each of the other. This bounds the text
/// compared in all.
const MAX_WORK_BYTES: usize = 32 << 20;
const PAIR_OVERHEAD_BYTES: usize = 100;

const BREAKING_RULES: &[&str] = &[
    "minimum",
    "maximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "minProperties",
    "maxProperties",
    "uniqueItems",
    "id",
    "$id",
];
const UNDETECTED_RULES: &[&str] = &[
    "format",
    "const",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "minContains",
    "maxContains",
];
const BREAKING_APPLICATORS: &[&str] = &[
    "$ref",
    "allOf",
    "anyOf",
    "oneOf",
    "items",
    "prefixItems",
    "dependencies",
    "dependentSchemas",
];
const UNDETECTED_APPLICATORS: &[&str] = &[
    "patternProperties",
    "not",
    "if",
    "then",
    "else",
    "contains",
    "propertyNames",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    PropertyAdded,
    RequiredAdded,
    /// What was free has got a schema.
    Narrowed,
    /// `additionalProperties` or the like went to or from `false`.
    ClosedOrOpened,
    Breaking,
    /// Breaks producers or consumers, but passes as a patch in Nakadi.
    Undetected,
    /// Nakadi overlooks this too.
    DraftChanged,
}

pub struct SchemaChange {
    /// In the new schema.
    pub at: NodeId,
    pub effect: Effect,
    /// False where Nakadi does not look, such as beside an `enum`.
    pub is_seen: bool,
    pub what: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Pair {
    old: NodeId,
    new: NodeId,
    is_seen: bool,
    is_in_condition: bool,
}

pub fn find(old: &Graph, new: &Graph, report: &mut dyn FnMut(SchemaChange)) {
    let at_root = |effect, what| SchemaChange {
        at: ROOT,
        effect,
        is_seen: true,
        what,
    };
    if old.dialect != new.dialect {
        let (from, to) = (old.dialect.uri(), new.dialect.uri());
        let what = format!("the draft changed from {from} to {to}");
        report(at_root(Effect::DraftChanged, what));
    }
    let mut pending = VecDeque::from([Pair {
        old: ROOT,
        new: ROOT,
        is_seen: true,
        is_in_condition: false,
    }]);
    let mut compared = HashSet::new();
    let mut work_bytes = 0;
    while let Some(pair) = pending.pop_front() {
        if !compared.insert(pair) {
            continue;
        }
        let (before, after) = (&old.nodes[pair.old], &new.nodes[pair.new]);
        work_bytes += PAIR_OVERHEAD_BYTES + before.size_bytes + after.size_bytes;
        if work_bytes > MAX_WORK_BYTES {
            let what = "the two schemas' $refs differ too much to compare them".into();
            return report(at_root(Effect::Breaking, what));
        }
        let kind = Kind::of(after);
        Comparison {
            graphs: (old, new),
            old: before,
            new: after,
            kind,
            pair,
            pending: &mut pending,
            report,
        }
        .run();
    }
}

struct Comparison<'a> {
    graphs: (&'a Graph, &'a Graph),
    old: &'a Node,
    new: &'a Node,
    kind: Kind<'a>,
    pair: Pair,
    pending: &'a mut VecDeque<Pair>,
    report: &'a mut dyn FnMut(SchemaChange),
}

impl Comparison<'_> {
    fn run(mut self) {
        let was = Kind::of(self.old);
        let was_free = was == Kind::Unconstrained;
        if was != self.kind && !(was_free && self.kind == Kind::Type("object")) {
            let what = format!("the type changed from {was} to {}", self.kind);
            let effect = match was_free {
                true => Effect::Narrowed,
                false => Effect::Breaking,
            };
            self.emit(effect, self.pair.is_seen, what);
            if was_free && self.old.has("const") {
                self.rule("const", Effect::Undetected);
            }
            return;
        }
        BREAKING_RULES
            .iter()
            .for_each(|keyword| self.rule(keyword, Effect::Breaking));
        UNDETECTED_RULES
            .iter()
            .for_each(|keyword| self.rule(keyword, Effect::Undetected));
        match self.old.has("pattern") && self.new.has("pattern") {
            true => self.rule("pattern", Effect::Breaking),
            false => self.rule("pattern", Effect::Undetected),
        }
        self.set("enum", Effect::Breaking);
        // An event is an object whether or not the root says so.
        if (self.pair.old, self.pair.new) != (ROOT, ROOT) {
            self.set("type", Effect::Undetected);
        }
        self.required();
        self.dependent_names("dependencies");
        self.dependent_names("dependentRequired");
        self.subschemas("properties", Effect::PropertyAdded, Effect::Breaking);
        BREAKING_APPLICATORS
            .iter()
            .for_each(|keyword| self.subschemas(keyword, Effect::Breaking, Effect::Breaking));
        UNDETECTED_APPLICATORS
            .iter()
            .for_each(|keyword| self.subschemas(keyword, Effect::Undetected, Effect::Undetected));
        self.rest("additionalProperties", Effect::Narrowed);
        self.rest("unevaluatedProperties", Effect::Narrowed);
        self.rest("additionalItems", Effect::Breaking);
        self.rest("unevaluatedItems", Effect::Breaking);
    }

    fn rule(&mut self, keyword: &str, effect: Effect) {
        // These flags are false by default.
        let is_set = |value: &&Value| keyword == "const" || **value != false;
        let old = self.old.rules.get(keyword).filter(is_set);
        let new = self.new.rules.get(keyword).filter(is_set);
        if old != new {
            self.note(keyword, effect, describe(keyword, old, new));
        }
    }

    fn set(&mut self, keyword: &str, effect: Effect) {
        let (old, new) = (self.old.rules.get(keyword), self.new.rules.get(keyword));
        if as_set(old) != as_set(new) {
            self.note(keyword, effect, describe(keyword, old, new));
        }
    }

    fn required(&mut self) {
        let old = as_set(self.old.rules.get("required"));
        let new = as_set(self.new.rules.get("required"));
        for name in old.difference(&new) {
            let what = format!("{name} is no longer required");
            self.note("required", Effect::Breaking, what);
        }
        for name in new.difference(&old) {
            let what = format!("{name} is now required");
            self.note("required", Effect::RequiredAdded, what);
        }
    }

    fn dependent_names(&mut self, keyword: &str) {
        let lists = |node: &Node| -> BTreeMap<String, _> {
            let lists = node.rules.get(keyword).and_then(Value::as_object);
            let lists = lists.into_iter().flatten();
            lists
                .map(|(name, list)| (name.clone(), as_set(Some(list))))
                .collect()
        };
        let (old, new) = (lists(self.old), lists(self.new));
        for (name, _) in old
            .iter()
            .filter(|&(name, list)| new.get(name) != Some(list))
        {
            let what = format!("{keyword} of {} changed", quoted(name));
            self.note(keyword, Effect::Breaking, what);
        }
        for name in new.keys().filter(|name| !old.contains_key(*name)) {
            let what = format!("{keyword} of {} added", quoted(name));
            self.note(keyword, Effect::Undetected, what);
        }
    }

    /// Pairs the subschemas of a keyword by name or by position.
    fn subschemas(&mut self, keyword: &'static str, if_added: Effect, if_removed: Effect) {
        let (old, new) = (self.old, self.new);
        let mut unpaired: HashMap<&Slot, NodeId> = old
            .edges_of(keyword)
            .map(|edge| (&edge.slot, edge.to))
            .collect();
        for edge in new.edges_of(keyword) {
            match unpaired.remove(&edge.slot) {
                Some(before) => self.descend(before, edge),
                None => self.note(keyword, if_added, format!("{} added", label(edge))),
            }
        }
        for edge in old
            .edges_of(keyword)
            .filter(|edge| unpaired.contains_key(&edge.slot))
        {
            self.note(keyword, if_removed, format!("{} removed", label(edge)));
        }
    }

    /// Compares a keyword for the properties or items that no other keyword covers.
    fn rest(&mut self, keyword: &'static str, if_schema_added: Effect) {
        let (old, new) = (self.old.child(keyword), self.new.edges_of(keyword).next());
        let was = old.map_or(Some(true), |id| self.graphs.0.nodes[id].boolean);
        let is = new.map_or(Some(true), |edge| self.graphs.1.nodes[edge.to].boolean);
        let (effect, what) = match (was, is, old.zip(new)) {
            (None, None, Some((before, edge))) => return self.descend(before, edge),
            _ if was == is => return,
            (_, Some(false), _) => (Effect::ClosedOrOpened, "became false"),
            (Some(false), ..) => (Effect::ClosedOrOpened, "is no longer false"),
            (Some(true), ..) => (if_schema_added, "got a schema"),
            (None, ..) => (Effect::Breaking, "lost its schema"),
        };
        self.note(keyword, effect, format!("{keyword} {what}"));
    }

    fn descend(&mut self, old: NodeId, edge: &Edge) {
        self.pending.push_back(Pair {
            old,
            new: edge.to,
            is_seen: self.sees(edge.keyword) && !UNDETECTED_APPLICATORS.contains(&edge.keyword),
            is_in_condition: self.pair.is_in_condition || edge.is_condition(),
        });
    }

    fn sees(&self, keyword: &str) -> bool {
        self.pair.is_seen && (self.graphs.1.dialect.is_modern() || self.kind.shows(keyword))
    }

    fn note(&mut self, keyword: &str, effect: Effect, what: String) {
        self.emit(effect, self.sees(keyword), what);
    }

    fn emit(&mut self, effect: Effect, is_seen: bool, what: String) {
        let effect = if self.pair.is_in_condition {
            Effect::Undetected
        } else {
            effect
        };
        (self.report)(SchemaChange {
            at: self.pair.new,
            effect,
            is_seen,
            what,
        });
    }
}

fn as_set(value: Option<&Value>) -> BTreeSet<String> {
    match value {
        Some(Value::Array(items)) => items.iter().map(canonical).collect(),
        single => single.into_iter().map(canonical).collect(),
    }
}

pub fn describe(keyword: &str, old: Option<&Value>, new: Option<&Value>) -> String {
    match (old, new) {
        (Some(old), Some(new)) => format!("{keyword} changed from {old} to {new}"),
        (None, Some(new)) => format!("{keyword} {new} added"),
        (_, None) => format!("{keyword} removed"),
    }
}

fn label(edge: &Edge) -> String {
    match &edge.slot {
        Slot::Whole => edge.keyword.into(),
        Slot::Index(index) => format!("{}/{index}", edge.keyword),
        Slot::Name(name) if edge.keyword == "properties" => format!("property {}", quoted(name)),
        Slot::Name(name) => format!("{} of {}", edge.keyword, quoted(name)),
    }
}
