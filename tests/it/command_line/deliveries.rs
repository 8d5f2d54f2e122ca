//! `rioni dead-letters`, and a webhook's credentials, attempts and test.

use super::*;

#[tokio::test]
async fn letters_are_listed_replayed_and_discarded() {
    let (node, _) = node_with_orders(150).await;
    let created = run(
        &node,
        "subscription create orders --from begin --queue --dead-letter-lifetime 30d",
    )
    .await;
    let id = created.ok().trim_end();
    let jobs = node.subscription(id);
    assert_eq!(
        jobs.get("").await.ok()["dead_letter_lifetime_seconds"],
        30 * 86_400
    );
    jobs.ack(
        &jobs.receive_exactly(150).await,
        json!({"action": "reject", "reason": "no stock"}),
    )
    .await;
    let letters =
        async |words: &str| run(&node, &format!("dead-letters {}", words.replace("ID", id))).await;

    let rows = letters("list ID").await.rows();
    assert!(
        rows.len() == 151 && rows[1].contains("no stock"),
        "{rows:?}"
    );
    assert_eq!(
        letters("list ID --json --filter event.n==149").await.json()["event"],
        json!({"n": 149})
    );
    let first = rows[1].split(' ').next().unwrap();
    for (words, expected) in [
        (format!("replay ID {first}"), "Replayed 1\n"),
        ("replay ID --filter event.n<10".to_owned(), "Replayed 9\n"),
        ("discard ID --before 1h".to_owned(), "Discarded 0\n"),
        (
            "discard ID --replayed --from 1h".to_owned(),
            "Discarded 10\n",
        ),
        (
            "discard ID --filter event.n>=100".to_owned(),
            "Discarded 50\n",
        ),
        ("replay ID --all".to_owned(), "Replayed 90\n"),
    ] {
        assert_eq!(letters(&words).await.ok(), expected, "{words}");
    }
    assert_eq!(letters("list ID --unreplayed").await.rows().len(), 1);
    letters("discard ID").await.failed(3, &["--all"]);
    letters("discard ID --all --filter true")
        .await
        .failed(2, &["cannot be used with"]);
    assert_eq!(
        letters("discard ID --all --json").await.json(),
        json!({"discarded": 90})
    );
}

#[tokio::test]
async fn a_webhook_gets_its_credentials_from_files_and_can_be_tested() {
    let node = Backend::Embedded.start(&[ALLOW_LOOPBACK]).await;
    node.create(undefined("orders"))
        .await
        .publish([json!({"n": 0, "a": 1, "b": 2})])
        .await;
    let issuer = TokenEndpoint::start(|_| "t".to_owned()).await;
    let receiver = Receiver::start(|push| {
        Answer::Status(if push.headers.contains_key("x-rioni-test") {
            400
        } else {
            200
        })
    })
    .await;
    let (_headers, headers) = file("\u{feff}X-Key: a:b \r\n\r\n");
    let (_secret, secret) = file(format!("{}\r\n", TokenEndpoint::SECRET));
    let create = format!(
        "subscription create orders --from begin --webhook {} --set fields=n,a --webhook-headers-file {headers} --set oauth2.token_url={} \
         --set oauth2.client_id=shop --set oauth2.scope=events --webhook-client-secret-file {secret}",
        receiver.url, issuer.url
    );
    let created = run(&node, &create).await;
    let id = created.ok().lines().next().unwrap();

    let push = receiver.until(1).await.remove(0);
    assert_eq!(
        [push.header("x-key"), push.header("authorization")],
        ["a:b", "Bearer t"]
    );
    assert_eq!(push.body, r#"{"n":0,"a":1}"#);
    run(&node, &format!("subscription test {id}"))
        .await
        .failed(1, &["answered 400"]);
    eventually("the attempt", async || {
        run(&node, &format!("subscription attempts {id}"))
            .await
            .ok()
            .contains(" 200 ")
    })
    .await;
}

#[tokio::test]
async fn apply_sets_a_header_again_only_if_its_value_differs() {
    let node = Backend::Embedded.start(&[ALLOW_LOOPBACK]).await;
    node.create(undefined("orders")).await;
    let receiver = Receiver::accepting().await;
    for (settings, is_change, expected) in [
        (
            json!({"headers": {"x-key": "hush-1"}}),
            true,
            Some("hush-1"),
        ),
        (
            json!({"headers": {"x-key": "hush-1"}}),
            false,
            Some("hush-1"),
        ),
        (
            json!({"headers": {"x-key": "hush-2"}, "timeout_seconds": 5}),
            true,
            Some("hush-2"),
        ),
        (json!({}), true, None),
    ] {
        let definition = subscription(&["orders"])
            .with(receiver.webhook(settings))
            .to_string();
        let (_folder, path) = folder(&[("partner.json", &definition)]);
        let applied = run(&node, &format!("apply {path} --json")).await;
        assert!(!applied.ok().contains("hush"), "{applied:?}");
        assert_eq!(!applied.ok().contains("\"none\""), is_change, "{applied:?}");
        assert_eq!(
            applied.ok().contains("delivery.credentials"),
            expected == Some("hush-2")
        );
        let listed = node.get("/subscriptions").await.ok();
        node.subscription(listed["items"][0]["id"].as_str().unwrap())
            .post("/webhook/test")
            .await
            .ok();
        let push = receiver.pushes().pop().unwrap();
        assert_eq!(
            push.headers
                .get("x-key")
                .map(|value| value.to_str().unwrap()),
            expected
        );
    }
}

#[tokio::test]
async fn a_mistake_in_a_file_does_not_print_a_credential() {
    let node = Backend::Embedded.start(&[]).await;
    let start = "owning_application: a\nevent_types: [orders]\ndelivery:\n  mode: webhook\n  url: http://localhost:1/\n";
    for (rest, cause) in [
        (
            "  headers:\n    X-Key: 8675309\n   timeout_seconds: 5\n",
            "line 8",
        ),
        ("  headers:\n    X-Key:8675309\n", "must be objects"),
        ("  headers:\n    X-Key: 8675309\n", "in quotes"),
        ("  oauth2: shop:8675309\n", "must be objects"),
        ("  max_attempts: many\n", "delivery.max_attempts"),
        ("  oauth2:\n    client_secret: 8675309\n", "in quotes"),
        (
            "  oauth2:\n    client_id: a\n    client_secret: '8675309'\n    client_id: b\n",
            "duplicate",
        ),
    ] {
        let (_folder, path) = folder(&[("partner.yaml", &format!("{start}{rest}"))]);
        let applied = run(&node, &format!("apply {path}")).await;
        applied.failed(3, &[cause]);
        assert!(!applied.stderr.contains("8675309"), "{applied:?}");
    }
    for (text, cause) in [("\n", "is empty"), ("A: 1\na: 2", "line 2")] {
        let (_file, path) = file(text);
        let create = format!(
            "subscription create orders --webhook http://localhost:1/ --webhook-headers-file {path}"
        );
        run(&node, &create).await.failed(3, &[cause]);
    }
}
