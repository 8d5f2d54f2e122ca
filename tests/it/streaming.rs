//! The stream of batches: its parameters, its cursors and its bytes.

use std::time::{Duration, Instant};

use crate::support::*;

on_both_backends!(
    starts_after_the_cursor_in_any_spelling,
    starts_at_the_end_and_wakes_up,
    cuts_batches_by_size_and_by_time,
    streams_only_the_named_partitions,
    large_batches_have_exactly_the_events_that_their_reader_may_see,
    keeps_idle_streams_alive_up_to_the_limit,
    ends_at_the_stream_timeout,
    flushes_gzip_after_every_batch,
    frames_the_body_for_raw_socket_clients,
    serves_a_request_that_follows_a_stream_on_its_connection,
    refuses_bad_cursors_and_parameters,
);

/// The cursor's offset and the events' numbers, for each batch.
fn summary(batches: &[Batch]) -> Vec<(i64, Vec<i64>)> {
    batches
        .iter()
        .map(|batch| (batch.offset, batch.numbers()))
        .collect()
}

async fn starts_after_the_cursor_in_any_spelling(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    orders.publish(numbered(0..10)).await;
    for (spelling, first) in [
        ("BEGIN", 0),
        ("begin", 0),
        ("001-0001--1", 0),
        ("-1", 0),
        ("001-0001-000000000000000004", 5),
        ("001-0001-4", 5),
        ("7", 8),
        ("000000000000000007", 8),
    ] {
        let batches = orders
            .stream_after(spelling, "stream_limit=1")
            .await
            .rest()
            .await;
        assert_eq!(summary(&batches), [(first, vec![first])], "{spelling}");
    }
}

async fn starts_at_the_end_and_wakes_up(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    orders.publish(numbered(0..3)).await;

    // No timer fires within the test's deadline, so only the events themselves can wake these.
    let query =
        "batch_flush_timeout=3600&stream_limit=0&stream_timeout=0&stream_keep_alive_limit=0";
    let mut streams = [
        orders.stream(query).await,
        orders.stream_after(&offset(2), query).await,
    ];
    for n in 3..6 {
        orders.publish(numbered(n..n + 1)).await;
        for stream in &mut streams {
            assert_eq!(summary(&[stream.next().await]), [(n, vec![n])]);
        }
    }
}

async fn cuts_batches_by_size_and_by_time(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    orders.publish(numbered(0..7)).await;

    let limited = orders
        .stream_after("BEGIN", "batch_limit=2&stream_limit=5")
        .await
        .rest()
        .await;
    assert_eq!(
        summary(&limited),
        [(1, vec![0, 1]), (3, vec![2, 3]), (4, vec![4])]
    );

    let opened = Instant::now();
    let mut stream = orders
        .stream_after("BEGIN", "batch_limit=4&batch_flush_timeout=2")
        .await;
    let batches = [stream.next_with_events().await, stream.next().await];
    assert_eq!(
        summary(&batches),
        [(3, vec![0, 1, 2, 3]), (6, vec![4, 5, 6])]
    );
    assert!(
        opened.elapsed() > Duration::from_secs(1),
        "a partial batch came early"
    );
}

async fn streams_only_the_named_partitions(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(user_partitioned("orders", 3)).await;
    orders
        .publish((0..9).map(|n| event_in(n % 3, n.into())))
        .await;

    let cursors = json!([cursor(2, "BEGIN"), cursor(0, &offset(0))]);
    let stream = orders
        .try_stream_from(&cursors, "batch_limit=3&stream_limit=5")
        .stream()
        .await;

    let mut batches = stream.rest().await;
    batches.sort_by_key(|batch| batch.partition);
    assert_eq!(summary(&batches), [(2, vec![3, 6]), (2, vec![2, 5, 8])]);
}

async fn keeps_idle_streams_alive_up_to_the_limit(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(user_partitioned("orders", 2)).await;
    orders.publish([event_in(1, 0), event_in(1, 1)]).await;

    let batches = orders
        .stream("batch_flush_timeout=1&stream_keep_alive_limit=2")
        .await
        .rest()
        .await;

    let mut lines: Vec<_> = batches.into_iter().map(|batch| batch.line).collect();
    lines.sort();
    let empty = r#"{"cursor":{"partition":"0","offset":"001-0001--1"}}"#;
    let written = r#"{"cursor":{"partition":"1","offset":"001-0001-000000000000000001"}}"#;
    assert_eq!(lines, [empty, empty, written, written]);
}

async fn ends_at_the_stream_timeout(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(user_partitioned("orders", 2)).await;
    orders.publish([event_in(0, 0), event_in(0, 1)]).await;
    let cursors = json!([cursor(0, "BEGIN"), cursor(1, "BEGIN")]);
    let query = "batch_limit=10&batch_flush_timeout=3&stream_timeout=3";

    let mut batches = orders
        .try_stream_from(&cursors, query)
        .stream()
        .await
        .rest()
        .await;

    batches.sort_by_key(|batch| batch.partition);
    assert_eq!(summary(&batches), [(1, vec![0, 1]), (-1, vec![])]);
}

async fn flushes_gzip_after_every_batch(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let open = |accepted| {
        orders
            .get("/events?stream_limit=3")
            .header("accept-encoding", accepted)
            .stream()
    };
    for refusal in ["identity", "gzip;q=0"] {
        assert_eq!(
            open(refusal).await.header("content-encoding"),
            None,
            "{refusal}"
        );
    }

    let mut stream = open("gzip, deflate").await;
    assert_eq!(stream.header("content-encoding"), Some("gzip"));
    let mut received = Vec::new();
    for n in 0..3 {
        orders.publish(numbered(n..n + 1)).await;
        while !gunzip_so_far(&received).ends_with(&format!("[{{\"n\":{n}}}]}}\n")) {
            received.extend(stream.next_bytes().await.expect("the batch arrives"));
        }
    }
    while let Some(bytes) = stream.next_bytes().await {
        received.extend(bytes);
    }
    // This decoder insists on the trailer.
    let whole = std::io::read_to_string(flate2::read::GzDecoder::new(&received[..])).unwrap();
    let batches: Vec<_> = whole.lines().map(Batch::parse).collect();
    assert_eq!(
        summary(&batches),
        [(0, vec![0]), (1, vec![1]), (2, vec![2])]
    );
}

async fn frames_the_body_for_raw_socket_clients(backend: Backend) {
    let node = backend.start(&[]).await;
    node.create(undefined("orders"))
        .await
        .publish(numbered(0..1))
        .await;
    let headers = [
        r#"X-nakadi-cursors: [{"partition": "0", "offset": "BEGIN"}]"#,
        "Accept: application/json",
        "Content-Type: application/json",
    ];

    let mut wire = node
        .wire("GET /event-types/orders/events?stream_limit=1", &headers)
        .await;

    let head = wire.head().await;
    assert!(head.starts_with("http/1.1 200 "), "{head}");
    assert!(
        head.contains("\r\ncontent-type: application/x-json-stream\r\n"),
        "{head}"
    );
    assert!(
        head.contains("\r\ntransfer-encoding: chunked\r\n"),
        "{head}"
    );
    // pyNakadi fails on this header, yet waits for the socket to close.
    assert!(!head.contains("connection: close"), "{head}");
    let line =
        r#"{"cursor":{"partition":"0","offset":"001-0001-000000000000000000"},"events":[{"n":0}]}"#;
    let body = wire.until_closed().await;
    assert_eq!(
        body,
        format!("{:X}\r\n{line}\n\r\n0\r\n\r\n", line.len() + 1)
    );
}

async fn serves_a_request_that_follows_a_stream_on_its_connection(backend: Backend) {
    let node = backend.start(&[]).await;
    node.create(undefined("orders")).await;
    let idle = "GET /event-types/orders/events?batch_flush_timeout=1&stream_keep_alive_limit=1";
    let mut wire = node.wire(idle, &[]).await;

    // The second stream outlasts the pause after which an unused connection is closed.
    for next in [idle, "GET /health"] {
        wire.expect_status(200).await;
        assert!(wire.head().await.ends_with("\r\n0\r\n\r\n"));
        wire.request(next, &[]).await;
    }
    wire.expect_status(200).await;
}

async fn refuses_bad_cursors_and_parameters(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    orders.publish(numbered(0..3)).await;

    for header in ["nonsense", "{}", "null", "[null]", "[1]"] {
        orders
            .get("/events")
            .header("x-nakadi-cursors", header)
            .await
            .problem(400);
    }
    for cursors in [
        json!([]),
        json!([{"partition": "0"}]),
        json!([{"offset": "BEGIN"}]),
        json!([cursor(1, "BEGIN")]),
        json!([{"partition": "00", "offset": "BEGIN"}]),
        json!([cursor(0, "BEGIN"), cursor(0, "0")]),
    ] {
        orders.try_stream_from(&cursors, "").await.problem(412);
    }
    let too_large = "001-0001-99999999999999999999";
    for bad in [
        "",
        "LAST",
        "0012",
        "002-0001-0",
        "001-1-0",
        "001-0002-0",
        "-2",
        "3",
        too_large,
    ] {
        orders
            .try_stream_from(&json!([cursor(0, bad)]), "")
            .await
            .problem(412);
    }
    let future = json!([cursor(0, &offset(i64::MAX - 1))]);
    orders
        .try_stream_from(&future, "")
        .await
        .refused(412, &offset(2));

    for (query, status, cause) in [
        ("batch_limit=0", 422, "batch_limit"),
        ("batch_limit=5&stream_limit=4", 422, "stream_limit"),
        ("stream_limit=-1", 422, "stream_limit"),
        ("batch_flush_timeout=-1", 422, "batch_flush_timeout"),
        ("stream_timeout=5", 422, "stream_timeout"),
        ("stream_keep_alive_limit=-1", 422, "stream_keep_alive_limit"),
        ("batch_limit=many", 400, "batch_limit"),
        ("batch_limit=2147483648", 400, "batch_limit"),
    ] {
        orders
            .get(&format!("/events?{query}"))
            .await
            .refused(status, cause);
    }
    for query in [
        "batch_limit=2147483647",
        "batch_flush_timeout=0",
        "batch_flush_timeout=4199",
        "stream_timeout=-1",
        "stream_timeout=99999",
        "unknown=1",
    ] {
        orders.stream(query).await;
    }
}

/// Events that lie side by side in the node's memory are sent without a copy.
async fn large_batches_have_exactly_the_events_that_their_reader_may_see(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let padded = |n: i64| json!({"n": n, "padding": "x".repeat(1000)});
    orders.publish((0..300).map(padded)).await;
    let tag = format!("consumer_subscription_id={}", uuid::Uuid::new_v4());
    let hidden = orders
        .try_publish([padded(-1)])
        .header("x-consumer-tag", &tag);
    hidden.await.expect(200);
    orders.publish((300..600).map(padded)).await;

    let all = Vec::from_iter(0..600);
    let late = Vec::from_iter(150..600);
    for (query, expected) in [
        ("batch_limit=600&stream_limit=600", &all),
        ("batch_limit=75&stream_limit=600", &all),
        (
            "batch_limit=450&stream_limit=450&filter=event.n>=150",
            &late,
        ),
    ] {
        let batches = orders.stream_after("BEGIN", query).await.rest().await;
        let numbers = Vec::from_iter(batches.iter().flat_map(Batch::numbers));
        assert_eq!(numbers, *expected, "{query}");
    }
}
