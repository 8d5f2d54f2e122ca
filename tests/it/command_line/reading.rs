//! `rioni tail` and `rioni consume`.

use super::*;

#[tokio::test]
async fn tail_starts_at_the_beginning_a_time_or_the_end() {
    let (node, orders) = node_with_orders(3).await;
    for (flags, expected) in [
        ("--from begin -n 2", lines(0..2)),
        ("--from 1h -n 3", lines(0..3)),
        ("--from 2020-01-01T00:00:00Z -n 3", lines(0..3)),
        ("--from 0s --idle 200ms", String::new()),
    ] {
        let ended = run(&node, &format!("tail orders {flags}")).await;
        assert_eq!(ended.ok(), expected, "{flags}");
    }
    let placed = run(&node, "tail orders --from begin -n 1 --cursors").await;
    assert_eq!(
        placed.json(),
        json!({"cursor": cursor(0, &offset(0)), "event": {"n": 0}})
    );

    let mut tail = start(&node, "tail orders -n 1");
    eventually("tail to see a new event", async || {
        orders.publish(numbered(9..10)).await;
        tail.has_ended()
    })
    .await;
    assert_eq!(tail.end().await.ok(), lines(9..10));
}

#[tokio::test]
async fn tail_filters_and_tells_of_failures() {
    let (node, orders) = node_with_orders(3).await;
    orders.publish([json!({}), json!({"n": 3})]).await;
    let ended = run(&node, "tail orders --from begin -n 2 --filter event.n>1").await;
    assert_eq!(ended.stdout, lines(2..4));
    assert!(ended.stderr.contains("no such member"), "{}", ended.stderr);
    let refused = run(&node, "tail orders --filter n>1").await;
    assert!(
        refused.stderr.contains("unknown variable"),
        "{}",
        refused.stderr
    );
}

#[tokio::test]
async fn tail_reads_one_partition_or_all() {
    let node = Backend::Embedded.start(&[]).await;
    let orders = node.create(user_partitioned("orders", 2)).await;
    orders.publish([event_in(0, 0), event_in(1, 1)]).await;
    let one = run(&node, "tail orders --from begin --partition 1 -n 1").await;
    assert_eq!(one.json()["n"], 1);
    let all = run(&node, "tail orders --from begin -n 2").await;
    assert!(all.ok().contains("\"n\":0") && all.ok().contains("\"n\":1"));
}

#[tokio::test]
async fn both_go_on_through_a_restart_without_a_gap_or_a_repeat() {
    let (mut node, orders) = node_with_orders(1).await;
    let (front, subscription) = (
        fixed_address(&node).await,
        node.subscribe(&["orders"]).await,
    );
    let mut readers = [
        start(&front, "tail orders --from begin -n 3"),
        start(&front, &format!("consume {} -n 3", subscription.id)),
    ];
    for reader in &mut readers {
        assert_eq!(reader.line().await, lines(0..1));
    }
    eventually("the commit", async || subscription.committed().await == [0]).await;
    node.restart().await;
    orders.publish(numbered(1..5)).await;
    for reader in readers {
        assert_eq!(reader.end().await.ok(), lines(1..3));
    }
    assert_eq!(subscription.committed().await, [2]);
}

#[tokio::test]
async fn consume_makes_its_subscription_and_resumes_where_it_stopped() {
    let (node, _orders) = node_with_orders(5).await;
    let first = run(&node, "consume orders --from begin -n 2").await;
    assert_eq!(first.ok(), lines(0..2));
    assert_eq!(run(&node, "consume orders -n 3").await.ok(), lines(2..5));
    assert_eq!(run(&node, "consume orders --idle 200ms").await.ok(), "");
    let other = run(&node, "consume orders --group other --from begin -n 1").await;
    assert_eq!(other.ok(), lines(0..1));
}

#[tokio::test]
async fn a_closed_pipe_ends_both_quietly_and_commits_nothing_unwritten() {
    let (node, orders) = node_with_orders(1).await;
    let subscription = node.subscribe(&["orders"]).await;
    let mut readers = [
        start(&node, "tail orders --from begin"),
        start(&node, &format!("consume {}", subscription.id)),
    ];
    for reader in &mut readers {
        assert_eq!(reader.line().await, lines(0..1));
        reader.close_output();
    }
    orders.publish(numbered(1..3)).await;
    for reader in readers {
        let ended = reader.end().await;
        assert_eq!((ended.ok(), &*ended.stderr), ("", ""));
    }
    assert_eq!(subscription.committed().await, [0]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_fails_consume_and_commits_nothing() {
    let (node, _orders) = node_with_orders(3).await;
    let subscription = node.subscribe(&["orders"]).await;
    let full = std::fs::File::options()
        .write(true)
        .open("/dev/full")
        .unwrap();
    let mut consume = command(&node, &format!("consume {}", subscription.id));
    let ended = Running::spawn(consume.stdout(full)).end().await;
    ended.failed(1, &["cannot write to standard output"]);
    assert_eq!(subscription.committed().await, [-1]);
}

#[tokio::test]
async fn tail_and_consume_stop_at_the_end_and_can_show_tombstones() {
    let node = Backend::Kafka.start(&[]).await;
    let customers = node.create(compacted("customers")).await;
    let keyed = customers.try_publish([keyed("a", 0), keyed("b", 1)]);
    keyed.header("idempotency-key", "first").await.expect(200);
    let deletion = customers
        .post("/deleted-events")
        .json(&json!([tombstone("a")]));
    deletion
        .header("idempotency-key", "second")
        .await
        .expect(200);
    let consume = "consume customers --owner cache --from begin --until end --tombstones";
    for (words, events, tombstones) in [
        ("tail customers --from begin --until end", 2, 0),
        ("tail customers --from begin --until 0s --tombstones", 2, 1),
        ("tail customers --from begin --until 1h", 0, 0),
        ("tail customers --until end", 0, 0),
        (consume, 2, 1),
        (consume, 0, 0),
    ] {
        let ended = run(&node, words).await;
        let count = |text| ended.ok().matches(text).count();
        assert_eq!(
            (count("\"n\":"), count("is_tombstone")),
            (events, tombstones),
            "{words}"
        );
        assert!(!ended.stderr.contains("warning"), "{ended:?}");
    }
    run(&node, "tail customers --until begin")
        .await
        .failed(2, &["expected end"]);
    run(&node, "tail customers --from 1h --until 2h")
        .await
        .failed(2, &["earlier than --from"]);
    let jobs = node.subscribe_with(&["customers"], queue(json!({}))).await;
    run(&node, &format!("consume {} --until end", jobs.id))
        .await
        .failed(2, &["queue"]);
}
