//! Each limit, at its value and just past it.

mod edges;
mod memory;
mod unseen;

use crate::support::*;

on_both_backends!(
    holds_the_limits_given_by_flags,
    holds_the_default_limits,
    stops_decoding_a_bomb_at_the_limit,
    sheds_load_past_the_bytes_in_flight,
);

/// An event of exactly that many bytes, which compresses badly.
fn event_of(bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let filling: String = (0..bytes - 8).map(|_| random.alphanumeric()).collect();
    format!(r#"{{"a":"{filling}"}}"#)
}

fn batch_of(events: usize) -> String {
    format!("[{}]", vec!["{}"; events].join(","))
}

/// A batch of one event, padded with white space.
fn padded_to(bytes: usize) -> String {
    format!("[{{}}{}]", " ".repeat(bytes - 4))
}

/// A batch of one event, whose depth counts the batch's own array.
fn nested_to(depth: usize) -> String {
    format!(
        r#"[{{"a":{}{}}}]"#,
        "[".repeat(depth - 2),
        "]".repeat(depth - 2)
    )
}

fn schema_of(bytes: usize) -> Value {
    json!({"title": "x".repeat(bytes - 12)})
}

async fn holds_the_limits_given_by_flags(backend: Backend) {
    let flags = [
        "--max-event-bytes=100",
        "--max-batch-bytes=5000",
        "--max-batch-events=10",
        "--max-nesting=5",
        "--max-schema-bytes=200",
    ];
    let node = backend.start(&flags).await;
    let orders = node
        .create(undefined("orders").with_schema(schema_of(200)))
        .await;
    let publish = |body: String| orders.post("/events").body(body);

    let items = publish(format!("[{{}}, {} ]", event_of(101))).await.items();
    assert!(
        items[1]["detail"].as_str().unwrap().contains("100"),
        "{items:?}"
    );
    publish(padded_to(5001)).await.refused(413, "5000");
    publish(batch_of(11)).await.refused(413, "10");
    publish(nested_to(6)).await.refused(400, "5");
    let gzipped = |bytes| {
        orders
            .post("/events")
            .body(gzip(padded_to(bytes)))
            .header("content-encoding", "gzip")
    };
    gzipped(5001).await.refused(413, "5000");
    orders
        .post("/schemas")
        .json(&json_schema(&schema_of(201)))
        .await
        .refused(422, "200");
    assert_eq!(orders.written().await, 0);

    for body in [
        format!("[ {} ]", event_of(100)),
        padded_to(5000),
        batch_of(10),
        nested_to(5),
    ] {
        publish(body).await.expect(200);
    }
    gzipped(5000).await.expect(200);
    assert_eq!(orders.written().await, 14);
}

async fn holds_the_default_limits(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let publish = |body: String| orders.post("/events").body(body);

    publish(format!("[{}]", event_of(999_001))).await.items();
    publish(batch_of(100_001)).await.refused(413, "100000");
    publish(nested_to(129)).await.refused(400, "128");
    publish(nested_to(200_000)).await.refused(400, "128");
    node.begin_publish("orders", (64 << 20) + 1, &[])
        .await
        .expect_status(413)
        .await;
    let with_schema_of = |bytes| {
        orders
            .post("/schemas")
            .json(&json_schema(&schema_of(bytes)))
    };
    with_schema_of((1 << 20) + 1).await.problem(422);
    let deep_schema = format!("{}{{}}{}", r#"{"not":"#.repeat(50_000), "}".repeat(50_000));
    let deep = json!({"type": "json_schema", "schema": deep_schema});
    orders.post("/schemas").json(&deep).await.problem(422);

    let largest = event_of(999_000);
    publish(format!("[{largest},{largest}]")).await.expect(200);
    publish(nested_to(128)).await.expect(200);
    let batches = orders
        .stream_after("BEGIN", "stream_limit=2")
        .await
        .rest()
        .await;
    assert!(
        batches.len() == 2
            && batches
                .iter()
                .all(|batch| batch.texts == [largest.as_str()])
    );
    publish(batch_of(100_000)).await.expect(200);
    with_schema_of(1 << 20).await.expect(200);
    assert_eq!(orders.written().await, 100_003);
}

/// Each body goes bad far past the limit, so a server that decoded that far would answer 400.
async fn stops_decoding_a_bomb_at_the_limit(backend: Backend) {
    let node = backend.start(&["--max-batch-bytes=100000"]).await;
    let orders = node.create(undefined("orders")).await;
    let blanks = padded_to(4 << 20);
    for (encoding, mut bomb) in [("gzip", gzip(&blanks)), ("zstd", zstd(&blanks))] {
        bomb.truncate(bomb.len() - 3);
        assert!(bomb.len() < 100_000);
        let reply = orders
            .post("/events")
            .body(bomb)
            .header("content-encoding", encoding)
            .await;
        reply.refused(413, "100000");
    }
    assert_eq!(orders.written().await, 0);
}

async fn sheds_load_past_the_bytes_in_flight(backend: Backend) {
    let node = backend
        .start(&["--max-batch-bytes=100000", "--max-bytes-in-flight=150000"])
        .await;
    let orders = node.create(undefined("orders")).await;
    let body = padded_to(90_000);
    let stall = async || {
        let mut wire = node.begin_publish("orders", body.len(), &[]).await;
        wire.send(&body[..body.len() - 1]).await;
        wire.head().await
    };

    // Neither body ends, and there is room for one only. Then both hang up.
    let head = tokio::select! { head = stall() => head, head = stall() => head };

    assert!(matches!(&head[9..12], "429" | "503"), "{head}");
    assert!(head.contains("\r\nretry-after: "), "{head}");
    eventually("the room to be free again", async || {
        orders.post("/events").body(body.as_str()).await.status == 200
    })
    .await;
    assert_eq!(orders.written().await, 1);
}

#[tokio::test]
async fn overlapping_key_fields_cannot_multiply_an_event() {
    let node = Backend::Embedded.start(&[]).await;
    let mut definition = undefined("order");
    definition["partition_strategy"] = json!("hash");
    definition["partition_key_fields"] = json!(vec!["key"; 100]);
    let orders = node.create(definition).await;

    orders.publish([json!({"key": "short"})]).await;
    let items = orders
        .try_publish([json!({"key": "x".repeat(1000)})])
        .await
        .items();
    assert_eq!(items[0]["step"], "partitioning");
}
