//! The SQLite file: one connection that writes, one for checkpoints, and a few that read.

use std::{path::Path, time::Duration};

use sqlx::{
    ConnectOptions, Sqlite, SqlitePool, Transaction,
    migrate::{MigrateError, Migrator},
    sqlite::{
        SqliteAutoVacuum, SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions,
        SqliteSynchronous,
    },
};

use crate::{LogError, Result};

pub static MIGRATIONS: Migrator = sqlx::migrate!("../../migrations/log");
pub const FILE_NAME: &str = "log.sqlite";
const READ_CONNECTIONS: u32 = 4;
const PAGE_BYTES: u32 = 32 << 10;
/// A reader passes over each page once, and every write empties its cache. Negative means KiB.
const READER_CACHE_SIZE: &str = "-512";
const KEPT_WAL_BYTES: u32 = 64 << 20;
/// How many rows SQLite reads ahead of a fetch that may stop at any of them.
const ROWS_AHEAD: usize = 8;

#[derive(Clone)]
pub struct Database {
    /// A pool of one, which serves waiting writers in order.
    pub writer: SqlitePool,
    pub readers: SqlitePool,
    pub checkpointer: SqlitePool,
}

impl Database {
    pub async fn open(data_dir: &Path, timeout: Duration) -> Result<Self> {
        let path = data_dir.join(FILE_NAME);
        let cannot_open = |reason: String| {
            LogError::Unavailable(format!("cannot open the log {}: {reason}", path.display()))
        };
        let file = SqliteConnectOptions::new()
            .filename(&path)
            .row_buffer_size(ROWS_AHEAD)
            .disable_statement_logging();
        let writing = (file.clone().create_if_missing(true))
            .page_size(PAGE_BYTES)
            .auto_vacuum(SqliteAutoVacuum::Incremental)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            // On macOS a plain fsync stops at the drive's cache.
            .pragma("fullfsync", "ON")
            .pragma("journal_size_limit", KEPT_WAL_BYTES.to_string());
        let pool = |connections| {
            SqlitePoolOptions::new()
                .max_connections(connections)
                .acquire_timeout(timeout)
                .test_before_acquire(false)
                .idle_timeout(None)
                .max_lifetime(None)
        };
        let writer = (pool(1).connect_with(writing).await)
            .map_err(|error| cannot_open(error.to_string()))?;
        if let Err(error) = MIGRATIONS.run(&writer).await {
            writer.close().await;
            return Err(cannot_open(match error {
                MigrateError::VersionMissing(version) => {
                    format!(
                        "a newer version of Rioni wrote it (format {version}); run that version"
                    )
                }
                other => other.to_string(),
            }));
        }
        let syncing = file
            .clone()
            .synchronous(SqliteSynchronous::Full)
            .pragma("fullfsync", "ON");
        let checkpointer = pool(1).connect_lazy_with(syncing);
        let reading = file.read_only(true).pragma("cache_size", READER_CACHE_SIZE);
        let readers = pool(READ_CONNECTIONS).connect_lazy_with(reading);
        Ok(Self {
            writer,
            readers,
            checkpointer,
        })
    }

    pub async fn begin(&self) -> Result<Transaction<'static, Sqlite>, sqlx::Error> {
        self.writer.begin_with("BEGIN IMMEDIATE").await
    }

    pub async fn close(&self) {
        self.readers.close().await;
        self.checkpointer.close().await;
        self.writer.close().await;
    }
}

impl From<sqlx::Error> for LogError {
    fn from(error: sqlx::Error) -> Self {
        const SQLITE_CORRUPT: i32 = 11;
        let code = error.as_database_error().and_then(|error| error.code());
        let code = code.and_then(|code| code.parse::<i32>().ok());
        if code.is_some_and(|code| code & 0xff == SQLITE_CORRUPT)
            || matches!(error, sqlx::Error::ColumnDecode { .. })
        {
            return Self::Damaged(format!("{FILE_NAME}: {error}"));
        }
        Self::Unavailable(format!("the embedded log failed: {error}"))
    }
}
