//! Stopping a client or an event type.

use super::*;

#[tokio::test]
async fn an_entry_stops_what_it_names_and_nothing_else() {
    let site = Site::start(&[]).await;
    let root = site.root();
    let shop = site.bearer_of(json!({"sub": "7f3a", "client_id": "shop"}));
    for name in ["adverts", "orders"] {
        root.create(undefined(name))
            .await
            .publish(numbered(0..1))
            .await;
    }
    let billing = shop.subscribe(&["adverts", "orders"]).await;

    // The statuses of the shop on orders and on adverts, and of another client on orders.
    for (entry, writes, reads) in [
        ("PRODUCER_ET/orders", [403, 200, 403], [200; 3]),
        ("PRODUCER_APP/shop", [403, 403, 200], [200; 3]),
        ("CONSUMER_ET/orders", [200; 3], [403, 200, 403]),
        ("CONSUMER_APP/shop", [200; 3], [403, 403, 200]),
    ] {
        block(&root, entry).await;
        for (index, (caller, name)) in [(&shop, "orders"), (&shop, "adverts"), (&root, "orders")]
            .into_iter()
            .enumerate()
        {
            try_write(caller, name).await.expect(writes[index]);
            try_read(caller, name).await.expect(reads[index]);
        }
        if reads[0] == 403 {
            let stream_id = uuid::Uuid::new_v4().to_string();
            for call in [
                billing.try_stream(""),
                billing.get("/cursors"),
                billing.get("/dead-letters"),
                billing.try_commit(&stream_id, &[commit_cursor("orders", 0, 0)]),
                billing.heartbeat(&stream_id),
                billing.try_reset(&[position("orders", 0, "BEGIN")]),
            ] {
                call.await.problem(403);
            }
        }
        for call in [
            billing.get(""),
            billing.get("/stats"),
            shop.event_type("orders").get("/partitions"),
        ] {
            call.await.ok();
        }
        unblock(&root, entry).await;
    }
    billing.stream("").await.batch().await;
}

on_both_backends!(entries_are_listed_and_kept);

async fn entries_are_listed_and_kept(backend: Backend) {
    let mut node = backend.start(&[]).await;
    node.create(undefined("orders")).await;
    for entry in [
        "CONSUMER_ET/a",
        "CONSUMER_ET/a",
        "CONSUMER_APP/b",
        "PRODUCER_ET/c",
        "PRODUCER_ET/d",
        "PRODUCER_APP/unauthenticated",
    ] {
        block(&node, entry).await;
    }
    for entry in ["PRODUCER_ET/d", "PRODUCER_ET/d", "CONSUMER_APP/a"] {
        unblock(&node, entry).await;
    }
    node.put("/settings/blacklist/OTHER/a").await.problem(400);

    node.restart().await;
    assert_eq!(
        node.get("/settings/blacklist").await.ok(),
        json!({
            "consumers": {"event_types": ["a"], "apps": ["b"]},
            "producers": {"event_types": ["c"], "apps": ["unauthenticated"]},
        })
    );
    try_write(&node, "orders").await.problem(403);
}
