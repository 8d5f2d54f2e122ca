//! Publishing to the redrive type, which also has to change the subscription.

use super::*;

on_both_backends!(a_tagged_publish_is_stored_and_delivered_or_neither);

async fn a_tagged_publish_is_stored_and_delivered_or_neither(backend: Backend) {
    let node = backend.start(&[]).await;
    filled(&node, "orders", 1, 1).await;
    let jobs = node.subscribe_with(&["orders"], queue(json!({}))).await;
    reject(&jobs, 1).await;
    replay_all(&jobs).await;
    let redrive = node.event_type(REDRIVE);
    let billing = node
        .subscribe_with(&["orders"], json!({"read_from": "end"}))
        .await;
    let tag = format!("consumer_subscription_id={}", billing.id);
    let publish = |body: &str| {
        let call = redrive.post("/events").body(body);
        call.header("x-consumer-tag", &tag)
    };

    publish("[{").await.problem(400);
    assert_eq!(billing.stats().await.as_array().unwrap().len(), 1);

    // The store cannot give the subscription its position in the redrive type.
    let rename = |from, to| format!("ALTER TABLE positions RENAME COLUMN {from} TO {to}");
    in_store(backend, &node, &rename("heir", "hidden")).await;
    publish(r#"[{"n": 7}]"#).await.problem(503);
    assert_eq!(redrive.written().await, 1);

    in_store(backend, &node, &rename("hidden", "heir")).await;
    publish(r#"[{"n": 8}]"#).await.expect(200);
    assert_eq!(billing.stream("").await.consume(1).await, [8]);
}
