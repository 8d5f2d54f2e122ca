//! Topics that may differ from the registry, until some node has brought them in line.

use std::time::Duration;

use rioni_model::event_type::EventType;

use super::{
    Result, Store,
    row::columns,
    sql::{Sql, params},
};

/// How long a node has for a job before another takes it over.
const JOB_LEASE: Duration = Duration::from_secs(60);
const REMOVE: &str = "remove";
const REMOVE_IF_EMPTY: &str = "remove_if_empty";

#[derive(Clone, Debug)]
pub struct TopicJob {
    pub storage: String,
    pub topic: String,
    /// Tells this claim from a later one on the same topic.
    due_at: i64,
}

/// What a job allows. Only this record can have a topic removed, never the lack of a timeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Configure,
    Remove,
    /// For a topic that is being made, and so has no events until a timeline adopts it.
    RemoveIfEmpty {
        partitions: u32,
    },
}

/// The event type that has a live timeline on a topic.
pub struct TopicOwner {
    pub event_type: EventType,
    pub is_active: bool,
}

struct IntentRow {
    topic: String,
    intent: String,
    partitions: i64,
}

columns!(IntentRow: topic, intent, partitions);
columns!(TopicJob: storage, topic, due_at);
columns!(TopicOwner: event_type, is_active);

impl Store {
    pub async fn plan_new_topic(
        &self,
        storage: &str,
        topic: &str,
        partitions: u32,
    ) -> Result<TopicJob> {
        let intent = Intent::RemoveIfEmpty { partitions };
        plan(&mut self.write(), storage, topic, intent).await
    }

    /// The row must name the topic, so that the answer to another query cannot pass for it.
    pub async fn topic_owner(&self, topic: &str) -> Result<Option<TopicOwner>> {
        const SELECT: &str = "
            SELECT t.topic, e.definition, t.last_offsets IS NULL
            FROM event_types e JOIN timelines t ON t.event_type = e.name WHERE t.topic = $1 AND t.cleaned_up = 0";
        let row: Option<(String, TopicOwner)> =
            self.read().optional(SELECT, params![topic]).await?;
        Ok(row.and_then(|(named, owner)| (named == topic).then_some(owner)))
    }

    /// `Configure`, unless a row that names the topic says more.
    pub async fn topic_job_intent(&self, topic: &str) -> Result<Intent> {
        const SELECT: &str =
            "SELECT topic, intent, partition_count FROM topic_chores WHERE topic = $1";
        let row: Option<IntentRow> = self.read().optional(SELECT, params![topic]).await?;
        let Some(row) = row.filter(|row| row.topic == topic) else {
            return Ok(Intent::Configure);
        };
        Ok(match (row.intent.as_str(), u32::try_from(row.partitions)) {
            (REMOVE, _) => Intent::Remove,
            (REMOVE_IF_EMPTY, Ok(partitions @ 1..)) => Intent::RemoveIfEmpty { partitions },
            _ => Intent::Configure,
        })
    }

    /// Drops a job that has nothing to configure. The database checks that itself, so a wrong
    /// reply to an earlier query cannot lose a change of retention.
    pub async fn drop_ownerless_topic_job(&self, job: &TopicJob) -> Result<bool> {
        const DROP: &str = "
            DELETE FROM topic_chores WHERE topic = $1 AND due_at = $2 AND intent = 'configure'
            AND NOT EXISTS (SELECT 1 FROM timelines WHERE topic = $1 AND cleaned_up = 0)";
        let mut sql = self.write();
        Ok(sql.execute(DROP, params![&job.topic, job.due_at]).await? == 1)
    }

    /// Takes over one job whose node has failed or died.
    pub async fn claim_overdue_topic_job(&self) -> Result<Option<TopicJob>> {
        const CLAIM: &str = "
            UPDATE topic_chores SET due_at = {now} + $1
            WHERE due_at < {now} AND topic = (SELECT topic FROM topic_chores ORDER BY due_at LIMIT 1)
            RETURNING storage_id, topic, due_at";
        self.write().optional(CLAIM, params![JOB_LEASE]).await
    }

    pub async fn finish_topic_job(&self, job: &TopicJob) -> Result<()> {
        finish(&mut self.write(), job).await.map(drop)
    }
}

pub(super) async fn plan(
    sql: &mut Sql,
    storage: &str,
    topic: &str,
    intent: Intent,
) -> Result<TopicJob> {
    const PLAN: &str = "
        INSERT INTO topic_chores (topic, due_at, storage_id, intent, partition_count) VALUES ($1, {now} + $2, $3, $4, $5)
        ON CONFLICT (topic) DO UPDATE SET due_at = excluded.due_at, intent = excluded.intent RETURNING due_at";
    let (intent, partitions) = match intent {
        Intent::Configure => ("configure", 0),
        Intent::Remove => (REMOVE, 0),
        Intent::RemoveIfEmpty { partitions } => (REMOVE_IF_EMPTY, partitions),
    };
    let due_at = sql
        .integer(PLAN, params![topic, JOB_LEASE, storage, intent, partitions])
        .await?;
    Ok(TopicJob {
        storage: storage.to_owned(),
        topic: topic.to_owned(),
        due_at,
    })
}

/// False if another node has taken the job over.
pub(super) async fn finish(sql: &mut Sql, job: &TopicJob) -> Result<bool> {
    const FINISH: &str = "DELETE FROM topic_chores WHERE topic = $1 AND due_at = $2";
    Ok(sql.execute(FINISH, params![&job.topic, job.due_at]).await? == 1)
}
