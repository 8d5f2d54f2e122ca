//! Crashes, outages and several relays.

use super::*;

on_both_backends!(a_crash_makes_no_duplicate);

async fn a_crash_makes_no_duplicate(backend: Backend) {
    let (east, mut west) = tokio::join!(
        Backend::Embedded.start(&[]),
        backend.start(&["--max-batch-events=5"])
    );
    let orders = east.create(user_partitioned("orders", 2)).await;
    let copy = west.event_type("orders");
    let (from, to) = (
        url(&east, "orders"),
        url(&fixed_address(&west).await, "orders"),
    );

    orders.publish(spread(0..60, 2)).await;
    let mut first = relay(&from, &to, "--create");
    until_written(&copy, 20).await;
    first.kill();

    orders.publish(spread(60..120, 2)).await;
    let second = relay(&from, &to, "");
    until_written(&copy, 80).await;
    west.restart().await;
    until_equal(&orders, &copy).await;
    drop(second);

    // As if no commit had arrived, and with batches that end elsewhere.
    let begin = [0, 1].map(|partition| position("orders", partition, &offset(1)));
    position_at(&east).await.reset(&begin).await;
    orders.publish(spread(120..130, 2)).await;
    let third = relay(&from, &to, METRICS);
    until_outcome(&third, "known", 116).await;
    until_outcome(&third, "copied", 10).await;
    until_equal(&orders, &copy).await;
}

#[tokio::test]
async fn two_relays_share_the_partitions_and_one_takes_over() {
    let (east, west) = two_nodes().await;
    let orders = east.create(user_partitioned("orders", 4)).await;
    let (from, to, copy) = (
        url(&east, "orders"),
        url(&west, "orders"),
        west.event_type("orders"),
    );
    let flags = format!("--create {METRICS}");
    let [staying, leaving] = [(); 2].map(|()| relay(&from, &to, &flags));

    let position = position_at(&east).await;
    eventually("each relay to have two partitions", async || {
        let stats = position.stats().await;
        let all = stats.as_array().unwrap();
        let with_first = all
            .iter()
            .filter(|each| each["stream_id"] == all[0]["stream_id"]);
        with_first.count() == 2 && all.iter().all(|each| each["state"] == "assigned")
    })
    .await;
    orders.publish(spread(0..40, 4)).await;
    until_outcome(&staying, "copied", 20).await;
    until_outcome(&leaving, "copied", 20).await;

    drop(leaving);
    orders.publish(spread(40..80, 4)).await;
    until_equal(&orders, &copy).await;
}

#[tokio::test]
async fn outages_are_waited_out_and_show_in_the_metrics() {
    let (mut east, mut west) = two_nodes().await;
    let (orders, copy) = (
        east.create(undefined("orders")).await,
        west.event_type("orders"),
    );
    let (from, to) = (fixed_address(&east).await, fixed_address(&west).await);
    let relay = relay(
        &url(&from, "orders"),
        &url(&to, "orders"),
        &format!("--create {METRICS}"),
    );
    orders.publish(numbered(0..2)).await;
    until_outcome(&relay, "copied", 2).await;

    west.kill();
    orders.publish(numbered(2..5)).await;
    until_metric(&relay, "end_up{end=\"to\"}", |up| up == 0.0).await;
    until_metric(&relay, "backlog_events", |backlog| backlog == 3.0).await;
    until_metric(&relay, "lag_seconds", |lag| lag > 0.0).await;
    assert_eq!(position_at(&east).await.committed().await, [1]);
    west.restart().await;
    until_equal(&orders, &copy).await;

    east.kill();
    until_metric(&relay, "end_up{end=\"from\"}", |up| up == 0.0).await;
    east.restart().await;
    orders.publish(numbered(5..6)).await;
    until_equal(&orders, &copy).await;
    for (series, value) in [
        ("end_up{end=\"from\"}", 1.0),
        ("end_up{end=\"to\"}", 1.0),
        ("backlog_events", 0.0),
        ("lag_seconds", 0.0),
    ] {
        until_metric(&relay, series, |found| found == value).await;
    }
}

#[tokio::test]
async fn a_source_made_anew_is_not_taken_for_the_old_one() {
    let west = Backend::Embedded.start(&[]).await;
    let copy = west.create(undefined("orders")).await;
    let mut east = Backend::Embedded.start(&[]).await;
    let orders = east.create(undefined("orders")).await;
    orders.publish(numbered(0..3)).await;
    let (from, to) = (url(&east, "orders"), url(&west, "orders"));
    once(&from, &to, "").await.ok();

    position_at(&east).await.delete("").await.expect(204);
    orders.delete().await.expect(200);
    east.create(undefined("orders"))
        .await
        .publish(numbered(3..5))
        .await;
    once(&from, &to, "").await.ok();
    assert_eq!(copy.read_numbers().await, [0, 1, 2, 3, 4]);

    // A topic has nothing but its records to tell it from the old one.
    let storage = Backend::Kafka.storage().await;
    let topic = Topic::create(&storage, "orders", 1, &[]).await;
    topic
        .write(&[r#"{"n":5}"#, r#"{"n":6}"#].map(Message::of))
        .await;
    once(&topic.url(), &to, "").await.ok();
    topic.delete().await;
    let topic = Topic::create(&storage, "orders", 1, &[]).await;
    topic.write(&[Message::of(r#"{"n":7}"#)]).await;
    let stopped = once(&topic.url(), &to, "").await;
    assert!(
        stopped.code != Some(0) && stopped.stderr.contains("--name"),
        "{stopped:?}"
    );
    once(&topic.url(), &to, "--name=second").await.ok();
    assert_eq!(copy.read_numbers().await, Vec::from_iter(0..8));

    east.kill();
    once(&from, &to, "").await.failed(6, &[&east.address()]);
}
