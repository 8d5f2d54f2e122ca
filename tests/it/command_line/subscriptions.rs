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
    let rows = run(&node, "subscription list --owner billing").await.rows();
    let starts = [
        "ID OWNER GROUP EVENT TYPES CREATED STATE UNCONSUMED",
        &format!("{id} billing default orders {created_at} idle 0"),
    ];
    assert!(
        rows.len() == 2
            && rows
                .iter()
                .zip(starts)
                .all(|(row, start)| row.starts_with(start)),
        "{rows:?}"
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

#[tokio::test]
async fn a_queue_is_created_and_consumed_and_a_webhook_is_run() {
    let node = Backend::Embedded.start(&[ALLOW_LOOPBACK]).await;
    node.create(undefined("orders"))
        .await
        .publish(numbered(0..5))
        .await;
    let create = "subscription create orders --from begin";
    let created = run(
        &node,
        &format!("{create} --queue --set max_attempts=2 --filter event.n>1"),
    )
    .await;
    let jobs = node.subscription(created.ok().trim_end());
    assert_eq!(jobs.get("").await.ok()["delivery"]["max_attempts"], 2);
    assert_eq!(
        run(&node, &format!("consume {} -n 2", jobs.id)).await.ok(),
        lines(2..4)
    );
    assert_eq!(jobs.committed().await, [3]);

    let receiver = Receiver::start(|_| Answer::Status(503)).await;
    let created = run(
        &node,
        &format!("{create} --group hook --webhook {}", receiver.url),
    )
    .await;
    let (id, secret) = created.ok().split_once('\n').unwrap();
    receiver.until(1).await;
    run(&node, &format!("subscription pause {id}")).await.ok();
    let stats = run(&node, &format!("subscription stats {id}")).await;
    assert!(
        stats.ok().contains("Paused") && stats.ok().contains("answered 503"),
        "{}",
        stats.ok()
    );
    let rotated = run(&node, &format!("subscription rotate-secret {id}")).await;
    assert!(
        secret.starts_with("whsec_")
            && rotated.ok().starts_with("whsec_")
            && rotated.ok() != secret
    );
    run(&node, &format!("subscription resume {id}")).await.ok();
    receiver.until(2).await;
}

#[tokio::test]
async fn a_filters_warnings_are_printed_and_its_failures_can_be_parked() {
    let node = Backend::Embedded.start(&[]).await;
    let schema = json!({"properties": {"n": {"type": "integer"}, "total": {"type": "string"}}});
    let orders = node.create(undefined("orders").with_schema(schema)).await;
    orders
        .publish([json!({"n": 0, "total": "5"}), json!({"n": 1})])
        .await;
    let filter = "--from begin --filter event.total>100||event.n==1";

    let create = format!("subscription create orders {filter} --park-filter-failures");
    let created = run(&node, &create).await;
    let tailed = run(&node, &format!("tail orders {filter} -n 1")).await;
    for ended in [&created, &tailed] {
        ended.ok();
        let warning = "warning: on 'orders', the filter applies '>' to event.total (a string)";
        assert_eq!(ended.stderr.matches(warning).count(), 1, "{}", ended.stderr);
    }
    let id = created.ok().trim_end();
    assert_eq!(
        run(&node, &format!("consume {id} -n 1")).await.ok(),
        lines(1..2)
    );
    let letters = node.subscription(id).get("/dead-letters").await.ok();
    assert_eq!(letters["items"][0]["event"]["total"], "5");
    run(&node, "subscription create orders --park-filter-failures")
        .await
        .failed(2, &["--filter"]);
}

#[tokio::test]
async fn the_list_is_searched_by_health_and_a_reset_says_what_it_does() {
    let (node, _) = node_with_orders(1200).await;
    run(&node, "subscription create orders --owner idle")
        .await
        .ok();
    let created = run(
        &node,
        "subscription create orders --owner Billing --from begin",
    )
    .await;
    let id = created.ok().trim_end();
    for (flags, owners) in [
        ("", json!(["idle", "Billing"])),
        ("--worst-first", json!(["Billing", "idle"])),
        ("--search bill", json!(["Billing"])),
        ("--state idle,stalled", json!(["idle"])),
    ] {
        let listed = run(
            &node,
            format!("subscription list --json {flags}").trim_end(),
        )
        .await
        .json();
        assert_eq!(column(&listed, "owning_application"), owners, "{flags}");
    }
    let listed = run(&node, "subscription list --search bill").await;
    assert!(
        listed
            .ok()
            .contains("No consumer is connected. 1,200 events are waiting")
    );
    run(&node, "subscription list --state sick")
        .await
        .failed(2, &["stalled"]);

    let dry_run = run(
        &node,
        &format!("subscription reset {id} --to end --dry-run"),
    )
    .await;
    assert!(
        dry_run
            .ok()
            .contains("would replay nothing and skip 1,200 events")
    );
    assert_eq!(node.subscription(id).committed().await, [-1]);
}
