//! The counters at `/metrics`.

use crate::support::*;

on_both_backends!(counts_what_happens_to_a_type_while_it_exists);

async fn count(api: &Api, section: &str, name: &str) -> Value {
    let name = format!("nakadi.eventtypes.order#placed.{name}");
    api.get("/metrics").await.ok()[section][name]["count"].clone()
}

async fn counts_what_happens_to_a_type_while_it_exists(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("order.placed")).await;
    let events = [json!({"n": 1}), json!({"n": 22})];
    orders.publish(events.clone()).await;
    let rehearsal = orders.try_publish(events.clone()).query("dry_run", "true");
    rehearsal.await.expect(200);
    orders.post("/events").body("[{").await.problem(400);
    let changed = undefined("order.placed").with(json!({"owning_application": "another"}));
    orders.put(&changed).await.expect(200);
    orders.publish(events).await;

    assert_eq!(count(&node, "meters", "publishing.events").await, 4);
    assert_eq!(
        count(&node, "meters", "publishing.trafficInBytes").await,
        30
    );
    assert_eq!(count(&node, "counters", "publishing.200").await, 2);
    assert_eq!(count(&node, "counters", "publishing.400").await, 1);

    let billing = node.subscribe(&["order.placed"]).await;
    let streams = (
        orders.stream("").await,
        billing.stream("commit_timeout=1").await,
    );
    assert_eq!(count(&node, "counters", "consumers").await, 2);
    drop(streams);
    eventually("the streams to end", async || {
        count(&node, "counters", "consumers").await == 0
    })
    .await;

    billing.delete("").await.expect(204);
    orders.delete().await.expect(200);
    orders.try_publish([json!({})]).await.problem(404);
    let (compact, pretty) = (
        node.get("/metrics").await,
        node.get("/metrics?pretty=true").await,
    );
    assert_eq!(
        compact.ok(),
        json!({"version": "4.0.0", "gauges": {}, "counters": {}, "histograms": {}, "meters": {}, "timers": {}})
    );
    assert_eq!(pretty.ok(), compact.ok());
    assert!(pretty.body.contains(&b'\n') && !compact.body.contains(&b'\n'));
}
