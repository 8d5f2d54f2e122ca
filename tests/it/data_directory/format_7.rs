//! What the release with store format 7 stored still opens.

use super::released::*;
use super::*;

const FORMAT: &str = "store-7-log-1";
/// What that release leaves when it dies while it deletes one event type and changes another.
const UNFINISHED_WORK: &str = "
    INSERT INTO topic_chores (topic, due_at) SELECT topic, 0 FROM timelines WHERE event_type IN ('doomed', 'orders');
    DELETE FROM event_types WHERE name = 'doomed'";

async fn expect_the_store(node: &Node) -> Subscription {
    let timelines = node.event_type("orders").get("/timelines").await.ok();
    assert_eq!(
        column(&timelines, "latest_position"),
        json!([{"offsets": [2]}, null])
    );
    let listed = node.get("/subscriptions").await.ok()["items"][0].take();
    assert_eq!(listed["filter"], "event.n != 4");
    let packing = node.subscription(listed["id"].as_str().unwrap());
    let letters = packing.get("/dead-letters").await.ok();
    assert_eq!(column(&letters["items"], "event"), json!([{"n": 1}]));
    assert_eq!(packing.delivery_stats().await["open_events"], 2);
    packing
}

async fn expect_everything(node: &Node) {
    let packing = expect_the_store(node).await;
    assert_eq!(node.event_type("shelf").read_numbers().await, [0, 1, 2, 3]);
    node.event_type("orders").publish(numbered(5..6)).await;
    packing.post("/dead-letters/replay").await.ok();
    let mut numbers = leased_numbers(&packing.receive_exactly(4).await);
    numbers.sort();
    assert_eq!(numbers, [1, 2, 3, 5]);
    let stream = node
        .event_type("orders")
        .try_stream_from(&json!([cursor(0, "BEGIN")]), "");
    assert_eq!(stream.stream().await.next_event().await.number(), 0);
}

fn expect_only_the_deleted_type_to_go(node: &mut Node) -> impl Future<Output = ()> {
    eventually("the unfinished deletion", async || {
        let log = node.process().stderr();
        let removals = Vec::from_iter(log.lines().filter(|line| line.contains("removed a topic")));
        assert!(
            removals.iter().all(|line| line.contains(".doomed.")),
            "{log}"
        );
        !removals.is_empty()
    })
}

#[tokio::test]
async fn a_directory_opens_whole_and_its_work_is_finished() {
    let storage = released_directory(FORMAT).await;
    run_in_sqlite(&storage.directory().join("store.sqlite"), UNFINISHED_WORK).await;
    let mut node = storage.start(&[]).await;
    expect_only_the_deleted_type_to_go(&mut node).await;
    expect_everything(&node).await;
}

/// That release turned compaction on over the first three events of `shelf`, which have no key.
#[tokio::test]
async fn a_directory_migrates_whole_and_kafka_can_keep_every_event() {
    let (old, shared) = (
        released_directory(FORMAT).await,
        Backend::Kafka.storage().await,
    );
    rename_topics_for(&old, &shared).await;
    succeeds(&mut migrate(&old, &shared)).await;
    let node = shared.start(&[]).await;
    expect_everything(&node).await;
    let timelines = node.event_type("shelf").get("/timelines").await.ok();
    let topic = timelines[0]["topic"].as_str().unwrap();
    let mut keys = kcat(topic, &["-C", "-e", "-f", "%k\n"], "").await;
    keys.retain(|key| !key.is_empty());
    keys.dedup();
    assert_eq!(keys.len(), 4, "{keys:?}");
}

#[tokio::test]
async fn a_database_opens_and_tells_removals_from_changes() {
    let storage = Backend::Kafka.storage().await;
    load_released_dump(FORMAT, &storage).await;
    make_topics_for(&storage, 2).await;
    let mut database = postgres(&storage).await;
    // Never due, so that the intents can be read.
    let work = AssertSqlSafe(UNFINISHED_WORK.replace("topic, 0", "topic, 9000000000000"));
    sqlx::raw_sql(work).execute(&mut database).await.unwrap();
    expect_the_store(&storage.start(&[]).await).await;
    let intents = sqlx::query_scalar("SELECT intent FROM topic_chores ORDER BY topic");
    let intents: Vec<String> = intents.fetch_all(&mut database).await.unwrap();
    assert_eq!(intents, ["remove", "configure", "configure"]);
}
