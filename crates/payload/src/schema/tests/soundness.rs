//! No random event contradicts what the judge has shown of two random schemas.

use fastrand::Rng;

use super::*;
use crate::schema::{dialect::Holds, inclusion};

const NAMES: [&str; 3] = ["a", "b", "ab"];
const TYPES: [&str; 7] = [
    "null", "boolean", "integer", "number", "string", "array", "object",
];

pub fn pick<T: Clone>(rng: &mut Rng, among: &[T]) -> T {
    among[rng.usize(..among.len())].clone()
}

fn value(rng: &mut Rng, depth: usize) -> Value {
    match rng.u8(..if depth == 0 { 4 } else { 7 }) {
        0 => pick(rng, &[json!(null), json!(true), json!(false)]),
        1 => rng.i8(-1..5).into(),
        2 => pick(rng, &[0.5, 1.5, 2.5]).into(),
        3 => pick(rng, &["", "a", "b", "ab", "ba", "aaa"]).into(),
        4 => (0..rng.u8(..4)).map(|_| value(rng, depth - 1)).collect(),
        _ => object(rng, depth - 1),
    }
}

pub fn object(rng: &mut Rng, depth: usize) -> Value {
    let names = Vec::from_iter(
        ["a", "b", "ab", "c", "ac"]
            .into_iter()
            .filter(|name| rng.u8(..5) < if NAMES.contains(name) { 3 } else { 1 }),
    );
    Value::Object(
        names
            .into_iter()
            .map(|name| (name.to_owned(), value(rng, depth)))
            .collect(),
    )
}

/// One keyword with its value.
fn keyword(rng: &mut Rng, depth: usize) -> (&'static str, Value) {
    let inner = |rng: &mut Rng| schema(rng, depth.saturating_sub(1));
    let member = |rng: &mut Rng| match rng.u8(..8) {
        0 => json!({"$ref": "#"}),
        _ => inner(rng),
    };
    let rest = |rng: &mut Rng| {
        if rng.bool() {
            rng.bool().into()
        } else {
            member(rng)
        }
    };
    let list = |rng: &mut Rng| Value::from_iter((0..rng.u8(1..4)).map(|_| inner(rng)));
    match rng.u8(..if depth == 0 { 11 } else { 26 }) {
        0 | 1 => ("type", pick(rng, &TYPES).into()),
        2 => (
            "type",
            json!([pick(rng, &TYPES[..3]), pick(rng, &TYPES[3..])]),
        ),
        3 => ("enum", (0..rng.u8(1..4)).map(|_| value(rng, 1)).collect()),
        4 => ("const", value(rng, 0)),
        5 => (
            pick(
                rng,
                &["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"],
            ),
            pick(rng, &[json!(0), json!(1), json!(1.5), json!(2)]),
        ),
        6 => (
            pick(
                rng,
                &[
                    "minLength",
                    "maxLength",
                    "minItems",
                    "maxItems",
                    "minProperties",
                    "maxProperties",
                    "minContains",
                    "maxContains",
                ],
            ),
            rng.u8(..3).into(),
        ),
        7 => pick(
            rng,
            &[
                ("multipleOf", json!(1)),
                ("multipleOf", json!(2)),
                ("multipleOf", json!(0.5)),
                ("uniqueItems", json!(true)),
            ],
        ),
        8 => ("pattern", pick(rng, &["^a", "b$"]).into()),
        9 => ("required", json!([pick(rng, &NAMES)])),
        10 => (
            "dependentRequired",
            json!({pick(rng, &NAMES): [pick(rng, &NAMES)]}),
        ),
        11..=14 => (
            "properties",
            (0..rng.u8(1..3))
                .map(|_| (pick(rng, &NAMES), member(rng)))
                .collect(),
        ),
        15 => (
            "patternProperties",
            json!({pick(rng, &["^a", "b$"]): member(rng)}),
        ),
        16 | 17 => (
            pick(rng, &["additionalProperties", "unevaluatedProperties"]),
            rest(rng),
        ),
        18 => (
            pick(rng, &["items", "items", "unevaluatedItems", "contains"]),
            rest(rng),
        ),
        19 => ("prefixItems", list(rng)),
        20..=22 => (pick(rng, &["allOf", "anyOf", "oneOf"]), list(rng)),
        23 | 24 => (
            pick(rng, &["not", "if", "if", "then", "else", "propertyNames"]),
            inner(rng),
        ),
        _ => ("dependentSchemas", json!({pick(rng, &NAMES): inner(rng)})),
    }
}

pub fn schema(rng: &mut Rng, depth: usize) -> Value {
    Value::Object(
        (0..rng.usize(depth.min(1)..3 + depth))
            .map(|_| keyword(rng, depth))
            .map(|(name, value)| (name.to_owned(), value))
            .collect(),
    )
}

/// Adds, replaces or removes one keyword somewhere, or turns a list round.
fn mutate(rng: &mut Rng, schema: &mut Value) {
    let Value::Object(members) = schema else {
        return;
    };
    let chosen = (!members.is_empty()).then(|| pick(rng, &Vec::from_iter(members.keys().cloned())));
    let Some(name) = chosen.filter(|_| rng.u8(..4) > 0) else {
        let (name, value) = keyword(rng, 1);
        members.insert(name.to_owned(), value);
        return;
    };
    let holds = Dialect::Draft2020.applicator(&name).map(|(_, holds)| holds);
    match (holds.filter(|_| rng.u8(..4) > 0), &mut members[&name]) {
        (None, _) => _ = members.shift_remove(&name),
        (_, Value::Array(list)) if rng.bool() => list.reverse(),
        (_, Value::Array(list)) => mutate(rng, &mut list[0]),
        (Some(Holds::Named), Value::Object(named)) => {
            named.values_mut().take(1).for_each(|it| mutate(rng, it))
        }
        (_, inner) => mutate(rng, inner),
    }
}

#[test]
fn no_event_contradicts_a_proof() {
    let rounds = std::env::var("RIONI_TEST_ROUNDS").map_or(500, |text| text.parse().unwrap());
    let (mut proofs, mut refutations) = (0, 0);
    for seed in 0..rounds {
        let rng = &mut Rng::with_seed(seed);
        let old = if rng.bool() {
            of_a(schema(rng, 2))
        } else {
            schema(rng, 3)
        };
        let mut new = old.clone();
        (0..rng.u8(1..3)).for_each(|_| mutate(rng, &mut new));
        let dialect = pick(
            rng,
            &[Dialect::Draft7, Dialect::Draft2020, Dialect::Draft2020],
        );
        let settings = envelope(Undefined, pick(rng, &[Forward, Forward, Compatible]));
        let [old, new] = [old, new].map(|schema| sent(&in_draft(dialect, schema)));
        let (Ok(before), Ok(after)) = (old.compile(settings), new.compile(settings)) else {
            continue;
        };
        let found = inclusion::compare(&old, &new, settings);
        let suggested = found
            .widened
            .candidates
            .iter()
            .chain(&found.narrowed.candidates)
            .cloned();
        let events = Vec::from_iter(suggested.chain((0..150).map(|_| object(rng, 2))));
        let verdicts = Vec::from_iter(
            events
                .iter()
                .map(|event| (before.accepts(event), after.accepts(event))),
        );
        for (difference, verdict) in [
            (&found.widened, (Some(false), Some(true))),
            (&found.narrowed, (Some(true), Some(false))),
        ] {
            let witness = verdicts
                .iter()
                .position(|it| *it == verdict)
                .map(|index| &events[index]);
            assert!(
                witness.is_none() || !difference.lines.is_empty(),
                "seed {seed}, {:?}: {} is {verdict:?} under\n{}\n{}",
                settings.mode,
                json!(witness),
                old.json,
                new.json
            );
            proofs += u64::from(difference.lines.is_empty());
            refutations += u64::from(witness.is_some());
        }
    }
    assert!(
        proofs > rounds && refutations > rounds / 5,
        "{proofs} proofs, {refutations} refutations"
    );
}
