//! Listing, replaying and deleting parked events.

use super::*;

on_both_backends!(parked_events_are_kept_and_replayed);

const REDRIVE: &str = "nakadi.dead.letter.redrive";

/// The cases wait for commit timeouts, so they run side by side.
async fn parked_events_are_kept_and_replayed(backend: Backend) {
    let node = backend.start(&["--max-dead-letters=2"]).await;
    tokio::join!(
        replays_to_the_subscription_alone(&node),
        a_full_store_drops_no_event(&node)
    );
}

async fn replays_to_the_subscription_alone(node: &Api) {
    let orders = node.create(undefined("orders")).await;
    orders.publish([-1, -2, 2].map(|n| json!({"n": n}))).await;
    let billing = node
        .subscribe_with(&["orders"], giving_up("DEAD_LETTER_QUEUE"))
        .await;
    let audit = node
        .subscribe_with(&["orders"], giving_up("DEAD_LETTER_QUEUE"))
        .await;
    assert_eq!(
        billing.post("/dead-letters/replay").await.ok(),
        json!({"replayed": 0})
    );
    tokio::join!(crash_until(&billing, 1, 2), crash_until(&audit, 1, 2));

    let letters = dead_letters(&billing).await;
    assert_eq!(column(&letters, "event"), json!([{"n": -1}, {"n": -2}]));
    let page = billing.get("/dead-letters?limit=1").await.ok();
    let next = node
        .get(page["_links"]["next"]["href"].as_str().unwrap())
        .await
        .ok();
    assert_eq!(
        [&page["items"], &next["items"]],
        [&json!([letters[0]]), &json!([letters[1]])]
    );
    let second = format!("/dead-letters/{}", letters[1]["id"].as_str().unwrap());
    let replay_second = format!("{second}/replay");
    for call in [
        audit.delete(&second),
        audit.post(&replay_second),
        billing.delete("/dead-letters/x"),
        billing.post("/dead-letters/x/replay"),
    ] {
        call.await.problem(404);
    }

    // A stream that is open gets the replay, and so does one that comes later.
    let mut consumer = billing.stream("").await;
    assert_eq!(
        billing.post(&replay_second).await.ok(),
        json!({"replayed": 1})
    );
    let batch = consumer.batch().await;
    assert_eq!(
        (batch.numbers(), &batch.cursor()["event_type"]),
        (vec![-2], &json!(REDRIVE))
    );
    consumer.commit(&batch).await;
    billing.try_stream("").await.problem(409);
    assert_eq!(
        audit.post("/dead-letters/replay").await.ok(),
        json!({"replayed": 2})
    );
    assert_eq!(audit.stream("").await.consume(2).await, [-1, -2]);

    for replayed in [1, 0] {
        assert_eq!(
            billing.post("/dead-letters/replay").await.ok(),
            json!({"replayed": replayed})
        );
    }
    assert_eq!(consumer.consume(1).await, [-1]);
    assert_recent_timestamp(&dead_letters(&billing).await[0]["replayed_at"]);
    assert_eq!(orders.written().await, 3);

    billing
        .try_reset(&[position(REDRIVE, 0, "BEGIN")])
        .await
        .problem(422);
    billing
        .post("/events")
        .json(&json!({"partitions": [{"event_type": REDRIVE, "partition": "0"}]}))
        .await
        .problem(422);
    repartition(node, REDRIVE, json!(2)).await.problem(422);

    billing.delete(&second).await.expect_empty(204);
    billing.delete(&second).await.problem(404);
    assert_eq!(
        column(&dead_letters(&billing).await, "event"),
        json!([{"n": -1}])
    );
}

async fn a_full_store_drops_no_event(api: &Api) {
    let returns = api.create(undefined("returns")).await;
    returns
        .publish([-1, -2, 2, -3, 4].map(|n| json!({"n": n})))
        .await;
    let billing = api
        .subscribe_with(&["returns"], giving_up("DEAD_LETTER_QUEUE"))
        .await;
    crash_until(&billing, 1, 2).await;

    // After four failures it would be parked, if there were room.
    for _ in 0..5 {
        let mut consumer = billing.stream("commit_timeout=1").await;
        assert_eq!(consumer.batch().await.numbers(), [-3]);
        hang_up(consumer).await;
    }
    assert_eq!(billing.committed().await, [2]);
    assert_eq!(
        column(&dead_letters(&billing).await, "event"),
        json!([{"n": -1}, {"n": -2}])
    );
}
