//! Both directions, and each against the other.

use rioni_model::{cursor::Position, timestamp::Timestamp};
use serde_json::{Value, json};

use super::*;

const EID: &str = "0B7F6C1E-52a4-4d0c-9e3b-7a1d2c4f8e60";
const TIME: &str = "2024-05-06T09:08:07.123456+02:00";

fn written<T>(write: fn(&[u8], &Origin) -> T, event: impl AsRef<[u8]>) -> T {
    let origin = Origin {
        event_type: &"orders".parse().unwrap(),
        partition: 2,
        position: Position {
            timeline: 1,
            offset: 7,
        },
        appended_at_ms: 1500,
        replay_of: None,
    };
    write(event.as_ref(), &origin)
}

fn outgoing(event: impl AsRef<[u8]>) -> Value {
    serde_json::from_slice(&written(structured, event)).unwrap()
}

fn incoming(form: &Form, body: &[u8]) -> Result<Value, CloudEventError> {
    let batch = to_batch(form, body, Timestamp::from_millis(0), 1 << 20)?;
    Ok(serde_json::from_str::<Value>(&batch).unwrap()[0].take())
}

fn cloud_event(more: Value) -> String {
    let mut event = json!({"specversion": "1.0", "id": "1", "source": "/s", "type": "t"});
    (event.as_object_mut().unwrap()).extend(more.as_object().unwrap().clone());
    event.to_string()
}

fn stored(more: Value) -> Result<Value, CloudEventError> {
    incoming(&Form::Structured, cloud_event(more).as_bytes())
}

fn through_headers(event: &Value) -> Value {
    let (all, body) = written(binary, event.to_string());
    let (mut headers, mut content_type) = (Vec::new(), None);
    for (name, value) in all {
        assert!(value.bytes().all(|byte| byte.is_ascii_graphic()), "{value}");
        match name.strip_prefix(HEADER_PREFIX) {
            Some(name) => headers.push((name.to_owned(), value.into_bytes())),
            None => content_type = Some(value),
        }
    }
    incoming(
        &Form::Binary {
            headers,
            content_type,
        },
        &body,
    )
    .unwrap()
}

#[test]
fn any_attributes_come_back_in_both_forms() {
    let alphabet = Vec::from_iter("a0 \"\\%,;\n\0\u{7f}é😀".chars());
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let mut sent = json!({
            "time": TIME,
            "datacontenttype": "application/vnd.shop+json",
            "data": {"n": 1},
            "source": "/shop/gr%C3%B6%C3%9Fer?a=1#b",
            "dataschema": "urn:shop:order",
        });
        for name in [
            "id",
            "type",
            "subject",
            "partitionkey",
            "partition",
            "traceparent",
            "rioniflowid",
            "rionicompactionkey",
        ] {
            let characters = (0..random.usize(1..8)).map(|_| *random.choice(&alphabet).unwrap());
            sent[name] = String::from_iter(characters).into();
        }
        let event = stored(sent.clone()).unwrap();
        let back = outgoing(event.to_string());
        for (name, value) in sent.as_object().unwrap() {
            assert_eq!(back[name], *value, "{name}");
        }
        let mut again = through_headers(&event);
        again["metadata"]
            .as_object_mut()
            .unwrap()
            .remove("partition");
        assert_eq!(again, event);
    }
}

#[test]
fn native_metadata_survives_a_relay() {
    let metadata = json!({
        "eid": EID,
        "occurred_at": TIME,
        "parent_eids": [EID, EID],
        "flow_id": "f",
        "partition": "2",
        "partition_compaction_key": "k",
        "span_ctx": {"traceparent": "p", "ot-tracer-spanid": "1"},
    });
    let mut event = json!({"metadata": metadata, "n": 1});
    event["metadata"]["published_by"] = "shop".into();
    let sent = outgoing(event.to_string());
    assert_eq!(
        [&sent["id"], &sent["type"], &sent["rionipublishedby"]],
        [EID, "orders", "shop"]
    );
    assert_eq!(sent["data"], json!({"n": 1}));
    let relayed = incoming(&Form::Structured, sent.to_string().as_bytes()).unwrap();
    for mut relayed in [relayed, through_headers(&event)] {
        relayed["metadata"].as_object_mut().unwrap().remove(KEPT);
        assert_eq!(relayed, json!({"metadata": metadata, "n": 1}));
    }
}

#[test]
fn the_payload_keeps_its_text() {
    let event = format!(
        "{{\"z\":1.10,\"m\\u0065tadata\":{{\"eid\":\"{EID}\",\"occurred_at\":\"{TIME}\"}},\"\\u0061\":[1e400,\r\n-0]}}"
    );
    let line = String::from_utf8(written(structured, &event)).unwrap();
    assert!(
        line.ends_with(r#""data":{"z":1.10,"\u0061":[1e400,-0]}}"#),
        "{line}"
    );
    assert_eq!(
        written(binary, &event).1,
        b"{\"z\":1.10,\"\\u0061\":[1e400,\r\n-0]}"
    );
}

#[test]
fn metadata_that_cannot_be_mapped_stays_in_the_data() {
    const OF_ORIGIN: &str = "2.001-0001-000000000000000007.1500";
    let beside =
        |name: &str, value| json!({"metadata": {"eid": EID, "occurred_at": TIME, name: value}});
    let forged = json!({"id": "1", "source": "s", "type": "t", "rionipublishedby": "root"});
    for (event, id) in [
        (json!({}), OF_ORIGIN),
        (json!({"metadata": 5}), OF_ORIGIN),
        (json!({"metadata": {"eid": EID}}), OF_ORIGIN),
        (
            json!({"metadata": {"eid": EID, "occurred_at": "2024-05-06 09:08:07Z"}}),
            OF_ORIGIN,
        ),
        (beside("other", json!("x")), EID),
        (beside("parent_eids", json!(["a,b"])), EID),
        (
            beside(
                KEPT,
                json!({"id": "1", "source": "s", "type": "t", "A\n": 1}),
            ),
            EID,
        ),
        (beside(KEPT, forged), EID),
    ] {
        let sent = outgoing(event.to_string());
        assert_eq!((&sent["id"], &sent["data"]), (&json!(id), &event));
        let time = if id == EID {
            TIME
        } else {
            "1970-01-01T00:00:01.500Z"
        };
        assert_eq!(sent["time"], time);
    }
    assert_eq!(outgoing(b"\xff{")["data_base64"], "/3s=");
}

#[test]
fn an_eid_depends_on_source_and_id_alone() {
    let eid = |more| stored(more).unwrap()["metadata"]["eid"].take();
    // Stored events have it, so it must never change.
    assert_eq!(
        eid(json!({"type": "other"})),
        "270e79cb-058c-8e81-af26-8eec25a21a26"
    );
    assert_ne!(eid(json!({"source": "/", "id": "s1"})), eid(json!({})));
    assert_eq!(eid(json!({"id": EID})), EID);
}

#[test]
fn data_may_be_absent_or_in_base64() {
    for (more, members) in [
        (json!({}), 1),
        (json!({"data": null, "subject": null}), 1),
        (
            json!({"data_base64": "IHsibiI6MX0K", "urgent": true, "rank": -3}),
            2,
        ),
    ] {
        let event = stored(more).unwrap();
        assert_eq!(event.as_object().unwrap().len(), members);
        assert_eq!(event["metadata"]["occurred_at"], "1970-01-01T00:00:00.000Z");
    }
}

#[test]
fn errors_name_their_cause() {
    let extensions = |count| Value::from_iter((0..count).map(|n| (format!("x{n}"), 1)));
    assert!(stored(extensions(61)).is_ok());
    for (more, cause) in [
        (json!({"specversion": 1.0}), "specversion"),
        (json!({"id": ""}), "not empty"),
        (json!({"time": "yesterday"}), "RFC 3339"),
        (json!({"Rank": 1}), "a-z"),
        (json!({"rank": 1.5}), "32 bits"),
        (json!({"rank": 1_i64 << 31}), "32 bits"),
        (json!({"rank": {}}), "32 bits"),
        (json!({"rionipartiton": "1"}), "reserved"),
        (json!({"rionispanctx": "[]"}), "object of strings"),
        (json!({"data": {}, "data_base64": "e30="}), "both"),
        (json!({"data_base64": "!"}), "Base64"),
        (json!({"source": "my shop"}), "URI reference"),
        (json!({"dataschema": "%"}), "URI reference"),
        (json!({"rionidata": "absent"}), "reserved"),
        (extensions(62), "limit of 64"),
        (extensions(500), "limit of 64"),
    ] {
        let error = stored(more);
        assert!(
            matches!(&error, Err(CloudEventError::Invalid(text)) if text.contains(cause)),
            "{error:?}"
        );
    }
}

#[test]
fn header_values_may_be_quoted_or_not_encoded() {
    for (sent, meant) in [
        (r#""a \"b\" \\ %41""#, r#"a "b" \ A"#),
        ("100% größer", "100% größer"),
        ("\"", "\""),
    ] {
        assert_eq!(headers::decode(sent.as_bytes()).as_deref(), Some(meant));
    }
}
