//! Reading Avro events, as Avro and as JSON.

use super::*;

on_both_backends!(
    json_readers_get_the_json_form,
    a_subscription_streams_avro,
    a_parked_event_is_listed_as_json_and_replayed_as_avro
);

fn events_of(messages: &[Value]) -> Vec<Value> {
    messages
        .iter()
        .flat_map(|message| message["events"].as_array().unwrap().clone())
        .collect()
}

async fn json_readers_get_the_json_form(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node
        .create(in_avro(business("orders")).with(json!({"compatibility_mode": "none"})))
        .await;
    let first = envelope("orders", json!({"n": 1, "team": "Größe\n"}))
        .with_metadata(json!({"flow_id": "checkout"}));
    let eid = &first["metadata"]["eid"];
    let old = Codec::fetch(&node, "publishing", 0).await;
    old.publish(&orders, std::slice::from_ref(&first))
        .await
        .expect(200);

    let mut open = orders.stream_after("BEGIN", "").await;
    let read = open.next_event().await.event;
    assert_eq!(read.without("metadata"), json!({"n": 1, "team": "Größe\n"}));
    assert!(read["metadata"]["received_at"].is_string());
    assert_eq!(
        read["metadata"]
            .without("received_at")
            .without("published_by"),
        json!({"eid": eid, "occurred_at": "2024-05-06T07:08:07.500Z", "flow_id": "checkout", "version": "1.0.0", "event_type": "orders", "partition": "0"})
    );

    // Each event is read with its own version, even one that is newer than the stream.
    let next = record(json!([{"name": "paid", "type": "boolean"}, {"name": "n", "type": "int"}]));
    orders
        .post("/schemas")
        .json(&avro_schema(&next))
        .await
        .expect(200);
    let second = numbered_order(0)
        .with(json!({"payload": payload(&next, json!({"paid": true, "n": 2}))}))
        .with_metadata(json!({"version": "2.0.0"}));
    let codec = Codec::fetch(&node, "publishing", 1).await;
    codec
        .publish(&orders, &[second, numbered_order(3)])
        .await
        .expect(200);
    for expected in [json!({"paid": true, "n": 2}), json!({"n": 3, "team": null})] {
        assert_eq!(open.next_event().await.event.without("metadata"), expected);
    }

    let mut filtered = orders.stream_after("BEGIN", "filter=event.n%3E2").await;
    assert_eq!(filtered.next_event().await.number(), 3);
    let mut cloud = orders
        .stream_after("BEGIN", "event_format=cloudevents")
        .await;
    let cloud = cloud.next_event().await.event;
    assert_eq!(
        [&cloud["id"], &cloud["data"]],
        [eid, &read.without("metadata")]
    );
    let billing = node.subscribe(&["orders"]).await;
    assert_eq!(billing.stream("").await.consume(3).await, [1, 2, 3]);
    let packing = node.subscribe_with(&["orders"], queue(json!({}))).await;
    assert_eq!(leased_numbers(&packing.receive_exactly(3).await), [1, 2, 3]);
}

async fn a_subscription_streams_avro(backend: Backend) {
    let node = backend.start(&[]).await;
    let (writer, reader) = (
        Codec::fetch(&node, "publishing", 1).await,
        Codec::fetch(&node, "consumption", 1).await,
    );
    let orders = node.create(business("orders")).await;
    let in_json = event(json!({"n": 0}));
    orders.publish([in_json.clone()]).await;
    let billing = node.subscribe(&["orders"]).await;
    billing
        .try_stream("")
        .header("accept", AVRO)
        .await
        .refused(422, "orders");

    orders.put(&in_avro(business("orders"))).await.expect(200);
    let sent = [1, 2, 3]
        .map(|n| numbered_order(n).with_metadata(json!({"version": "2.0.0", "span_ctx": "span"})));
    writer.publish(&orders, &sent).await.expect(200);

    let bounded = "batch_limit=2&stream_limit=4&commit_timeout=1";
    let messages = reader.read(billing.try_stream(bounded)).await;
    assert_eq!(
        messages[1]["cursor"].without("cursor_token"),
        position("orders", 0, &offset(3))
    );
    let events = events_of(&messages);
    assert_eq!(events.len(), 4);
    let text: Vec<u8> = serde_json::from_value(events[0]["payload"].clone()).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&text).unwrap()["n"], 0);
    assert_eq!(events[0]["metadata"]["eid"], in_json["metadata"]["eid"]);
    assert_eq!(events[0]["metadata"]["version"], "1.0.0");
    for (read, sent) in events[1..].iter().zip(&sent) {
        assert_eq!(read["payload"], sent["payload"]);
        assert_eq!(*read, read.with_metadata(sent["metadata"].clone()));
        assert!(read["metadata"]["received_at"].is_i64());
    }

    let filtered = node
        .subscribe_with(&["orders"], json!({"filter": "event.n == 2"}))
        .await;
    let events = events_of(
        &reader
            .read(filtered.try_stream("stream_limit=1&commit_timeout=1"))
            .await,
    );
    assert_eq!(
        column(&events.into(), "payload"),
        json!([sent[1]["payload"]])
    );

    let idle = node
        .subscribe_with(&["orders"], json!({"read_from": "end"}))
        .await;
    let keep_alives = reader
        .read(idle.try_stream("batch_flush_timeout=1&stream_timeout=2"))
        .await;
    assert_eq!(keep_alives[0]["events"], json!([]));
}

async fn a_parked_event_is_listed_as_json_and_replayed_as_avro(backend: Backend) {
    let node = backend.start(&[]).await;
    let (writer, reader) = (
        Codec::fetch(&node, "publishing", 1).await,
        Codec::fetch(&node, "consumption", 1).await,
    );
    let orders = node.create(in_avro(business("orders"))).await;
    let sent = [numbered_order(-1)];
    writer.publish(&orders, &sent).await.expect(200);
    let parking = json!({"annotations": {
        "nakadi.zalando.org/subscription-max-event-send-count": "2",
        "nakadi.zalando.org/subscription-unprocessable-event-policy": "DEAD_LETTER_QUEUE",
    }});
    let billing = node.subscribe_with(&["orders"], parking).await;
    let glance = || {
        billing
            .try_stream("commit_timeout=1&stream_timeout=1&batch_flush_timeout=1")
            .header("accept", AVRO)
    };
    let mut letter = Value::Null;
    eventually("the event to be parked", async || {
        glance().await;
        letter = billing.get("/dead-letters").await.ok()["items"][0].clone();
        !letter.is_null()
    })
    .await;
    assert_eq!(
        letter["event"].without("metadata"),
        json!({"n": -1, "team": null})
    );

    billing.post("/dead-letters/replay").await.expect(200);
    let replayed = events_of(
        &reader
            .read(billing.try_stream("stream_limit=1&commit_timeout=1"))
            .await,
    );
    assert_eq!(replayed[0]["payload"], sent[0]["payload"]);
    assert_eq!(
        replayed[0],
        replayed[0].with_metadata(sent[0]["metadata"].clone())
    );

    let packing = node.subscribe_with(&["orders"], queue(json!({}))).await;
    packing
        .ack(
            &packing.receive_exactly(1).await,
            json!({"action": "reject"}),
        )
        .await;
    assert_eq!(
        packing.get("/dead-letters").await.ok()["items"][0]["event"],
        letter["event"]
    );
    packing.post("/dead-letters/replay").await.expect(200);
    assert_eq!(leased_numbers(&packing.receive_exactly(1).await), [-1]);
}
