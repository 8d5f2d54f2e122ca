//! An open event is copied to the store only when the log may lose it.

use super::*;
use crate::cleanup::{EAGER, retaining};

on_both_backends!(
    an_event_that_is_accepted_at_once_is_never_copied,
    retention_takes_no_open_event_even_if_it_is_shortened,
);

const COPIES: &str =
    "SELECT (SELECT count(*) FROM kept_events) + (SELECT count(*) FROM open_events)";

async fn an_event_that_is_accepted_at_once_is_never_copied(backend: Backend) {
    let mut node = backend.start(&["--stream-lease-ms=3000"]).await;
    filled(&node, "orders", 2, 300).await;
    let jobs = node
        .subscribe_with(&["orders"], queue(json!({"lease_seconds": 600})))
        .await;
    jobs.until_delivery_stats("open_events", 600).await;
    let leases = jobs.receive_exactly(100).await;
    assert_eq!(in_store(backend, &node, COPIES).await, Some(0));
    assert!(in_store(backend, &node, "SELECT count(*) FROM window_pages").await <= Some(4));

    // What the node had in memory is read from the log again.
    node.restart().await;
    assert_eq!(
        jobs.ack(&leases[..1], json!({"action": "reject"})).await,
        json!(["done"])
    );
    assert_eq!(dead_letters(&jobs).await[0]["event"], leases[0]["event"]);
    for lease in jobs.receive_exactly(400).await {
        assert_eq!(
            lease["event"]["n"],
            offset_number(&lease["cursor"]["offset"])
        );
        assert_eq!(
            lease["event"]["metadata"]["partition"],
            lease["cursor"]["partition"]
        );
    }
    // The node may be the last.
    jobs.until_stats("state", json!(["assigned", "assigned"]))
        .await;
    eventually("this node to read for the queue", async || {
        let metrics = node.get("/metrics").await.ok();
        metrics["counters"]["nakadi.eventtypes.orders.consumers"]["count"] == 1
    })
    .await;
    node.terminate().await;
    assert_eq!(in_store(backend, &node, COPIES).await, Some(599));
}

async fn retention_takes_no_open_event_even_if_it_is_shortened(backend: Backend) {
    let mut node = backend.start(EAGER).await;
    let orders = node.create(undefined("orders")).await;
    let brief = node.create(retaining(undefined("brief"), 5000)).await;
    let jobs = node
        .subscribe_with(&["orders", "brief"], queue(json!({"lease_seconds": 600})))
        .await;
    orders.publish(numbered(0..3)).await;
    brief.publish(numbered(3..5)).await;
    jobs.until_delivery_stats("open_events", 5).await;
    let leases = jobs.receive_exactly(2).await;
    jobs.ack(&leases[..1], json!({"action": "defer", "seconds": 2}))
        .await;

    orders
        .put(&retaining(undefined("orders"), 1))
        .await
        .expect(200);
    node.restart().await;
    for (event_type, count) in [(&orders, 3), (&brief, 2)] {
        eventually("retention", async || {
            event_type.bounds().await[0].0 >= count
        })
        .await;
    }
    jobs.ack(&leases[1..], json!({"action": "release"})).await;
    let mut numbers = work_off(&jobs, 5).await;
    numbers.sort();
    assert_eq!(numbers, [0, 1, 2, 3, 4]);
    assert_eq!(in_store(backend, &node, COPIES).await, Some(0));
}

#[tokio::test]
async fn a_paused_webhooks_events_are_copied_when_their_time_comes() {
    const A_MINUTE_LATER: &str = "
        UPDATE window_pages SET revision = 1, ranges = (SELECT json_group_array(json_set(value, '$.copy_at', 1)) FROM json_each(ranges));
        UPDATE deliveries SET window_revision = 1, copy_at = 1";
    let node = Backend::Embedded.start(&[ALLOW_LOOPBACK]).await;
    filled(&node, "orders", 1, 3).await;
    let gone = Receiver::start(|_| Answer::Status(410)).await;
    let hook = node
        .subscribe_with(&["orders"], gone.webhook(json!({})))
        .await;
    hook.until_paused().await;
    hook.until_stats("state", json!(["unassigned"])).await;

    in_store(Backend::Embedded, &node, A_MINUTE_LATER).await;
    eventually("the copies", async || {
        in_store(Backend::Embedded, &node, COPIES).await == Some(3)
    })
    .await;
}

#[tokio::test]
async fn what_someone_deletes_from_the_topic_is_counted_and_blocks_nothing() {
    let mut node = Backend::Kafka.start(&[]).await;
    filled(&node, "orders", 1, 5).await;
    let jobs = node.subscribe_with(&["orders"], queue(json!({}))).await;
    jobs.until_delivery_stats("open_events", 5).await;
    node.kill();
    let mut before = rdkafka::TopicPartitionList::new();
    before
        .add_partition_offset(
            &node.storage().topics_of("orders")[0],
            0,
            rdkafka::Offset::Offset(3),
        )
        .unwrap();
    kafka_admin()
        .delete_records(&before, &Default::default())
        .await
        .unwrap();

    node.restart().await;
    assert_eq!(work_off(&jobs, 2).await, [3, 4]);
    assert_eq!(jobs.stats().await[0]["lost_events"], 3);
}
