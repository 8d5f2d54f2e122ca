//! Which events pass, by the validator and by a standard one that is given the effective schema.

use super::*;

/// Each event, already in its envelope, must get its verdict from both validators.
#[track_caller]
fn check(schema: &Value, envelope: TypeSettings, events: &[(Value, bool)]) {
    let validator = accepted(schema, envelope);
    let document = parse(schema).effective(envelope);
    let standard = jsonschema::options()
        .should_validate_formats(true)
        .build(&document)
        .unwrap();
    for (event, is_valid) in events {
        let found = violations(&validator, event);
        assert_eq!(
            found.is_empty(),
            *is_valid,
            "{event} against {document}: {found:?}"
        );
        assert_eq!(
            standard.is_valid(event),
            *is_valid,
            "{event} against {document}"
        );
    }
}

#[track_caller]
fn check_in_every_category(schema: &Value, mode: CompatibilityMode, events: &[(Value, bool)]) {
    for category in [Undefined, Business, Data] {
        let events: Vec<_> = events
            .iter()
            .map(|(own, is_valid)| (wrapped(category, own.clone()), *is_valid))
            .collect();
        check(schema, envelope(category, mode), &events);
    }
}

#[test]
fn local_references_keep_their_meaning_in_every_draft_category_and_mode() {
    let tree = |target| json!({"properties": {"n": {"type": "integer"}, "next": {"$ref": target}}, "additionalProperties": false});
    let schemas = [
        tree("#"),
        json!({"$ref": "#/definitions/a~1b%25", "definitions": {"a/b%": tree("#/definitions/a~1b%25")}}),
        json!({"allOf": [tree("#/allOf/0")]}),
    ];
    let events = [
        (json!({"n": 1, "next": {"next": {"n": 2}}}), true),
        (json!({"next": {"next": {"n": "2"}}}), false),
        (json!({"other": 1}), false),
        (json!({"next": {"metadata": metadata()}}), false),
    ];
    for schema in schemas {
        for dialect in DRAFTS {
            for mode in [Forward, Compatible] {
                check_in_every_category(&in_draft(dialect, schema.clone()), mode, &events);
            }
        }
    }
}

#[test]
fn references_by_name_are_resolved() {
    let a_is = |reference, definition| json!({"properties": {"a": reference}, "definitions": {"n": definition}});
    let mut recursive = of_a(json!({"anyOf": [{"type": "integer"}, {"$recursiveRef": "#"}]}));
    (recursive["$recursiveAnchor"], recursive["type"]) = (true.into(), "object".into());
    for schema in [
        a_is(
            json!({"$ref": "#n"}),
            json!({"id": "#n", "type": "integer"}),
        ),
        a_is(
            json!({"$ref": "urn:example:n"}),
            json!({"id": "urn:example:n", "type": "integer"}),
        ),
        modern(a_is(
            json!({"$ref": "#n"}),
            json!({"$anchor": "n", "type": "integer"}),
        )),
        modern(a_is(
            json!({"$dynamicRef": "#n"}),
            json!({"$dynamicAnchor": "n", "type": "integer"}),
        )),
        modern(a_is(
            json!({"$ref": "n.json"}),
            json!({"$id": "n.json", "$ref": "#/$defs/m", "$defs": {"m": {"type": "integer"}}}),
        )),
        in_draft(Dialect::Draft2019, recursive),
    ] {
        check_in_every_category(
            &schema,
            Forward,
            &[(json!({"a": 1}), true), (json!({"a": "1"}), false)],
        );
    }
}

#[test]
fn metadata_is_checked_whatever_the_schema() {
    let with = |member: &str, value| {
        let mut metadata = metadata();
        metadata[member] = value;
        metadata
    };
    let table = [
        (metadata(), true),
        (with("event_type", json!("order.placed")), true),
        (with("span_ctx", json!({"trace": "1"})), true),
        (
            with(
                "parent_eids",
                json!(["0B7F6C1E-52A4-0D0C-0E3B-7A1D2C4F8E60"]),
            ),
            true,
        ),
        (with("event_type", json!("other")), false),
        (with("span_ctx", json!({"trace": 1})), false),
        (with("parent_eids", json!(["1"])), false),
        (
            with("eid", json!("0b7f6c1e-52a4-4d0c-9e3b-7a1d2c4f8e60\n")),
            false,
        ),
        (with("occurred_at", json!("2024-02-30T12:06:31Z")), false),
        (with("received_at", json!("2024-04-11T12:06:31Z")), false),
        (with("partition_compaction_key", json!("k")), false),
        (json!({}), false),
        (json!(null), false),
    ];
    for dialect in DRAFTS {
        for (category, mode) in [(Business, Forward), (Business, Compatible), (Data, Forward)] {
            let events = table.clone().map(|(metadata, is_valid)| {
                let mut event = wrapped(category, json!({}));
                event["metadata"] = metadata;
                (event, is_valid)
            });
            let schema = in_draft(
                dialect,
                json!({"$ref": "#/definitions/a", "definitions": {"a": {}}}),
            );
            check(&schema, envelope(category, mode), &events);
            check(&schema, envelope(category, mode), &[(json!({}), false)]);
        }
    }
    let keyed = |key| json!({"metadata": with("partition_compaction_key", key)});
    let compacted = TypeSettings {
        compacted: true,
        ..envelope(Business, Forward)
    };
    let events = [
        (keyed(json!("k")), true),
        (keyed(json!("")), false),
        (json!({"metadata": metadata()}), false),
    ];
    check(&json!({}), compacted, &events);
}

#[test]
fn metadata_is_not_one_of_the_users_properties() {
    for schema in [
        json!({"additionalProperties": {"type": "integer"}}),
        modern(json!({"propertyNames": {"maxLength": 1}})),
        modern(json!({"allOf": [{"properties": {"a": true}, "unevaluatedProperties": false}]})),
    ] {
        check_in_every_category(
            &schema,
            Forward,
            &[(json!({"a": 1}), true), (json!({"ab": "1"}), false)],
        );
    }
}

#[test]
fn an_undefined_event_keeps_the_metadata_that_its_schema_allows() {
    let mut of_cloud_event = metadata();
    of_cloud_event["cloudevent"] = json!({"id": "1", "source": "/s", "type": "t"});
    let open_branch =
        json!({"allOf": [{"additionalProperties": true}], "unevaluatedProperties": false});
    let declared =
        json!({"properties": {"metadata": {"type": "integer"}}, "additionalProperties": false});
    for (schema, takes_a_number, takes_a_cloud_event) in [
        (json!({}), true, true),
        (json!({"additionalProperties": false}), false, true),
        (
            json!({"additionalProperties": {"type": "integer"}}),
            true,
            true,
        ),
        (modern(open_branch), true, true),
        (declared, true, false),
    ] {
        let events = [
            (json!({"metadata": 5}), takes_a_number),
            (json!({"metadata": of_cloud_event}), takes_a_cloud_event),
        ];
        check(&schema, plain(), &events);
    }
}

#[test]
fn the_data_wrapper_is_closed() {
    let with = |member: &str, value| {
        let mut event = wrapped(Data, json!({}));
        event[member] = value;
        event
    };
    let events = [
        (with("data", json!(5)), true),
        (with("data_op", json!("X")), false),
        (with("data_type", json!(1)), false),
        (with("other", json!(1)), false),
        (
            json!({"metadata": metadata(), "data_type": "order", "data_op": "C"}),
            false,
        ),
    ];
    check(&json!({}), envelope(Data, CompatibilityMode::None), &events);
}

#[test]
fn the_compatible_mode_closes_objects_and_tuples() {
    let b = json!({"properties": {"b": {}}});
    for dialect in DRAFTS {
        let tuple = if dialect == Dialect::Draft2020 {
            "prefixItems"
        } else {
            "items"
        };
        for (of_value, passes, fails_once_closed) in [
            (json!({}), json!([{"c": 1}]), json!({"c": 1})),
            (
                json!({"type": "object", "additionalProperties": {"type": "integer"}}),
                json!({}),
                json!({"c": 1}),
            ),
            (json!({"items": b}), json!([{"b": 1}]), json!([{"c": 1}])),
            (json!({tuple: [{}]}), json!([1]), json!([1, 2])),
            (
                json!({"anyOf": [b, {"type": "null"}]}),
                json!({"b": 1}),
                json!({"b": 1, "c": 1}),
            ),
        ] {
            let schema = in_draft(dialect, of_a(of_value));
            let events = |is_open| {
                [
                    (json!({"a": passes}), true),
                    (json!({"a": fails_once_closed}), is_open),
                    (json!({"c": 1}), is_open),
                ]
            };
            check_in_every_category(&schema, Compatible, &events(false));
            check(&schema, plain(), &events(true));
        }
        let listed = in_draft(dialect, of_a(json!({"enum": [{"c": 1}]})));
        check_in_every_category(&listed, Compatible, &[(json!({"a": {"c": 1}}), true)]);
    }
}

#[test]
fn only_the_newer_drafts_close_a_value_as_a_whole() {
    let b = json!({"properties": {"b": {}}, "additionalProperties": true});
    let branches = json!({"allOf": [of_a(json!({})), b]});
    let siblings = json!({"$ref": "#/$defs/b", "properties": {"a": {}}, "$defs": {"b": b}});
    check_in_every_category(
        &branches,
        Compatible,
        &[(json!({"a": 1, "b": 1}), false), (json!({}), true)],
    );
    for schema in [branches, siblings] {
        check_in_every_category(
            &modern(schema),
            Compatible,
            &[(json!({"a": 1, "b": 1}), true), (json!({"c": 1}), false)],
        );
    }
}

#[test]
fn the_draft_decides_what_a_keyword_means() {
    for (of_value, value, first_refusing) in [
        (
            json!({"type": "string", "enum": [1]}),
            json!(1),
            Dialect::Draft4,
        ),
        (
            json!({"type": "string", "not": {}}),
            json!("x"),
            Dialect::Draft4,
        ),
        (json!({"format": "email"}), json!("x"), Dialect::Draft4),
        (json!({"const": 1}), json!(2), Dialect::Draft6),
        (
            json!({"if": {}, "then": {"type": "null"}}),
            json!(2),
            Dialect::Draft7,
        ),
        (json!({"format": "uuid"}), json!("x"), Dialect::Draft2019),
        (json!({"format": "date"}), json!("x"), Dialect::Draft2019),
        (
            json!({"$ref": "#", "minProperties": 1}),
            json!({}),
            Dialect::Draft2019,
        ),
        (
            json!({"prefixItems": [{"type": "null"}]}),
            json!([1]),
            Dialect::Draft2020,
        ),
    ] {
        for dialect in DRAFTS {
            let schema = in_draft(dialect, of_a(of_value.clone()));
            check_in_every_category(
                &schema,
                Forward,
                &[(json!({"a": value}), dialect < first_refusing)],
            );
        }
    }
    check(
        &of_a(json!({"type": "integer"})),
        plain(),
        &[(json!({"a": 1.0}), false)],
    );
}

#[test]
fn a_violation_names_the_path_and_the_rule() {
    let lines = |schema, event| violations(&accepted(&schema, plain()), &event);
    assert_eq!(
        lines(
            of_a(json!({"items": {"properties": {"b": {"minimum": 1}}, "required": ["c"]}})),
            json!({"a": [{"b": 0}]})
        ),
        [
            r#"#/a/0: "c" is a required property (required)"#,
            "#/a/0/b: value is less than the minimum of 1 (minimum)"
        ]
    );
    assert_eq!(
        lines(
            of_a(json!({"items": [{}], "additionalItems": false})),
            json!({"a": [1, 2]})
        ),
        ["#/a: value has more than 1 items (additionalItems)"]
    );
    assert_eq!(
        lines(json!({"additionalProperties": false}), json!({"b": 1})),
        ["#: Additional properties are not allowed ('b' was unexpected) (additionalProperties)"]
    );
    assert_eq!(
        lines(
            json!({"additionalProperties": {"type": "null"}}),
            json!({"a\nb": 1})
        ),
        [r#"#/a\nb: value is not of type "null" (type)"#]
    );
}
