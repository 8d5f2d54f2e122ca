//! Creating, changing and deleting topics.

use sqlx::SqliteConnection;

use super::database::Database;
use crate::{LogError, Result, TopicPolicy, settings::millis};

pub async fn create(
    database: &Database,
    topic: &str,
    partitions: u32,
    policy: TopicPolicy,
) -> Result<()> {
    let mut transaction = database.begin().await?;
    sqlx::query("INSERT INTO topics VALUES ($1, $2, $3) ON CONFLICT DO NOTHING")
        .bind(topic)
        .bind(policy.retention.map(millis))
        .bind(policy.compact)
        .execute(&mut *transaction)
        .await?;
    add_partitions(&mut transaction, topic, partitions).await?;
    Ok(transaction.commit().await?)
}

pub async fn grow(database: &Database, topic: &str, partitions: u32) -> Result<()> {
    let mut transaction = database.begin().await?;
    sqlx::query("SELECT 1 FROM topics WHERE name = $1")
        .bind(topic)
        .fetch_optional(&mut *transaction)
        .await?
        .ok_or_else(|| LogError::NoSuchTopic(topic.to_owned()))?;
    add_partitions(&mut transaction, topic, partitions).await?;
    Ok(transaction.commit().await?)
}

pub async fn configure(database: &Database, topic: &str, policy: TopicPolicy) -> Result<()> {
    let outcome = sqlx::query("UPDATE topics SET retention_ms = $2, compact = $3 WHERE name = $1")
        .bind(topic)
        .bind(policy.retention.map(millis))
        .bind(policy.compact)
        .execute(&database.writer)
        .await?;
    if outcome.rows_affected() == 0 {
        return Err(LogError::NoSuchTopic(topic.to_owned()));
    }
    Ok(())
}

/// Leaves the records to the retention pass, which removes them without stalling writes.
pub async fn delete(database: &Database, topic: &str) -> Result<()> {
    let mut transaction = database.begin().await?;
    for statement in [
        "DELETE FROM topics WHERE name = $1",
        "UPDATE partitions SET topic = NULL WHERE topic = $1",
    ] {
        let query = sqlx::query(statement).bind(topic);
        query.execute(&mut *transaction).await?;
    }
    Ok(transaction.commit().await?)
}

async fn add_partitions(
    connection: &mut SqliteConnection,
    topic: &str,
    partitions: u32,
) -> Result<(), sqlx::Error> {
    sqlx::query(
        "WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < $2)
         INSERT INTO partitions (topic, number) SELECT $1, n FROM numbers WHERE n < $2
         ON CONFLICT DO NOTHING",
    )
    .bind(topic)
    .bind(partitions)
    .execute(connection)
    .await?;
    Ok(())
}
