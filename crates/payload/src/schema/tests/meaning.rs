//! Changes that are judged by the events that they let in.

use CompatibilityRule::Backward;
use rioni_model::schema_version::ChangeLevel::{Minor, Patch};

use super::*;

fn pairs(rows: &Value) -> impl Iterator<Item = (Schema, Schema, &Value)> {
    let read = |of: &Value| {
        let mut schema = modern(of_a(of.clone()));
        schema["$defs"]["s"] = json!({"type": "string"});
        sent(&schema)
    };
    (rows.as_array().unwrap().iter()).map(move |row| (read(&row[0]), read(&row[1]), row))
}

fn tagged(tag: &str) -> Value {
    json!({"type": "object", "properties": {"kind": {"const": tag}, tag: {"type": "string"}}, "required": ["kind"]})
}

#[test]
fn rewrites_with_the_same_meaning_are_patches() {
    let rows = json!([
        [{"type": ["null", "string"]}, {"type": ["string", "null"]}],
        [{"type": ["null", "string"]}, {"anyOf": [{"type": "string"}, {"type": "null"}]}],
        [{"anyOf": [{"type": "null"}, tagged("b")]}, {"anyOf": [tagged("b"), {"type": "null"}]}],
        [{"oneOf": [tagged("b"), tagged("c")]}, {"oneOf": [tagged("c"), tagged("b")]}],
        [{"type": "string"}, {"$ref": "#/$defs/s"}],
        [{"$id": "/order/1.0.0"}, {"$id": "/order/1.1.0"}],
        [{"enum": ["x", "y"]}, {"oneOf": [{"const": "x"}, {"const": "y"}]}],
        [{"type": "boolean"}, {"enum": [true, false]}],
        [{"type": "integer", "exclusiveMinimum": 0}, {"type": "integer", "minimum": 1.0}],
        [{"allOf": [{"minLength": 1}, {"type": "string"}]}, {"type": "string", "minLength": 1}],
    ]);
    for (old, new, row) in pairs(&rows) {
        for &rule in CompatibilityRule::ALL {
            for (old, new) in [(&old, &new), (&new, &old)] {
                let evolution = evolve(old, new, rule, rule, false)
                    .unwrap_or_else(|error| panic!("{row} {rule}: {error}"));
                assert_eq!(
                    (evolution.level, evolution.warnings),
                    (Patch, vec![]),
                    "{row} {rule}"
                );
            }
        }
    }
}

#[test]
fn forward_takes_a_narrowing_and_backward_a_widening_and_a_refusal_has_its_proof() {
    let text = |mut limits: Value| {
        limits["type"] = "string".into();
        limits
    };
    // The wider, the narrower, and the words for going from the first to the second.
    let rows = json!([
        [{"type": ["string", "null"]}, {"type": "string"}, "#/a: the type changed from [string, null] to string"],
        [{"type": "number"}, {"type": "integer"}, "#/a: the type changed from number to integer"],
        [text(json!({})), text(json!({"maxLength": 3})), "#/a: maxLength 3 added"],
        [text(json!({"minLength": 1})), text(json!({"minLength": 2})), "minLength changed from 1 to 2"],
        [text(json!({})), text(json!({"format": "uuid"})), "format \"uuid\" added"],
        [text(json!({})), text(json!({"pattern": "^[A-Z]{3}$"})), "pattern"],
        [{"enum": ["x", "y"]}, {"enum": ["x"]}, "the value \"y\" is no longer allowed"],
        [{"type": "number", "maximum": 9}, {"type": "number", "exclusiveMaximum": 9}, "maximum changed from 9 to 9 (exclusive)"],
        [{"type": "integer", "multipleOf": 2}, {"type": "integer", "multipleOf": 4}, "multipleOf changed from 2 to 4"],
        [{"type": "array"}, {"type": "array", "uniqueItems": true}, "uniqueItems"],
        [{"type": "array", "items": {"type": "number"}}, {"type": "array", "items": {"type": "integer"}}, "#/a/0: the type"],
        [{"type": "object"}, {"type": "object", "required": ["b"]}, "\"b\" is now required"],
        [{"properties": {"b": {}}}, {"properties": {"b": {}}, "dependentRequired": {"b": ["c"]}}, "\"b\" now requires \"c\""],
        [{"additionalProperties": {"type": "number"}}, {"additionalProperties": {"type": "integer"}}, "#/a/*: the type"],
        [{"oneOf": [tagged("b"), tagged("c")]}, {"oneOf": [tagged("b")]}, "a branch of oneOf was removed"],
    ]);
    for (wide, narrow, row) in pairs(&rows) {
        for (rule, old, new) in [(Forward.into(), &wide, &narrow), (Backward, &narrow, &wide)] {
            let evolution = evolve(old, new, rule, rule, true)
                .unwrap_or_else(|error| panic!("{row} {rule}: {error}"));
            assert_eq!(evolution.level, Minor, "{row} {rule}");
            let warns = evolution
                .warnings
                .concat()
                .contains("old producers may now be refused");
            assert_eq!(warns, rule != Backward, "{row} {rule}: {evolution:?}");
        }
        for (rule, old, new) in [
            (Forward.into(), &narrow, &wide),
            (Backward, &wide, &narrow),
            (Compatible.into(), &wide, &narrow),
        ] {
            let refusal = evolve(old, new, rule, rule, true)
                .err()
                .unwrap_or_else(|| panic!("{row} {rule}"));
            let event = refusal
                .counterexample
                .as_ref()
                .unwrap_or_else(|| panic!("{row} {rule}: {refusal}"));
            let takes = |schema: &Schema| {
                violations(
                    &schema.compile(envelope(Undefined, rule.mode())).unwrap(),
                    event,
                )
                .is_empty()
            };
            assert!(takes(&wide) && !takes(&narrow), "{row} {rule}: {event}");
            assert!(
                rule != Backward || refusal.detail.contains(row[2].as_str().unwrap()),
                "{row}: {refusal}"
            );
        }
    }
}

#[test]
fn the_newer_drafts_overlook_nothing_in_the_compatible_mode() {
    let rows = json!([
        [{"type": "integer"}, {"type": "number"}],
        [{"const": 1}, {"const": 2}],
        [{"type": "string", "pattern": "^a"}, {"type": "string"}],
        [{}, {"properties": {"b": {"type": "string"}}}],
    ]);
    for (old, new, row) in pairs(&rows) {
        let refusal = evolve(&old, &new, Compatible, Compatible, false).unwrap_err();
        assert!(refusal.counterexample.is_some(), "{row}: {refusal}");
        assert!(evolve(&old, &new, Forward, Forward, false).is_ok(), "{row}");
    }
}

#[test]
fn an_added_property_passes_beside_other_changes() {
    for is_closed in [false, true] {
        let version = |id: &str, properties: Value| {
            sent(&json!({"$id": id, "properties": properties, "additionalProperties": !is_closed}))
        };
        let old = version("/1.0.0", json!({"a": {"type": "string"}}));
        let new = version(
            "/1.1.0",
            json!({"a": {"type": "string"}, "b": {"type": "string"}}),
        );
        for &rule in CompatibilityRule::ALL {
            let evolution = evolve(&old, &new, rule, rule, false).unwrap();
            let is_doubtful = !is_closed && !rule.is_forward() && rule.is_backward();
            assert_eq!(
                (evolution.level, !evolution.warnings.is_empty()),
                (Minor, is_doubtful),
                "{rule}: {evolution:?}"
            );
        }
        assert_eq!(
            evolve(&new, &old, Backward, Backward, false).is_ok(),
            !is_closed
        );
        assert_eq!(
            evolve(&new, &old, Forward, Forward, false).is_ok(),
            is_closed
        );
    }
}

#[test]
fn what_cannot_be_shown_is_refused_and_said_so() {
    let rows =
        json!([[{"type": "string", "pattern": "^a+$"}, {"type": "string", "pattern": "^aa*$"}]]);
    for (old, new, _) in pairs(&rows) {
        let refusal = evolve(&old, &new, Forward, Forward, false).unwrap_err();
        assert!(
            refusal.counterexample.is_none()
                && refusal.detail.ends_with("could not be shown safe.")
        );
    }
}
