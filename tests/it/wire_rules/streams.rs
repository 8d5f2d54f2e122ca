//! Rules 1 to 12: how a stream is framed, begun and ended.

use std::time::{Duration, Instant};

use uuid::Uuid;

use super::*;

const FROM_BEGIN: &str = r#"X-Nakadi-Cursors: [{"partition": "0", "offset": "BEGIN"}]"#;

/// A stream of each kind that ends after `orders`' first event.
async fn short_streams(node: &Node) -> [String; 2] {
    let id = node.subscribe(&["orders"]).await.id;
    [
        "GET /event-types/orders/events?stream_limit=1".to_owned(),
        format!("GET /subscriptions/{id}/events?stream_limit=1&commit_timeout=1"),
    ]
}

#[tokio::test]
async fn rule_01_a_batch_is_one_line_that_keeps_the_events_literals() {
    let (_node, orders) = node_with_orders(0).await;
    let event = "[{\r\n\"price\":1.50,\n\"big\":9007199254740993,\n\"s\":\"\\u00e4 \\n\"\n}]";
    orders.post("/events").body(event).await.expect(200);
    let from_begin = json!([cursor(0, "BEGIN")]);
    let reply = orders.try_stream_from(&from_begin, "stream_limit=1").await;
    assert_eq!(
        str::from_utf8(&reply.body).unwrap(),
        concat!(
            r#"{"cursor":{"partition":"0","offset":"001-0001-000000000000000000"},"events":"#,
            r#"[{"price":1.50,"big":9007199254740993,"s":"\u00e4 \n"}]}"#,
            "\n"
        )
    );
}

#[tokio::test]
async fn rule_02_a_keep_alive_has_no_events_member() {
    let (node, orders) = node_with_orders(0).await;
    let subscription = node.subscribe(&["orders"]).await;
    let low_level = orders.stream("batch_flush_timeout=1").await;
    let consumer = subscription.stream("batch_flush_timeout=1").await;
    for mut stream in [low_level, consumer.stream] {
        let line = stream.next().await.json();
        assert!(line.get("events").is_none(), "{line}");
    }
}

#[tokio::test]
async fn rule_03_a_batch_has_cursor_events_and_info_only_and_no_null() {
    let (node, _orders) = node_with_orders(2).await;
    let subscription = node.subscribe(&["orders"]).await;
    let mut consumer = subscription.stream("").await;
    let first = consumer.batch().await.json();
    assert_eq!(members(&first), ["cursor", "events", "info"]);
    assert!(first["info"].is_object());
    assert_eq!(
        members(&consumer.batch().await.json()),
        ["cursor", "events"]
    );
}

#[tokio::test]
async fn rule_04_subscription_cursors_are_four_strings_and_ids_are_uuids() {
    let (node, _orders) = node_with_orders(1).await;
    let subscription = node.subscribe(&["orders"]).await;
    let mut consumer = subscription.stream("").await;
    Uuid::parse_str(&consumer.id).unwrap();
    let batch = consumer.batch().await;
    consumer.commit(&batch).await;
    let listed = subscription.get("/cursors").await.ok();
    let outdated = consumer.try_commit(&batch).await.ok();
    for cursor in [
        &batch.cursor(),
        &listed["items"][0],
        &outdated["items"][0]["cursor"],
    ] {
        assert_eq!(
            cursor.without("cursor_token"),
            position("orders", 0, &offset(0))
        );
        Uuid::parse_str(cursor["cursor_token"].as_str().unwrap()).unwrap();
    }
}

/// The clock starts before the request, so a busy machine cannot fail this lower bound.
#[tokio::test]
async fn rule_05_the_first_batch_comes_a_pause_after_the_head() {
    let (_node, orders) = node_with_orders(1).await;
    let from_begin = json!([cursor(0, "BEGIN")]).to_string();
    for _ in 0..10 {
        let request = orders.get("/events?stream_limit=1");
        let request = request.header("x-nakadi-cursors", &from_begin);
        let start = Instant::now();
        request.await.expect(200);
        assert!(start.elapsed() >= Duration::from_millis(10));
    }
}

#[tokio::test]
async fn rule_06_chunks_are_plain_and_no_close_is_announced() {
    let (node, _orders) = node_with_orders(1).await;
    for request in short_streams(&node).await {
        let mut wire = node.wire(&request, &[FROM_BEGIN]).await;
        let head = wire.head().await;
        assert!(
            head.contains("\r\ntransfer-encoding: chunked\r\n"),
            "{head}"
        );
        assert!(!head.contains("connection: close"), "{head}");
        let body = wire.head().await;
        let lines = Vec::from_iter(body.trim_end().split("\r\n"));
        assert!(lines.len() >= 3, "{body}");
        for chunk in lines.chunks(2) {
            let size = usize::from_str_radix(chunk[0], 16).unwrap();
            assert_eq!(size, chunk.get(1).map_or(0, |data| data.len()), "{body}");
        }
    }
}

#[tokio::test]
async fn rule_07_the_socket_closes_after_the_last_chunk() {
    let (node, _orders) = node_with_orders(1).await;
    for request in short_streams(&node).await {
        let all = node
            .wire(&request, &[FROM_BEGIN])
            .await
            .until_closed()
            .await;
        assert!(all.ends_with("\n\r\n0\r\n\r\n"), "{all}");
    }
}

#[tokio::test]
async fn rule_08_gzip_comes_on_request_and_is_flushed_with_each_batch() {
    let (node, _orders) = node_with_orders(1).await;
    let open = async |encoding| {
        let request = node.subscribe(&["orders"]).await.try_stream("");
        request.header("accept-encoding", encoding).stream().await
    };
    let mut plain = open("identity").await;
    assert_eq!(plain.header("content-encoding"), None);
    assert_eq!(plain.next_event().await.number(), 0);

    let mut zipped = open("gzip, deflate").await;
    assert_eq!(zipped.header("content-encoding"), Some("gzip"));
    let mut bytes = Vec::new();
    while !gunzip_so_far(&bytes).ends_with('\n') {
        bytes.extend(zipped.next_bytes().await.unwrap());
    }
    assert_eq!(Batch::parse(&gunzip_so_far(&bytes)).numbers(), [0]);
    subscription_streams_are_open(&node, 2).await;
}

/// Shows that what was read came from a flush, and not from a stream's end.
async fn subscription_streams_are_open(node: &Node, count: usize) {
    let listing = node.get("/subscriptions?show_status=true").await.ok();
    assert_eq!(listing.to_string().matches(r#""assigned""#).count(), count);
}

#[tokio::test]
async fn rule_09_the_media_type_is_a_json_stream_whatever_is_accepted() {
    let (node, orders) = node_with_orders(0).await;
    for accept in [
        "*/*",
        "application/json",
        "text/html",
        "application/avro-binary, application/json",
    ] {
        let subscription = node.subscribe(&["orders"]).await;
        for request in [orders.get("/events"), subscription.try_stream("")] {
            let stream = request.header("accept", accept).stream().await;
            let media_type = stream.header("content-type");
            assert_eq!(media_type, Some("application/x-json-stream"), "{accept}");
        }
    }
}

#[tokio::test]
async fn rule_10_a_refusal_is_a_status_and_the_head_does_not_wait_for_events() {
    let (node, orders) = node_with_orders(0).await;
    let subscription = node.subscribe(&["orders"]).await;
    // Neither an event nor a keep-alive is due before the test's deadline.
    let _idle = orders.stream("batch_flush_timeout=600").await;
    let _holder = subscription.stream("batch_flush_timeout=600").await;
    let ahead = json!([cursor(0, &offset(99))]);
    for (request, status) in [
        (node.event_type("missing").get("/events"), 404),
        (subscription.try_stream(""), 409),
        (orders.try_stream_from(&ahead, ""), 412),
        (orders.get("/events?batch_limit=5&stream_limit=1"), 422),
    ] {
        request.await.problem(status);
    }

    let provider = Provider::start().await;
    let flags = provider.flags();
    let flags = Vec::from_iter(flags.iter().map(String::as_str));
    let guarded = Backend::Embedded.start(&flags).await;
    let stranger = guarded.with_token(&provider.token(json!({"sub": "stranger"})));
    let me = json!([{"data_type": "user", "value": "stranger"}]);
    let rights = authorization("writer").with(json!({"admins": me}));
    let definition = undefined("secrets").with(json!({"authorization": rights}));
    let secrets = stranger.create(definition).await;
    secrets.get("/events").await.problem(403);
}

#[tokio::test]
async fn rule_11_an_idle_stream_gets_a_keep_alive_for_each_flush_timeout() {
    let (node, orders) = node_with_orders(0).await;
    let subscription = node.subscribe(&["orders"]).await;
    // The default of 30 s would need more than the deadline for three.
    let low_level = orders.stream("batch_flush_timeout=1").await;
    let consumer = subscription.stream("batch_flush_timeout=1").await;
    for mut stream in [low_level, consumer.stream] {
        within_deadline("three keep-alives", async {
            for _ in 0..3 {
                assert_eq!(stream.next().await.offset, -1);
            }
        })
        .await;
    }
}

#[tokio::test]
async fn rule_12_zero_lifts_the_streams_limits_but_is_no_batch_limit() {
    let (node, orders) = node_with_orders(3).await;
    let zeros = "stream_limit=0&stream_timeout=0&stream_keep_alive_limit=0&batch_flush_timeout=1";
    let query = format!("{zeros}&batch_limit=10&max_uncommitted_events=5");
    let subscription = node.subscribe(&["orders"]).await;
    orders.get("/events?batch_limit=0").await.problem(422);
    subscription.try_stream("batch_limit=0").await.problem(422);

    let low_level = orders.stream_after("BEGIN", &query).await;
    let consumer = subscription.stream(&query).await;
    for mut stream in [low_level, consumer.stream] {
        assert_eq!(stream.next_with_events().await.numbers(), [0, 1, 2]);
        for _ in 0..2 {
            assert!(stream.next().await.texts.is_empty());
        }
    }
}
