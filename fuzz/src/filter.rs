//! The input is a filter and an event, with a tab between. CEL judges the shortcut for simple filters.

use std::sync::LazyLock;

use rioni_payload::{
    filter::{Filter, warnings},
    schema::avro::AvroSchema,
};

const MAX_FAILURE_BYTES: usize = 1024;
/// What filters are reviewed against.
static SCHEMA: LazyLock<AvroSchema> = LazyLock::new(|| {
    let text = r#"{"type": "record", "name": "R", "fields": [
        {"name": "total", "type": "double"}, {"name": "paid", "type": "boolean"},
        {"name": "name", "type": "string"}, {"name": "a", "type": ["null", "R"]},
        {"name": "tags", "type": {"type": "map", "values": "string"}},
        {"name": "items", "type": {"type": "array", "items": "R"}}]}"#;
    AvroSchema::parse(text).unwrap()
});

pub fn run(input: &[u8]) -> bool {
    let mut parts = input.splitn(2, |byte| *byte == b'\t');
    let text = String::from_utf8_lossy(parts.next().unwrap_or_default());
    let (Some(event), Ok(filter)) = (parts.next(), Filter::compile(&text)) else {
        return false;
    };
    let whole = filter.matches(event);
    if let Some(quick) = filter.quick_verdict(event) {
        assert_eq!(Ok(quick), whole);
    }
    let mut outline = SCHEMA.outline();
    let review = filter.review(|path| outline.look_up(path));
    for warning in warnings(&[("shop.order".parse().unwrap(), review)]) {
        assert!(!warning.contains('\n'), "{warning}");
    }
    let Ok(verdict) = whole.inspect_err(|it| assert!(it.0.len() <= MAX_FAILURE_BYTES, "{it}"))
    else {
        return false;
    };
    // A filter reads only the members that it names. This one has to read them all.
    let reading_all = Filter::compile(&format!("size(event) >= 0 && ({text}\n)"));
    let other = reading_all.ok().and_then(|it| it.matches(event).ok());
    other.inspect(|other| assert_eq!(*other, verdict)).is_some()
}

#[test]
fn a_quick_verdict_is_that_of_cel() {
    const VALUES: &str = r#"null true false 0 -0 1 1.0 -1 2.5 1e2 100 9007199254740992 9007199254740993
        18446744073709551615 "" "a" "ab" "\u0061" "b" "é" "1" [] [1] {} {"b":1} {"b":null}"#;
    const LITERALS: &str =
        "null true false 0 1 1.0 -1 2.5 100 100u 9007199254740992 '' 'a' 'b' 'é'";
    let (values, literals) = (VALUES.split_whitespace(), LITERALS.split_whitespace());
    let mut filters =
        Vec::from_iter(["event.a", "!event.a", "has(event.a.b)", "has(event.c)"].map(String::from));
    for literal in literals {
        let operators = ["==", "!=", "<", "<=", ">", ">="];
        filters.extend(operators.map(|it| format!("event.a {it} {literal}")));
        let methods = ["startsWith", "endsWith", "contains"];
        filters.extend(methods.map(|it| format!("event['a'].{it}({literal})")));
        filters.push(format!("event.a in [{literal}, {literal}]"));
        filters.push(format!("event.a in [1, {literal}]"));
        filters.push(format!("event.a.b == {literal} || event.z"));
        filters.push(format!("event.z && !(event.a == {literal}) && event.c"));
    }
    let (mut verdicts, mut asked) = (0, 0);
    for text in filters {
        let filter = Filter::compile(&text).unwrap();
        for value in values.clone() {
            let event = format!(r#"{{"a": {value}, "z": true}}"#);
            asked += 1;
            if let Some(quick) = filter.quick_verdict(event.as_bytes()) {
                verdicts += 1;
                assert_eq!(
                    Ok(quick),
                    filter.matches(event.as_bytes()),
                    "{text} on {event}"
                );
            }
        }
    }
    assert!(verdicts > asked / 10, "{verdicts} of {asked}");
}

#[test]
fn what_is_not_one_sound_object_is_left_to_cel() {
    let filter = Filter::compile("event.a == 1").unwrap();
    for event in [
        r#"[{"a":1}]"#,
        r#"{"a":1}{"a":2}"#,
        r#"{"a":1},"#,
        r#"{"a":1,"a":2}"#,
        r#"{"a":1,"#,
        "",
    ] {
        assert_eq!(filter.quick_verdict(event.as_bytes()), None, "{event}");
    }
}
