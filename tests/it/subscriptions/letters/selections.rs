//! Listing, replaying and discarding some of the letters, and their lifetime.

use super::*;

on_both_backends!(
    letters_are_chosen_by_state_time_and_filter,
    letters_go_at_the_end_of_their_lifetime_and_are_not_quoted,
);

/// The `n` on all pages.
async fn listed(node: &Api, jobs: &Subscription, query: &str) -> Vec<i64> {
    let mut next = Some(format!(
        "/subscriptions/{}/dead-letters?limit=2&{query}",
        jobs.id
    ));
    let mut numbers = Vec::new();
    while let Some(path) = next {
        let page = node.get(&path).await.ok();
        numbers.extend(leased_numbers(page["items"].as_array().unwrap()));
        next = page["_links"]["next"]["href"].as_str().map(str::to_owned);
    }
    numbers
}

async fn letters_are_chosen_by_state_time_and_filter(backend: Backend) {
    let node = backend.start(&[]).await;
    filled(&node, "orders", 1, 0).await;
    let jobs = node.subscribe_with(&["orders"], queue(json!({}))).await;
    for n in 0..9 {
        let event = json!({"n": n, "buyer": n % 3});
        let event = if n == 8 {
            event.without("buyer")
        } else {
            event
        };
        park_as_released(backend, &node, &jobs, n * 1000, json!({"event": event})).await;
    }
    let (third, early) = (
        "filter=event.buyer%3D%3D0",
        "parked_from=1970-01-01T00:00:01Z&parked_before=1970-01-01T00:00:03Z",
    );
    assert_eq!(listed(&node, &jobs, third).await, [0, 3, 6]);
    assert_eq!(listed(&node, &jobs, early).await, [1, 2]);
    let page = jobs.get(&format!("/dead-letters?{third}")).await.ok();
    assert_eq!(page["filter_failures"], 1);

    let replay = async |query: &str| {
        jobs.post(&format!("/dead-letters/replay?{query}"))
            .await
            .ok()
    };
    assert_eq!(
        replay(third).await,
        json!({"replayed": 3, "filter_failures": 1})
    );
    assert_eq!(replay(early).await, json!({"replayed": 2}));
    assert_eq!(replay(early).await, json!({"replayed": 0}));
    assert_eq!(
        leased_numbers(&jobs.receive_exactly(5).await),
        [0, 3, 6, 1, 2]
    );
    assert_eq!(listed(&node, &jobs, "replayed=false").await, [4, 5, 7, 8]);
    assert_eq!(listed(&node, &jobs, "replayed=true&offset=3").await, [3, 6]);

    for (query, status, cause) in [
        ("", 422, "all=true"),
        ("all=true&filtr=true", 400, "filtr"),
        ("all=true&filter=", 400, "is empty"),
        ("filter=event.n%3E", 422, "filter"),
        ("parked_before=yesterday", 400, "expected a time"),
        (
            "parked_from=2020-01-02T00:00:00Z&parked_before=2020-01-01T00:00:00Z",
            422,
            "earlier",
        ),
    ] {
        jobs.delete(&format!("/dead-letters?{query}"))
            .await
            .refused(status, cause);
    }
    let in_the_body = jobs
        .post("/dead-letters/replay")
        .json(&json!({"filter": "false"}));
    in_the_body.await.refused(400, "query parameters");
    for (query, expected, left) in [
        (
            "filter=event.buyer%3D%3D1",
            json!({"discarded": 3, "filter_failures": 1}),
            vec![0, 2, 3, 5, 6, 8],
        ),
        (
            "replayed=true&parked_before=1970-01-01T00:00:06Z",
            json!({"discarded": 3}),
            vec![5, 6, 8],
        ),
        ("all=true", json!({"discarded": 3}), vec![]),
    ] {
        assert_eq!(
            jobs.delete(&format!("/dead-letters?{query}")).await.ok(),
            expected
        );
        assert_eq!(listed(&node, &jobs, "").await, left);
    }
}

async fn letters_go_at_the_end_of_their_lifetime_and_are_not_quoted(backend: Backend) {
    let node = backend.start(&[]).await;
    filled(&node, "orders", 1, 1).await;
    let an_hour = json!({"dead_letter_lifetime_seconds": 3600});
    let jobs = node
        .subscribe_with(&["orders"], queue(json!({})).with(an_hour))
        .await;
    let for_ever = node.subscribe(&["orders"]).await;
    reject(&jobs, 1).await;
    let announcement = node
        .event_type(QUEUE)
        .stream_after("BEGIN", "")
        .await
        .next_event()
        .await;
    assert!(
        announcement.text.contains(&jobs.id) && !announcement.text.contains("\"n\""),
        "{}",
        announcement.text
    );
    for subscription in [&for_ever, &jobs] {
        park_as_released(backend, &node, subscription, 0, json!({"event": {"n": 7}})).await;
    }
    eventually("the old letter to go", async || {
        listed(&node, &jobs, "").await == [0]
    })
    .await;

    let definition = jobs.get("").await.ok();
    jobs.put(&definition.without("dead_letter_lifetime_seconds"))
        .await
        .expect(204);
    assert_eq!(
        jobs.get("").await.ok()["dead_letter_lifetime_seconds"],
        3600
    );
    jobs.put(&definition.with(json!({"dead_letter_lifetime_seconds": 1})))
        .await
        .expect(204);
    eventually("the new letter to go", async || {
        listed(&node, &jobs, "").await.is_empty()
    })
    .await;
    assert_eq!(listed(&node, &for_ever, "").await, [7]);
}
