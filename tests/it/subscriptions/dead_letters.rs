//! Skipping or parking an event that a consumer cannot get past.

use super::*;

on_both_backends!(
    gives_up_on_the_poison_alone,
    a_shutdown_or_a_dead_node_counts_as_no_failure
);

const QUEUE: &str = "nakadi.dead.letter.queue";

/// The cases wait for commit timeouts, so they run side by side.
async fn gives_up_on_the_poison_alone(backend: Backend) {
    let node = backend.start(&[]).await;
    let queue = node.event_type(QUEUE);
    assert_eq!(queue.definition().await["category"], "business");
    let orders = node.create(undefined("orders")).await;
    orders
        .publish([0, -1, 2, 3, 4, 5].map(|n| json!({"n": n})))
        .await;

    let (parked, largest, (), ()) = tokio::join!(
        parks(&node),
        parks_the_largest_event(&node),
        skips(&node),
        a_reset_clears_the_count(&node)
    );

    eventually("both announcements", async || queue.written().await >= 2).await;
    let announced = queue.read_all().await;
    assert_eq!(announced.len(), 2);
    let about = |subscription: &Subscription| {
        &announced
            .iter()
            .find(|found| found.event["subscription_id"] == subscription.id)
            .unwrap()
            .event
    };
    assert!(about(&parked)["error"]["message"].is_string());
    assert_eq!(
        about(&parked).without("metadata").without("error"),
        position("orders", 0, &offset(1))
            .with(json!({"subscription_id": parked.id, "event": {"n": -1}}))
    );
    assert_eq!(about(&largest)["offset"], offset(0));
}

/// The batch fails twice, and then the poison twice on its own. Whole batches resume after it.
async fn expect_probing(billing: &Subscription) {
    let expected: [&[i64]; 7] = [
        &[0, -1, 2],
        &[0, -1, 2],
        &[0],
        &[-1],
        &[-1],
        &[2],
        &[3, 4, 5],
    ];
    assert_eq!(crash_until(billing, 3, 5).await, expected);
}

async fn parks(api: &Api) -> Subscription {
    let billing = api
        .subscribe_with(&["orders"], giving_up("DEAD_LETTER_QUEUE"))
        .await;
    expect_probing(&billing).await;
    let letters = dead_letters(&billing).await;
    for (member, value) in [
        ("event_type", json!("orders")),
        ("partition", json!("0")),
        ("offset", json!(offset(1))),
        ("event", json!({"n": -1})),
        ("replayed_at", Value::Null),
    ] {
        assert_eq!(column(&letters, member), json!([value]));
    }
    assert_recent_timestamp(&letters[0]["parked_at"]);
    assert!(letters[0]["reason"].is_string());
    billing
}

async fn skips(api: &Api) {
    let billing = api
        .subscribe_with(&["orders"], giving_up("SKIP_EVENT"))
        .await;
    expect_probing(&billing).await;
    assert_eq!(dead_letters(&billing).await, json!([]));
}

async fn parks_the_largest_event(api: &Api) -> Subscription {
    let scans = api.create(undefined("scans")).await;
    let sized = |padding: usize| {
        format!(
            r#"{{"n":-1,"price":1.10,"padding":"{}"}}"#,
            "x".repeat(padding)
        )
    };
    let largest = sized(999_000 - sized(0).len());
    scans
        .post("/events")
        .body(format!(r#"[{largest},{{"n":1}}]"#))
        .await
        .expect(200);
    let billing = api
        .subscribe_with(&["scans"], giving_up("DEAD_LETTER_QUEUE"))
        .await;
    crash_until(&billing, 1, 1).await;

    let listed = billing.get("/dead-letters").await;
    assert!(
        str::from_utf8(&listed.body).unwrap().contains(&largest),
        "not parked whole"
    );
    billing.post("/dead-letters/replay").await.expect(200);
    assert!(
        billing.stream("").await.batch().await.texts == [largest],
        "not replayed whole"
    );
    billing
}

async fn a_reset_clears_the_count(api: &Api) {
    let billing = api
        .subscribe_with(&["orders"], giving_up("SKIP_EVENT"))
        .await;
    for _ in 0..2 {
        let mut consumer = billing.stream("batch_limit=3&commit_timeout=1").await;
        consumer.batch().await;
        hang_up(consumer).await;
    }
    billing.reset(&[position("orders", 0, "BEGIN")]).await;
    assert_eq!(
        billing
            .stream("batch_limit=3")
            .await
            .batch()
            .await
            .numbers(),
        [0, -1, 2]
    );
}

async fn a_shutdown_or_a_dead_node_counts_as_no_failure(backend: Backend) {
    let mut node = backend.start(&["--stream-lease-ms", "4000"]).await;
    filled(&node, "orders", 1, 2).await;
    let billing = node
        .subscribe_with(&["orders"], giving_up("SKIP_EVENT"))
        .await;

    // After two failures the events would come one by one.
    for _ in 0..2 {
        let mut consumer = billing.stream("batch_limit=2").await;
        let batch = consumer.batch().await;
        node.terminate().await;
        assert!(consumer.stream.try_next().await.is_none());
        node.restart().await;
        consumer.try_commit(&batch).await.refused(422, "shut down");
    }
    for _ in 0..2 {
        let mut consumer = billing.stream("batch_limit=2").await;
        let batch = consumer.batch().await;
        node.restart().await;
        eventually("the dead node's stream to end", async || {
            let heartbeat = billing
                .post("/heartbeat")
                .header("x-nakadi-streamid", &consumer.id);
            heartbeat.await.status == 422
        })
        .await;
        consumer.try_commit(&batch).await.refused(422, "died");
    }
    assert_eq!(
        billing
            .stream("batch_limit=2")
            .await
            .batch()
            .await
            .numbers(),
        [0, 1]
    );
}
