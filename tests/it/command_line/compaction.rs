//! The partition strategy that a compacted type gets when the user names none.

use super::*;

on_both_backends!(a_compaction_key_stays_in_one_partition);

async fn a_compaction_key_stays_in_one_partition(backend: Backend) {
    let node = backend.start(&[]).await;
    let (_file, path) = file(
        compacted("filed")
            .with(json!({"partition_count": 4}))
            .to_string(),
    );
    let from_file = format!("create -f {path}");
    for words in [
        "create flagged --category business --partitions 4 --cleanup-policy compact",
        "create changes --category data --partitions 4 --cleanup-policy compact_and_delete",
        &from_file,
        &from_file.replace("create", "update"),
        "create later --category business --partitions 4",
        "update later --cleanup-policy compact_and_delete",
    ] {
        let ended = run(&node, &format!("event-type {words}")).await;
        ended.ok();
        for warning in ["spreads the events", "not declared"] {
            assert!(!ended.stderr.contains(warning), "{words}: {ended:?}");
        }
    }
    for name in ["flagged", "changes", "filed", "later"] {
        let members = match name {
            "changes" => json!({"data_op": "U", "data_type": name, "data": {}}),
            _ => json!({}),
        };
        let event = || json!({"metadata": keyed("a", 0)["metadata"]});
        let event_type = node.event_type(name);
        event_type
            .publish((0..20).map(|_| event().with(members.clone())))
            .await;
        let deleted = event_type
            .post("/deleted-events")
            .json(&json!([tombstone("a")]));
        deleted.await.expect(200);
        let ends = column(
            &event_type.get("/partitions").await.ok(),
            "newest_available_offset",
        );
        let ends = ends.as_array().unwrap();
        let has_all = |end: &Value| end.as_str().unwrap().ends_with("-000000000000000020");
        assert!(
            ends.len() == 4 && ends.iter().any(has_all),
            "{name}: {ends:?}"
        );
    }
}

#[tokio::test]
async fn a_strategy_that_the_user_names_is_kept() {
    let node = Backend::Embedded.start(&[]).await;
    let create =
        "event-type create --json --category business --partitions 4 --cleanup-policy compact";
    for (words, strategy, fields) in [
        ("a --partition-strategy random", "random", json!([])),
        ("b --partition-key sku", "hash", json!(["sku"])),
    ] {
        let created = run(&node, &format!("{create} {words}")).await.json();
        assert_eq!(created["partition_strategy"], strategy);
        assert_eq!(created["partition_key_fields"], fields);
        assert_ne!(created["partition_hash"], "murmur2");
    }
    let updated = run(&node, "event-type update a --owner depot --json").await;
    assert_eq!(updated.json()["partition_strategy"], "random");
}
