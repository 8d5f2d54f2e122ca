//! Pausing and changing a webhook, and its secrets.

use super::*;

on_both_backends!(it_is_signed_with_each_secret_that_is_in_force);

async fn it_is_signed_with_each_secret_that_is_in_force(backend: Backend) {
    let node = backend.start(&[ALLOW_LOOPBACK]).await;
    let orders = filled(&node, "orders", 1, 0).await;
    let receiver = Receiver::accepting().await;
    let body = subscription(&["orders"]).with(receiver.webhook(json!({})));
    let created = node
        .post("/subscriptions")
        .json(&body)
        .await
        .expect(201)
        .json();
    let hook = node.subscription(created["id"].as_str().unwrap());
    for again in [
        node.post("/subscriptions").json(&body),
        node.get("/subscriptions"),
        hook.get(""),
        hook.get("/stats"),
    ] {
        assert!(!again.await.ok().to_string().contains("whsec_"));
    }

    let mut secrets = vec![created["secret"].clone()];
    for (n, rotation, expected) in [
        (0, None, &[true][..]),
        (1, Some(json!({})), &[true, true]),
        (
            2,
            Some(json!({"overlap_seconds": 0})),
            &[false, false, true],
        ),
    ] {
        if let Some(rotation) = rotation {
            secrets.push(hook.post("/webhook/secret").json(&rotation).await.ok()["secret"].take());
        }
        orders.publish(events_in(0, n..n + 1)).await;
        let push = &receiver.until(n as usize + 1).await[n as usize];
        assert_eq!(
            Vec::from_iter(secrets.iter().map(|secret| push.is_signed_with(secret))),
            expected
        );
    }
}

#[tokio::test]
async fn it_pauses_when_told_or_gone_and_goes_on_at_a_new_url() {
    let node = Backend::Embedded.start(&[ALLOW_LOOPBACK]).await;
    let orders = filled(&node, "orders", 1, 1).await;
    let old =
        Receiver::start(|push| Answer::Status(if push.numbers() == [2] { 410 } else { 200 })).await;
    let hook = node
        .subscribe_with(&["orders"], old.webhook(json!({})))
        .await;
    old.until(1).await;
    hook.post("/webhook/pause").await.expect_empty(204);
    orders.publish(events_in(0, 1..4)).await;
    // Another webhook gets all the events meanwhile.
    let witness = Receiver::accepting().await;
    node.subscribe_with(&["orders"], witness.webhook(json!({})))
        .await;
    witness.until(4).await;
    assert_eq!(old.pushes().len(), 1);

    hook.post("/webhook/resume").await.expect_empty(204);
    assert!(hook.until_paused().await.contains("410"));
    assert_eq!(old.numbers(3).await, [0, 1, 2]);
    let new = Receiver::accepting().await;
    hook.put(&hook.get("").await.ok().with(new.webhook(json!({}))))
        .await
        .expect(204);
    hook.post("/webhook/resume").await.expect_empty(204);
    assert_eq!(new.numbers(2).await, [2, 3]);
}
