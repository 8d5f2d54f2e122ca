//! Opening a stream: its parameters, its lines and where it starts.

use super::*;

on_both_backends!(
    writes_lines_as_nakadi_does,
    refuses_bad_parameters,
    starts_where_read_from_says
);

async fn writes_lines_as_nakadi_does(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let text = r#"{"n":0,"price":1.10,"name":"\u00e9"}"#;
    orders
        .post("/events")
        .body(format!("[{text},{text}]"))
        .await
        .expect(200);
    let mut consumer = node
        .subscribe(&["orders"])
        .await
        .stream("batch_flush_timeout=1")
        .await;

    assert_eq!(
        consumer.stream.header("content-type"),
        Some("application/x-json-stream")
    );
    consumer.id.parse::<uuid::Uuid>().unwrap();
    let lines = [
        consumer.batch().await,
        consumer.batch().await,
        expect_keep_alive(&mut consumer).await,
    ];
    for (batch, number) in lines.iter().zip([0, 1, 1]) {
        assert_eq!(
            batch.cursor().without("cursor_token"),
            position("orders", 0, &offset(number))
        );
        batch.cursor()["cursor_token"]
            .as_str()
            .unwrap()
            .parse::<uuid::Uuid>()
            .unwrap();
    }
    assert_eq!(lines[0].texts, [text]);
    assert_eq!(
        lines.each_ref().map(Batch::info),
        ["Stream started", "", ""]
    );
    assert_ne!(lines[1].cursor(), lines[2].cursor());
}

async fn refuses_bad_parameters(backend: Backend) {
    let node = backend.start(&[]).await;
    filled(&node, "orders", 2, 3).await;
    filled(&node, "returns", 1, 0).await;
    let billing = node.subscribe(&["orders"]).await;

    for (name, value) in [
        ("batch_limit", 0),
        ("max_uncommitted_events", 0),
        ("max_uncommitted_events", -1),
        ("stream_limit", -1),
        ("commit_timeout", -1),
        ("commit_timeout", 3601),
        ("batch_timespan", -1),
        ("batch_flush_timeout", -1),
    ] {
        billing
            .try_stream(&format!("{name}={value}"))
            .await
            .refused(422, name);
        billing
            .post("/events")
            .json(&json!({name: value}))
            .await
            .refused(422, name);
    }
    for body in [
        claiming(&[0, 0]),
        claiming(&[2]),
        json!({"partitions": [{"event_type": "returns", "partition": "0"}]}),
        json!({"partitions": [{"event_type": "orders"}]}),
    ] {
        billing.post("/events").json(&body).await.problem(422);
    }
    billing.try_stream("batch_limit=many").await.problem(400);
    billing.post("/events").body("").await.problem(400);
    assert!(
        billing.committed().await.is_empty(),
        "a refused stream fixed the start"
    );

    // The low-level stream's checks between parameters do not apply here.
    for query in [
        "batch_limit=5&stream_limit=1",
        "batch_flush_timeout=100&stream_timeout=50",
        "commit_timeout=3600",
        "commit_timeout=0&stream_timeout=-1&batch_flush_timeout=0",
        "max_uncommitted_events=2147483647&stream_timeout=9999",
    ] {
        let mut consumer = node.subscribe(&["orders"]).await.stream(query).await;
        assert_eq!(consumer.consume(1).await[0], 0, "{query}");
    }
    let body = claiming(&[1]).with(json!({"batch_limit": 3}));
    let batch = billing
        .post("/events?batch_limit=0")
        .json(&body)
        .stream()
        .await
        .next()
        .await;
    assert_eq!((batch.partition, batch.numbers()), (1, vec![0, 1, 2]));
}

async fn starts_where_read_from_says(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = filled(&node, "orders", 1, 3).await;
    let from = |read_from, offset| json!({"read_from": read_from, "initial_cursors": [position("orders", 0, offset)]});
    let mut subscriptions = Vec::new();
    for (members, first) in [
        (from("begin", "1"), 0),
        // The end is that of the first stream, not that of the creation.
        (from("end", "1"), 4),
        (from("cursors", "BEGIN"), 0),
        (from("cursors", "1"), 2),
        (from("cursors", "001-0001-2"), 3),
    ] {
        let billing = node.subscribe_with(&["orders"], members.clone()).await;
        assert_eq!(
            billing.get("").await.ok()["initial_cursors"],
            members["initial_cursors"]
        );
        assert!(billing.committed().await.is_empty());
        subscriptions.push((billing, first));
    }
    orders.publish(events_in(0, 3..4)).await;

    let mut consumers = Vec::new();
    for (billing, first) in subscriptions {
        consumers.push((billing.stream("").await, first));
        assert_eq!(billing.committed().await, [first - 1]);
    }
    orders.publish(events_in(0, 4..5)).await;
    for (mut consumer, first) in consumers {
        assert_eq!(
            consumer.consume(5 - first as usize).await,
            Vec::from_iter(first..5)
        );
    }
}
