//! Whose rights filters, queues and webhooks have.

use super::*;

#[tokio::test]
async fn setting_one_up_takes_the_right_to_read() {
    let site = Site::start(&[ALLOW_LOOPBACK]).await;
    let (admin, receiver) = (site.user("admin"), Receiver::accepting().await);
    admin.create(guarded("orders")).await;
    let filter = json!({"filter": "event.n > 0"});
    for members in [
        filter.clone(),
        queue(json!({})),
        receiver.webhook(json!({})),
    ] {
        let body = subscription(&["orders"])
            .with(consumed_by(&["reader"]))
            .with(members);
        admin
            .post("/subscriptions")
            .json(&body)
            .await
            .refused(403, "READ");
    }
    let plain = admin
        .subscribe_with(&["orders"], consumed_by(&["reader"]))
        .await;
    plain
        .put(&plain.get("").await.ok().with(filter))
        .await
        .refused(403, "READ");
    let unguarded = subscription(&["orders"]).with(receiver.webhook(json!({})));
    site.user("reader")
        .post("/subscriptions")
        .json(&unguarded)
        .await
        .refused(422, "authorization");
}

#[tokio::test]
async fn a_webhook_pauses_when_its_principal_may_read_no_more() {
    let site = Site::start(&[ALLOW_LOOPBACK]).await;
    switch(&site.root(), "audit_log_collection", true).await;
    let (admin, receiver) = (site.user("admin"), Receiver::accepting().await);
    let orders = admin.create(read_by("orders", &["reader", "admin"])).await;
    let members = consumed_by(&["reader"]).with(receiver.webhook(json!({})));
    let hook = admin.subscription(
        &site
            .user("reader")
            .subscribe_with(&["orders"], members)
            .await
            .id,
    );
    hook.post("/webhook/secret")
        .json(&json!({}))
        .await
        .expect(200);
    try_write(&site.user("writer"), "orders").await.expect(200);
    receiver.until(1).await;

    orders.put(&read_by("orders", &["admin"])).await.expect(200);
    assert!(hook.until_paused().await.contains("reader"));
    try_write(&site.user("writer"), "orders").await.expect(200);
    hook.post("/webhook/resume").await.refused(409, "take_over");
    assert_eq!(receiver.pushes().len(), 1);
    hook.post("/webhook/resume")
        .query("take_over", "true")
        .await
        .expect_empty(204);
    receiver.until(2).await;
    assert_eq!(hook.delivery_stats().await["principal"], "admin");

    let audited = site.root().event_type(AUDIT_LOG).read_all().await;
    let audited = String::from_iter(audited.iter().map(|event| event.text.as_str()));
    assert!(
        audited.contains("secret rotated") && !audited.contains("whsec_"),
        "{audited}"
    );
}

#[tokio::test]
async fn owned_events_reach_only_the_principals_and_workers_who_own_them() {
    let site = Site::start(&[ALLOW_LOOPBACK]).await;
    let member = |teams: &[&str]| site.bearer_of(json!({"sub": "admin", "groups": teams}));
    let (north, both) = (member(&["north"]), member(&["north", "south"]));
    let sales = both.create(owned_by_teams("sales")).await;
    sales
        .publish(
            [(0, "south"), (1, "north"), (2, "south"), (3, "north")]
                .map(|(n, team)| json!({"n": n, "team": team})),
        )
        .await;

    let receiver = Receiver::accepting().await;
    north
        .subscribe_with(
            &["sales"],
            consumed_by(&["admin"]).with(receiver.webhook(json!({}))),
        )
        .await;
    assert_eq!(receiver.numbers(2).await, [1, 3]);

    let jobs = both.subscribe_with(&["sales"], queue(json!({}))).await;
    let retuned = jobs
        .get("")
        .await
        .ok()
        .with(queue(json!({"max_attempts": 9})));
    site.root()
        .subscription(&jobs.id)
        .put(&retuned)
        .await
        .expect(204);
    assert_eq!(jobs.delivery_stats().await["principal"], "admin");
    assert_eq!(
        leased_numbers(&north.subscription(&jobs.id).receive_exactly(2).await),
        [1, 3]
    );
    assert_eq!(leased_numbers(&jobs.receive_exactly(2).await), [0, 2]);

    let failing = Receiver::start(|_| Answer::Status(500)).await;
    let members = consumed_by(&["admin"]).with(failing.webhook(json!({"max_attempts": 1000})));
    let hook = both.subscribe_with(&["sales"], members).await;
    failing.until(1).await;
    let moved = hook.get("").await.ok().with(receiver.webhook(json!({})));
    north.subscription(&hook.id).put(&moved).await.expect(204);
    assert_eq!(receiver.numbers(4).await, [1, 3, 1, 3]);
    // Letters are listed as they were parked, which the failed attempts can put in either order.
    let letters = hook.get("/dead-letters").await.ok();
    let parked = column(&column(&letters["items"], "event"), "n");
    assert!([json!([0, 2]), json!([2, 0])].contains(&parked), "{parked}");
}

#[tokio::test]
async fn events_that_no_worker_may_read_do_not_fill_the_window() {
    let site = Site::start(&[]).await;
    let member = |teams: &[&str]| site.bearer_of(json!({"sub": "admin", "groups": teams}));
    let all = member(&["north", "south", "west"]);
    let sales = all.create(owned_by_teams("sales")).await;
    let team = |n: i64| ["south", "west", "south", "north"][n as usize % 4];
    sales
        .publish((0..40).map(|n| json!({"n": n, "team": team(n)})))
        .await;
    let jobs = all
        .subscribe_with(&["sales"], queue(json!({"max_open_events": 2})))
        .await;

    for name in ["north", "west", "south"] {
        let worker = member(&[name]).subscription(&jobs.id);
        for n in (0..40).filter(|n| team(*n) == name) {
            let lease = worker.receive_exactly(1).await;
            assert_eq!(leased_numbers(&lease), [n]);
            worker.ack(&lease, json!({"action": "accept"})).await;
        }
    }
    assert_eq!(jobs.delivery_stats().await["open_events"], 0);
}
