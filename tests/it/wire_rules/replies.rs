//! Rules 22 to 31: the statuses and shapes that clients insist on.

use super::*;

#[tokio::test]
async fn rule_22_each_success_has_its_exact_status() {
    let (node, orders) = node_with_orders(2).await;
    orders.put(&undefined("orders")).await.expect(200);
    let wanted = subscription(&["orders"]).with(json!({"read_from": "begin"}));
    let create = || node.post("/subscriptions").json(&wanted);
    let created = create().await.expect(201).json();
    assert_eq!(create().await.ok(), created);
    let subscription = node.subscription(created["id"].as_str().unwrap());
    subscription.put(&wanted).await.expect_empty(204);

    let mut consumer = subscription.stream("").await;
    let (first, second) = (consumer.batch().await, consumer.batch().await);
    consumer.try_commit(&first).await.expect_empty(204);
    let cursors = [first.cursor(), second.cursor()];
    let results = subscription.try_commit(&consumer.id, &cursors).await.ok();
    assert_eq!(
        column(&results["items"], "result"),
        json!(["outdated", "committed"])
    );
    drop(consumer);

    let begin = [position("orders", 0, "BEGIN")];
    subscription.try_reset(&begin).await.expect_empty(204);
    subscription.delete("").await.expect_empty(204);
    orders.delete().await.expect(200);
}

#[tokio::test]
async fn rule_23_a_refused_batch_lists_every_event_in_order_with_its_eid() {
    let node = Backend::Embedded.start(&[]).await;
    let definition = business("orders").with_schema(json!({"required": ["n"]}));
    let orders = node.create(definition).await;
    let events = [json!({"n": 0}), json!({}), json!({"n": 2})].map(event);
    let items = json!(orders.try_publish(events.clone()).await.items());
    let eids = column(&column(&json!(events), "metadata"), "eid");
    assert_eq!(column(&items, "eid"), eids);
    let statuses = column(&items, "publishing_status");
    assert_eq!(statuses, json!(["aborted", "failed", "aborted"]));
    assert_eq!(items[1]["step"], "validating");
    for step in column(&items, "step").as_array().unwrap() {
        assert!(step == "validating" || step == "none", "{step}");
    }
}

#[tokio::test]
async fn rule_24_every_other_error_is_a_problem_that_repeats_its_status() {
    let (node, orders) = node_with_orders(0).await;
    for (request, status) in [
        (orders.post("/events").body("[{"), 400),
        (node.get("/registry/validation-strategies"), 404),
        (node.delete("/event-types"), 405),
        (node.post("/event-types").json(&undefined("orders")), 409),
        (node.post("/subscriptions").json(&subscription(&[])), 422),
    ] {
        request.await.problem(status);
    }
    let provider = Provider::start().await;
    let flags = provider.flags();
    let flags = Vec::from_iter(flags.iter().map(String::as_str));
    let guarded = Backend::Embedded.start(&flags).await;
    guarded.get("/event-types").await.problem(401);
}

#[tokio::test]
async fn rule_25_a_passing_state_is_never_a_404() {
    let (mut node, _orders) = node_with_orders(1).await;
    let subscription = node.subscribe(&["orders"]).await;
    node.restart().await;
    let mut consumer = subscription.stream("").await;
    subscription.try_stream("").await.problem(409);
    let cursors = [consumer.batch().await.cursor()];
    let dead = uuid::Uuid::new_v4().to_string();
    let reply = subscription.try_commit(&dead, &cursors).await;
    reply.refused(422, &format!("Session with stream id {dead} not found"));
}

#[tokio::test]
async fn rule_26_an_event_type_has_the_members_that_clients_take_for_granted() {
    let (node, orders) = node_with_orders(0).await;
    let listed = node.get("/event-types").await.ok();
    let mut listed = listed.as_array().unwrap().iter();
    let listed = listed.find(|item| item["name"] == "orders").unwrap();
    for stored in [&orders.definition().await, listed] {
        assert_eq!(stored.get("authorization"), Some(&Value::Null));
        assert_eq!(stored.get("audience"), None);
        assert!(stored["options"]["retention_time"].is_i64());
        assert_eq!(stored["owning_application"], "shop");
        assert_eq!(stored["enrichment_strategies"], json!([]));
        assert!(stored["created_at"].is_string() && stored["updated_at"].is_string());
        assert_eq!(stored["schema"]["version"], "1.0.0");
        assert_eq!(stored["schema"]["schema"], "{}");
        assert!(stored["schema"]["created_at"].is_string());
    }
}

#[tokio::test]
async fn rule_27_no_event_type_can_show_an_enum_value_that_nakadi_lacks() {
    let (node, _orders) = node_with_orders(0).await;
    let listed = node.get("/event-types").await.ok();
    for (member, known) in [
        ("category", ["undefined", "business", "data"]),
        ("partition_strategy", ["random", "hash", "user_defined"]),
        ("compatibility_mode", ["none", "forward", "compatible"]),
        (
            "cleanup_policy",
            ["delete", "compact", "compact_and_delete"],
        ),
    ] {
        for value in column(&listed, member).as_array().unwrap() {
            assert!(known.contains(&value.as_str().unwrap()), "{value}");
        }
        let odd = business("odd").with(json!({member: "novel"}));
        let reply = node.post("/event-types").json(&odd).await;
        assert!(matches!(reply.status, 400 | 422), "{reply}");
    }
    let strategies = node.get("/registry/partition-strategies").await.ok();
    let mut strategies: Vec<String> = serde_json::from_value(strategies).unwrap();
    strategies.sort();
    assert_eq!(strategies, ["hash", "random", "user_defined"]);
}

#[tokio::test]
async fn rule_28_the_servers_times_have_one_form_and_the_producers_stay_as_sent() {
    let node = Backend::Embedded.start(&[]).await;
    let orders = node.create(business("orders")).await;
    orders.publish([event(json!({}))]).await;
    let metadata = orders.read_all().await[0].event["metadata"].clone();
    assert_eq!(metadata["occurred_at"], OCCURRED_AT);
    assert_recent_timestamp(&metadata["received_at"]);
    assert_recent_timestamp(&orders.definition().await["updated_at"]);
    let leap = json!({"occurred_at": "2016-12-31T23:59:60Z"});
    let leap = event(json!({})).with_metadata(leap);
    orders.try_publish([leap]).await.expect(422);
}

#[tokio::test]
async fn rule_29_offsets_are_strings_whose_text_order_is_log_order() {
    let (_node, orders) = node_with_orders(12).await;
    let batches = orders
        .stream_after("BEGIN", "stream_limit=12")
        .await
        .rest()
        .await;
    let cursors = Vec::from_iter(batches.iter().map(Batch::cursor));
    assert_eq!(cursors.len(), 12);
    for pair in cursors.windows(2) {
        assert_eq!(pair[0]["partition"], "0");
        let [earlier, later] = [0, 1].map(|index| pair[index]["offset"].as_str().unwrap());
        assert!(earlier.len() == later.len() && earlier < later, "{pair:?}");
    }
}

#[tokio::test]
async fn rule_30_listings_have_items_and_links_from_the_root() {
    let (node, orders) = node_with_orders(0).await;
    let empty = json!({"items": [], "_links": {}});
    assert_eq!(node.get("/subscriptions").await.ok(), empty);
    assert_eq!(orders.get("/schemas").await.ok()["_links"], json!({}));
    for _ in 0..2 {
        node.subscribe(&["orders"]).await;
    }
    let first = node.get("/subscriptions?limit=1").await.ok();
    assert_eq!(members(&first["_links"]), ["next"]);
    let next = first["_links"]["next"]["href"].as_str().unwrap();
    assert!(next.starts_with("/subscriptions?"), "{next}");
    let second = node.get(next).await.ok();
    assert_eq!(second["items"].as_array().unwrap().len(), 1);
    assert_ne!(second["items"], first["items"]);
}

#[tokio::test]
async fn rule_31_metrics_are_json_unless_something_else_is_asked_for() {
    let node = Backend::Embedded.start(&[]).await;
    let reply = node.get("/metrics").header("accept", "*/*").await;
    assert!(reply.ok().is_object());
    assert_eq!(reply.header("content-type"), Some("application/json"));
}
