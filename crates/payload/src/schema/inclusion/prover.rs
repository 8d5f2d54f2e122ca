//! Shows that each case on the left passes the subschema on the right, or finds the gaps.

use std::collections::HashMap;

use super::{
    cases::Case,
    gap::{Gap, Hint, Step},
    memo::Memo,
    rules::{Id, Rules},
    types::Types,
};
use crate::schema::{engine::MeteredValidator, patterns::Pattern, report::MAX_LINES};

const MAX_DEPTH: usize = 4000;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Claim {
    left: Vec<Id>,
    types: Types,
    right: Id,
    skips_additions: bool,
}

pub struct Prover<'a> {
    pub table: &'a [Rules<'a>],
    first_new: Id,
    /// Once none are left every function returns at once, and no result is to be trusted.
    steps_left: usize,
    depth: usize,
    claims: Memo<Claim, Vec<Gap<'a>>>,
    pub sameness: Memo<(Id, Id), ()>,
    possible_types: HashMap<Id, Types>,
    pub limit_checks: HashMap<String, Option<MeteredValidator>>,
    pub patterns: HashMap<&'a str, Option<Pattern>>,
}

/// One case against one subschema.
pub struct Goal<'a, 'c> {
    pub case: &'c Case<'a>,
    pub right: Id,
    pub rules: &'a Rules<'a>,
    pub skips_additions: bool,
    /// Whether the right side is the new schema, so that a gap is a narrowing.
    pub narrows: bool,
    pub gaps: Vec<Gap<'a>>,
}

impl<'a> Goal<'a, '_> {
    pub fn report(&mut self, what: String, hint: Hint<'a>) {
        if self.gaps.len() <= MAX_LINES {
            self.gaps.push(Gap::new(self.case, what, hint));
        }
    }

    /// Takes the gaps of a property or an item.
    pub fn report_within(&mut self, step: Step<'a>, gaps: Vec<Gap<'a>>) {
        for mut gap in gaps
            .into_iter()
            .take((MAX_LINES + 1).saturating_sub(self.gaps.len()))
        {
            gap.within.push((self.case.clone(), step));
            self.gaps.push(gap);
        }
    }

    /// The two in the order old, new.
    pub fn in_order<T>(&self, of_left: T, of_right: T) -> (T, T) {
        if self.narrows {
            (of_left, of_right)
        } else {
            (of_right, of_left)
        }
    }

    /// The words for something that only the right side has.
    pub fn only_right(&self) -> &'static str {
        if self.narrows { "added" } else { "removed" }
    }

    pub fn only_left(&self) -> &'static str {
        if self.narrows { "removed" } else { "added" }
    }
}

impl<'a> Prover<'a> {
    pub fn new(table: &'a [Rules<'a>], first_new: Id) -> Self {
        Self {
            table,
            first_new,
            steps_left: 0,
            depth: 0,
            claims: Memo::default(),
            sameness: Memo::default(),
            possible_types: HashMap::new(),
            limit_checks: HashMap::new(),
            patterns: HashMap::new(),
        }
    }

    pub fn start(&mut self, steps: usize) {
        if self.is_exhausted() {
            *self = Self::new(self.table, self.first_new);
        }
        self.steps_left = steps;
    }

    pub fn is_exhausted(&self) -> bool {
        self.steps_left == 0
    }

    pub fn spend(&mut self, steps: usize) -> bool {
        self.steps_left = self.steps_left.saturating_sub(steps);
        !self.is_exhausted()
    }

    pub fn deeper<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.depth == MAX_DEPTH {
            self.steps_left = 0;
        }
        if self.is_exhausted() {
            return None;
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        Some(result)
    }

    /// Empty if every value of these types that passes all of `left` is shown to pass `right`.
    pub fn gaps(
        &mut self,
        left: &[Id],
        types: Types,
        right: Id,
        skips_additions: bool,
    ) -> Vec<Gap<'a>> {
        if self.table[right].is_free() {
            return Vec::new();
        }
        let left = self.with_parts(left);
        if left.iter().any(|&part| self.is_same(part, right)) {
            return Vec::new();
        }
        let claim = Claim {
            left,
            types,
            right,
            skips_additions,
        };
        let result = self.claims.get(&claim).unwrap_or_else(|| {
            let mark = self.claims.open(claim.clone());
            let gaps = self.deeper(|prover| prover.gaps_of_claim(&claim));
            let result = gaps.filter(|gaps| !gaps.is_empty()).map_or(Ok(()), Err);
            self.claims.settle(claim, mark, result.clone());
            result
        });
        let gaps = result.err().unwrap_or_default();
        self.spend(4 + gaps.iter().map(|gap| 4 + gap.within.len()).sum::<usize>());
        gaps
    }

    pub fn is_within(&mut self, left: &[Id], types: Types, right: Id) -> bool {
        self.gaps(left, types, right, false).is_empty()
    }

    pub fn is_equivalent(&mut self, one: Id, other: Id, types: Types) -> bool {
        self.is_within(&[one], types, other) && self.is_within(&[other], types, one)
    }

    fn gaps_of_claim(&mut self, claim: &Claim) -> Vec<Gap<'a>> {
        let cases = self.cases(&claim.left, claim.types);
        let left_types = Types::from_iter(cases.iter().map(|case| case.of_type));
        let right_types = self.possible_types(claim.right);
        let mut gaps: Vec<Gap> = Vec::new();
        for case in &cases {
            let mut goal = Goal {
                case,
                right: claim.right,
                rules: &self.table[claim.right],
                skips_additions: claim.skips_additions,
                narrows: claim.right >= self.first_new,
                gaps: Vec::new(),
            };
            if right_types.meets(case.of_type) {
                self.prove(&mut goal);
            } else {
                let (old, new) = goal.in_order(left_types, right_types);
                goal.report(format!("the type changed from {old} to {new}"), Hint::None);
            }
            if !goal.gaps.is_empty() && !self.is_empty(case, 0) {
                gaps.append(&mut goal.gaps);
            }
            if gaps.len() > MAX_LINES || !self.spend(case.parts.len()) {
                break;
            }
        }
        gaps
    }

    fn possible_types(&mut self, id: Id) -> Types {
        if let Some(known) = self.possible_types.get(&id) {
            return *known;
        }
        let rules = &self.table[id];
        let mut types = rules.types;
        for &part in &rules.all {
            types = types & self.possible_types(part);
        }
        for branches in [&rules.any, &rules.one]
            .into_iter()
            .filter(|it| !it.is_empty())
        {
            types = types
                & branches
                    .iter()
                    .map(|&branch| self.possible_types(branch))
                    .collect();
        }
        self.possible_types.insert(id, types);
        types
    }

    pub fn may_be_object(&mut self, id: Id) -> bool {
        self.possible_types(id).meets(Types::OBJECT)
    }

    fn prove(&mut self, goal: &mut Goal<'a, '_>) {
        let (case, rules) = (goal.case, goal.rules);
        if let Some(value) = case.value {
            if self.holds(goal.right, value) != Some(true) {
                let verb = if goal.narrows {
                    "is no longer allowed"
                } else {
                    "is now allowed"
                };
                goal.report(format!("the value {value} {verb}"), Hint::None);
            }
            return;
        }
        if rules.values.is_some() {
            let keyword = if rules.node.has("const") {
                "const"
            } else {
                "enum"
            };
            return goal.report(format!("{keyword} {}", goal.only_right()), Hint::None);
        }
        match case.of_type {
            Types::OBJECT => self.prove_object(goal),
            Types::ARRAY => self.prove_array(goal),
            Types::STRING => self.prove_string(goal),
            _ => self.prove_number(goal),
        }
        for &part in &rules.all {
            self.prove_also(goal, &case.parts, part);
        }
        self.prove_branches(goal, "anyOf", &rules.any);
        self.prove_branches(goal, "oneOf", &rules.one);
        self.prove_not(goal);
        self.prove_condition(goal);
        // It depends on which branches pass, so it would only repeat their gaps.
        if case.of_type == Types::OBJECT && goal.gaps.is_empty() {
            self.prove_unevaluated(goal);
        }
    }

    /// Another subschema for the same value.
    pub fn prove_also(&mut self, goal: &mut Goal<'a, '_>, left: &[Id], right: Id) {
        let gaps = self.gaps(left, goal.case.of_type, right, goal.skips_additions);
        goal.gaps.extend(
            gaps.into_iter()
                .take((MAX_LINES + 1).saturating_sub(goal.gaps.len())),
        );
    }

    fn prove_branches(&mut self, goal: &mut Goal<'a, '_>, keyword: &str, branches: &[Id]) {
        let case = goal.case;
        if branches.is_empty() {
            return;
        }
        let passing = match self.passing_branch(goal, branches) {
            Ok(passing) => passing,
            Err(Some(gaps)) => return goal.gaps.extend(gaps),
            Err(None) => {
                return goal.report(
                    format!("a branch of {keyword} was {}", goal.only_left()),
                    Hint::None,
                );
            }
        };
        if keyword != "oneOf" {
            return;
        }
        // The case fails the branches of its own `oneOf` that it has not taken.
        let failed = self.rules_of(case).flat_map(|rules| &rules.one).copied();
        let failed = Vec::from_iter(failed.filter(|&branch| !case.has(branch)));
        let mut others = branches.iter().copied().filter(|&branch| branch != passing);
        let is_alone = others.all(|other| {
            self.excludes(case, other)
                || failed
                    .iter()
                    .any(|&failed| self.is_within(&[other], case.of_type, failed))
        });
        if !is_alone {
            goal.report(
                "more than one branch of oneOf may match".to_owned(),
                Hint::None,
            );
        }
    }

    /// The error has the gaps of the nearest branch, unless the case can pass none.
    fn passing_branch(
        &mut self,
        goal: &Goal<'a, '_>,
        branches: &[Id],
    ) -> Result<Id, Option<Vec<Gap<'a>>>> {
        let case = goal.case;
        let mut nearest: Option<Vec<Gap>> = None;
        for &branch in branches {
            if !self.possible_types(branch).meets(case.of_type) {
                continue;
            }
            let gaps = self.gaps(&case.parts, case.of_type, branch, goal.skips_additions);
            if gaps.is_empty() {
                return Ok(branch);
            }
            if nearest
                .as_ref()
                .is_none_or(|known| gaps.len() < known.len())
                && !self.excludes(case, branch)
            {
                nearest = Some(gaps);
            }
        }
        Err(nearest)
    }

    fn prove_not(&mut self, goal: &mut Goal<'a, '_>) {
        let case = goal.case;
        let Some(forbidden) = goal.rules.child("not") else {
            return;
        };
        let known = Vec::from_iter(self.rules_of(case).filter_map(|rules| rules.child("not")));
        if !known
            .iter()
            .any(|&known| self.is_within(&[forbidden], case.of_type, known))
            && !self.excludes(case, forbidden)
        {
            let verb = if known.is_empty() {
                goal.only_right()
            } else {
                "changed"
            };
            // A value that passes it is the likeliest proof.
            let cases = self.cases(&case.and([forbidden]), case.of_type);
            let what = format!("the keyword not was {verb}");
            goal.gaps
                .push(Gap::new(cases.first().unwrap_or(case), what, Hint::None));
        }
    }

    fn prove_condition(&mut self, goal: &mut Goal<'a, '_>) {
        let case = goal.case;
        let Some(test) = goal.rules.child("if") else {
            return;
        };
        let mut tested = self
            .rules_of(case)
            .filter_map(|rules| Some((rules, rules.child("if")?)));
        let alike = tested.find(|(_, other)| self.is_equivalent(test, *other, case.of_type));
        let known = |keyword| alike.and_then(|(rules, _)| rules.child(keyword));
        if let Some(then) = goal.rules.child("then") {
            self.prove_also(
                goal,
                &case.and(known("then").into_iter().chain([test])),
                then,
            );
        }
        if let Some(otherwise) = goal.rules.child("else")
            && !self.is_within(&case.parts, case.of_type, test)
        {
            self.prove_also(goal, &case.and(known("else")), otherwise);
        }
    }
}
