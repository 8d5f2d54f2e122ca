//! What health, a search and a reset's dry run tell a caller with few rights.

use super::*;

#[tokio::test]
async fn nobody_is_told_that_all_is_well_without_the_right_to_know() {
    let site = Site::start(&[]).await;
    site.user("admin")
        .create(read_by("orders", &["reader", "admin"]))
        .await;
    let members = consumed_by(&["reader"]).with(queue(json!({})));
    let id = site
        .user("admin")
        .subscribe_with(&["orders"], members)
        .await
        .id;
    site.user("writer")
        .event_type("orders")
        .publish(numbered(0..1))
        .await;
    let worker = site.user("reader").subscription(&id);
    worker
        .ack(
            &worker.receive_exactly(1).await,
            json!({"action": "reject"}),
        )
        .await;

    for (caller, state, letters, unconsumed) in [
        ("reader", "dead_letters", json!(1), json!(0)),
        ("admin", "not_checked", json!(null), json!(0)),
        ("stranger", "not_checked", json!(null), json!(null)),
    ] {
        let api = site.user(caller);
        for query in ["sort=health", "show_health=true"] {
            let health =
                api.get(&format!("/subscriptions?{query}")).await.ok()["items"][0]["health"].take();
            let found = json!([
                health["state"],
                health["dead_letters"],
                health["unconsumed_events"]
            ]);
            assert_eq!(found, json!([state, letters, unconsumed]), "{caller}");
        }
        let with_letters = api.get("/subscriptions?state=dead_letters").await.ok();
        assert_eq!(with_letters["total"], i64::from(caller == "reader"));
    }
    let report = site
        .user("admin")
        .subscription(&id)
        .get("/health")
        .await
        .ok();
    assert_eq!(report["health"]["state"], "not_checked");
}

#[tokio::test]
async fn other_owners_events_are_neither_found_nor_counted_exactly() {
    let site = Site::start(&[]).await;
    let admin = site.user("admin");
    let selector = json!({"type": "path", "name": "user", "value": "team"});
    let cases = admin
        .create(owned_by_teams("cases").with(json!({"event_owner_selector": selector})))
        .await;
    for owner in ["admin", "other"] {
        site.user(owner)
            .event_type("cases")
            .publish([json!({"team": owner})])
            .await;
    }
    let found = cases.post("/search").json(&json!({})).await.ok();
    assert_eq!(column(&found["items"], "event"), json!([{"team": "admin"}]));

    let billing = admin.subscribe(&["cases"]).await;
    let dry_run = billing
        .try_reset(&[position("cases", 0, "END")])
        .query("dry_run", "true");
    let plan = dry_run.await.ok();
    assert_eq!(json!([plan["skipped"], plan["exact"]]), json!([2, false]));
}
