//! Streams, cursors and lag across the seam between timelines.

use super::*;

on_both_backends!(
    streams_and_cursors_carry_on_across_seams,
    an_old_timeline_goes_when_its_retention_has_passed,
    a_switch_passes_streams_that_are_busy_or_not_read,
    the_new_timeline_is_served_without_the_old_ones_topic,
);

async fn streams_and_cursors_carry_on_across_seams(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let billing = node.subscribe(&["orders"]).await;
    let consumer = billing.stream("").await;
    let (stream_id, mut subscribed) = (consumer.id, Lines::of(consumer.stream));
    let mut tail = Lines::of(orders.stream_after("BEGIN", "").await);
    orders.publish(numbered(0..2)).await;
    for _ in 0..2 {
        try_switch(&orders, "default").await.expect_empty(201);
    }
    orders.publish(numbered(2..4)).await;

    let mut late = Lines::of(orders.stream_after("BEGIN", "").await);
    for (n, offset) in (0..).zip([at(1, 0), at(1, 1), at(3, 0), at(3, 1)]) {
        tail.expect(n, &offset).await;
        late.expect(n, &offset).await;
        let cursor = subscribed.expect(n, &offset).await;
        billing.try_commit(&stream_id, &[cursor]).await.expect(204);
        assert_eq!(billing.stats().await[0]["unconsumed_events"], 3 - n);
    }

    let (first, last) = (cursor(0, &at(1, 0)), cursor(0, &at(3, 1)));
    let pair = json!([{"initial_cursor": first, "final_cursor": last}]);
    assert_eq!(
        orders.post("/cursor-distances").json(&pair).await.ok()[0]["distance"],
        3
    );
    let shift = json!([first.with(json!({"shift": 2}))]);
    assert_eq!(
        orders.post("/shifted-cursors").json(&shift).await.ok()[0]["offset"],
        at(3, 0)
    );
    let beyond = json!([cursor(0, &at(1, 2))]);
    orders.try_stream_from(&beyond, "").await.problem(412);

    let timelines = orders.get("/timelines").await.ok();
    let ends = json!([{"offsets": [1]}, {"offsets": [-1]}, null]);
    assert_eq!(column(&timelines, "latest_position"), ends);
    assert_recent_timestamp(&timelines[2]["switched_at"]);
    assert!(timelines[1]["cleaned_up_at"].is_string() && timelines[2]["cleaned_up_at"].is_null());

    // A partition that is added later is empty in the closed timelines.
    let count = json!({"partition_count": 2});
    drop(subscribed);
    node.put("/event-types/orders/partition-count")
        .json(&count)
        .await
        .expect(204);
    billing
        .until_stats("unconsumed_events", json!([0, 0]))
        .await;
}

async fn a_switch_passes_streams_that_are_busy_or_not_read(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(user_partitioned("orders", 8)).await;
    let billing = node.subscribe(&["orders"]).await;
    let _idle = billing
        .stream("batch_limit=1000&max_uncommitted_events=9000")
        .await;
    let _unread = orders.stream("").await;
    let bulky = |n| event_in(0, n).with(json!({"text": "x".repeat(900_000)}));
    orders.publish((0..16).map(bulky)).await;
    for n in 0..8 {
        let switch = try_switch(&orders, "default").into_future();
        let (reply, ()) = tokio::join!(switch, orders.publish([event_in(n, 0)]));
        reply.expect(201);
    }
    assert_eq!(
        orders
            .get("/partitions")
            .await
            .ok()
            .as_array()
            .unwrap()
            .len(),
        8
    );
}

async fn the_new_timeline_is_served_without_the_old_ones_topic(backend: Backend) {
    let node = backend.start(&[]).await;
    let east = kafka_storage("east", &kafka_brokers()).with(json!({"default": true}));
    node.post("/storages").json(&east).await.expect(201);
    let orders = node.create(undefined("orders")).await;
    orders.publish(numbered(0..1)).await;
    try_switch(&orders, "default").await.expect(201);
    let old = orders.get("/timelines").await.ok()[0]["topic"].clone();
    let (admin, topics) = (kafka_admin(), [old.as_str().unwrap()]);
    admin
        .delete_topics(&topics, &Default::default())
        .await
        .unwrap();

    let mut tail = Lines::of(orders.stream("").await);
    orders.publish(numbered(1..2)).await;
    tail.expect(1, &at(2, 0)).await;
}

async fn an_old_timeline_goes_when_its_retention_has_passed(backend: Backend) {
    let node = backend.start(&["--retention-min-ms", "1"]).await;
    let orders = node.create(undefined("orders")).await;
    let billing = node.subscribe(&["orders"]).await;
    billing.reset(&[]).await;
    orders.publish(numbered(0..2)).await;
    node.post("/storages")
        .json(&kafka_storage("east", &kafka_brokers()))
        .await
        .expect(201);
    try_switch(&orders, "east").await.expect(201);
    try_switch(&orders, "default").await.expect(201);
    node.delete("/storages/east").await.problem(403);

    let retained_for =
        |ms: i64| undefined("orders").with(json!({"options": {"retention_time": ms}}));
    orders.put(&retained_for(1)).await.expect(200);
    let old_topic = orders.get("/timelines").await.ok()[1]["topic"].clone();
    eventually("the topic to be removed", async || {
        let all = kafka_admin()
            .inner()
            .fetch_metadata(None, std::time::Duration::from_secs(30));
        all.unwrap()
            .topics()
            .iter()
            .all(|topic| old_topic != topic.name())
    })
    .await;
    node.delete("/storages/east").await.expect(204);
    orders.put(&retained_for(3_600_000)).await.expect(200);
    orders.publish(numbered(2..3)).await;

    assert_eq!(
        orders.get("/partitions/0").await.ok()["oldest_available_offset"],
        at(3, 0)
    );
    orders
        .try_stream_from(&json!([cursor(0, &at(1, 0))]), "")
        .await
        .problem(412);
    Lines::of(orders.stream_after(&at(1, 1), "").await)
        .expect(2, &at(3, 0))
        .await;
    let consumer = billing.stream("").await;
    Lines::of(consumer.stream).expect(2, &at(3, 0)).await;
    assert_eq!(billing.stats().await[0]["lost_events"], 2);
    assert_eq!(
        column(&orders.get("/timelines").await.ok(), "order"),
        json!([1, 2, 3])
    );
}
