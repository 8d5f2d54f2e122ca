//! The keywords for objects.

use std::collections::BTreeSet;

use rioni_model::quoted;

use super::{
    cases::Case,
    gap::{Gap, Hint, Step},
    prover::{Goal, Prover},
    rules::{Id, Rules},
    types::Types,
};

const REST: &str = "additionalProperties";
const UNEVALUATED: &str = "unevaluatedProperties";
pub const PROPERTY_COUNTS: [&str; 2] = ["minProperties", "maxProperties"];

impl<'a> Prover<'a> {
    pub fn required(&mut self, case: &Case) -> BTreeSet<&'a str> {
        let names = BTreeSet::from_iter(
            self.rules_of(case)
                .flat_map(|rules| &rules.required)
                .copied(),
        );
        self.spend(names.len());
        names
    }

    /// The names that the case treats apart from all others.
    pub fn declared(&mut self, case: &Case) -> BTreeSet<&'a str> {
        let table = self.table;
        let mut declaring = case.parts.to_vec();
        for &id in case
            .parts
            .iter()
            .filter(|&&id| table[id].child(UNEVALUATED).is_some())
        {
            declaring.extend(self.possible_evaluators(case, id));
        }
        let names = declaring.iter().flat_map(|&id| table[id].properties.keys());
        let names = BTreeSet::from_iter(names.copied());
        self.spend(names.len());
        names
    }

    /// The subschemas that are known to apply to a property.
    pub fn rules_for_property(&mut self, case: &Case, name: &str) -> Vec<Id> {
        let mut found = Vec::new();
        self.spend(case.parts.len());
        for &id in case.parts.iter() {
            let rules = &self.table[id];
            found.extend(rules.properties.get(name));
            for (pattern, &rule) in &rules.patterns {
                found.extend((self.matches(pattern, name) == Some(true)).then_some(rule));
            }
            if self.declares(rules, name) == Some(false) {
                found.extend(rules.child(REST));
                found.extend(self.unevaluated(case, id, |prover, other| {
                    prover.declares(other, name) != Some(false)
                }));
            }
        }
        found
    }

    /// The same for any undeclared property that matches the pattern or, without one, that matches none.
    pub fn rules_for_others(&mut self, case: &Case, pattern: Option<&str>) -> Vec<Id> {
        let table = self.table;
        let mut found = Vec::new();
        for &id in case.parts.iter() {
            let rules = &table[id];
            found.extend(pattern.and_then(|pattern| rules.patterns.get(pattern)));
            let known_to_miss = |other: &Rules| {
                other.patterns.is_empty()
                    || pattern.is_none()
                        && case
                            .parts
                            .iter()
                            .any(|&part| std::ptr::eq(&table[part], other))
            };
            if known_to_miss(rules) {
                found.extend(rules.child(REST));
                found.extend(self.unevaluated(case, id, |_, other| !known_to_miss(other)));
            }
        }
        found
    }

    fn declares(&mut self, rules: &'a Rules<'a>, name: &str) -> Option<bool> {
        let mut verdict = Some(rules.properties.contains_key(name));
        for pattern in rules.patterns.keys() {
            if verdict != Some(true) {
                verdict = self
                    .matches(pattern, name)
                    .and_then(|is_match| if is_match { Some(true) } else { verdict });
            }
        }
        verdict
    }

    /// The subschema's `unevaluatedProperties`, if it is sure to apply.
    fn unevaluated(
        &mut self,
        case: &Case,
        id: Id,
        may_declare: impl Fn(&mut Self, &'a Rules<'a>) -> bool,
    ) -> Option<Id> {
        let table = self.table;
        let rule = table[id].child(UNEVALUATED)?;
        let may_evaluate = self.possible_evaluators(case, id).into_iter().any(|other| {
            let for_the_rest = [
                table[other].child(REST),
                table[other].child(UNEVALUATED).filter(|_| other != id),
            ];
            for_the_rest
                .into_iter()
                .flatten()
                .any(|rest| table[rest].types != Types::NONE)
                || may_declare(self, &table[other])
        });
        (!may_evaluate).then_some(rule)
    }

    fn possible_evaluators(&mut self, case: &Case, id: Id) -> Vec<Id> {
        self.reach(&[id], |prover, id| {
            let rules = &prover.table[id];
            let is_decided = case.has(id);
            let one = rules
                .one
                .iter()
                .copied()
                .filter(|&branch| !is_decided || case.has(branch));
            let conditional = ["if", "then", "else"]
                .into_iter()
                .filter_map(|keyword| rules.child(keyword));
            let dependent = rules.dependent.iter().map(|it| it.1);
            let parts = rules
                .all
                .iter()
                .chain(&rules.any)
                .copied()
                .chain(one)
                .chain(conditional)
                .chain(dependent);
            prover.spend(rules.any.len() + rules.one.len());
            parts.filter(|&part| prover.may_be_object(part)).collect()
        })
    }

    pub fn prove_object(&mut self, goal: &mut Goal<'a, '_>) {
        let (case, rules) = (goal.case, goal.rules);
        let required = self.required(case);
        self.spend(rules.required.len() + rules.needs.len());
        for name in rules.required.difference(&required) {
            let verb = if goal.narrows {
                "is now required"
            } else {
                "is no longer required"
            };
            goal.report(format!("{} {verb}", quoted(name)), Hint::None);
        }
        self.prove_counts(goal, PROPERTY_COUNTS, (required.len() as u64, u64::MAX));
        self.prove_dependencies(goal, &required);

        let declared = self.declared(case);
        for (&name, &wanted) in &rules.properties {
            let known = self.rules_for_property(case, name);
            let is_own = !declared.contains(name);
            let is_unmentioned = known
                .iter()
                .all(|&id| self.table[id].node.boolean == Some(true));
            if !(is_own && is_unmentioned && goal.narrows && goal.skips_additions) {
                let mut gaps = self.gaps(&known, Types::ANY, wanted, goal.skips_additions);
                // Readers know a property by its name, even if it may hold anything.
                if gaps.is_empty() && is_own && is_unmentioned && !goal.narrows {
                    let any = self.cases(&[], Types::NULL);
                    gaps.extend(
                        any.iter()
                            .map(|any| Gap::new(any, String::new(), Hint::None)),
                    );
                }
                let what = is_own.then(|| format!("the property was {}", goal.only_right()));
                goal.report_within(Step::Property(name), summed_up(gaps, what));
            }
        }
        for (&pattern, &wanted) in &rules.patterns {
            for &name in &declared {
                if self.matches(pattern, name) != Some(false) {
                    let known = self.rules_for_property(case, name);
                    let gaps = self.gaps(&known, Types::ANY, wanted, goal.skips_additions);
                    goal.report_within(Step::Property(name), gaps);
                }
            }
            self.prove_others(goal, Some(pattern), wanted);
        }
        if let Some(wanted) = rules.child(REST) {
            self.prove_undeclared(goal, &[goal.right], wanted);
        }
        if let Some(wanted) = rules.child("propertyNames") {
            let known = Vec::from_iter(
                self.rules_of(case)
                    .filter_map(|of| of.child("propertyNames")),
            );
            if let Some(gap) = self.gaps(&known, Types::STRING, wanted, false).first() {
                let name = gap.case.value.and_then(|name| name.as_str());
                goal.report(
                    format!("in propertyNames, {}", gap.what),
                    name.map_or(Hint::Count(1), Hint::HasProperty),
                );
            }
        }
    }

    fn prove_dependencies(&mut self, goal: &mut Goal<'a, '_>, required: &BTreeSet<&str>) {
        let case = goal.case;
        let may_have = |prover: &mut Self, name| {
            let rules = prover.rules_for_property(case, name);
            !prover.is_impossible(&rules, Types::ANY, 0)
        };
        for pair @ &(name, needed) in &goal.rules.needs {
            let is_known =
                required.contains(needed) || self.rules_of(case).any(|of| of.needs.contains(pair));
            if !is_known && may_have(self, name) {
                let verb = if goal.narrows {
                    "now requires"
                } else {
                    "no longer requires"
                };
                goal.report(
                    format!("{} {verb} {}", quoted(name), quoted(needed)),
                    Hint::HasProperty(name),
                );
            }
        }
        for &(name, wanted) in &goal.rules.dependent {
            let known = Vec::from_iter(self.rules_of(case).flat_map(|of| &of.dependent));
            self.spend(known.len());
            let known = known.into_iter().filter(|it| it.0 == name).map(|it| it.1);
            let gaps = self.gaps(
                &case.and(known),
                Types::OBJECT,
                wanted,
                goal.skips_additions,
            );
            if let Some(gap) = gaps.first().filter(|_| may_have(self, name)) {
                goal.report(
                    format!("where {} is present, {}", quoted(name), gap.what),
                    Hint::HasProperty(name),
                );
            }
        }
    }

    pub fn prove_unevaluated(&mut self, goal: &mut Goal<'a, '_>) {
        let (table, case) = (self.table, goal.case);
        let Some(wanted) = goal.rules.child(UNEVALUATED) else {
            return;
        };
        let sure_evaluators = self.reach(&[goal.right], |prover, id| {
            let branches = table[id].any.iter().chain(&table[id].one).copied();
            let passing = branches.filter(|&branch| {
                prover
                    .gaps(&case.parts, Types::OBJECT, branch, goal.skips_additions)
                    .is_empty()
            });
            passing.chain(table[id].all.iter().copied()).collect()
        });
        let takes_the_rest = |&id: &Id| {
            table[id].child(REST).is_some()
                || id != goal.right && table[id].child(UNEVALUATED).is_some()
        };
        if !sure_evaluators.iter().any(takes_the_rest) {
            self.prove_undeclared(goal, &sure_evaluators, wanted);
        }
    }

    /// `wanted` applies to each property that none of `declaring` declares.
    fn prove_undeclared(&mut self, goal: &mut Goal<'a, '_>, declaring: &[Id], wanted: Id) {
        let (table, case) = (self.table, goal.case);
        let is_closed = table[wanted].types == Types::NONE;
        if !(is_closed && goal.skips_additions && !goal.narrows) {
            for name in self.declared(case) {
                self.spend(declaring.len());
                if !declaring
                    .iter()
                    .any(|&id| self.declares(&table[id], name) == Some(true))
                {
                    let known = self.rules_for_property(case, name);
                    let gaps = self.gaps(&known, Types::ANY, wanted, goal.skips_additions);
                    let what = format!("the property was {}", goal.only_left());
                    goal.report_within(Step::Property(name), summed_up(gaps, Some(what)));
                }
            }
        }
        let patterns = self
            .rules_of(case)
            .flat_map(|of| of.patterns.keys().copied());
        let is_shared = |pattern: &&str| {
            declaring
                .iter()
                .any(|&id| table[id].patterns.contains_key(pattern))
        };
        for pattern in BTreeSet::from_iter(patterns.filter(|it| !is_shared(it))) {
            self.prove_others(goal, Some(pattern), wanted);
        }
        self.prove_others(goal, None, wanted);
    }

    fn prove_others(&mut self, goal: &mut Goal<'a, '_>, pattern: Option<&'a str>, wanted: Id) {
        let known = self.rules_for_others(goal.case, pattern);
        let gaps = self.gaps(&known, Types::ANY, wanted, goal.skips_additions);
        let verb = if goal.narrows {
            "are no longer allowed"
        } else {
            "are now allowed"
        };
        let what = (self.table[wanted].types == Types::NONE)
            .then(|| format!("undeclared properties {verb}"));
        goal.report_within(Step::Other(pattern), summed_up(gaps, what));
    }
}

/// Where one side lacks the property, how its values differ is beside the point.
fn summed_up(mut gaps: Vec<Gap>, what: Option<String>) -> Vec<Gap> {
    if let Some(what) = what {
        gaps.sort_by_key(|gap| gap.within.len());
        gaps.truncate(1);
        gaps.iter_mut().for_each(|gap| gap.what.clone_from(&what));
    }
    gaps
}
