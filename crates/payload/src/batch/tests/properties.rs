//! Seeded random batches, judged by a plain `serde_json` parse.

use fastrand::Rng;
use rioni_fuzz::batch::plain_parse;

use super::*;

const SCALARS: [&str; 10] = [
    "0",
    "-0",
    "1.50",
    "-2E-3",
    "9007199254740993",
    "12345678901234567890.5",
    "true",
    "false",
    "null",
    "1e22",
];
const STRING_PARTS: [&str; 12] = [
    "metadata",
    " ",
    "!#",
    ":",
    ",",
    "}]",
    "ü🦀",
    r#"\""#,
    r"\\",
    r"\n",
    r"\u00e9",
    r"\ud83e\udd80",
];

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

fn string_content(rng: &mut Rng) -> String {
    (0..rng.usize(..5))
        .map(|_| pick(rng, &STRING_PARTS))
        .collect()
}

/// Joins the parts in random order. A tab marks each place where white space may go.
fn container(rng: &mut Rng, open: char, mut parts: Vec<String>, close: char) -> String {
    rng.shuffle(&mut parts);
    format!("{open}\t{}\t{close}", parts.join("\t,\t"))
}

fn members(rng: &mut Rng, depth: usize) -> Vec<String> {
    (0..rng.usize(..4))
        .map(|n| format!("\"{n}{}\"\t:\t{}", string_content(rng), value(rng, depth)))
        .collect()
}

fn value(rng: &mut Rng, depth: usize) -> String {
    match rng.u8(..if depth == 0 { 2 } else { 4 }) {
        0 => pick(rng, &SCALARS).to_owned(),
        1 => format!("\"{}\"", string_content(rng)),
        2 => {
            let items = (0..rng.usize(..4)).map(|_| value(rng, depth - 1)).collect();
            container(rng, '[', items, ']')
        }
        _ => {
            let members = members(rng, depth - 1);
            container(rng, '{', members, '}')
        }
    }
}

fn event(rng: &mut Rng) -> String {
    let mut metadata = vec![
        format!("\"flow_id\"\t:\t\"{}\"", string_content(rng)),
        format!("\"partition\"\t:\t\"{}\"", string_content(rng)),
        r#""event_type":"shop.order""#.to_owned(),
    ];
    metadata.retain(|_| rng.bool());
    metadata.push(required());
    let mut members = members(rng, 3);
    members.push(format!(
        "\"metadata\"\t:\t{}",
        container(rng, '{', metadata, '}')
    ));
    container(rng, '{', members, '}')
}

fn spaced(rng: &mut Rng, marked: &str) -> String {
    let spaces: &[&str] = if rng.bool() {
        &[""]
    } else {
        &["", "", " ", "\r\n", "\n\t "]
    };
    marked
        .split('\t')
        .flat_map(|token| [token, pick(rng, spaces)])
        .collect()
}

fn enriched(mut event: Value, partition: u32) -> Value {
    let metadata = &mut event["metadata"];
    if metadata["flow_id"].as_str().is_none_or(str::is_empty) {
        metadata["flow_id"] = json!(FLOW_ID);
    }
    metadata["event_type"] = json!("shop.order");
    metadata["partition"] = json!(partition.to_string());
    metadata["published_by"] = json!("till-4");
    metadata["received_at"] = json!(RECEIVED_AT);
    metadata["version"] = json!("1.2.0");
    event
}

#[test]
fn splicing_equals_parsing_and_enriching() {
    let mut rng = Rng::with_seed(11);
    let plain = Target::plain();
    let business = Target::new(json!({"category": "business", "partition_count": 12}));
    for _ in 0..500 {
        let events: Vec<String> = (0..rng.usize(..4)).map(|_| event(&mut rng)).collect();
        let sent: Vec<String> = events.iter().map(|event| spaced(&mut rng, event)).collect();
        let body = format!("[{}]", sent.join(", "));
        let compact: Vec<String> = events.iter().map(|event| event.replace('\t', "")).collect();
        assert_eq!(plain.stored(&body), compact);

        let records = business.publish(&body).unwrap().records;
        assert_eq!(records.len(), sent.len());
        for (record, sent) in records.iter().zip(&sent) {
            let stored = text(&record.value).unwrap();
            let expected = enriched(serde_json::from_str(sent).unwrap(), record.partition);
            assert_eq!(
                serde_json::from_str::<Value>(stored).unwrap(),
                expected,
                "{sent}"
            );
            assert_eq!(check_syntax(stored.as_bytes(), LIMITS), Ok(()), "{stored}");
        }
    }
}

fn mutate(rng: &mut Rng, body: &mut Vec<u8>) {
    const SIGNIFICANT: &[u8] = b"{}[]\",:\\u0d9-+.eE \n";
    let at = rng.usize(..=body.len());
    let end = rng.usize(at..=body.len());
    match rng.u8(..5) {
        0 => body.insert(at, rng.u8(..)),
        1 => body.insert(at, SIGNIFICANT[rng.usize(..SIGNIFICANT.len())]),
        2 => drop(body.drain(at..end.min(at + 1))),
        3 => drop(body.drain(at..end)),
        _ => drop(body.splice(at..at, body[at..end].to_vec())),
    }
}

#[test]
fn damaged_bodies_are_accepted_only_if_they_are_json() {
    let mut rng = Rng::with_seed(12);
    let plain = Target::plain();
    let business = Target::new(json!({"category": "business"}));
    let (mut accepted, mut refused) = (0, 0);
    for _ in 0..5000 {
        let marked = event(&mut rng) + &event(&mut rng);
        let events = spaced(&mut rng, &marked);
        let mut body = match rng.u8(..10) {
            0 => (0..rng.usize(..20)).map(|_| rng.u8(..)).collect(),
            1..5 => events.into_bytes(),
            _ => format!("[{events}]").into_bytes(),
        };
        (0..rng.usize(1..3)).for_each(|_| mutate(&mut rng, &mut body));
        let shown = String::from_utf8_lossy(&body);
        let reference = plain_parse(&body);
        let parsed = |records: Vec<NewRecord>| -> Vec<Value> {
            let values = records.into_iter().map(|record| record.value.unwrap());
            values
                .map(|value| serde_json::from_slice(&value).unwrap())
                .collect()
        };
        if let Ok(prepared) = business.publish(&body) {
            let expected = reference
                .iter()
                .flatten()
                .map(|event| enriched(event.clone(), 0));
            assert_eq!(
                parsed(prepared.records),
                expected.collect::<Vec<_>>(),
                "{shown}"
            );
        }
        match plain.publish(&body) {
            Ok(prepared) => {
                accepted += 1;
                assert_eq!(Some(parsed(prepared.records)), reference, "{shown}");
            }
            Err(BatchError::Malformed(why)) => {
                refused += 1;
                let stricter = why.contains("duplicate key") || why.contains("64 bits");
                assert!(reference.is_none() || stricter, "{shown}: {why}");
                assert_eq!(check_syntax(&body, LIMITS), Err(BatchError::Malformed(why)));
            }
            Err(other) => assert!(reference.is_some(), "{shown}: {other:?}"),
        }
    }
    assert!(
        accepted > 500 && refused > 500,
        "{accepted} accepted, {refused} refused"
    );
}
