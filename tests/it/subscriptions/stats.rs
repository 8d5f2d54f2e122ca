//! A subscription's stats.

use super::*;

on_both_backends!(shows_owners_and_lag);

async fn shows_owners_and_lag(backend: Backend) {
    let node = backend.start(&[]).await;
    filled(&node, "returns", 11, 0).await;
    filled(&node, "orders", 2, 3).await;
    let with_time_lag = async |billing: &Subscription| {
        billing.get("/stats?show_time_lag=true").await.ok()["items"][0]["partitions"].take()
    };

    let unstarted = node.subscribe(&["returns", "orders"]).await;
    let items = unstarted.get("/stats").await.ok()["items"].take();
    assert_eq!(column(&items, "event_type"), json!(["orders", "returns"]));
    assert_eq!(
        column(&items[1]["partitions"], "partition"),
        json!(["0", "1", "10", "2", "3", "4", "5", "6", "7", "8", "9"])
    );
    assert_eq!(
        with_time_lag(&unstarted).await[0],
        json!({"partition": "0", "state": "unassigned", "stream_id": ""})
    );

    let billing = node.subscribe(&["orders"]).await;
    let mut consumer = billing.stream_with(claiming(&[0])).await;
    consumer.consume(1).await;
    assert_eq!(
        billing.stats().await,
        json!([
            {"partition": "0", "state": "assigned", "unconsumed_events": 2, "stream_id": consumer.id, "assignment_type": "direct"},
            {"partition": "1", "state": "unassigned", "unconsumed_events": 3, "stream_id": ""},
        ])
    );

    consumer.consume(2).await;
    eventually("the time lag to grow", async || {
        let lags = column(&with_time_lag(&billing).await, "consumer_lag_seconds");
        assert_eq!(lags[0], 0);
        (1..120).contains(&lags[1].as_i64().unwrap())
    })
    .await;
    billing
        .get("/stats?show_time_lag=perhaps")
        .await
        .problem(400);
}
