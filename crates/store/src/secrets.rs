//! Webhooks' secrets as texts, and which keys the nodes have for them. The bus seals and opens them.

use rioni_model::id::SubscriptionId;

use super::{
    Result, Store,
    sql::{Database, params},
};

impl Store {
    /// The other nodes hear of them with this node's lease.
    pub fn with_secret_keys(self, ids: &[&str]) -> Self {
        Self {
            secret_keys: ids.join(",").into(),
            ..self
        }
    }

    /// The ids of each running node's keys, in its own order.
    pub async fn secret_keys_of_nodes(&self) -> Result<Vec<Vec<String>>> {
        const SELECT: &str = "SELECT DISTINCT secret_keys FROM nodes WHERE publish_lease_end > {now} OR stream_lease_end > {now}";
        let lists: Vec<String> = self.read().all(SELECT, &[]).await?;
        let ids = |list: &String| list.split_terminator(',').map(str::to_owned).collect();
        Ok(lists.iter().map(ids).collect())
    }

    /// How many webhooks' secrets start with each text of that length, among those that start with `prefix`.
    pub async fn count_secrets(&self, prefix: &str, length: usize) -> Result<Vec<(String, i64)>> {
        const SELECT: &str = "
            SELECT substr(secrets, 1, CAST($2 AS INTEGER)), count(*) FROM deliveries WHERE substr(secrets, 1, length($1)) = $1 GROUP BY 1";
        self.read()
            .all(SELECT, params![prefix, length as i64])
            .await
    }

    /// The next few secrets that do not start with `prefix`.
    pub async fn secrets_without(
        &self,
        prefix: &str,
        after: SubscriptionId,
    ) -> Result<Vec<(SubscriptionId, String)>> {
        const SELECT: &str = "
            SELECT subscription_id, secrets FROM deliveries WHERE substr(secrets, 1, length($1)) <> $1 AND subscription_id > $2
            ORDER BY subscription_id LIMIT 100";
        self.read().all(SELECT, params![prefix, after]).await
    }

    /// Does nothing if they have changed meanwhile.
    pub async fn replace_secrets(&self, id: SubscriptionId, old: &str, new: &str) -> Result<()> {
        const REPLACE: &str =
            "UPDATE deliveries SET secrets = $3 WHERE subscription_id = $1 AND secrets = $2";
        let Some(mut locked) = self.lock_subscription(id).await? else {
            return Ok(());
        };
        locked.sql.run(REPLACE, params![id, old, new]).await?;
        locked.sql.commit().await
    }

    /// Rewrites the embedded store's file, whose free space may hold what has been replaced.
    pub async fn scrub(&self) -> Result<()> {
        if let Database::Sqlite { writer, .. } = &self.database {
            let scrub = sqlx::raw_sql("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)");
            scrub.execute(&writer.connections).await?;
        }
        Ok(())
    }
}
