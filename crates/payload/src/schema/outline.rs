//! What the events of a type hold at a path, as readers get them. Filters are reviewed against this.
//!
//! It reads a self-contained JSON Schema: an effective schema, or an Avro schema's JSON form.

use std::collections::{BTreeSet, HashMap};

use rioni_model::{event_type::Category, spelling::nearest};
use serde_json::{Map, Value, json};

use super::{Schema, TypeSettings, patterns::Pattern};
use crate::{
    cloud_events::KEPT,
    filter::{Declaration, Kinds, Step},
};

/// For all lookups together. Past a limit nothing is known, and so nothing is warned of.
const MAX_STEPS: usize = 2_000_000;
const MAX_DEPTH: usize = 200;
const STEPS_TO_COMPILE: usize = 10_000;
const STEPS_TO_COMPARE: usize = 10;
const MAX_PATTERN_BYTES: usize = 128 << 10;

pub struct Outline {
    document: Value,
    patterns: HashMap<String, Option<Pattern>>,
    steps_left: usize,
}

impl Schema {
    pub fn outline(&self, settings: TypeSettings) -> Outline {
        let mut outline = Outline::new(self.delivered(settings));
        if settings.category == Category::Undefined
            && let Declaration::Missing { .. } =
                outline.look_up(&[Step::Member("metadata".to_owned())])
        {
            // Only a CloudEvent has any.
            outline.document["properties"]["metadata"] = json!({"properties": {KEPT: {}}});
        }
        outline
    }
}

impl Outline {
    pub(super) fn new(document: Value) -> Self {
        Self {
            document,
            patterns: HashMap::new(),
            steps_left: MAX_STEPS,
        }
    }

    /// The path without its last step must be a declared one.
    pub fn look_up(&mut self, path: &[Step]) -> Declaration {
        let mut search = PathSearch {
            document: &self.document,
            patterns: &mut self.patterns,
            steps_left: &mut self.steps_left,
            siblings: BTreeSet::new(),
        };
        let found = search.within(&self.document, path, 0);
        search.spend(search.siblings.len() * STEPS_TO_COMPARE);
        match (found, path.last()) {
            _ if *search.steps_left == 0 => Declaration::Unknown,
            (Found::Always(kinds) | Found::Sometimes(kinds), _) if kinds != Kinds::NONE => {
                Declaration::Declared(kinds)
            }
            (Found::Missing, Some(Step::Member(name))) => Declaration::Missing {
                nearest: nearest(name, search.siblings).map(str::to_owned),
            },
            _ => Declaration::Unknown,
        }
    }
}

/// What one subschema says of a path.
#[derive(Clone, Copy, PartialEq)]
enum Found {
    /// If the value is there, it is of these kinds.
    Always(Kinds),
    /// It is declared in some branches only.
    Sometimes(Kinds),
    /// The object's members are listed without it.
    Missing,
    /// The object that would hold it is free-form.
    Open,
    /// The path does not lead through this subschema.
    Unrelated,
}

impl Found {
    /// Both subschemas apply.
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Always(one), Self::Always(other)) => Self::Always(one & other),
            (Self::Sometimes(one), Self::Sometimes(other)) => Self::Sometimes(one | other),
            (found @ Self::Always(_), _) | (_, found @ Self::Always(_)) => found,
            (found @ Self::Sometimes(_), _) | (_, found @ Self::Sometimes(_)) => found,
            (Self::Missing, _) | (_, Self::Missing) => Self::Missing,
            (Self::Open, _) | (_, Self::Open) => Self::Open,
            (Self::Unrelated, Self::Unrelated) => Self::Unrelated,
        }
    }

    /// Either subschema applies.
    fn or(self, other: Self) -> Self {
        match (self, other, self.kinds(), other.kinds()) {
            (Self::Always(one), Self::Always(other), ..) => Self::Always(one | other),
            (Self::Open, _, _, Some(_)) | (_, Self::Open, Some(_), _) => {
                Self::Sometimes(Kinds::ANY)
            }
            (Self::Open, ..) | (_, Self::Open, ..) => Self::Open,
            (Self::Unrelated, Self::Unrelated, ..) => Self::Unrelated,
            (.., None, None) => Self::Missing,
            (.., one, other) => Self::Sometimes(one.into_iter().chain(other).collect()),
        }
    }

    fn kinds(self) -> Option<Kinds> {
        match self {
            Self::Always(kinds) | Self::Sometimes(kinds) => Some(kinds),
            Self::Missing | Self::Open | Self::Unrelated => None,
        }
    }
}

struct PathSearch<'a> {
    document: &'a Value,
    patterns: &'a mut HashMap<String, Option<Pattern>>,
    steps_left: &'a mut usize,
    /// The members that are declared where the path's last one is missing.
    siblings: BTreeSet<&'a str>,
}

impl<'a> PathSearch<'a> {
    fn spend(&mut self, steps: usize) -> bool {
        *self.steps_left = self.steps_left.saturating_sub(steps);
        *self.steps_left > 0
    }

    fn within(&mut self, schema: &'a Value, path: &[Step], depth: usize) -> Found {
        let listed = ["enum", "required"].map(|keyword| list(&schema[keyword]).len());
        if depth == MAX_DEPTH {
            *self.steps_left = 0;
        }
        if !self.spend(1 + listed[0] + listed[1]) {
            return Found::Unrelated;
        }
        let kinds = own_kinds(schema);
        let mut found = match path {
            [] => Found::Always(kinds),
            [Step::Member(name), rest @ ..] if kinds.meets(Kinds::OBJECT) => {
                self.member(schema, name, rest, depth + 1)
            }
            [Step::Element, rest @ ..] if kinds.meets(Kinds::LIST) => {
                self.element(schema, rest, depth + 1)
            }
            _ => return Found::Unrelated,
        };
        let target = schema["$ref"].as_str().and_then(|to| to.strip_prefix('#'));
        let target = target.and_then(|pointer| self.document.pointer(pointer));
        let mut parts = Vec::new();
        for part in target.into_iter().chain(list(&schema["allOf"])) {
            parts.push(self.within(part, path, depth + 1));
        }
        for keyword in ["anyOf", "oneOf"] {
            let branches = list(&schema[keyword]).iter();
            let branches = branches.map(|branch| self.within(branch, path, depth + 1));
            parts.extend(branches.reduce(Found::or));
        }
        // A subschema that only refers to others does not make the object free-form.
        if found == Found::Open && !parts.is_empty() {
            found = Found::Unrelated;
        }
        if !path.is_empty() {
            parts.extend(self.conditional(schema, path, depth + 1));
        }
        parts.into_iter().fold(found, Found::and)
    }

    /// Subschemas that apply to some events can declare a member, but say nothing of the others.
    fn conditional(&mut self, schema: &'a Value, path: &[Step], depth: usize) -> Option<Found> {
        let dependent = ["dependencies", "dependentSchemas"]
            .into_iter()
            .flat_map(|keyword| entries(&schema[keyword]).map(|(_, part)| part));
        let parts = [&schema["then"], &schema["else"]]
            .into_iter()
            .chain(dependent);
        let declared = parts
            .filter(|part| part.is_object())
            .filter_map(|part| self.within(part, path, depth).kinds())
            .reduce(|one, other| one | other);
        let is_tested =
            schema["if"].is_object() && self.within(&schema["if"], path, depth).kinds().is_some();
        let kinds = is_tested.then_some(Kinds::ANY).or(declared);
        kinds.map(Found::Sometimes)
    }

    fn member(&mut self, schema: &'a Value, name: &str, rest: &[Step], depth: usize) -> Found {
        let mut rules = Vec::from_iter(schema["properties"].get(name));
        for (pattern, rule) in entries(&schema["patternProperties"]) {
            match self.matches(pattern, name) {
                Some(is_match) => rules.extend(is_match.then_some(rule)),
                None => return Found::Sometimes(Kinds::ANY),
            }
        }
        let for_the_rest = [
            &schema["additionalProperties"],
            &schema["unevaluatedProperties"],
        ];
        let is_rule = |rule: &Value| rule.as_object().is_some_and(|rule| !rule.is_empty());
        if rules.is_empty() && is_rule(for_the_rest[0]) {
            rules.push(for_the_rest[0]);
        }
        let declared = rules.into_iter().map(|rule| self.within(rule, rest, depth));
        if let Some(found) = declared.reduce(Found::and) {
            return found;
        }
        let is_required = list(&schema["required"]).iter().any(|it| it == name);
        let names = || entries(&schema["properties"]).map(|(name, _)| name.as_str());
        // The envelope puts `metadata` into a schema that lists nothing of its own.
        let lists_members = names().any(|name| name != "metadata")
            || schema["patternProperties"].is_object()
            || for_the_rest.contains(&&Value::Bool(false));
        if rest.is_empty() && (is_required || is_rule(for_the_rest[1])) {
            Found::Sometimes(Kinds::ANY)
        } else if !lists_members {
            Found::Open
        } else if rest.is_empty() {
            self.spend(names().count());
            self.siblings.extend(names());
            Found::Missing
        } else {
            Found::Unrelated
        }
    }

    fn element(&mut self, schema: &'a Value, rest: &[Step], depth: usize) -> Found {
        // The elements of a tuple differ, and a path does not say which is meant.
        match schema["items"].is_object() && schema["prefixItems"].is_null() {
            true => self.within(&schema["items"], rest, depth),
            false => Found::Open,
        }
    }

    /// `None` if the pattern is too costly to try.
    fn matches(&mut self, pattern: &str, name: &str) -> Option<bool> {
        if !self.patterns.contains_key(pattern) && self.spend(STEPS_TO_COMPILE) {
            let compiled = Pattern::new(pattern, MAX_PATTERN_BYTES);
            self.patterns.insert(pattern.to_owned(), compiled);
        }
        self.spend(STEPS_TO_COMPARE + name.len());
        Some(self.patterns.get(pattern)?.as_ref()?.matches(name))
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flat_map(Map::iter)
}

/// The kinds that `type`, `enum` and `const` leave.
fn own_kinds(schema: &Value) -> Kinds {
    let named = |name: &Value| match name.as_str() {
        Some("null") => Kinds::NULL,
        Some("boolean") => Kinds::BOOL,
        Some("integer" | "number") => Kinds::NUMBER,
        Some("string") => Kinds::STRING,
        Some("array") => Kinds::LIST,
        Some("object") => Kinds::OBJECT,
        _ => Kinds::ANY,
    };
    let of = |value: &Value| match value {
        Value::Null => Kinds::NULL,
        Value::Bool(_) => Kinds::BOOL,
        Value::Number(_) => Kinds::NUMBER,
        Value::String(_) => Kinds::STRING,
        Value::Array(_) => Kinds::LIST,
        Value::Object(_) => Kinds::OBJECT,
    };
    let by_type = match &schema["type"] {
        Value::Array(names) => names.iter().map(named).collect(),
        name => named(name),
    };
    let by_enum =
        (schema["enum"].as_array()).map_or(Kinds::ANY, |all| all.iter().map(of).collect());
    by_type & by_enum & schema.get("const").map_or(Kinds::ANY, of)
}
