//! Rows that are set aside, and event types that are held up.

use super::*;

on_both_backends!(refused_rows_are_set_aside_and_one_statement_sends_them_again);

async fn refused_rows_are_set_aside_and_one_statement_sends_them_again(backend: Backend) {
    let (mut shop, node) = tokio::join!(Shop::open(), backend.start(&[]));
    let lax = user_partitioned("orders", PARTITIONS).with(json!({"compatibility_mode": "none"}));
    let strict = lax.with_schema(json!({"properties": {"n": {"not": {"multipleOf": 10}}}}));
    let orders = node.create(strict).await;
    shop.insert(0..200).await;
    let outbox = shop.outbox(&node, &[]);
    assert_causes(&shop.causes().await, 20, "#/n");
    assert_stored(&orders, (0..200).filter(|n| n % 10 != 0)).await;
    until_metric(&outbox, "rows_total{outcome=\"refused\"}", 20).await;
    until_metric(&outbox, "set_aside_rows", 20).await;

    orders.put(&lax).await.expect(200);
    shop.run(RESEND).await;
    shop.until_empty().await;
    let mut all = Vec::from_iter(stored(&orders).await.into_values().flatten());
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter(0..200));
    until_metric(&outbox, "set_aside_rows", 0).await;
}

#[tokio::test]
async fn each_kind_of_bad_row_gets_its_own_cause() {
    let (mut shop, node, orders) = start(Backend::Embedded).await;
    let large = |bytes| format!("json_build_object('a', repeat('x', {bytes})), 'k', false");
    let bad = [
        (
            r#"'[{"n": 50}, {"n": 51}]', 'k', false"#,
            "not a JSON object",
        ),
        (r#"'{"twice": 1, "twice": 2}', 'k', false"#, "twice"),
        (
            r#"'{"n": 123456789012345678901234567890}', 'k', false"#,
            "integer",
        ),
        (
            r#"'{"metadata": {"eid": "''\u0000é"}}', 'k', false"#,
            "#/metadata/eid",
        ),
        ("'{}', NULL, false", "no partition is named"),
        ("'{}', 'k', true", "only from a compacted event type"),
        (&large(1_100_000), "too large"),
        (&large(9_000_000), "the row has more than"),
    ];
    for (n, (values, _)) in (0..).zip(bad) {
        shop.insert(n..n + 1).await;
        shop.run(&format!("INSERT INTO rioni_outbox (event_type, event, key, tombstone) VALUES ('orders', {values})")).await;
    }
    let _outbox = shop.outbox(&node, &[]);
    let causes = shop.causes().await;
    assert_eq!(causes.len(), bad.len(), "{causes:?}");
    for (cause, (_, expected)) in causes.iter().zip(bad) {
        assert!(cause.contains(expected), "{cause} lacks {expected}");
    }
    assert_stored(&orders, 0..bad.len() as i64).await;
}

#[tokio::test]
async fn a_row_whose_time_cannot_be_written_holds_up_no_other() {
    let (mut shop, node, orders) = start(Backend::Embedded).await;
    for time in ["infinity", "-infinity", "20000-01-01"] {
        shop.run(&format!("INSERT INTO rioni_outbox (event_type, event, key, created_at) VALUES ('orders', '{{}}', 'k', '{time}')")).await;
    }
    shop.insert(0..3).await;
    let _outbox = shop.outbox(&node, &[]);
    assert_causes(&shop.causes().await, 3, "created_at");
    assert_stored(&orders, 0..3).await;
}

#[tokio::test]
async fn batches_shrink_to_what_a_proxy_takes() {
    let (mut shop, node, orders) = start(Backend::Embedded).await;
    let gate = Gate::before(&node, &[]).await;
    gate.plan().max_body_bytes = Some(10_000);
    shop.insert(0..500).await;
    let _outbox = shop.outbox(&gate.api, &[]);
    shop.until_empty().await;
    assert_stored(&orders, 0..500).await;
}

#[tokio::test]
async fn a_missing_type_or_right_holds_up_only_that_type_and_sets_nothing_aside() {
    let provider = Provider::start().await;
    let mut flags = provider.flags();
    flags.push("--admin=user:root".to_owned());
    let flags = Vec::from_iter(flags.iter().map(String::as_str));
    let (mut shop, node) = tokio::join!(Shop::open(), Backend::Embedded.start(&flags));
    let root = node.with_token(&provider.token(json!({"sub": "root"})));
    let guarded_by =
        |writer| undefined("guarded").with(json!({"authorization": authorization(writer)}));
    let guarded = root.create(guarded_by("another")).await;
    let open = root.create(undefined("open")).await;
    for name in ["guarded", "later", "..", "it''s \\", "open"] {
        shop.run(&insertion(name, 0..3)).await;
    }
    let sign = provider.signer();
    let endpoint =
        TokenEndpoint::start(move |exp| sign(json!({"client_id": "shop", "exp": exp}))).await;
    let credentials = [
        ["--token-url", &endpoint.url],
        ["--client-id", "shop"],
        ["--client-secret", TokenEndpoint::SECRET],
        ["--token-scope", "events"],
    ];
    let outbox = shop.outbox(&node, credentials.as_flattened());
    until_metric(&outbox, "held_event_types", 4).await;
    until_metric(&outbox, "waiting_rows", 12).await;
    assert_eq!(open.read_numbers().await, [0, 1, 2]);
    until_logged(&outbox, "is not a valid name").await;

    let later = root.create(undefined("later")).await;
    guarded.put(&guarded_by("shop")).await.expect(200);
    shop.until_waiting(6).await;
    shop.run("DELETE FROM rioni_outbox WHERE NOT set_aside")
        .await;
    shop.until_empty().await;
    assert_eq!(later.read_numbers().await, [0, 1, 2]);
    let reader = node.with_token(&provider.token(json!({"client_id": "reader"})));
    assert_eq!(reader.event_type("guarded").read_numbers().await, [0, 1, 2]);
    until_metric(&outbox, "held_event_types", 0).await;
}
