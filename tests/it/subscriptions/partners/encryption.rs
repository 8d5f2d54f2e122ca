//! Secrets under the operator's key.

use super::*;

const OLD: &str = "b2xkIG9sZCBvbGQgb2xkIG9sZCBvbGQgb2xkIG9sZCA=";
const NEW: &str = "bmV3IG5ldyBuZXcgbmV3IG5ldyBuZXcgbmV3IG5ldyA=";

fn keys(keys: &[&str]) -> String {
    format!("--secrets-key={}", keys.join(","))
}

/// Returns it with its signing secret.
async fn with_credentials(node: &Api, receiver: &Receiver, group: &str) -> (Subscription, Value) {
    let members = receiver.webhook(json!({"headers": {"x-key": "hush-hush"}}));
    let body = subscription(&["orders"])
        .with(members)
        .with(json!({"consumer_group": group}));
    let created = node
        .post("/subscriptions")
        .json(&body)
        .await
        .expect(201)
        .json();
    (
        node.subscription(created["id"].as_str().unwrap()),
        created["secret"].clone(),
    )
}

async fn expect_secrets(hook: &Subscription, receiver: &Receiver, secret: &Value) {
    hook.post("/webhook/test").await.ok();
    let push = receiver.pushes().pop().unwrap();
    assert!(push.is_signed_with(secret) && push.header("x-key") == "hush-hush");
}

#[tokio::test]
async fn a_key_hides_what_was_stored_without_it_from_the_directory_and_its_backups() {
    let mut node = Backend::Embedded.start(&[ALLOW_LOOPBACK]).await;
    let (orders, receiver) = (
        filled(&node, "orders", 1, 0).await,
        Receiver::accepting().await,
    );
    let (hook, secret) = with_credentials(&node, &receiver, "a").await;
    assert!(node.process().stderr().contains("stored unencrypted"));
    assert_eq!(hook.delivery_stats().await["secrets_encrypted"], false);

    // As an editor on Windows saves it.
    let (_file, path) =
        crate::command_line::run::file(format!("\u{feff}# Since May\r\n{OLD}\r\n\r\n"));
    node.restart_with(&[ALLOW_LOOPBACK, "--secrets-key-file", &path])
        .await;
    assert_eq!(hook.delivery_stats().await["secrets_encrypted"], true);
    assert!(next_push(&orders, &receiver).await.is_signed_with(&secret));
    with_credentials(&node, &receiver, "b").await;
    let shelf = tempfile::tempdir().unwrap();
    let (directory, backup) = (node.storage().directory(), shelf.path().join("backup"));
    let made = rioni()
        .args(["backup", "--data-dir"])
        .args([directory, &backup])
        .output();
    assert!(made.unwrap().status.success());
    for file in [directory, &backup]
        .into_iter()
        .flat_map(|it| std::fs::read_dir(it).unwrap())
    {
        let path = file.unwrap().path();
        let text = String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into_owned();
        assert!(
            !text.contains("hush-hush") && !text.contains("whsec_"),
            "{}",
            path.display()
        );
    }
}

#[tokio::test]
async fn keys_rotate_in_one_rolling_restart() {
    const KEY_IDS: &str = "SELECT count(DISTINCT substr(secrets, 1, 17)) FROM deliveries";
    let mut one = Backend::Kafka.start(&[ALLOW_LOOPBACK, &keys(&[OLD])]).await;
    filled(&one, "orders", 1, 0).await;
    let receiver = Receiver::accepting().await;
    let (first, first_secret) = with_credentials(&one, &receiver, "a").await;
    let mut other = one
        .storage()
        .start(&[ALLOW_LOOPBACK, &keys(&[NEW, OLD])])
        .await;
    let (second, second_secret) = with_credentials(&other, &receiver, "b").await;
    expect_secrets(&one.subscription(&second.id), &receiver, &second_secret).await;

    one.terminate().await;
    eventually("the new key to take over", async || {
        other
            .process()
            .stderr()
            .contains("now encrypted with the first key")
    })
    .await;
    assert_eq!(in_store(Backend::Kafka, &other, KEY_IDS).await, Some(1));
    one.restart_with(&[ALLOW_LOOPBACK, &keys(&[NEW])]).await;
    expect_secrets(&first, &receiver, &first_secret).await;
}

#[tokio::test]
async fn a_node_without_the_key_does_not_start_unless_the_key_is_given_up() {
    let mut node = Backend::Embedded
        .start(&[ALLOW_LOOPBACK, &keys(&[OLD])])
        .await;
    let (orders, receiver) = (
        filled(&node, "orders", 1, 0).await,
        Receiver::accepting().await,
    );
    let (hook, _) = with_credentials(&node, &receiver, "a").await;
    node.terminate().await;
    for (flags, cause) in [
        (vec![], "1 webhook(s) are encrypted with the key"),
        (vec![keys(&[NEW])], "--allow-unreadable-secrets"),
        (
            vec![keys(&[OLD, "hush"])],
            "key 2 of --secrets-key is not valid",
        ),
        (vec![keys(&[])], "holds no key"),
    ] {
        let failure = Process::spawn(node.storage().serve_command().args(flags))
            .failure()
            .await;
        assert!(
            failure.contains(cause) && !failure.contains("hush") && !failure.contains(OLD),
            "{failure}"
        );
    }

    node.restart_with(&[ALLOW_LOOPBACK, &keys(&[NEW]), "--allow-unreadable-secrets"])
        .await;
    hook.post("/webhook/test")
        .await
        .refused(409, "no key in --secrets-key");
    let held_up = async || hook.delivery_stats().await["held_up"].to_string();
    assert!(held_up().await.contains("no key in --secrets-key"));
    let secret = hook.post("/webhook/secret").json(&json!({})).await.ok()["secret"].take();
    assert!(held_up().await.contains("delivery.headers"));
    let again = receiver.webhook(json!({"headers": {"x-key": "hush-hush"}}));
    hook.put(&hook.get("").await.ok().with(again))
        .await
        .expect(204);
    assert!(next_push(&orders, &receiver).await.is_signed_with(&secret));
    assert_eq!(held_up().await, "null");
}
