//! What an accepted event is stored as: its value, key and partition.

use std::collections::BTreeSet;

use rioni_model::partitioning::murmur2_partition;

use super::*;

#[track_caller]
fn placed(target: &Target, body: &str) -> (u32, Option<String>) {
    let record = target.publish(body).unwrap().records.remove(0);
    (record.partition, text(&record.key).map(str::to_owned))
}

fn hashed(fields: &[&str], mut settings: Value) -> Target {
    settings["partition_strategy"] = json!("hash");
    settings["partition_key_fields"] = json!(fields);
    settings["partition_count"] = json!(12);
    Target::new(settings)
}

#[test]
fn an_undefined_event_loses_only_its_white_space() {
    let sent = r#"{ "z" : [ 1.50, -0, 1E+2, 18446744073709551615, -9223372036854775808 ],
        "metadata" : { }, "\u0061" : " \/ \" \\" }"#;
    let kept = r#"{"z":[1.50,-0,1E+2,18446744073709551615,-9223372036854775808],"metadata":{},"\u0061":" \/ \" \\"}"#;
    assert_eq!(Target::plain().stored(sent), [kept]);
}

#[test]
fn metadata_is_enriched_in_place() {
    let target = Target::new(json!({"category": "business"}));
    let rest =
        format!(r#""published_by":"till-4","received_at":"{RECEIVED_AT}","version":"1.2.0""#);
    for (sent, stored) in [
        (
            "",
            r#","event_type":"shop.order","flow_id":"flow \"7\"","partition":"0""#,
        ),
        (
            r#","partition" : "9", "flow_id":"""#,
            r#","partition":"0","flow_id":"flow \"7\"","event_type":"shop.order""#,
        ),
        (
            r#","flow_id":"\u006dine","p\u0061rtition":"","event_type":"shop.order""#,
            r#","flow_id":"\u006dine","p\u0061rtition":"0","event_type":"shop.order""#,
        ),
    ] {
        let expected = business(&format!("{stored},{rest}"), r#","n":1"#);
        assert_eq!(target.stored(&business(sent, r#","n":1"#)), [expected]);
    }
}

#[test]
fn only_the_real_metadata_is_enriched() {
    let before = r#"{"x":{"metadata":{}},"meta\u0064ata":{"#;
    let after = r#"},"y":["x","metadata"],"z":1}"#;
    let target = Target::new(json!({"category": "business"}));
    let stored = target
        .stored(&format!("{before}{}{after}", required()))
        .remove(0);
    assert!(stored.starts_with(before), "{stored}");
    assert!(
        stored.ends_with(&format!(r#""version":"1.2.0"{after}"#)),
        "{stored}"
    );
}

#[test]
fn hash_sums_the_fields_and_joins_them_as_the_key() {
    // "d" and "7" hash to 100 and 55, 155 mod 12 is 11, and the last of twelve names is "9".
    let target = hashed(&["a.b", "n"], json!({}));
    assert_eq!(
        placed(&target, r#"{"n":7,"a":{"b":"\u0064"}}"#),
        (9, Some("d,7".into()))
    );

    let target = hashed(&["n"], json!({"category": "data"}));
    let event = business("", r#","data_op":"C","data_type":"t","data":{"n":2}"#);
    assert_eq!(placed(&target, &event), (10, Some("2".into())));
    assert!(target.stored(&event)[0].contains(r#""partition":"10""#));
}

#[test]
fn murmur2_hashes_the_record_key() {
    let target = hashed(&["s", "n"], json!({"partition_hash": "murmur2"}));
    let expected = (murmur2_partition(b"de,7", 12), Some("de,7".into()));
    assert_eq!(placed(&target, r#"{"n":7,"s":"de"}"#), expected);
}

#[test]
fn the_compaction_key_is_the_record_key() {
    let event = business(r#","partition_compaction_key":"shop""#, r#","n":2"#);
    for (hash, partition) in [("nakadi", 10), ("murmur2", murmur2_partition(b"shop", 12))] {
        let settings =
            json!({"category": "business", "cleanup_policy": "compact", "partition_hash": hash});
        let target = hashed(&["n"], settings);
        assert_eq!(placed(&target, &event), (partition, Some("shop".into())));

        let body = r#"{"metadata":{"partition_compaction_key":"shop"},"n":2,"s":"too long"}"#;
        let tombstone = target
            .send(BatchKind::Tombstones, body)
            .unwrap()
            .records
            .remove(0);
        assert_eq!(
            (tombstone.partition, text(&tombstone.key)),
            (partition, Some("shop"))
        );
        assert_eq!(tombstone.value, None);
    }
}

#[test]
fn user_defined_takes_the_named_partition() {
    let target = Target::new(
        json!({"category": "business", "partition_strategy": "user_defined", "partition_count": 12}),
    );
    assert_eq!(
        placed(&target, &business(r#","partition":"11""#, "")),
        (11, None)
    );
}

#[test]
fn random_spreads_one_batch_over_all_partitions() {
    fastrand::seed(1);
    let target = Target::new(json!({"partition_count": 3}));
    let records = target.publish("{}".repeat(100)).unwrap().records;
    let used: BTreeSet<u32> = records.iter().map(|record| record.partition).collect();
    assert_eq!(used, BTreeSet::from([0, 1, 2]));
    assert!(records.iter().all(|record| record.key.is_none()));
}
