//! Nakadi's verdict on each kind of change, in each of its modes. What it accepts stays accepted.

use rioni_model::schema_version::ChangeLevel::{self, Major, Minor, Patch};

use super::*;
use crate::schema::evolution::NakadiVerdict;

/// The level in `none`, `forward`, `compatible`, and from `forward` to `compatible`. `None` is a refusal.
type Verdicts = [Option<ChangeLevel>; 4];
const PATCH: Verdicts = [Some(Patch); 4];
const BREAKING: Verdicts = [Some(Major), None, None, None];
const MODES: [(CompatibilityMode, CompatibilityMode); 4] = [
    (CompatibilityMode::None, Compatible),
    (Forward, Forward),
    (Compatible, Forward),
    (Forward, Compatible),
];

#[track_caller]
fn check(old: &Value, new: &Value, strict: bool, expected: Verdicts, is_warned: bool) {
    for ((stored_mode, new_mode), expected) in MODES.into_iter().zip(expected) {
        let case = format!("{old} to {new}, {stored_mode} to {new_mode}");
        let (old, new) = (parse(old), parse(new));
        let terms = Terms {
            rule: stored_mode.into(),
            next_rule: new_mode.into(),
            is_strict: strict,
            settings: plain(),
        };
        let verdict = NakadiVerdict::of(old.graph().unwrap(), new.graph().unwrap(), terms);
        let Evolution { level, warnings } = verdict.evolution;
        assert_eq!(verdict.is_accepted.then_some(level), expected, "{case}");
        let is_doubtful = warnings.iter().any(|it| it.contains("can break"));
        assert!(
            !verdict.is_accepted || is_doubtful == is_warned,
            "{case}: {warnings:?}"
        );

        let is_judged_anew = is_warned && stored_mode == Compatible && new.draft().is_modern();
        let judged = evolve(&old, &new, stored_mode, new_mode, strict);
        assert!(
            judged.is_ok() || !verdict.is_accepted || is_judged_anew,
            "{case}: {judged:?}"
        );
    }
}

/// Each row is a pair of schemas for the property `a`, in draft 4 and in 2020-12.
fn changes(rows: Value, only_modern: bool) -> Vec<(Value, Value)> {
    let mut pairs = Vec::new();
    for row in rows.as_array().unwrap() {
        let (old, new) = (of_a(row[0].clone()), of_a(row[1].clone()));
        if !only_modern {
            pairs.push((old.clone(), new.clone()));
        }
        if !row.to_string().contains("\"items\":[") && !row.to_string().contains("additionalItems")
        {
            pairs.push((modern(old), modern(new)));
        }
    }
    pairs
}

#[track_caller]
fn check_all(rows: Value, expected: Verdicts) {
    for (old, new) in changes(rows, false) {
        check(&old, &new, false, expected, false);
        check(&old, &new, true, expected, false);
    }
}

#[track_caller]
fn check_undetected(old: &Value, new: &Value) {
    for (old, new) in [(old, new), (new, old)] {
        check(old, new, false, PATCH, true);
        check(old, new, true, BREAKING, false);
    }
}

#[test]
fn harmless_changes_are_patches() {
    let rows = json!([
        [{"title": "a"}, {"title": "b", "description": "c"}],
        [{"default": 1}, {"default": 2, "x-note": 1}],
        [{"enum": [1, {"a": 1, "b": 2}]}, {"enum": [{"b": 2, "a": 1}, 1]}],
        [{"required": ["a", "b"]}, {"required": ["b", "a"]}],
        [{"definitions": {"b": {"type": "string"}}}, {"definitions": {"b": {"type": "null"}}}],
        [{"type": "array"}, {"type": "array", "uniqueItems": false}],
        [{"type": "object"}, {"type": "object", "additionalProperties": true}],
    ]);
    check_all(rows, PATCH);
}

#[test]
fn additions_are_minor_where_the_mode_allows_them() {
    let rows = json!([
        [{"type": "object"}, {"type": "object", "properties": {"b": {}}}],
        [{}, {"properties": {"b": {}}}],
        [{"items": {"properties": {}}}, {"items": {"properties": {"b": {}}}}],
        [{"items": [{"properties": {}}]}, {"items": [{"properties": {"b": {}}}]}],
        [{"oneOf": [{"properties": {}}]}, {"oneOf": [{"properties": {"b": {}}}]}],
        [{"additionalProperties": {}}, {"additionalProperties": {"properties": {"b": {}}}}],
        [{"dependencies": {"c": {}}}, {"dependencies": {"c": {"properties": {"b": {}}}}}],
    ]);
    check_all(rows, [Some(Minor); 4]);
    let rows = json!([[{"required": ["a"]}, {"required": ["a", "b"]}]]);
    check_all(rows, [Some(Minor), Some(Minor), None, Some(Minor)]);
    let rows = json!([
        [{}, {"type": "string"}],
        [{}, {"enum": [1]}],
        [{"type": "object"}, {"type": "object", "additionalProperties": {"type": "string"}}],
        [{"additionalProperties": true}, {"additionalProperties": {"type": "string"}}],
    ]);
    check_all(rows, [Some(Minor), Some(Minor), None, None]);
}

#[test]
fn closing_and_opening_pass_only_on_the_way_to_compatible() {
    let rows = json!([
        [{"type": "object"}, {"type": "object", "additionalProperties": false}],
        [{"additionalProperties": false}, {"additionalProperties": true}],
        [{"additionalProperties": {}}, {"additionalProperties": false}],
        [{"items": [{}]}, {"items": [{}], "additionalItems": false}],
        [{"items": [{}], "additionalItems": false}, {"items": [{}]}],
    ]);
    check_all(rows, [Some(Major), None, None, Some(Major)]);
}

#[test]
fn breaking_changes_are_major() {
    let rows = json!([
        [{"properties": {"b": {}}}, {"properties": {}}],
        [{"properties": {"b": {}}}, {"properties": {"c": {}, "d": {}}}],
        [{"required": ["a", "b"]}, {"required": ["a", "c"]}],
        [{"type": "string"}, {"type": "number"}],
        [{"type": "string"}, {"type": "string", "enum": ["x"]}],
        [{"type": "string"}, {"type": ["string", "null"]}],
        [{"type": ["null", "string"]}, {"type": ["string", "null"]}],
        [{"type": "object"}, {"$ref": "#"}],
        [{"type": "object"}, {}],
        [{"enum": [1]}, {"enum": [1, 2]}],
        [{"minimum": 1}, {"minimum": 1.0}],
        [{"type": "array"}, {"type": "array", "uniqueItems": true}],
        [{"pattern": "a"}, {"pattern": "b"}],
        [{"type": "array"}, {"type": "array", "items": {}}],
        [{"type": "array", "items": {}}, {"type": "array"}],
        [{"items": [{}]}, {"items": [{}, {}]}],
        [{"items": [{}]}, {"items": [{}], "additionalItems": {}}],
        [{"items": [{}], "additionalItems": {}}, {"items": [{}]}],
        [{"additionalProperties": {}}, {"additionalProperties": true}],
        [{"anyOf": [{}]}, {"oneOf": [{}]}],
        [{"anyOf": [{}]}, {"anyOf": [{}, {}]}],
        [{"anyOf": [{}]}, {"type": "object", "anyOf": [{}]}],
        [{"anyOf": [{"type": "null"}, {"type": "string"}]}, {"anyOf": [{"type": "string"}, {"type": "null"}]}],
        [{"dependencies": {"a": ["b"]}}, {"dependencies": {"a": ["c"]}}],
        [{"dependencies": {"a": ["b"]}}, {"dependencies": {}}],
        [{"dependencies": {}}, {"dependencies": {"a": {}}}],
        [{"id": "a"}, {"id": "b"}],
    ]);
    check_all(rows, BREAKING);
    for (kind, keywords) in [
        ("number", &["minimum", "maximum", "multipleOf"][..]),
        ("string", &["minLength", "maxLength"]),
        ("array", &["minItems", "maxItems"]),
        ("object", &["minProperties", "maxProperties"]),
    ] {
        for &keyword in keywords {
            let (free, one, two) = (
                json!({"type": kind}),
                json!({"type": kind, keyword: 1}),
                json!({"type": kind, keyword: 2}),
            );
            check_all(json!([[free, one], [one, free], [one, two]]), BREAKING);
        }
    }
}

#[test]
fn newer_spellings_break_as_the_older_ones_do() {
    let rows = json!([
        [{"prefixItems": [{}]}, {"prefixItems": [{}, {}]}],
        [{"prefixItems": [{"type": "string"}]}, {"prefixItems": [{"type": "null"}]}],
        [{"dependentRequired": {"a": ["b"]}}, {"dependentRequired": {"a": ["c"]}}],
        [{"type": "object"}, {"type": "object", "dependentSchemas": {"a": {}}}],
        [{"$ref": "#"}, {"$ref": "#", "maxProperties": 1}],
        [{"properties": {"b": false}}, {"properties": {"b": true}}],
        [{"unevaluatedProperties": {}}, {"unevaluatedProperties": true}],
    ]);
    for (old, new) in changes(rows, true) {
        check(&old, &new, false, BREAKING, false);
    }
}

#[test]
fn what_nakadi_overlooks_is_a_warning_unless_strict() {
    let rows = json!([
        [{"type": "number"}, {"type": "integer"}],
        [{"type": "string"}, {"type": "string", "format": "email"}],
        [{"type": "string"}, {"type": "string", "pattern": "a"}],
        [{"const": true}, {"const": false}],
        [{"type": "object"}, {"type": "object", "patternProperties": {"a": {}}}],
        [{"patternProperties": {"a": {"type": "string"}}}, {"patternProperties": {"a": {"type": "null"}}}],
        [{"not": {"required": ["a"]}}, {"not": {"required": ["a", "b"]}}],
        [{"required": ["a"]}, {"type": "object", "required": ["a"]}],
    ]);
    let newer = json!([
        [{"exclusiveMinimum": 1}, {"exclusiveMinimum": 2}],
        [{"type": "array"}, {"type": "array", "contains": {"const": 1}}],
        [{"contains": {}}, {"contains": {}, "minContains": 2}],
        [{"propertyNames": {"maxLength": 1}}, {"propertyNames": {"maxLength": 2}}],
        [{"if": {"const": 1}, "then": false}, {"if": {"const": 2}, "then": false}],
    ]);
    for (old, new) in changes(rows, false).into_iter().chain(changes(newer, true)) {
        check_undetected(&old, &new);
    }
    check_undetected(
        &of_a(json!({"minimum": 1})),
        &of_a(json!({"minimum": 1, "exclusiveMinimum": true})),
    );
    check_undetected(
        &of_a(json!({"enum": ["ab"]})),
        &of_a(json!({"enum": ["ab"], "maxLength": 1})),
    );
    check_undetected(&json!({}), &modern(json!({})));
    check(
        &json!({"type": "object"}),
        &json!({"dependencies": {"a": ["b"]}}),
        false,
        PATCH,
        true,
    );
}

#[test]
fn a_refusal_lists_each_change_where_references_lead() {
    let tree = |name: &str, kind| {
        let next = json!({"$ref": format!("#/definitions/{name}")});
        json!({"properties": {"a": next}, "definitions": {name: {"properties": {"next": next, "n": {"type": kind}}}}})
    };
    check(
        &tree("node", "string"),
        &tree("renamed", "string"),
        true,
        PATCH,
        false,
    );
    let mut old = tree("node", "string");
    old["required"] = json!(["a"]);
    let error = evolve(
        &parse(&old),
        &parse(&tree("node", "null")),
        Forward,
        Forward,
        false,
    )
    .unwrap_err();
    assert_eq!(
        error.to_string(),
        "compatibility mode \"forward\" does not allow these changes of schema:\n\
         #: \"a\" is no longer required\n\
         #/a/n: the type changed from string to null\n\
         #/a/next/n: the type changed from string to null\n\
         The new schema accepts the counterexample, and the old one refuses it: {}"
    );
}
