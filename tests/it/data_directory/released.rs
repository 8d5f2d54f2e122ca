//! Data as releases stored it, with a retention of a century. Never make these files again.

use std::io::Read;

use flate2::read::GzDecoder;

use super::*;

fn fixture(format: &str, name: &str) -> Vec<u8> {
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
