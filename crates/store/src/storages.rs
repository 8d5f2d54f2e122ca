//! The registered Kafka clusters.

use std::collections::BTreeMap;

use rioni_model::storage::{KafkaConfiguration, MAX_STORAGES, OWN_STORAGE};

use super::{
    Store, StoreError, from_json,
    sql::{Sql, params},
    to_json,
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
    pub async fn storages(&self) -> Result<BTreeMap<String, KafkaConfiguration>, StoreError> {
        const SELECT: &str = "SELECT id, definition FROM storages";
        let rows: Vec<(String, String)> = self.database.read().all(SELECT, &[]).await?;
        (rows.into_iter())
            .map(|(id, definition)| Ok((id, from_json(&definition)?)))
            .collect()
    }

    pub async fn default_storage(&self) -> Result<String, StoreError> {
        default_storage(&mut self.database.read()).await
    }

    pub async fn insert_storage(
        &self,
        id: &str,
        kafka: &KafkaConfiguration,
        as_default: bool,
    ) -> Result<StorageChange, StoreError> {
        const INSERT: &str = "INSERT INTO storages (id, definition) VALUES ($1, $2)";
        let (mut sql, revision) = self.begin_revision().await?;
        if exists(&mut sql, id).await? {
            return Ok(Err(StorageRefusal::Taken));
        }
        if sql.integer("SELECT count(*) FROM storages", &[]).await? >= MAX_STORAGES {
            return Ok(Err(StorageRefusal::TooMany));
        }
        sql.execute(INSERT, params![id, &to_json(kafka)]).await?;
        if as_default {
            make_default(&mut sql, id).await?;
        }
        sql.commit().await?;
        Ok(Ok(revision))
    }

    pub async fn set_default_storage(&self, id: &str) -> Result<StorageChange, StoreError> {
        let (mut sql, revision) = self.begin_revision().await?;
        if !exists(&mut sql, id).await? {
            return Ok(Err(StorageRefusal::Unknown));
        }
        make_default(&mut sql, id).await?;
        sql.commit().await?;
        Ok(Ok(revision))
    }

    pub async fn delete_storage(&self, id: &str) -> Result<StorageChange, StoreError> {
        const TIMELINES: &str =
            "SELECT count(*) FROM timelines WHERE storage_id = $1 AND cleaned_up = 0";
        let (mut sql, revision) = self.begin_revision().await?;
        if id == OWN_STORAGE || id == default_storage(&mut sql).await? {
            return Ok(Err(StorageRefusal::IsDefault));
        }
        if sql.integer(TIMELINES, params![id]).await? > 0 {
            return Ok(Err(StorageRefusal::InUse));
        }
        if sql
            .execute("DELETE FROM storages WHERE id = $1", params![id])
            .await?
            == 0
        {
            return Ok(Err(StorageRefusal::Unknown));
        }
        // A cluster that is gone for good could never be rid of them. Without its chore, a topic
        // that is being made there cannot be adopted.
        sql.execute(
            "DELETE FROM topic_chores WHERE storage_id = $1",
            params![id],
        )
        .await?;
        sql.commit().await?;
        Ok(Ok(revision))
    }
}

pub(super) async fn exists(sql: &mut Sql, id: &str) -> Result<bool, StoreError> {
    const COUNT: &str = "SELECT count(*) FROM storages WHERE id = $1";
    Ok(id == OWN_STORAGE || sql.integer(COUNT, params![id]).await? > 0)
}

async fn default_storage(sql: &mut Sql) -> Result<String, StoreError> {
    let row = sql
        .optional("SELECT default_storage FROM registry", &[])
        .await?;
    let (id,): (String,) = row.ok_or(sqlx::Error::RowNotFound)?;
    Ok(id)
}

async fn make_default(sql: &mut Sql, id: &str) -> Result<(), StoreError> {
    const UPDATE: &str = "UPDATE registry SET default_storage = $1";
    sql.execute(UPDATE, params![id]).await.map(drop)
}
