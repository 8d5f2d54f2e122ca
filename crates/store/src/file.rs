//! The embedded store's file as it is, in any format that has been released.

use std::{collections::BTreeSet, path::Path};

use sqlx::{
    ConnectOptions, SqlitePool,
    sqlite::{SqliteConnectOptions, SqlitePoolOptions},
};

use super::{Result, open::MIGRATIONS};

pub struct StoreFile(pub(super) SqlitePool);

impl StoreFile {
    pub const NAME: &str = "store.sqlite";

    pub fn newest_format() -> i64 {
        MIGRATIONS
            .iter()
            .map(|step| step.version)
            .max()
            .unwrap_or(0)
    }

    /// Only reads. A server may have the file open too.
    pub fn open(data_dir: &Path) -> Self {
        Self::connect(data_dir, true)
    }

    fn connect(data_dir: &Path, read_only: bool) -> Self {
        let options = SqliteConnectOptions::new()
            .filename(data_dir.join(Self::NAME))
            .read_only(read_only)
            .disable_statement_logging();
        Self((SqlitePoolOptions::new().max_connections(1)).connect_lazy_with(options))
    }

    /// 0 if it has no tables yet.
    pub async fn format(&self) -> Result<i64> {
        let table = sqlx::query("SELECT 1 FROM sqlite_schema WHERE name = '_sqlx_migrations'");
        if table.fetch_optional(&self.0).await?.is_none() {
            return Ok(0);
        }
        let newest = sqlx::query_scalar("SELECT coalesce(max(version), 0) FROM _sqlx_migrations");
        Ok(newest.fetch_one(&self.0).await?)
    }

    /// Writes the store as of one moment, which holds only synced commits, into another directory.
    pub async fn snapshot(&self, directory: &Path) -> Result<()> {
        let target = directory.join(Self::NAME);
        let copy = sqlx::query("VACUUM INTO CAST($1 AS TEXT)");
        let copy = copy.bind(target.as_os_str().as_encoded_bytes());
        copy.execute(&self.0).await?;
        Ok(())
    }

    /// The topics that the embedded log must have, each with its event type's revision.
    pub async fn topics(&self) -> Result<BTreeSet<(String, i64)>> {
        let topics = sqlx::query_as(
            "SELECT topic, event_types.revision FROM timelines JOIN event_types ON name = event_type
             WHERE timelines.storage_id = 'default' AND cleaned_up = 0",
        );
        Ok(topics.fetch_all(&self.0).await?.into_iter().collect())
    }

    /// Adds removal jobs to a snapshot. The first node that starts on it runs them.
    pub async fn plan_removals(snapshot: &Path, topics: &[String]) -> Result<()> {
        const PLAN: &str = "INSERT OR IGNORE INTO topic_chores (topic, due_at) VALUES ($1, 0)";
        const REMOVE: &str = "UPDATE topic_chores SET intent = 'remove' WHERE topic = $1";
        // In an earlier format a job has no intent, and gets this one when it is brought up to date.
        const HAS_INTENTS: &str =
            "SELECT count(*) > 0 FROM pragma_table_info('topic_chores') WHERE name = 'intent'";
        // Jobs on Kafka storages are dropped: the original installation shares those topics, and may use them now.
        const FORGET: &str = "DELETE FROM topic_chores WHERE storage_id <> 'default'";
        const HAS_STORAGES: &str = "SELECT count(*) > 0 FROM sqlite_schema WHERE name = 'storages'";
        let file = Self::connect(snapshot, false);
        if sqlx::query_scalar(HAS_STORAGES).fetch_one(&file.0).await? {
            sqlx::query(FORGET).execute(&file.0).await?;
        }
        let has_intents = sqlx::query_scalar(HAS_INTENTS).fetch_one(&file.0).await?;
        for topic in topics {
            sqlx::query(PLAN).bind(topic).execute(&file.0).await?;
            if has_intents {
                sqlx::query(REMOVE).bind(topic).execute(&file.0).await?;
            }
        }
        file.close().await;
        Ok(())
    }

    pub async fn close(self) {
        self.0.close().await;
    }
}
