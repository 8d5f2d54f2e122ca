//! A stream parks one event, and goes on.

use super::*;

on_both_backends!(
    one_event_of_a_batch_is_parked_once_and_can_be_replayed,
    a_wrong_rejection_changes_nothing,
    an_avro_event_is_found_by_its_eid_and_kept_as_avro,
);

fn reject(consumer: &Consumer, batch: &Batch, members: Value) -> Call {
    (consumer.subscription.post("/reject"))
        .header("x-nakadi-streamid", &consumer.id)
        .json(&json!({"cursor": batch.cursor()}).with(members))
}

fn eid(batch: &Batch, index: usize) -> Value {
    json!({"eid": batch.json()["events"][index]["metadata"]["eid"]})
}

async fn one_event_of_a_batch_is_parked_once_and_can_be_replayed(backend: Backend) {
    let node = backend.start(&[]).await;
    let other = match backend {
        Backend::Kafka => Some(node.storage().start(&[]).await),
        Backend::Embedded => None,
    };
    filled(&node, "orders", 1, 8).await;
    let billing = node.subscribe(&["orders"]).await;
    let mut consumer = billing
        .stream("batch_limit=4&max_uncommitted_events=4&batch_flush_timeout=1")
        .await;
    consumer.subscription = other.as_ref().unwrap_or(&node).subscription(&billing.id);
    let batch = consumer.batch().await;

    let second = eid(&batch, 1).with(json!({"reason": "no such\u{0} customer"}));
    let parked = reject(&consumer, &batch, second.clone()).await.ok();
    assert_eq!(billing.committed().await, [1]);
    let last = reject(&consumer, &batch, json!({})).await.ok();
    assert_eq!(consumer.consume(4).await, [4, 5, 6, 7]);
    assert_eq!(reject(&consumer, &batch, second).await.ok(), parked);

    let letters = dead_letters(&billing).await;
    assert_eq!(
        column(&letters, "id"),
        json!([parked["dead_letter_id"], last["dead_letter_id"]])
    );
    assert_eq!(column(&letters, "offset"), json!([offset(1), offset(3)]));
    assert_eq!(letters[0]["event"], batch.json()["events"][1]);
    assert!(letters[0]["reason"].as_str().unwrap().contains("customer"));

    billing.post("/dead-letters/replay").await.expect(200);
    let replayed = consumer.batch().await;
    assert_eq!(replayed.numbers()[0], 1);
    reject(&consumer, &replayed, eid(&replayed, 0))
        .await
        .expect(200);
    assert_eq!(dead_letters(&billing).await[2]["event"]["n"], 1);
}

async fn a_wrong_rejection_changes_nothing(backend: Backend) {
    let node = backend.start(&["--max-dead-letters=1"]).await;
    let orders = filled(&node, "orders", 2, 0).await;
    let billing = node.subscribe(&["orders"]).await;
    orders.publish(events_in(0, 0..3)).await;
    let tag = format!("consumer_subscription_id={UNKNOWN_ID}");
    let for_another = orders.try_publish(events_in(0, 3..4));
    for_another.header("x-consumer-tag", &tag).await.expect(200);
    orders.publish(events_in(1, 0..1)).await;
    let mut consumer = billing.stream_with(claiming(&[0])).await;
    let (first, second, third) = (
        consumer.batch().await,
        consumer.batch().await,
        consumer.batch().await,
    );
    consumer.commit(&first).await;

    let at = |partition, number| json!({"cursor": commit_cursor("orders", partition, number)});
    for (batch, members, status, cause) in [
        (&first, json!({}), 422, "committed already"),
        (&second, eid(&first, 0), 422, "No uncommitted event"),
        (&second, eid(&third, 0), 422, "No uncommitted event"),
        (&second, at(1, 0), 422, "does not own"),
        (&second, at(0, 99), 422, "future"),
        (&second, at(0, 3), 410, "no event at this cursor"),
        (&second, json!({"index": 0}), 400, "index"),
    ] {
        reject(&consumer, batch, members)
            .await
            .refused(status, cause);
    }
    assert_eq!(dead_letters(&billing).await, json!([]));
    assert_eq!(billing.committed().await, [0, -1]);

    reject(&consumer, &second, json!({})).await.expect(200);
    reject(&consumer, &third, json!({}))
        .await
        .refused(409, "replay or delete");
    billing
        .delete(&format!("/streams/{}", consumer.id))
        .await
        .expect(204);
    reject(&consumer, &third, json!({}))
        .await
        .refused(422, "has ended");
    assert_eq!(billing.committed().await, [1, -1]);
}

async fn an_avro_event_is_found_by_its_eid_and_kept_as_avro(backend: Backend) {
    let node = backend.start(&[]).await;
    avro_orders(
        &node,
        json!({"name": "n", "type": "long"}),
        &[vec![2], vec![4]],
    )
    .await;
    let billing = node.subscribe(&["orders"]).await;
    let mut consumer = billing.stream("batch_limit=2").await;
    let batch = consumer.batch().await;
    reject(&consumer, &batch, eid(&batch, 0)).await.expect(200);
    let letter = &dead_letters(&billing).await[0];
    assert!(
        letter["avro"].is_string() && letter["event"]["n"] == 1,
        "{letter}"
    );
}
