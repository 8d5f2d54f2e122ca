//! Seeded random batches, judged by a plain `serde_json` parse.

use fastrand::Rng;

use super::*;

/// The members that `metadata` must have.
const REQUIRED: &str =
    r#""eid":"5d1c3a80-7b52-4f0e-8c69-2e4b9a7d1f03","occurred_at":"2025-02-03T05:05:00+01:00""#;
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
    metadata.push(REQUIRED.to_owned());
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

fn text(record: &NewRecord) -> &str {
    str::from_utf8(record.value.as_ref().unwrap()).unwrap()
}

#[test]
fn splicing_equals_parsing_and_enriching() {
    let mut rng = Rng::with_seed(11);
    for _ in 0..500 {
        let events: Vec<String> = (0..rng.usize(..4)).map(|_| event(&mut rng)).collect();
        let sent: Vec<String> = events.iter().map(|event| spaced(&mut rng, event)).collect();
        let body = format!("[{}]", sent.join(", "));
        let compact: Vec<String> = events.iter().map(|event| event.replace('\t', "")).collect();
        let plain = PLAIN.publish(&PLAIN.definition, None, body.as_bytes());
        let records = plain.unwrap().records;
        assert_eq!(Vec::from_iter(records.iter().map(text)), compact);

        let business = BUSINESS.publish(&BUSINESS.definition, None, body.as_bytes());
        let records = business.unwrap().records;
        assert_eq!(records.len(), sent.len());
        for (record, sent) in records.iter().zip(&sent) {
            let stored = text(record);
            let expected = enriched(serde_json::from_str(sent).unwrap(), record.partition, false);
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
    let mut one_partition = BUSINESS.definition.clone();
    one_partition.partition_count = 1;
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
        if let Ok(prepared) = BUSINESS.publish(&one_partition, None, &body) {
            let expected = reference
                .iter()
                .flatten()
                .map(|event| enriched(event.clone(), 0, false));
            assert_eq!(
                parsed(prepared.records),
                expected.collect::<Vec<_>>(),
                "{shown}"
            );
        }
        match PLAIN.publish(&PLAIN.definition, None, &body) {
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
