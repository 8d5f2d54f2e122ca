//! Makes small values that are likely to pass a case, and from them events that may prove a gap.

use jsonschema_regex::{pattern_witness, pattern_witness_through_optional_parts};
use serde_json::{Map, Number, Value};

use super::{
    arrays::ITEM_COUNTS,
    cases::Case,
    gap::{Gap, Hint, Step},
    objects::PROPERTY_COUNTS,
    prover::Prover,
    rules::Id,
    scalars::ENDS,
    types::Types,
};
use crate::schema::settings::{EXAMPLE_TIME, EXAMPLE_UUID};

const MAX_DEPTH: usize = 32;
const MAX_COUNT: u64 = 20_000;
const MAX_CANDIDATES: usize = 12;
const OF_FORMAT: &[(&str, &str)] = &[
    ("date-time", EXAMPLE_TIME),
    ("date", "2024-04-11"),
    ("time", "12:06:31Z"),
    ("duration", "P1D"),
    ("email", "a@example.com"),
    ("idn-email", "a@example.com"),
    ("ipv4", "192.0.2.1"),
    ("ipv6", "2001:db8::1"),
    ("uri", "https://example.com"),
    ("iri", "https://example.com"),
    ("uuid", EXAMPLE_UUID),
    ("relative-json-pointer", "0"),
    ("iso-4217", "EUR"),
    ("ISO-4217", "EUR"),
];

impl<'a> Prover<'a> {
    pub fn candidates(&mut self, gap: &Gap<'a>) -> Vec<Value> {
        let innermost = self.samples(&gap.case, gap.hint, gap.within.len());
        let whole = innermost
            .into_iter()
            .take(MAX_CANDIDATES)
            .filter_map(|value| {
                gap.within
                    .iter()
                    .try_fold(value, |inner, (case, step)| match *step {
                        Step::Item(index) => {
                            let mut items = self.array(case, index as u64 + 1, 0)?;
                            items[index] = inner;
                            Some(items.into())
                        }
                        Step::Property(name) => {
                            self.object(case, Some((name.to_owned(), inner)), 0, 0)
                        }
                        Step::Other(pattern) => {
                            let name = self.unused_name(case, pattern);
                            self.object(case, Some((name, inner)), 0, 0)
                        }
                    })
            });
        whole.collect()
    }

    /// Different values for different `variant`s, as far as there are any.
    fn sample(&mut self, ids: &[Id], variant: usize, depth: usize) -> Option<Value> {
        let mut found = Vec::new();
        for case in self.cases(ids, Types::ANY) {
            found.extend(self.samples(&case, Hint::None, depth));
            if found.len() > variant {
                return Some(found.swap_remove(variant));
            }
        }
        found.pop()
    }

    fn samples(&mut self, case: &Case<'a>, hint: Hint<'a>, depth: usize) -> Vec<Value> {
        if depth > MAX_DEPTH || !self.spend(4) {
            return Vec::new();
        }
        let count = match hint {
            Hint::Count(count) => Some(count),
            _ => None,
        };
        let mut pool = match (case.value, case.of_type) {
            (Some(value), _) => vec![value.clone()],
            (_, Types::STRING) => self.strings(case, count),
            (_, Types::ARRAY) if matches!(hint, Hint::RepeatsItem) => {
                let items = self.array(case, 2, depth);
                Vec::from_iter(items.map(|items| vec![items[0].clone(); items.len()].into()))
            }
            (_, Types::ARRAY) => {
                Vec::from_iter(self.array(case, count.unwrap_or(0), depth).map(Value::from))
            }
            (_, Types::OBJECT) => {
                let given = match hint {
                    Hint::HasProperty(name) => self
                        .property(case, name, depth)
                        .map(|value| (name.to_owned(), value)),
                    _ => None,
                };
                Vec::from_iter(self.object(case, given, count.unwrap_or(0), depth))
            }
            _ => self.numbers(case, hint),
        };
        let is_container = case.of_type.meets(Types::ARRAY | Types::OBJECT);
        pool.retain(|value| {
            is_container
                || case
                    .parts
                    .iter()
                    .all(|&id| self.holds(id, value) != Some(false))
        });
        pool
    }

    fn numbers(&self, case: &Case<'a>, hint: Hint<'a>) -> Vec<Value> {
        let mut anchors = Vec::from_iter(
            ENDS.into_iter()
                .flat_map(|end| self.bounds(case, end))
                .map(|it| it.value),
        );
        if let Hint::Near(near) = hint {
            anchors.insert(0, near);
        }
        let mut anchors = Vec::from_iter(anchors.into_iter().take(4).filter_map(Number::as_f64));
        anchors.extend([(anchors.iter().take(2).sum::<f64>() / 2.0), 0.0]);
        let unit = self
            .rules_of(case)
            .find_map(|rules| rules.limit("multipleOf")?.as_f64());
        let unit = unit.unwrap_or(if case.of_type == Types::INTEGER {
            1.0
        } else {
            0.5
        });
        let near = |anchor: f64| {
            [anchor]
                .into_iter()
                .chain([0.0, 1.0, -1.0, 2.0].map(move |by| ((anchor / unit).round() + by) * unit))
        };
        let written = |number: f64| match number.fract() == 0.0 && number.abs() < 1e18 {
            true => Value::from(number as i64),
            false => Value::from(number),
        };
        let mut pool = Vec::new();
        for value in anchors.into_iter().flat_map(near).map(written) {
            if Types::of(&value) == case.of_type && !pool.contains(&value) {
                pool.push(value);
            }
        }
        pool
    }

    fn strings(&mut self, case: &Case<'a>, length: Option<u64>) -> Vec<Value> {
        let mut pool = Vec::new();
        for rules in self.rules_of(case) {
            let format = rules.limit("format").and_then(Value::as_str);
            let of_format = OF_FORMAT.iter().filter(|(name, _)| Some(*name) == format);
            pool.extend(of_format.map(|(_, text)| (*text).to_owned()));
            if let Some(pattern) = rules
                .limit("pattern")
                .and_then(Value::as_str)
                .filter(|it| self.spend(50 + it.len()))
            {
                pool.extend(pattern_witness(pattern));
                pool.extend(pattern_witness_through_optional_parts(pattern));
            }
            let examples = rules.node.rules.get("examples").and_then(Value::as_array);
            let given = examples
                .into_iter()
                .flatten()
                .take(3)
                .chain(rules.node.rules.get("default"));
            pool.extend(given.filter_map(Value::as_str).map(str::to_owned));
        }
        pool.extend(["a", "", "1", "? ?"].map(str::to_owned));
        let least = self.counts(case, ["minLength", "maxLength"]).0;
        let wanted = length.unwrap_or(least).min(MAX_COUNT) as usize;
        let stretched = pool.iter().map(|text| {
            let last = text.chars().last().unwrap_or('a');
            String::from_iter(text.chars().chain(std::iter::repeat(last)).take(wanted))
        });
        let stretched = Vec::from_iter(stretched);
        let all = match length {
            Some(_) => stretched,
            None => [pool, stretched].concat(),
        };
        self.spend(all.iter().map(|text| text.len() / 16).sum());
        all.into_iter().map(Value::from).collect()
    }

    /// With at least `count` items.
    fn array(&mut self, case: &Case<'a>, count: u64, depth: usize) -> Option<Vec<Value>> {
        let contained = self
            .rules_of(case)
            .find_map(|rules| rules.child("contains"));
        let count = count
            .max(self.counts(case, ITEM_COUNTS).0)
            .max(contained.is_some().into());
        let is_unique = self
            .rules_of(case)
            .any(|rules| rules.limit("uniqueItems").is_some());
        let item = |index: usize| {
            let mut rules = self.rules_for_item(case, index);
            rules.extend(contained.filter(|_| index as u64 + 1 == count));
            self.sample(&rules, if is_unique { index } else { 0 }, depth + 1)
        };
        (count <= MAX_COUNT).then(|| (0..count as usize).map(item).collect())?
    }

    fn property(&mut self, case: &Case<'a>, name: &str, depth: usize) -> Option<Value> {
        let rules = self.rules_for_property(case, name);
        self.sample(&rules, 0, depth + 1)
    }

    /// With the given property, those that are required, and at least `count` in all.
    fn object(
        &mut self,
        case: &Case<'a>,
        given: Option<(String, Value)>,
        count: u64,
        depth: usize,
    ) -> Option<Value> {
        let mut members = Map::from_iter(given);
        let mut names = self.required(case);
        let needs = self.rules_of(case).flat_map(|rules| &rules.needs);
        let needed = Vec::from_iter(
            needs.filter(|(name, _)| names.contains(name) || members.contains_key(*name)),
        );
        names.extend(needed.into_iter().map(|(_, needed)| needed));
        for name in names {
            if !members.contains_key(name) {
                members.insert(name.to_owned(), self.property(case, name, depth)?);
            }
        }
        let count = count
            .max(self.counts(case, PROPERTY_COUNTS).0)
            .min(MAX_COUNT) as usize;
        if members.len() < count {
            let mut optional = Vec::from_iter(self.declared(case).into_iter().map(str::to_owned));
            optional.extend((0..count).map(|index| format!("x{index}")));
            for name in optional {
                if members.len() < count && !members.contains_key(&name) {
                    members.extend(self.property(case, &name, depth).map(|value| (name, value)));
                }
            }
        }
        Some(members.into())
    }

    fn unused_name(&mut self, case: &Case<'a>, pattern: Option<&str>) -> String {
        let rules = Vec::from_iter(
            self.rules_of(case)
                .filter_map(|of| of.child("propertyNames")),
        );
        let allowed = (!rules.is_empty()).then(|| self.cases(&rules, Types::STRING));
        let allowed = allowed.and_then(|cases| {
            self.samples(cases.first()?, Hint::None, 0)
                .into_iter()
                .next()
        });
        let allowed = allowed.and_then(|name| name.as_str().map(str::to_owned));
        pattern
            .and_then(pattern_witness)
            .or(allowed)
            .unwrap_or_else(|| "undeclared".to_owned())
    }
}
