//! Costly schemas and events get an answer, on a test thread's stack of 2 MiB.

use super::*;

/// Definitions `0` to `count`, each built around a reference to the next.
fn linked(count: usize, link: impl Fn(Value) -> Value, last: Value) -> Value {
    let mut schema = json!({"$ref": "#/definitions/0"});
    for index in 0..count {
        schema["definitions"][index.to_string()] =
            link(json!({"$ref": format!("#/definitions/{}", index + 1)}));
    }
    schema["definitions"][count.to_string()] = last;
    schema
}

fn nested(depth: usize, innermost: Value, wrap: impl Fn(Value) -> Value) -> Value {
    (0..depth).fold(innermost, |inner, _| wrap(inner))
}

fn deep_event(innermost: Value) -> Value {
    nested(126, innermost, |inner| json!({"a": inner}))
}

#[test]
fn long_chains_and_exponential_references_are_refused() {
    for (schema, cause) in [
        (
            linked(10_000, |next| next, of_a(json!({}))),
            "more than 64 $refs",
        ),
        (
            linked(25, |next| json!({"allOf": [next, next]}), of_a(json!({}))),
            "more than 10000 subschemas",
        ),
    ] {
        assert!(refusal(&schema, plain()).contains(cause));
        let schema = parse(&schema);
        assert!(schema.declares(plain(), "a"));
        assert!(evolve(&schema, &schema, Forward, Forward, true).is_ok());
    }
    assert!(
        refusal(&json!({"anyOf": vec![json!({}); 50_000]}), plain())
            .contains("more than 50000 subschemas")
    );
}

#[test]
fn long_chains_through_properties_work() {
    let branching = linked(
        60,
        |next| json!({"properties": {"a": next, "b": next}}),
        json!({"type": "null"}),
    );
    let mut backwards = linked(5_000, of_a, json!({}));
    for index in (0..=5_000).rev() {
        backwards["properties"][index.to_string()] =
            json!({"$ref": format!("#/definitions/{index}")});
    }
    backwards.as_object_mut().unwrap().shift_remove("$ref");
    let deep = linked(100, |next| nested(58, next, of_a), json!({}));
    for (schema, is_valid) in [
        (branching, false),
        (linked(5_000, of_a, json!({})), true),
        (backwards, true),
        (deep, true),
    ] {
        let validator = accepted(&schema, plain());
        assert_eq!(
            violations(&validator, &deep_event(json!(1))).is_empty(),
            is_valid
        );
        let schema = parse(&schema);
        assert!(evolve(&schema, &schema, Forward, Forward, true).is_ok());
    }
}

#[test]
fn the_deepest_schema_works() {
    let schema = of_a(nested(
        117,
        json!({"type": "null"}),
        |inner| json!({"items": inner}),
    ));
    let event = |innermost| {
        wrapped(
            Data,
            json!({"a": nested(117, innermost, |inner| json!([inner]))}),
        )
    };
    let validator = accepted(&schema, envelope(Data, Compatible));
    assert!(violations(&validator, &event(json!(null))).is_empty());
    assert!(violations(&validator, &event(json!(1)))[0].ends_with("(type)"));
}

#[test]
fn an_ordinary_recursive_schema_takes_the_deepest_event() {
    let schema =
        of_a(json!({"oneOf": [{"type": "null"}, {"type": "object", "allOf": [{"$ref": "#"}]}]}));
    for (schema, mode) in [(schema.clone(), Forward), (modern(schema), Compatible)] {
        let validator = accepted(&schema, envelope(Undefined, mode));
        assert_eq!(violations(&validator, &deep_event(json!(null))), [""; 0]);
        assert!(!violations(&validator, &deep_event(json!(1))).is_empty());
    }
}

#[test]
fn recursion_that_multiplies_work_or_stack_is_cut_short() {
    let again = json!({"type": "object", "properties": {"a": {"$ref": "#"}}});
    for schema in [
        json!({"allOf": [again, again]}),
        json!({"anyOf": [again, again]}),
        modern(json!({"anyOf": [again, again], "unevaluatedProperties": false})),
        linked(30, |next| json!({"anyOf": [next, {"type": "null"}]}), again),
    ] {
        let found = violations(&accepted(&schema, plain()), &deep_event(json!(1)));
        assert!((1..=20).contains(&found.len()), "{schema}");
    }
}

#[test]
fn an_event_gets_steps_in_proportion_to_its_size() {
    let branches: Vec<Value> = (0..4_000)
        .map(|limit| json!({"not": {"maximum": -limit}}))
        .collect();
    let validator = accepted(&of_a(json!({"items": {"allOf": branches}})), plain());
    assert!(violations(&validator, &json!({"a": vec![1; 1_000]}))[0].ends_with("(complexity)"));
    assert_eq!(violations(&validator, &json!({"a": [1]})), [""; 0]);
}

#[test]
fn violations_are_few_and_short() {
    let validator = accepted(
        &json!({"additionalProperties": {"items": {"type": "null"}}}),
        plain(),
    );
    assert_eq!(
        violations(&validator, &json!({"a": vec![1; 100]})).len(),
        20
    );
    let long = "x".repeat(100_000);
    for event in [
        json!({"a": vec![1; 400_000]}),
        json!({"a": [long]}),
        json!({long.clone(): [1]}),
    ] {
        let found = violations(&validator, &event);
        assert_eq!(found.len(), 1);
        assert!(
            found[0].len() < 1_100 && found[0].ends_with("(type)"),
            "{found:?}"
        );
    }
}

#[test]
fn rings_that_pair_every_node_with_every_other_are_not_compared() {
    let ring = |length| {
        parse(&linked(
            length,
            of_a,
            of_a(json!({"$ref": "#/definitions/0"})),
        ))
    };
    let error = evolve(&ring(1_000), &ring(1_001), Forward, Forward, false).unwrap_err();
    assert!(error.to_string().contains("differ too much"), "{error}");
}

#[test]
fn patterns_are_bounded_in_length_and_in_their_total_size() {
    let long = of_a(json!({"pattern": "a".repeat(10_001)}));
    assert!(refusal(&long, plain()).contains("longer than 10000 bytes"));
    let large: Vec<Value> = (0..13)
        .map(|index| json!({"pattern": format!("\\p{{L}}{{30}}{index}")}))
        .collect();
    assert!(refusal(&json!({"anyOf": large}), plain()).contains("more than 128 MiB"));
}

#[test]
fn the_last_step_of_the_budget_is_taken_and_the_next_is_not() {
    use jsonschema::json::Node;

    let event = JsonText::parse(br#"{"a":1}"#).unwrap();
    let look = |times: usize| {
        crate::schema::meter::run(event.root(), 0, |event| {
            (0..times).filter(|_| !event.is_null()).count()
        })
    };
    let budget = 100_000 + 256 * 7;
    assert_eq!((look(budget), look(budget + 1)), (Some(budget), None));
}

#[test]
fn backtracking_is_paid_for_from_the_events_steps() {
    for (pattern, text, rule) in [
        (r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$", "-12.50".to_owned(), None),
        (
            r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$",
            "-.".to_owned(),
            Some("(pattern)"),
        ),
        (r"^(?!\s*$).+", "a".repeat(100_000), None),
        (r"(?<!a)b", "ab".to_owned(), Some("(pattern)")),
        (r"^(a|b)\1$", "bb".to_owned(), None),
        (r"^(a|b)\1$", "ab".to_owned(), Some("(pattern)")),
        (r"^(a|a?)+\1(?=b)", "a".repeat(60), Some("(complexity)")),
        (
            r"^(?:(?=.*x).)*$",
            "a".repeat(100_000) + "x",
            Some("(complexity)"),
        ),
    ] {
        // The second pattern would take exponential time in a backtracking engine.
        let schema =
            json!({"properties": {"a": {"pattern": pattern}, "b": {"pattern": r"^(a|a\B)*$|c"}}});
        for schema in [schema.clone(), modern(schema)] {
            let found = violations(
                &accepted(&schema, plain()),
                &json!({"a": text, "b": "a".repeat(200) + "c"}),
            );
            assert_eq!(found.len(), rule.iter().count(), "{pattern}: {found:?}");
            assert!(
                rule.is_none_or(|rule| found[0].ends_with(rule)),
                "{pattern}: {found:?}"
            );
        }
    }
}

#[test]
fn parts_that_multiply_are_not_closed() {
    let link = |next: Value| {
        let with = |name: &str| json!({"allOf": [next, {"properties": {name: {}}}]});
        json!({"anyOf": [with("x"), with("y")]})
    };
    let mut schema = linked(10, link, json!({}));
    schema["definitions"]["10"]["properties"] =
        (0..2000).map(|n| (n.to_string(), json!({}))).collect();
    let error = sent(&schema)
        .accept(envelope(Undefined, Compatible))
        .unwrap_err();
    assert!(error.to_string().contains("too many ways"), "{error}");
}
