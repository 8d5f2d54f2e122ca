//! A reader of announcements that fails does not feed itself.

use super::*;

on_both_backends!(
    a_letter_about_a_letter_is_not_announced,
    a_failing_reader_of_the_audit_log_is_announced_once_for_each_entry,
);

async fn until_letters(subscription: &Subscription, count: usize) {
    eventually(&format!("{count} letters"), async || {
        dead_letters(subscription).await.as_array().unwrap().len() >= count
    })
    .await;
}

/// The event type of each letter that has been announced, once no announcement is due.
async fn announced(backend: Backend, node: &Node) -> Value {
    let due = "SELECT count(*) FROM dead_letters WHERE announce_at IS NOT NULL";
    eventually("all announcements", async || {
        in_store(backend, node, due).await == Some(0)
    })
    .await;
    let all = node.event_type(QUEUE).read_all().await;
    all.iter()
        .map(|one| one.event["event_type"].clone())
        .collect()
}

async fn a_letter_about_a_letter_is_not_announced(backend: Backend) {
    let node = backend.start(&[ALLOW_LOOPBACK]).await;
    let failing = Receiver::start(|_| Answer::Status(500)).await;
    let once = failing.webhook(json!({"max_attempts": 1}));
    let hook = node.subscribe_with(&[QUEUE], once).await;
    let workers = node.subscribe_with(&[QUEUE], queue(json!({}))).await;
    let streamed = node
        .subscribe_with(&[QUEUE], giving_up("DEAD_LETTER_QUEUE"))
        .await;
    filled(&node, "orders", 1, 1).await;
    let jobs = node.subscribe_with(&["orders"], queue(json!({}))).await;

    reject(&jobs, 1).await;
    reject(&workers, 1).await;
    eventually("the stream to give up", async || {
        let glance = "commit_timeout=1&stream_timeout=1&batch_flush_timeout=1";
        streamed.try_stream(glance).await;
        dead_letters(&streamed).await != json!([])
    })
    .await;
    until_letters(&hook, 1).await;
    assert_eq!(announced(backend, &node).await, json!(["orders"]));

    // A replayed announcement that fails again has a cursor of the redrive type.
    for reader in [&hook, &workers] {
        assert_eq!(replay_all(reader).await, json!({"replayed": 1}));
    }
    reject(&workers, 1).await;
    until_letters(&hook, 2).await;
    assert_eq!(announced(backend, &node).await, json!(["orders"]));

    // An order that fails again is news.
    replay_all(&jobs).await;
    reject(&jobs, 1).await;
    until_letters(&hook, 3).await;
    assert_eq!(announced(backend, &node).await, json!(["orders", REDRIVE]));
    assert_eq!(
        column(&dead_letters(&hook).await, "event_type"),
        json!([QUEUE, REDRIVE, QUEUE])
    );
}

async fn a_failing_reader_of_the_audit_log_is_announced_once_for_each_entry(backend: Backend) {
    const AUDIT_LOG: &str = "nakadi.audit.log";
    let node = backend.start(&[ALLOW_LOOPBACK]).await;
    let on = json!({"feature": "audit_log_collection", "enabled": true});
    node.post("/settings/features").json(&on).await.expect(204);
    let log = node.event_type(AUDIT_LOG);
    eventually("the audit log", async || log.get("").await.status == 200).await;
    let failing = Receiver::start(|_| Answer::Status(500)).await;
    let once = failing.webhook(json!({"max_attempts": 1}));
    let hook = node.subscribe_with(&[AUDIT_LOG, QUEUE], once).await;

    // The feature and the subscription make an entry each.
    until_letters(&hook, 4).await;
    assert_eq!(
        announced(backend, &node).await,
        json!([AUDIT_LOG, AUDIT_LOG])
    );
    assert_eq!(log.written().await, 2);
    assert_eq!(failing.pushes().len(), 4);
}
