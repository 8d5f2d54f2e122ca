//! Events that are far larger as JSON, and streams that sit on what they hold.

use super::{assert_grew_less, peak_mib};
use crate::{
    avro::{Codec, envelope},
    overload::{FROM_THE_START, gauge},
    support::*,
};

on_both_backends!(
    a_long_json_form_arrives_whole_in_every_format,
    unread_streams_do_not_hold_long_json_forms,
    at_the_ceiling_stalled_streams_make_room_for_a_reader,
);

const FLAG: &str = "a_name_that_is_long_and_stands_for_only_one_byte";

/// Each flag takes one byte in Avro, and 58 as JSON.
pub async fn with_flags(node: &Api, events: usize, flags: usize, note: &str) -> EventType {
    let flag =
        json!({"type": "record", "name": "Flag", "fields": [{"name": FLAG, "type": "boolean"}]});
    let schema = json!({"type": "record", "name": "Flags", "fields": [
        {"name": "flags", "type": {"type": "array", "items": flag}},
        {"name": "note", "type": "string"},
    ]});
    let schema = json!({"type": "avro_schema", "schema": schema.to_string()});
    let definition = business("flags").with(json!({"schema": schema}));
    let event_type = node.create(definition).await;
    let payload = [
        &avro_long(flags),
        &vec![1; flags][..],
        &[0],
        &avro_long(note.len()),
        note.as_bytes(),
    ];
    let mut event = envelope("flags", json!({"n": 0}));
    event["payload"] = payload.concat().into();
    let codec = Codec::fetch(node, "publishing", 1).await;
    let batch = vec![event; events];
    codec.publish(&event_type, &batch).await.expect(200);
    event_type
}

fn avro_long(number: usize) -> Vec<u8> {
    let (mut rest, mut bytes) = (number << 1, Vec::new());
    while rest >= 0x80 {
        bytes.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    bytes.push(rest as u8);
    bytes
}

async fn a_long_json_form_arrives_whole_in_every_format(backend: Backend) {
    let node = backend.start(&[]).await;
    let note = "é\u{1}\"\n😀\\".repeat(3000);
    let flags = with_flags(&node, 2, 3000, &note).await;
    let expected = json!(vec![json!({FLAG: true}); 3000]);
    let check = |event: &Value| assert!(event["flags"] == expected && event["note"] == note);
    let read = |query: &str| {
        let query = format!("batch_limit=2&stream_limit=2&{query}");
        flags.try_stream_from(&json!([cursor(0, "BEGIN")]), &query)
    };
    let both = |line: &str| {
        let batch: Value = serde_json::from_str(line).unwrap();
        <[Value; 2]>::try_from(batch["events"].as_array().unwrap().clone()).unwrap()
    };
    let text = |reply: Reply| String::from_utf8(reply.expect(200).body.to_vec()).unwrap();

    let plain = both(&text(read("").await));
    plain.iter().for_each(check);
    assert_eq!(plain[1]["metadata"]["event_type"], "flags");
    let filtered = read("").query("filter", "size(event.flags) == 3000");
    assert!(both(&text(filtered.await)) == plain);
    let gzipped = read("").header("accept-encoding", "gzip").await;
    assert!(both(&gunzip_so_far(&gzipped.body)) == plain);
    let messages = text(read("").header("accept", "text/event-stream").await);
    let data = messages.rsplit("data: ").next().unwrap();
    assert!(both(data) == plain && data.ends_with("}\n\n"));
    for event in both(&text(read("event_format=cloudevents").await)) {
        check(&event["data"]);
        assert_eq!(event["id"], plain[0]["metadata"]["eid"]);
    }
    for record in both(&text(read("event_format=records").await)) {
        let value: Value = serde_json::from_str(record["value"].as_str().unwrap()).unwrap();
        assert!(value == plain[0]);
    }
    let subscription = node.subscribe_with(&["flags"], json!({"read_from": "begin"}));
    let mut consumer = subscription.await.stream("batch_limit=2").await;
    assert!(both(&consumer.batch().await.json().to_string()) == plain);
}

async fn unread_streams_do_not_hold_long_json_forms(backend: Backend) {
    let mut node = backend.start(&[]).await;
    with_flags(&node, 2, 250_000, "").await;
    let before_mib = peak_mib(&mut node);

    let mut unread = Vec::new();
    for format in ["events", "cloudevents", "records"] {
        let path = format!("GET /event-types/flags/events?event_format={format}");
        for accept in ["Accept: */*", "Accept: text/event-stream"] {
            unread.push(node.wire(&path, &[FROM_THE_START, accept]).await);
        }
        let members = json!({"read_from": "begin", "consumer_group": format});
        let id = node.subscribe_with(&["flags"], members).await.id;
        let path = format!("GET /subscriptions/{id}/events?event_format={format}");
        unread.push(node.wire(&path, &[]).await);
    }
    for wire in &mut unread {
        wire.expect_status(200).await;
        wire.read_past("\"events\":[").await;
    }

    // Each event takes 14 MiB as JSON.
    assert_grew_less(&mut node, before_mib, 64);
}

async fn at_the_ceiling_stalled_streams_make_room_for_a_reader(backend: Backend) {
    const EVENTS: usize = 12;
    const CEILING_BYTES: usize = 64 << 20;
    let node = backend.start(&["--stream-memory-bytes=1"]).await;
    let orders = node.create(undefined("orders")).await;
    for _ in 0..EVENTS {
        orders.publish([json!({"a": "x".repeat(900_000)})]).await;
    }
    let mut unread = Vec::new();
    for _ in 0..60 {
        let request = "GET /event-types/orders/events";
        let mut wire = node.wire(request, &[FROM_THE_START]).await;
        wire.expect_status(200).await;
        unread.push(wire);
    }

    eventually("a stream to be ended", async || {
        let held = gauge(&node, "rioni_stream_memory_bytes").await;
        assert!(held < CEILING_BYTES * 5 / 4, "{held}");
        gauge(&node, "rioni_open_streams").await < unread.len()
    })
    .await;

    let query = format!("stream_limit={EVENTS}");
    let batches = orders.stream_after("BEGIN", &query).await.rest().await;
    assert_eq!(batches.len(), EVENTS);
}
