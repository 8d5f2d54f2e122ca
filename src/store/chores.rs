//! Topics that may differ from the registry, until some node has brought them in line.

use std::time::Duration;

use super::{
    Store, StoreError,
    sql::{Sql, params},
};

/// How long a node has for a chore before another takes it over.
const TURN: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Chore {
    pub storage: String,
    pub topic: String,
    /// Tells this turn from a later one on the same topic.
    due_at: i64,
}

impl Store {
    pub async fn plan_chore(&self, storage: &str, topic: &str) -> Result<Chore, StoreError> {
        plan(&mut self.database.write(), storage, topic).await
    }

    /// Takes over one chore whose node has failed or died.
    pub async fn claim_overdue_chore(&self) -> Result<Option<Chore>, StoreError> {
        const CLAIM: &str = "
            UPDATE topic_chores SET due_at = {now} + $1
            WHERE due_at < {now} AND topic = (SELECT topic FROM topic_chores ORDER BY due_at LIMIT 1)
            RETURNING storage_id, topic, due_at";
        let row = self.database.write().optional(CLAIM, params![TURN]).await?;
        Ok(row.map(|(storage, topic, due_at)| Chore {
            storage,
            topic,
            due_at,
        }))
    }

    pub async fn finish_chore(&self, chore: &Chore) -> Result<(), StoreError> {
        finish(&mut self.database.write(), chore).await.map(drop)
    }
}

pub(super) async fn plan(sql: &mut Sql, storage: &str, topic: &str) -> Result<Chore, StoreError> {
    const PLAN: &str = "
        INSERT INTO topic_chores (topic, due_at, storage_id) VALUES ($1, {now} + $2, $3)
        ON CONFLICT (topic) DO UPDATE SET due_at = excluded.due_at RETURNING due_at";
    let due_at = sql.integer(PLAN, params![topic, TURN, storage]).await?;
    Ok(Chore {
        storage: storage.to_owned(),
        topic: topic.to_owned(),
        due_at,
    })
}

/// False if another node has taken the chore over.
pub(super) async fn finish(sql: &mut Sql, chore: &Chore) -> Result<bool, StoreError> {
    const FINISH: &str = "DELETE FROM topic_chores WHERE topic = $1 AND due_at = $2";
    Ok(sql
        .execute(FINISH, params![&chore.topic, chore.due_at])
        .await?
        == 1)
}
