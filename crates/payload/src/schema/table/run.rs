//! Puts an event to a table. Throughout, `None` means that the table cannot tell.

use std::cmp::Ordering;

use super::{Bound, Counts, Enum, Members, Rule, SchemaId, Table, names::Names};
use crate::{
    schema::formats,
    tape::{Kind, Node, name_hash},
};

/// Both are far below what `jsonschema` is allowed, so a costly event costs little more than without the table.
const BASE_STEPS: usize = 10_000;
const STEPS_PER_EVENT_BYTE: usize = 8;
/// Of subschemas within each other.
const MAX_DEPTH: usize = 128;
/// What a call to `jsonschema` costs at least.
const LEAF_STEPS: usize = 4;
/// From here on, different integers can have the same nearest double.
const EXACT_BELOW: f64 = (1_u64 << 53) as f64;

struct Run<'a> {
    table: &'a Table,
    steps_left: usize,
    depth: usize,
}

impl Table {
    pub fn accepts(&self, event: Node<'_>) -> Option<bool> {
        let mut run = Run {
            table: self,
            steps_left: BASE_STEPS + STEPS_PER_EVENT_BYTE * event.span().len(),
            depth: 0,
        };
        run.schema(self.root, event)
    }
}

/// Leaves the function unless the check passes.
macro_rules! require {
    ($check:expr) => {
        if !$check? {
            return Some(false);
        }
    };
}

impl Run<'_> {
    #[inline(always)]
    fn spend(&mut self, steps: usize) -> Option<()> {
        self.steps_left = self.steps_left.checked_sub(steps)?;
        Some(())
    }

    #[inline(always)]
    fn schema(&mut self, id: SchemaId, value: Node<'_>) -> Option<bool> {
        let schema = &self.table.schemas[id as usize];
        self.spend(1 + schema.rules.len())?;
        match value.kind() {
            // The drafts differ on whether `1.0` and `-0` are integers.
            Kind::Number if schema.kinds.has(Kind::Integer) && !schema.kinds.has(Kind::Number) => {
                return (self.number(value)?.fract() != 0.0).then_some(false);
            }
            kind if !schema.kinds.has(kind) => return Some(false),
            _ => {}
        }
        match schema.rules.is_empty() {
            true => Some(true),
            false => self.rules(&schema.rules, value),
        }
    }

    fn rules(&mut self, rules: &[Rule], value: Node<'_>) -> Option<bool> {
        if self.depth == MAX_DEPTH {
            return None;
        }
        self.depth += 1;
        let mut verdict = true;
        for rule in rules {
            verdict = self.rule(rule, value)?;
            if !verdict {
                break;
            }
        }
        self.depth -= 1;
        Some(verdict)
    }

    #[inline(always)]
    fn rule(&mut self, rule: &Rule, value: Node<'_>) -> Option<bool> {
        use Kind::{Array, Integer, Number, Object, String};
        match (rule, value.kind()) {
            (Rule::Unsure, _) => None,
            (Rule::Enum(values), _) => self.is_among(values, value),
            (Rule::Minimum(bound), Integer | Number) => {
                self.is_within(bound, value, Ordering::Greater)
            }
            (Rule::Maximum(bound), Integer | Number) => {
                self.is_within(bound, value, Ordering::Less)
            }
            (Rule::Length(counts), String) => self.has_length(counts, value),
            (Rule::Size(kind, counts), found) if *kind == found => {
                let count = value.children().count();
                self.spend(count / 8)?;
                Some(counts.contains(&(count as u32)))
            }
            (Rule::DateTime, String) => {
                self.read(value)?;
                Some(formats::is_date_time(&value.as_string()?))
            }
            (Rule::Currency, String) => {
                self.read(value)?;
                Some(formats::is_currency(&value.as_string()?))
            }
            (Rule::Leaf(leaf), kind) => {
                self.spend(LEAF_STEPS + if kind == Array { value.span().len() } else { 0 })?;
                self.read(value)?;
                self.table.leaves[usize::from(*leaf)].accepts(value)
            }
            (Rule::Members(members), Object) => self.members(members, value),
            (Rule::Items(first, others), Array) => self.items(first, *others, value),
            (Rule::Ref(target), _) => self.schema(*target, value),
            _ => self.rarer_rule(rule, value),
        }
    }

    fn rarer_rule(&mut self, rule: &Rule, value: Node<'_>) -> Option<bool> {
        match (rule, value.kind()) {
            (Rule::PropertyNames(names), Kind::Object) => {
                for member in value.children() {
                    require!(member.with_name_as_value(|name| self.schema(*names, name)));
                }
                Some(true)
            }
            (Rule::Dependency(name, needed), Kind::Object) => {
                self.spend(value.descendants() / 8)?;
                self.read(value)?;
                (value.member(name)).map_or(Some(true), |_| self.schema(*needed, value))
            }
            (Rule::Contains(wanted), Kind::Array) => {
                let mut verdicts = value.children().map(|item| self.schema(*wanted, item));
                verdicts
                    .find(|it| *it != Some(false))
                    .unwrap_or(Some(false))
            }
            (Rule::AnyOf(branches), _) => {
                let mut verdicts = branches.iter().map(|id| self.schema(*id, value));
                verdicts
                    .find(|it| *it != Some(false))
                    .unwrap_or(Some(false))
            }
            (Rule::OneOf(branches), _) => {
                let mut passed = 0;
                for branch in branches {
                    passed += usize::from(self.schema(*branch, value)?);
                }
                Some(passed == 1)
            }
            (Rule::If(condition, then, otherwise), _) => {
                let holds = self.schema(*condition, value)?;
                self.schema(if holds { *then } else { *otherwise }, value)
            }
            _ => Some(true),
        }
    }

    /// Pays for one pass over the value's text.
    #[inline(always)]
    fn read(&mut self, value: Node<'_>) -> Option<()> {
        self.spend(value.span().len() / 8)
    }

    fn number(&mut self, value: Node<'_>) -> Option<f64> {
        self.read(value)?;
        value.as_f64()
    }

    fn is_within(&mut self, bound: &Bound, value: Node<'_>, side: Ordering) -> Option<bool> {
        // The commonest bound needs no parsing.
        let is_zero_or_more = side.is_gt() && bound.value == 0.0 && !bound.is_exclusive;
        if is_zero_or_more && !value.text().starts_with('-') {
            return Some(true);
        }
        let number = self.number(value)?;
        match number.partial_cmp(&bound.value)? {
            Ordering::Equal => (number.abs() < EXACT_BELOW).then_some(!bound.is_exclusive),
            found => Some(found == side),
        }
    }

    #[inline]
    fn has_length(&mut self, counts: &Counts, value: Node<'_>) -> Option<bool> {
        // A character takes from one byte to twelve, so the text's size mostly settles it.
        let bytes = value.span().len() as u32 - 2;
        if counts.contains(&bytes) && counts.contains(&bytes.div_ceil(12)) {
            return Some(true);
        }
        self.read(value)?;
        Some(counts.contains(&(value.as_string()?.chars().count() as u32)))
    }

    fn is_among(&mut self, values: &Enum, value: Node<'_>) -> Option<bool> {
        match value.kind() {
            Kind::String => {
                self.read(value)?;
                let text = value.as_string()?;
                let hash = name_hash(text.as_bytes());
                Some(self.look_up(&values.strings, hash, &text)?.is_some())
            }
            Kind::Integer | Kind::Number => {
                self.spend(values.numbers.len() / 8)?;
                let number = self.number(value)?;
                (number.abs() < EXACT_BELOW).then(|| values.numbers.contains(&number))
            }
            Kind::Null | Kind::Boolean => Some(values.words.iter().any(|it| it == value.text())),
            Kind::Array | Kind::Object => (!values.has_containers).then_some(false),
        }
    }

    #[inline(always)]
    fn look_up<'n, T>(
        &mut self,
        all: &'n Names<T>,
        hash: u32,
        name: &str,
    ) -> Option<Option<&'n T>> {
        let bucket = all.bucket(hash);
        self.spend((1 + bucket.len()) * (1 + name.len() / 64))?;
        Some(bucket.iter().find_map(|entry| entry.value_if(hash, name)))
    }

    fn members(&mut self, rule: &Members, object: Node<'_>) -> Option<bool> {
        let mut required_count = 0;
        for member in object.children() {
            let name = member.name();
            let named = self.look_up(&rule.named, member.name_hash(), &name)?;
            // The scanner has refused duplicate keys, so counting is enough.
            required_count += usize::from(named.is_some_and(|it| it.is_required));
            let declared = named.and_then(|it| it.schema);
            let mut is_additional = declared.is_none();
            for (pattern, schema) in &rule.patterns {
                self.spend(LEAF_STEPS + name.len() / 8)?;
                if self.table.leaves[usize::from(*pattern)].accepts_string(&name)? {
                    is_additional = false;
                    require!(self.schema(*schema, member));
                }
            }
            if let Some(schema) = declared.or(is_additional.then_some(rule.additional)) {
                require!(self.schema(schema, member));
            }
        }
        Some(required_count == rule.required_count)
    }

    fn items(&mut self, first: &[SchemaId], others: SchemaId, array: Node<'_>) -> Option<bool> {
        for (index, item) in array.children().enumerate() {
            require!(self.schema(first.get(index).copied().unwrap_or(others), item));
        }
        Some(true)
    }
}
