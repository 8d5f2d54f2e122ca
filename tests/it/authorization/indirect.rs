//! Subscriptions, dead letters and dry runs are no way round an event type's readers.

use super::*;

#[tokio::test]
async fn a_subscription_needs_the_right_to_each_event_type() {
    let site = Site::start(&[]).await;
    let (writer, stranger) = (site.user("writer"), site.user("stranger"));
    writer.create(undefined("adverts")).await;
    writer
        .create(guarded("orders"))
        .await
        .publish(numbered(0..1))
        .await;
    let both = ["adverts", "orders"];
    stranger
        .post("/subscriptions")
        .json(&subscription(&both))
        .await
        .refused(403, "orders");
    let unseen = subscription(&both).with(consumed_by(&["reader"]));
    writer
        .post("/subscriptions")
        .json(&unseen)
        .await
        .problem(403);
    assert_eq!(writer.get("/subscriptions").await.ok()["items"], json!([]));

    let own = writer.subscribe(&both).await;
    for call in [
        own.try_stream(""),
        own.post("/events")
            .json(&json!({"partitions": [{"event_type": "orders", "partition": "0"}]})),
        own.get("/dead-letters"),
        own.post("/dead-letters/replay"),
        stranger
            .subscription(&own.id)
            .get("/stats?show_time_lag=true"),
    ] {
        call.await.refused(403, "orders");
    }
    let reader = site.user("reader").subscription(&own.id);
    assert_eq!(reader.stream("").await.consume(1).await, [0]);
}

#[tokio::test]
async fn a_dry_run_needs_what_the_real_thing_needs() {
    let site = Site::start(&[]).await;
    site.root().create(guarded("orders")).await;
    for (caller, publish, update) in [
        ("stranger", 403, 403),
        ("reader", 403, 403),
        ("writer", 200, 403),
        ("admin", 403, 200),
    ] {
        let orders = site.user(caller).event_type("orders");
        orders
            .try_publish(numbered(0..1))
            .query("dry_run", "true")
            .await
            .expect(publish);
        orders
            .put(&guarded("orders"))
            .query("dry_run", "true")
            .await
            .expect(update);
    }
}

#[tokio::test]
async fn dead_letters_stay_with_those_who_may_read_them() {
    let site = Site::start(&[]).await;
    let (guarded, owned, open) =
        tokio::join!(of_a_guarded_type(&site), of_an_owner(&site), async {
            let stranger = site.user("stranger");
            stranger
                .create(undefined("adverts"))
                .await
                .publish(numbered(0..1))
                .await;
            park_one(&stranger.subscribe_with(&["adverts"], parking()).await).await
        });

    let queue = site.root().event_type(QUEUE);
    eventually("the announcements", async || queue.written().await >= 3).await;
    let announced = queue.read_all().await;
    for (letter, event) in [
        (guarded, None),
        (owned, None),
        (open, Some(&json!({"n": 0}))),
    ] {
        let about = |found: &&Delivered| found.event["metadata"]["eid"] == letter["id"];
        assert_eq!(
            announced.iter().find(about).unwrap().event.get("event"),
            event
        );
    }
}

async fn of_a_guarded_type(site: &Site) -> Value {
    let writer = site.user("writer");
    writer
        .create(read_by("orders", &["reader", "keeper"]))
        .await
        .publish(numbered(0..1))
        .await;
    let lists =
        section(&["admin", "keeper"], &["reader", "keeper", "admin"], &[]).without("writers");
    let members = parking().with(json!({"authorization": lists}));
    let billing = site
        .user("reader")
        .subscribe_with(&["orders"], members)
        .await;
    let letter = park_one(&billing).await;
    assert_eq!(letter["event"], json!({"n": 0}));

    let path = format!("/dead-letters/{}", letter["id"].as_str().unwrap());
    let by = |caller| site.user(caller).subscription(&billing.id);
    by("admin").get("/dead-letters").await.problem(403);
    for refused in [by("admin"), by("reader"), by("root")] {
        refused.post("/dead-letters/replay").await.problem(403);
        refused.post(&format!("{path}/replay")).await.problem(403);
        refused.delete(&path).await.problem(403);
    }
    assert_eq!(
        by("keeper").post("/dead-letters/replay").await.ok(),
        json!({"replayed": 1})
    );
    by("admin").try_stream("").await.problem(403);
    assert_eq!(billing.stream("").await.consume(1).await, [0]);
    by("keeper").delete(&path).await.expect(204);
    letter
}

async fn of_an_owner(site: &Site) -> Value {
    let [north, south] =
        ["north", "south"].map(|team| site.bearer_of(json!({"sub": team, "groups": [team]})));
    let sales = north.create(owned_by_teams("sales")).await;
    sales.publish([json!({"n": 0, "team": "north"})]).await;
    let billing = north.subscribe_with(&["sales"], parking()).await;
    let letter = park_one(&billing).await;

    let other = south.subscription(&billing.id);
    assert_eq!(other.get("/dead-letters").await.ok()["items"], json!([]));
    let path = format!("/dead-letters/{}", letter["id"].as_str().unwrap());
    other.post(&format!("{path}/replay")).await.problem(404);
    other.delete(&path).await.problem(404);
    assert_eq!(
        other.post("/dead-letters/replay").await.ok(),
        json!({"replayed": 0})
    );

    assert_eq!(
        billing.post("/dead-letters/replay").await.ok(),
        json!({"replayed": 1})
    );
    let sent = other
        .try_stream("stream_timeout=1&batch_flush_timeout=1")
        .stream()
        .await
        .rest()
        .await;
    assert!(sent.iter().all(|batch| batch.texts.is_empty()), "{sent:?}");
    letter
}

#[tokio::test]
async fn the_servers_own_event_types_are_for_gateway_admins_to_read() {
    let site = Site::start(&[]).await;
    site.appoint_operators().await;
    switch(&site.root(), "audit_log_collection", true).await;
    let root = site.root();
    for name in [QUEUE, AUDIT_LOG] {
        site.user("gateway-admin").event_type(name).stream("").await;
        let open = root.subscribe(&[name]).await;
        for caller in ["stranger", "gateway-reader", "gateway-writer"] {
            let caller = site.user(caller);
            try_read(&caller, name).await.problem(403);
            caller
                .subscription(&open.id)
                .try_stream("")
                .await
                .problem(403);
        }
        open.stream("").await;
        open.delete("").await.expect(204);

        let definition = root.event_type(name).definition().await;
        let taken = definition.with(json!({"authorization": guarded(name)["authorization"]}));
        try_write(&root, name).await.problem(403);
        for caller in ["stranger", "gateway-admin", "gateway-writer"] {
            let own = site.user(caller).event_type(name);
            own.try_publish([event(json!({}))]).await.problem(403);
            own.put(&taken).await.problem(403);
            own.delete().await.problem(403);
        }
        // A section counts for nothing here.
        root.event_type(name).put(&taken).await.expect(200);
        try_read(&site.user("reader"), name).await.problem(403);
        try_write(&site.user("writer"), name).await.problem(403);
    }
}

#[tokio::test]
async fn nobody_takes_the_audit_logs_name_first() {
    let site = Site::start(&[]).await;
    site.appoint_operators().await;
    for caller in ["admin", "gateway-writer"] {
        site.user(caller)
            .post("/event-types")
            .json(&guarded(AUDIT_LOG))
            .await
            .problem(403);
    }
}
