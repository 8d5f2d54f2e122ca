//! Too much work, and clients that hold on to what others need.

use std::cell::Cell;

use futures_util::future::join_all;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::*;

on_both_backends!(those_who_never_read_share_a_budget_and_delay_no_reader);

const MIB: usize = 1024 * 1024;
/// Far more than the kernel's buffers take from one stream.
const BACKLOG_EVENTS: usize = 400;
pub const FROM_THE_START: &str = r#"X-Nakadi-Cursors: [{"partition":"0","offset":"BEGIN"}]"#;

pub async fn gauge(node: &Api, name: &str) -> usize {
    let reply = node
        .get("/metrics")
        .header("accept", "text/plain;version=0.0.4")
        .await;
    let text = String::from_utf8(reply.body.to_vec()).unwrap();
    let value = |line: &str| line.strip_prefix(name)?.trim().parse::<f64>().ok();
    text.lines().find_map(value).expect(name) as usize
}

/// 20 MB in one partition.
async fn with_backlog(node: &Api) -> EventType {
    let orders = node.create(undefined("orders")).await;
    let event = json!({"filling": "x".repeat(50_000)});
    for _ in 0..BACKLOG_EVENTS / 10 {
        orders.publish(vec![event.clone(); 10]).await;
    }
    orders
}

#[tokio::test]
async fn publishes_past_the_longest_wait_are_refused_and_leave_nothing() {
    let node = Backend::Embedded.start(&["--max-publish-wait-ms=1"]).await;
    let orders = node.create(undefined("orders")).await;
    let body = json!(vec![json!({"numbers": vec![1; 100]}); 100]).to_string();
    let (stored, refused) = (Cell::new(0), Cell::new(0));
    let publish_until_a_refusal = async |_| {
        while refused.get() == 0 {
            let reply = orders.post("/events").body(body.as_str()).await;
            if reply.status == 200 {
                stored.set(stored.get() + 100);
            } else {
                reply.refused(503, "overloaded");
                assert_eq!(reply.header("retry-after"), Some("1"));
                assert_eq!(reply.header("connection"), None);
                refused.set(refused.get() + 1);
            }
        }
    };
    let clients = join_all((0..300).map(publish_until_a_refusal));
    within_deadline("a refusal", clients).await;
    assert_eq!(orders.written().await, stored.get());

    // A burst is never refused, not even at this setting.
    let publish = async |_| orders.post("/events").body(body.as_str()).await.status;
    assert_eq!(join_all((0..64).map(publish)).await, [200; 64]);
}

#[tokio::test]
async fn slow_bodies_get_half_of_the_bytes_in_flight() {
    let flags = ["--max-bytes-in-flight=100000"];
    let node = Backend::Embedded.start(&flags).await;
    let orders = node.create(undefined("orders")).await;
    let body = format!("[{{}}{}]", " ".repeat(45_000));
    let (most, last) = body.split_at(body.len() - 1);
    let mut first = node.begin_publish("orders", body.len(), &[]).await;
    let mut second = node.begin_publish("orders", body.len(), &[]).await;
    first.send(most).await;
    second.send(most).await;

    let (head, mut spared) = tokio::select! {
        head = first.head() => (head, second),
        head = second.head() => (head, first),
    };

    assert!(head.starts_with("http/1.1 503 "), "{head}");
    assert!(head.contains("\r\nretry-after: "), "{head}");
    orders.post("/events").body(body.as_str()).await.expect(200);
    spared.send(last).await;
    spared.expect_status(200).await;
}

#[tokio::test]
async fn at_the_limit_a_connection_that_waits_for_its_client_makes_room() {
    for sent in [
        "",
        "GET /health HTTP/1.1\r\nHo",
        "GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n",
        "POST /event-types/a/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n[",
    ] {
        let node = Backend::Embedded.start(&["--max-connections=1"]).await;
        let mut holder = TcpStream::connect(node.address()).await.unwrap();
        holder.write_all(sent.as_bytes()).await.unwrap();

        eventually("a newcomer to be served", async || {
            let mut newcomer = node.wire("GET /version", &[]).await;
            newcomer.head().await.starts_with("http/1.1 200 ")
        })
        .await;

        let mut heard = String::new();
        let _ = within_deadline("the close", holder.read_to_string(&mut heard)).await;
        let answered = sent.ends_with("\r\n\r\n");
        assert_eq!(heard.starts_with("HTTP/1.1 200 "), answered, "{heard}");
        assert_eq!(heard.is_empty(), !answered, "{heard}");
    }
}

#[tokio::test]
async fn an_open_stream_never_makes_room() {
    let node = Backend::Embedded.start(&["--max-connections=1"]).await;
    node.create(undefined("orders")).await;
    let request = "GET /event-types/orders/events?batch_flush_timeout=1";
    let mut stream = within_deadline("the slot", async {
        loop {
            let mut wire = node.wire(request, &[]).await;
            if wire.head().await.starts_with("http/1.1 200 ") {
                break wire;
            }
        }
    })
    .await;

    for _ in 0..2 {
        while !stream.line().await.contains("cursor") {}
        node.wire("GET /version", &[])
            .await
            .expect_status(503)
            .await;
        node.wire("GET /health", &[]).await.expect_status(200).await;
    }
}

async fn those_who_never_read_share_a_budget_and_delay_no_reader(backend: Backend) {
    let node = backend.start(&["--stream-memory-bytes=100000"]).await;
    let orders = with_backlog(&node).await;
    let mut deaf = Vec::new();
    for _ in 0..4 {
        let request = "GET /event-types/orders/events?batch_limit=1000";
        deaf.push(node.wire(request, &[FROM_THE_START]).await);
    }
    let held = async || gauge(&node, "rioni_stream_memory_bytes").await;
    eventually("the budget to be spent", async || held().await > 100_000).await;

    let query = format!("batch_limit={BACKLOG_EVENTS}&stream_limit={BACKLOG_EVENTS}");
    let batches = orders.stream_after("BEGIN", &query).await.rest().await;
    let sizes = Vec::from_iter(batches.iter().map(|batch| batch.texts.len()));
    assert_eq!(sizes.iter().sum::<usize>(), BACKLOG_EVENTS);
    assert!(sizes.iter().all(|size| *size < 100), "{sizes:?}");

    let from_begin = json!({"read_from": "begin"});
    let subscription = node.subscribe_with(&["orders"], from_begin).await;
    let query = "batch_limit=1000&max_uncommitted_events=1000";
    let mut consumer = subscription.stream(query).await;
    let mut received = 0;
    while received < BACKLOG_EVENTS / 2 {
        let size = consumer.batch().await.texts.len();
        assert!(size < 100, "{size}");
        received += size;
    }

    // Without the budget, each would hold 16 MiB.
    assert!(held().await < 8 * MIB);
    drop(deaf);
    subscription.delete("").await.expect(204);
    drop(consumer);
    eventually("all to be given back", async || held().await == 0).await;
}

#[tokio::test]
async fn a_client_that_takes_nothing_is_cut_off() {
    let node = Backend::Embedded.start(&["--write-timeout-ms=200"]).await;
    with_backlog(&node).await;
    let request = "GET /event-types/orders/events";
    let mut deaf = node.wire(request, &[FROM_THE_START]).await;
    deaf.expect_status(200).await;

    eventually("the stream to end", async || {
        gauge(&node, "rioni_open_streams").await == 0
    })
    .await;

    let events = deaf.until_closed().await.matches("filling").count();
    assert!((1..BACKLOG_EVENTS).contains(&events), "{events}");
}
