//! Numbers, strings, counts, and single values.

use std::cmp::Ordering;

use serde_json::{Number, Value};

use super::{
    cases::Case,
    gap::Hint,
    prover::{Goal, Prover},
    rules::{Id, Rules, key},
    types::Types,
};
use crate::schema::{backtracking, changes::describe, engine, patterns::Pattern};

const MAX_PATTERN_BYTES: usize = 256 << 10;
const STEPS_TO_COMPILE: usize = 300;
const STEPS_TO_COMPILE_PATTERN: usize = 5000;
/// Up to here a double holds every integer.
const MAX_EXACT: f64 = 9_007_199_254_740_991.0;

/// The keywords of one end of a range, and on which side of that end the range lies.
pub const ENDS: [(&str, &str, Ordering); 2] = [
    ("minimum", "exclusiveMinimum", Ordering::Greater),
    ("maximum", "exclusiveMaximum", Ordering::Less),
];

#[derive(Clone, Copy)]
pub struct Bound<'a> {
    pub value: &'a Number,
    is_exclusive: bool,
    inward: Ordering,
}

impl<'a> Bound<'a> {
    pub fn all_in(
        rules: &Rules<'a>,
        (plain, exclusive, inward): (&str, &str, Ordering),
    ) -> Vec<Self> {
        let flag = rules.limit(exclusive);
        let written = [
            (rules.limit(plain), flag == Some(&Value::Bool(true))),
            (flag, true),
        ];
        let bound = |(value, is_exclusive): (Option<&'a Value>, bool)| {
            Some(Self {
                value: value?.as_number()?,
                is_exclusive,
                inward,
            })
        };
        written.into_iter().filter_map(bound).collect()
    }

    fn implies(self, other: Self, of_type: Types) -> bool {
        if let (Types::INTEGER, Some(own), Some(other)) =
            (of_type, self.last_integer(), other.last_integer())
        {
            return own.cmp(&other) != self.inward.reverse();
        }
        match compare(self.value, other.value) {
            Some(Ordering::Equal) => self.is_exclusive || !other.is_exclusive,
            order => order == Some(self.inward),
        }
    }

    /// The outermost integer that is within it.
    fn last_integer(self) -> Option<i64> {
        let value = self
            .value
            .as_f64()
            .filter(|value| value.abs() <= MAX_EXACT)?;
        let rounded = if self.inward == Ordering::Greater {
            value.ceil()
        } else {
            value.floor()
        };
        let step = if self.is_exclusive && rounded == value {
            self.inward as i64
        } else {
            0
        };
        Some(rounded as i64 + step)
    }

    fn words(self) -> String {
        format!(
            "{}{}",
            self.value,
            if self.is_exclusive {
                " (exclusive)"
            } else {
                ""
            }
        )
    }
}

/// `None` where a double cannot tell.
fn compare(one: &Number, other: &Number) -> Option<Ordering> {
    match (one.as_i128(), other.as_i128()) {
        (Some(one), Some(other)) => Some(one.cmp(&other)),
        (None, None) => one.as_f64()?.partial_cmp(&other.as_f64()?),
        _ => {
            let (one, other) = (one.as_f64()?, other.as_f64()?);
            one.partial_cmp(&other)
                .filter(|order| order.is_ne() || one.abs() <= MAX_EXACT)
        }
    }
}

/// False if any is false, and else unknown if any is unknown.
fn all_of(verdicts: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    let mut verdict = Some(true);
    for one in verdicts {
        match one {
            Some(false) => return one,
            None => verdict = None,
            Some(true) => {}
        }
    }
    verdict
}

impl<'a> Prover<'a> {
    pub fn bounds(&self, case: &Case, end: (&str, &str, Ordering)) -> Vec<Bound<'a>> {
        self.rules_of(case)
            .flat_map(|rules| Bound::all_in(rules, end))
            .collect()
    }

    pub fn prove_number(&mut self, goal: &mut Goal<'a, '_>) {
        let case = goal.case;
        for end in ENDS {
            let known = self.bounds(case, end);
            for wanted in Bound::all_in(goal.rules, end) {
                if !known
                    .iter()
                    .any(|known| known.implies(wanted, case.of_type))
                {
                    let what = match goal.in_order(known.first(), Some(&wanted)) {
                        (Some(old), Some(new)) => {
                            format!("{} changed from {} to {}", end.0, old.words(), new.words())
                        }
                        _ => format!("{} {} {}", end.0, wanted.words(), goal.only_right()),
                    };
                    goal.report(what, Hint::Near(wanted.value));
                }
            }
        }
        let divides = |known: &Value, wanted: &Value| {
            known == wanted
                || (known.as_u64().zip(wanted.as_u64()))
                    .is_some_and(|(known, wanted)| known.is_multiple_of(wanted))
        };
        if case.of_type != Types::INTEGER
            || goal.rules.limit("multipleOf").and_then(Value::as_f64) != Some(1.0)
        {
            self.prove_limit(goal, "multipleOf", divides, Hint::None);
        }
    }

    pub fn prove_string(&mut self, goal: &mut Goal<'a, '_>) {
        self.prove_counts(goal, ["minLength", "maxLength"], (0, u64::MAX));
        self.prove_limit(goal, "pattern", Value::eq, Hint::None);
        self.prove_limit(goal, "format", Value::eq, Hint::None);
    }

    pub fn prove_limit(
        &self,
        goal: &mut Goal<'a, '_>,
        keyword: &str,
        implies: impl Fn(&Value, &Value) -> bool,
        hint: Hint<'a>,
    ) {
        let Some(wanted) = goal.rules.limit(keyword) else {
            return;
        };
        let known = Vec::from_iter(
            self.rules_of(goal.case)
                .filter_map(|rules| rules.limit(keyword)),
        );
        if !known.iter().any(|known| implies(known, wanted)) {
            let (old, new) = goal.in_order(known.first().copied(), Some(wanted));
            goal.report(describe(keyword, old, new), hint);
        }
    }

    /// The least and the most that the case's keywords allow.
    pub fn counts(&self, case: &Case, [least, most]: [&str; 2]) -> (u64, u64) {
        let all = |keyword| {
            self.rules_of(case)
                .filter_map(move |rules| rules.count(keyword))
        };
        (
            all(least).max().unwrap_or(0),
            all(most).min().unwrap_or(u64::MAX),
        )
    }

    /// `implied` is what follows from other keywords.
    pub fn prove_counts(&self, goal: &mut Goal<'a, '_>, keywords: [&str; 2], implied: (u64, u64)) {
        let (least, most) = self.counts(goal.case, keywords);
        let never = |_: &Value, _: &Value| false;
        if let Some(wanted) = goal
            .rules
            .count(keywords[0])
            .filter(|&wanted| least.max(implied.0) < wanted)
        {
            self.prove_limit(goal, keywords[0], never, Hint::Count(least.min(wanted - 1)));
        }
        if let Some(wanted) = goal
            .rules
            .count(keywords[1])
            .filter(|&wanted| most.min(implied.1) > wanted)
        {
            self.prove_limit(goal, keywords[1], never, Hint::Count(least.max(wanted + 1)));
        }
    }

    pub fn has_crossing_limits(&self, case: &Case) -> bool {
        let keywords = match case.of_type {
            Types::STRING => ["minLength", "maxLength"],
            Types::ARRAY => ["minItems", "maxItems"],
            Types::OBJECT => ["minProperties", "maxProperties"],
            _ => {
                let [lower, upper] = ENDS.map(|end| self.bounds(case, end));
                // The values that are not above a lower bound are below this one.
                let outside = |it: &Bound<'a>| Bound {
                    is_exclusive: !it.is_exclusive,
                    inward: Ordering::Less,
                    ..*it
                };
                return lower
                    .iter()
                    .map(outside)
                    .any(|below| upper.iter().any(|upper| upper.implies(below, case.of_type)));
            }
        };
        let (least, most) = self.counts(case, keywords);
        least > most
    }

    /// Whether the value passes the subschema. `None` if that is not known.
    pub fn holds(&mut self, id: Id, value: &Value) -> Option<bool> {
        let rules = &self.table[id];
        let own = self.holds_itself(id, value);
        if own == Some(false) || self.is_exhausted() {
            return own;
        }
        let mut verdicts = vec![own];
        verdicts.extend(rules.all.iter().map(|&part| self.holds(part, value)));
        if !rules.any.is_empty() {
            let failures = rules
                .any
                .iter()
                .map(|&branch| self.holds(branch, value).map(|it| !it));
            verdicts.push(all_of(failures).map(|it| !it));
        }
        if !rules.one.is_empty() {
            let passed = rules
                .one
                .iter()
                .map(|&branch| self.holds(branch, value).map(usize::from));
            verdicts.push(passed.sum::<Option<usize>>().map(|count| count == 1));
        }
        verdicts.extend(
            rules
                .child("not")
                .map(|not| self.holds(not, value).map(|it| !it)),
        );
        if let Some(test) = rules.child("if") {
            let taken = self
                .holds(test, value)
                .map(|it| rules.child(if it { "then" } else { "else" }));
            verdicts
                .push(taken.and_then(|taken| taken.map_or(Some(true), |id| self.holds(id, value))));
        }
        all_of(verdicts)
    }

    /// Leaves out the subschemas that apply to the same value.
    pub fn holds_itself(&mut self, id: Id, value: &Value) -> Option<bool> {
        let rules = &self.table[id];
        self.spend(1 + value.as_str().map_or(0, str::len) / 16);
        if !rules.types.meets(Types::of(value)) {
            return Some(false);
        }
        if rules.values.is_some() {
            let key = key(value);
            self.spend(key.len() / 16);
            if rules
                .values
                .as_ref()
                .is_some_and(|values| !values.contains_key(&key))
            {
                return Some(false);
            }
        }
        let is_within_limits = match value {
            Value::Null | Value::Bool(_) => Some(true),
            _ if rules.limits.is_empty() => Some(true),
            _ => self.is_within_limits(rules, value),
        };
        let is_plain = rules.required.is_empty()
            && rules.needs.is_empty()
            && rules.dependent.is_empty()
            && rules.node.edges.iter().all(|edge| edge.is_in_place());
        let is_known = is_plain || !(value.is_array() || value.is_object());
        all_of([is_within_limits, is_known.then_some(true)])
    }

    fn is_within_limits(&mut self, rules: &Rules, value: &Value) -> Option<bool> {
        let mut schema = Value::from_iter(
            rules
                .limits
                .iter()
                .map(|(keyword, limit)| (*keyword, (*limit).clone())),
        );
        schema["$schema"] = rules.dialect.uri().into();
        let text = schema.to_string();
        self.spend(20 + text.len() / 16);
        if !self.limit_checks.contains_key(&text) {
            let pattern = schema["pattern"].as_str();
            self.spend(pattern.map_or(STEPS_TO_COMPILE, |_| STEPS_TO_COMPILE_PATTERN))
                .then_some(())?;
            let backtracks = pattern.is_some_and(backtracking::is_needed_for);
            let compiled = engine::compile(&schema, rules.dialect, MAX_PATTERN_BYTES, backtracks);
            self.limit_checks.insert(text.clone(), compiled.ok());
        }
        let verdict = engine::accepts(self.limit_checks[&text].as_ref()?, value);
        if verdict.is_none() {
            self.spend(STEPS_TO_COMPILE_PATTERN);
        }
        verdict
    }

    /// `None` if the pattern is too costly to try.
    pub fn matches(&mut self, pattern: &'a str, name: &str) -> Option<bool> {
        if !self.patterns.contains_key(pattern) && self.spend(STEPS_TO_COMPILE_PATTERN) {
            self.patterns
                .insert(pattern, Pattern::new(pattern, MAX_PATTERN_BYTES));
        }
        self.spend(2 + name.len() / 8).then_some(())?;
        Some(self.patterns.get(pattern)?.as_ref()?.matches(name))
    }
}
