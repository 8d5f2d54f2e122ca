//! Creating, reading, updating and deleting a subscription.

use futures_util::future::join_all;

use super::*;

on_both_backends!(
    is_created_once_for_its_key,
    refuses_bad_definitions,
    updates_only_what_may_change
);

fn access() -> Value {
    authorization("writer").without("writers")
}

async fn is_created_once_for_its_key(backend: Backend) {
    let node = backend.start(&[]).await;
    filled(&node, "orders", 1, 0).await;
    filled(&node, "returns", 1, 0).await;
    let create = |body: &Value| node.post("/subscriptions").json(body);
    let body = subscription(&["returns", "orders", "returns"]);

    let reply = create(&body).await;
    let created = reply.expect(201).json();
    let id = created["id"].as_str().unwrap();
    let path = format!("/subscriptions/{}", id.parse::<uuid::Uuid>().unwrap());
    assert_eq!(
        [reply.header("location"), reply.header("content-location")],
        [Some(path.as_str()); 2]
    );
    assert_recent_timestamp(&created["created_at"]);
    let expected = json!({
        "id": id,
        "owning_application": "billing",
        "event_types": ["orders", "returns"],
        "consumer_group": "default",
        "read_from": "end",
        "initial_cursors": [],
        "authorization": null,
        "annotations": {},
        "labels": {},
        "created_at": created["created_at"],
        "updated_at": created["created_at"],
    });
    assert_eq!(created, expected);
    assert_eq!(node.get(&path).await.ok(), expected);

    let again = create(
        &subscription(&["orders", "returns"])
            .with(json!({"read_from": "begin", "labels": {"a": "b"}})),
    )
    .await;
    assert_eq!(
        (again.ok(), again.header("location")),
        (expected, Some(path.as_str()))
    );

    for other_key in [
        json!({"consumer_group": "other"}),
        json!({"owning_application": "other"}),
        json!({"event_types": ["orders"]}),
    ] {
        let body = body.with(other_key);
        let mut replies = join_all((0..6).map(|_| create(&body).into_future())).await;
        replies.sort_by_key(|reply| reply.status);
        let winner = replies.pop().unwrap().expect(201).json();
        assert!(replies.iter().all(|reply| reply.ok() == winner));
    }

    node.delete(&path).await.expect_empty(204);
    assert_ne!(create(&body).await.expect(201).json()["id"], id);
    for gone in [id, "not-a-uuid", "%00"].map(|id| node.subscription(id)) {
        for call in [
            gone.get(""),
            gone.put(&body),
            gone.delete(""),
            gone.get("/stats"),
            gone.get("/cursors"),
            gone.try_stream(""),
            gone.try_reset(&[]),
            gone.try_commit(UNKNOWN_ID, &[commit_cursor("orders", 0, -1)]),
            gone.heartbeat(UNKNOWN_ID),
            gone.get("/dead-letters"),
            gone.post("/dead-letters/replay"),
        ] {
            call.await.problem(404);
        }
    }
}

async fn refuses_bad_definitions(backend: Backend) {
    let node = backend.start(&["--max-subscription-partitions=3"]).await;
    filled(&node, "orders", 2, 1).await;
    filled(&node, "returns", 2, 0).await;
    let valid = subscription(&["orders"]);
    let begin = |partition| position("orders", partition, "BEGIN");
    let from = |cursors: &[Value]| json!({"read_from": "cursors", "initial_cursors": cursors});

    for (change, cause) in [
        (json!({"owning_application": null}), "owning_application"),
        (json!({"owning_application": ""}), "owning_application"),
        (json!({"event_types": null}), "event_types"),
        (json!({"event_types": []}), "event_types"),
        (json!({"event_types": ["orders", "missing"]}), "missing"),
        (json!({"event_types": ["orders", "returns"]}), "partitions"),
        (json!({"consumer_group": ""}), "consumer_group"),
        (from(&[]), "cursor"),
        (from(&[begin(0)]), "cursor"),
        (from(&[begin(0), begin(1), begin(1)]), "more than one"),
        (from(&[begin(0), begin(1), begin(2)]), "partition"),
        (
            from(&[begin(0), begin(1), position("returns", 0, "BEGIN")]),
            "returns",
        ),
        (from(&[begin(0), position("orders", 1, "soon")]), "soon"),
        (
            from(&[begin(0), position("orders", 1, &offset(1))]),
            "partition",
        ),
        (from(&[begin(0), begin(1).without("offset")]), "offset"),
        (
            json!({"authorization": access().without("readers")}),
            "readers",
        ),
        (
            json!({"authorization": access().with(json!({"admins": []}))}),
            "admins",
        ),
        (json!({"labels": {"-a": "b"}}), "labels"),
        (json!({"labels": {"a": "b c"}}), "labels"),
        (
            json!({"annotations": {"a": "x".repeat(1001)}}),
            "annotations",
        ),
        (json!({"annotations": {SEND_COUNT: "2"}}), POLICY),
        (json!({"annotations": {POLICY: "SKIP_EVENT"}}), SEND_COUNT),
        (
            json!({"annotations": {SEND_COUNT: "1", POLICY: "SKIP_EVENT"}}),
            SEND_COUNT,
        ),
        (
            json!({"annotations": {SEND_COUNT: "11", POLICY: "SKIP_EVENT"}}),
            SEND_COUNT,
        ),
        (giving_up("skip_event"), POLICY),
    ] {
        node.post("/subscriptions")
            .json(&valid.with(change))
            .await
            .refused(422, cause);
    }
    for body in ["", "{", "[]", r#"{"event_types": 7}"#] {
        node.post("/subscriptions").body(body).await.problem(400);
    }
    assert_eq!(
        node.get("/subscriptions").await.ok(),
        json!({"items": [], "_links": {}})
    );

    // Text that a database might choke on is stored or refused, but is no failure of the server.
    for text in [
        "a\0b".to_owned(),
        (0..3000)
            .map(|_| uuid::Uuid::new_v4().to_string())
            .collect(),
    ] {
        for member in ["owning_application", "consumer_group"] {
            let reply = node
                .post("/subscriptions")
                .json(&valid.with(json!({member: text})))
                .await;
            assert!(matches!(reply.status, 201 | 422), "{reply}");
        }
    }
}

async fn updates_only_what_may_change(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = filled(&node, "orders", 1, 0).await;
    filled(&node, "returns", 1, 0).await;
    let billing = node
        .subscribe_with(
            &["orders"],
            json!({"labels": {"team": "a"}, "annotations": {"note": "kept"}}),
        )
        .await;
    let before = billing.get("").await.ok();
    let mut consumer = billing.stream("").await;

    let changes = json!({"labels": {"tier": "1"}, "authorization": access()});
    billing
        .put(&before.without("annotations").with(changes.clone()))
        .await
        .expect_empty(204);
    let after = billing.get("").await.ok();
    assert_eq!(
        after.without("updated_at"),
        before.with(changes).without("updated_at")
    );
    assert!(after["updated_at"].as_str() > before["updated_at"].as_str());

    for (body, cause) in [
        (
            after.with(json!({"owning_application": "other"})),
            "owning_application",
        ),
        (
            after.with(json!({"consumer_group": "other"})),
            "consumer_group",
        ),
        (
            after.with(json!({"event_types": ["orders", "returns"]})),
            "event_types",
        ),
        (
            after.with(json!({"initial_cursors": [position("orders", 0, "BEGIN")]})),
            "initial_cursors",
        ),
        (
            after.with(json!({"annotations": {SEND_COUNT: "2"}})),
            POLICY,
        ),
        (after.without("read_from"), "read_from"),
        (after.without("authorization"), "authorization"),
    ] {
        billing.put(&body).await.refused(422, cause);
    }
    assert_eq!(billing.get("").await.ok(), after);

    orders.publish(events_in(0, 0..1)).await;
    assert_eq!(consumer.consume(1).await, [0]);
}

#[tokio::test]
async fn spans_1024_partitions_by_default() {
    let node = Backend::Embedded.start(&[]).await;
    let names = ["a", "b", "c", "d", "e"];
    for (name, partitions) in names.into_iter().zip([256, 256, 256, 256, 1]) {
        filled(&node, name, partitions, 0)
            .await
            .publish([event_in(partitions - 1, 7)])
            .await;
    }
    node.post("/subscriptions")
        .json(&subscription(&names))
        .await
        .refused(422, "1024");
    let billing = node.subscribe(&names[..4]).await;
    assert_eq!(billing.stream("").await.consume(4).await, [7; 4]);
    assert_eq!(billing.committed().await.len(), 1024);
}
