//! The right to replicate, and the calls that it opens.

use super::*;
use crate::avro::{Codec, envelope, in_avro};

on_both_backends!(
    a_replicator_copies_every_record_whole,
    events_from_before_compaction_are_not_compacted_in_a_copy
);

/// A node with an identity provider of its own, so that no token is good at both ends.
pub async fn site(backend: Backend) -> (Node, Provider) {
    let provider = Provider::start().await;
    let flags = provider.flags();
    let mut flags = Vec::from_iter(flags.iter().map(String::as_str));
    flags.extend(["--admin=user:root", "--replicator=user:relay"]);
    (backend.start(&flags).await, provider)
}

/// The key, value and owner of partition 1's first records.
async fn records(stock: &EventType, count: usize) -> Vec<Value> {
    let query = format!("event_format=replica&stream_limit={count}");
    let stream = stock
        .try_stream_from(&json!([cursor(1, "BEGIN")]), &query)
        .stream()
        .await;
    let texts = stream
        .rest()
        .await
        .into_iter()
        .flat_map(|batch| batch.texts);
    let kept = |record: Value| {
        let mut headers = record["headers"].as_array().unwrap().iter();
        let owner = headers
            .find(|header| header[0] == "X-AuthParam-Value")
            .unwrap();
        json!([record["key"], record["value"], owner[1]])
    };
    texts.map(|text| kept(text.parse().unwrap())).collect()
}

async fn a_replicator_copies_every_record_whole(backend: Backend) {
    let ((east, east_tokens), (west, west_tokens)) = tokio::join!(site(backend), site(backend));
    let tokens =
        |user: &str| [&east_tokens, &west_tokens].map(|site| site.token(json!({"sub": user})));
    let (owner, replicator, stranger) = (tokens("owner"), tokens("relay"), tokens("stranger"));
    let definition = compacted("stock")
        .with(user_partitioned("stock", 2))
        .with(json!({
            "event_owner_selector": {"type": "static", "name": "user", "value": "owner"},
        }));
    let stock = east.with_token(&owner[0]).create(definition).await;
    let in_second = |event: Value| event.with_metadata(json!({"partition": "1"}));
    stock.publish([in_second(keyed("a", 0))]).await;
    stock
        .post("/deleted-events")
        .json(&json!([in_second(tombstone("gone"))]))
        .await
        .expect(200);
    let spelled = in_second(keyed("é", 1))
        .to_string()
        .replace(r#""n":1"#, r#""n":1, "x":1.50,"s":"\u00e9""#);
    stock
        .post("/events")
        .body(format!("[{spelled}]"))
        .await
        .expect(200);

    let (from, to) = (url(&east, "stock"), url(&west, "stock"));
    let with = async |from_token: &str, to_token: &str| {
        let (_file, path) = file(format!("{to_token}\r\n"));
        once(
            &from,
            &to,
            &format!("--create --from-token={from_token} --to-token-file={path}"),
        )
        .await
    };
    with(&replicator[0], &replicator[0])
        .await
        .failed(5, &[&west.address()]);
    with(&owner[0], &replicator[1])
        .await
        .failed(5, &["--replicator"]);
    with(&replicator[0], &owner[1])
        .await
        .failed(5, &["--replicator"]);
    with(&replicator[0], &replicator[1]).await.ok();

    let copy = |tokens: &[String; 2]| west.with_token(&tokens[1]).event_type("stock");
    until_equal(&stock, &copy(&owner)).await;
    let copied = records(&copy(&replicator), 3).await;
    assert_eq!(copied[1], json!(["gone", null, "owner"]));
    assert_eq!(
        copied,
        records(&east.with_token(&replicator[0]).event_type("stock"), 3).await
    );

    // The way back ends with an empty backlog, although it copies nothing.
    let back = format!(
        "--from-token={} --to-token={}",
        replicator[1], replicator[0]
    );
    once(&to, &from, &back).await.ok();
    assert_eq!(stock.written().await, 3);

    let from_begin =
        |query: &str| copy(&stranger).try_stream_from(&json!([cursor(1, "BEGIN")]), query);
    from_begin("event_format=replica").await.problem(403);
    let seen = from_begin("event_format=records&stream_timeout=1&batch_flush_timeout=1")
        .stream()
        .await;
    assert!(seen.rest().await.iter().all(|batch| batch.texts.is_empty()));
}

#[tokio::test]
async fn a_bad_batch_is_refused_whole() {
    let node = Backend::Embedded
        .start(&["--max-batch-events=3", "--max-event-bytes=2000"])
        .await;
    let orders = node.create(undefined("orders")).await;
    let record =
        |n: i64| json!({"offset": offset(n), "time_ms": n, "value": json!({"n": n}).to_string()});
    let good = json!({"source": "east", "partition": 0, "records": [record(0), record(1)]});
    let second =
        |changes: Value| good.with(json!({"records": [record(0), record(1).with(changes)]}));

    for body in [
        json!([]),
        good.without("source"),
        good.with(json!({"source": ""})),
        good.with(json!({"source": "x".repeat(5000)})),
        good.with(json!({"partition": 1})),
        good.with(json!({"partition": -1})),
        good.with(json!({"records": [record(1), record(0)]})),
        good.with(json!({"records": [record(0), record(0)]})),
        good.with(json!({"records": Value::from_iter((0..4).map(record))})),
        second(json!({"offset": "BEGIN"})),
        second(json!({"value": 7})),
        second(json!({"value": {"base64": "!"}})),
        second(json!({"value": {"base64": "/w=="}})),
        second(json!({"value": ""})),
        second(json!({"value": "{"})),
        second(json!({"value": "[]"})),
        second(json!({"value": "{},{}"})),
        second(json!({"value": format!("{{\"a\":{}}}", "[".repeat(900) + &"]".repeat(900))})),
        second(json!({"value": json!({"a": "x".repeat(50_000)}).to_string()})),
        second(json!({"headers": [["a"]]})),
    ] {
        let reply = orders.post("/replica").json(&body).await;
        assert!([400, 409, 413, 422].contains(&reply.status), "{reply}");
        reply.expect(reply.status);
    }
    orders.post("/replica").body("{").await.problem(400);
    node.event_type("unknown")
        .post("/replica")
        .json(&good)
        .await
        .problem(404);
    assert_eq!(orders.written().await, 0);

    // A line break in an event must not break the lines of a stream.
    let longer = good
        .with(json!({"records": [record(1), record(2).with(json!({"value": "{\n\"n\":2}\n"}))]}));
    for (body, known) in [(&good, 0), (&good, 2), (&longer, 1)] {
        assert_eq!(
            orders.post("/replica").json(body).await.ok()["known"],
            known
        );
    }
    assert_eq!(orders.read_numbers().await, [0, 1, 2]);
}

async fn events_from_before_compaction_are_not_compacted_in_a_copy(backend: Backend) {
    let (east, west) = tokio::join!(Backend::Embedded.start(&[]), backend.start(&[]));
    let by_shop = json!({"partition_strategy": "hash", "partition_key_fields": ["shop"]});
    let definition = business("stock").with(by_shop);
    let stock = east.create(definition.clone()).await;
    stock
        .publish((0..2).map(|n| event(json!({"n": n, "shop": "north"}))))
        .await;
    let definition = in_avro(definition);
    stock.put(&definition).await.expect(200);
    let of_shop = json!({"partition_keys": ["north"], "version": "2.0.0"});
    let in_binary =
        [2, 3].map(|n| envelope("stock", json!({"n": n})).with_metadata(of_shop.clone()));
    let codec = Codec::fetch(&east, "publishing", 1).await;
    codec.publish(&stock, &in_binary).await.expect(200);
    let compacting = definition.with(json!({"cleanup_policy": "compact_and_delete"}));
    stock.put(&compacting).await.expect(200);
    stock
        .publish([keyed("a", 4).with(json!({"shop": "north"}))])
        .await;

    once(&url(&east, "stock"), &url(&west, "stock"), "--create")
        .await
        .ok();

    let query = "event_format=replica&stream_limit=5";
    let copied = west
        .event_type("stock")
        .stream_after("BEGIN", query)
        .await
        .rest()
        .await;
    let records = copied.iter().flat_map(|batch| &batch.texts);
    let mut keys = Vec::from_iter(records.map(|text| text.parse::<Value>().unwrap()["key"].take()));
    keys.dedup();
    assert!(
        keys.len() == 5 && keys.iter().all(Value::is_string),
        "{keys:?}"
    );
    assert_eq!(keys[4], "a");

    let storage = Backend::Kafka.storage().await;
    let topic = Topic::named(&storage, "stock");
    once(&url(&east, "stock"), &topic.url(), "--create")
        .await
        .ok();
    let mut keys = Vec::from_iter(
        topic
            .read()
            .await
            .into_iter()
            .map(|found| found.key.unwrap()),
    );
    keys.dedup();
    assert_eq!((keys.len(), &keys[4][..]), (5, &b"a"[..]));
}

#[tokio::test]
async fn a_target_that_is_not_compacted_like_its_source_is_warned_of() {
    const WARNING: &str = "the source is compacted and the target is not";
    let (east, west) = two_nodes().await;
    let stock = east.create(business("stock")).await;
    let has_warned = async || {
        let ended = once(&url(&east, "stock"), &url(&west, "stock"), "--create").await;
        ended.ok();
        ended.stderr.contains(WARNING)
    };
    assert!(!has_warned().await);
    let compacting = business("stock").with(json!({"cleanup_policy": "compact_and_delete"}));
    stock.put(&compacting).await.expect(200);
    assert!(has_warned().await);
    west.event_type("stock").put(&compacting).await.expect(200);
    assert!(!has_warned().await);
}
