//! The registered Kafka clusters.

use std::collections::BTreeMap;

use rioni_model::storage::{KafkaConfiguration, MAX_STORAGES, OWN_STORAGE};

use super::{
    Result, Store,
    sql::{Sql, params},
    stored::Stored,
};

/// A change that was made, with the registry's new revision, or why not.
pub type StorageChange = Result<i64, StorageRefusal>;

#[derive(Clone, Copy, Debug)]
pub enum StorageRefusal {
    Unknown,
    Taken,
    TooMany,
    IsDefault,
    InUse,
}

impl Store {
    pub async fn storages(&self) -> Result<BTreeMap<String, KafkaConfiguration>> {
        const SELECT: &str = "SELECT id, definition FROM storages";
        let rows: Vec<(String, KafkaConfiguration)> = self.read().all(SELECT, &[]).await?;
        Ok(rows.into_iter().collect())
    }

    pub async fn default_storage(&self) -> Result<String> {
        default_storage(&mut self.read()).await
    }

    pub async fn insert_storage(
        &self,
        id: &str,
        kafka: &KafkaConfiguration,
        as_default: bool,
    ) -> Result<StorageChange> {
        const INSERT: &str = "INSERT INTO storages (id, definition) VALUES ($1, $2)";
        let (mut sql, revision) = self.begin_revision().await?;
        if exists(&mut sql, id).await? {
            return Ok(Err(StorageRefusal::Taken));
        }
        if sql.integer("SELECT count(*) FROM storages", &[]).await? >= MAX_STORAGES {
            return Ok(Err(StorageRefusal::TooMany));
        }
        sql.run(INSERT, params![id, &kafka.encode()]).await?;
        if as_default {
            make_default(&mut sql, id).await?;
        }
        sql.commit().await?;
        Ok(Ok(revision))
    }

    pub async fn set_default_storage(&self, id: &str) -> Result<StorageChange> {
        let (mut sql, revision) = self.begin_revision().await?;
        if !exists(&mut sql, id).await? {
            return Ok(Err(StorageRefusal::Unknown));
        }
        make_default(&mut sql, id).await?;
        sql.commit().await?;
        Ok(Ok(revision))
    }

    pub async fn delete_storage(&self, id: &str) -> Result<StorageChange> {
        const TIMELINES: &str =
            "SELECT count(*) FROM timelines WHERE storage_id = $1 AND cleaned_up = 0";
        const DELETE: &str = "DELETE FROM storages WHERE id = $1";
        const DELETE_JOBS: &str = "DELETE FROM topic_chores WHERE storage_id = $1";
        let (mut sql, revision) = self.begin_revision().await?;
        if id == OWN_STORAGE || id == default_storage(&mut sql).await? {
            return Ok(Err(StorageRefusal::IsDefault));
        }
        if sql.integer(TIMELINES, params![id]).await? > 0 {
            return Ok(Err(StorageRefusal::InUse));
        }
        if sql.execute(DELETE, params![id]).await? == 0 {
            return Ok(Err(StorageRefusal::Unknown));
        }
        // Jobs on a cluster that is gone for good could never finish. Without its job, a topic
        // that is being made there cannot be adopted.
        sql.run(DELETE_JOBS, params![id]).await?;
        sql.commit().await?;
        Ok(Ok(revision))
    }
}

pub(super) async fn exists(sql: &mut Sql, id: &str) -> Result<bool> {
    const COUNT: &str = "SELECT count(*) FROM storages WHERE id = $1";
    Ok(id == OWN_STORAGE || sql.integer(COUNT, params![id]).await? > 0)
}

async fn default_storage(sql: &mut Sql) -> Result<String> {
    sql.one("SELECT default_storage FROM registry", &[]).await
}

async fn make_default(sql: &mut Sql, id: &str) -> Result<()> {
    const UPDATE: &str = "UPDATE registry SET default_storage = $1";
    sql.run(UPDATE, params![id]).await
}
