//! Which bodies are batches, and what is said of the others.

use super::*;

#[track_caller]
fn complaint(body: impl AsRef<[u8]>) -> String {
    let refusal = Target::plain().publish(&body).unwrap_err();
    assert_eq!(check_syntax(body.as_ref(), LIMITS).as_ref(), Err(&refusal));
    match refusal {
        BatchError::Malformed(message) => message,
        other => panic!("not malformed: {other:?}"),
    }
}

#[test]
fn every_framing_gives_the_same_events() {
    let target = Target::plain();
    for body in [
        r#"[{"n":1},{"n":2}]"#,
        r#" [,{"n":1},,{"n":2},] "#,
        r#"[{"n":1}{"n":2}]"#,
        "{\"n\":1}\n{\"n\":2}\n",
        "\r\n{\r\n\t\"n\" : 1\r\n}\r\n\r\n{\"n\":2}",
    ] {
        assert_eq!(target.stored(body), [r#"{"n":1}"#, r#"{"n":2}"#], "{body}");
    }
    assert_eq!(target.stored("{ }"), ["{}"]);
    assert!(target.stored("[ ]").is_empty());
}

#[test]
fn broken_bodies_are_refused_with_the_cause() {
    for (body, cause) in [
        ("", "found the end of the body"),
        (" \n", "found the end of the body"),
        (",", "expected an array of events"),
        ("[{}", "expected an event or ']'"),
        ("[{}] []", "expected nothing after the array"),
        ("{}]", "expected an object"),
        ("[[]]", "expected an object"),
        (r#"{"a":1,}"#, "expected a key"),
        (r#"{"a" 1}"#, "expected ':'"),
        (r#"{"a":[1,]}"#, "expected a value"),
        (r#"{"a":[1}}"#, "expected ',' or ']'"),
        (r#"{"a":tru}"#, "expected a value"),
        (r#"{"a":007}"#, "leading zero"),
        (r#"{"a":1.}"#, "expected a digit"),
        (r#"{"a":-.5}"#, "expected a digit"),
        (r#"{"a":1e400}"#, "too large for a double"),
        (r#"{"a":18446744073709551616}"#, "does not fit in 64 bits"),
        (r#"{"a":-9223372036854775809}"#, "does not fit in 64 bits"),
        (r#"{"a":"\'"}"#, "expected a JSON escape"),
        (r#"{"a":"\u+041"}"#, "four hexadecimal digits"),
        (r#"{"a":"\ud83e!"}"#, "half of a surrogate pair"),
        (r#"{"a":"\udd80\ud83e"}"#, "half of a surrogate pair"),
        ("{\"a\":\"two\nlines of text\"}", "control character"),
        (r#"{"a":"open}"#, "never closed"),
        (r#"{"a":[{"id":1,"\u0069d":2}]}"#, r#"duplicate key "id""#),
        (r#"{"a":{"b":1},"a":2}"#, r#"duplicate key "a""#),
        (
            r#"{"n":{"$serde_json::private::RawValue":"1"}}"#,
            "reserved",
        ),
        (r#"{"\u0024serde_json::private::RawValue":"1"}"#, "reserved"),
    ] {
        let message = complaint(body);
        assert!(message.contains(cause), "{body}: {message}");
    }
    assert!(complaint(b"{\"a\":\"\xff\"}").contains("column 7): the text is not UTF-8"));
}

#[test]
fn broken_json_is_located_and_comes_before_an_invalid_event() {
    assert_eq!(
        complaint("[{\"n\":\"invalid\"},\n {\"ä\":?}]"),
        r#"cannot read the event at index 1 (line 2, column 7): expected a value, found "?""#
    );
}

#[test]
fn a_duplicate_is_found_among_many_keys() {
    let members: Vec<String> = (0..500).map(|n| format!(r#""k{n}":0"#)).collect();
    let members = members.join(",");
    assert_eq!(Target::plain().stored(&format!("{{{members}}}")).len(), 1);
    assert!(complaint(format!(r#"{{{members},"k77":0}}"#)).contains(r#"duplicate key "k77""#));
}

#[test]
fn nesting_counts_the_batch_in_either_framing() {
    let event = |arrays| format!(r#"{{"a":{}{}}}"#, "[".repeat(arrays), "]".repeat(arrays));
    for frame in [|event| event, |event| format!("[{event}]")] {
        assert_eq!(Target::plain().stored(&frame(event(126))), [event(126)]);
        assert!(complaint(frame(event(127))).contains("limit of 128"));
        assert!(complaint(frame(event(1_000_000))).contains("limit of 128"));
    }
}

#[test]
fn a_batch_may_reach_its_limits_but_not_pass_them() {
    let limits = BatchLimits {
        batch_events: 2,
        batch_bytes: 8,
        ..LIMITS
    };
    assert_eq!(check_syntax(b"[{},{}] ", limits), Ok(()));
    for (body, limit) in [("[{}{}{}]", "2 events"), ("[{},{}]  ", "8 bytes")] {
        let refusal = check_syntax(body.as_bytes(), limits).unwrap_err();
        assert!(
            matches!(&refusal, BatchError::TooLarge(why) if why.contains(limit)),
            "{refusal:?}"
        );
    }
}

#[test]
fn a_duplicate_key_is_found_among_few_or_many_that_share_a_hash() {
    for count in [2, 40, 600] {
        let key = |n: usize| format!(r#""the same start {n:03} and the same end":0"#);
        let members = Vec::from_iter((0..count).map(key)).join(",");
        assert!(Target::plain().publish(format!("{{{members}}}")).is_ok());
        let repeated = Target::plain().publish(format!("{{{members},{}}}", key(1)));
        assert!(
            matches!(repeated, Err(BatchError::Malformed(why)) if why.contains("duplicate key"))
        );
    }
}

#[test]
fn events_past_the_end_of_the_tape_are_checked_and_enriched_like_the_first() {
    let target = Target::new(json!({"category": "business"}));
    let many = format!(r#", "list": [{}0]"#, "0, ".repeat(50_000));
    let mut events = vec![business("", &many); 5];
    let stored = target.stored(&events.join("\n"));
    assert!(stored.iter().all(|event| *event == stored[0]) && stored[0].contains("received_at"));
    events.push(business("", r#","n":"x""#));
    let Err(BatchError::Rejected(items)) = target.publish(events.join("\n")) else {
        panic!("the last event is invalid");
    };
    assert!(items[5].detail.starts_with("#/n"), "{}", items[5].detail);
}
