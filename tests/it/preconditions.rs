//! An event type's `ETag`, and `If-Match`.

use crate::support::*;

on_both_backends!(
    a_change_to_what_was_read_earlier_is_refused,
    of_changes_with_one_tag_one_wins
);

async fn tag(of: &EventType) -> String {
    of.get("").await.header("etag").unwrap().to_owned()
}

async fn a_change_to_what_was_read_earlier_is_refused(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let (read, old) = (orders.definition().await, tag(&orders).await);
    let changed = read
        .clone()
        .with(json!({"owning_application": "colleague"}));
    orders
        .put(&changed)
        .header("if-match", &old)
        .await
        .expect(200);

    let current = orders.definition().await;
    let grow = || {
        node.put("/event-types/orders/partition-count")
            .json(&json!({"partition_count": 2}))
    };
    let schema = json_schema(&json!({"title": "New"}));
    for call in [
        orders.put(&read),
        orders.put(&read).query("dry_run", "true"),
        orders.post("/schemas").json(&schema),
        grow(),
        orders.delete(),
    ] {
        call.header("if-match", &old)
            .await
            .refused(412, "has changed");
    }
    assert_eq!(orders.definition().await, current);

    let weak_in_a_list = format!("{old}, W/{}", tag(&orders).await);
    grow().header("if-match", &weak_in_a_list).await.expect(204);
    let before_schema = tag(&orders).await;
    orders
        .post("/schemas")
        .json(&schema)
        .header("if-match", "*")
        .await
        .expect(200);
    assert_ne!(tag(&orders).await, before_schema);
    orders
        .delete()
        .header("if-match", &tag(&orders).await)
        .await
        .expect(200);
}

async fn of_changes_with_one_tag_one_wins(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let read = tag(&orders).await;
    let change = async |number: usize| {
        let definition =
            undefined("orders").with(json!({"owning_application": format!("team-{number}")}));
        orders
            .put(&definition)
            .header("if-match", &read)
            .await
            .status
    };
    let mut statuses = futures_util::future::join_all((0..6).map(change)).await;
    statuses.sort();
    assert_eq!(statuses, [200, 412, 412, 412, 412, 412]);
}
