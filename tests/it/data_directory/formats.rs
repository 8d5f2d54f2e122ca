//! What release 0.1.0 stored still opens, and what a later one stores is left alone.

use super::released::*;
use super::*;

const FORMAT: &str = "store-3-log-1";
const FROM_THE_FUTURE: &str = "
    INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
    SELECT 9999, 'later', success, checksum, 0 FROM _sqlx_migrations WHERE version = 1";

async fn expect_the_store(node: &Node) -> Subscription {
    let schemas = node.event_type("orders").get("/schemas").await.ok();
    assert_eq!(
        column(&schemas["items"], "version"),
        json!(["1.1.0", "1.0.0"])
    );
    let stock = node.event_type("stock").definition().await;
    assert_eq!(stock["cleanup_policy"], "compact");
    let blacklist = node.get("/settings/blacklist").await.ok();
    assert_eq!(blacklist["producers"]["apps"], json!(["noisy"]));
    let listed = node.get("/subscriptions").await.ok();
    let billing = node.subscription(listed["items"][0]["id"].as_str().unwrap());
    assert_eq!(billing.committed().await, [2]);
    let letters = billing.get("/dead-letters").await.ok();
    assert_eq!(column(&letters["items"], "event"), json!([{"n": 1}]));
    billing
}

async fn expect_everything(node: &Node) {
    let billing = expect_the_store(node).await;
    let stock = offsets_and_numbers(&node.event_type("stock")).await;
    assert_eq!(stock, [(0, 0), (3, 3), (4, 4)]);
    let orders = node.event_type("orders");
    let wrong = orders.try_publish([json!({"note": 1})]).await;
    wrong.expect(422);
    orders.publish(numbered(5..6)).await;
    assert_eq!(orders.read_numbers().await, Vec::from_iter(0..6));
    assert_eq!(billing.stream("").await.consume(3).await, [3, 4, 5]);
}

#[tokio::test]
async fn a_released_directory_opens_whole() {
    expect_everything(&released_directory(FORMAT).await.start(&[]).await).await;
}

#[tokio::test]
async fn a_released_directory_migrates_whole() {
    let (old, shared) = (
        released_directory(FORMAT).await,
        Backend::Kafka.storage().await,
    );
    rename_topics_for(&old, &shared).await;
    succeeds(&mut migrate(&old, &shared)).await;
    expect_everything(&shared.start(&[]).await).await;
}

#[tokio::test]
async fn a_released_database_opens_and_a_newer_one_is_refused() {
    let storage = Backend::Kafka.storage().await;
    let mut database = postgres(&storage).await;
    load_released_dump(FORMAT, &storage).await;

    let future = sqlx::query(FROM_THE_FUTURE);
    future.execute(&mut database).await.unwrap();
    fails(
        &mut storage.serve_command(),
        "format 9999, from a newer Rioni",
    )
    .await;
    let steps = sqlx::query_scalar("SELECT version FROM _sqlx_migrations ORDER BY 1");
    let steps: Vec<i64> = steps.fetch_all(&mut database).await.unwrap();
    assert_eq!(steps, [1, 2, 3, 9999]);

    let undo = sqlx::query("DELETE FROM _sqlx_migrations WHERE version = 9999");
    undo.execute(&mut database).await.unwrap();
    expect_the_store(&storage.start(&[]).await).await;
}

#[tokio::test]
async fn a_newer_format_in_either_file_leaves_both_untouched() {
    let shared = Backend::Kafka.storage().await;
    for name in ["store.sqlite", "log.sqlite"] {
        let storage = released_directory(FORMAT).await;
        let directory = storage.directory();
        run_in_sqlite(&directory.join(name), FROM_THE_FUTURE).await;
        let before = contents(directory);
        let mut backup = on_directory("backup", directory);
        backup.arg(directory.join("backup"));
        for mut command in [storage.serve_command(), backup, migrate(&storage, &shared)] {
            fails(&mut command, "format 9999, from a newer Rioni").await;
            assert!(contents(directory) == before, "{command:?} changed a file");
        }
    }
}
