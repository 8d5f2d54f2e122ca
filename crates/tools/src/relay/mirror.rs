//! Makes the target like the source, and keeps it so: its schemas and its partitions.

use std::{convert::Infallible, time::Duration};

use anyhow::{Context, ensure};
use rioni_client::{ClientError, EventTypeClient, views::Schema};
use rioni_terminal::exit::BadInput;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{
    compaction::Compaction,
    peer::{Peer, is_transient},
};
use crate::endpoint::{create_event_type, open_definition};

const FOLLOW_INTERVAL: Duration = Duration::from_secs(10);

pub struct Mirror {
    source: Peer,
    target: Peer,
    may_change: bool,
    /// The source's latest schema when they were last compared. The lock keeps changes in order.
    compared: Mutex<Schema>,
    pub compaction: Compaction,
}

pub async fn create(source: &Peer, target: &Peer) -> anyhow::Result<()> {
    let partitions = source.partitions().await?;
    match (source, target) {
        (Peer::Topic(source), Peer::Topic(target)) => {
            target.create(partitions, source.policy().await?).await?
        }
        (Peer::Bus(source, _), Peer::Topic(target)) => {
            let policy = match source.get().await?.cleanup_policy() {
                "compact" => "compact",
                "compact_and_delete" => "compact,delete",
                _ => "delete",
            };
            let settings = [("cleanup.policy".to_owned(), policy.to_owned())];
            target.create(partitions, settings.into()).await?;
        }
        (Peer::Topic(_), Peer::Bus(target, _)) => {
            let mut wanted = open_definition(&target.name);
            wanted.set("partition_count", partitions);
            target.client.adapt(&mut wanted).await?;
            create_event_type(target, &wanted).await?;
        }
        (Peer::Bus(source, _), Peer::Bus(target, _)) => {
            copy_event_type(source, target, partitions).await?
        }
    }
    tracing::info!(partitions, "created the target");
    Ok(())
}

/// Goes through the source's versions in order, so that they get the same numbers.
async fn copy_event_type(
    source: &EventTypeClient,
    target: &EventTypeClient,
    partitions: u32,
) -> anyhow::Result<()> {
    let mut wanted = source.get().await?;
    let versions = source.schemas().await?;
    let (first, later) = versions.split_first().context("the source has no schema")?;
    wanted.set("name", &target.name);
    if wanted.source_topic().is_some() {
        // The copy has a topic of its own, with the target's usual retention.
        wanted.set("source", ());
        wanted.set("options", ());
    }
    wanted.set("partition_count", partitions);
    (target.client.adapt(&mut wanted).await).context("cannot make it like the source")?;
    let mode = wanted.json["compatibility_mode"].clone();
    let rule = wanted.compatibility_rule().map(str::to_owned);
    wanted.set("schema", first.clone().for_another_bus());
    if !later.is_empty() {
        // Its mode may have been laxer when its schema changed.
        wanted.set("compatibility_mode", "none");
        wanted.set("compatibility_rule", ());
    }
    if !create_event_type(target, &wanted).await? || later.is_empty() {
        return Ok(());
    }
    add_schemas(target, later).await?;
    wanted.set("schema", later.last().cloned().map(Schema::for_another_bus));
    // Nakadi tightens the mode only by one step at a time.
    let steps = ["none", "forward", "compatible"];
    let count = steps.iter().position(|step| mode == *step).unwrap_or(0);
    for step in &steps[1..=count] {
        wanted.set("compatibility_mode", step);
        target.update(&wanted, false).await?;
    }
    if let Some(rule) = rule {
        wanted.set("compatibility_rule", rule);
        target.update(&wanted, false).await?;
    }
    Ok(())
}

impl Mirror {
    pub fn new(source: Peer, target: Peer, may_change: bool) -> Self {
        Self {
            source,
            target,
            may_change,
            compared: Mutex::default(),
            compaction: Compaction::default(),
        }
    }

    pub async fn keep_following(&self) -> anyhow::Result<Infallible> {
        loop {
            tokio::time::sleep(FOLLOW_INTERVAL).await;
            match self.follow().await {
                Err(error) if !is_transient(&error) => return Err(error),
                _ => {}
            }
        }
    }

    pub async fn follow(&self) -> anyhow::Result<()> {
        let mut compared = self.compared.lock().await;
        if let Peer::Bus(source, _) = &self.source {
            let current = source.get().await?;
            self.compaction.compare(&current, &self.target).await?;
            let latest = current.schema();
            if let Peer::Bus(target, _) = &self.target
                && latest != *compared
            {
                self.follow_schemas(source, target).await?;
                *compared = latest;
            }
        }
        let (wanted, found) = tokio::try_join!(self.source.partitions(), self.target.partitions())?;
        if wanted <= found {
            return Ok(());
        }
        let is_grown = self.may_change && unless_refused(self.grow(wanted).await, "partitions")?;
        // Without replication a bus chooses the partition itself.
        ensure!(
            is_grown || matches!(self.target, Peer::Bus(_, None)),
            BadInput(format!(
                "the source has {wanted} partitions, and the target only {found}\n\
                 Repartition the target, or let the relay do so: on a bus, that takes the right to write the gateway's settings"
            ))
        );
        Ok(())
    }

    async fn grow(&self, partitions: u32) -> anyhow::Result<()> {
        match &self.target {
            Peer::Bus(bus, _) => _ = bus.repartition(partitions).await?,
            Peer::Topic(topic) => topic.grow(partitions).await?,
        }
        tracing::info!(partitions, "added partitions to the target");
        Ok(())
    }

    async fn follow_schemas(
        &self,
        source: &EventTypeClient,
        target: &EventTypeClient,
    ) -> anyhow::Result<()> {
        let (ours, theirs) = tokio::try_join!(source.schemas(), target.schemas())?;
        for version in ours.iter().filter(|it| it.kind() == "avro_schema") {
            let namesake = theirs.iter().find(|it| it.version() == version.version());
            ensure!(
                namesake.is_none_or(|other| is_same(version, other)),
                BadInput(format!(
                    "version {} is another schema at the target, which would misread its events",
                    json!(version.version())
                ))
            );
        }
        // The versions that the source has after the last one of the target's, in their order.
        let mut rest = &ours[..];
        for other in &theirs {
            if let Some(found) = rest.iter().position(|version| is_same(version, other)) {
                rest = &rest[found + 1..];
            }
        }
        if rest.len() == ours.len() {
            tracing::warn!("the target has none of the source's schemas, so they are not followed");
        } else if self.may_change {
            unless_refused(add_schemas(target, rest).await, "schema")?;
        }
        Ok(())
    }
}

/// A target that will not change may still take the events.
fn unless_refused(change: anyhow::Result<()>, what: &str) -> anyhow::Result<bool> {
    let status =
        |error: &anyhow::Error| Some(error.downcast_ref::<ClientError>()?.status()?.as_u16());
    match change {
        Err(error) if matches!(status(&error), Some(403 | 422)) => {
            tracing::warn!(%error, "the target does not follow the source's {what}");
            Ok(false)
        }
        changed => changed.map(|()| true),
    }
}

fn is_same(one: &Schema, other: &Schema) -> bool {
    let parsed = |version: &Schema| serde_json::from_str::<Value>(version.text()).ok();
    one.kind() == other.kind() && parsed(one) == parsed(other)
}

async fn add_schemas(target: &EventTypeClient, versions: &[Schema]) -> anyhow::Result<()> {
    for version in versions {
        target
            .add_schema(&version.clone().for_another_bus())
            .await?;
        tracing::info!(version = %json!(version.version()), "gave the target a schema of the source");
    }
    Ok(())
}
