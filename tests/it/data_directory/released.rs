//! Data as releases stored it, with a retention of a century. Never make these files again.

use std::io::Read;

use flate2::read::GzDecoder;
use rdkafka::admin::{AdminOptions, NewTopic, TopicReplication};

use super::*;

pub fn fixture(format: &str, name: &str) -> Vec<u8> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let file = fs::File::open(folder.join(format!("{format}/{name}.gz"))).unwrap();
    let mut bytes = Vec::new();
    GzDecoder::new(file).read_to_end(&mut bytes).unwrap();
    bytes
}

pub async fn released_directory(format: &str) -> Storage {
    let storage = Backend::Embedded.storage().await;
    for name in ["store.sqlite", "log.sqlite"] {
        fs::write(storage.directory().join(name), fixture(format, name)).unwrap();
    }
    storage
}

pub async fn load_released_dump(format: &str, storage: &Storage) {
    let dump = AssertSqlSafe(String::from_utf8(fixture(format, "postgres.sql")).unwrap());
    sqlx::raw_sql(dump)
        .execute(&mut postgres(storage).await)
        .await
        .unwrap();
}

/// The broker is shared, and a fixture's topics have the same names on every run.
pub async fn rename_topics_for(old: &Storage, shared: &Storage) {
    let prefix = shared
        .topic_prefix_flag()
        .replace("--kafka-topic-prefix=", "");
    for (file, table, column) in [
        ("store.sqlite", "timelines", "topic"),
        ("log.sqlite", "topics", "name"),
        ("log.sqlite", "partitions", "topic"),
    ] {
        let rename = format!("UPDATE {table} SET {column} = '{prefix}.' || {column}");
        run_in_sqlite(&old.directory().join(file), &rename).await;
    }
}

/// A dump comes without its topics. This gives each timeline one on the test's broker, with as many records.
pub async fn make_topics_for(storage: &Storage, records: usize) {
    let prefix = storage
        .topic_prefix_flag()
        .replace("--kafka-topic-prefix=", "");
    let rename =
        sqlx::query_scalar("UPDATE timelines SET topic = $1 || '.' || topic RETURNING topic");
    let mut database = postgres(storage).await;
    let topics: Vec<String> = rename.bind(prefix).fetch_all(&mut database).await.unwrap();
    for topic in topics {
        let new = NewTopic::new(&topic, 1, TopicReplication::Fixed(1));
        let made = kafka_admin()
            .create_topics([&new], &AdminOptions::new())
            .await;
        made.unwrap().remove(0).unwrap();
        kcat(&topic, &["-P"], &"{\"n\":0}\n".repeat(records)).await;
    }
}
