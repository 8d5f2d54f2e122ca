//! Splits what some subschemas allow together into cases without branches.
//!
//! A case may hold more values than the subschemas allow, since it leaves out `not`, `if` and the
//! other branches of a `oneOf`. That is safe on the side that must be contained.

use std::{collections::BTreeSet, rc::Rc};

use serde_json::Value;

use super::{
    prover::Prover,
    rules::{Id, Rules},
    types::Types,
};

static FEW_VALUES: [Value; 3] = [Value::Null, Value::Bool(false), Value::Bool(true)];
/// How deep into required properties a contradiction is looked for.
const MAX_CONTRADICTION_DEPTH: usize = 3;

#[derive(Clone)]
pub struct Case<'a> {
    /// Sorted. Each of them holds, and one branch of each `anyOf` and `oneOf` is among them.
    pub parts: Rc<[Id]>,
    /// Exactly one.
    pub of_type: Types,
    /// If there is only this one.
    pub value: Option<&'a Value>,
}

impl Case<'_> {
    pub fn has(&self, id: Id) -> bool {
        self.parts.binary_search(&id).is_ok()
    }

    pub fn and(&self, others: impl IntoIterator<Item = Id>) -> Vec<Id> {
        self.parts.iter().copied().chain(others).collect()
    }
}

impl<'a> Prover<'a> {
    pub fn rules_of<'c>(
        &self,
        case: &'c Case,
    ) -> impl Iterator<Item = &'a Rules<'a>> + use<'a, 'c> {
        let table = self.table;
        case.parts.iter().map(move |&id| &table[id])
    }

    /// The given subschemas and all that the function leads to, sorted.
    pub fn reach(
        &mut self,
        from: &[Id],
        mut next: impl FnMut(&mut Self, Id) -> Vec<Id>,
    ) -> Vec<Id> {
        let mut found = BTreeSet::new();
        let mut pending = from.to_vec();
        while let Some(id) = pending.pop() {
            if self.spend(1) && found.insert(id) {
                pending.extend(next(self, id));
            }
        }
        found.into_iter().collect()
    }

    pub fn with_parts(&mut self, ids: &[Id]) -> Vec<Id> {
        self.reach(ids, |prover, id| prover.table[id].all.clone())
    }

    pub fn cases(&mut self, ids: &[Id], types: Types) -> Vec<Case<'a>> {
        let table = self.table;
        let mut cases = Vec::new();
        let mut pending = vec![self.with_parts(ids)];
        while let Some(parts) = pending.pop().filter(|_| self.spend(1)) {
            let types = parts
                .iter()
                .fold(types, |types, &id| types & table[id].types);
            let is_open = |branches: &&Vec<Id>| {
                !branches.is_empty() && !parts.iter().any(|id| branches.binary_search(id).is_ok())
            };
            let choices = parts
                .iter()
                .flat_map(|&id| [&table[id].any, &table[id].one]);
            match choices.into_iter().find(is_open) {
                _ if types == Types::NONE => {}
                None => self.split(parts.into(), types, &mut cases),
                Some(branches) => {
                    for &branch in branches.iter().rev() {
                        pending.push(self.with_parts(&[&parts[..], &[branch]].concat()));
                    }
                }
            }
        }
        cases
    }

    fn split(&mut self, parts: Rc<[Id]>, types: Types, cases: &mut Vec<Case<'a>>) {
        let table = self.table;
        let case = |of_type, value| Case {
            parts: parts.clone(),
            of_type,
            value,
        };
        let listed = parts.iter().filter_map(|&id| table[id].values.as_ref());
        let listed = listed.min_by_key(|values| values.len());
        let values = listed.map_or(Vec::from_iter(&FEW_VALUES), |all| {
            all.values().copied().collect()
        });
        for value in values {
            let of_type = Types::of(value);
            let is_possible = self.spend(1)
                && types.meets(of_type)
                && parts
                    .iter()
                    .all(|&id| self.holds_itself(id, value) != Some(false));
            cases.extend(is_possible.then(|| case(of_type, Some(value))));
        }
        if listed.is_none() {
            let many = types
                .each()
                .filter(|one| !one.meets(Types::NULL | Types::BOOLEAN));
            cases.extend(many.map(|of_type| case(of_type, None)));
        }
    }

    /// Whether no value of the case is shown to pass the subschema.
    pub fn excludes(&mut self, case: &Case<'a>, id: Id) -> bool {
        self.is_impossible(&case.and([id]), case.of_type, 0)
    }

    pub fn is_impossible(&mut self, ids: &[Id], types: Types, depth: usize) -> bool {
        let cases = self.cases(ids, types);
        cases.iter().all(|case| self.is_empty(case, depth))
    }

    /// Whether the case is shown to contradict itself.
    pub fn is_empty(&mut self, case: &Case<'a>, depth: usize) -> bool {
        if case.value.is_some() {
            return false;
        }
        if self.has_crossing_limits(case) {
            return true;
        }
        if case.of_type != Types::OBJECT || depth == MAX_CONTRADICTION_DEPTH {
            return false;
        }
        let required = self.required(case);
        // The property that tells branches apart is rarely deep, and the others can be large.
        [MAX_CONTRADICTION_DEPTH, depth + 1]
            .into_iter()
            .any(|depth| {
                required.iter().any(|name| {
                    let rules = self.rules_for_property(case, name);
                    self.is_impossible(&rules, Types::ANY, depth)
                })
            })
    }
}
