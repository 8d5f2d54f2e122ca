//! The compatibility modes that Nakadi does not have, counterexamples, and unlimited retention.

use crate::support::*;

on_both_backends!(
    backward_survives_a_client_that_does_not_know_it,
    a_transitive_mode_compares_every_version,
    retention_is_unlimited_where_the_operator_allows_it,
);

fn states(states: &[&str]) -> Value {
    json!({"properties": {"state": {"enum": states}}, "required": ["state"]})
}

async fn backward_survives_a_client_that_does_not_know_it(backend: Backend) {
    let node = backend.start(&[]).await;
    let definition = business("orders").with(json!({"compatibility_mode": "backward"}));
    let orders = node.create(definition.with_schema(states(&["open"]))).await;
    let read = orders.definition().await;
    assert_eq!(
        [&read["compatibility_mode"], &read["compatibility_rule"]],
        ["none", "backward"]
    );

    let of_old_client = read.without("compatibility_rule");
    orders
        .put(&of_old_client.with_schema(states(&["open", "paid"])))
        .await
        .expect(200);
    assert_eq!(orders.definition().await["schema"]["version"], "1.1.0");
    let narrowed = of_old_client.with_schema(states(&["paid"]));
    let problem = orders.put(&narrowed).await.problem(422);
    assert_eq!(problem["counterexample"]["state"], "open", "{problem}");
    orders.publish([problem["counterexample"].clone()]).await;
    let check = orders.post("/schemas/latest/compatibility-check");
    let verdict = check.json(&narrowed["schema"]).await.ok();
    assert_eq!(verdict["counterexample"], problem["counterexample"]);

    let off = orders
        .definition()
        .await
        .with(json!({"compatibility_rule": "none"}));
    orders.put(&off).await.expect(200);
    orders.put(&narrowed).await.expect(200);
    orders
        .try_publish([problem["counterexample"].clone()])
        .await
        .items();
}

async fn a_transitive_mode_compares_every_version(backend: Backend) {
    let node = backend.start(&[]).await;
    let with_note = |kind: &str| json!({"properties": {"note": {"type": kind}}});
    for (mode, status) in [("backward", 200), ("backward_transitive", 422)] {
        let definition = undefined(mode).with(json!({"compatibility_mode": mode}));
        let orders = node
            .create(definition.with_schema(with_note("string")))
            .await;
        let add = |schema: Value| orders.post("/schemas").json(&json_schema(&schema));
        add(json!({})).await.expect(200);
        let reply = add(with_note("integer")).await;
        let said = reply.expect(status).warnings() + &String::from_utf8_lossy(&reply.body);
        assert!(said.contains("Against version 1.0.0"), "{reply}");
        assert!(said.contains("from string to integer"), "{reply}");
    }
}

async fn retention_is_unlimited_where_the_operator_allows_it(backend: Backend) {
    let kept_for =
        |name, millis: i64| undefined(name).with(json!({"options": {"retention_time": millis}}));
    let strict = backend.start(&[]).await;
    for (millis, cause) in [
        (-1, "--allow-unlimited-retention"),
        (
            864_000_000,
            "is 10 days, and must be between 3 hours and 4 days",
        ),
        (-2, "--retention-min-ms"),
    ] {
        strict
            .post("/event-types")
            .json(&kept_for("a", millis))
            .await
            .refused(422, cause);
    }

    let flags = [
        "--allow-unlimited-retention",
        "--retention-min-ms=1",
        "--cleanup-interval-ms=50",
        "--segment-ms=100",
    ];
    let node = backend.start(&flags).await;
    let ledger = node.create(kept_for("ledger", -1)).await;
    let brief = node.create(kept_for("brief", 100)).await;
    ledger.publish(numbered(0..3)).await;
    brief.publish(numbered(0..3)).await;
    eventually("the cleaner has run", async || {
        brief.bounds().await[0].0 > 0
    })
    .await;
    assert_eq!(ledger.read_numbers().await, [0, 1, 2]);
    let reply = ledger
        .put(&kept_for("ledger", 3_600_000))
        .query("dry_run", "true")
        .await;
    assert!(
        reply.expect(200).warnings().contains("are removed now"),
        "{reply}"
    );
}
