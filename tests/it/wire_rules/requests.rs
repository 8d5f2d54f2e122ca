//! Rules 13 to 21: the oddities in what clients send.

use super::*;

#[tokio::test]
async fn rule_13_a_trailing_slash_and_a_dotted_name_change_nothing() {
    let node = Backend::Embedded.start(&[]).await;
    let definition = undefined("orders.json");
    node.post("/event-types/")
        .json(&definition)
        .await
        .expect(201);
    let orders = node.event_type("orders.json");
    assert_eq!(orders.get("/").await.ok()["name"], "orders.json");
    orders
        .post("/events/")
        .body(r#"[{"n":0}]"#)
        .await
        .expect(200);
    let subscription = node.subscribe(&["orders.json"]).await;
    for rest in ["/", "/cursors/", "/stats/?show_time_lag=true"] {
        subscription.get(rest).await.expect(200);
    }
    node.get("/subscriptions/").await.expect(200);
    let mut stream = subscription.post("/events/").body("{}").stream().await;
    assert_eq!(stream.next_event().await.number(), 0);
}

#[tokio::test]
async fn rule_14_header_names_are_read_in_any_case() {
    let (node, _orders) = node_with_orders(1).await;
    for headers in [
        ["X-FLOW-ID: mine", "X-NAKADI-CURSORS"],
        ["x-flow-id: mine", "X-nakadi-cursors"],
    ] {
        let cursors = format!("{}: {}", headers[1], json!([cursor(0, "BEGIN")]));
        let request = "GET /event-types/orders/events?stream_limit=1";
        let mut wire = node.wire(request, &[headers[0], &cursors]).await;
        assert!(wire.head().await.contains("\r\nx-flow-id: mine\r\n"));
        assert!(wire.head().await.contains(r#"[{"n":0}]"#));
    }
}

#[tokio::test]
async fn rule_15_charsets_an_idle_content_type_and_an_h2c_offer_are_tolerated() {
    let (node, orders) = node_with_orders(0).await;
    for charset in [";charset=UTF-8", "; charset=utf8", "; Charset=\"utf-8\""] {
        let request = orders.try_publish([json!({"city": "Köln"})]);
        let content_type = format!("application/json{charset}");
        request
            .header("content-type", &content_type)
            .await
            .expect(200);
    }
    let cities = orders.read_all().await.into_iter().map(|read| read.text);
    assert_eq!(Vec::from_iter(cities), [r#"{"city":"Köln"}"#; 3]);

    let headers = [
        "Content-Type: application/json",
        "Content-Length: 0",
        "Connection: Upgrade, HTTP2-Settings",
        "Upgrade: h2c",
        "HTTP2-Settings: AAMAAABk",
    ];
    for request in ["GET /event-types", "DELETE /event-types/orders"] {
        node.wire(request, &headers).await.expect_status(200).await;
    }
}

#[tokio::test]
async fn rule_16_every_post_may_be_compressed_and_a_publish_may_unpack_to_50_mb() {
    let node = Backend::Embedded.start(&[]).await;
    type Encode = fn(String) -> Vec<u8>;
    for (name, encode) in [("gzip", gzip as Encode), ("zstd", zstd)] {
        let packed =
            |call: Call, body: String| call.body(encode(body)).header("content-encoding", name);
        let definition = undefined(name).to_string();
        packed(node.post("/event-types"), definition)
            .await
            .expect(201);
        let padded = format!("[{{}}{}]", " ".repeat(50_000_000 - 4));
        let publish = node.event_type(name).post("/events");
        packed(publish, padded).await.expect(200);

        let wanted = subscription(&[name]).with(json!({"read_from": "begin"}));
        let created = packed(node.post("/subscriptions"), wanted.to_string()).await;
        let subscription = node.subscription(created.json()["id"].as_str().unwrap());
        let open = packed(subscription.post("/events"), "{}".to_owned());
        let mut stream = open.stream().await;
        let cursors = json!({"items": [stream.next_with_events().await.cursor()]});
        packed(subscription.post("/cursors"), cursors.to_string())
            .header(
                "x-nakadi-streamid",
                stream.header("x-nakadi-streamid").unwrap(),
            )
            .await
            .expect(204);
    }
}

#[tokio::test]
async fn rule_17_unknown_read_only_and_null_members_count_for_nothing() {
    let node = Backend::Embedded.start(&[]).await;
    let year_one = "0001-01-01T00:00:00Z";
    let noise = json!({"created_at": year_one, "updated_at": year_one, "authorization": null});
    let mut definition = undefined("orders").with(noise.clone()).with(json!({
        "default_statistics": {}, "read_scopes": [], "partition_key_fields": null,
        "options": null, "audience": null, "annotations": {},
    }));
    definition["schema"] =
        definition["schema"].with(json!({"version": "7.0.0", "created_at": year_one}));
    let sized = definition.with(json!({"default_statistic": statistic(3, 3)}));
    let orders = node.create(sized).await;
    orders.put(&definition).await.expect(200);
    let stored = orders.definition().await;
    assert_recent_timestamp(&stored["created_at"]);
    assert_eq!(stored["schema"]["version"], "1.0.0");
    assert_eq!(orders.bounds().await.len(), 3);

    let noise = noise.with(json!({"read_from": "end", "initial_cursors": []}));
    let subscription = node.subscribe_with(&["orders"], noise).await;
    assert_recent_timestamp(&subscription.get("").await.ok()["created_at"]);
}

#[tokio::test]
async fn rule_18_enums_are_read_in_any_case_and_written_in_one() {
    let node = Backend::Embedded.start(&[]).await;
    let definition = data("orders").with(json!({
        "category": "DATA", "compatibility_mode": "Forward", "cleanup_policy": "DELETE",
        "audience": "company-internal", "enrichment_strategies": ["METADATA_ENRICHMENT"],
    }));
    let orders = node.create(definition).await;
    let stored = orders.definition().await;
    let written = json!({
        "category": "data", "compatibility_mode": "forward", "cleanup_policy": "delete",
        "audience": "company-internal", "enrichment_strategies": ["metadata_enrichment"],
    });
    assert_eq!(stored.with(written), stored);

    let change = json!({"data_op": "C", "data_type": "order", "data": {}});
    orders.publish([event(change)]).await;
    let delivered = orders.stream_after("begin", "").await.next_event().await;
    assert_eq!(delivered.event["data_op"], "C");
    let subscription = node
        .subscribe_with(&["orders"], json!({"read_from": "BEGIN"}))
        .await;
    assert_eq!(subscription.get("").await.ok()["read_from"], "begin");
}

#[tokio::test]
async fn rule_19_the_event_type_filter_may_be_repeated_or_joined() {
    let (node, _orders) = node_with_orders(0).await;
    node.create(undefined("bills")).await;
    node.subscribe(&["orders"]).await;
    let both = node.subscribe(&["orders", "bills"]).await;
    for query in [
        "event_type=orders&event_type=bills",
        "event_type=orders%2Cbills",
    ] {
        let listing = node.get(&format!("/subscriptions?{query}")).await.ok();
        assert_eq!(column(&listing["items"], "id"), json!([both.id]), "{query}");
    }
}

#[tokio::test]
async fn rule_20_an_eid_needs_the_shape_of_a_uuid_and_no_more() {
    let node = Backend::Embedded.start(&[]).await;
    let orders = node.create(business("orders")).await;
    for (eid, status) in [
        ("00000000-0000-0000-0000-00000000002a", 200),
        ("FFFFFFFF-FFFF-FFFF-FFFF-FFFFFFFFFFFF", 200),
        ("0000000000000000000000000000002a", 422),
        ("00000000-0000-0000-0000-00000000002g", 422),
    ] {
        let event = event(json!({})).with_metadata(json!({"eid": eid}));
        orders.try_publish([event]).await.expect(status);
    }
}

#[tokio::test]
async fn rule_21_a_token_is_ignored_while_authentication_is_off() {
    let (_node, orders) = node_with_orders(0).await;
    for value in ["Bearer nonsense", "Bearer", "Basic eDp5"] {
        let request = orders.try_publish(numbered(0..1));
        request.header("authorization", value).await.expect(200);
    }
}
