//! The draft that a new schema is read in, and how it is then closed.

use SchemaDialect::{Draft4, Draft6, Draft7, Draft2019, Draft2020, Nakadi};

use super::*;

#[test]
fn a_first_version_is_read_in_the_draft_that_it_names_or_needs() {
    let named = |uri: &str| json!({"$schema": uri});
    for (schema, dialect, is_warned) in [
        (json!({}), Draft4, false),
        (
            json!({"properties": {"const": {"default": {"const": 1}}, "$defs": {}}}),
            Draft4,
            false,
        ),
        (
            of_a(json!({"minimum": 0, "exclusiveMinimum": true})),
            Draft4,
            false,
        ),
        (of_a(json!({"exclusiveMinimum": 0})), Draft2020, true),
        (
            json!({"oneOf": [of_a(json!({"const": 1}))]}),
            Draft2020,
            true,
        ),
        (
            json!({"definitions": {"a": {"prefixItems": [{}]}}}),
            Draft2020,
            true,
        ),
        (json!({"$defs": {}}), Draft2020, true),
        (json!({"$id": "a"}), Draft2020, true),
        (
            of_a(json!({"items": [{"const": 1}], "additionalItems": false})),
            Draft2019,
            true,
        ),
        (
            of_a(json!({"const": "a", "pattern": r"\Qa\E"})),
            Draft7,
            true,
        ),
        (
            of_a(json!({"const": 1, "minimum": 0, "exclusiveMinimum": true})),
            Draft4,
            true,
        ),
        (
            named("https://json-schema.org/draft-07/schema#"),
            Draft7,
            false,
        ),
        (
            named("http://json-schema.org/draft-06/schema"),
            Draft6,
            false,
        ),
        (
            named("http://json-schema.org/draft/2020-12/schema#"),
            Draft2020,
            false,
        ),
        (
            named("https://spec.openapis.org/oas/3.1/dialect/base"),
            Draft2020,
            true,
        ),
    ] {
        let parsed = sent(&schema);
        let warnings = parsed.accept(plain()).unwrap();
        assert_eq!(
            (parsed.dialect, !warnings.is_empty()),
            (dialect, is_warned),
            "{schema}: {warnings:?}"
        );
    }
}

#[test]
fn an_update_that_names_no_draft_keeps_its_meaning() {
    let later = of_a(json!({"const": 1}));
    let seventh = in_draft(Dialect::Draft7, json!({}));
    for (latest, stored, next, asked, expected) in [
        (json!({}), Nakadi, &later, None, Nakadi),
        (seventh.clone(), Nakadi, &seventh, None, Nakadi),
        (seventh.clone(), Nakadi, &seventh, Some(Draft7), Draft7),
        (json!({}), Nakadi, &seventh, None, Draft7),
        (later.clone(), Draft2020, &json!({}), None, Draft2020),
        (later.clone(), Draft4, &later, None, Draft4),
        (json!({}), Draft4, &later, Some(Draft4), Draft2020),
        (json!({}), Draft4, &seventh, Some(Draft4), Draft7),
        (json!({}), Draft4, &later, Some(Nakadi), Nakadi),
    ] {
        let latest = Schema::parse(&latest.to_string(), stored).unwrap();
        let parsed = Schema::parse_new(&next.to_string(), asked, Some(&latest)).unwrap();
        assert_eq!(parsed.dialect, expected, "{stored} {next} {asked:?}");
    }
}

#[test]
fn closing_leaves_maps_and_free_values_open_and_adds_up_parts() {
    let with = |name: &str| json!({"properties": {name: {"type": "integer"}}});
    let inner = |name| json!({"properties": {"in": with(name)}});
    let table = json!([
        [{}, [{"x": {"y": 1}}, [1]], []],
        [{"anyOf": [{"title": "any"}, {"type": "null"}]}, [{"x": 1}], []],
        [{"type": "object"}, [{}], [{"x": 1}]],
        [{"type": "object", "additionalProperties": true}, [{"x": {"y": 1}}], []],
        [{"additionalProperties": with("b")}, [{"x": {"b": 1}}], [{"x": {"b": "1"}}, {"x": {"c": 1}}]],
        [{"allOf": [with("b"), with("c")]}, [{"b": 1, "c": 1}], [{"b": "1"}, {"d": 1}]],
        [{"allOf": [{"$ref": "#/definitions/b"}, with("c")]}, [{"b": 1, "c": 1}], [{"d": 1}]],
        [{"$ref": "#/definitions/b"}, [{"b": 1}], [{"c": 1}]],
        [{"allOf": [inner("b"), inner("c")]}, [{"in": {"b": 1, "c": 1}}], [{"in": {"d": 1}}]],
        [
            {"properties": {"k": {}}, "oneOf": [{"required": ["b"], "allOf": [with("b")]}, {"required": ["c"], "allOf": [with("c")]}]},
            [{"k": 1, "b": 1}],
            [{"k": 1}, {"b": 1, "c": "1"}, {"b": 1, "d": 1}]
        ],
        [{"properties": {"b": {}, "c": {}}, "not": {"required": ["b"]}}, [{"c": 1}], [{"b": 1, "c": 1}]],
    ]);
    for row in table.as_array().unwrap() {
        for dialect in DRAFTS {
            let mut schema = in_draft(dialect, of_a(row[0].clone()));
            schema["definitions"]["b"] = with("b");
            for category in [Undefined, Business, Data] {
                let settings = envelope(category, Compatible);
                sent(&schema).accept(settings).unwrap();
                let validator = sent(&schema).compile(settings).unwrap();
                for (values, is_valid) in [(&row[1], true), (&row[2], false)] {
                    for value in values.as_array().unwrap() {
                        let found = violations(&validator, &wrapped(category, json!({"a": value})));
                        assert_eq!(
                            found.is_empty(),
                            is_valid,
                            "{value} against {schema}: {found:?}"
                        );
                    }
                }
            }
        }
    }
}

#[test]
fn a_plain_schema_is_checked_as_it_always_was() {
    let schema = json!({"properties": {"a": {"$ref": "#/definitions/a"}, "n": {"type": "integer"}}, "definitions": {"a": {"items": {"properties": {"b": {"type": "string"}}}}}});
    for mode in [Forward, Compatible] {
        assert!(sent(&schema).is_read_alike_by_nakadi(envelope(Business, mode)));
    }
    for (other, mode) in [
        (of_a(json!({})), Compatible),
        (of_a(json!({"const": 1})), Forward),
        (of_a(json!({"pattern": "(?!a)"})), Forward),
        (
            json!({"$schema": "https://json-schema.org/draft-07/schema#"}),
            Forward,
        ),
    ] {
        assert!(
            !sent(&other).is_read_alike_by_nakadi(envelope(Business, mode)),
            "{other}"
        );
    }
}
