//! Compaction works within a partition, so a key has to stay in one.

use super::assert_warns;
use crate::support::*;

on_both_backends!(
    a_strategy_that_spreads_a_compaction_key_is_warned_of,
    changes_that_spread_or_move_compaction_keys_are_warned_of,
);

const SPREADS: &str = "spreads the events of one compaction key over 4 partitions";
const OUTLIVE: &str = "the events stored so far will outlive";
const MOVE: &str = "keys will move";

fn hash_of(field: &str) -> Value {
    json!({"partition_strategy": "hash", "partition_key_fields": [field]})
}

fn murmur2() -> Value {
    hash_of("metadata.eid").with(json!({"partition_hash": "murmur2"}))
}

async fn a_strategy_that_spreads_a_compaction_key_is_warned_of(backend: Backend) {
    let node = backend.start(&[]).await;
    let stock = compacted("stock")
        .with(json!({"partition_count": 4}))
        .with_schema(json!({"properties": {"sku": {"type": "string"}}}));
    let cases: [(Value, &[&str]); 9] = [
        (json!({}), &[SPREADS]),
        (json!({"cleanup_policy": "compact_and_delete"}), &[SPREADS]),
        (hash_of("metadata.eid"), &["hashing metadata.eid spreads"]),
        (json!({"partition_count": 1}), &[]),
        (json!({"cleanup_policy": "delete"}), &[]),
        (json!({"partition_strategy": "user_defined"}), &[]),
        (hash_of("sku"), &[]),
        (hash_of("metadata.partition_compaction_key"), &[]),
        (murmur2(), &[]),
    ];
    for (changes, expected) in cases {
        let call = node.post("/event-types?dry_run=true");
        let reply = call.json(&stock.with(changes)).await;
        assert_warns(&reply, 200, expected);
        let listed = reply.json()["warnings"].as_array().unwrap().len();
        assert_eq!(listed, expected.len(), "{reply}");
    }
    let created = node.post("/event-types").json(&stock).await;
    assert_warns(&created, 201, &[SPREADS]);

    // The warning's advice holds.
    let advised = stock.with(murmur2()).with(json!({"name": "advised"}));
    let advised = node.create(advised).await;
    advised.publish((0..20).map(|n| keyed("a", n))).await;
    let bounds = advised.bounds().await;
    assert!(bounds.contains(&(0, 19)), "{bounds:?}");
}

async fn changes_that_spread_or_move_compaction_keys_are_warned_of(backend: Backend) {
    let node = backend.start(&[]).await;
    let grow = |name: &str, count: u32| {
        node.put(&format!("/event-types/{name}/partition-count"))
            .json(&json!({"partition_count": count}))
    };

    let plain = business("plain").with(json!({"partition_count": 4}));
    let compacting = plain.with(json!({"cleanup_policy": "compact_and_delete"}));
    let plain = node.create(plain).await;
    let verdict = plain.put(&compacting).query("dry_run", "true").await;
    for reply in [verdict, plain.put(&compacting).await] {
        assert!(reply.expect(200).warnings().contains(SPREADS), "{reply}");
    }

    let stock = node.create(compacted("stock")).await;
    assert_warns(&grow("stock", 4).await, 204, &[SPREADS, OUTLIVE]);
    let mended = compacted("stock").with(murmur2());
    assert_warns(&stock.put(&mended).await, 200, &[OUTLIVE]);
    assert_warns(&stock.put(&mended).await, 200, &[]);
    assert_warns(&grow("stock", 4).await, 204, &[]);
    assert_warns(&grow("stock", 5).await, 204, &[MOVE, OUTLIVE]);
}
