//! Fields, the last attempts, test events, and the egress proxy.

use super::*;

#[tokio::test]
async fn a_partner_gets_only_the_listed_fields_in_every_format() {
    let node = Backend::Embedded.start(&[ALLOW_LOOPBACK]).await;
    let orders = node.create(business("orders")).await;
    let order = json!({"n": 1, "buyer": {"id": 7, "mail": "hush"}, "lines": [{"sku": "a", "cost": "hush"}]});
    orders
        .post("/events")
        .header("x-flow-id", "hush")
        .json(&json!([event(order)]))
        .await
        .expect(200);
    let expected = json!({"n": 1, "buyer": {"id": 7}, "lines": [{"sku": "a"}]});
    for (settings, place) in [
        (json!({}), ""),
        (json!({"batch_limit": 5}), "/0"),
        (json!({"format": "cloudevents"}), "/data"),
        (json!({"format": "cloudevents_binary"}), ""),
    ] {
        let receiver = Receiver::accepting().await;
        let settings = settings.with(json!({"fields": ["n", "buyer.id", "lines.sku", "absent"]}));
        node.subscribe_with(&["orders"], receiver.webhook(settings))
            .await;
        let push = receiver.until(1).await.remove(0);
        let body: Value = serde_json::from_slice(&push.body).unwrap();
        assert_eq!(body.pointer(place), Some(&expected));
        assert!(!format!("{push:?}").contains("hush"), "{push:?}");
    }
}

#[tokio::test]
async fn an_update_keeps_the_fields_unless_it_empties_them() {
    let node = Backend::Embedded.start(&[ALLOW_LOOPBACK]).await;
    let orders = node.create(undefined("orders")).await;
    let receiver = Receiver::accepting().await;
    let only_n = receiver.webhook(json!({"fields": ["n"]}));
    let hook = node.subscribe_with(&["orders"], only_n).await;
    for (sent, (settings, expected)) in [
        (json!({"timeout_seconds": 5}), r#"{"n":1}"#),
        (json!({"fields": []}), r#"{"n":1,"card":2}"#),
    ]
    .into_iter()
    .enumerate()
    {
        let update = hook
            .get("")
            .await
            .ok()
            .without("delivery")
            .with(receiver.webhook(settings));
        hook.put(&update).await.expect(204);
        orders.publish([json!({"n": 1, "card": 2})]).await;
        assert_eq!(receiver.until(sent + 1).await[sent].body, expected);
    }
}

#[tokio::test]
async fn a_replayed_event_keeps_its_type() {
    let node = Backend::Embedded.start(&[ALLOW_LOOPBACK]).await;
    let plain = node.create(undefined("plain")).await;
    plain.publish([json!({"n": 0})]).await;
    node.create(undefined("empty")).await;
    let orders = node.create(business("orders")).await;
    orders.publish([event(json!({"n": 0}))]).await;
    for types in [&["plain"][..], &["orders", "empty"]] {
        let receiver = Receiver::start(|_| Answer::Status(500)).await;
        let settings = json!({"format": "cloudevents_binary", "max_attempts": 1, "fields": ["n"]});
        let hook = node.subscribe_with(types, receiver.webhook(settings)).await;
        eventually("the replay", async || {
            hook.post("/dead-letters/replay").await.ok()["replayed"] == 1
        })
        .await;

        let pushes = receiver.until(2).await;
        for name in ["ce-type", "ce-source"] {
            assert_eq!(pushes[1].header(name), pushes[0].header(name));
        }
        assert_eq!(pushes[1].header("x-rioni-replay-of"), types[0]);
        assert!(!pushes[0].headers.contains_key("x-rioni-replay-of"));
    }
}

#[tokio::test]
async fn a_failing_event_soon_leaves_the_batch_that_it_shares_with_other_keys() {
    let node = Backend::Embedded.start(&[ALLOW_LOOPBACK]).await;
    filled(&node, "orders", 1, 2).await;
    let status = |push: &Push| {
        Answer::Status(if push.numbers().contains(&0) {
            500
        } else {
            200
        })
    };
    let receiver = Receiver::start(status).await;
    let settings =
        json!({"ordering": "key", "ordering_key": "n", "batch_limit": 2, "max_attempts": 1000});
    node.subscribe_with(&["orders"], receiver.webhook(settings))
        .await;

    let alone = || {
        receiver
            .pushes()
            .into_iter()
            .find(|push| push.numbers() == [1])
    };
    eventually("the good event", async || alone().is_some()).await;
    assert!(alone().unwrap().attempt() <= 3);
}

#[tokio::test]
async fn the_last_attempts_are_listed_and_outlive_the_node() {
    let mut node = Backend::Embedded.start(&[ALLOW_LOOPBACK]).await;
    filled(&node, "orders", 1, 25).await;
    let receiver = Receiver::start(|push| {
        Answer::Status(if (push.numbers()[0], push.attempt()) == (23, 1) {
            503
        } else {
            202
        })
    })
    .await;
    let hook = node
        .subscribe_with(&["orders"], receiver.webhook(json!({})))
        .await;
    let attempts = async || hook.get("/webhook/attempts").await.ok()["items"].take();
    eventually("the last attempt", async || {
        attempts().await[0]["cursor"]["offset"] == offset(24)
    })
    .await;
    node.restart().await;

    let listed = attempts().await;
    assert_eq!(listed.as_array().unwrap().len(), 20);
    assert_recent_timestamp(&listed[2]["at"]);
    assert!(listed[2]["duration_ms"].is_u64());
    let brief = |index: usize| {
        listed[index]
            .without("at")
            .without("duration_ms")
            .without("cursor")
    };
    assert_eq!(
        brief(1),
        json!({"accepted": true, "status": 202, "events": 1, "attempt": 2})
    );
    let cause = "the endpoint answered 503 Service Unavailable";
    assert_eq!(
        brief(2),
        json!({"accepted": false, "status": 503, "cause": cause, "events": 1, "attempt": 1})
    );
}

#[tokio::test]
async fn a_test_event_is_signed_and_marked_and_changes_nothing() {
    let node = Backend::Embedded.start(&[ALLOW_LOOPBACK]).await;
    let orders = filled(&node, "orders", 1, 0).await;
    let receiver = Receiver::start(|push| {
        Answer::Status(if push.headers.contains_key("x-rioni-test") {
            410
        } else {
            200
        })
    })
    .await;
    let body = subscription(&["orders"])
        .with(receiver.webhook(json!({"batch_limit": 2, "headers": {"x-key": "k"}})));
    let created = node
        .post("/subscriptions")
        .json(&body)
        .await
        .expect(201)
        .json();
    let hook = node.subscription(created["id"].as_str().unwrap());

    let attempt = hook.post("/webhook/test").await.ok();
    assert_eq!(
        (&attempt["accepted"], &attempt["status"]),
        (&json!(false), &json!(410))
    );
    let push = receiver.pushes().remove(0);
    assert!(push.is_signed_with(&created["secret"]) && push.header("x-key") == "k");
    assert_eq!(
        serde_json::from_slice::<Value>(&push.body).unwrap()[0]["test"],
        true
    );
    assert_eq!(next_push(&orders, &receiver).await.numbers(), [0]);
    assert_eq!(hook.delivery_stats().await["last_failure"], Value::Null);
}

#[tokio::test]
async fn requests_go_through_the_proxy_and_the_guard_still_holds() {
    let (proxy, partner) = (Receiver::accepting().await, Receiver::accepting().await);
    let address = proxy
        .url
        .replace("127.0.0.1", "shop:hush@localhost")
        .replace("/hook", "");
    let flag = format!("--webhook-proxy={address}");
    let by_name = partner.url.replace("127.0.0.1", "localhost");
    for allowed in [true, false] {
        let allow = [ALLOW_LOOPBACK, "--webhook-allow-network=::1/128"];
        let node = Backend::Embedded
            .start(&[&[&*flag][..], if allowed { &allow[..] } else { &[] }].concat())
            .await;
        filled(&node, "orders", 1, 0).await;
        let hook = node
            .subscribe_with(&["orders"], partner.webhook(json!({"url": by_name})))
            .await;
        let attempt = hook.post("/webhook/test").await.ok();
        assert_eq!(attempt["accepted"], allowed, "{attempt}");
    }
    let pushes = proxy.pushes();
    assert_eq!(
        Vec::from_iter(pushes.iter().map(|push| &push.target)),
        [&by_name]
    );
    assert_eq!(
        pushes[0].header("proxy-authorization"),
        "Basic c2hvcDpodXNo"
    );
    assert!(partner.pushes().is_empty());

    let storage = Backend::Embedded.storage().await;
    let failure = Process::spawn(
        storage
            .serve_command()
            .arg("--webhook-proxy=shop:hush@proxy"),
    )
    .failure()
    .await;
    assert!(
        failure.contains("--webhook-proxy") && !failure.contains("hush"),
        "{failure}"
    );
}

#[tokio::test]
async fn what_was_leased_ahead_and_not_sent_spends_no_attempt() {
    let node = Backend::Embedded.start(&[ALLOW_LOOPBACK]).await;
    filled(&node, "orders", 1, 300).await;
    let receiver = Receiver::start(|push| match (push.numbers()[0], push.attempt()) {
        (150, 1) => Answer::With(429, "retry-after", "2".to_owned()),
        _ => Answer::Status(200),
    })
    .await;
    let hook = node
        .subscribe_with(&["orders"], receiver.webhook(json!({"ordering": "none"})))
        .await;

    hook.until_stats("unconsumed_events", json!([0])).await;
    let pushes = receiver.pushes();
    let retried = pushes
        .iter()
        .filter(|push| push.attempt() > 1)
        .flat_map(Push::numbers);
    assert_eq!((pushes.len(), Vec::from_iter(retried)), (301, vec![150]));
}
