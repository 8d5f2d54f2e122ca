//! The dry run of a reset.

use reqwest::Method;

use super::*;

on_both_backends!(
    a_queues_open_events_do_not_count_as_replayed,
    only_what_would_be_delivered_counts,
);

fn try_plan(subscription: &Subscription, positions: &[Value]) -> Call {
    let call = subscription.call(Method::PATCH, "/cursors?dry_run=true");
    call.json(&json!({"items": positions}))
}

/// The events replayed, those skipped, and whether that is exact.
async fn plan(subscription: &Subscription, partition: u32, to: &str) -> Value {
    let plan = try_plan(subscription, &[position("orders", partition, to)])
        .await
        .ok();
    json!([plan["replayed"], plan["skipped"], plan["exact"]])
}

async fn a_queues_open_events_do_not_count_as_replayed(backend: Backend) {
    let node = backend.start(&[]).await;
    filled(&node, "orders", 1, 200).await;
    let mail = node
        .subscribe_with(&["orders"], queue(json!({"lease_seconds": 600})))
        .await;
    let leases = mail.receive_exactly(200).await;
    mail.ack(&leases[1..], json!({"action": "accept"})).await;

    assert_eq!(
        plan(&mail, 0, "2001-01-01T00:00:00Z").await,
        json!([199, 0, true])
    );
    assert_eq!(plan(&mail, 0, "END").await, json!([0, 1, true]));
    assert_eq!(plan(&mail, 0, &offset(99)).await, json!([100, 1, true]));
    assert_eq!(mail.delivery_stats().await["leased_events"], 1);

    mail.reset(&[position("orders", 0, &offset(99))]).await;
    assert_eq!(
        leased_numbers(&mail.receive_exactly(100).await),
        Vec::from_iter(100..200)
    );
}

async fn only_what_would_be_delivered_counts(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = filled(&node, "orders", 2, 20).await;
    let keyed = orders.try_publish(events_in(0, 21..22));
    keyed.header("idempotency-key", "k").await.expect(200);
    let tenth = node
        .subscribe_with(&["orders"], json!({"filter": "event.n % 10 == 0"}))
        .await;
    let all = node.subscribe(&["orders"]).await;
    let addressed = orders.try_publish(events_in(0, 30..31));
    let tag = format!("consumer_subscription_id={}", tenth.id);
    addressed.header("x-consumer-tag", &tag).await.expect(200);

    assert_eq!(plan(&all, 0, "END").await, json!([0, 21, true]));
    assert_eq!(all.committed().await, [0; 0], "a dry run fixes no start");
    assert_eq!(plan(&tenth, 0, "END").await, json!([0, 3, true]));

    let to_end = try_plan(&tenth, &[position("orders", 1, "END")]).await.ok();
    assert_eq!(
        column(&to_end["items"], "cursor"),
        json!([position("orders", 1, &offset(19))])
    );
    tenth.reset(&[to_end["items"][0]["cursor"].clone()]).await;
    assert_eq!(plan(&tenth, 1, "BEGIN").await, json!([2, 0, true]));
    assert_eq!(plan(&tenth, 1, "END").await, json!([0, 0, true]));
    for misspelt in ["dry-run", "dryRun"] {
        let reset = tenth.try_reset(&[position("orders", 1, "BEGIN")]);
        reset.query(misspelt, "true").await.refused(400, "dry_run");
    }
    assert_eq!(tenth.committed().await, [-1, 19]);
    try_plan(&tenth, &[position("orders", 1, &offset(99))])
        .await
        .problem(422);
}

#[tokio::test]
async fn a_long_stretch_gets_an_upper_bound() {
    let node = Backend::Embedded.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    for _ in 0..21 {
        orders
            .post("/events")
            .body("{}\n".repeat(10_000))
            .await
            .expect(200);
    }
    let none = node
        .subscribe_with(&["orders"], json!({"filter": "has(event.n)"}))
        .await;
    assert_eq!(plan(&none, 0, "END").await, json!([0, 210_000, false]));
}

#[tokio::test]
async fn events_that_cannot_be_read_can_still_be_skipped() {
    let mut node = Backend::Embedded.start(&[]).await;
    filled(&node, "orders", 1, 5).await;
    node.terminate().await;
    let options =
        SqliteConnectOptions::new().filename(node.storage().directory().join("log.sqlite"));
    let damage = sqlx::query("UPDATE batches SET data = x'0100000000'");
    damage
        .execute(&mut options.connect().await.unwrap())
        .await
        .unwrap();
    let node = node.storage().start(&[]).await;
    assert_eq!(
        plan(&node.subscribe(&["orders"]).await, 0, "END").await,
        json!([0, 5, false])
    );
}

#[tokio::test]
async fn a_timeline_that_is_still_empty_is_not_waited_for() {
    let node = Backend::Kafka.start(&[]).await;
    let orders = filled(&node, "orders", 1, 5).await;
    let switch = orders
        .post("/timelines")
        .json(&json!({"storage_id": "default"}));
    switch.await.expect(201);
    let billing = node.subscribe(&["orders"]).await;
    assert_eq!(plan(&billing, 0, &offset(4)).await, json!([0, 5, true]));

    let range = json!({"partition": "0", "after": offset(1), "through": offset(4)});
    let found = orders
        .post("/search")
        .json(&json!({"rest": [range]}))
        .await
        .ok();
    assert_eq!(
        (found["items"].as_array().unwrap().len(), &found["rest"]),
        (3, &json!([]))
    );
}
