use serde_json::json;

use super::{Filter, MAX_BYTES};

const ORDER: &str = r#"{"total": 19.95, "count": 3, "big": 18446744073709551615, "paid": true,
    "note": null, "n\u0061me": "caf\u00e9", "secret": "hunter2", "order-id": "A-17",
    "metadata": {"occurred_at": "2024-05-01T10:00:00Z", "flow": {"id": "x"}},
    "items": [{"sku": "a", "price": 5}, {"sku": "b", "price": 7.5}], "stock": {"a": 1, "b": 0}}"#;

fn run(filter: &str, event: &str) -> Result<bool, String> {
    let compiled = Filter::compile(filter).unwrap_or_else(|error| panic!("{filter}: {error}"));
    compiled.matches(event.as_bytes()).map_err(|error| error.0)
}

#[test]
fn numbers_compare_whatever_their_spelling() {
    for (total, expected) in [
        ("19.95", false),
        ("100", false),
        ("100.0", false),
        ("-1", false),
        ("150", true),
        ("1e3", true),
        ("18446744073709551615", true),
    ] {
        let event = format!(r#"{{"total": {total}}}"#);
        for filter in [
            "event.total > 100",
            "event.total > 100.0",
            "100u < event.total",
            "event.total * 2 > 200",
            "event.total - 0.5 > 99.5",
        ] {
            assert_eq!(run(filter, &event), Ok(expected), "{filter} on {total}");
        }
    }
}

#[test]
fn conditions_hold_and_their_opposites_do_not() {
    for filter in [
        "event.paid",
        "event.count == 3.0 && event.count in [1.0, 3.0] && event.count % 2 == 1",
        "event.big == 18446744073709551615u",
        "event.total * event.count > 59 && event.count / 2 == 1 && event.count / 2.0 == 1.5",
        "event.note == null && has(event.note) && !has(event.metadata.absent)",
        "event.name == 'café' && size(event.name) == 4 && event.name + '!' == 'café!'",
        "event['order-id'].startsWith('A-') && event.`order-id`.matches(r'^[A-Z]-\\d+$')",
        "matches(event.name, '^c') && !event.name.matches('^a')",
        "event.metadata.flow.id == 'x' && size(event.metadata) == 2",
        "'paid' in event && event.exists(name, name == 'stock')",
        "event.items[1].price == 7.5 && event.items[event.count - 3].sku == 'a'",
        "event.items.exists(i, i.price > 7) && event.items.all(i, i.sku in event.stock)",
        "event.items.exists_one(i, event.stock[i.sku] > 0)",
        "event.items.filter(i, i.price < 6).map(i, i.sku) == ['a']",
        "event.?coupon.code.orValue('none') == 'none' && event.?metadata.flow.id.hasValue()",
        "timestamp(event.metadata.occurred_at) + duration('1h') > timestamp('2024-05-01T10:30:00Z')",
        "timestamp(event.metadata.occurred_at).getHours('Europe/Berlin') == 12",
        "type(event.name) == string && (event.paid ? event.count : 0) == 3",
        "event.absent > 1 || event.paid",
        "// large\r\nevent.count > 1\r\n\r\n",
    ] {
        assert_eq!(run(filter, ORDER), Ok(true), "{filter}");
        assert_eq!(run(&format!("!({filter})"), ORDER), Ok(false), "{filter}");
    }
    assert_eq!(run("\u{feff}event.paid", ORDER), Ok(true));
}

#[test]
fn a_bad_filter_is_refused_with_its_cause() {
    let patterns = ["event.a.matches('a')"; 17].join("||");
    for (filter, cause) in [
        (" ", "is blank"),
        ("event.total >", "not valid CEL at line 1, column 14"),
        ("event.a = 1", "not valid CEL at line 1, column 9"),
        (
            "event.total > 1 &&\n total > 2",
            "\"total\" at line 2, column 2",
        ),
        ("event.a.all(x, x) && x", "unknown variable \"x\""),
        ("type.name == 'a'", "unknown variable \"type\""),
        (
            "event.a.lower() == 'a'",
            "method \"lower\" at line 1, column 9",
        ),
        ("now() > 1", "unknown function \"now\""),
        ("event.a.exists(x)", "wrong number of arguments"),
        ("event.a.all(event, true)", "variable of a loop"),
        ("event.total + 1", "must give true or false"),
        ("event", "must give true or false"),
        ("event.a.filter(x, x > 1)", "must give true or false"),
        ("event.a ? 1 : 2", "must give true or false"),
        ("event.a == 'x' || 'y'", "cannot give true or false"),
        ("event.a.matches(event.b)", "not a quoted string"),
        ("event.a.matches('(')", "unclosed group"),
        ("event.a.matches('(a{1000}){1000}')", "too large"),
        (&patterns, "more than 16"),
        (
            "timestamp(event.a) > timestamp('May')",
            "not a valid timestamp",
        ),
        ("Order{a: 1} == event", "builds a message"),
        (&"1".repeat(MAX_BYTES + 1), "the limit is 4096"),
    ] {
        let error = Filter::compile(filter).unwrap_err().0;
        assert!(error.contains(cause), "{filter}: {error}");
    }
}

#[test]
fn a_failure_names_its_cause_and_none_of_the_events_values() {
    for (filter, cause) in [
        ("event.absent > 1", "no such member: \"absent\""),
        ("event.stock[event.secret] > 1", "no such member"),
        ("event.secret > 1", "\">\" does not apply to string and int"),
        (
            "event.secret + 1 > 1",
            "\"+\" does not apply to string and int",
        ),
        ("event.secret % 2 == 1", "operator does not apply"),
        ("event.count.matches('a')", "does not apply to int"),
        ("int(event.secret) > 1", "int() cannot use"),
        (
            "timestamp(event.secret).getHours() > 1",
            "timestamp() cannot",
        ),
        ("event.items[event.total] == 1", "out of range"),
        ("event.count / 0 > 1", "division by zero"),
        ("event.secret", "of type string, not true or false"),
        (
            "{event.secret: 1, event.secret: 2} == {}",
            "cannot be evaluated",
        ),
    ] {
        let error = run(filter, ORDER).unwrap_err();
        assert!(error.contains(cause), "{filter}: {error}");
        assert!(!error.contains("hunter2") && !error.contains("19.95"));
    }
    for event in ["", "hunter2", "{} hunter2", &"[".repeat(100_000)] {
        let error = run("event == 1", event).unwrap_err();
        assert!(error.contains("as JSON") && !error.contains("hunter2"));
    }
}

#[test]
fn costly_work_is_cut_short_and_a_pass_over_a_large_event_is_not() {
    let list: Vec<u32> = (0..5000).collect();
    let event = json!({"list": list, "text": "a".repeat(20_000), "box": {"list": list, "n": 1}});
    let event = event.to_string();
    let doubled = |seed| format!("[{seed}]{} == []", ".map(x, x + x)".repeat(17));
    let ten = "[0,1,2,3,4,5,6,7,8,9].all(x, ";
    for filter in [
        "event.list.all(a, event.list.all(b, true))",
        "event.list.all(a, event.list.all(b, true)) || true",
        "event.list.all(a, a in event.list)",
        "event.list.all(a, !event.text.contains('b'))",
        "has(event.box.list) && event.list.all(a, event.?box.n.hasValue())",
        "[event.?box].all(o, event.list.all(a, has(o.list.x) || true))",
        "event.text.matches('[ab]{2000}c')",
        &doubled("event.text"),
        &doubled("event.list"),
        &format!("{}true{}", ten.repeat(12), ")".repeat(12)),
    ] {
        let error = run(filter, &event).expect_err(filter);
        assert!(error.contains("steps allowed"), "{filter}: {error}");
    }
    for filter in [
        "event.list.all(a, a >= 0 && event.box.n == 1)",
        "size(event.list.map(a, a * 2).filter(a, a % 4 == 0)) == 2500",
        "event.list.all(a, string(a).matches('^[0-9]+$'))",
        "event.text.matches('^a+$')",
    ] {
        assert_eq!(run(filter, &event), Ok(true), "{filter}");
    }
}

/// Tests run on threads of 2 MiB, as the server's tasks do.
#[test]
fn every_depth_is_either_refused_or_evaluated() {
    let deep = format!(r#"{{"a": {}0{}}}"#, "[".repeat(126), "]".repeat(126));
    for (before, core, after) in [
        ("(", "event.a", ")"),
        ("[", "event.a", "]"),
        ("{1:", "event.a", "}"),
        ("dyn(", "event.a", ")"),
        ("event.a[", "0", "]"),
        ("-(", "1", ")"),
        ("event.a.map(x,", "x", ")"),
        ("event.a.all(x,", "x==x", ")"),
        ("false?1:", "event.a", ""),
        ("", "event.a", "+[]"),
        ("", "1", "+1"),
        ("", "event", ".a"),
        ("", "event", ".?a"),
        ("", "event.a", "[0]"),
        ("", "event.a", ".size()"),
    ] {
        let nested = |n| format!("({}{core}{}) == 1", before.repeat(n), after.repeat(n));
        let longest = (MAX_BYTES - 20) / (before.len() + after.len());
        assert!(Filter::compile(&nested(10)).is_ok(), "{}", nested(10));
        for depth in (1..45).chain([95, longest]) {
            match Filter::compile(&nested(depth)) {
                Ok(filter) => drop(filter.matches(deep.as_bytes())),
                Err(error) => assert!(error.0.contains("too deeply"), "{before}{after}: {error}"),
            }
        }
    }
    let alternatives: Vec<_> = (0..250).map(|n| format!("event.a=={n}")).collect();
    assert_eq!(run(&alternatives.join("||"), r#"{"a": 249}"#), Ok(true));
}

#[test]
fn a_filter_can_be_shared_between_threads() {
    let filter = Filter::compile("event.matches('^a')").unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!(filter.matches(b"\"ab\""), Ok(true)));
        scope.spawn(|| assert_eq!(filter.matches(b"\"ba\""), Ok(false)));
    });
}
