//! Events that belong to an owner.

use super::*;

on_both_backends!(events_go_to_their_owners_alone);

async fn events_go_to_their_owners_alone(backend: Backend) {
    let site = Site::start_on(backend, &["--all-data-reader=user:lake"]).await;
    let member = |teams: &[&str]| site.bearer_of(json!({"sub": "member", "groups": teams}));
    let (north, both) = (member(&["north"]), member(&["north", "south"]));
    let sales = both.create(owned_by_teams("sales")).await;
    let events = [(0, "south"), (1, "north"), (2, "south"), (3, "north")]
        .map(|(n, team)| json!({"n": n, "team": team}));

    for caller in [&north, &site.root()] {
        for dry_run in ["false", "true"] {
            let call = caller.event_type("sales").try_publish(events.clone());
            let items = call.query("dry_run", dry_run).await.items();
            assert_eq!(
                [&items[0]["publishing_status"], &items[0]["step"]],
                ["failed", "validating"]
            );
        }
    }
    assert_eq!(sales.written().await, 0);
    sales.publish(events).await;

    for (caller, expected) in [(&north, &[1, 3][..]), (&both, &[0, 1, 2, 3])] {
        assert_eq!(caller.event_type("sales").read_numbers().await, expected);
        let billing = caller.subscribe(&["sales"]).await;
        assert_eq!(
            billing.stream("").await.consume(expected.len()).await,
            expected
        );
    }

    // The owner is stored with the event, so it outlasts the selector. Nobody overrides it.
    let plain = owned_by_teams("sales").without("event_owner_selector");
    site.root()
        .event_type("sales")
        .put(&plain)
        .await
        .expect(200);
    sales.publish(numbered(4..5)).await;
    for caller in ["stranger", "root", "lake"].map(|name| site.user(name)) {
        assert_eq!(caller.event_type("sales").read_numbers().await, [4]);
        let billing = caller.subscribe(&["sales"]).await;
        assert_eq!(billing.stream("").await.consume(1).await, [4]);
    }
}

#[tokio::test]
async fn a_static_owner_guards_every_write() {
    let site = Site::start(&[]).await;
    let selector =
        json!({"event_owner_selector": {"type": "static", "name": "user", "value": "owner"}});
    let stock = site
        .user("owner")
        .create(compacted("stock").with(selector))
        .await;
    stock.publish([keyed("a", 0)]).await;

    let other = site.user("stranger").event_type("stock");
    other.try_publish([keyed("a", 1)]).await.items();
    other
        .post("/deleted-events")
        .json(&json!([tombstone("a")]))
        .await
        .items();
    assert_eq!(stock.written().await, 1);
    stock
        .post("/deleted-events")
        .json(&json!([tombstone("a")]))
        .await
        .expect(200);
}
