//! Bodies that are far larger once they are decompressed or parsed.

use futures_util::future::join_all;

use super::{assert_grew_less, peak_mib};
use crate::{
    avro::{Codec, envelope, in_avro},
    overload::gauge,
    support::*,
};

on_both_backends!(
    refused_compressed_bodies_take_no_memory,
    a_replica_request_is_counted_before_it_is_parsed,
    tiny_events_count_for_what_they_become,
    a_long_refusal_counts_until_it_is_read,
);

fn repeated(before: &str, item: &str, count: usize, after: &str) -> String {
    format!(
        "{before}{}{item}{after}",
        format!("{item},").repeat(count - 1)
    )
}

async fn refused_compressed_bodies_take_no_memory(backend: Backend) {
    let flags = [
        "--max-batch-bytes=9000000",
        "--max-bytes-in-flight=32000000",
    ];
    let mut node = backend.start(&flags).await;
    let orders = node.create(undefined("orders")).await;
    let send = |encoding, body: &[u8]| {
        (orders.post("/events").body(body)).header("content-encoding", encoding)
    };
    let before_mib = peak_mib(&mut node);

    let blanks = " ".repeat(9_000_001);
    for (encoding, body) in [("gzip", gzip(&blanks)), ("zstd", zstd(&blanks))] {
        let replies = join_all((0..8).map(|_| send(encoding, &body).into_future())).await;
        assert!(replies.iter().all(|it| matches!(it.status, 413 | 503)));
    }

    assert_grew_less(&mut node, before_mib, 32);
    // A large body is read twice, and may have several members or frames.
    let halves = [
        format!("[{{\"n\":0}},{}", &blanks[..2_000_000]),
        r#"{"n":1}]"#.into(),
    ];
    send("gzip", &halves.each_ref().map(gzip).concat())
        .await
        .expect(200);
    send("zstd", &halves.each_ref().map(zstd).concat())
        .await
        .expect(200);
    assert_eq!(orders.read_numbers().await, [0, 1, 0, 1]);
}

async fn a_replica_request_is_counted_before_it_is_parsed(backend: Backend) {
    let mut node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let before_mib = peak_mib(&mut node);
    let start = r#"{"source":"east","partition":0,"records":["#;
    let record = |member| format!(r#"{start}{{"offset":"1","{member}":["#);

    for (body, status, cause) in [
        (
            repeated(start, r#"{"offset":"1"}"#, 400_000, "]}"),
            413,
            "100000 records",
        ),
        (
            repeated(&record("headers"), r#"["",""]"#, 1_000_001, "]}]}"),
            413,
            "1000000 headers",
        ),
        (
            repeated(&record("key"), "0", 2_000_000, "]}]}"),
            400,
            "records[0].key",
        ),
    ] {
        orders
            .post("/replica")
            .body(body)
            .await
            .refused(status, cause);
    }

    assert_grew_less(&mut node, before_mib, 40);
}

async fn tiny_events_count_for_what_they_become(backend: Backend) {
    const COUNT: usize = 2000;
    let node = backend.start(&["--max-bytes-in-flight=1000000"]).await;
    let orders = node.create(undefined("orders")).await;
    let in_avro = node.create(in_avro(undefined("avro"))).await;
    let codec = Codec::fetch(&node, "publishing", 1).await;
    let cloud_event = r#"{"specversion":"1.0","id":"1","source":"s","type":"t"}"#;
    let calls = || {
        let cloud_events = orders
            .post("/events")
            .body(repeated("[", cloud_event, COUNT, "]"));
        [
            orders.try_publish(vec![json!({}); COUNT]),
            cloud_events.header("content-type", "application/cloudevents-batch+json"),
            codec.publish(&in_avro, &vec![envelope("avro", json!({"n": 1})); COUNT]),
            super::replicate(&orders, 0, &vec!["{}".to_owned(); COUNT]),
            // It is parsed into a tree.
            (node.post("/event-types?dry_run=true"))
                .json(&undefined("wide").with(json!({"unknown": vec![0; 4 * COUNT]}))),
        ]
    };
    let mut other = node.begin_publish("orders", 300_001, &[]).await;
    other.send(" ".repeat(300_000)).await;
    let held = async || gauge(&node, "rioni_in_flight_bytes").await;
    eventually("the other body", async || held().await == 300_000).await;

    for call in calls() {
        call.await.refused(503, "too many bytes in flight");
    }
    assert_eq!(orders.written().await + in_avro.written().await, 0);

    // What needs more than the whole budget gets it, once it is alone.
    drop(other);
    for call in calls() {
        eventually("an empty node", async || held().await == 0).await;
        call.await.expect(200);
    }
}

async fn a_long_refusal_counts_until_it_is_read(backend: Backend) {
    const COUNT: usize = 30_500;
    let node = backend.start(&[]).await;
    let orders = node.create(business("orders")).await;
    let event = json!({"metadata": {"eid": "é".repeat(200)}}).to_string();
    let body = repeated("[", &event, COUNT, "]");
    let held = async || gauge(&node, "rioni_in_flight_bytes").await;

    let mut unread = node.begin_publish("orders", body.len(), &[]).await;
    unread.send(&body).await;
    unread.expect_status(422).await;
    assert!((COUNT * 254..body.len()).contains(&held().await));
    drop(unread);
    eventually("the reply to be dropped", async || held().await == 0).await;

    let items = orders.post("/events").body(body).await.items();
    assert_eq!(items.len(), COUNT);
    assert!(items.iter().all(|item| item["eid"] == "é".repeat(127)));
    assert_eq!(items[0]["publishing_status"], "failed");
}

#[tokio::test]
async fn a_large_reply_counts_until_it_is_read() {
    let node = Backend::Embedded.start(&[]).await;
    let schema = json!({"title": "x".repeat(1_000_000)});
    for n in 0..10 {
        node.create(undefined(&format!("type-{n}")).with_schema(schema.clone()))
            .await;
    }
    let held = async || gauge(&node, "rioni_in_flight_bytes").await;

    let mut unread = node.wire("GET /event-types", &[]).await;
    unread.expect_status(200).await;

    assert!(held().await > 10_000_000);
    drop(unread);
    eventually("the reply to be dropped", async || held().await == 0).await;
}

#[tokio::test]
async fn only_some_connections_may_have_a_long_head() {
    let node = Backend::Embedded.start(&[]).await;
    let long = format!("X: {}", "x".repeat(100_000));
    let mut holders = Vec::new();
    for _ in 0..256 {
        let mut wire = node.wire("GET /health", &[&long]).await;
        wire.expect_status(200).await;
        holders.push(wire);
    }
    let mut waiting = node.wire("GET /health", &[&long]).await;

    let others = async {
        for _ in 0..20 {
            node.get("/health")
                .header("x", &"x".repeat(32 << 10))
                .await
                .expect(200);
        }
    };
    tokio::select! {
        head = waiting.head() => panic!("it did not wait: {head}"),
        () = others => {}
    }
    holders.pop();
    waiting.expect_status(200).await;
}
