//! Events for one subscription alone, events with an owner, and what a stream never shows.

use super::*;

on_both_backends!(
    a_tag_addresses_one_subscription,
    hidden_records_leave_no_lag,
    an_event_needs_its_owner
);

async fn publish_to(id: &str, event_type: &EventType, numbers: Range<i64>) {
    let tag = format!(" Consumer_Subscription_Id = {}", id.to_uppercase());
    event_type
        .try_publish(numbered(numbers))
        .header("x-consumer-tag", &tag)
        .await
        .expect(200);
}

async fn a_tag_addresses_one_subscription(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let (billing, audit) = (
        node.subscribe(&["orders"]).await,
        node.subscribe(&["orders"]).await,
    );

    let tag = format!("consumer_subscription_id={UNKNOWN_ID}");
    for bad in [
        "",
        "consumer_subscription_id",
        "consumer_subscription_id=7",
        "other=1",
        &format!("{tag},{tag}"),
        &format!("{tag}=1"),
    ] {
        orders
            .try_publish(numbered(0..1))
            .header("x-consumer-tag", bad)
            .await
            .problem(422);
    }
    orders.publish(numbered(0..1)).await;
    publish_to(&billing.id, &orders, 1..3).await;
    publish_to(UNKNOWN_ID, &orders, 3..4).await;
    orders.publish(numbered(4..5)).await;

    assert_eq!(billing.stream("").await.consume(4).await, [0, 1, 2, 4]);
    assert_eq!(audit.stream("").await.consume(2).await, [0, 4]);
    assert_eq!(orders.read_numbers().await, [0, 4]);
}

async fn hidden_records_leave_no_lag(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let stock = node.create(compacted("stock")).await;
    orders.publish(numbered(0..1)).await;
    publish_to(UNKNOWN_ID, &orders, 1..500).await;
    stock.publish([keyed("a", 0)]).await;
    stock
        .post("/deleted-events")
        .json(&json!([tombstone("x"), tombstone("y")]))
        .await
        .expect(200);
    let billing = node.subscribe(&["orders", "stock"]).await;
    let mut consumer = billing.stream("batch_flush_timeout=1").await;

    let owed = [consumer.batch().await, consumer.batch().await];
    for _ in 0..4 {
        expect_keep_alive(&mut consumer).await;
    }
    assert_eq!(
        billing.committed().await,
        [-1, -1],
        "the server committed what the client owes"
    );
    for batch in &owed {
        consumer.commit(batch).await;
    }
    billing
        .until_stats("unconsumed_events", json!([0, 0]))
        .await;
    assert_eq!(billing.committed().await, [499, 2]);
}

async fn an_event_needs_its_owner(backend: Backend) {
    let node = backend.start(&[]).await;
    let schema = json!({"properties": {"shop": {"properties": {"id": {}}}}});
    let selector = |kind, value| json!({"event_owner_selector": {"type": kind, "name": "retailer", "value": value}});
    let orders = node
        .create(
            undefined("orders")
                .with_schema(schema)
                .with(selector("path", "shop.id")),
        )
        .await;
    let returns = node
        .create(undefined("returns").with(selector("static", "all")))
        .await;
    let owned = json!({"n": 0, "shop": {"id": "north"}});

    for ownerless in [
        json!({}),
        json!({"shop": {}}),
        json!({"shop": {"id": null}}),
    ] {
        let items = orders.try_publish([owned.clone(), ownerless]).await.items();
        assert_eq!(
            column(&json!(items), "publishing_status"),
            json!(["aborted", "failed"])
        );
    }
    assert_eq!(orders.written().await, 0);
    orders.publish([owned]).await;
    publish_to(UNKNOWN_ID, &returns, 0..1).await;
    assert_eq!(orders.read_numbers().await, [0]);

    if backend == Backend::Kafka {
        for (name, expected) in [
            ("orders", "north".to_owned()),
            (
                "returns",
                format!("all,CONSUMER_SUBSCRIPTION_ID={UNKNOWN_ID}"),
            ),
        ] {
            let headers = kcat(
                &node.storage().topics_of(name)[0],
                &["-C", "-e", "-f", "%h\n"],
                "",
            )
            .await;
            let expected = format!("X-AuthParam-Name=retailer,X-AuthParam-Value={expected}");
            assert!(headers[0].starts_with(&expected), "{headers:?}");
        }
    }
}
