//! Which partition an event lands in.

use std::collections::BTreeSet;

use crate::support::*;

on_both_backends!(
    random_spreads_one_batch_and_keeps_its_order,
    user_defined_takes_exact_names,
    hash_agrees_with_nakadi,
    hash_reads_nested_fields_of_data_events,
);

async fn random_spreads_one_batch_and_keeps_its_order(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node
        .create(undefined("orders").with(json!({"partition_count": 4})))
        .await;

    orders.publish(numbered(0..400)).await;

    let stored = orders.read_all().await;
    assert!(stored.is_sorted_by_key(|event| (event.partition, event.number())));
    assert_eq!(
        BTreeSet::from_iter(stored.iter().map(Delivered::number)).len(),
        400
    );
    // Each expects 100 events; 40 is seven standard deviations below that.
    let bounds = orders.bounds().await;
    assert!(bounds.iter().all(|&(_, newest)| newest >= 40), "{bounds:?}");
}

async fn user_defined_takes_exact_names(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(user_partitioned("orders", 3)).await;
    let unplaced = event(json!({}));
    let misplaced =
        ["3", "01", "+1", "-1", ""].map(|name| unplaced.with_metadata(json!({"partition": name})));
    for event in misplaced.into_iter().chain([unplaced]) {
        let reply = orders.try_publish([event]).await;
        assert_eq!(reply.items()[0]["step"], "partitioning", "{reply}");
    }

    orders
        .publish([event_in(2, 0), event_in(0, 1), event_in(2, 2)])
        .await;

    let stored = orders.read_all().await;
    let places = stored
        .iter()
        .map(|event| (event.partition, event.offset, event.number()));
    assert_eq!(Vec::from_iter(places), [(0, 0, 1), (2, 0, 0), (2, 1, 2)]);
}

/// Java's string hash, summed over the key's texts, picks from the names sorted as text.
fn nakadi_partition(texts: &[&str], partitions: u32) -> u32 {
    let hash = |text: &&str| {
        text.encode_utf16().fold(0i32, |hash, unit| {
            hash.wrapping_mul(31).wrapping_add(unit.into())
        })
    };
    let sum = texts.iter().map(hash).fold(0, i32::wrapping_add);
    let mut names = Vec::from_iter(0..partitions);
    names.sort_by_key(u32::to_string);
    names[(sum.unsigned_abs() % partitions) as usize]
}

async fn hash_agrees_with_nakadi(backend: Backend) {
    // Known results of Nakadi's own code, which vouch for the formula above.
    assert_eq!(nakadi_partition(&["b"], 12), 10);
    assert_eq!(nakadi_partition(&["customer/42"], 5), 3);
    assert_eq!(nakadi_partition(&["😀"], 8), 3);

    let node = backend.start(&[]).await;
    let orders = node.create(hashed("orders", 12)).await;
    let keys = [
        (r#""b""#, "b"),
        (r#""""#, ""),
        (r#""customer\/42""#, "customer/42"),
        (r#""\ud83d\ude00 ü""#, "😀 ü"),
        // Its hash is the smallest 32-bit integer, which has no positive counterpart.
        (r#""polygenelubricants""#, "polygenelubricants"),
        ("-17", "-17"),
        ("1.50", "1.5"),
        ("1e2", "100.0"),
        ("1e7", "1.0E7"),
        ("true", "true"),
        ("null", "null"),
    ];
    let lines = keys
        .iter()
        .enumerate()
        .map(|(n, (json, _))| format!("{{\"n\":{n},\"key\":{json}}}\n"));
    orders
        .post("/events")
        .body(String::from_iter(lines))
        .await
        .expect(200);

    let stored = orders.read_all().await;
    assert_eq!(stored.len(), keys.len());
    for event in stored {
        let (_, text) = keys[event.number() as usize];
        assert_eq!(event.partition, nakadi_partition(&[text], 12), "{text}");
    }

    let item = &orders.try_publish([json!({"n": 0})]).await.items()[0];
    assert_eq!(item["step"], "partitioning");
    assert!(item["detail"].as_str().unwrap().contains("key"), "{item}");
}

async fn hash_reads_nested_fields_of_data_events(backend: Backend) {
    let node = backend.start(&[]).await;
    let definition = data("orders").with(json!({
        "partition_strategy": "hash",
        "partition_key_fields": ["customer.id", "shop"],
        "partition_count": 5,
    }));
    let orders = node.create(definition).await;
    let change = |n: i64| {
        let data = json!({"customer": {"id": n}, "shop": "north"});
        event(json!({"data_type": "order", "data_op": "C", "data": data}))
    };

    orders.publish((0..20).map(change)).await;

    let stored = orders.read_all().await;
    assert_eq!(stored.len(), 20);
    for Delivered {
        partition, event, ..
    } in stored
    {
        let id = event["data"]["customer"]["id"].to_string();
        assert_eq!(partition, nakadi_partition(&[&id, "north"], 5));
        assert_eq!(event["metadata"]["partition"], partition.to_string());
    }
}
