//! The keywords for arrays.

use serde_json::Value;

use super::{
    cases::Case,
    gap::{Hint, Step},
    prover::{Goal, Prover},
    rules::{Id, Rules},
    types::Types,
};

pub const ITEM_COUNTS: [&str; 2] = ["minItems", "maxItems"];

impl<'a> Prover<'a> {
    pub fn rules_for_item(&self, case: &Case, index: usize) -> Vec<Id> {
        let rule = |rules: &Rules| rules.tuple.get(index).copied().or(rules.child("items"));
        self.rules_of(case).filter_map(rule).collect()
    }

    pub fn prove_array(&mut self, goal: &mut Goal<'a, '_>) {
        let (case, rules) = (goal.case, goal.rules);
        let is_closed = |of: &&Rules| {
            of.child("items")
                .is_some_and(|id| self.table[id].types == Types::NONE)
        };
        let closed_lengths = self
            .rules_of(case)
            .filter(is_closed)
            .map(|of| of.tuple.len() as u64);
        let most = closed_lengths.fold(self.counts(case, ITEM_COUNTS).1, u64::min);
        self.prove_counts(goal, ITEM_COUNTS, (0, most));
        if most > 1 {
            self.prove_limit(goal, "uniqueItems", Value::eq, Hint::RepeatsItem);
        }

        // Holding every item past the tuple to `unevaluatedItems` asks more than the keyword does.
        let rest = rules.child("items").or(rules.child("unevaluatedItems"));
        let longest = self
            .rules_of(case)
            .chain([rules])
            .map(|of| of.tuple.len())
            .max();
        for index in (0..=longest.unwrap_or(0)).take_while(|&index| (index as u64) < most) {
            if let Some(wanted) = rules.tuple.get(index).copied().or(rest) {
                let known = self.rules_for_item(case, index);
                let gaps = self.gaps(&known, Types::ANY, wanted, goal.skips_additions);
                goal.report_within(Step::Item(index), gaps);
            }
        }
        self.prove_contains(goal);
    }

    fn prove_contains(&mut self, goal: &mut Goal<'a, '_>) {
        let Some(wanted) = goal.rules.child("contains") else {
            return;
        };
        let range = |of: &Rules| {
            (
                of.count("minContains").unwrap_or(1),
                of.count("maxContains"),
            )
        };
        let (least, most) = range(goal.rules);
        let known = Vec::from_iter(
            self.rules_of(goal.case)
                .filter_map(|of| Some((of.child("contains")?, range(of)))),
        );
        let is_implied = known.iter().any(|&(known, (known_least, known_most))| {
            known_least >= least
                && self.is_within(&[known], Types::ANY, wanted)
                && most.is_none_or(|most| {
                    known_most.is_some_and(|known| known <= most)
                        && self.is_within(&[wanted], Types::ANY, known)
                })
        });
        if !is_implied {
            let verb = if known.is_empty() {
                goal.only_right()
            } else {
                "changed"
            };
            goal.report(format!("the keyword contains was {verb}"), Hint::None);
        }
    }
}
