//! No route stores what the validator did not see, whatever the event's size.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::memory::replicate;
use crate::support::*;

on_both_backends!(no_route_stores_a_member_twice_at_any_size);

const EVENT_BYTES: usize = 1000;
/// A replicated event may be larger by what enrichment has added.
const COPY_BYTES: usize = EVENT_BYTES + 16 * 1024;

async fn no_route_stores_a_member_twice_at_any_size(backend: Backend) {
    let node = backend.start(&["--max-event-bytes=1000"]).await;
    let integer = json!({"properties": {"n": {"type": "integer"}}});
    let schema = integer.clone().with(json!({"properties": {"o": integer}}));
    let orders = node.create(undefined("orders").with_schema(schema)).await;
    let event = |bytes: usize, rest: &str| {
        let filling = "x".repeat(bytes - rest.len() - r#"{"p":"",}"#.len());
        format!(r#"{{"p":"{filling}",{rest}}}"#)
    };
    let attributes = r#""specversion":"1.0","id":"1","source":"s","type":"t""#;
    let cloud_event = |data: String| {
        let call = orders
            .post("/events")
            .body(format!("{{{attributes},{data}}}"));
        call.header("content-type", "application/cloudevents+json")
    };

    for bytes in [
        100,
        EVENT_BYTES,
        EVENT_BYTES + 100,
        COPY_BYTES,
        COPY_BYTES + 100,
    ] {
        for rest in [
            r#""n":"bad","n":2"#,
            r#""n":"bad","\u006e":2"#,
            r#""o":{"n":"bad","n":2}"#,
            r#""o":{"$serde_json::private::RawValue":"1"}"#,
        ] {
            let text = event(bytes, rest);
            let encoded = BASE64_STANDARD.encode(&text);
            let record = json!({"offset": offset(0), "value": {"base64": encoded}});
            let shipment = json!({"source": "east", "partition": 0, "records": [record]});
            for call in [
                orders.post("/events").body(text.as_str()),
                cloud_event(format!(r#""data":{text}"#)),
                cloud_event(format!(r#""data_base64":"{encoded}""#)),
                orders.post("/replica").json(&shipment),
                replicate(&orders, 0, &[text]),
            ] {
                let reply = call.await;
                assert!(matches!(reply.status, 400 | 422), "{reply}");
            }
        }
    }
    assert_eq!(orders.written().await, 0);

    let largest = event(COPY_BYTES, r#""n":2"#);
    replicate(&orders, 0, &[largest]).await.expect(200);
}
