//! Filters on subscriptions.

use super::*;

on_both_backends!(
    cursors_pass_what_is_filtered_out_and_failures_count_once,
    failures_are_parked_once_and_replayed_through_the_mended_filter,
    a_partition_waits_at_a_failure_that_has_no_room,
);

async fn cursors_pass_what_is_filtered_out_and_failures_count_once(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let totals = [
        json!(5),
        json!(150),
        json!("secret"),
        json!(100.5),
        json!([]),
        json!(7),
    ];
    orders
        .publish(
            (0..)
                .zip(totals)
                .map(|(n, total)| json!({"n": n, "total": total})),
        )
        .await;
    let large = node
        .subscribe_with(&["orders"], json!({"filter": "event.total > 100"}))
        .await;

    // What this stream has read is read again by the next.
    let mut careless = large.stream("commit_timeout=1").await;
    careless.batch().await;
    hang_up(careless).await;
    for _ in 0..2 {
        let mut consumer = large.stream("").await;
        assert_eq!(consumer.consume(2).await, [1, 3]);
        large.until_stats("unconsumed_events", json!([0])).await;
        let stats = &large.stats().await[0];
        assert_eq!(stats["filter_failures"], 2);
        let last = stats["last_filter_failure"].as_str().unwrap();
        assert!(last.starts_with(&offset(4)), "{last}");
        hang_up(consumer).await;
        large.reset(&[position("orders", 0, "BEGIN")]).await;
        assert!(large.stats().await[0].get("filter_failures").is_none());
    }
}

#[tokio::test]
async fn a_changed_filter_ends_the_streams_that_have_the_old_one() {
    let node = Backend::Embedded.start(&[]).await;
    let orders = filled(&node, "orders", 1, 2).await;
    let odd = node
        .subscribe_with(&["orders"], json!({"filter": "event.n % 2 == 1"}))
        .await;
    let mut consumer = odd.stream("").await;
    assert_eq!(consumer.consume(1).await, [1]);

    let stored = odd.get("").await.ok();
    odd.put(&stored.clone().without("filter")).await.expect(204);
    assert_eq!(odd.get("").await.ok()["filter"], stored["filter"]);
    odd.put(&stored.with(json!({"filter": ""})))
        .await
        .expect(204);
    expect_closing(consumer.stream, "filter").await;
    orders.publish(events_in(0, 2..4)).await;
    assert_eq!(odd.stream("").await.consume(2).await, [2, 3]);
}

const AS_NUMBER: &str = "event.total > 100";
const MENDED: &str = "double(event.total) > 100";

/// Events with these totals, numbered from 0.
async fn with_totals(node: &Node, totals: Value) {
    let totals = (0..).zip(totals.as_array().unwrap());
    let orders = node.create(undefined("orders")).await;
    orders
        .publish(totals.map(|(n, total)| json!({"n": n, "total": total})))
        .await;
}

fn parking_failures() -> Value {
    json!({"filter": AS_NUMBER, "on_filter_failure": "park"})
}

async fn until_letters(of: &Subscription, count: usize) -> Value {
    eventually(&format!("{count} letters"), async || {
        dead_letters(of).await.as_array().unwrap().len() >= count
    })
    .await;
    dead_letters(of).await
}

async fn mend_and_replay(subscription: &Subscription, count: usize) {
    let stored = subscription.get("").await.ok();
    let mended = stored
        .without("on_filter_failure")
        .with(json!({"filter": MENDED}));
    subscription.put(&mended).await.expect(204);
    assert_eq!(subscription.get("").await.ok()["on_filter_failure"], "park");
    let replayed = subscription.post("/dead-letters/replay").await.ok();
    assert_eq!(replayed["replayed"], count);
}

async fn failures_are_parked_once_and_replayed_through_the_mended_filter(backend: Backend) {
    let node = backend.start(&[ALLOW_LOOPBACK]).await;
    with_totals(&node, json!([150, "5", "secret", 7, "200", 300])).await;
    let receiver = Receiver::accepting().await;
    let mut all = Vec::new();
    for delivery in [json!({}), queue(json!({})), receiver.webhook(json!({}))] {
        let members = parking_failures().with(delivery);
        all.push(node.subscribe_with(&["orders"], members).await);
    }
    let (streamed, jobs) = (&all[0], &all[1]);

    // What this stream has read is read again by the next.
    let mut careless = streamed.stream("commit_timeout=1").await;
    careless.batch().await;
    hang_up(careless).await;
    let mut consumer = streamed.stream("").await;
    assert_eq!(consumer.consume(2).await, [0, 5]);
    hang_up(consumer).await;
    let leases = jobs.receive_exactly(2).await;
    assert_eq!(leased_numbers(&leases), [0, 5]);
    jobs.ack(&leases, json!({"action": "accept"})).await;
    assert_eq!(receiver.numbers(2).await, [0, 5]);

    for subscription in &all {
        let letters = until_letters(subscription, 3).await;
        assert_eq!(column(&column(&letters, "event"), "n"), json!([1, 2, 4]));
        assert_eq!(letters[0]["offset"], offset(1));
        let reason = "The filter failed: \">\" does not apply to string and int";
        assert_eq!(letters[1]["reason"], reason);
        subscription
            .until_stats("unconsumed_events", json!([0]))
            .await;
        assert_eq!(subscription.stats().await[0]["filter_failures"], 3);
        mend_and_replay(subscription, 3).await;
    }

    // The mended filter drops "5", fails on "secret" once more, and passes "200".
    assert_eq!(streamed.stream("").await.consume(1).await, [4]);
    assert_eq!(leased_numbers(&jobs.receive_exactly(1).await), [4]);
    assert_eq!(receiver.numbers(3).await, [0, 5, 4]);
    for subscription in &all {
        let letters = until_letters(subscription, 4).await;
        assert_eq!(column(&column(&letters, "event"), "n"), json!([1, 2, 4, 2]));
        assert!(letters[3]["reason"].as_str().unwrap().contains("double()"));
    }
}

async fn a_partition_waits_at_a_failure_that_has_no_room(backend: Backend) {
    let node = backend.start(&["--max-dead-letters=1"]).await;
    with_totals(&node, json!(["a", 101, "b", 102])).await;
    let members = parking_failures().with(queue(json!({})));
    let jobs = node.subscribe_with(&["orders"], members).await;
    let leases = jobs.receive_exactly(1).await;
    assert_eq!(leased_numbers(&leases), [1]);
    jobs.ack(&leases, json!({"action": "accept"})).await;
    assert!(jobs.receive(1, 2).await.is_empty());
    assert_eq!(jobs.committed().await, [1]);

    let first = dead_letters(&jobs).await[0]["id"].take();
    let path = format!("/dead-letters/{}", first.as_str().unwrap());
    jobs.delete(&path).await.expect(204);
    assert_eq!(leased_numbers(&jobs.receive_exactly(1).await), [3]);
    assert_eq!(dead_letters(&jobs).await[0]["event"]["n"], 2);
}

#[tokio::test]
async fn parking_is_an_option_that_a_put_may_change() {
    let node = Backend::Embedded.start(&[]).await;
    with_totals(&node, json!(["a", 101])).await;
    let large = node
        .subscribe_with(&["orders"], json!({"filter": AS_NUMBER}))
        .await;
    let stored = large.get("").await.ok();
    assert!(stored.get("on_filter_failure").is_none());
    let mut skipping = large.stream("commit_timeout=1").await;
    skipping.batch().await;
    hang_up(skipping).await;
    assert_eq!(dead_letters(&large).await, json!([]));

    let with = |choice: &str| stored.with(json!({"on_filter_failure": choice}));
    large.put(&with("keep")).await.refused(400, "skip, park");
    let again = node.post("/subscriptions").json(&with("park"));
    again.await.refused(409, "another filter");
    large.put(&with("park")).await.expect(204);
    large.reset(&[position("orders", 0, "BEGIN")]).await;
    assert_eq!(large.stream("").await.consume(1).await, [1]);
    assert_eq!(dead_letters(&large).await[0]["event"]["n"], 0);
    large.put(&with("skip")).await.expect(204);
    assert!(large.get("").await.ok().get("on_filter_failure").is_none());
}
