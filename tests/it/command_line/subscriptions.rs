//! `rioni subscription`.

use super::*;

#[tokio::test]
async fn a_subscription_is_created_once_listed_and_deleted() {
    let (node, orders) = node_with_orders(2).await;
    let create = "subscription create orders --owner billing";
    let id = run(&node, create).await.ok().trim_end().to_owned();
    let found = run(&node, &format!("{create} --json")).await.json();
    assert_eq!(found["id"], id);
    // Its start is the end at its creation, not at its first read.
    orders.publish(numbered(2..3)).await;
    assert_eq!(
        run(&node, &format!("consume {id} -n 1")).await.ok(),
        lines(2..3)
    );

    run(&node, "subscription create orders").await.ok();
    let created_at = found["created_at"].as_str().unwrap();
    assert_eq!(
        run(&node, "subscription list --owner billing").await.rows(),
        [
            "ID OWNER GROUP EVENT TYPES CREATED",
            &format!("{id} billing default orders {created_at}")
        ]
    );
    let listed = run(&node, "subscription list --event-type orders --json")
        .await
        .json();
    assert_eq!(
        column(&listed, "owning_application"),
        json!(["billing", "tester"])
    );

    let delete = format!("subscription delete {id} --json");
    assert_eq!(run(&node, &delete).await.json(), json!({"deleted": id}));
    run(&node, &delete).await.failed(4, &[&id]);
    run(&node, "subscription create missing")
        .await
        .failed(3, &["missing"]);
}

#[tokio::test]
async fn stats_show_the_lag_and_reset_moves_it() {
    let node = Backend::Embedded.start(&[]).await;
    let orders = node.create(user_partitioned("orders", 2)).await;
    orders
        .publish([event_in(0, 0), event_in(0, 1), event_in(1, 2)])
        .await;
    let created = run(&node, "subscription create orders --from begin").await;
    let subscription = node.subscription(created.ok().trim_end());
    let id = &subscription.id;

    let rows = run(&node, &format!("subscription stats {id}")).await.rows();
    assert!(
        rows[0].starts_with("EVENT TYPE PARTITION STATE UNCONSUMED"),
        "{rows:?}"
    );
    assert!(rows[1].starts_with("orders 0 unassigned 2 "), "{rows:?}");
    let stats = run(&node, &format!("subscription stats {id} --json"))
        .await
        .json();
    assert_eq!(
        column(&stats["items"][0]["partitions"], "unconsumed_events"),
        json!([2, 1])
    );

    for (flags, committed) in [
        ("--to end", [1, 0]),
        ("--to begin --partition 1", [1, -1]),
        ("--to 1h --event-type orders", [-1, -1]),
    ] {
        run(&node, &format!("subscription reset {id} {flags}"))
            .await
            .ok();
        assert_eq!(subscription.committed().await, committed, "{flags}");
    }
    let nothing = format!("subscription reset {id} --to end --partition 7");
    run(&node, &nothing).await.failed(3, &["no such"]);
}
