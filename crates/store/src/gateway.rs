//! The gateway's settings.

use rioni_model::gateway::Gateway;

use super::{
    Store, StoreError, from_json,
    sql::{Sql, params},
    to_json,
};

impl Store {
    pub async fn gateway(&self) -> Result<Gateway, StoreError> {
        read(&mut self.database.read()).await
    }

    /// Returns the new revision, or `None` if the settings have changed since `old` was read.
    pub async fn replace_gateway(
        &self,
        old: &Gateway,
        new: &Gateway,
    ) -> Result<Option<i64>, StoreError> {
        let (mut sql, revision) = self.begin_revision().await?;
        if read(&mut sql).await? != *old {
            return Ok(None);
        }
        sql.execute("UPDATE registry SET gateway = $1", params![&to_json(new)])
            .await?;
        sql.commit().await?;
        Ok(Some(revision))
    }
}

async fn read(sql: &mut Sql) -> Result<Gateway, StoreError> {
    let (text,): (String,) = sql
        .optional("SELECT gateway FROM registry", &[])
        .await?
        .ok_or(sqlx::Error::RowNotFound)?;
    from_json(&text)
}
