//! The log's file, only read: nothing expires or is compacted meanwhile.

use std::{path::Path, time::Duration};

use sqlx::{
    ConnectOptions,
    sqlite::{SqliteConnectOptions, SqlitePoolOptions},
};

use super::database::{Database, FILE_NAME, MIGRATIONS};
use crate::{Bounds, Record, Result, TopicPolicy, readers::Source};

const READ_BYTES: usize = 4 << 20;

pub struct LogFile(Database);

pub struct StoredTopic {
    pub name: String,
    pub policy: TopicPolicy,
    pub partitions: Vec<Bounds>,
}

#[derive(sqlx::FromRow)]
struct TopicRow {
    name: String,
    retention_ms: Option<i64>,
    compact: bool,
    count: u32,
}

impl LogFile {
    pub const NAME: &str = FILE_NAME;

    pub fn newest_format() -> i64 {
        MIGRATIONS
            .iter()
            .map(|step| step.version)
            .max()
            .unwrap_or(0)
    }

    /// A server may have the file open too.
    pub fn open(data_dir: &Path) -> Self {
        let options = SqliteConnectOptions::new()
            .filename(data_dir.join(FILE_NAME))
            .read_only(true)
            .row_buffer_size(8)
            .disable_statement_logging();
        let readers = (SqlitePoolOptions::new().max_connections(1)).connect_lazy_with(options);
        Self(Database {
            writer: readers.clone(),
            checkpointer: readers.clone(),
            readers,
        })
    }

    /// 0 if it has no tables yet.
    pub async fn format(&self) -> Result<i64> {
        let table = sqlx::query("SELECT 1 FROM sqlite_schema WHERE name = '_sqlx_migrations'");
        if table.fetch_optional(&self.0.readers).await?.is_none() {
            return Ok(0);
        }
        let newest = sqlx::query_scalar("SELECT coalesce(max(version), 0) FROM _sqlx_migrations");
        Ok(newest.fetch_one(&self.0.readers).await?)
    }

    /// Writes the log as of one moment, which holds only synced commits, into another directory.
    pub async fn snapshot(&self, directory: &Path) -> Result<()> {
        let target = directory.join(FILE_NAME);
        let copy = sqlx::query("VACUUM INTO CAST($1 AS TEXT)");
        let copy = copy.bind(target.as_os_str().as_encoded_bytes());
        copy.execute(&self.0.readers).await?;
        Ok(())
    }

    pub async fn topics(&self) -> Result<Vec<StoredTopic>> {
        let rows: Vec<TopicRow> = sqlx::query_as(
            "SELECT name, retention_ms, compact, (SELECT count(*) FROM partitions WHERE topic = name) AS count
             FROM topics ORDER BY name",
        )
        .fetch_all(&self.0.readers)
        .await?;
        let mut topics = Vec::new();
        for row in rows {
            let retention = row.retention_ms.map(i64::unsigned_abs);
            topics.push(StoredTopic {
                partitions: self
                    .0
                    .bounds(&row.name, &Vec::from_iter(0..row.count))
                    .await?,
                policy: TopicPolicy {
                    retention: retention.map(Duration::from_millis),
                    compact: row.compact,
                },
                name: row.name,
            });
        }
        Ok(topics)
    }

    /// The next few megabytes of records from the offset on. Empty if there are no more.
    pub async fn read(&self, topic: &str, partition: u32, mut from: i64) -> Result<Vec<Record>> {
        let (id, bounds) = self.0.partition(topic, partition).await?;
        loop {
            let batches = self.0.batches(id, from, bounds.end, READ_BYTES).await?;
            let Some(next) = batches.last().map(|batch| batch.head.end_offset) else {
                return Ok(Vec::new());
            };
            let records = batches.into_iter().flat_map(|batch| batch.records);
            let records: Vec<_> = records.filter(|record| record.offset >= from).collect();
            if !records.is_empty() {
                return Ok(records);
            }
            from = next;
        }
    }

    pub async fn close(self) {
        self.0.close().await;
    }
}
