//! Work queues.

use futures_util::future::join_all;

use super::*;

on_both_backends!(
    many_workers_share_one_partition,
    each_action_does_its_part,
    leases_and_attempts_outlive_the_node,
    the_window_is_bounded_and_one_slow_event_holds_up_no_other,
);

fn action(name: &str) -> Value {
    json!({"action": name})
}

async fn many_workers_share_one_partition(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = filled(&node, "orders", 1, 0).await;
    let jobs = node.subscribe_with(&["orders"], queue(json!({}))).await;
    assert!(jobs.receive(5, 0).await.is_empty());
    let workers = join_all((0..6).map(|_| jobs.receive_exactly(5)));
    let (shares, ()) = tokio::join!(workers, orders.publish(events_in(0, 0..30)));
    let mut numbers = leased_numbers(&shares.concat());
    numbers.sort();
    assert_eq!(numbers, Vec::from_iter(0..30));
    for lease in shares.concat() {
        let n = lease["event"]["n"].as_i64().unwrap();
        assert_eq!(
            (&lease["cursor"], &lease["attempt"]),
            (&position("orders", 0, &offset(n)), &json!(1))
        );
    }
    assert_eq!(jobs.stats().await[0]["unconsumed_events"], 30);
    assert_eq!(jobs.delivery_stats().await["leased_events"], 30);
    join_all(shares.iter().map(|share| jobs.ack(share, action("accept")))).await;
    assert_eq!(jobs.stats().await[0]["unconsumed_events"], 0);
    assert_eq!(jobs.committed().await, [29]);
}

async fn each_action_does_its_part(backend: Backend) {
    let node = backend.start(&[]).await;
    filled(&node, "orders", 1, 5).await;
    let jobs = node
        .subscribe_with(
            &["orders"],
            queue(json!({"lease_seconds": 2, "max_attempts": 2})),
        )
        .await;
    let first = jobs.receive_exactly(5).await;
    let acks = [
        json!({"action": "renew", "seconds": 600}),
        action("accept"),
        action("release"),
        json!({"action": "reject", "reason": "no such\u{0} product"}),
    ];
    let items = first
        .iter()
        .zip(acks)
        .map(|(lease, ack)| ack.with(json!({"receipt": lease["receipt"]})));
    let mut items = Vec::from_iter(items);
    items.push(json!({"receipt": "junk", "action": "accept"}));
    jobs.post("/acks")
        .json(&json!({"items": items}))
        .await
        .refused(422, "junk");
    let reply = jobs
        .post("/acks")
        .json(&json!({"items": items[..4]}))
        .await
        .ok();
    assert_eq!(column(&reply["items"], "result"), json!(vec!["done"; 4]));

    // The released one comes at once, and the neglected one when its lease has run out.
    let second = jobs.receive_exactly(2).await;
    assert_eq!(leased_numbers(&second), [2, 4]);
    assert_eq!(column(&second.clone().into(), "attempt"), json!([2, 2]));
    assert_eq!(
        jobs.ack(&first[1..], action("accept")).await,
        json!(vec!["stale"; 4])
    );
    jobs.ack(&second[..1], action("release")).await;
    eventually("the exhausted events to be parked", async || {
        assert!(jobs.receive(5, 1).await.is_empty());
        dead_letters(&jobs).await.as_array().unwrap().len() == 3
    })
    .await;
    let letters = dead_letters(&jobs).await;
    assert_eq!(column(&column(&letters, "event"), "n"), json!([3, 2, 4]));
    for (letter, cause) in [(0, "product"), (1, "attempt 2"), (2, "attempt 2")] {
        assert!(
            letters[letter]["reason"].to_string().contains(cause),
            "{letters}"
        );
    }
    assert_eq!(jobs.committed().await, [-1]);
    assert_eq!(
        jobs.ack(&first[..1], action("accept")).await,
        json!(["done"])
    );
    assert_eq!(jobs.committed().await, [4]);

    jobs.post("/dead-letters/replay").await.expect(200);
    assert_eq!(leased_numbers(&jobs.receive_exactly(3).await), [3, 2, 4]);
}

async fn leases_and_attempts_outlive_the_node(backend: Backend) {
    let mut node = backend.start(&[]).await;
    let orders = filled(&node, "orders", 1, 2).await;
    let jobs = node
        .subscribe_with(&["orders"], queue(json!({"lease_seconds": 600})))
        .await;
    let leases = jobs.receive_exactly(2).await;
    jobs.ack(&leases[1..], action("release")).await;
    node.terminate().await;
    node.restart().await;
    orders.publish(events_in(0, 2..3)).await;
    let later = jobs.receive_exactly(2).await;
    assert_eq!(leased_numbers(&later), [1, 2]);
    assert_eq!(column(&later.into(), "attempt"), json!([2, 1]));
    assert_eq!(
        jobs.ack(&leases[..1], action("accept")).await,
        json!(["done"])
    );
}

async fn the_window_is_bounded_and_one_slow_event_holds_up_no_other(backend: Backend) {
    let node = backend.start(&[]).await;
    filled(&node, "orders", 1, 20).await;
    let members = queue(json!({"max_open_events": 3, "lease_seconds": 600}))
        .with(json!({"filter": "event.n != 9"}));
    let jobs = node.subscribe_with(&["orders"], members).await;
    let held = jobs.receive_exactly(3).await;
    assert!(jobs.receive(10, 1).await.is_empty());
    jobs.ack(&held[1..], action("accept")).await;
    for n in (3..20).filter(|n| *n != 9) {
        let lease = jobs.receive_exactly(1).await;
        assert_eq!(leased_numbers(&lease), [n]);
        jobs.ack(&lease, action("accept")).await;
    }
    assert_eq!(jobs.stats().await[0]["unconsumed_events"], 1);

    jobs.reset(&[position("orders", 0, &offset(17))]).await;
    assert_eq!(
        jobs.ack(&held[..1], action("accept")).await,
        json!(["stale"])
    );
    assert_eq!(leased_numbers(&jobs.receive_exactly(2).await), [18, 19]);
}

#[tokio::test]
async fn any_node_serves_any_worker_and_takes_over_the_reading() {
    let storage = Backend::Kafka.storage().await;
    let mut one = storage.start(&[]).await;
    filled(&one, "orders", 2, 1).await;
    let here = one
        .subscribe_with(&["orders"], queue(json!({"lease_seconds": 600})))
        .await;
    let leases = here.receive_exactly(2).await;
    let other = storage.start(&[]).await;
    one.kill();
    let there = other.subscription(&here.id);
    assert_eq!(
        there.ack(&leases, action("accept")).await,
        json!(["done", "done"])
    );
    other.event_type("orders").publish(events_in(1, 1..2)).await;
    assert_eq!(leased_numbers(&there.receive_exactly(1).await), [1]);
}

#[tokio::test]
async fn an_event_stays_open_while_there_is_no_room_for_its_letter() {
    let node = Backend::Embedded.start(&["--max-dead-letters=1"]).await;
    let orders = node.create(undefined("orders")).await;
    let text = r#"{"n":0,"fine":1.00000000000000000000010,"nul":"\u0000"}"#;
    orders
        .post("/events")
        .body(format!("[{text},{text}]"))
        .await
        .expect(200);
    let jobs = node.subscribe_with(&["orders"], queue(json!({}))).await;
    let reply = jobs
        .post("/receive")
        .json(&json!({"wait_seconds": 30}))
        .await;
    assert!(
        String::from_utf8_lossy(&reply.body).contains(text),
        "{reply}"
    );
    let leases = reply.ok()["items"].as_array().unwrap().clone();
    assert_eq!(
        jobs.ack(&leases, action("reject")).await,
        json!(["done", "dead_letters_full"])
    );
    assert_eq!(jobs.delivery_stats().await["open_events"], 1);
}
