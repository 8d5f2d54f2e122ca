//! Publishing Avro batches.

use super::*;

on_both_backends!(
    one_bad_event_stops_its_batch,
    keys_choose_the_partition_as_in_json,
    tombstones_have_no_value,
    a_keyed_batch_is_stored_once
);

async fn one_bad_event_stops_its_batch(backend: Backend) {
    let node = backend.start(&[]).await;
    let codec = Codec::fetch(&node, "publishing", 1).await;
    let orders = node.create(business("orders")).await;
    orders.put(&in_avro(business("orders"))).await.expect(200);
    let current = |event: Value| event.with_metadata(json!({"version": "2.0.0"}));
    let good = current(numbered_order(1));

    for (bad, cause) in [
        (good.with_metadata(json!({"event_type": "stock"})), "stock"),
        (good.with_metadata(json!({"version": "3.0.0"})), "3.0.0"),
        (good.with_metadata(json!({"version": "1.0.0"})), "1.0.0"),
        (good.with_metadata(json!({"eid": "7"})), "eid"),
        (
            good.with_metadata(json!({"occurred_at": 1_714_979_287_500_000_i64})),
            "occurred_at: 1714979287500000 is not within the years 0 to 9999",
        ),
        (
            good.with_metadata(json!({"occurred_at": 1_714_979_287_500_000_000_i64})),
            "milliseconds",
        ),
        (
            good.with_metadata(json!({"occurred_at": -62_167_219_200_001_i64})),
            "milliseconds",
        ),
        (
            good.with(json!({"payload": [2, 4]})),
            "/team: the union has no branch 2",
        ),
        (good.with(json!({"payload": [2, 0, 0]})), "more bytes"),
        (
            current(envelope(
                "orders",
                json!({"n": 1, "team": "x".repeat(999_000)}),
            )),
            "999000",
        ),
    ] {
        let items = codec.publish(&orders, &[good.clone(), bad]).await.items();
        assert_eq!(
            column(&items.clone().into(), "publishing_status"),
            json!(["aborted", "failed"])
        );
        assert!(
            items[1]["detail"].as_str().unwrap().contains(cause),
            "{}",
            items[1]
        );
    }

    let batch = [good];
    let body = codec.batch(&batch);
    for (body, cause) in [
        (b"[]".to_vec(), "C3 01"),
        ([&body[..2], &[0; 9]].concat(), "fingerprint"),
        (body[..body.len() - 2].to_vec(), "#/events/0/payload"),
        ([&body[..], &[0]].concat(), "more bytes"),
    ] {
        send(&orders, "/events", body).await.refused(400, cause);
    }
    codec.publish(&orders, &[]).await.expect(200);
    codec
        .publish(&orders, &batch)
        .query("dry_run", "true")
        .await
        .expect(200);
    assert_eq!(orders.written().await, 0);

    send(&orders, "/events", gzip(&body))
        .header("content-encoding", "gzip")
        .await
        .expect(200);
    assert_eq!(orders.read_numbers().await, [1]);
}

async fn keys_choose_the_partition_as_in_json(backend: Backend) {
    let node = backend.start(&[]).await;
    let codec = Codec::fetch(&node, "publishing", 1).await;
    let orders = node.create(in_avro(hashed("orders", 4))).await;
    let twin = node.create(hashed("twin", 4)).await;
    let key = |n: i64| format!("customer {n}");
    let events =
        (0..12).map(|n| numbered_order(n).with_metadata(json!({"partition_keys": [key(n)]})));
    codec
        .publish(&orders, &Vec::from_iter(events))
        .await
        .expect(200);
    twin.publish((0..12).map(|n| json!({"n": n, "key": key(n)})))
        .await;
    assert_eq!(orders.bounds().await, twin.bounds().await);
    assert_eq!(orders.read_numbers().await, twin.read_numbers().await);

    let items = codec.publish(&orders, &[numbered_order(0)]).await.items();
    assert!(
        items[0]["detail"]
            .as_str()
            .unwrap()
            .contains("partition_keys")
    );

    let chosen = node.create(in_avro(user_partitioned("chosen", 2))).await;
    let to = |partition: &str| {
        [envelope("chosen", json!({"n": 0})).with_metadata(json!({"partition": partition}))]
    };
    codec.publish(&chosen, &to("2")).await.items();
    codec.publish(&chosen, &to("1")).await.expect(200);
    assert_eq!(chosen.read_all().await[0].partition, 1);
}

async fn tombstones_have_no_value(backend: Backend) {
    let node = backend.start(&[]).await;
    let codec = Codec::fetch(&node, "publishing", 1).await;
    let orders = node.create(in_avro(compacted("orders"))).await;
    let keyed =
        |key: &str, n| numbered_order(n).with_metadata(json!({"partition_compaction_key": key}));
    let delete = |event: Value| send(&orders, "/deleted-events", codec.batch(&[event]));

    codec.publish(&orders, &[numbered_order(0)]).await.items();
    delete(keyed("a", 0)).await.items();
    delete(numbered_order(0).with(json!({"payload": []})))
        .await
        .items();
    delete(keyed("a", 0).with(json!({"payload": []})))
        .await
        .expect(200);
    codec.publish(&orders, &[keyed("b", 1)]).await.expect(200);
    assert_eq!(orders.written().await, 2);
    assert_eq!(orders.read_numbers().await, [1]);

    if let Backend::Kafka = backend {
        let topic = &node.storage().topics_of("orders")[0];
        let sizes = kcat(topic, &["-C", "-e", "-f", "%k %S\n"], "").await;
        assert_eq!(sizes[0], "a -1");
    }
}

async fn a_keyed_batch_is_stored_once(backend: Backend) {
    let node = backend.start(&[]).await;
    let codec = Codec::fetch(&node, "publishing", 1).await;
    let orders = node.create(in_avro(business("orders"))).await;
    let publish = |events: &[Value]| {
        codec
            .publish(&orders, events)
            .header("idempotency-key", "first")
    };
    let events = [0, 1].map(numbered_order);
    for replayed in [None, Some("true")] {
        assert_eq!(
            publish(&events)
                .await
                .expect(200)
                .header("idempotent-replayed"),
            replayed
        );
    }
    publish(&events[..1]).await.problem(422);
    // On Kafka a keyed batch ends in a marker, which `read_numbers` would wait for.
    codec
        .publish(&orders, &[numbered_order(2)])
        .await
        .expect(200);
    assert_eq!(orders.read_numbers().await, [0, 1, 2]);
}
