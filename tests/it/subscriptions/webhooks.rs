//! What a webhook sends, and how it deals with each kind of answer.

use std::time::Duration;

use super::*;

on_both_backends!(
    a_failing_event_holds_up_its_own_partition_until_it_is_parked,
    only_the_event_at_fault_is_parked_from_a_batch,
);

async fn a_failing_event_holds_up_its_own_partition_until_it_is_parked(backend: Backend) {
    let node = backend.start(&[ALLOW_LOOPBACK]).await;
    let orders = filled(&node, "orders", 2, 0).await;
    orders
        .publish([events_in(0, -1..2), events_in(1, 10..13)].concat())
        .await;
    let receiver =
        Receiver::start(|push| Answer::Status(if push.numbers() == [-1] { 500 } else { 200 }))
            .await;
    let hook = node
        .subscribe_with(&["orders"], receiver.webhook(json!({"max_attempts": 3})))
        .await;

    let pushes = receiver.until(8).await;
    let of = |partition| {
        Vec::from_iter(
            pushes
                .iter()
                .filter(|push| push.header("x-rioni-partition") == partition),
        )
    };
    let sent = |partition| {
        Vec::from_iter(
            of(partition)
                .iter()
                .map(|push| (push.numbers()[0], push.attempt())),
        )
    };
    assert_eq!(sent("0"), [(-1, 1), (-1, 2), (-1, 3), (0, 1), (1, 1)]);
    assert_eq!(sent("1"), [(10, 1), (11, 1), (12, 1)]);
    let ids = Vec::from_iter(of("0").iter().map(|push| push.header("webhook-id")));
    assert!(ids[0] == ids[2] && ids[2] != ids[3], "{ids:?}");

    hook.until_stats("unconsumed_events", json!([0, 0])).await;
    let (letters, failure) = (
        dead_letters(&hook).await,
        hook.delivery_stats().await["last_failure"].take(),
    );
    assert_eq!(column(&letters, "offset"), json!([offset(0)]));
    assert!(
        letters[0]["reason"].to_string().contains("500"),
        "{letters}"
    );
    assert_eq!([&failure["status"], &failure["attempt"]], [500, 3]);
    assert_eq!(failure["cursor"], position("orders", 0, &offset(0)));
}

async fn only_the_event_at_fault_is_parked_from_a_batch(backend: Backend) {
    let node = backend.start(&[ALLOW_LOOPBACK]).await;
    filled(&node, "orders", 1, 6).await;
    for ordering in ["partition", "none"] {
        let receiver = Receiver::start(|push| {
            Answer::Status(if push.numbers().contains(&1) {
                422
            } else {
                200
            })
        })
        .await;
        let settings = json!({"batch_limit": 3, "max_attempts": 2, "ordering": ordering});
        let hook = node
            .subscribe_with(&["orders"], receiver.webhook(settings))
            .await;
        hook.until_stats("unconsumed_events", json!([0])).await;
        let mut batches = Vec::from_iter(receiver.pushes().iter().map(Push::numbers));
        batches.sort();
        assert_eq!(
            batches,
            [&[0][..], &[0, 1, 2], &[1], &[2], &[3, 4, 5]],
            "{ordering}"
        );
        assert_eq!(
            column(&dead_letters(&hook).await, "offset"),
            json!([offset(1)])
        );
    }
}

#[tokio::test]
async fn a_dead_endpoint_takes_its_own_slots_and_no_others() {
    let node = Backend::Embedded.start(&[ALLOW_LOOPBACK]).await;
    filled(&node, "orders", 1, 10).await;
    let (dead, well) = (
        Receiver::start(|_| Answer::Never).await,
        Receiver::accepting().await,
    );
    let settings = json!({"ordering": "none", "max_concurrency": 4, "timeout_seconds": 60});
    node.subscribe_with(&["orders"], dead.webhook(settings))
        .await;
    dead.until(4).await;
    node.subscribe_with(&["orders"], well.webhook(json!({})))
        .await;
    assert_eq!(well.numbers(10).await, Vec::from_iter(0..10));
    assert_eq!(dead.pushes().len(), 4);

    let settings = json!({"timeout_seconds": 1, "max_attempts": 1});
    let impatient = node
        .subscribe_with(&["orders"], dead.webhook(settings))
        .await;
    eventually("a timeout", async || {
        dead_letters(&impatient)
            .await
            .to_string()
            .contains("no reply within 1 s")
    })
    .await;
}

#[tokio::test]
async fn it_keeps_to_its_rate_and_to_retry_after() {
    let node = Backend::Embedded.start(&[ALLOW_LOOPBACK]).await;
    filled(&node, "orders", 1, 6).await;
    let capped = Receiver::accepting().await;
    let busy = Receiver::start(|push| match (push.numbers()[0], push.attempt()) {
        (0, 1) => Answer::With(429, "retry-after", "1".to_owned()),
        _ => Answer::Status(200),
    })
    .await;
    let start = std::time::Instant::now();
    node.subscribe_with(
        &["orders"],
        capped.webhook(json!({"ordering": "none", "max_requests_per_second": 5})),
    )
    .await;
    node.subscribe_with(
        &["orders"],
        busy.webhook(json!({"ordering": "none", "max_concurrency": 1})),
    )
    .await;
    assert!(capped.until(6).await[5].at - start >= Duration::from_millis(950));
    // The wish holds for the endpoint, and not just for the one event.
    let pushes = busy.until(7).await;
    assert!(pushes[1].at - pushes[0].at >= Duration::from_secs(1));
}

#[tokio::test]
async fn it_follows_no_redirect_and_checks_what_a_name_resolves_to() {
    let elsewhere = Receiver::accepting().await;
    let location = elsewhere.url.clone();
    let redirecting =
        Receiver::start(move |_| Answer::With(307, "location", location.clone())).await;
    let by_name = json!({"url": elsewhere.url.replace("127.0.0.1", "localhost")});
    for (flags, members, cause) in [
        (
            &[ALLOW_LOOPBACK][..],
            redirecting.webhook(json!({})),
            "redirects are not followed",
        ),
        (
            &[],
            elsewhere.webhook(by_name.clone()),
            "--webhook-allow-network",
        ),
    ] {
        let node = Backend::Embedded.start(flags).await;
        filled(&node, "orders", 1, 1).await;
        let hook = node.subscribe_with(&["orders"], members).await;
        eventually(cause, async || {
            hook.delivery_stats().await["last_failure"]
                .to_string()
                .contains(cause)
        })
        .await;
    }
    assert!(elsewhere.pushes().is_empty());

    let node = Backend::Embedded.start(&[ALLOW_LOOPBACK]).await;
    filled(&node, "orders", 1, 1).await;
    node.subscribe_with(&["orders"], elsewhere.webhook(by_name))
        .await;
    assert_eq!(elsewhere.numbers(1).await, [0]);
}

#[tokio::test]
async fn another_node_takes_over_from_a_dead_one() {
    let storage = Backend::Kafka.storage().await;
    let mut one = storage.start(&[ALLOW_LOOPBACK]).await;
    filled(&one, "orders", 1, 3).await;
    let receiver = Receiver::start(|push| match (push.numbers()[0], push.attempt()) {
        (1, 1) => Answer::Never,
        _ => Answer::Status(200),
    })
    .await;
    one.subscribe_with(&["orders"], receiver.webhook(json!({"timeout_seconds": 3})))
        .await;
    receiver.until(2).await;
    one.kill();
    let _other = storage.start(&[ALLOW_LOOPBACK]).await;
    assert_eq!(receiver.numbers(4).await, [0, 1, 1, 2]);
}

#[tokio::test]
async fn a_stuck_partition_with_a_large_backlog_holds_up_no_other() {
    let node = Backend::Embedded
        .start(&[ALLOW_LOOPBACK, "--stream-buffer-bytes=65536"])
        .await;
    let orders = filled(&node, "orders", 2, 0).await;
    let large = |event: Value| event.with(json!({"padding": "x".repeat(20_000)}));
    orders
        .publish(events_in(0, -60..0).into_iter().map(large))
        .await;
    let receiver = Receiver::start(|push| {
        if push.numbers()[0] < 0 {
            Answer::Never
        } else {
            Answer::Status(200)
        }
    })
    .await;
    let settings = json!({"max_open_events": 20, "timeout_seconds": 60});
    node.subscribe_with(&["orders"], receiver.webhook(settings))
        .await;
    for n in 0..3 {
        receiver.until(n as usize + 1).await;
        orders.publish(events_in(1, n..n + 1)).await;
    }
    assert_eq!(receiver.numbers(4).await, [-60, 0, 1, 2]);
}
