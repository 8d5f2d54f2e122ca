//! Moving, backing up and upgrading stored data.

mod backup;
mod clock;
mod format_7;
mod format_7_queues;
mod formats;
mod migrate;
mod released;
mod removal;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, PgConnection};

use crate::support::*;

fn on_directory(verb: &str, directory: &Path) -> Command {
    let mut command = rioni();
    command.args([verb, "--data-dir"]).arg(directory);
    command
}

fn migrate(from: &Storage, to: &Storage) -> Command {
    let mut command = on_directory("migrate", from.directory());
    command.args(["--database-url", &to.database_url()]);
    command.args(["--kafka-brokers", &kafka_brokers()]);
    command
}

/// Returns the remarks.
async fn succeeds(command: &mut Command) -> String {
    let mut process = Process::spawn(command);
    assert!(process.exit_status().await.success());
    process.stderr()
}

async fn fails(command: &mut Command, cause: &str) {
    let message = Process::spawn(command).failure().await;
    assert!(message.contains(cause), "expected {cause:?}: {message}");
}

async fn postgres(storage: &Storage) -> PgConnection {
    connect_to_postgres(&storage.database_url()).await.unwrap()
}

async fn run_in_sqlite(file: &Path, statement: &str) {
    let options = SqliteConnectOptions::new().filename(file);
    let mut file = options.connect().await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(statement))
        .execute(&mut file)
        .await
        .unwrap();
    file.close().await.unwrap();
}

/// The files that hold data, by name. Merely reading a database leaves an index and an empty log.
fn contents(directory: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = fs::read_dir(directory).unwrap().map(Result::unwrap);
    entries
        .map(|entry| {
            let name = entry.file_name().into_string().unwrap();
            (name, fs::read(entry.path()).unwrap())
        })
        .filter(|(name, bytes)| !bytes.is_empty() && !name.ends_with("-shm"))
        .collect()
}

async fn offsets_and_numbers(event_type: &EventType) -> Vec<(i64, i64)> {
    let events = event_type.read_all().await;
    events.iter().map(|e| (e.offset, e.number())).collect()
}
