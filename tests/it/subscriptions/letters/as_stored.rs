//! A letter keeps its event as the log held it, and no letter blocks those behind it.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::*;

on_both_backends!(
    avro_that_is_too_large_for_the_log_as_json_is_replayed_unchanged,
    letters_of_an_earlier_release_are_replayed_or_passed_over,
);

/// The value of each record in the event type's one partition.
async fn stored(event_type: &EventType, count: usize) -> Value {
    let query = format!("event_format=replica&stream_limit={count}");
    let batches = event_type.stream_after("BEGIN", &query).await.rest().await;
    let records = batches.iter().flat_map(|batch| &batch.texts);
    records
        .map(|text| serde_json::from_str::<Value>(text).unwrap()["value"].take())
        .collect()
}

async fn avro_that_is_too_large_for_the_log_as_json_is_replayed_unchanged(backend: Backend) {
    let node = backend.start(&[ALLOW_LOOPBACK]).await;
    let field = json!({"name": "blob", "type": "bytes"});
    let orders = avro_orders(&node, field, &[ones(600_000), ones(1)]).await;
    let expected = json!(["\u{1}".repeat(600_000), "\u{1}"]);
    let blobs = |items: &Value| column(&column(items, "event"), "blob");
    let jobs = node.subscribe_with(&["orders"], queue(json!({}))).await;
    reject(&jobs, 2).await;
    assert!(blobs(&dead_letters(&jobs).await) == expected);

    // The second round is of letters that were parked from the redrive type.
    for _ in 0..2 {
        assert_eq!(replay_all(&jobs).await, json!({"replayed": 2}));
        let leases = jobs.receive_exactly(2).await;
        assert!(blobs(&leases.clone().into()) == expected);
        jobs.ack(&leases, json!({"action": "reject"})).await;
    }

    let failing = Receiver::start(|_| Answer::Status(500)).await;
    let once = failing.webhook(json!({"max_attempts": 1}));
    let hook = node.subscribe_with(&["orders"], once).await;
    failing.until(2).await;
    eventually("the webhook's letters", async || {
        hook.delivery_stats().await["open_events"] == 0
    })
    .await;
    assert_eq!(replay_all(&hook).await, json!({"replayed": 2}));
    let pushes = failing.until(4).await;
    assert!(pushes[2].body == pushes[0].body && pushes[3].body == pushes[1].body);

    let original = stored(&orders, 2).await;
    let thrice = Value::from_iter((0..6).map(|index| original[index % 2].clone()));
    assert!(stored(&node.event_type(REDRIVE), 6).await == thrice);
}

async fn letters_of_an_earlier_release_are_replayed_or_passed_over(backend: Backend) {
    let node = backend.start(&[]).await;
    let field = json!({"name": "n", "type": "long"});
    avro_orders(&node, field, &[vec![2]]).await;
    let jobs = node.subscribe_with(&["orders"], queue(json!({}))).await;
    reject(&jobs, 1).await;
    let letter = dead_letters(&jobs).await[0].take();
    let avro = BASE64_STANDARD.decode(letter["avro"].as_str().unwrap());
    let mut of_unknown_version = avro.unwrap();
    let version = memchr::memmem::find(&of_unknown_version, b"1.0.0").unwrap();
    of_unknown_version[version] = b'9';

    let mut ids = Vec::new();
    for (parked_at, members) in (0..).zip([
        json!({"event": {"n": 10}}),
        json!({"event": {"n": 11, "blob": "\u{1}".repeat(600_000)}}),
        json!({"event": {"n": 12}, "avro": BASE64_STANDARD.encode(of_unknown_version)}),
        json!({"event": {"n": 1}, "avro": letter["avro"]}),
        json!({"event": {"n": 14}}),
    ]) {
        ids.push(park_as_released(backend, &node, &jobs, parked_at, members).await);
    }
    let listed = |letters: Value| leased_numbers(letters.as_array().unwrap());
    assert_eq!(listed(dead_letters(&jobs).await), [10, 11, 12, 1, 14, 1]);

    // The embedded log takes a record of any size.
    let (replayed, passed_over) = match backend {
        Backend::Embedded => (vec![10, 11, 1, 14, 1], vec![(2, "unknown version")]),
        Backend::Kafka => (
            vec![10, 1, 14, 1],
            vec![(1, "too large"), (2, "unknown version")],
        ),
    };
    let reply = replay_all(&jobs).await;
    assert_eq!(
        reply.without("reasons"),
        json!({"replayed": replayed.len(), "passed_over": passed_over.len()})
    );
    for (place, (index, cause)) in passed_over.into_iter().enumerate() {
        let given = &reply["reasons"][place];
        assert_eq!(given["id"], ids[index]);
        assert!(given["reason"].to_string().contains(cause), "{given}");
        let alone = jobs.post(&format!("/dead-letters/{}/replay", ids[index]));
        alone.await.refused(422, cause);
        assert_eq!(dead_letters(&jobs).await[index]["replayed_at"], Value::Null);
    }
    let leases = jobs.receive_exactly(replayed.len()).await;
    assert_eq!(leased_numbers(&leases), replayed);
}

#[tokio::test]
async fn a_foreign_record_that_is_not_json_is_replayed_unchanged() {
    let node = Backend::Kafka.start(&[]).await;
    node.create(undefined("orders")).await;
    let topic = |name| node.storage().topics_of(name).remove(0);
    kcat(&topic("orders"), &["-P"], "not json\n {\"n\": 1} \n").await;
    let jobs = node.subscribe_with(&["orders"], queue(json!({}))).await;
    reject(&jobs, 2).await;
    assert_eq!(
        column(&dead_letters(&jobs).await, "event"),
        json!(["not json", {"n": 1}])
    );
    assert_eq!(replay_all(&jobs).await, json!({"replayed": 2}));
    let replayed = kcat(&topic(REDRIVE), &["-C", "-e"], "").await;
    assert_eq!(replayed, ["not json", " {\"n\": 1} "]);
}
