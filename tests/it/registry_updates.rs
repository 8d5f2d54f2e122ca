//! What a PUT may change in an event type.

use crate::support::*;

on_both_backends!(
    refuses_forbidden_changes,
    applies_allowed_changes,
    keeps_what_is_omitted,
    dry_run_changes_nothing,
    warns_of_what_a_change_means_for_stored_events,
);

async fn refuses_forbidden_changes(backend: Backend) {
    let node = backend.start(&[]).await;
    let base = compacted("orders").with(json!({
        "default_statistic": statistic(2, 2),
        "audience": "external-public",
        "authorization": authorization("till"),
    }));
    let orders = node.create(base.clone()).await;
    let before = orders.definition().await;

    for (field, value) in [
        ("name", json!("other")),
        ("category", json!("data")),
        ("cleanup_policy", json!("delete")),
        ("cleanup_policy", json!("compact_and_delete")),
        ("default_statistic", statistic(3, 2)),
        ("default_statistic", statistic(2, 1)),
        ("partition_count", json!(3)),
        ("ordering_key_fields", json!(["undeclared"])),
    ] {
        orders
            .put(&base.with(json!({field: value})))
            .await
            .refused(422, field);
    }
    for field in [
        "cleanup_policy",
        "audience",
        "authorization",
        "enrichment_strategies",
    ] {
        orders.put(&base.without(field)).await.refused(422, field);
    }
    assert_eq!(orders.definition().await, before);

    let plain = node.create(undefined("plain")).await;
    for definition in [
        undefined("plain").with(json!({"default_statistic": statistic(1, 1)})),
        data("plain"),
        business("plain").with(json!({"compatibility_mode": "compatible"})),
    ] {
        plain.put(&definition).await.problem(422);
    }

    let own = node.event_type("nakadi.dead.letter.queue");
    let compacting = json!({"cleanup_policy": "compact_and_delete"});
    own.put(&own.definition().await.with(compacting))
        .await
        .refused(422, "the bus's own events");

    let missing = node.event_type("missing");
    missing
        .put(&undefined("missing"))
        .await
        .refused(404, "missing");
    missing
        .put(&undefined("missing").without("category"))
        .await
        .refused(422, "category");
    missing.get("").await.problem(404);
}

async fn applies_allowed_changes(backend: Backend) {
    let node = backend.start(&[]).await;
    let mut definition = undefined("orders").with(json!({"default_statistic": statistic(2, 2)}));
    let orders = node.create(definition.clone()).await;
    let mut before = orders.definition().await;

    for changes in [
        json!({"owning_application": "depot"}),
        json!({"category": "business", "enrichment_strategies": ["metadata_enrichment"]}),
        json!({"partition_strategy": "hash", "partition_key_fields": ["id"]}),
        json!({"compatibility_mode": "none"}),
        json!({"default_statistic": statistic(2, 2).with(json!({"message_size": 5}))}),
        // Without authentication every caller is an operator, whom the bounds do not hold.
        json!({"options": {"retention_time": 400_000_000}}),
        json!({"audience": "external-partner", "authorization": authorization("till")}),
        json!({"event_owner_selector": {"type": "static", "name": "team", "value": "a"}}),
        json!({"ordering_key_fields": ["metadata.eid"], "labels": {"a": "b"}}),
        json!({"labels": {}}),
        json!({"cleanup_policy": "compact_and_delete"}),
    ] {
        definition = definition.with(changes.clone());
        orders.put(&definition).await.expect_empty(200);
        let after = orders.definition().await;
        assert!(
            after["updated_at"].as_str() > before["updated_at"].as_str(),
            "{changes}"
        );
        assert_eq!(
            after.without("updated_at"),
            before.with(changes).without("updated_at")
        );
        before = after;
    }

    // The changes reach publishing at once.
    orders.try_publish([event(json!({"id": 1}))]).await.items();
    orders.publish([keyed("a", 0).with(json!({"id": 1}))]).await;

    let rekeyed = orders
        .put(&definition.with(json!({"partition_key_fields": ["n"]})))
        .await;
    assert!(
        rekeyed.expect(200).warnings().contains("keys will move"),
        "{rekeyed}"
    );
}

async fn warns_of_what_a_change_means_for_stored_events(backend: Backend) {
    let node = backend.start(&[]).await;
    let mut definition = undefined("orders");
    let orders = node.create(definition.clone()).await;
    orders.publish(numbered(0..3)).await;
    let owner =
        |value| json!({"event_owner_selector": {"type": "static", "name": "team", "value": value}});
    for (changes, expected) in [
        (json!({"options": {"retention_time": 300_000_000}}), ""),
        (
            json!({"options": {"retention_time": 20_000_000}}),
            "older than 20000000 ms are removed",
        ),
        (
            json!({"owning_application": "depot", "labels": {"a": "b"}}),
            "",
        ),
        (business("orders"), "are not given metadata"),
        (
            json!({"compatibility_mode": "compatible"}),
            "may have undeclared properties",
        ),
        (owner("a"), "every reader of the event type still gets them"),
        (owner("b"), "keep the owners"),
        (
            json!({"cleanup_policy": "compact_and_delete"}),
            "stay until their retention ends",
        ),
        (json!({}), ""),
    ] {
        definition = definition.with(changes);
        let foretold = orders.put(&definition).query("dry_run", "true").await;
        for reply in [foretold, orders.put(&definition).await] {
            let warnings = reply.expect(200).warnings();
            assert!(
                warnings.contains(expected) && warnings.is_empty() == expected.is_empty(),
                "{definition}: {warnings}"
            );
        }
    }
    let mut stream = orders.stream_after("BEGIN", "batch_limit=3").await;
    assert_eq!(stream.next_with_events().await.numbers(), [0, 1, 2]);
}

async fn keeps_what_is_omitted(backend: Backend) {
    let node = backend.start(&[]).await;
    let kept = json!({
        "compatibility_mode": "none",
        "partition_strategy": "hash",
        "partition_hash": "murmur2",
        "partition_count": 3,
        "default_statistic": statistic(3, 3),
        "options": {"retention_time": 11_000_000},
        "annotations": {"a": "b"},
        "labels": {"c": "d"},
    });
    let bare = business("orders").with(json!({"partition_key_fields": ["id"]}));
    let ordered = json!({"ordering_key_fields": ["metadata.eid"]});
    let orders = node.create(bare.with(kept.clone()).with(ordered)).await;

    orders
        .put(&bare.with(json!({"labels": null})))
        .await
        .expect(200);

    let stored = orders.definition().await;
    assert_eq!(stored.with(kept), stored);
    assert_eq!(stored["ordering_key_fields"], json!([]));
}

async fn dry_run_changes_nothing(backend: Backend) {
    let node = backend.start(&[]).await;
    let with_properties =
        |properties| undefined("orders").with_schema(json!({"properties": properties}));
    let orders = node
        .create(with_properties(json!({"a": {"type": "number"}})))
        .await;
    let before = orders.definition().await;
    let dry_run = |properties| {
        orders
            .put(&with_properties(properties))
            .query("dry_run", "true")
    };

    let verdict = dry_run(json!({"a": {"type": "number"}, "b": {}}))
        .await
        .ok();
    assert_eq!(verdict["event_type"]["schema"]["version"], "1.1.0");
    assert_eq!(verdict["warnings"], json!([]));

    let verdict = dry_run(json!({"a": {"type": "integer"}})).await.ok();
    assert_eq!(verdict["event_type"]["schema"]["version"], "1.0.1");
    assert_eq!(
        verdict["warnings"].as_array().unwrap().len(),
        1,
        "{verdict}"
    );

    dry_run(json!({"a": {"type": "string"}})).await.problem(422);
    orders
        .put(&before)
        .query("dry_run", "perhaps")
        .await
        .refused(400, "dry_run");

    assert_eq!(orders.definition().await, before);
    assert_eq!(
        column(&orders.get("/schemas").await.ok()["items"], "version"),
        json!(["1.0.0"])
    );
}
