//! Letters in their thousands, and the counts that stand for them.

use super::*;

on_both_backends!(
    letters_keep_their_order_in_pages_announcements_and_replays,
    the_limit_holds_through_replays_and_deletions,
    counts_that_an_earlier_release_left_behind_are_corrected,
    a_subscription_is_gone_at_once_and_its_letters_follow,
);

async fn with_letters(node: &Api, count: usize) -> Subscription {
    filled(node, "orders", 1, count as i64).await;
    let jobs = node.subscribe_with(&["orders"], queue(json!({}))).await;
    for start in (0..count).step_by(400) {
        let some = (count - start).min(400);
        assert_eq!(reject(&jobs, some).await, json!(vec!["done"; some]));
    }
    jobs
}

fn numbers(page: &Value) -> Vec<i64> {
    leased_numbers(page["items"].as_array().unwrap())
}

async fn letters_keep_their_order_in_pages_announcements_and_replays(backend: Backend) {
    const COUNT: usize = 1200;
    let node = backend.start(&[]).await;
    let jobs = with_letters(&node, COUNT).await;
    let all = Vec::from_iter(0..COUNT as i64);

    let by_offset = jobs.get("/dead-letters?offset=1198").await.ok();
    assert_eq!(numbers(&by_offset), [1198, 1199]);
    assert_eq!(by_offset["_links"]["next"], Value::Null);
    assert!(numbers(&jobs.get("/dead-letters?offset=5000").await.ok()).is_empty());
    jobs.get("/dead-letters?after=x")
        .await
        .refused(400, "after");

    let announcements = node.event_type(QUEUE);
    eventually("the announcements", async || {
        announcements.written().await >= COUNT as i64
    })
    .await;
    let announced = announcements.read_all().await;
    let announced = Vec::from_iter(announced.into_iter().map(|one| one.event));
    assert_eq!(leased_numbers(&announced), all);

    assert_eq!(replay_all(&jobs).await, json!({"replayed": COUNT}));
    assert_eq!(replay_all(&jobs).await, json!({"replayed": 0}));
    let mut replayed = Vec::new();
    for _ in 0..2 {
        let leases = jobs.receive_exactly(COUNT / 2).await;
        replayed.extend(leased_numbers(&leases));
        jobs.ack(&leases, json!({"action": "accept"})).await;
    }
    assert_eq!(replayed, all);

    // A walk along the links misses nothing, even if it deletes as it goes.
    let mut page = jobs.get("/dead-letters?limit=100").await.ok();
    let mut listed = numbers(&page);
    while let Some(next) = page["_links"]["next"]["href"].as_str() {
        let last = format!(
            "/dead-letters/{}",
            page["items"][99]["id"].as_str().unwrap()
        );
        jobs.delete(&last).await.expect_empty(204);
        page = node.get(next).await.ok();
        listed.extend(numbers(&page));
    }
    assert_eq!(listed, all);
}

async fn the_limit_holds_through_replays_and_deletions(backend: Backend) {
    let node = backend.start(&["--max-dead-letters=3"]).await;
    let jobs = with_letters(&node, 2).await;
    let orders = node.event_type("orders");
    let park_two = async |from: i64| {
        orders.publish(events_in(0, from..from + 2)).await;
        reject(&jobs, 2).await
    };
    let path = async |index: usize, rest: &str| {
        let letters = dead_letters(&jobs).await;
        format!(
            "/dead-letters/{}{rest}",
            letters[index]["id"].as_str().unwrap()
        )
    };
    let one_fits = json!(["done", "dead_letters_full"]);
    assert_eq!(park_two(2).await, one_fits);

    jobs.delete(&path(0, "").await).await.expect_empty(204);
    assert_eq!(park_two(4).await, one_fits);

    // A letter that is replayed twice makes room once.
    for _ in 0..2 {
        jobs.post(&path(1, "/replay").await).await.expect(200);
        let lease = jobs.receive_exactly(1).await;
        jobs.ack(&lease, json!({"action": "accept"})).await;
    }
    assert_eq!(park_two(6).await, one_fits);
    assert_eq!(numbers(&jobs.get("/dead-letters").await.ok()), [1, 4, 6]);
    let count = "SELECT unreplayed_letters FROM subscriptions";
    assert_eq!(in_store(backend, &node, count).await, Some(3));
}

async fn counts_that_an_earlier_release_left_behind_are_corrected(backend: Backend) {
    let mut node = backend.start(&["--max-dead-letters=3"]).await;
    let jobs = with_letters(&node, 3).await;
    in_store(backend, &node, "DELETE FROM dead_letters").await;
    park_as_released(backend, &node, &jobs, 0, json!({"event": {"n": 0}})).await;
    node.terminate().await;
    node.restart().await;

    let correct = "SELECT count(*) FROM subscriptions WHERE letters = 1 AND unreplayed_letters = 1";
    eventually("the recount", async || {
        in_store(backend, &node, correct).await == Some(1)
    })
    .await;
    node.event_type("orders").publish(events_in(0, 3..6)).await;
    assert_eq!(
        reject(&jobs, 3).await,
        json!(["done", "done", "dead_letters_full"])
    );
}

async fn a_subscription_is_gone_at_once_and_its_letters_follow(backend: Backend) {
    let node = backend.start(&[]).await;
    let jobs = with_letters(&node, 600).await;
    let bystander = node.subscribe_with(&["orders"], queue(json!({}))).await;
    reject(&bystander, 2).await;
    let definition = jobs.get("").await.ok();

    jobs.delete("").await.expect_empty(204);
    for call in [
        jobs.get(""),
        jobs.get("/stats"),
        jobs.get("/dead-letters"),
        jobs.post("/receive").json(&json!({})),
        jobs.put(&definition),
        jobs.delete(""),
    ] {
        call.await.problem(404);
    }
    for query in [
        "",
        "token=new",
        "owning_application=billing",
        "event_type=orders",
    ] {
        let listed = node.get(&format!("/subscriptions?{query}")).await.ok();
        assert_eq!(column(&listed["items"], "id"), json!([bystander.id]));
    }
    let again = node.post("/subscriptions").json(&definition).await;
    let again = node.subscription(again.expect(201).json()["id"].as_str().unwrap());
    assert_eq!(dead_letters(&again).await, json!([]));

    eventually("its row to be removed", async || {
        in_store(backend, &node, "SELECT count(*) FROM subscriptions").await == Some(2)
    })
    .await;
    let letters = "SELECT count(*) FROM dead_letters";
    assert_eq!(in_store(backend, &node, letters).await, Some(2));
    assert_eq!(numbers(&bystander.get("/dead-letters").await.ok()), [0, 1]);
    for subscription in [bystander, again] {
        subscription.delete("").await.expect_empty(204);
    }
    node.event_type("orders").delete().await.expect(200);
}
