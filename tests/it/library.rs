//! What is particular to the Rust library. `scripts/scenarios` has what all three libraries share.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use rioni_client::{
    Change, Client, DataOp, HandlerError, Message, NewSubscription, ProducerOptions, SendError,
    Until, views::EventType as Definition,
};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    n: i64,
}

fn client(node: &Node) -> Client {
    let url = rioni_client::server_url(&node.address()).unwrap();
    Client::new(url, None, None).unwrap()
}

fn orders(properties: Value) -> Definition {
    let schema = json!({"type": "object", "properties": properties, "required": ["n"]});
    Definition::new("orders", "shop", schema)
}

fn first_version() -> Definition {
    orders(json!({"n": {"type": "integer", "minimum": 0}}))
}

#[tokio::test]
async fn replicas_register_at_once_and_an_old_one_rolls_nothing_back() {
    let node = Backend::Embedded.start(&[]).await;
    let client = client(&node);
    let second =
        || orders(json!({"n": {"type": "integer", "minimum": 0}, "note": {"type": "string"}}));
    for definition in [first_version(), second(), first_version()] {
        let all = (0..5).map(|_| client.register(definition.clone()));
        futures_util::future::try_join_all(all).await.unwrap();
    }
    let schema = &node.event_type("orders").definition().await["schema"];
    assert_eq!(schema["version"], "1.1.0");
    let refused = client
        .register(orders(json!({"n": {"type": "string"}})))
        .await;
    assert_eq!(refused.err().unwrap().status().unwrap(), 422);
}

#[tokio::test]
async fn registering_fails_if_the_existing_type_lacks_what_the_program_relies_on() {
    let node = Backend::Embedded.start(&[]).await;
    let client = client(&node);
    client
        .register(first_version().with_partitions(4))
        .await
        .unwrap();
    for (definition, cause) in [
        (first_version().keyed_by(&["n"]), "lose their order"),
        (first_version().compacted(), "not compacted"),
        (first_version().of_changes(), "another category"),
    ] {
        let error = client.register(definition).await.err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_failure_goes_to_its_receipt_or_else_to_the_next_flush() {
    let node = Backend::Embedded.start(&[]).await;
    let producer = client(&node)
        .register(first_version())
        .await
        .unwrap()
        .producer();
    let awaited = producer.send(&Order { n: -1 }).await.unwrap().await;
    assert!(matches!(awaited, Err(SendError::Refused(cause)) if cause.contains("minimum")));
    producer.flush().await.unwrap();

    for n in [0, -2, 1, -3, 2] {
        producer.send(&Order { n }).await.unwrap();
    }
    let flushed = producer.flush().await;
    assert!(
        matches!(flushed, Err(SendError::Several { count: 2, .. })),
        "{flushed:?}"
    );
    producer.flush().await.unwrap();
    assert_eq!(node.event_type("orders").read_numbers().await, [0, 1, 2]);
}

#[tokio::test]
async fn in_an_outage_the_batches_share_one_time_limit() {
    let mut node = Backend::Embedded.start(&[]).await;
    let options = ProducerOptions {
        batch_events: 1,
        retry_for: Duration::from_secs(2),
        ..Default::default()
    };
    let orders = client(&node).register(first_version()).await.unwrap();
    node.kill();
    let producer = orders.producer_with(options);
    for n in 0..200 {
        producer.send(&Order { n }).await.unwrap();
    }
    match within_deadline("the flush", producer.flush()).await {
        Err(SendError::Several { count: 200, first }) => {
            assert!(matches!(*first, SendError::NotStored(_)))
        }
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn changes_and_deletions_of_a_compacted_type_arrive_typed() {
    let node = Backend::Embedded.start(&[]).await;
    let client = client(&node);
    let definition = first_version().of_changes().compacted().with_partitions(4);
    let producer = client.register(definition).await.unwrap().producer();
    let change = Change {
        data_op: DataOp::Create,
        data_type: "order".to_owned(),
        data: Order { n: 1 },
    };
    producer.send_keyed("a", &change).await.unwrap();
    producer.delete("a").await.unwrap();
    producer.flush().await.unwrap();

    let wanted = NewSubscription::new("cache", &["orders"]).from_begin();
    let mut consumer = client.consumer(wanted).await.unwrap();
    (consumer.until, consumer.stops_on_signals) = (Some(Until::End), false);
    let seen = Arc::new(Mutex::new(Vec::new()));
    let noted = seen.clone();
    let run = consumer.run_with_tombstones(move |message: Message<Option<Change<Order>>>| {
        let key = message.compaction_key().unwrap().to_owned();
        noted.lock().unwrap().push((key, message.event));
        async { Ok(()) }
    });
    // A service can run it in a task.
    within_deadline("the end", tokio::spawn(run))
        .await
        .unwrap()
        .unwrap();
    assert_eq!(
        *seen.lock().unwrap(),
        [("a".to_owned(), Some(change)), ("a".to_owned(), None)]
    );
}

#[tokio::test]
async fn a_workers_panic_spends_one_attempt_and_a_consumer_refuses_a_queue() {
    let node = Backend::Embedded.start(&[]).await;
    let client = client(&node);
    let producer = client.register(first_version()).await.unwrap().producer();
    let mut worker = client
        .worker(NewSubscription::new("mail", &["orders"]))
        .await
        .unwrap();
    worker.stops_on_signals = false;
    producer.send(&Order { n: 1 }).await.unwrap().await.unwrap();
    let (queue, stop) = (worker.queue.clone(), worker.stop.clone());
    let run = worker.run(move |job: Message<Order>| {
        assert!(job.attempt > 1, "the first attempt panics");
        stop.cancel();
        async move { Err(HandlerError::Reject(format!("at attempt {}", job.attempt))) }
    });
    within_deadline("the worker", tokio::spawn(run))
        .await
        .unwrap()
        .unwrap();
    let letters = node.subscription(&queue.id).get("/dead-letters").await.ok();
    assert!(
        letters["items"][0]["reason"]
            .as_str()
            .unwrap()
            .contains("at attempt 2")
    );

    let mut consumer = queue.consumer();
    consumer.stops_on_signals = false;
    let refused =
        within_deadline("a refusal", consumer.run(async |_: Message<Order>| Ok(()))).await;
    assert!(refused.unwrap_err().to_string().contains("queue"));
}

#[tokio::test]
async fn the_manuals_examples_work_and_have_at_most_ten_lines() {
    let node = Backend::Embedded.start(&[]).await;
    let page = include_str!("../../docs/rust.md");
    for source in [
        include_str!("../../crates/client/examples/produce.rs"),
        include_str!("../../crates/client/examples/consume.rs"),
    ] {
        assert!(page.contains(source));
        assert!(source.lines().filter(|line| !line.is_empty()).count() <= 10);
    }
    let example = |name| {
        let binary = std::path::Path::new(env!("CARGO_BIN_EXE_rioni"));
        let mut command =
            tokio::process::Command::new(binary.with_file_name("examples").join(name));
        command
            .env_clear()
            .env("RIONI_URL", node.address())
            .kill_on_drop(true);
        command
    };
    assert!(
        example("produce")
            .status()
            .await
            .expect("`cargo test` builds it")
            .success()
    );
    let mut consumer = example("consume")
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(consumer.stdout.take().unwrap()).lines();
    let line = within_deadline("the event", lines.next_line())
        .await
        .unwrap();
    assert_eq!(line.as_deref(), Some("billing 42.5"));
}
