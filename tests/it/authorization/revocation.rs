//! An open stream ends when it loses its right, whichever node takes it away.

use super::*;

on_both_backends!(streams_end_with_their_right);

const QUIET: &str = "batch_flush_timeout=600";

async fn streams_end_with_their_right(backend: Backend) {
    let site = Site::start_on(backend, &[]).await;
    let other = match backend {
        Backend::Kafka => Some(site.another_node().await),
        Backend::Embedded => None,
    };
    let root = site.user_on(other.as_ref().unwrap_or(&site.node), "root");
    root.create(read_by("kept", &["bystander"])).await;
    let mut bystander = site.user("bystander").event_type("kept").stream("").await;

    tokio::join!(
        both_kinds_end(&site, "unlisted", async {
            let changed = read_by("unlisted", &["someone"]);
            root.event_type("unlisted").put(&changed).await.expect(200);
        }),
        both_kinds_end(&site, "topic", block(&root, "CONSUMER_ET/topic")),
        both_kinds_end(&site, "app", block(&root, "CONSUMER_APP/app")),
        the_subscription_changes(&site, &root),
        the_gateway_list_changes(&site, &root),
    );

    try_write(&site.user("writer"), "kept").await.expect(200);
    assert_eq!(bystander.next_event().await.number(), 0);
}

/// `name` is that of the event type and of its reader.
async fn both_kinds_end(site: &Site, name: &str, revoke: impl Future<Output = ()>) {
    let reader = site.user(name);
    let first = format!("a-{name}");
    reader.create(undefined(&first)).await;
    let direct = reader
        .create(read_by(name, &[name]))
        .await
        .stream(QUIET)
        .await;
    let billing = reader.subscribe(&[&first, name]).await;
    let mut consumer = billing.stream(QUIET).await;
    // A stream that is owed a commit does not wait for it.
    try_write(&reader, &first).await.expect(200);
    consumer.batch().await;

    revoke.await;
    tokio::join!(expect_end(direct, name), expect_end(consumer.stream, name));
    try_read(&reader, name).await.problem(403);
    billing.try_stream("").await.problem(403);
}

async fn the_subscription_changes(site: &Site, root: &Api) {
    let reader = site.user("reader");
    reader.create(undefined("orders")).await;
    let billing = reader
        .subscribe_with(&["orders"], consumed_by(&["reader"]))
        .await;
    let consumer = billing.stream(QUIET).await;

    let changed = billing.get("").await.ok().with(consumed_by(&["someone"]));
    root.subscription(&billing.id)
        .put(&changed)
        .await
        .expect(204);
    expect_end(consumer.stream, "the subscription's readers").await;
    billing
        .try_commit(&consumer.id, &[commit_cursor("orders", 0, 0)])
        .await
        .problem(403);
}

async fn the_gateway_list_changes(site: &Site, root: &Api) {
    site.appoint_operators().await;
    let former = site.user("gateway-admin");
    let direct = former.event_type(QUEUE).stream(QUIET).await;
    let consumer = former.subscribe(&[QUEUE]).await.stream(QUIET).await;

    set_admins(root, &section(&["root"], &["root"], &["root"]))
        .await
        .expect(200);
    tokio::join!(
        expect_end(direct, QUEUE),
        expect_end(consumer.stream, QUEUE)
    );
}

#[tokio::test]
async fn a_slow_request_does_not_undo_its_senders_removal() {
    let site = Site::start(&[]).await;
    site.appoint_operators().await;
    let body = section(&["gateway-admin"], &["a"], &["b"]).to_string();
    let token = site.provider.token(json!({"sub": "gateway-admin"}));
    let headers = [
        &format!("Authorization: Bearer {token}"),
        &format!("Content-Length: {}", body.len()),
        "Content-Type: application/json",
        "Expect: 100-continue",
    ];
    let mut slow = site.node.wire("POST /settings/admins", &headers).await;
    slow.expect_status(100).await;

    set_admins(&site.root(), &section(&["root"], &["root"], &["root"]))
        .await
        .expect(200);
    slow.send(body).await;
    slow.expect_status(403).await;
}
