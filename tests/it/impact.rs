//! What a dry run says of the events and the filters that are there.

use crate::support::*;

on_both_backends!(a_dry_run_counts_refused_events_and_names_broken_filters);

async fn a_dry_run_counts_refused_events_and_names_broken_filters(backend: Backend) {
    let node = backend.start(&[]).await;
    let definition = user_partitioned("orders", 2).with(json!({"compatibility_mode": "none"}));
    let schema = json!({"properties": {"n": {"type": "integer"}, "note": {"type": "string"}}});
    let orders = node.create(definition.with_schema(schema)).await;
    orders.publish((0..600).map(|n| event_in(0, n))).await;
    orders.publish((0..10).map(|n| event_in(1, n))).await;
    let filtered = |group, filter| json!({"consumer_group": group, "filter": filter});
    node.subscribe_with(&["orders"], filtered("a", "event.n > 1"))
        .await;
    let noted = node
        .subscribe_with(&["orders"], filtered("b", "event.note == 'x'"))
        .await;

    let narrowed =
        definition.with_schema(json!({"properties": {"n": {"type": "integer", "minimum": 104}}}));
    let reply = orders.put(&narrowed).query("dry_run", "true").await;
    let impact = reply.ok()["impact"].take();
    assert_eq!(
        [&impact["events_checked"], &impact["events_refused"]],
        [510, 14]
    );
    assert_eq!(impact["refused_events"][0]["offset"], offset(100));
    assert_eq!(
        impact["broken_filters"],
        json!([{"subscription_id": noted.id, "paths": ["event.note"]}])
    );
    assert!(reply.warnings().contains("14 of the newest 510"), "{reply}");
    assert_eq!(orders.definition().await["schema"]["version"], "1.0.0");
}
