//! The gateway's settings.

use rioni_model::gateway::Gateway;

use super::{Result, Store, sql::params, stored::Stored};

const SELECT: &str = "SELECT gateway FROM registry";

impl Store {
    pub async fn gateway(&self) -> Result<Gateway> {
        self.read().one(SELECT, &[]).await
    }

    /// Returns the new revision, or `None` if the settings have changed since `old` was read.
    pub async fn replace_gateway(&self, old: &Gateway, new: &Gateway) -> Result<Option<i64>> {
        let (mut sql, revision) = self.begin_revision().await?;
        if sql.one::<Gateway>(SELECT, &[]).await? != *old {
            return Ok(None);
        }
        sql.run("UPDATE registry SET gateway = $1", params![&new.encode()])
            .await?;
        sql.commit().await?;
        Ok(Some(revision))
    }
}
