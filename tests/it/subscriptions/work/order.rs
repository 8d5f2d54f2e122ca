//! Order by key.

use std::{
    collections::{HashMap, HashSet},
    sync::Mutex,
};

use futures_util::future::join_all;

use super::*;

on_both_backends!(
    many_workers_keep_each_keys_order,
    a_stuck_key_with_a_long_backlog_holds_up_no_other,
    a_webhook_keeps_each_keys_order_while_the_others_go_on,
);

fn of(key: &str, n: i64) -> Value {
    json!({"key": key, "n": n})
}

async fn many_workers_keep_each_keys_order(backend: Backend) {
    const EVENTS: i64 = 300;
    let node = backend.start(&[]).await;
    let other = match backend {
        Backend::Kafka => Some(node.storage().start(&[]).await),
        Backend::Embedded => None,
    };
    let orders = node.create(hashed("orders", 3)).await;
    let key = |n: i64| if n % 2 == 0 { 0 } else { n % 14 };
    orders
        .publish((0..EVENTS).map(|n| of(&key(n).to_string(), n)))
        .await;
    let settings =
        json!({"ordering": "key", "max_open_events": 12, "max_attempts": 99, "lease_seconds": 600});
    let jobs = node.subscribe_with(&["orders"], queue(settings)).await;
    let through = [
        jobs.clone(),
        other.as_ref().unwrap_or(&node).subscription(&jobs.id),
    ];

    let (held, accepted) = (Mutex::new(HashSet::new()), Mutex::new(Vec::new()));
    let work = async |worker: usize| {
        let mut rng = fastrand::Rng::with_seed(worker as u64);
        while accepted.lock().unwrap().len() < EVENTS as usize {
            let leases = through[worker % 2].receive(3, 1).await;
            for n in leased_numbers(&leases) {
                assert!(
                    held.lock().unwrap().insert(key(n)),
                    "{n} came beside another of its key"
                );
            }
            for (lease, n) in leases.iter().zip(leased_numbers(&leases)) {
                let ack = match rng.u8(..40) {
                    0 => json!({"action": "defer", "seconds": 1}),
                    1..4 => json!({"action": "release"}),
                    _ => accept(),
                };
                accepted
                    .lock()
                    .unwrap()
                    .extend((ack == accept()).then_some(n));
                held.lock().unwrap().remove(&key(n));
                let results = through[rng.usize(..2)]
                    .ack(std::slice::from_ref(lease), ack)
                    .await;
                assert_eq!(results, json!(["done"]));
            }
        }
    };
    within_deadline("the workers", join_all((0..6).map(work))).await;

    let mut last = HashMap::new();
    for n in accepted.into_inner().unwrap() {
        assert!(last.insert(key(n), n) < Some(n), "{n} came late");
    }
    assert_eq!(jobs.delivery_stats().await["open_events"], 0);
}

async fn a_stuck_key_with_a_long_backlog_holds_up_no_other(backend: Backend) {
    let mut node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let event = |id: Value, n: i64| json!({"buyer": {"id": id}, "n": n});
    orders.publish((0..50).map(|n| event(json!(7), n))).await;
    orders
        .publish([
            event(json!("b"), 50),
            json!({"n": 51}),
            event(json!("7"), 52),
        ])
        .await;
    let settings = json!({"ordering": "key", "ordering_key": "buyer.id", "max_open_events": 5, "lease_seconds": 600});
    let jobs = node.subscribe_with(&["orders"], queue(settings)).await;

    let leases = jobs.receive_exactly(3).await;
    assert_eq!(leased_numbers(&leases), [0, 50, 51]);
    jobs.ack(&leases[1..], accept()).await;
    jobs.until_delivery_stats("waiting_events", 50).await;
    assert_eq!(jobs.committed().await, [-1]);
    node.restart().await;
    assert!(jobs.receive(9, 0).await.is_empty());

    jobs.ack(&leases[..1], json!({"action": "reject"})).await;
    assert_eq!(
        work_off(&jobs, 50).await,
        Vec::from_iter((1..50).chain([52]))
    );
    let changed = jobs
        .get("")
        .await
        .ok()
        .with(queue(json!({"ordering": "key", "ordering_key": "n"})));
    jobs.put(&changed).await.refused(422, "ordering_key");
}

async fn a_webhook_keeps_each_keys_order_while_the_others_go_on(backend: Backend) {
    let node = backend.start(&[ALLOW_LOOPBACK]).await;
    let orders = node.create(hashed("orders", 1)).await;
    orders.publish((0..20).map(|n| of("a", n))).await;
    orders.publish((20..40).map(|n| of("b", n))).await;
    let has_passed = std::sync::Arc::new(Mutex::new(false));
    // The first key fails until the whole of the second has come.
    let receiver = Receiver::start(move |push| {
        let (n, mut has_passed) = (push.numbers()[0], has_passed.lock().unwrap());
        *has_passed |= n == 39;
        Answer::Status(if n >= 20 || *has_passed { 200 } else { 500 })
    })
    .await;
    let settings = json!({"ordering": "key", "max_open_events": 6, "max_attempts": 1000});
    let hook = node
        .subscribe_with(&["orders"], receiver.webhook(settings))
        .await;

    hook.until_stats("unconsumed_events", json!([0])).await;
    let (mut first, second): (Vec<_>, Vec<_>) = receiver
        .numbers(40)
        .await
        .into_iter()
        .partition(|n| *n < 20);
    first.dedup();
    assert_eq!([first, second].concat(), Vec::from_iter(0..40));
}

#[tokio::test]
async fn a_replayed_event_waits_for_its_key_and_a_reset_frees_those_behind_it() {
    let node = Backend::Embedded.start(&[]).await;
    let (orders, returns) = (
        node.create(hashed("orders", 1)).await,
        node.create(hashed("returns", 1)).await,
    );
    orders.publish([of("a", 0), of("a", 1)]).await;
    let jobs = node
        .subscribe_with(&["orders", "returns"], queue(json!({"ordering": "key"})))
        .await;
    jobs.ack(&jobs.receive_exactly(1).await, json!({"action": "reject"}))
        .await;
    let second = jobs.receive_exactly(1).await;
    jobs.post("/dead-letters/replay").await.ok();
    jobs.until_delivery_stats("open_events", 2).await;
    assert!(jobs.receive(9, 0).await.is_empty());

    jobs.ack(&second, json!({"action": "defer", "seconds": 3600}))
        .await;
    returns.publish([of("a", 2)]).await;
    jobs.until_delivery_stats("waiting_events", 3).await;
    jobs.reset_dropping_waiting(&[position("orders", 0, &offset(1))])
        .await;
    assert_eq!(work_off(&jobs, 2).await, [0, 2]);
}

#[tokio::test]
async fn paths_that_cannot_work_as_meant_get_a_warning() {
    let node = Backend::Embedded.start(&[]).await;
    let schema = json!({"properties": {"key": {"type": "string"}, "buyer": {"type": "string"}, "run_at": {"type": "integer"},
        "jobs": {"type": "array", "items": {"properties": {"at": {"type": "string"}}}}}});
    node.create(hashed("orders", 2).with_schema(schema)).await;
    for (group, (settings, expected)) in [
        (json!({"ordering": "key", "ordering_key": "key"}), None),
        (
            json!({"ordering": "key", "ordering_key": "buyer"}),
            Some("in order only within each"),
        ),
        (
            json!({"not_before": "runAt"}),
            Some("did you mean 'run_at'"),
        ),
        (json!({"not_before": "run_at"}), Some("is a number")),
        (json!({"not_before": "jobs.at"}), Some("through an array")),
    ]
    .into_iter()
    .enumerate()
    {
        let body = subscription(&["orders"])
            .with(queue(settings))
            .with(json!({"consumer_group": group.to_string()}));
        let warnings = node
            .post("/subscriptions")
            .json(&body)
            .await
            .expect(201)
            .warnings();
        assert!(
            expected.map_or(warnings.is_empty(), |text| warnings.contains(text)),
            "{expected:?}: {warnings}"
        );
    }
}
