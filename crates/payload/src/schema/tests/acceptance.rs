//! Which schemas are accepted, with which warnings, and which paths they declare.

use super::*;

#[test]
fn text_must_be_one_plain_json_object() {
    let too_deep = format!("{{\"default\":{}{}}}", "[".repeat(120), "]".repeat(120));
    for (text, cause) in [
        ("", "not valid JSON"),
        ("[]", "must be a JSON object"),
        ("true", "must be a JSON object"),
        ("{} {}", "trailing characters"),
        ("{/* note */}", "line 1 column 2"),
        (r#"{"a": {"b": 1, "\u0062": 2}}"#, r#"duplicate key "b""#),
        (
            r#"{"maximum": {"$serde_json::private::RawValue": "1"}}"#,
            "is reserved",
        ),
        (&too_deep, "deeper than 120"),
    ] {
        let error = parse_text(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn layout_and_member_order_do_not_make_another_schema() {
    let schema = parse_text(r#"{"title":"t","required":["a","b"]}"#).unwrap();
    let same = |text| schema.same_json(&parse_text(text).unwrap());
    assert!(same(
        "\u{feff}{ \"required\": [\"a\", \"b\"],\n \"title\": \"t\" }"
    ));
    assert!(!same(r#"{"title":"t","required":["b","a"]}"#));
}

#[test]
fn a_refusal_names_the_cause_and_its_place() {
    let table = [
        (json!({"type": "array"}), "#/type: the root's type"),
        (
            json!({"type": ["array", "null"]}),
            "#/type: the root's type",
        ),
        (json!({"$schema": 4}), "#/$schema"),
        (
            of_a(json!({"type": "text"})),
            r#"#/properties/a/type: "text" is not a type"#,
        ),
        (of_a(json!({"minLength": "1"})), "#/properties/a/minLength"),
        (of_a(json!({"minLength": [1]})), "#/properties/a/minLength"),
        (
            of_a(json!({"description": {}})),
            "#/properties/a/description",
        ),
        (of_a(json!({"required": true})), "#/properties/a/required"),
        (of_a(json!({"allOf": []})), "#/properties/a/allOf"),
        (
            of_a(json!("string")),
            "#/properties/a: a schema must be an object",
        ),
        (of_a(json!(true)), "#/properties/a: in draft 4"),
        (json!({"properties": []}), "properties must be an object"),
        (
            of_a(json!({"$ref": "#/definitions/b"})),
            r##"#/properties/a: $ref "#/definitions/b" points to nothing"##,
        ),
        (of_a(json!({"$ref": "other.json"})), "another document"),
        (
            of_a(json!({"$ref": "file:///schema.json"})),
            "another document",
        ),
        (
            json!({"$ref": "http://json-schema.org/draft-04/schema#"}),
            "another document",
        ),
        (
            json!({"definitions": {"unused": {"$ref": "other.json"}}}),
            "another document",
        ),
        (
            json!({"$ref": "#"}),
            "cycle never steps into the event: # -> #",
        ),
        (
            json!({"anyOf": [{"not": {"$ref": "#"}}]}),
            "# -> #/anyOf/0 -> #/anyOf/0/not -> #",
        ),
        (
            json!({"definitions": {"a": {"$ref": "#/definitions/b"}, "b": {"$ref": "#/definitions/a"}}}),
            "#/definitions/a -> #/definitions/b -> #/definitions/a",
        ),
        (
            modern(json!({"$dynamicAnchor": "n", "allOf": [{"$dynamicRef": "#n"}]})),
            "cycle",
        ),
        (
            of_a(json!({"pattern": "a(?=b"})),
            r#"#/properties/a: the pattern "a(?=b""#,
        ),
        (
            json!({"patternProperties": {"(a)\\1": {}}}),
            "back-references",
        ),
        (of_a(json!({"pattern": "[[:^alpha:]]"})), "the pattern"),
        (
            of_a(json!({"pattern": "((a{999}b){999}c){999}"})),
            "at most 10 MiB",
        ),
        (
            json!({"patternProperties": {"(": {}}}),
            r#"the pattern "(""#,
        ),
        (
            json!({"allOf": [{}], "oneOf": [{}]}),
            "at most one of allOf",
        ),
        (modern(of_a(json!({"items": [{}]}))), "#/properties/a/items"),
    ];
    for (schema, cause) in table {
        for category in [Undefined, Business, Data] {
            let error = refusal(&schema, envelope(category, Forward));
            assert!(error.contains(cause), "{schema}: {error}");
        }
    }
}

#[test]
fn what_nakadi_accepts_is_accepted() {
    for schema in [
        json!({}),
        json!({"$schema": "http://json-schema.org/draft-07/schema"}),
        json!({"id": "Order placed", "x-owner": {"id": 5}, "example": {"$ref": "nowhere"}}),
        json!({"required": [], "dependencies": {"a": []}}),
        json!({"required": ["a", "a"]}),
        json!({"definitions": {"unused": {"type": "text"}}}),
        json!({"components": {"b": {"type": "string"}}, "properties": {"a": {"$ref": "#/components/b"}}}),
        of_a(json!({"enum": ["x", "x"]})),
        of_a(json!({"exclusiveMinimum": true})),
        of_a(json!({"format": "made-up"})),
        modern(json!({"allOf": [{}], "oneOf": [true]})),
    ] {
        for category in [Undefined, Business, Data] {
            accepted(&schema, envelope(category, Forward));
        }
    }
}

#[test]
fn only_a_business_schema_may_not_declare_metadata() {
    let declaring = json!({"properties": {"metadata": {}}});
    for schema in [
        json!({"patternProperties": {"^meta": {}}}),
        json!({"anyOf": [{}, declaring]}),
        json!({"$ref": "#/definitions/a", "definitions": {"a": declaring}}),
        declaring.clone(),
    ] {
        assert!(refusal(&schema, envelope(Business, Forward)).contains("\"metadata\" is reserved"));
        accepted(&schema, envelope(Data, Forward));
        accepted(&schema, plain());
    }
    accepted(&of_a(declaring), envelope(Business, Forward));
}

#[test]
fn the_compatible_mode_allows_only_its_keywords() {
    let closed = envelope(Business, Compatible);
    for (schema, keyword) in [
        (of_a(json!({"requierd": []})), "requierd"),
        (of_a(json!({"nullable": true})), "nullable"),
        (json!({"definitions": {"a": {"const": 1}}}), "const"),
        (
            modern(of_a(json!({"additionalItems": false}))),
            "additionalItems",
        ),
    ] {
        assert!(
            refusal(&schema, closed).contains(&format!("keyword \"{keyword}\"")),
            "{schema}"
        );
        accepted(&schema, envelope(Business, Forward));
    }
    accepted(
        &json!({"required": [], "dependencies": {"a": ["b"]}, "patternProperties": {"^x": {}}}),
        closed,
    );
    let notes = json!({"example": 1, "examples": [1], "$comment": "", "x-extensible-enum": [], "discriminator": {}, "readOnly": true});
    accepted(&of_a(notes), closed);
    accepted(
        &json!({"type": ["object", "null"], "not": {"required": ["a"]}}),
        closed,
    );
    accepted(
        &modern(of_a(
            json!({"if": {}, "propertyNames": {}, "unevaluatedItems": false}),
        )),
        closed,
    );
    let newer = json!({"$defs": {"b": {"const": 1}}, "prefixItems": [{}], "dependentRequired": {"a": ["b"]}});
    accepted(&modern(of_a(newer)), closed);
}

#[test]
fn surprises_are_warned_of() {
    for (schema, mode, expected) in [
        (
            json!({"additionalProperties": true}),
            Compatible,
            Some("#: compatibility mode \"compatible\" overrides"),
        ),
        (json!({"additionalProperties": false}), Compatible, None),
        (json!({"additionalProperties": true}), Forward, None),
        (
            json!({"allOf": [of_a(json!({})), {}]}),
            Compatible,
            Some("closes each branch"),
        ),
        (
            of_a(json!({"const": 1})),
            Forward,
            Some("#/properties/a: const has no effect"),
        ),
        (
            of_a(json!({"$ref": "#", "minProperties": 1})),
            Forward,
            Some("no effect beside $ref"),
        ),
        (
            modern(of_a(json!({"$ref": "#", "minProperties": 1}))),
            Forward,
            None,
        ),
    ] {
        let warnings = parse(&schema).accept(envelope(Undefined, mode)).unwrap();
        assert_eq!(
            warnings.len(),
            expected.iter().count(),
            "{schema}: {warnings:?}"
        );
        assert!(
            expected.is_none_or(|text| warnings[0].contains(text)),
            "{schema}: {warnings:?}"
        );
    }
}

#[test]
fn a_stored_schema_compiles_without_the_rules_of_acceptance() {
    let schema = json!({"allOf": [{"required": ["a"]}], "oneOf": [{"required": ["b"]}]});
    let validator = parse(&schema).compile(plain()).unwrap();
    assert_eq!(violations(&validator, &json!({"b": 1})).len(), 1);
}

#[test]
fn paths_are_declared_from_the_effective_root() {
    let schema = parse(&json!({
        "properties": {"a": {"$ref": "#/definitions/a"}, "list": {"items": of_a(json!({}))}, "again": {"$ref": "#"}},
        "patternProperties": {"^x_\\d$": of_a(json!({}))},
        "oneOf": [{"properties": {"branch": {}}}, {"not": {"properties": {"never": {}}}}],
        "definitions": {"a": {"properties": {"b": {}}}},
    }));
    for (category, path, expected) in [
        (Undefined, "a.b", true),
        (Undefined, "a.c", false),
        (Undefined, "again.again.branch", true),
        (Undefined, "x_1.a", true),
        (Undefined, "x_y", false),
        (Undefined, "list.a", false),
        (Undefined, "never", false),
        (Undefined, "", false),
        (Undefined, "metadata.eid", false),
        (Business, "metadata.eid", true),
        (Business, "metadata.partition_compaction_key", false),
        (Business, "again.metadata", false),
        (Business, "a.b", true),
        (Data, "a.b", false),
        (Data, "data.again.a.b", true),
        (Data, "data_op", true),
        (Data, "metadata.occurred_at", true),
    ] {
        assert_eq!(
            schema.declares(envelope(category, Forward), path),
            expected,
            "{category} {path}"
        );
    }
}
