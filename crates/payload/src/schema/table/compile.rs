//! From an effective schema to its table. A keyword in any unexpected form makes its subschema unsure.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Map, Value, json};

use super::{
    ANYTHING, Bound, Counts, Enum, Kinds, LeafId, Members, NOTHING, Named, Rule, SchemaId,
    Subschema, Table, leaf::Leaf, names::Names,
};
use crate::{schema::dialect::Dialect, tape::Kind};

/// One event could otherwise have thousands compiled.
const MAX_LEAVES: usize = 512;
/// They need to know what other subschemas have seen, or are too rare to be worth code.
const LACKING: [&str; 6] = [
    "unevaluatedProperties",
    "unevaluatedItems",
    "minContains",
    "maxContains",
    "$dynamicRef",
    "$recursiveRef",
];

type Keywords = Map<String, Value>;

struct Compiler {
    dialect: Dialect,
    has_backtracking: bool,
    schemas: Vec<Subschema>,
    /// By their pointers.
    definitions: HashMap<String, SchemaId>,
    leaves: Vec<Leaf>,
    leaf_ids: HashMap<String, LeafId>,
    memory_bytes: usize,
}

impl Table {
    /// It recurses as deep as the document is nested.
    pub fn new(document: &Value, dialect: Dialect, has_backtracking: bool) -> Self {
        let mut compiler = Compiler {
            dialect,
            has_backtracking,
            schemas: Vec::new(),
            definitions: HashMap::new(),
            leaves: Vec::new(),
            leaf_ids: HashMap::new(),
            memory_bytes: 0,
        };
        for kinds in [Kinds::ALL, Kinds(0)] {
            compiler.add(Subschema::of(kinds, []));
        }
        let keyword = dialect.definitions_keyword();
        let definitions = document[keyword].as_object().into_iter().flatten();
        let reserve = |(name, definition)| {
            let id = compiler.add(Subschema::unsure());
            (compiler.definitions).insert(format!("#/{keyword}/{name}"), id);
            (id, definition)
        };
        for (id, definition) in Vec::from_iter(definitions.map(reserve)) {
            compiler.schemas[id as usize] = compiler.subschema(definition);
        }
        let root = compiler.id_of(document);
        Self {
            root,
            memory_bytes: compiler.memory_bytes + size_of_val(&*compiler.schemas),
            schemas: compiler.schemas.into(),
            leaves: compiler.leaves.into(),
        }
    }
}

impl Subschema {
    fn of(kinds: Kinds, rules: impl Into<Box<[Rule]>>) -> Self {
        let rules = rules.into();
        Self { kinds, rules }
    }

    fn unsure() -> Self {
        Self::of(Kinds::ALL, [Rule::Unsure])
    }
}

impl Compiler {
    fn add(&mut self, subschema: Subschema) -> SchemaId {
        self.schemas.push(subschema);
        self.schemas.len() as SchemaId - 1
    }

    fn id_of(&mut self, schema: &Value) -> SchemaId {
        let subschema = self.subschema(schema);
        match (subschema.kinds, &*subschema.rules) {
            (Kinds::ALL, []) => ANYTHING,
            (Kinds::ALL, [Rule::Ref(target)]) => *target,
            _ => self.add(subschema),
        }
    }

    fn id_or_anything(&mut self, schema: Option<&Value>) -> SchemaId {
        schema.map_or(ANYTHING, |schema| self.id_of(schema))
    }

    fn ids_of(&mut self, list: &Value) -> Option<Box<[SchemaId]>> {
        Some(list.as_array()?.iter().map(|it| self.id_of(it)).collect())
    }

    fn subschema(&mut self, schema: &Value) -> Subschema {
        let compiled = match schema {
            Value::Bool(true) => Some(Subschema::of(Kinds::ALL, [])),
            Value::Bool(false) => Some(Subschema::of(Kinds(0), [])),
            Value::Object(keywords) => self.keywords(keywords),
            _ => None,
        };
        let compiled = compiled.unwrap_or_else(Subschema::unsure);
        self.memory_bytes += size_of_val(&*compiled.rules);
        compiled
    }

    fn keywords(&mut self, keywords: &Keywords) -> Option<Subschema> {
        let mut rules = Vec::new();
        if let Some(pointer) = keywords.get("$ref") {
            rules.push(Rule::Ref(*self.definitions.get(pointer.as_str()?)?));
            // The older drafts ignore what stands beside it.
            if !self.dialect.is_modern() {
                return Some(Subschema::of(Kinds::ALL, rules));
            }
        }
        let is_lacking = |name: &String| LACKING.contains(&&**name) || self.dialect.lacks(name);
        if keywords.keys().any(is_lacking) {
            return None;
        }
        let kinds = keywords.get("type").map_or(Some(Kinds::ALL), kinds)?;
        self.scalar_rules(keywords, &mut rules)?;
        self.object_rules(keywords, &mut rules)?;
        self.array_rules(keywords, &mut rules)?;
        self.combinations(keywords, &mut rules)?;
        Some(Subschema::of(kinds, rules))
    }

    fn scalar_rules(&mut self, keywords: &Keywords, rules: &mut Vec<Rule>) -> Option<()> {
        if let Some(values) = keywords.get("enum") {
            rules.push(self.one_of_values(values.as_array()?));
        }
        if let Some(value) = keywords.get("const") {
            rules.push(self.one_of_values(std::slice::from_ref(value)));
        }
        let minimums = self.bounds(keywords, "minimum", "exclusiveMinimum")?;
        rules.extend(minimums.into_iter().map(Rule::Minimum));
        let maximums = self.bounds(keywords, "maximum", "exclusiveMaximum")?;
        rules.extend(maximums.into_iter().map(Rule::Maximum));
        rules.extend(counts(keywords, "minLength", "maxLength")?.map(Rule::Length));
        if let Some(format) = keywords.get("format") {
            rules.push(match format.as_str()? {
                "date-time" if !self.dialect.is_modern() => Rule::DateTime,
                "iso-4217" | "ISO-4217" => Rule::Currency,
                _ => Rule::Leaf(self.leaf("format", format)?),
            });
        }
        if self.has_backtracking && keywords.contains_key("pattern") {
            return None;
        }
        for keyword in ["pattern", "multipleOf", "uniqueItems"] {
            if let Some(value) = keywords.get(keyword) {
                rules.push(Rule::Leaf(self.leaf(keyword, value)?));
            }
        }
        Some(())
    }

    fn one_of_values(&mut self, values: &[Value]) -> Rule {
        let strings = values.iter().filter_map(Value::as_str);
        let words = values.iter().filter(|it| it.is_null() || it.is_boolean());
        let compiled = Enum {
            strings: Names::new(strings.map(|text| (text, ()))),
            numbers: values.iter().filter_map(Value::as_f64).collect(),
            words: words.map(Value::to_string).collect(),
            has_containers: values.iter().any(|it| it.is_array() || it.is_object()),
        };
        self.memory_bytes +=
            size_of::<Enum>() + compiled.strings.memory_bytes() + size_of_val(&*compiled.numbers);
        Rule::Enum(Box::new(compiled))
    }

    /// Draft 4 has a flag where the later ones have a second bound.
    fn bounds(&self, keywords: &Keywords, inclusive: &str, exclusive: &str) -> Option<Vec<Bound>> {
        let (inclusive, exclusive) = (keywords.get(inclusive), keywords.get(exclusive));
        let given = match (self.dialect, exclusive) {
            (Dialect::Draft4, Some(flag)) => [(inclusive, flag.as_bool()?), (None, false)],
            _ => [(inclusive, false), (exclusive, true)],
        };
        let bound = |(value, is_exclusive): (Option<&Value>, bool)| {
            Some(value?.as_f64().map(|value| Bound {
                value,
                is_exclusive,
            }))
        };
        given.into_iter().filter_map(bound).collect()
    }

    fn leaf(&mut self, keyword: &'static str, value: &Value) -> Option<LeafId> {
        let key = format!("{keyword} {value}");
        if !self.leaf_ids.contains_key(&key) && self.leaves.len() < MAX_LEAVES {
            let leaf = Leaf::new(keyword, value, self.dialect);
            self.memory_bytes += leaf.memory_bytes(value);
            (self.leaf_ids).insert(key.clone(), self.leaves.len() as LeafId);
            self.leaves.push(leaf);
        }
        self.leaf_ids.get(&key).copied()
    }

    fn object_rules(&mut self, keywords: &Keywords, rules: &mut Vec<Rule>) -> Option<()> {
        let sizes = counts(keywords, "minProperties", "maxProperties")?;
        rules.extend(sizes.map(|counts| Rule::Size(Kind::Object, counts)));
        let mut named = BTreeMap::<&str, Named>::new();
        for (name, schema) in entries(keywords, "properties")? {
            named.entry(name).or_default().schema = Some(self.id_of(schema));
        }
        if let Some(required) = keywords.get("required") {
            for name in required.as_array()? {
                named.entry(name.as_str()?).or_default().is_required = true;
            }
        }
        let mut patterns = Vec::new();
        for (pattern, schema) in entries(keywords, "patternProperties")? {
            patterns.push((self.leaf("pattern", &json!(pattern))?, self.id_of(schema)));
        }
        let additional = self.id_or_anything(keywords.get("additionalProperties"));
        if !named.is_empty() || !patterns.is_empty() || additional != ANYTHING {
            let members = Members {
                required_count: named.values().filter(|it| it.is_required).count(),
                named: Names::new(named),
                patterns: patterns.into(),
                additional,
            };
            self.memory_bytes += size_of::<Members>() + members.named.memory_bytes();
            rules.push(Rule::Members(Box::new(members)));
        }
        if let Some(schema) = keywords.get("propertyNames") {
            rules.push(Rule::PropertyNames(self.id_of(schema)));
        }
        for keyword in ["dependencies", "dependentRequired", "dependentSchemas"] {
            for (name, needed) in entries(keywords, keyword)? {
                let id = match needed.is_array() {
                    true => self.id_of(&json!({"required": needed})),
                    false => self.id_of(needed),
                };
                rules.push(Rule::Dependency(name.as_str().into(), id));
            }
        }
        Some(())
    }

    fn array_rules(&mut self, keywords: &Keywords, rules: &mut Vec<Rule>) -> Option<()> {
        let sizes = counts(keywords, "minItems", "maxItems")?;
        rules.extend(sizes.map(|counts| Rule::Size(Kind::Array, counts)));
        let (first, others) = match keywords.get("items") {
            Some(list @ Value::Array(_)) if self.dialect < Dialect::Draft2020 => {
                (Some(list), keywords.get("additionalItems"))
            }
            items => (keywords.get("prefixItems"), items),
        };
        if first.or(others).is_some() {
            let first = first.map_or(Some(Box::default()), |list| self.ids_of(list))?;
            rules.push(Rule::Items(first, self.id_or_anything(others)));
        }
        if let Some(schema) = keywords.get("contains") {
            rules.push(Rule::Contains(self.id_of(schema)));
        }
        Some(())
    }

    fn combinations(&mut self, keywords: &Keywords, rules: &mut Vec<Rule>) -> Option<()> {
        if let Some(list) = keywords.get("allOf") {
            rules.extend(self.ids_of(list)?.into_iter().map(Rule::Ref));
        }
        if let Some(list) = keywords.get("anyOf") {
            rules.push(Rule::AnyOf(self.ids_of(list)?));
        }
        if let Some(list) = keywords.get("oneOf") {
            rules.push(Rule::OneOf(self.ids_of(list)?));
        }
        if let Some(schema) = keywords.get("not") {
            rules.push(Rule::If(self.id_of(schema), NOTHING, ANYTHING));
        }
        if let Some(condition) = keywords.get("if") {
            let [then, otherwise] =
                ["then", "else"].map(|it| self.id_or_anything(keywords.get(it)));
            rules.push(Rule::If(self.id_of(condition), then, otherwise));
        }
        Some(())
    }
}

fn kinds(types: &Value) -> Option<Kinds> {
    let names = (types.as_array()).map_or(std::slice::from_ref(types), Vec::as_slice);
    names.iter().try_fold(Kinds(0), |found, name| {
        let more = Kinds::of(match name.as_str()? {
            "null" => &[Kind::Null],
            "boolean" => &[Kind::Boolean],
            "integer" => &[Kind::Integer],
            "number" => &[Kind::Integer, Kind::Number],
            "string" => &[Kind::String],
            "array" => &[Kind::Array],
            "object" => &[Kind::Object],
            _ => return None,
        });
        Some(Kinds(found.0 | more.0))
    })
}

/// The inner `None` is for a schema that has neither keyword. No event has 2^32 of anything.
fn counts(keywords: &Keywords, least: &str, most: &str) -> Option<Option<Counts>> {
    let count = |keyword, absent| match keywords.get(keyword) {
        Some(count) => Some(u32::try_from(count.as_u64()?).unwrap_or(u32::MAX)),
        None => Some(absent),
    };
    let counts = count(least, 0)?..=count(most, u32::MAX)?;
    Some(Some(counts).filter(|counts| *counts != (0..=u32::MAX)))
}

fn entries<'a>(
    keywords: &'a Keywords,
    keyword: &str,
) -> Option<impl Iterator<Item = (&'a String, &'a Value)> + use<'a>> {
    let members = match keywords.get(keyword) {
        Some(value) => Some(value.as_object()?),
        None => None,
    };
    Some(members.into_iter().flatten())
}
