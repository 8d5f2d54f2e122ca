//! What a publish answers, and what it stores.

use crate::support::*;

on_both_backends!(
    answers_a_refused_batch_item_by_item,
    enriches_metadata,
    stores_the_producers_own_text,
    hides_tombstones_from_readers,
    dry_run_stores_nothing,
);

/// The `publishing_status` and `step` of each item.
fn outcomes(items: &[Value]) -> Vec<[&str; 2]> {
    items
        .iter()
        .map(|item| ["publishing_status", "step"].map(|member| item[member].as_str().unwrap()))
        .collect()
}

async fn answers_a_refused_batch_item_by_item(backend: Backend) {
    let node = backend.start(&[]).await;
    let schema = json!({"properties": {
        "n": {"type": "integer"},
        "lines": {"items": {"properties": {"quantity": {"minimum": 1}}}},
    }});
    let orders = node
        .create(user_partitioned("orders", 2).with_schema(schema))
        .await;

    let bad = event_in(0, 1).with(json!({"n": "one", "lines": [{}, {"quantity": 0}]}));
    let batch = [event_in(0, 0), bad, json!({"no": "metadata"})];
    let reply = orders.try_publish(batch.clone()).await;
    let items = reply.items();
    assert_eq!(reply.header("content-type"), Some("application/json"));
    let item = |eid: &Value, status, step, detail: &Value| json!({"eid": eid, "publishing_status": status, "step": step, "detail": detail, "partition": null});
    let (nothing, detail) = (json!(""), &items[1]["detail"]);
    let expected = [
        item(
            &batch[0]["metadata"]["eid"],
            "aborted",
            "validating",
            &nothing,
        ),
        item(&batch[1]["metadata"]["eid"], "failed", "validating", detail),
        item(&nothing, "aborted", "none", &nothing),
    ];
    assert_eq!(items, expected);
    for (path, rule) in [("#/n", "integer"), ("#/lines/1/quantity", "minimum")] {
        let mut lines = detail.as_str().unwrap().lines();
        assert!(
            lines.any(|line| line.starts_with(path) && line.contains(rule)),
            "{detail}"
        );
    }

    let items = orders
        .try_publish([event_in(1, 0), event_in(2, 1), event_in(0, 2)])
        .await
        .items();
    assert_eq!(
        outcomes(&items),
        [
            ["aborted", "partitioning"],
            ["failed", "partitioning"],
            ["aborted", "validating"]
        ]
    );
    assert_eq!(column(&json!(items), "partition"), json!(["1", null, null]));

    orders.publish([]).await;
    assert_eq!(orders.written().await, 0);
}

async fn enriches_metadata(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(business("orders")).await;
    let base = event(json!({}));
    let batch = [
        base.clone(),
        base.with_metadata(json!({"flow_id": "", "partition": "9"})),
        base.with_metadata(json!({"flow_id": "own"})),
    ];
    let awkward_flow_id = r#"a "quoted" \ flow"#;
    orders
        .try_publish(batch)
        .header("x-flow-id", awkward_flow_id)
        .await
        .expect_empty(200);
    orders
        .post("/schemas")
        .json(&json_schema(&json!({"title": "Order"})))
        .await
        .expect(200);
    let reply = orders.try_publish([base.clone()]).await;
    let generated_flow_id = reply.expect(200).header("x-flow-id").unwrap();

    let stored = orders.read_all().await;

    let expected = [
        (awkward_flow_id, "1.0.0"),
        (awkward_flow_id, "1.0.0"),
        ("own", "1.0.0"),
        (generated_flow_id, "1.0.1"),
    ];
    assert_eq!(stored.len(), expected.len());
    for (Delivered { event, text, .. }, (flow_id, version)) in stored.iter().zip(expected) {
        let received_at = &event["metadata"]["received_at"];
        assert_recent_timestamp(received_at);
        let enriched = base.with_metadata(json!({
            "received_at": received_at,
            "version": version,
            "published_by": "unauthenticated",
            "event_type": "orders",
            "partition": "0",
            "flow_id": flow_id,
        }));
        assert_eq!(*event, enriched);
        for member in ["\"flow_id\"", "\"partition\""] {
            assert_eq!(text.matches(member).count(), 1, "{text}");
        }
    }
}

async fn stores_the_producers_own_text(backend: Backend) {
    let node = backend.start(&[]).await;
    let members = r#""z":1.50,"a":[1E2,-0,9223372036854775807],"s":"\u00e9\/é \n😀\\","t":["x","metadata"],"b":1"#;
    let metadata = &event(json!({}))["metadata"];

    let plain = node.create(undefined("plain")).await;
    let text = format!(r#"{{"metadata":{metadata},{members}}}"#);
    plain
        .post("/events")
        .body(format!("[{text},\n{{\r\n\"a\":\n[\n1\n]\n}}]"))
        .await
        .expect(200);
    let stored = plain.read_all().await;
    assert_eq!([&stored[0].text, &stored[1].text], [&text, r#"{"a":[1]}"#]);

    let orders = node.create(business("orders")).await;
    let body = format!(r#"[{{"first":{{"metadata":0}},"meta\u0064ata":{metadata},{members}}}]"#);
    orders.post("/events").body(body).await.expect(200);
    let Delivered { text, event, .. } = &orders.read_all().await[0];
    assert!(
        text.starts_with(r#"{"first":{"metadata":0},"meta"#),
        "{text}"
    );
    assert!(text.ends_with(&format!("}},{members}}}")), "{text}");
    assert_eq!(text.matches("\"eid\"").count(), 1, "{text}");
    assert_eq!(event["metadata"]["event_type"], "orders");
}

async fn hides_tombstones_from_readers(backend: Backend) {
    let node = backend.start(&[]).await;
    let stock = node
        .create(compacted("stock").with_schema(json!({"required": ["n"]})))
        .await;
    let delete = |event_type: &EventType, events| event_type.post("/deleted-events").json(&events);

    stock.publish([keyed("a", 0)]).await;
    delete(&stock, json!([tombstone("a"), tombstone("b")]))
        .await
        .expect_empty(200);
    let items = delete(&stock, json!([tombstone("a"), {"metadata": {}}]))
        .await
        .items();
    assert_eq!(
        column(&json!(items), "publishing_status"),
        json!(["aborted", "failed"])
    );
    stock.publish([keyed("c", 3)]).await;

    let batches = stock
        .stream_after("BEGIN", "stream_limit=2")
        .await
        .rest()
        .await;
    let delivered: Vec<_> = batches
        .iter()
        .map(|batch| (batch.offset, batch.numbers()))
        .collect();
    assert_eq!(delivered, [(0, vec![0]), (3, vec![3])]);

    let orders = node.create(business("orders")).await;
    let items = delete(&orders, json!([tombstone("a")])).await.items();
    assert_eq!(items.len(), 1);
    assert_eq!(orders.written().await, 0);
}

async fn dry_run_stores_nothing(backend: Backend) {
    let node = backend.start(&[]).await;
    let stock = node.create(compacted("stock")).await;
    let bad = [keyed("a", 0), event(json!({}))];

    stock
        .try_publish([keyed("a", 0)])
        .query("dry_run", "true")
        .await
        .expect_empty(200);
    stock
        .post("/deleted-events?dry_run=true")
        .json(&json!([tombstone("a")]))
        .await
        .expect(200);
    let verdict = stock
        .try_publish(bad.clone())
        .query("dry_run", "true")
        .await
        .items();
    assert_eq!(verdict, stock.try_publish(bad).await.items());
    stock
        .try_publish([keyed("a", 0)])
        .query("dry_run", "yes!")
        .await
        .refused(400, "dry_run");
    assert_eq!(stock.written().await, 0);

    stock
        .try_publish([keyed("a", 0)])
        .query("dry_run", "false")
        .await
        .expect(200);
    assert_eq!(stock.written().await, 1);
}
