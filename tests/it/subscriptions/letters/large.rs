//! Events and replies that are never in memory whole. `scripts/overload` has the full size.

use aws_lc_rs::hmac;
use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::future::join_all;

use super::*;

on_both_backends!(
    a_long_json_form_arrives_whole_and_signed,
    queues_webhooks_and_listings_do_not_hold_long_json_forms,
    listings_of_large_letters_are_streamed,
    a_full_window_reads_little_ahead,
);

const FLAG: &str = "a_name_that_is_long_and_stands_for_only_one_byte";

/// Each flag takes one byte in Avro, and 58 as JSON.
async fn with_flags(node: &Api, events: usize, flags: usize) {
    let flag =
        json!({"type": "record", "name": "Flag", "fields": [{"name": FLAG, "type": "boolean"}]});
    let field = json!({"name": "flags", "type": {"type": "array", "items": flag}});
    avro_orders(node, field, &vec![[ones(flags), vec![0]].concat(); events]).await;
}

/// Only Linux tells.
fn peak_mib(node: &mut Node) -> u64 {
    #[cfg(target_os = "linux")]
    return node.process().peak_memory_mib();
    #[cfg(not(target_os = "linux"))]
    0
}

async fn a_long_json_form_arrives_whole_and_signed(backend: Backend) {
    let node = backend.start(&[ALLOW_LOOPBACK]).await;
    with_flags(&node, 2, 3000).await;
    let expected = json!(vec![json!({FLAG: true}); 3000]);

    let jobs = node.subscribe_with(&["orders"], queue(json!({}))).await;
    assert!(jobs.receive_exactly(1).await[0]["event"]["flags"] == expected);
    let request = json!({"event_format": "cloudevents", "wait_seconds": 30});
    let reply = jobs.post("/receive").json(&request).await.ok();
    assert!(reply["items"][0]["event"]["data"]["flags"] == expected);

    for (format, batch_limit, pointer) in [
        ("events", 1, "/flags"),
        ("events", 2, "/1/flags"),
        ("cloudevents", 1, "/data/flags"),
        ("cloudevents", 2, "/1/data/flags"),
        ("cloudevents_binary", 1, "/flags"),
    ] {
        let receiver = Receiver::accepting().await;
        let members = json!({"read_from": "begin", "consumer_group": uuid::Uuid::new_v4()});
        let delivery = receiver.webhook(json!({"format": format, "batch_limit": batch_limit}));
        let body = subscription(&["orders"]).with(members).with(delivery);
        let created = node.post("/subscriptions").json(&body).await.json();
        let push = receiver.until(1).await.remove(0);
        let body: Value = serde_json::from_slice(&push.body).unwrap();
        assert!(
            body.pointer(pointer) == Some(&expected),
            "{format} {batch_limit}"
        );
        assert_eq!(push.header("content-length"), push.body.len().to_string());

        let secret = created["secret"]
            .as_str()
            .unwrap()
            .trim_start_matches("whsec_");
        let key = hmac::Key::new(hmac::HMAC_SHA256, &BASE64_STANDARD.decode(secret).unwrap());
        let head = format!(
            "{}.{}.",
            push.header("webhook-id"),
            push.header("webhook-timestamp")
        );
        let signature = hmac::sign(&key, &[head.as_bytes(), &push.body].concat());
        let signature = format!("v1,{}", BASE64_STANDARD.encode(signature));
        assert_eq!(push.header("webhook-signature"), signature);
    }
}

async fn queues_webhooks_and_listings_do_not_hold_long_json_forms(backend: Backend) {
    const JSON_BYTES: usize = 58 * 400_000;
    let mut node = backend.start(&[ALLOW_LOOPBACK]).await;
    with_flags(&node, 1, 400_000).await;
    let before_mib = peak_mib(&mut node);

    let jobs = node.subscribe_with(&["orders"], queue(json!({}))).await;
    let request = json!({"wait_seconds": 50});
    let reply = jobs.post("/receive").json(&request).await;
    assert!(reply.expect(200).body.len() > JSON_BYTES);
    let start = String::from_utf8_lossy(&reply.body[..100]);
    let lease = json!({"receipt": start.split('"').nth(5).unwrap()});
    assert_eq!(
        jobs.ack(&[lease], json!({"action": "reject"})).await,
        json!(["done"])
    );
    assert!(jobs.get("/dead-letters").await.expect(200).body.len() > JSON_BYTES);

    let receiver = Receiver::accepting().await;
    let patient = receiver.webhook(json!({"timeout_seconds": 60}));
    node.subscribe_with(&["orders"], patient).await;
    assert!(receiver.until(1).await[0].body.len() > JSON_BYTES);

    let grown_mib = peak_mib(&mut node) - before_mib;
    assert!(grown_mib < 32, "the node grew by {grown_mib} MiB");
}

async fn a_full_window_reads_little_ahead(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let large = |n| json!({"n": n, "text": "x".repeat(900_000)});
    orders.publish((0..30).map(large)).await;
    let jobs = node.subscribe_with(&["orders"], queue(json!({}))).await;
    // By then 16 MiB are open, and the rest has had time to be read.
    jobs.receive_exactly(18).await;
    let metrics = node
        .get("/metrics")
        .header("accept", "text/plain; version=0.0.4")
        .await;
    let held = str::from_utf8(&metrics.expect(200).body).unwrap().lines();
    let held = held.filter_map(|line| line.strip_prefix("rioni_stream_memory_bytes "));
    let held: f64 = held.collect::<String>().parse().unwrap();
    assert!(held < 4e6, "{held} bytes wait for room");
}

async fn listings_of_large_letters_are_streamed(backend: Backend) {
    const LETTERS: usize = 16;
    let mut node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let jobs = node.subscribe_with(&["orders"], queue(json!({}))).await;
    for n in 0..LETTERS {
        orders
            .publish([json!({"n": n, "text": "x".repeat(900_000)})])
            .await;
        reject(&jobs, 1).await;
    }
    let before_mib = peak_mib(&mut node);

    let listings = join_all((0..8).map(|_| jobs.get("/dead-letters").into_future())).await;
    let letters = listings[0].ok()["items"].take();
    let numbers = leased_numbers(letters.as_array().unwrap());
    assert_eq!(numbers, Vec::from_iter(0..LETTERS as i64));
    assert!(listings.iter().all(|reply| reply.body == listings[0].body));

    // Together the replies take 110 MiB.
    let grown_mib = peak_mib(&mut node) - before_mib;
    assert!(grown_mib < 64, "the node grew by {grown_mib} MiB");
}
