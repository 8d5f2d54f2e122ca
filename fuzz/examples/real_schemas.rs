//! Compares the validator's table with `jsonschema` on other people's schemas and events, and on seeded
//! changes to those events. Each directory in DIR has a `schema.json` and an `events.jsonl`.
//!
//! Usage: `cargo run --release --example real_schemas -- DIR [CHANGES_FOR_EACH_EVENT]`

use std::{collections::BTreeMap, env, error::Error, fs, panic};

use fastrand::Rng;
use rioni_fuzz::table::{compare, compile};
use rioni_model::event_type::CompatibilityMode::{Compatible, Forward};
use serde_json::{Value, json};

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = env::args().skip(1);
    let directory = arguments.next().ok_or("name a directory of schemas")?;
    let changes = arguments.next().map_or(Ok(200), |count| count.parse())?;
    let mut counts = BTreeMap::<&str, u64>::new();
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        let schema = fs::read_to_string(path.join("schema.json"))?;
        let events = fs::read_to_string(path.join("events.jsonl"))?;
        let outcomes = panic::catch_unwind(|| outcomes(&schema, &events, changes));
        let outcomes = outcomes.unwrap_or_else(|_| {
            eprintln!("The finding above is in {}", path.display());
            vec![FINDING]
        });
        for outcome in outcomes {
            *counts.entry(outcome).or_default() += 1;
        }
    }
    for (outcome, count) in &counts {
        println!("{count:>10} {outcome}");
    }
    match (counts.contains_key(FINDING), counts.contains_key(COMPARED)) {
        (false, true) => Ok(()),
        (false, false) => Err("no schema could be compared".into()),
        (true, _) => Err("the table and jsonschema disagree".into()),
    }
}

const FINDING: &str = "schemas with a finding";
const COMPARED: &str = "schemas compared";

fn outcomes(schema: &str, events: &str, changes: usize) -> Vec<&'static str> {
    let Some(open) = compile(schema, Forward) else {
        return vec!["schemas that would not be registered"];
    };
    let closed = compile(schema, Compatible);
    let mut parts = vec![
        json!(null),
        json!(true),
        json!(-1),
        json!(0.5),
        json!("é\n"),
        json!([]),
        json!({}),
    ];
    let mut outcomes = vec![COMPARED];
    let mut rng = Rng::with_seed(1);
    // A schema's own values are those nearest to its bounds and enums.
    gather(
        &serde_json::from_str(schema).unwrap_or_default(),
        &mut parts,
    );
    for event in events.lines() {
        outcomes.push(match compare(&open, event) {
            None => "real events that the scanner refuses",
            Some(None) => "real events that the table leaves to jsonschema",
            Some(Some(_)) => "real events that both judge alike",
        });
        let Ok(value) = serde_json::from_str::<Value>(event) else {
            continue;
        };
        gather(&value, &mut parts);
        for round in 0..changes {
            let mut changed = value.clone();
            (0..rng.u8(1..3)).for_each(|_| change(&mut changed, &parts, &mut rng));
            let validator = closed.as_ref().filter(|_| round % 4 == 0).unwrap_or(&open);
            outcomes.push(match compare(validator, &changed.to_string()).flatten() {
                None => "changed events without a verdict from the table",
                Some(true) => "changed events that both accept",
                Some(false) => "changed events that both refuse",
            });
        }
    }
    outcomes
}

/// Every name and scalar.
fn gather(value: &Value, parts: &mut Vec<Value>) {
    match value {
        Value::Object(members) => {
            parts.extend(members.keys().map(|name| json!(name)));
            members.values().for_each(|member| gather(member, parts));
        }
        Value::Array(items) => items.iter().for_each(|item| gather(item, parts)),
        scalar => parts.push(scalar.clone()),
    }
}

fn change(value: &mut Value, parts: &[Value], rng: &mut Rng) {
    let part = parts[rng.usize(..parts.len())].clone();
    let other = parts[rng.usize(..parts.len())].clone();
    match (value, rng.u8(..12)) {
        (Value::Object(members), 0) => {
            _ = members.insert(part.as_str().unwrap_or("x").into(), other)
        }
        (Value::Object(members), choice @ 1..11) if !members.is_empty() => {
            let name = members
                .keys()
                .nth(rng.usize(..members.len()))
                .unwrap()
                .clone();
            match choice {
                1 => _ = members.shift_remove(&name),
                _ => change(&mut members[&name], parts, rng),
            }
        }
        (Value::Array(items), 0) => items.push(part),
        (Value::Array(items), choice @ 1..11) if !items.is_empty() => {
            let index = rng.usize(..items.len());
            match choice {
                1 => _ = items.remove(index),
                2 => items.push(items[index].clone()),
                _ => change(&mut items[index], parts, rng),
            }
        }
        (Value::String(text), 0..3) => _ = text.pop(),
        (Value::String(text), 3..7) => {
            let at = text.floor_char_boundary(rng.usize(..=text.len()));
            text.insert(
                at,
                rng.choice(['a', '0', '-', '.', ' ', '\n', 'é', '😀'])
                    .unwrap(),
            );
        }
        (value @ Value::Number(_), 0..6) => {
            let step = rng.choice([-1.0, 0.0, 0.5, 1.0]).unwrap();
            *value = json!(value.as_f64().unwrap() + step);
        }
        (value, _) => *value = part,
    }
}
