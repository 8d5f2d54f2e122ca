//! Readers that ask for tombstones.

use crate::{avro::Codec, support::*};

on_both_backends!(
    a_deletion_arrives_in_its_place_and_past_any_filter,
    every_format_has_a_form_for_it
);

async fn customers(node: &Node) -> EventType {
    let customers = node.create(compacted("customers")).await;
    customers.publish([keyed("a", 0), keyed("b\"é", 1)]).await;
    let deletion = json!([tombstone("b\"é")]);
    customers
        .post("/deleted-events")
        .json(&deletion)
        .await
        .expect(200);
    customers
}

async fn events(stream: Stream) -> Vec<Value> {
    let texts = stream
        .rest()
        .await
        .into_iter()
        .flat_map(|batch| batch.texts);
    texts
        .map(|text| serde_json::from_str(&text).unwrap())
        .collect()
}

async fn a_deletion_arrives_in_its_place_and_past_any_filter(backend: Backend) {
    let node = backend.start(&[]).await;
    let customers = customers(&node).await;
    customers.publish([keyed("c", 2)]).await;
    let read = async |query| {
        events(
            customers
                .stream(&format!("from=begin&until=end&{query}"))
                .await,
        )
        .await
    };
    assert_eq!(column(&read("").await.into(), "n"), json!([0, 1, 2]));
    let all = read("tombstones=true").await;
    assert_eq!(column(&all.clone().into(), "n"), json!([0, 1, null, 2]));
    assert_recent_timestamp(&all[2]["metadata"]["received_at"]);
    assert_eq!(
        all[2]["metadata"].without("received_at"),
        json!({"is_tombstone": true, "partition_compaction_key": "b\"é", "event_type": "customers", "partition": "0"})
    );
    assert_eq!(read("tombstones=true&filter=event.n==1").await, all[1..3]);

    let cache = node
        .subscribe_with(&["customers"], json!({"filter": "event.n == 1"}))
        .await;
    let mut consumer = cache.stream("tombstones=true&batch_limit=2").await;
    let batch = consumer.batch().await;
    assert_eq!(batch.json()["events"], json!(all[1..3]));
    // It is not committed behind the consumer's back, and can be rejected like an event.
    assert_eq!(
        cache.committed().await.iter().max().map(|at| *at < 1),
        Some(true)
    );
    let rejection = cache
        .post("/reject")
        .header("x-nakadi-streamid", &consumer.id);
    rejection
        .json(&json!({"cursor": batch.cursor()}))
        .await
        .expect(200);
    assert_eq!(
        cache.get("/dead-letters").await.ok()["items"][0]["event"],
        all[2]
    );

    let forged = keyed("a", 3).with_metadata(json!({"is_tombstone": true}));
    customers.try_publish([forged]).await.expect(422);
}

async fn every_format_has_a_form_for_it(backend: Backend) {
    let node = backend.start(&[]).await;
    let customers = customers(&node).await;
    let last = async |format| {
        let query = format!("from=begin&until=end&tombstones=true&event_format={format}");
        events(customers.stream(&query).await).await.pop().unwrap()
    };
    let record = last("records").await;
    assert_eq!(
        (&record["key"], &record["value"]),
        (&json!("b\"é"), &Value::Null)
    );
    let metadata = &last("cloudevents").await["data"]["metadata"];
    assert_eq!(metadata["is_tombstone"], true);
    assert_eq!(metadata["partition_compaction_key"], "b\"é");

    let orders = node.create(crate::avro::in_avro(compacted("orders"))).await;
    orders
        .post("/deleted-events")
        .json(&json!([tombstone("a")]))
        .await
        .expect(200);
    let cache = node.subscribe(&["orders"]).await;
    let stream = cache.try_stream("tombstones=true&until=end&commit_timeout=1");
    let batches = Codec::fetch(&node, "consumption", 1)
        .await
        .read(stream)
        .await;
    let deletion = &batches[0]["events"][0];
    assert_eq!(deletion["metadata"]["partition_compaction_key"], "a");
    assert_eq!(deletion["payload"], json!([]));
}

#[tokio::test]
async fn in_an_existing_topic_a_key_may_be_binary_and_an_invalid_record_deletes_nothing() {
    let node = Backend::Kafka.start(&[]).await;
    let topic = Topic::create(
        node.storage(),
        "native",
        1,
        &[("cleanup.policy", "compact")],
    )
    .await;
    let message = |key: &[u8], value: Option<&str>| Message {
        key: Some(key.to_vec()),
        value: value.map(Into::into),
        ..Message::default()
    };
    topic
        .write(&[message(b"a", Some("not JSON")), message(b"\xff\x00", None)])
        .await;
    let definition = undefined("orders").with(json!({"source": {"topic": topic.0}}));
    let orders = node.create(definition).await;
    let all = events(orders.stream("from=begin&until=end&tombstones=true").await).await;
    assert_eq!(all.len(), 1, "{all:?}");
    assert_eq!(
        all[0]["metadata"]["partition_compaction_key_base64"],
        "/wA="
    );
}
