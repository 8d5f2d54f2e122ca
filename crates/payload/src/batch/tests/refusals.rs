//! The items that answer a batch which did not wholly succeed.

use rioni_api::PublishItem;
use rioni_model::record::WriteFailure;

use super::*;

#[track_caller]
fn rejected(outcome: Result<Prepared, BatchError>) -> Vec<PublishItem> {
    match outcome {
        Err(BatchError::Rejected(items)) => items,
        other => panic!("not rejected: {other:?}"),
    }
}

/// Each item as `status step partition`.
fn outline(items: &[PublishItem]) -> Vec<String> {
    let line = |item: &PublishItem| {
        let partition = item.partition.as_deref().unwrap_or("-");
        format!("{} {} {partition}", item.publishing_status, item.step)
    };
    items.iter().map(line).collect()
}

fn hashed_by_n() -> Target {
    Target::new(
        json!({"partition_strategy": "hash", "partition_key_fields": ["n"], "partition_count": 8}),
    )
}

#[test]
fn the_first_invalid_event_fails_with_every_violation() {
    let items = rejected(Target::plain().publish(r#"{} {"n":"x","s":"long"} {"n":"y"}"#));
    assert_eq!(
        outline(&items),
        [
            "aborted validating -",
            "failed validating -",
            "aborted none -"
        ]
    );
    let pointers = items[1]
        .detail
        .lines()
        .map(|line| line.split(": ").next().unwrap());
    assert_eq!(pointers.collect::<Vec<_>>(), ["#/n", "#/s"]);
    assert_eq!(
        json!(items[2]),
        json!({"eid": "", "publishing_status": "aborted", "step": "none", "detail": "", "partition": null})
    );
}

#[test]
fn every_item_echoes_its_eid() {
    let body = r#"{"n":"x","metadata":{"eid":"\u0061b"}} {"meta\u0064ata":{"eid":12}}
        {"eid":"x","a":{"metadata":{"eid":"x"}},"metadata":[{"eid":"x"}]} {"metadata":{"eid":null}}
        {"metadata" : {"a":{"eid":"x"}, "eid" : "last"}}"#;
    let items = rejected(Target::plain().publish(body));
    let eids: Vec<&str> = items.iter().map(|item| item.eid.as_str()).collect();
    assert_eq!(eids, ["ab", "12", "", "", "last"]);
}

#[test]
fn a_business_event_needs_metadata_and_may_not_forge_it() {
    let target = Target::new(json!({"category": "business"}));
    for event in ["{}".to_owned(), business(r#","published_by":"root""#, "")] {
        assert_eq!(
            outline(&rejected(target.publish(event))),
            ["failed validating -"]
        );
    }
}

#[test]
fn size_counts_the_event_as_sent() {
    let mut target = Target::new(json!({"category": "business"}));
    let event = business("", "");
    target.limits.event_bytes = event.len();
    assert_eq!(target.stored(&format!("[ {event} ]")).len(), 1);

    let items = rejected(target.publish(business("", " ")));
    assert_eq!(outline(&items), ["failed validating -"]);
    assert_eq!(items[0].eid, EID);
    assert!(
        items[0]
            .detail
            .contains(&format!("the limit is {}", event.len()))
    );
}

#[test]
fn a_missing_key_fails_partitioning_unless_any_event_is_invalid() {
    let items = rejected(hashed_by_n().publish(r#"{"n":3} {} {} {"n":4}"#));
    let later = "aborted validating -";
    assert_eq!(
        outline(&items),
        [
            "aborted partitioning 3",
            "failed partitioning -",
            later,
            later
        ]
    );
    assert!(items[1].detail.starts_with("#/n: "), "{items:?}");

    let items = rejected(hashed_by_n().publish(r#"{} {"n":"x"}"#));
    assert_eq!(
        outline(&items),
        ["aborted validating -", "failed validating -"]
    );
}

#[test]
fn user_defined_needs_an_existing_partition() {
    let target = Target::new(json!({"category": "business", "partition_strategy": "user_defined"}));
    for (metadata, cause) in [
        ("", "no partition is named"),
        (r#","partition":"1""#, r#"no partition "1""#),
    ] {
        let items = rejected(target.publish(business(metadata, "")));
        assert_eq!(outline(&items), ["failed partitioning -"]);
        assert!(items[0].detail.contains(cause), "{items:?}");
    }
}

#[test]
fn tombstones_need_a_compacted_type_and_a_key() {
    let body = r#"{"metadata":{"partition_compaction_key":""}} {"metadata":{"partition_compaction_key":1}}"#;
    let items = rejected(Target::plain().send(BatchKind::Tombstones, body));
    assert_eq!(outline(&items), ["aborted none -", "aborted none -"]);
    assert!(items[0].detail.contains("cleanup_policy is delete"));

    let compacted = Target::new(json!({"category": "business", "cleanup_policy": "compact"}));
    let items = rejected(compacted.send(BatchKind::Tombstones, body));
    assert_eq!(
        outline(&items),
        ["aborted validating -", "failed validating -"]
    );
    assert!(
        items[1]
            .detail
            .starts_with("#/metadata/partition_compaction_key: ")
    );
}

#[test]
fn a_failed_write_says_whether_the_event_may_be_stored() {
    let report = hashed_by_n()
        .publish(r#"{"n":1} {"n":2} {"n":2}"#)
        .unwrap()
        .report;
    let failure = |index, may_be_stored| WriteFailure {
        index,
        cause: "timed out".into(),
        may_be_stored,
    };
    let items = report.items(&[failure(1, true), failure(2, false)]);
    assert_eq!(
        outline(&items),
        [
            "submitted publishing 1",
            "failed publishing 2",
            "failed publishing 2"
        ]
    );
    assert_eq!(items[0].detail, "");
    assert!(
        items[1]
            .detail
            .starts_with("timed out; the event may have been stored")
    );
    assert_eq!(items[2].detail, "timed out; the event was not stored");
}
