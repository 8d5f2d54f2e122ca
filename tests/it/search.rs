//! Searching events, and starting a stream near the end.

use crate::support::*;

on_both_backends!(
    events_come_in_the_order_of_their_times_whatever_the_step,
    a_stream_starts_before_the_end_of_every_partition,
);

/// Every step's reply, to the end.
async fn steps(of: &EventType, first: Value) -> Vec<Value> {
    let mut replies = vec![of.post("/search").json(&first).await.ok()];
    while let Some(rest) = replies
        .last()
        .map(|it| &it["rest"])
        .filter(|it| **it != json!([]))
    {
        let next = first.clone().without("from").with(json!({"rest": rest}));
        replies.push(of.post("/search").json(&next).await.ok());
        assert!(replies.len() < 200, "the search does not end");
    }
    replies
}

fn items(replies: &[Value]) -> Vec<Value> {
    let each = replies
        .iter()
        .map(|it| it["items"].as_array().unwrap().clone());
    each.flatten().collect()
}

fn total(replies: &[Value], member: &str) -> i64 {
    replies.iter().map(|it| it[member].as_i64().unwrap()).sum()
}

async fn events_come_in_the_order_of_their_times_whatever_the_step(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(user_partitioned("orders", 3)).await;
    assert!(items(&steps(&orders, json!({})).await).is_empty());
    let mut random = fastrand::Rng::with_seed(24);
    for batch in 0..30 {
        let events = (0..10).map(|n| event_in(random.u32(0..3), batch * 10 + n));
        let call = orders.try_publish(Vec::from_iter(events));
        call.header("idempotency-key", &batch.to_string())
            .await
            .expect(200);
    }

    let all = items(&steps(&orders, json!({"limit": 1000})).await);
    assert_eq!(all.len(), 300);
    let place =
        |it: &Value| ["appended_at", "partition", "offset"].map(|name| it[name].to_string());
    assert!(all.is_sorted_by_key(place));
    let in_sevens = steps(&orders, json!({"limit": 7})).await;
    assert_eq!(items(&in_sevens), all);
    let first = &in_sevens[..1];
    assert_eq!(
        total(&in_sevens, "searched"),
        total(first, "searched") + total(first, "remaining")
    );

    let time = &all[150]["appended_at"];
    let start = all
        .iter()
        .position(|it| it["appended_at"] == *time)
        .unwrap();
    assert_eq!(
        items(&steps(&orders, json!({"from": time})).await),
        all[start..]
    );

    // It fails on one event in a hundred.
    let filter = "100 / (event.n % 100) == 100";
    let filtered = steps(&orders, json!({"filter": filter, "limit": 1})).await;
    let numbers = Vec::from_iter(items(&filtered).iter().map(|it| it["event"]["n"].clone()));
    assert_eq!(numbers, [1, 101, 201]);
    assert_eq!(total(&filtered, "filter_failures"), 3);
}

#[tokio::test]
async fn a_reply_is_bounded_and_keeps_the_events_text() {
    let node = Backend::Embedded.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    orders
        .post("/events")
        .body(r#"{"id":18446744073709551615,"total":19.90}"#)
        .await
        .expect(200);
    for _ in 0..12 {
        orders.publish([json!({"text": "x".repeat(900_000)})]).await;
    }
    let first = orders.post("/search").json(&json!({"limit": 1})).await;
    assert!(
        first
            .to_string()
            .contains(r#"{"id":18446744073709551615,"total":19.90}"#)
    );
    let replies = steps(&orders, json!({})).await;
    assert_eq!(items(&replies).len(), 13);
    assert!(replies.iter().all(|it| it.to_string().len() < 5 << 20));

    let range = json!({"partition": "0", "after": "BEGIN", "through": "END"});
    for (request, cause) in [
        (json!({"filter": "event.n >"}), "filter"),
        (json!({"limit": 0}), "limit"),
        (json!({"from": "2026-01-01T00:00:00Z", "rest": []}), "rest"),
        (json!({"rest": [range, range]}), "more than one"),
        (
            json!({"rest": [range.clone().with(json!({"partition": "7"}))]}),
            "7",
        ),
        (
            json!({"rest": [range.clone().with(json!({"through": offset(99)}))]}),
            "99",
        ),
    ] {
        orders
            .post("/search")
            .json(&request)
            .await
            .refused(422, cause);
    }
}

async fn a_stream_starts_before_the_end_of_every_partition(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(user_partitioned("orders", 3)).await;
    orders
        .publish((0..5).map(|n| event_in(0, n)).chain([event_in(2, 9)]))
        .await;
    let batches = orders.stream("last=2&until=end").await.rest().await;
    let mut numbers = Vec::from_iter(batches.iter().flat_map(Batch::numbers));
    numbers.sort();
    assert_eq!(numbers, [3, 4, 9]);
    for query in ["last=-1", "last=2&from=begin"] {
        orders
            .get(&format!("/events?{query}"))
            .await
            .refused(422, "last");
    }
}
