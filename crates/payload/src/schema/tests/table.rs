//! The table agrees with `jsonschema` wherever it answers, and answers for the usual keywords.

use fastrand::Rng;

use super::{
    soundness::{object, pick, schema},
    *,
};

#[test]
fn random_schemas_and_events_get_one_verdict() {
    let rounds = std::env::var("RIONI_TEST_ROUNDS").map_or(500, |text| text.parse().unwrap());
    let mut counts = [0; 2];
    for seed in 0..rounds {
        let rng = &mut Rng::with_seed(seed);
        let json = if rng.bool() {
            of_a(schema(rng, 2))
        } else {
            schema(rng, 3)
        };
        let settings = envelope(Undefined, pick(rng, &[Forward, Compatible]));
        let Ok(validator) = sent(&in_draft(pick(rng, &DRAFTS), json.clone())).compile(settings)
        else {
            continue;
        };
        for event in (0..40).map(|_| object(rng, 2)) {
            if let Some(quick) = table_verdict(&validator, &event.to_string()) {
                let plain = validator.accepts(&event);
                assert_eq!(Some(quick), plain, "seed {seed}: {event} under {json}");
                counts[usize::from(quick)] += 1;
            }
        }
    }
    assert!(counts.iter().all(|count| *count > 2 * rounds), "{counts:?}");
}

#[test]
fn it_answers_where_it_is_sure_and_only_there() {
    for (rule, value, expected) in [
        (json!({"type": "integer"}), "7", Some(true)),
        (json!({"type": "integer"}), "7.5", Some(false)),
        (json!({"type": "integer"}), "7.0", None),
        (json!({"type": "integer"}), "-0", None),
        (
            json!({"maximum": 9007199254740992_u64}),
            "9007199254740993",
            None,
        ),
        (json!({"maximum": i64::MAX}), "9007199254740993", Some(true)),
        (
            json!({"enum": [9007199254740992_u64]}),
            "9007199254740993",
            None,
        ),
        (json!({"enum": ["é"]}), r#""\u00e9""#, Some(true)),
        (json!({"enum": [[1]]}), "[1]", None),
        (json!({"maxLength": 1}), r#""\ud83d\ude00""#, Some(true)),
        (json!({"minLength": 2}), r#""😀""#, Some(false)),
        (json!({"pattern": "^.{2}$"}), r#""éé""#, Some(true)),
        (json!({"pattern": "^(?=a)"}), r#""a""#, None),
        (json!({"format": "email"}), r#""nobody""#, Some(false)),
        (json!({"required": ["b"]}), r#"{"\u0062": 1}"#, Some(true)),
        (json!({"uniqueItems": true}), "[1, 1.0]", Some(false)),
        (json!({"unevaluatedProperties": false}), "{}", None),
    ] {
        let validator = sent(&modern(of_a(rule.clone()))).compile(plain()).unwrap();
        let found = table_verdict(&validator, &format!(r#"{{"a": {value}}}"#));
        assert_eq!(found, expected, "{value} under {rule}");
    }
}

#[test]
fn names_that_share_a_hash_are_told_apart() {
    let name = |middle: usize| format!("the same start {middle:03} and the same end");
    let rules = (0..300).map(|n| (name(n), json!({"const": n})));
    let schema = modern(json!({"properties": Value::from_iter(rules), "required": [name(7)]}));
    let validator = sent(&schema).compile(plain()).unwrap();
    for (middle, value, expected) in [(7, 7, true), (7, 8, false), (8, 8, false)] {
        let event = json!({name(middle): value}).to_string();
        assert_eq!(table_verdict(&validator, &event), Some(expected), "{event}");
    }
}

#[test]
fn the_benchmarks_event_needs_only_the_table() {
    let schema = parse_text(include_str!("../../../../../bench/order-schema.json")).unwrap();
    let validator = schema.compile(envelope(Business, Forward)).unwrap();
    let event = include_str!("../../../../../bench/order-event.json");
    assert_eq!(table_verdict(&validator, event), Some(true));
}

#[test]
fn short_addresses_of_every_shape_get_one_verdict() {
    let validator = sent(&modern(of_a(json!({"format": "email"}))))
        .compile(plain())
        .unwrap();
    let mut rng = Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..5000 {
        let mut part = || {
            String::from_iter(
                (0..rng.u8(1..7)).filter_map(|_| rng.choice(b"aaaxn01.-_+@".map(char::from))),
            )
        };
        let event = json!({"a": format!("{}@{}", part(), part())});
        let quick = table_verdict(&validator, &event.to_string());
        assert_eq!(quick, validator.accepts(&event), "{event}");
        accepted += usize::from(quick == Some(true));
    }
    assert!(accepted > 500, "{accepted}");
}
