//! From one event type to another.

use super::*;

async fn schemas(event_type: &EventType) -> [Value; 2] {
    let items = event_type.get("/schemas").await.ok()["items"].take();
    ["version", "schema"].map(|member| column(&items, member))
}

#[tokio::test]
async fn the_target_is_made_like_the_source_and_follows_it() {
    let (east, west) = two_nodes().await;
    let with_members = |names: &[&str]| {
        let members = names.iter().map(|&name| (name, json!({"type": "integer"})));
        user_partitioned("orders", 2).with_schema(json!({"properties": Value::from_iter(members)}))
    };
    let orders = east.create(with_members(&["n"])).await;
    orders.publish(spread(0..4, 2)).await;
    orders.put(&with_members(&["n", "a"])).await.expect(200);
    orders.publish(spread(4..8, 2)).await;
    let (from, to, copy) = (
        url(&east, "orders"),
        url(&west, "orders"),
        west.event_type("orders"),
    );

    once(&from, &to, "")
        .await
        .failed(4, &["orders", "--create"]);
    let _relay = relay(&from, &to, "--create");
    until_equal(&orders, &copy).await;
    assert_eq!(schemas(&copy).await[0], json!(["1.1.0", "1.0.0"]));

    orders
        .put(&with_members(&["n", "a", "b"]))
        .await
        .expect(200);
    orders.publish(spread(8..12, 2)).await;
    until_equal(&orders, &copy).await;

    let grown = east
        .put("/event-types/orders/partition-count")
        .json(&json!({"partition_count": 4}));
    grown.await.expect(204);
    orders.publish(spread(12..20, 4)).await;
    until_equal(&orders, &copy).await;
    eventually("the newest schema", async || {
        schemas(&copy).await == schemas(&orders).await
    })
    .await;
}

#[tokio::test]
async fn opposite_directions_make_no_loop() {
    for (flags, definition) in [
        ("", undefined("orders")),
        ("--plain=from --plain=to", business("orders")),
    ] {
        let (east, west) = two_nodes().await;
        let ends = [
            east.create(definition.clone()).await,
            west.create(definition).await,
        ];
        ends[0].publish([event(json!({"n": 0}))]).await;
        ends[1].publish([event(json!({"n": 1}))]).await;
        let (east, west) = (url(&east, "orders"), url(&west, "orders"));

        let flags = format!("{METRICS} {flags}");
        let relays = [relay(&east, &west, &flags), relay(&west, &east, &flags)];
        for relay in &relays {
            until_outcome(relay, "looped", 1).await;
            until_metric(relay, "backlog_events", |backlog| backlog == 0.0).await;
        }
        assert_eq!(ends[0].read_numbers().await, [0, 1]);
        assert_eq!(ends[1].read_numbers().await, [1, 0]);
    }
}

#[tokio::test]
async fn a_plain_end_keeps_what_the_manual_lists() {
    let (east, west) = two_nodes().await;
    let orders = east.create(user_partitioned("orders", 2)).await;
    let published = orders
        .try_publish(spread(0..6, 2))
        .header("x-flow-id", "first");
    published.await.expect(200);
    let from = url(&east, "orders");

    once(&from, &url(&west, "read"), "--create --plain=from")
        .await
        .ok();
    until_equal(&orders, &west.event_type("read")).await;

    once(&from, &url(&west, "written"), "--create --plain=to")
        .await
        .ok();
    let copies = west.event_type("written").read_all().await;
    let kept = |found: &Delivered| {
        let metadata =
            ["eid", "occurred_at", "flow_id"].map(|name| found.event["metadata"][name].clone());
        (found.partition, found.number(), metadata)
    };
    assert_eq!(
        Vec::from_iter(copies.iter().map(kept)),
        Vec::from_iter(orders.read_all().await.iter().map(kept))
    );
    assert_eq!(copies[0].event["metadata"]["event_type"], "written");
}

#[tokio::test]
async fn only_a_new_relay_starts_at_the_end() {
    let (east, west) = two_nodes().await;
    let orders = east.create(undefined("orders")).await;
    orders.publish(numbered(0..2)).await;
    let storage = Backend::Kafka.storage().await;
    let topic = Topic::create(&storage, "orders", 1, &[]).await;
    topic.write(&[Message::of(r#"{"n":0}"#)]).await;
    let copy = west.create(undefined("orders")).await;
    let (sources, to) = ([url(&east, "orders"), topic.url()], url(&west, "orders"));

    for from in &sources {
        once(from, &to, "--start=end").await.ok();
    }
    orders.publish(numbered(2..3)).await;
    topic.write(&[Message::of(r#"{"n":3}"#)]).await;
    for from in &sources {
        once(from, &to, "--start=end").await.ok();
    }
    assert_eq!(copy.read_numbers().await, [2, 3]);
}

#[tokio::test]
async fn avro_keeps_its_version_under_another_name() {
    use crate::avro::{Codec, envelope, in_avro};

    let (east, west) = two_nodes().await;
    let orders = east.create(business("orders")).await;
    orders.publish([event(json!({"n": 0}))]).await;
    orders.put(&in_avro(business("orders"))).await.expect(200);
    let second = envelope("orders", json!({"n": 1})).with_metadata(json!({"version": "2.0.0"}));
    let codec = Codec::fetch(&east, "publishing", 1).await;
    codec.publish(&orders, &[second]).await.expect(200);

    once(&url(&east, "orders"), &url(&west, "copies"), "--create")
        .await
        .ok();
    let texts = async |of: EventType| {
        Vec::from_iter(of.read_all().await.into_iter().map(|found| found.text))
    };
    let mut expected = texts(orders).await;
    expected[1] = expected[1].replace("\"orders\"", "\"copies\"");
    assert_eq!(texts(west.event_type("copies")).await, expected);
}

#[tokio::test]
async fn each_end_has_its_own_authorities() {
    let (east, certificate) = (
        Backend::Embedded.start(&[]).await,
        crate::transport::certificates::Certificate::generate(),
    );
    let west = crate::transport::https::Server::start(certificate.0.path()).await;
    east.create(undefined("orders"))
        .await
        .publish(numbered(0..3))
        .await;
    let (from, to) = (url(&east, "orders"), west.url("/event-types/orders"));
    let trusting = |end| {
        format!(
            "--create --{end}-ca-file={}",
            certificate.certificate_file().display()
        )
    };
    once(&from, &to, &trusting("from"))
        .await
        .failed(6, &["--to", "certificate"]);
    let ended = once(&from, &to, &trusting("to")).await;
    assert!(
        ended.ok().is_empty() && ended.stderr.contains("3 copied"),
        "{ended:?}"
    );
}

#[tokio::test]
async fn a_new_target_gets_the_sources_rule_drafts_and_version_numbers() {
    let (east, west) = two_nodes().await;
    let version = |most: u8| {
        let schema = json!({"properties": {"n": {"maximum": most, "const": 0}}});
        json_schema(&schema).with(json!({"draft": "nakadi"}))
    };
    let definition = json!({"compatibility_mode": "backward", "schema": version(5)});
    let orders = east.create(undefined("orders").with(definition)).await;
    orders.post("/schemas").json(&version(9)).await.expect(200);
    orders.publish(numbered(1..3)).await;

    once(&url(&east, "orders"), &url(&west, "orders"), "--create")
        .await
        .ok();
    let copy = west.event_type("orders");
    assert_eq!(copy.read_numbers().await, [1, 2]);
    let read = copy.definition().await;
    assert_eq!(read["compatibility_rule"], "backward");
    assert_eq!(
        read["schema"].without("created_at"),
        version(9)
            .without("draft")
            .with(json!({"version": "1.1.0"}))
    );
}
