//! Event types, with their schema versions and timelines.

use std::collections::HashMap;

use rioni_model::{
    event_type::EventType,
    id::{SubscriptionId, TimelineId},
    name::EventTypeName,
    schema_version::{SchemaVersion, Version},
    subscription::Subscription,
    system_types::SystemType,
    timeline::{Timeline, Timelines},
};
use rioni_runtime::blocking::off_thread;

use super::{
    Intent, Result, Store, TopicJob, damaged,
    row::columns,
    sql::{Sql, params},
    stored::Stored,
    subscriptions, timelines, topic_jobs,
};

/// An event type as the store holds it.
#[derive(Clone, Debug)]
pub struct Registered {
    pub event_type: EventType,
    pub timelines: Timelines,
    /// The registry's revision at its last change.
    pub revision: i64,
    /// Whether a switch of timeline has paused publishing to it.
    pub is_held: bool,
}

/// A committed change, and the work on topics that it leaves.
pub struct Change {
    pub revision: i64,
    pub jobs: Vec<TopicJob>,
}

pub enum Deletion {
    /// With the subscriptions that went along.
    Done(Change, Vec<Subscription>),
    /// The event type has changed since it was read.
    Outdated,
    Subscribed(Vec<SubscriptionId>),
}

/// One timeline, beside its event type.
struct TimelineRow {
    definition: String,
    revision: i64,
    holds: Option<i64>,
    timeline: Timeline,
}

columns!(TimelineRow: definition, revision, holds, timeline);
columns!(Timeline: order, storage, topic, last_offsets, cleaned_up);

impl Store {
    pub async fn event_type(&self, name: &EventTypeName) -> Result<Option<Registered>> {
        const SELECT: &str = "
            SELECT e.definition, e.revision, (SELECT holds FROM switches WHERE event_type = e.name),
                   t.ordinal, t.storage_id, t.topic, t.last_offsets, t.cleaned_up <> 0
            FROM event_types e JOIN timelines t ON t.event_type = e.name WHERE e.name = $1 ORDER BY t.ordinal";
        let rows: Vec<TimelineRow> = self.read().all(SELECT, params![name]).await?;
        let Some(first) = rows.first() else {
            return Ok(None);
        };
        let event_type = EventType::decode(&first.definition)?;
        // The caller may delete or change what this returns, so it must be the right event type.
        if event_type.name != *name {
            let found = event_type.name;
            return Err(damaged(format!("asked for {name}, and got {found}")));
        }
        let revision = first.revision;
        let is_held = first.holds == Some(1);
        let timelines = Timelines::new(rows.into_iter().map(|row| row.timeline).collect())
            .ok_or_else(|| damaged(format!("the timelines of {name} have a gap")))?;
        Ok(Some(Registered {
            event_type,
            timelines,
            revision,
            is_held,
        }))
    }

    /// Sorted by name, here and not in SQL, where the order depends on the database's locale.
    pub async fn event_types(&self) -> Result<Vec<EventType>> {
        const SELECT: &str = "SELECT definition FROM event_types";
        let mut all: Vec<EventType> = self.read().all(SELECT, &[]).await?;
        all.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(all)
    }

    /// A page, in the database's order of names.
    pub async fn event_types_after(&self, name: &str, limit: i64) -> Result<Vec<EventType>> {
        const SELECT: &str =
            "SELECT definition FROM event_types WHERE name > $1 ORDER BY name LIMIT $2";
        let rows: Vec<String> = self.read().all(SELECT, params![name, limit]).await?;
        off_thread(move || rows.iter().map(|text| EventType::decode(text)).collect()).await
    }

    pub async fn event_type_revisions(&self) -> Result<HashMap<String, i64>> {
        const SELECT: &str = "SELECT name, revision FROM event_types";
        let rows: Vec<(String, i64)> = self.read().all(SELECT, &[]).await?;
        Ok(rows.into_iter().collect())
    }

    /// Newest first.
    pub async fn schema_versions(
        &self,
        name: &EventTypeName,
        offset: i64,
        limit: i64,
    ) -> Result<Vec<SchemaVersion>> {
        const SELECT: &str = "SELECT definition FROM schema_versions WHERE event_type = $1 ORDER BY revision DESC LIMIT $2 OFFSET $3";
        self.read().all(SELECT, params![name, limit, offset]).await
    }

    pub async fn schema_version(
        &self,
        name: &EventTypeName,
        version: Version,
    ) -> Result<Option<SchemaVersion>> {
        const SELECT: &str =
            "SELECT definition FROM schema_versions WHERE event_type = $1 AND version = $2";
        let version = version.to_string();
        self.read().optional(SELECT, params![name, &version]).await
    }

    /// Adopts the job's topic. False if the name is taken, or the topic cannot be adopted.
    pub async fn insert_event_type(&self, event_type: &EventType, job: &TopicJob) -> Result<bool> {
        const INSERT: &str = "INSERT INTO event_types (name, revision, partition_count, definition) VALUES ($1, $2, $3, $4)
            ON CONFLICT (name) DO NOTHING";
        let name = &event_type.name;
        let (mut sql, revision) = self.begin_revision().await?;
        let definition = event_type.encode();
        let values = params![name, revision, event_type.partition_count, &definition];
        if sql.execute(INSERT, values).await? == 0
            || !timelines::adopt(&mut sql, name, 1, TimelineId::random(), job).await?
        {
            return Ok(false);
        }
        insert_schema(&mut sql, event_type, revision).await?;
        sql.commit().await?;
        Ok(true)
    }

    /// `None` if the event type has changed since `old` was read.
    pub async fn replace_event_type(
        &self,
        old: &Registered,
        new: &EventType,
    ) -> Result<Option<Change>> {
        let (mut sql, revision) = self.begin_revision().await?;
        let Some(jobs) = redefine(&mut sql, old, new, revision).await? else {
            return Ok(None);
        };
        sql.commit().await?;
        Ok(Some(Change { revision, jobs }))
    }

    /// Takes its subscriptions along, if all of them are `dispensable`.
    pub async fn delete_event_type(
        &self,
        old: &Registered,
        dispensable: fn(&Subscription) -> bool,
    ) -> Result<Deletion> {
        const DELETE: &str = "DELETE FROM event_types WHERE name = $1 AND revision = $2";
        let name = &old.event_type.name;
        let (mut sql, revision) = self.begin_revision().await?;
        subscriptions::lock_event_type(&mut sql, name).await?;
        let (going, staying): (Vec<_>, Vec<_>) = subscriptions::subscribers(&mut sql, name)
            .await?
            .into_iter()
            .partition(dispensable);
        if !staying.is_empty() {
            return Ok(Deletion::Subscribed(
                staying.iter().map(|subscription| subscription.id).collect(),
            ));
        }
        for subscription in &going {
            subscriptions::delete(&mut sql, subscription.id).await?;
        }
        if sql.execute(DELETE, params![name, old.revision]).await? == 0 {
            return Ok(Deletion::Outdated);
        }
        // The redrive type has positions in subscriptions that do not name it.
        if SystemType::Redrive.is(name) {
            sql.run("DELETE FROM positions WHERE event_type = $1", params![name])
                .await?;
        }
        let jobs = plan_topic_jobs(&mut sql, old, Intent::Remove).await?;
        sql.commit().await?;
        Ok(Deletion::Done(Change { revision, jobs }, going))
    }

    /// The counter's row lock makes revisions commit in order.
    pub(super) async fn begin_revision(&self) -> Result<(Sql, i64)> {
        const NEXT: &str = "UPDATE registry SET revision = revision + 1 RETURNING revision";
        let mut sql = self.begin().await?;
        let revision = sql.integer(NEXT, &[]).await?;
        Ok((sql, revision))
    }
}

/// Returns the work that it leaves on `old`'s topics, or `None` if the event type has changed since.
pub(super) async fn redefine(
    sql: &mut Sql,
    old: &Registered,
    new: &EventType,
    revision: i64,
) -> Result<Option<Vec<TopicJob>>> {
    const UPDATE: &str = "UPDATE event_types SET revision = $3, partition_count = $4, definition = $5 WHERE name = $1 AND revision = $2";
    let definition = new.encode();
    let count = new.partition_count;
    let values = params![&new.name, old.revision, revision, count, &definition];
    if sql.execute(UPDATE, values).await? == 0 {
        return Ok(None);
    }
    if new.schema.version != old.event_type.schema.version {
        insert_schema(sql, new, revision).await?;
    }
    if new.options == old.event_type.options {
        return Ok(Some(Vec::new()));
    }
    plan_topic_jobs(sql, old, Intent::Configure).await.map(Some)
}

async fn insert_schema(sql: &mut Sql, event_type: &EventType, revision: i64) -> Result<()> {
    const INSERT: &str = "INSERT INTO schema_versions (event_type, revision, version, definition) VALUES ($1, $2, $3, $4)";
    let version = event_type.schema.version.to_string();
    let definition = event_type.schema.encode();
    let values = params![&event_type.name, revision, &version, &definition];
    sql.run(INSERT, values).await
}

async fn plan_topic_jobs(sql: &mut Sql, of: &Registered, intent: Intent) -> Result<Vec<TopicJob>> {
    let mut planned = Vec::new();
    for timeline in of.timelines.live() {
        planned.push(topic_jobs::plan(sql, &timeline.storage, &timeline.topic, intent).await?);
    }
    Ok(planned)
}
