//! Ends that were deleted, made again or restored from a backup.

use super::*;

on_both_backends!(an_event_type_made_again_gets_everything_or_stops_the_relay);

fn messages(numbers: Range<i64>) -> Vec<Message> {
    let message = |n| Message::of(json!({"n": n}).to_string());
    numbers.map(message).collect()
}

async fn assert_stops(mut relay: Process, cause: &str) {
    assert_eq!(
        relay.exit_status().await.code(),
        Some(7),
        "{}",
        relay.stderr()
    );
    assert!(relay.stderr().contains(cause), "{}", relay.stderr());
}

#[tokio::test]
async fn a_target_topic_that_was_deleted_stops_every_later_run() {
    let storage = Backend::Kafka.storage().await;
    let (east, west) = (
        Topic::create(&storage, "east", 1, &[]).await,
        Topic::named(&storage, "west"),
    );
    let (from, to) = (east.url(), west.url());
    east.write(&messages(0..3)).await;
    once(&from, &to, "--create").await.ok();

    west.delete().await;
    for _ in 0..2 {
        let stopped = once(&from, &to, "--create").await;
        stopped.failed(7, &["the target has fewer events", "--name"]);
    }
    // Others' records take it past where it was.
    let west = Topic::named(&storage, "west");
    west.write(&messages(10..15)).await;
    once(&from, &to, "")
        .await
        .failed(7, &["the target has been made again"]);

    once(&from, &to, "--name=second").await.ok();
    assert_eq!(west.texts().await[5..], east.texts().await);
}

#[tokio::test]
async fn a_position_without_a_checkpoint_is_not_believed_over_an_empty_target() {
    let (node, storage) = tokio::join!(Backend::Embedded.start(&[]), Backend::Kafka.storage());
    node.create(undefined("orders"))
        .await
        .publish(numbered(0..3))
        .await;
    let west = Topic::named(&storage, "west");
    let (from, to) = (url(&node, "orders"), west.url());
    once(&from, &to, "--create").await.ok();

    let saved = position_at(&node).await;
    let mut bare = saved.get("").await.ok();
    bare["annotations"] = json!({});
    saved.put(&bare).await.expect(204);
    west.delete().await;
    once(&from, &to, "--create").await.failed(7, &[&saved.id]);

    saved.reset(&[position("orders", 0, "BEGIN")]).await;
    once(&from, &to, "").await.ok();
    assert_eq!(Topic::named(&storage, "west").read().await.len(), 3);
}

#[tokio::test]
async fn a_topic_made_again_under_a_running_relay_stops_it() {
    for end in ["source", "target"] {
        let storage = Backend::Kafka.storage().await;
        let east = Topic::create(&storage, "source", 1, &[]).await;
        let west = Topic::create(&storage, "target", 1, &[]).await;
        east.write(&messages(0..3)).await;
        let mut running = relay(&east.url(), &west.url(), METRICS);
        until_outcome(&running, "copied", 3).await;

        running.signal("STOP");
        Topic::named(&storage, end).delete().await;
        Topic::create(&storage, end, 1, &[]).await;
        east.write(&messages(3..4)).await;
        running.signal("CONT");
        assert_stops(running, &format!("the {end} has")).await;
    }
}

#[tokio::test]
async fn a_source_topic_made_again_with_older_times_is_not_taken_for_the_old_one() {
    let (node, storage) = tokio::join!(Backend::Embedded.start(&[]), Backend::Kafka.storage());
    let copy = node.create(undefined("orders")).await;
    let topic = Topic::create(&storage, "orders", 1, &[]).await;
    topic.write(&messages(0..2)).await;
    once(&topic.url(), &url(&node, "orders"), "").await.ok();

    topic.delete().await;
    let topic = Topic::create(&storage, "orders", 1, &[]).await;
    let time_ms = Some(chrono::Utc::now().timestamp_millis() - 600_000);
    topic
        .write(&[Message {
            time_ms,
            ..Message::of(r#"{"n":2}"#)
        }])
        .await;
    let stopped = once(&topic.url(), &url(&node, "orders"), "").await;
    stopped.failed(3, &["--name"]);
    assert_eq!(copy.read_numbers().await, [0, 1]);
}

async fn an_event_type_made_again_gets_everything_or_stops_the_relay(backend: Backend) {
    let (east, west) = tokio::join!(Backend::Embedded.start(&[]), backend.start(&[]));
    let orders = east.create(undefined("orders")).await;
    orders.publish(numbered(0..3)).await;
    let (from, to) = (url(&east, "orders"), url(&west, "orders"));
    let own = east
        .subscribe_with(&["orders"], json!({"read_from": "begin"}))
        .await;
    let through_own = format!("--create --name=own --subscription={}", own.id);
    once(&from, &to, &through_own).await.ok();

    let copy = west.event_type("orders");
    copy.delete().await.expect(200);
    once(&from, &to, &through_own)
        .await
        .failed(7, &["the target has been made again", &own.id]);

    let mut running = relay(&from, &to, METRICS);
    until_outcome(&running, "copied", 3).await;
    running.signal("STOP");
    copy.delete().await.expect(200);
    west.create(undefined("orders")).await;
    running.signal("CONT");
    running.signal("TERM");
    assert_stops(running, "the target has been made again").await;

    once(&from, &to, "").await.ok();
    until_equal(&orders, &copy).await;
}

#[tokio::test]
async fn a_target_restored_from_a_backup_stops_the_relay_until_it_is_rewound() {
    let (east, west) = two_nodes().await;
    let orders = east.create(undefined("orders")).await;
    let from = url(&east, "orders");
    orders.publish(numbered(0..2)).await;
    once(&from, &url(&west, "orders"), "--create").await.ok();

    let (shelf, restored) = (
        tempfile::TempDir::new().unwrap(),
        Backend::Embedded.storage().await,
    );
    for (verb, storage) in [("backup", west.storage()), ("restore", &restored)] {
        let mut command = rioni();
        command.args([verb, "--data-dir"]).arg(storage.directory());
        let mut process = Process::spawn(command.arg(shelf.path().join("backup")));
        assert!(
            process.exit_status().await.success(),
            "{}",
            process.stderr()
        );
    }
    orders.publish(numbered(2..4)).await;
    once(&from, &url(&west, "orders"), "").await.ok();

    let west = restored.start(&[]).await;
    let (to, copy) = (url(&west, "orders"), west.event_type("orders"));
    orders.publish(numbered(4..9)).await;
    once(&from, &to, "")
        .await
        .failed(7, &["the target has fewer events"]);
    assert_eq!(copy.read_numbers().await, [0, 1]);

    let begin = [position("orders", 0, "BEGIN")];
    position_at(&east).await.reset(&begin).await;
    once(&from, &to, "").await.ok();
    assert_eq!(copy.read_numbers().await, Vec::from_iter(0..9));
}
