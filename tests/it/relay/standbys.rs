//! Subscriptions that are kept in step at the target, and consumers that move there.

use std::collections::BTreeSet;

use super::*;

on_both_backends!(
    a_consumer_moves_from_a_lost_site_and_misses_nothing_that_was_copied,
    a_standby_follows_exactly_and_back_until_it_is_read,
    a_queue_and_a_webhook_take_over_their_standbys
);

const SYNC: &str = "--create --sync-subscriptions=100ms";
const STREAM: &str = "batch_limit=5&batch_flush_timeout=1&max_uncommitted_events=50";

/// What the subscription would deliver next. It neither reads it nor depends on the target's offsets.
async fn unread(api: &Api, name: &str, id: &str) -> Option<BTreeSet<i64>> {
    let reply = api.subscription(id).get("/cursors").await;
    let cursors = (reply.status == 200).then(|| reply.json()["items"].take())?;
    let query = "stream_timeout=1&batch_flush_timeout=1&batch_limit=1000";
    let stream = api
        .event_type(name)
        .try_stream_from(&cursors, query)
        .stream()
        .await;
    Some(
        stream
            .rest()
            .await
            .iter()
            .flat_map(Batch::numbers)
            .collect(),
    )
}

async fn until_unread(api: &Api, name: &str, id: &str, wanted: impl IntoIterator<Item = i64>) {
    let wanted = Some(BTreeSet::from_iter(wanted));
    eventually(&format!("a standby before {wanted:?}"), async || {
        unread(api, name, id).await == wanted
    })
    .await;
}

async fn until_state(relay: &Process, state: &str) {
    until_metric(
        relay,
        &format!("subscriptions{{state=\"{state}\"}}"),
        |it| it == 1.0,
    )
    .await;
}

async fn a_consumer_moves_from_a_lost_site_and_misses_nothing_that_was_copied(backend: Backend) {
    let (mut east, west) = tokio::join!(backend.start(&[]), backend.start(&[]));
    let orders = east.create(user_partitioned("orders", 4)).await;
    let billing = east.subscribe(&["orders"]).await;
    let (copy, standby) = (west.event_type("orders"), west.subscription(&billing.id));
    let mut running = relay(&url(&east, "orders"), &url(&west, "orders"), SYNC);

    let relayed = position_at(&east).await;
    let mut handled = BTreeSet::new();
    let mut consumer = billing.stream(STREAM).await;
    let mut publish = Box::pin(async {
        for first in (0..).step_by(40) {
            orders.publish(spread(first..first + 40, 4)).await;
            eventually("the relay", async || {
                copy.get("").await.status == 200 && copy.written().await + 200 > first
            })
            .await;
        }
    });
    let mut consume = Box::pin(async {
        loop {
            let batch = consumer.batch().await;
            // It stays behind the relay, so that it has copied events left to read.
            let offset = offset_number(&batch.cursor()["offset"]);
            eventually("the relay to be ahead", async || {
                let copied = relayed.committed().await;
                copied.get(batch.partition as usize) > Some(&(offset + 10))
            })
            .await;
            handled.extend(batch.numbers());
            consumer.commit(&batch).await;
        }
    });
    let has_followed = eventually("the standby to move in every partition", async || {
        standby.get("").await.status == 200
            && standby.committed().await.iter().all(|offset| *offset > 30)
    });
    tokio::select! {
        () = &mut publish => {}
        () = &mut consume => {}
        () = has_followed => east.kill(),
    }
    drop((publish, consume));
    running.signal("TERM");
    running.exit_status().await;

    // Behind everything that was copied.
    copy.publish((0..4).map(|partition| event_in(partition, -1)))
        .await;
    let (mut moved, mut again) = (standby.stream(STREAM).await, Vec::new());
    while again.iter().filter(|n| **n == -1).count() < 4 {
        again.extend(moved.consume(1).await);
    }
    let cursors = Value::from_iter((0..4).map(|partition| cursor(partition, "BEGIN")));
    let mut stream = copy
        .try_stream_from(&cursors, "batch_limit=1000&batch_flush_timeout=1")
        .stream()
        .await;
    let mut copied = Vec::new();
    while copied.iter().filter(|n| **n == -1).count() < 4 {
        copied.extend(stream.next().await.numbers());
    }
    let missed = Vec::from_iter(
        copied
            .iter()
            .filter(|n| !handled.contains(*n) && !again.contains(n)),
    );
    assert_eq!(missed, [&0; 0]);
    assert!(
        again.iter().any(|n| *n >= 0 && !handled.contains(n)),
        "the consumer had no backlog"
    );
    assert!(
        (0..4).all(|first| !again.contains(&first)),
        "it began again"
    );
}

async fn a_standby_follows_exactly_and_back_until_it_is_read(backend: Backend) {
    let (east, west) = tokio::join!(
        Backend::Embedded.start(&[]),
        backend.start(&["--max-batch-events=7"])
    );
    let orders = east.create(undefined("orders")).await;
    // These are not copied, so the offsets differ.
    orders.publish(numbered(0..10)).await;
    let (from, to) = (url(&east, "orders"), url(&west, "copy"));
    once(&from, &to, "--create --start=end").await.ok();
    orders.publish(numbered(10..100)).await;
    let billing = east
        .subscribe_with(&["orders"], json!({"labels": {"team": "a"}}))
        .await;
    let go_to = async |number| {
        billing
            .reset(&[position("orders", 0, &offset(number))])
            .await
    };
    go_to(49).await;
    let running = relay(&from, &to, &format!("{SYNC} {METRICS}"));
    until_unread(&west, "copy", &billing.id, 50..100).await;
    for (cursor, first) in [(98, 99), (97, 98), (12, 13), (3, 10), (80, 81)] {
        go_to(cursor).await;
        until_unread(&west, "copy", &billing.id, first..100).await;
    }

    let standby = west.subscription(&billing.id);
    let changed = billing
        .get("")
        .await
        .ok()
        .with(json!({"filter": "event.n > 5"}));
    billing.put(&changed).await.expect(204);
    eventually("the new filter", async || {
        standby.get("").await.ok()["filter"] == "event.n > 5"
    })
    .await;
    assert_eq!(standby.get("").await.ok()["labels"], json!({"team": "a"}));
    until_state(&running, "in_step").await;

    assert_eq!(
        standby.stream("batch_limit=1").await.consume(2).await,
        [81, 82]
    );
    go_to(20).await;
    until_state(&running, "taken_over").await;
    until_unread(&west, "copy", &billing.id, 83..100).await;

    standby.delete("").await.expect(204);
    until_unread(&west, "copy", &billing.id, 21..100).await;
}

#[tokio::test]
async fn an_event_that_the_source_never_had_is_not_skipped() {
    let (east, west) = two_nodes().await;
    let [orders, copy] = [
        east.create(undefined("orders")).await,
        west.create(undefined("orders")).await,
    ];
    let billing = east.subscribe(&["orders"]).await;
    let running = relay(
        &url(&east, "orders"),
        &url(&west, "orders"),
        &format!("{SYNC} {METRICS}"),
    );
    orders.publish(numbered(0..3)).await;
    until_written(&copy, 3).await;
    copy.publish(numbered(100..101)).await;
    orders.publish(numbered(3..5)).await;
    billing.reset(&[position("orders", 0, &offset(4))]).await;
    until_state(&running, "held").await;
    until_unread(&west, "orders", &billing.id, [100, 3, 4]).await;
}

#[tokio::test]
async fn copies_of_an_earlier_relay_are_passed_once_a_later_one_is_read() {
    let (east, west) = two_nodes().await;
    let orders = east.create(undefined("orders")).await;
    let billing = east.subscribe(&["orders"]).await;
    let (from, to) = (url(&east, "orders"), url(&west, "orders"));
    orders.publish(numbered(0..5)).await;
    once(&from, &to, "--create --name=earlier").await.ok();
    billing.reset(&[position("orders", 0, &offset(2))]).await;
    once(&from, &to, &format!("{SYNC} --start=end")).await.ok();
    assert_eq!(
        unread(&west, "orders", &billing.id).await,
        Some((0..5).collect())
    );

    orders.publish(numbered(5..8)).await;
    billing.reset(&[position("orders", 0, &offset(5))]).await;
    once(&from, &to, SYNC).await.ok();
    assert_eq!(
        unread(&west, "orders", &billing.id).await,
        Some([6, 7].into())
    );
}

#[tokio::test]
async fn one_that_has_not_started_follows_its_start() {
    let (east, west) = two_nodes().await;
    let orders = east.create(undefined("orders")).await;
    orders.publish(numbered(0..4)).await;
    let given =
        json!({"read_from": "cursors", "initial_cursors": [position("orders", 0, &offset(1))]});
    let mut cases = Vec::new();
    for (start, first) in [(json!({}), 0), (json!({"read_from": "end"}), 4), (given, 2)] {
        cases.push((east.subscribe_with(&["orders"], start).await.id, first));
    }
    once(&url(&east, "orders"), &url(&west, "orders"), SYNC)
        .await
        .ok();
    west.event_type("orders").publish(numbered(4..5)).await;
    for (id, first) in cases {
        assert_eq!(
            unread(&west, "orders", &id).await,
            Some((first..5).collect())
        );
    }
}

#[tokio::test]
async fn a_subscription_that_is_made_again_gets_a_new_standby() {
    let (east, west) = two_nodes().await;
    east.create(undefined("orders")).await;
    let (from, to, named) = (
        url(&east, "orders"),
        url(&west, "orders"),
        json!({"consumer_group": "all"}),
    );
    let first = east.subscribe_with(&["orders"], named.clone()).await;
    once(&from, &to, SYNC).await.ok();
    first.delete("").await.expect(204);
    let second = east.subscribe_with(&["orders"], named).await;
    once(&from, &to, SYNC).await.ok();
    west.subscription(&first.id).get("").await.problem(404);
    west.subscription(&second.id).get("").await.ok();
}

#[tokio::test]
async fn only_a_standby_is_ever_moved() {
    let (east, west) = two_nodes().await;
    let orders = east.create(undefined("orders")).await;
    orders.publish(numbered(0..4)).await;
    let billing = east.subscribe(&["orders"]).await;
    let (from, to) = (url(&east, "orders"), url(&west, "orders"));
    billing.reset(&[position("orders", 0, &offset(1))]).await;
    once(&from, &to, SYNC).await.ok();

    // The way back finds the original, and leaves it alone.
    once(&to, &from, SYNC).await.ok();
    assert_eq!(billing.committed().await, [1]);

    let named = json!({"consumer_group": "both"});
    east.subscribe_with(&["orders"], named.clone()).await;
    let own = west.subscribe_with(&["orders"], named).await;
    once(&from, &to, SYNC)
        .await
        .failed(7, &[&own.id, "Delete it"]);
}

async fn a_queue_and_a_webhook_take_over_their_standbys(backend: Backend) {
    let (east, west) = tokio::join!(
        Backend::Embedded.start(&[ALLOW_LOOPBACK]),
        backend.start(&[ALLOW_LOOPBACK])
    );
    let orders = east.create(undefined("orders")).await;
    let (old_receiver, new_receiver) = (Receiver::accepting().await, Receiver::accepting().await);
    let named = |group: &str, members: Value| {
        subscription(&["orders"])
            .with(json!({"consumer_group": group}))
            .with(members)
    };
    let jobs = east
        .subscribe_with(&["orders"], named("jobs", queue(json!({}))))
        .await;
    let hook = east
        .subscribe_with(&["orders"], named("hook", old_receiver.webhook(json!({}))))
        .await;
    orders.publish(numbered(0..4)).await;
    let mut leases = jobs.receive_exactly(4).await;
    // The third stays open, so the fourth comes again.
    leases.retain(|lease| lease["event"]["n"] != 2);
    jobs.ack(&leases, json!({"action": "accept"})).await;
    eventually("the webhook", async || hook.committed().await == [3]).await;
    once(&url(&east, "orders"), &url(&west, "orders"), SYNC)
        .await
        .ok();
    west.event_type("orders").publish(numbered(4..5)).await;

    let registered = west
        .post("/subscriptions")
        .json(&named("jobs", queue(json!({}))))
        .await;
    assert_eq!(registered.expect(201).json()["id"], jobs.id);
    assert_eq!(
        leased_numbers(&west.subscription(&jobs.id).receive_exactly(3).await),
        [2, 3, 4]
    );

    let (_file, path) = file(named("hook", new_receiver.webhook(json!({}))).to_string());
    let applied = crate::command_line::run::run(&west, &format!("apply {path}")).await;
    assert!(applied.ok().contains(&hook.id));
    assert_eq!(new_receiver.numbers(1).await, [4]);
}

#[tokio::test]
async fn a_replicator_follows_a_subscription_that_it_may_not_read() {
    let ((east, east_tokens), (west, west_tokens)) = tokio::join!(
        replication::site(Backend::Embedded),
        replication::site(Backend::Embedded)
    );
    let tokens =
        |user: &str| [&east_tokens, &west_tokens].map(|site| site.token(json!({"sub": user})));
    let (owner, relay) = (tokens("owner"), tokens("relay"));
    let at_east = east.with_token(&owner[0]);
    at_east
        .create(undefined("orders"))
        .await
        .publish(numbered(0..3))
        .await;
    let only_owner = json!([{"data_type": "user", "value": "owner"}]);
    let section = json!({"authorization": {"admins": only_owner, "readers": only_owner}});
    let billing = at_east.subscribe_with(&["orders"], section).await;
    billing.reset(&[position("orders", 0, &offset(1))]).await;

    let flags = format!("{SYNC} --from-token={} --to-token={}", relay[0], relay[1]);
    once(&url(&east, "orders"), &url(&west, "orders"), &flags)
        .await
        .ok();
    west.with_token(&relay[1])
        .subscription(&billing.id)
        .try_stream("")
        .await
        .problem(403);
    assert_eq!(
        west.with_token(&owner[1])
            .subscription(&billing.id)
            .committed()
            .await,
        [1]
    );
}
