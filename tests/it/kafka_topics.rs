//! An event type is a plain Kafka topic, as another Kafka client sees it.

use std::collections::BTreeMap;

use rdkafka::admin::{AdminOptions, AlterConfig, ResourceSpecifier};

use crate::support::*;

fn topic_of(node: &Node, event_type: &str) -> String {
    let [topic] = node
        .storage()
        .topics_of(event_type)
        .try_into()
        .expect("one topic");
    topic
}

/// Every record in kcat's format, in which a missing key or value is `NULL`.
async fn consume(topic: &str, format: &str) -> Vec<String> {
    kcat(
        topic,
        &[
            "-C",
            "-e",
            "-Z",
            "-o",
            "beginning",
            "-f",
            &format!("{format}\n"),
        ],
        "",
    )
    .await
}

#[tokio::test]
async fn kcat_reads_what_was_published() {
    let node = Backend::Kafka.start(&[]).await;

    let plain = node.create(undefined("plain")).await;
    plain
        .post("/events")
        .body(r#"[{"n":1.50},{"s":"é"}]"#)
        .await
        .expect(200);
    let records = consume(&topic_of(&node, "plain"), "%o %k %s").await;
    assert_eq!(records, [r#"0 NULL {"n":1.50}"#, r#"1 NULL {"s":"é"}"#]);

    let two_fields = hashed("pairs", 1).with(json!({"partition_key_fields": ["b", "a"]}));
    node.create(two_fields)
        .await
        .publish([json!({"a": 1, "b": "x"})])
        .await;
    assert_eq!(consume(&topic_of(&node, "pairs"), "%k").await, ["x,1"]);

    let stock = node.create(compacted("stock")).await;
    stock
        .post("/deleted-events")
        .json(&json!([tombstone("gone")]))
        .await
        .expect(200);
    stock.publish([keyed("kept", 1)]).await;
    let streamed = format!("kept {}", stock.read_all().await[0].text);
    assert_eq!(
        consume(&topic_of(&node, "stock"), "%k %s").await,
        ["gone NULL", &streamed]
    );

    stock.delete().await.expect(200);
    eventually("the topic to go", async || {
        node.storage().topics_of("stock").is_empty()
    })
    .await;
}

#[tokio::test]
async fn murmur2_agrees_with_a_kafka_client() {
    let node = Backend::Kafka.start(&[]).await;
    let definition = hashed("orders", 12).with(json!({"partition_hash": "murmur2"}));
    let orders = node.create(definition.clone()).await;
    let keys: Vec<_> = (0..60)
        .map(|n| format!("{}{n}", "kü".repeat(n % 7)))
        .collect();
    orders
        .publish(keys.iter().map(|key| json!({"key": key})))
        .await;

    // The client writes each key again, to the partition of its own choice.
    let topic = topic_of(&node, "orders");
    let input: String = keys
        .iter()
        .map(|key| format!("{key}={{\"key\":\"{key}\"}}\n"))
        .collect();
    kcat(
        &topic,
        &["-P", "-K", "=", "-X", "topic.partitioner=murmur2"],
        &input,
    )
    .await;

    let mut places = BTreeMap::<String, Vec<u32>>::new();
    for record in consume(&topic, "%k %p").await {
        let (key, partition) = record.split_once(' ').unwrap();
        places
            .entry(key.to_owned())
            .or_default()
            .push(partition.parse().unwrap());
    }
    assert_eq!(places.len(), keys.len());
    for (key, partitions) in &places {
        assert!(
            matches!(partitions[..], [ours, theirs] if ours == theirs),
            "{key}: {partitions:?}"
        );
    }
    assert_eq!(orders.read_all().await.len(), 2 * keys.len());

    let embedded = Backend::Embedded.start(&[]).await;
    let orders = embedded.create(definition).await;
    orders
        .publish(keys.iter().map(|key| json!({"key": key})))
        .await;
    for Delivered {
        partition, event, ..
    } in orders.read_all().await
    {
        assert_eq!(partition, places[event["key"].as_str().unwrap()][0]);
    }
}

#[tokio::test]
async fn a_write_that_the_broker_refuses_in_part_is_a_207() {
    let node = Backend::Kafka.start(&[]).await;
    let orders = node.create(user_partitioned("orders", 2)).await;
    let topic = topic_of(&node, "orders");
    let small = AlterConfig::new(ResourceSpecifier::Topic(&topic)).set("max.message.bytes", "2000");
    let altered = kafka_admin()
        .alter_configs([&small], &AdminOptions::new())
        .await;
    altered.unwrap().remove(0).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let noise: String = (0..20_000).map(|_| random.alphanumeric()).collect();
    let large = |n| event_in(0, n).with(json!({"noise": noise}));
    eventually("the broker to apply the limit", async || {
        orders.try_publish([large(-1)]).await.status != 200
    })
    .await;

    let batch = [event_in(1, 0), large(1), event_in(0, 2), event_in(1, 3)];
    let items = orders.try_publish(batch.clone()).await.expect(207).json();

    let statuses = json!(["submitted", "failed", "failed", "submitted"]);
    assert_eq!(column(&items, "publishing_status"), statuses, "{items}");
    assert_eq!(column(&items, "step"), Value::from(vec!["publishing"; 4]));
    assert_eq!(column(&items, "partition"), json!(["1", "0", "0", "1"]));
    assert_eq!(
        column(&items, "eid"),
        column(&column(&json!(batch), "metadata"), "eid")
    );
    assert!(
        items[1]["detail"].as_str().unwrap().contains("stored"),
        "{items}"
    );

    // The partition takes writes again.
    orders.publish([event_in(0, 4)]).await;
    let mut stored = orders.read_numbers().await;
    // An event that failed only because an earlier one did may have been stored.
    stored.retain(|&n| n != -1 && n != 2);
    assert_eq!(stored, [4, 0, 3]);
}
