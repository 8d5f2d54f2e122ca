//! The formats and patterns that follow Nakadi's rules.

use super::*;

#[test]
fn date_times_follow_nakadis_rules() {
    let user = accepted(&of_a(json!({"format": "date-time"})), plain());
    let passes = |text| violations(&user, &json!({"a": text})).is_empty();
    for oddity in [
        "2024-04-11T12:06:00.Z",
        "-0001-01-01T00:00:00Z",
        "+12020-02-29T00:00:00Z",
    ] {
        assert!(passes(oddity), "{oddity}");
    }
    let validators =
        DRAFTS.map(|dialect| accepted(&in_draft(dialect, json!({})), envelope(Business, Forward)));
    for (text, is_valid) in [
        ("2024-02-29t23:59:59.123456789z", true),
        ("0000-01-01T00:00:00-18:00", true),
        ("2024-04-11T12:06:31+05:30", true),
        ("2024-04-11T12:06Z", false),
        ("2024-04-11T12:06:31", false),
        ("2024-04-11 12:06:31Z", false),
        ("2024-04-11T12:06:31+0100", false),
        ("2024-04-11T12:06:31+01", false),
        ("2024-04-11T12:06:31+01:00:00", false),
        ("2024-04-11T12:06:31+18:01", false),
        ("2016-12-31T23:59:60Z", false),
        ("2024-04-11T24:00:00Z", false),
        ("2100-02-29T00:00:00Z", false),
        ("2024-04-11T12:06:31.1234567890Z", false),
        ("2024-04-11T12:06:31,1Z", false),
        ("12020-01-01T00:00:00Z", false),
        ("2024-04-1\u{967}T12:06:31Z", false),
        ("", false),
    ] {
        assert_eq!(passes(text), is_valid, "{text}");
        let mut event = wrapped(Business, json!({}));
        event["metadata"]["occurred_at"] = text.into();
        for validator in &validators {
            assert_eq!(
                violations(validator, &event).is_empty(),
                is_valid,
                "occurred_at {text}"
            );
        }
    }
}

#[test]
fn currencies_are_checked_in_every_draft() {
    for dialect in DRAFTS {
        for format in ["iso-4217", "ISO-4217"] {
            let validator = accepted(&in_draft(dialect, of_a(json!({"format": format}))), plain());
            for (code, is_valid) in [
                ("EUR", true),
                ("DEM", true),
                ("BMD", true),
                ("eur", false),
                ("ABC", false),
                ("", false),
            ] {
                assert_eq!(
                    violations(&validator, &json!({"a": code})).is_empty(),
                    is_valid,
                    "{code}"
                );
            }
        }
    }
}

#[test]
fn patterns_are_read_as_nakadi_reads_them() {
    for (pattern, matching, other) in [
        (r"b\d", "ab1c", "b\u{967}"),
        (r"(?i)^ab$", "aB", "ab\n"),
        (r"\Aa\z", "a", "ab"),
        (r"^(?P<n>a){2,}$", "aa", "a"),
        (r"^[[:alpha:]-_]+$", "a-_", ":"),
        (r"^[\p{L} ]{1,100}$", "é a", "1"),
        (r"^\pL\x{41}$", "éA", "é"),
        (r"^[\w-.]+\/\@\_$", "a-./@_", "+/@_"),
        (r"^\Qa.-\E+$", "a.--", "ab-"),
        (r"^{a{,2}}$", "{a{,2}}", "{aa}"),
        (r"^[]a]\<$", "]<", "b<"),
    ] {
        let value = of_a(json!({"pattern": pattern}));
        let key = json!({"patternProperties": {pattern: {}}, "additionalProperties": false});
        for dialect in DRAFTS.into_iter().filter(|dialect| !dialect.is_modern()) {
            let [value, key] =
                [&value, &key].map(|schema| accepted(&in_draft(dialect, schema.clone()), plain()));
            for (text, is_valid) in [(matching, true), (other, false)] {
                assert_eq!(
                    violations(&value, &json!({"a": text})).is_empty(),
                    is_valid,
                    "{pattern} on {text}"
                );
                assert_eq!(
                    violations(&key, &json!({text: 1})).is_empty(),
                    is_valid,
                    "{pattern} on the key {text}"
                );
            }
        }
    }
}

#[test]
fn a_strings_length_is_in_characters_however_they_are_spelled() {
    let validator = accepted(&of_a(json!({"minLength": 2, "maxLength": 30})), plain());
    for character in ["a", "ü", "😀", r"\n", r"\u00fc", r"\ud83d\ude00"] {
        for count in 0..40 {
            let text = format!(r#"{{"a":"{}"}}"#, character.repeat(count));
            let event = jsonschema::json::JsonText::parse(text.as_bytes()).unwrap();
            let is_valid = validator.check(event.root()).is_ok();
            assert_eq!(is_valid, (2..=30).contains(&count), "{text}");
        }
    }
}
