//! Events that are put off.

use std::time::{Duration, Instant};

use futures_util::future::join_all;

use super::*;
use crate::operation::{Protocol, behind_proxy};

on_both_backends!(
    an_event_comes_at_its_time_and_takes_no_place_until_then,
    deferring_spends_no_attempt_and_a_release_backs_off,
    an_ordered_webhook_sends_delayed_events_in_order_and_in_batches,
    a_reset_drops_scheduled_events_only_if_asked_to,
    giving_up_the_order_frees_the_events_behind_one_that_is_not_due,
);

const FAR: &str = "2999-01-01T00:00:00+02:00";

async fn an_event_comes_at_its_time_and_takes_no_place_until_then(backend: Backend) {
    let mut node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let settings = json!({"not_before": "job.at", "max_open_events": 2});
    let jobs = node.subscribe_with(&["orders"], queue(settings)).await;
    let at = |n: i64, at: Value| json!({"n": n, "job": {"at": at}});
    let due_ms = now_ms() + 4000;
    orders.publish((0..20).map(|n| at(n, FAR.into()))).await;
    orders
        .publish([
            at(20, time(due_ms).into()),
            at(21, "tomorrow".into()),
            at(22, Value::Null),
            json!({"n": 23}),
            json!({"n": 24, "job": [{"at": FAR}]}),
        ])
        .await;

    let mut numbers = work_off(&jobs, 2).await;
    node.restart().await;
    numbers.extend(work_off(&jobs, 1).await);
    assert!(now_ms() >= due_ms);
    numbers.sort();
    assert_eq!(numbers, [20, 22, 23]);
    let letters = dead_letters(&jobs).await;
    let mut parked = leased_numbers(letters.as_array().unwrap());
    parked.sort();
    assert_eq!(parked, [21, 24]);
    assert!(
        letters[0]["reason"].to_string().contains("RFC 3339"),
        "{letters}"
    );

    let stats = jobs.get("/stats").query("show_time_lag", "true").await.ok();
    let partition = &stats["items"][0]["partitions"][0];
    assert_eq!(
        [
            &partition["unconsumed_events"],
            &partition["consumer_lag_seconds"],
            &stats["delivery"]["waiting_events"]
        ],
        [20, 0, 20]
    );
    assert_eq!(jobs.committed().await, [-1]);
}

async fn deferring_spends_no_attempt_and_a_release_backs_off(backend: Backend) {
    let node = backend.start(&[]).await;
    filled(&node, "orders", 1, 2).await;
    let settings = json!({"max_attempts": 2, "max_open_events": 1, "min_backoff_ms": 1500});
    let jobs = node.subscribe_with(&["orders"], queue(settings)).await;
    let first = jobs.receive_exactly(1).await;
    for (seconds, cause) in [
        (Value::Null, "is required"),
        (json!(31_622_401), "from 0 to"),
    ] {
        let ack = json!({"receipt": first[0]["receipt"], "action": "defer", "seconds": seconds});
        jobs.post("/acks")
            .json(&json!({"items": [ack]}))
            .await
            .refused(422, cause);
    }
    let a_year = json!({"action": "defer", "seconds": 31_622_400});
    assert_eq!(jobs.ack(&first, a_year).await, json!(["done"]));
    assert_eq!(jobs.ack(&first, accept()).await, json!(["stale"]));

    let mut lease = jobs.receive_exactly(1).await;
    for (ack, wait_ms, attempt) in [
        (json!({"action": "defer", "seconds": 1}), 1000, 1),
        (json!({"action": "release"}), 1500, 2),
        (json!({"action": "defer", "seconds": 0}), 0, 2),
    ] {
        let asked_at = Instant::now();
        jobs.ack(&lease, ack).await;
        lease = jobs.receive_exactly(1).await;
        assert!(asked_at.elapsed() >= Duration::from_millis(wait_ms));
        assert_eq!(
            [&lease[0]["event"]["n"], &lease[0]["attempt"]],
            [1, attempt]
        );
    }
}

async fn an_ordered_webhook_sends_delayed_events_in_order_and_in_batches(backend: Backend) {
    let node = backend.start(&[ALLOW_LOOPBACK]).await;
    let orders = filled(&node, "orders", 1, 0).await;
    let receiver = Receiver::accepting().await;
    let settings = json!({"delay_seconds": 3, "batch_limit": 10, "max_open_events": 10});
    let hook = node
        .subscribe_with(&["orders"], receiver.webhook(settings))
        .await;
    let published_at = Instant::now();
    orders.publish(events_in(0, 0..40)).await;

    hook.until_stats("unconsumed_events", json!([0])).await;
    let pushes = receiver.pushes();
    assert!(pushes[0].at - published_at >= Duration::from_secs(3));
    assert_eq!(receiver.numbers(1).await, Vec::from_iter(0..40));
    assert!(pushes.len() < 10, "{} requests", pushes.len());
}

async fn giving_up_the_order_frees_the_events_behind_one_that_is_not_due(backend: Backend) {
    let node = backend.start(&[ALLOW_LOOPBACK]).await;
    let orders = node.create(undefined("orders")).await;
    orders.publish([json!({"n": 0, "at": FAR})]).await;
    orders.publish(numbered(1..1500)).await;
    let receiver = Receiver::accepting().await;
    let ordered =
        |how| receiver.webhook(json!({"not_before": "at", "ordering": how, "batch_limit": 500}));
    let hook = node.subscribe_with(&["orders"], ordered("partition")).await;
    hook.until_delivery_stats("waiting_events", 1500).await;
    assert!(receiver.pushes().is_empty());

    hook.put(&hook.get("").await.ok().with(ordered("none")))
        .await
        .expect(204);
    hook.until_delivery_stats("open_events", 1).await;
    let mut numbers = receiver.numbers(1).await;
    numbers.sort();
    assert_eq!(numbers, Vec::from_iter(1..1500));
}

async fn a_reset_drops_scheduled_events_only_if_asked_to(backend: Backend) {
    const KEPT: &str = "SELECT count(*) FROM kept_events";
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    orders.publish(numbered(0..6000)).await;
    let jobs = node
        .subscribe_with(&["orders"], queue(json!({"delay_seconds": 86_400})))
        .await;
    jobs.until_delivery_stats("waiting_events", 6000).await;

    let to = [position("orders", 0, &offset(5989))];
    jobs.reset(&to).await;
    assert_eq!(jobs.committed().await, [-1]);
    jobs.until_delivery_stats("waiting_events", 6000).await;
    assert_eq!(in_store(backend, &node, KEPT).await, Some(6000));

    jobs.reset_dropping_waiting(&to).await;
    jobs.until_delivery_stats("waiting_events", 10).await;
    assert_eq!(jobs.committed().await, [5989]);
    assert_eq!(in_store(backend, &node, KEPT).await, Some(10));
    jobs.delete("").await.expect(204);
    eventually("the copies to go", async || {
        in_store(backend, &node, KEPT).await == Some(0)
    })
    .await;
}

#[tokio::test]
async fn a_slow_link_to_the_store_shortens_no_deferral() {
    let node = Backend::Kafka.start(&[]).await;
    filled(&node, "orders", 1, 50).await;
    let jobs = node
        .subscribe_with(&["orders"], queue(json!({"lease_seconds": 600})))
        .await;
    let leases = jobs.receive_exactly(50).await;
    let (_process, far, _link) = behind_proxy(node.storage(), Protocol::Slow, "600000").await;
    let far = far.subscription(&jobs.id);
    far.ack(&leases[..1], json!({"action": "renew"})).await;

    // They are spread out, so that some come while the store's time is on its way.
    let defer = async |(lease, index): (&Value, u64)| {
        tokio::time::sleep(Duration::from_millis(30 * index)).await;
        let (asked_ms, ack) = (now_ms(), json!({"action": "defer", "seconds": 3600}));
        assert_eq!(
            far.ack(std::slice::from_ref(lease), ack).await,
            json!(["done"])
        );
        (lease["event"]["n"].clone(), asked_ms)
    };
    for (offset, asked_ms) in join_all(leases.iter().zip(0..).map(defer)).await {
        let due = format!("SELECT due_at FROM kept_events WHERE event_offset = {offset}");
        let due_ms = in_store(Backend::Kafka, &node, &due).await.unwrap();
        assert!(due_ms - asked_ms >= 3_600_000, "{} ms", due_ms - asked_ms);
    }
}

#[tokio::test]
async fn past_their_limit_waiting_events_take_places_and_none_can_be_deferred() {
    let node = Backend::Embedded.start(&["--max-waiting-events=3"]).await;
    let orders = node.create(undefined("orders")).await;
    let jobs = node
        .subscribe_with(
            &["orders"],
            queue(json!({"not_before": "at", "max_open_events": 2})),
        )
        .await;
    orders.publish([json!({"n": 0})]).await;
    orders
        .publish((1..9).map(|n| json!({"n": n, "at": FAR})))
        .await;
    let lease = jobs.receive_exactly(1).await;
    jobs.until_delivery_stats("open_events", 5).await;

    let stats = jobs.delivery_stats().await;
    assert_eq!(stats["waiting_events"], 3);
    assert!(
        stats["held_up"]
            .to_string()
            .contains("--max-waiting-events"),
        "{stats}"
    );
    let defer = json!({"action": "defer", "seconds": 60});
    assert_eq!(jobs.ack(&lease, defer).await, json!(["too_many_waiting"]));
    assert_eq!(jobs.ack(&lease, accept()).await, json!(["done"]));
    assert!(jobs.receive(9, 1).await.is_empty());
}

#[tokio::test]
async fn an_avro_timestamp_is_a_time() {
    let node = Backend::Embedded.start(&[]).await;
    let field = json!({"name": "n", "type": {"type": "long", "logicalType": "timestamp-millis"}});
    // The year 2527, and the first millisecond.
    avro_orders(
        &node,
        field,
        &[vec![0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x08], vec![2]],
    )
    .await;
    let jobs = node
        .subscribe_with(&["orders"], queue(json!({"not_before": "n"})))
        .await;
    assert_eq!(work_off(&jobs, 1).await, [1]);
    assert_eq!(jobs.delivery_stats().await["waiting_events"], 1);
}
