//! `rioni migrate`.

use super::*;

const EAGER: &[&str] = &[
    "--retention-min-ms=1",
    "--compaction-lag-ms=1",
    "--tombstone-retention-ms=1",
    "--cleanup-interval-ms=50",
];
const NAMES: [&str; 5] = ["orders", "stock", "drained", "sparse", "prices"];

/// An event type whose first `count` events have expired.
async fn expired(node: &Node, name: &str, count: i64) -> EventType {
    let retaining = |ms: i64| undefined(name).with(json!({"options": {"retention_time": ms}}));
    let event_type = node.create(retaining(1)).await;
    event_type.publish(numbered(0..count)).await;
    let gone = async || event_type.bounds().await == [(count, count - 1)];
    eventually("every event to expire", gone).await;
    event_type.put(&retaining(3_600_000)).await.expect(200);
    event_type
}

async fn delete_key(event_type: &EventType, key: &str) {
    let call = event_type.post("/deleted-events");
    call.json(&json!([tombstone(key)])).await.expect(200);
}

async fn first_after(event_type: &EventType, after: i64) -> (i64, Vec<String>) {
    let query = "batch_flush_timeout=1";
    let mut stream = event_type.stream_after(&offset(after), query).await;
    let batch = stream.next_with_events().await;
    (batch.offset, batch.texts)
}

async fn first_offset(stock: &EventType, after: i64) -> Option<i64> {
    let query = "batch_flush_timeout=1";
    let batch = (stock.stream_after(&offset(after), query).await)
        .next()
        .await;
    (!batch.texts.is_empty()).then_some(batch.offset)
}

/// What clients can see, and what must not change.
async fn view(node: &Node) -> Vec<String> {
    let mut seen = vec![node.get("/event-types").await.ok().to_string()];
    for name in NAMES {
        seen.push(format!("{:?}", node.event_type(name).bounds().await));
    }
    for (name, cursors) in [("orders", 9..19), ("stock", -1..5)] {
        for after in cursors {
            let first = first_after(&node.event_type(name), after).await;
            seen.push(format!("{name} {after} {first:?}"));
        }
    }
    let sparse = node.event_type("sparse").read_all().await;
    seen.extend(
        sparse
            .into_iter()
            .map(|e| format!("{} {} {}", e.partition, e.offset, e.text)),
    );
    let too_old = json!([cursor(0, &offset(8))]);
    let refusal = node
        .event_type("orders")
        .try_stream_from(&too_old, "")
        .await;
    seen.push(refusal.problem(412)["oldest_usable_offset"].to_string());
    seen
}

#[tokio::test]
async fn cursors_name_the_same_events_on_two_nodes_afterwards() {
    let shared = Backend::Kafka.storage().await;
    let prefix = shared.topic_prefix_flag();
    let mut old = Backend::Embedded.start(&[EAGER, &[&prefix]].concat()).await;
    expired(&old, "orders", 10).await;
    expired(&old, "drained", 4).await;
    let stock = old.create(compacted("stock")).await;
    let keys = ["a", "b", "a", "a", "c", "a", "gone"];
    (stock.publish(keys.into_iter().zip(0..).map(|(key, n)| keyed(key, n)))).await;
    delete_key(&stock, "gone").await;
    // Only offsets 1, 4 and 5 stay: a gap at the start, in the middle and at the end.
    let compacted_all = async || first_offset(&stock, 5).await.is_none();
    eventually("compaction", compacted_all).await;
    old.terminate().await;

    let mut old = { old }.storage().start(&[&prefix]).await;
    let orders = old.event_type("orders");
    orders.publish(numbered(10..15)).await;
    let between = chrono::Utc::now() + chrono::Duration::milliseconds(2);
    eventually("the clock to move", async || chrono::Utc::now() > between).await;
    let between = between.to_rfc3339();
    orders.publish(numbered(15..20)).await;
    let sparse = old.create(user_partitioned("sparse", 3)).await;
    sparse.publish([event_in(1, 0), event_in(1, 1)]).await;
    let prices = old.create(compacted("prices")).await;
    prices.publish([keyed("tea", 0)]).await;
    delete_key(&prices, "tea").await;
    let billing = old.subscribe(&["orders"]).await;
    // Its stream is still open, and owns the partition, when the node dies.
    let mut consumer = billing.stream("batch_limit=1").await;
    assert_eq!(consumer.consume(3).await, [10, 11, 12]);
    let before = view(&old).await;

    fails(&mut migrate(old.storage(), &shared), "locked").await;
    old.kill();
    let remarks = succeeds(&mut migrate(old.storage(), &shared)).await;
    assert!(
        remarks.contains("10 records copied and verified"),
        "{remarks}"
    );
    fails(&mut old.storage().serve_command(), "has moved").await;
    succeeds(&mut migrate(old.storage(), &shared)).await;
    let other = Backend::Kafka.storage().await;
    fails(&mut migrate(old.storage(), &other), "another database").await;
    let directory = old.storage().directory().to_owned();
    drop(old);
    assert!(!directory.exists());

    let (one, two) = tokio::join!(shared.start(&[]), shared.start(&[]));
    assert_eq!(view(&one).await, before);
    assert_eq!(view(&two).await, before);
    let lag = (two.event_type("orders").get("/partitions/0")).query("consumed_offset", &between);
    assert_eq!(lag.await.ok()["unconsumed_events"], 5);
    let topic = shared.topics_of("prices").remove(0);
    let records = kcat(&topic, &["-C", "-e", "-f", "%k %S\n"], "").await;
    assert_eq!((records.len(), &*records[1]), (2, "tea -1"));

    let mut consumer = two.subscription(&billing.id).stream("").await;
    consumer.subscription = one.subscription(&billing.id);
    one.event_type("orders").publish(numbered(20..22)).await;
    assert_eq!(consumer.consume(9).await, Vec::from_iter(13..22));
    assert_eq!(consumer.subscription.committed().await, [21]);
    one.event_type("drained").publish(numbered(4..5)).await;
    assert_eq!(
        offsets_and_numbers(&two.event_type("drained")).await,
        [(4, 4)]
    );
    one.event_type("stock").publish([keyed("d", 8)]).await;
    let stock = two.event_type("stock");
    assert_eq!(
        offsets_and_numbers(&stock).await,
        [(1, 1), (4, 4), (5, 5), (8, 8)]
    );
    for after in 5..8 {
        assert_eq!(first_after(&stock, after).await.0, 8);
    }

    // Kafka's own retention now moves the first offset.
    let brief = undefined("orders").with(json!({"options": {"retention_time": 1}}));
    let eager = shared.start(EAGER).await;
    let orders = eager.event_type("orders");
    orders.put(&brief).await.expect(200);
    eventually("expiry", async || orders.bounds().await == [(22, 21)]).await;
}

#[tokio::test]
async fn it_can_be_killed_and_run_again() {
    let shared = Backend::Kafka.storage().await;
    let mut old = Backend::Embedded
        .start(&[&shared.topic_prefix_flag()])
        .await;
    let names = ["a", "b", "c", "d", "e"];
    for name in names {
        let event_type = old.create(undefined(name)).await;
        event_type.publish(numbered(0..500)).await;
    }
    old.terminate().await;
    for step in ["[1/", "[2/"] {
        let mut run = Process::spawn(&mut migrate(old.storage(), &shared));
        eventually("some progress", async || run.stderr().contains(step)).await;
        run.kill();
        fails(&mut shared.serve_command(), "has not finished").await;
    }
    let mut stranger = Backend::Embedded.start(&[]).await;
    stranger.terminate().await;
    fails(
        &mut migrate(stranger.storage(), &shared),
        "another directory",
    )
    .await;
    let other = Backend::Kafka.storage().await;
    fails(&mut migrate(old.storage(), &other), "already has topic").await;

    // Until it has moved, the directory can be served, and what it gains comes along.
    old.restart().await;
    old.event_type("a").publish(numbered(500..501)).await;
    old.terminate().await;
    succeeds(&mut migrate(old.storage(), &shared)).await;

    // As after a kill between the mark in the directory and the last write to the database.
    let undo = sqlx::query("UPDATE arrival SET finished = 0");
    undo.execute(&mut postgres(&shared).await).await.unwrap();
    fails(&mut shared.serve_command(), "has not finished").await;
    succeeds(&mut migrate(old.storage(), &shared)).await;

    let node = shared.start(&[]).await;
    for name in names {
        let expected = (0..500 + i64::from(name == "a")).map(|n| (n, n));
        let found = offsets_and_numbers(&node.event_type(name)).await;
        assert_eq!(found, Vec::from_iter(expected));
    }
}

#[tokio::test]
async fn a_database_in_use_is_refused() {
    let (mut old, busy) = tokio::join!(Backend::Embedded.start(&[]), Backend::Kafka.start(&[]));
    old.terminate().await;
    fails(&mut migrate(old.storage(), busy.storage()), "not empty").await;
    busy.create(undefined("orders")).await;

    let foreign = Backend::Kafka.storage().await;
    let table = sqlx::query("CREATE TABLE invoices (id BIGINT)");
    table.execute(&mut postgres(&foreign).await).await.unwrap();
    fails(&mut migrate(old.storage(), &foreign), "not empty").await;
    old.restart().await;
}
