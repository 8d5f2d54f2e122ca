//! Headers and client credentials.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::*;

on_both_backends!(a_header_is_sent_never_shown_and_does_not_follow_a_changed_url);

async fn a_header_is_sent_never_shown_and_does_not_follow_a_changed_url(backend: Backend) {
    let node = backend.start(&[ALLOW_LOOPBACK]).await;
    let orders = filled(&node, "orders", 1, 0).await;
    let (old, new) = (Receiver::accepting().await, Receiver::accepting().await);
    let with_key = |receiver: &Receiver, key: &str| {
        subscription(&["orders"])
            .with(receiver.webhook(json!({"headers": {"Authorization": key, "X-Tenant": "hush"}})))
    };
    let create = |key| node.post("/subscriptions").json(&with_key(&old, key));
    let created = create("Basic hush").await;
    assert!(created.expect(201).warnings().contains("unencrypted"));
    let hook = node.subscription(created.json()["id"].as_str().unwrap());
    assert_eq!(
        next_push(&orders, &old).await.header("authorization"),
        "Basic hush"
    );
    let again = [
        create("Basic hush"),
        hook.get(""),
        node.get("/subscriptions"),
        hook.get("/stats"),
        hook.get("/webhook/attempts"),
    ];
    for call in again {
        assert!(!call.await.ok().to_string().contains("hush"));
    }
    assert!(!created.json().to_string().contains("hush"));
    create("Basic other")
        .await
        .refused(409, "another filter or delivery");

    let shown = hook.get("").await.ok();
    let without_headers =
        subscription(&["orders"]).with(old.webhook(json!({"timeout_seconds": 5})));
    for (update, expected) in [
        (&shown, "Basic hush"),
        (&without_headers, "Basic hush"),
        (&with_key(&old, "Basic 2"), "Basic 2"),
    ] {
        hook.put(update).await.expect(204);
        hook.post("/webhook/secret").json(&json!({})).await.ok();
        assert_eq!(
            next_push(&orders, &old).await.header("authorization"),
            expected
        );
    }

    let mut moved = shown.clone();
    moved["delivery"]["url"] = new.url.clone().into();
    hook.put(&moved).await.refused(422, "must be given again");
    let moved = subscription(&["orders"]).with(new.webhook(json!({})));
    assert!(
        hook.put(&moved)
            .await
            .expect(204)
            .warnings()
            .contains("dropped")
    );
    let push = next_push(&orders, &new).await;
    assert!(!push.headers.contains_key("authorization") && !push.headers.contains_key("x-tenant"));
    hook.put(&shown).await.refused(422, "its real value");
}

#[tokio::test]
async fn a_token_is_shared_by_requests_and_replaced_when_it_is_refused() {
    static ISSUED: AtomicUsize = AtomicUsize::new(0);
    let node = Backend::Embedded.start(&[ALLOW_LOOPBACK]).await;
    let orders = filled(&node, "orders", 1, 20).await;
    let issuer = TokenEndpoint::start(|_| format!("t{}", ISSUED.fetch_add(1, SeqCst))).await;
    let receiver = Receiver::start(|push| {
        Answer::Status(if push.header("authorization") == "Bearer t0" {
            401
        } else {
            200
        })
    })
    .await;
    let oauth2 = json!({"token_url": issuer.url, "client_id": "shop", "client_secret": "wrong", "scope": "events"});
    let settings = json!({"oauth2": oauth2, "max_attempts": 1000});
    let hook = node
        .subscribe_with(&["orders"], receiver.webhook(settings))
        .await;
    eventually("the issuer's refusal", async || {
        hook.delivery_stats()
            .await
            .to_string()
            .contains("invalid_client")
    })
    .await;
    assert!(receiver.pushes().is_empty());

    let mut definition = hook.get("").await.ok();
    assert_eq!(
        definition["delivery"]["oauth2"]["client_secret"],
        "********"
    );
    let mut elsewhere = definition.clone();
    elsewhere["delivery"]["oauth2"]["token_url"] = receiver.url.clone().into();
    hook.put(&elsewhere)
        .await
        .refused(422, "client_secret\" must be given again");
    definition["delivery"]["oauth2"]["client_secret"] = TokenEndpoint::SECRET.into();
    hook.put(&definition).await.expect(204);

    let pushes = receiver.until(21).await;
    assert_eq!(
        [
            pushes[0].header("authorization"),
            pushes[1].header("authorization")
        ],
        ["Bearer t0", "Bearer t1"]
    );
    assert!(issuer.issued() < 10, "{} tokens", issuer.issued());

    let open = Receiver::accepting().await;
    hook.put(&definition.with(open.webhook(json!({"oauth2": {}}))))
        .await
        .expect(204);
    assert!(
        !next_push(&orders, &open)
            .await
            .headers
            .contains_key("authorization")
    );
}

#[tokio::test]
async fn the_token_endpoint_passes_the_address_guard() {
    let node = Backend::Embedded.start(&[]).await;
    filled(&node, "orders", 1, 0).await;
    let (issuer, receiver) = (
        TokenEndpoint::start(|_| "t".to_owned()).await,
        Receiver::accepting().await,
    );
    let by_name = |url: &str| url.replace("127.0.0.1", "localhost");
    let oauth2 = json!({"token_url": by_name(&issuer.url), "client_id": "shop", "client_secret": TokenEndpoint::SECRET, "scope": "events"});
    let settings = json!({"url": by_name(&receiver.url), "oauth2": oauth2});
    let hook = node
        .subscribe_with(&["orders"], receiver.webhook(settings))
        .await;

    let cause = hook.post("/webhook/test").await.ok()["cause"].to_string();
    assert!(
        cause.contains("token endpoint") && cause.contains("--webhook-allow-network"),
        "{cause}"
    );
    assert_eq!(issuer.issued(), 0);
}
