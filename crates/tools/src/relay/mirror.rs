//! Makes the target like the source, and keeps it so: its schemas and its partitions.

use std::{convert::Infallible, time::Duration};

use anyhow::{Context, ensure};
use reqwest::{Method, StatusCode};
use rioni_client::ClientError;
use rioni_terminal::{exit::BadInput, items};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{
    compaction::Compaction,
    site::{Site, may_pass},
};
use crate::end::BusEnd;

const FOLLOW_INTERVAL: Duration = Duration::from_secs(10);
const PAGE: usize = 100;

pub struct Mirror {
    source: Site,
    target: Site,
    may_change: bool,
    /// The source's latest schema when they were last compared. The lock keeps changes in order.
    compared: Mutex<Value>,
    pub compaction: Compaction,
}

pub async fn create(source: &Site, target: &Site) -> anyhow::Result<()> {
    let partitions = source.partitions().await?;
    match (source, target) {
        (Site::Topic(source), Site::Topic(target)) => {
            target.create(partitions, source.policy().await?).await?
        }
        (Site::Bus(source, _), Site::Topic(target)) => {
            let policy = match definition(source).await?["cleanup_policy"].as_str() {
                Some("compact") => "compact",
                Some("compact_and_delete") => "compact,delete",
                _ => "delete",
            };
            target
                .create(
                    partitions,
                    [("cleanup.policy".to_owned(), policy.to_owned())].into(),
                )
                .await?;
        }
        (Site::Topic(_), Site::Bus(target, _)) => {
            let mut wanted = BusEnd::open_definition(&target.name);
            wanted["partition_count"] = partitions.into();
            target.client.adapt(&mut wanted).await?;
            target.create(&wanted).await?;
        }
        (Site::Bus(source, _), Site::Bus(target, _)) => {
            copy_event_type(source, target, partitions).await?
        }
    }
    tracing::info!(partitions, "created the target");
    Ok(())
}

/// Goes through the source's versions in order, so that they get the same numbers.
async fn copy_event_type(source: &BusEnd, target: &BusEnd, partitions: u32) -> anyhow::Result<()> {
    let (mut wanted, versions) = (definition(source).await?, schemas(source).await?);
    let (first, later) = versions.split_first().context("the source has no schema")?;
    wanted["name"] = target.name.as_str().into();
    wanted["partition_count"] = partitions.into();
    (target.client.adapt(&mut wanted).await).context("cannot make it like the source")?;
    let (mut start, mode) = (wanted.clone(), wanted["compatibility_mode"].take());
    start["schema"] = first.clone();
    // Its mode may have been laxer when its schema changed.
    start["compatibility_mode"] = if later.is_empty() {
        mode.clone()
    } else {
        "none".into()
    };
    if !target.create(&start).await? || later.is_empty() {
        return Ok(());
    }
    add_schemas(target, later).await?;
    wanted["schema"] = later.last().cloned().unwrap_or_default();
    // Nakadi tightens the mode only by one step at a time.
    let steps = ["none", "forward", "compatible"];
    let count = steps.iter().position(|step| mode == *step).unwrap_or(0);
    for step in &steps[1..=count] {
        wanted["compatibility_mode"] = (*step).into();
        target
            .client
            .call(target.request(Method::PUT, &[]).json(&wanted))
            .await?;
    }
    Ok(())
}

impl Mirror {
    pub fn new(source: Site, target: Site, may_change: bool) -> Self {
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
                Err(error) if !may_pass(&error) => return Err(error),
                _ => {}
            }
        }
    }

    pub async fn follow(&self) -> anyhow::Result<()> {
        let mut compared = self.compared.lock().await;
        if let Site::Bus(source, _) = &self.source {
            let mut current = definition(source).await?;
            self.compaction.compare(&current, &self.target).await?;
            let latest = current["schema"].take();
            if let Site::Bus(target, _) = &self.target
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
            is_grown || matches!(self.target, Site::Bus(_, None)),
            BadInput(format!(
                "the source has {wanted} partitions, and the target only {found}"
            ))
        );
        Ok(())
    }

    async fn grow(&self, partitions: u32) -> anyhow::Result<()> {
        match &self.target {
            Site::Bus(end, _) => {
                let request = end.request(Method::PUT, &["partition-count"]);
                end.client
                    .call(request.json(&json!({"partition_count": partitions})))
                    .await?;
            }
            Site::Topic(topic) => topic.grow(partitions).await?,
        }
        tracing::info!(partitions, "added partitions to the target");
        Ok(())
    }

    async fn follow_schemas(&self, source: &BusEnd, target: &BusEnd) -> anyhow::Result<()> {
        let (ours, theirs) = tokio::try_join!(schemas(source), schemas(target))?;
        for version in ours
            .iter()
            .filter(|version| version["type"] == "avro_schema")
        {
            let namesake = theirs
                .iter()
                .find(|other| other["version"] == version["version"]);
            ensure!(
                namesake.is_none_or(|other| is_same(version, other)),
                BadInput(format!(
                    "version {} is another schema at the target, which would misread its events",
                    version["version"]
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
    let status = |error: &anyhow::Error| error.downcast_ref().and_then(ClientError::status);
    match change {
        Err(error)
            if matches!(
                status(&error),
                Some(StatusCode::FORBIDDEN | StatusCode::UNPROCESSABLE_ENTITY)
            ) =>
        {
            tracing::warn!(%error, "the target does not follow the source's {what}");
            Ok(false)
        }
        changed => changed.map(|()| true),
    }
}

fn is_same(one: &Value, other: &Value) -> bool {
    let parsed = |version: &Value| serde_json::from_str::<Value>(version["schema"].as_str()?).ok();
    one["type"] == other["type"] && parsed(one) == parsed(other)
}

async fn add_schemas(target: &BusEnd, versions: &[Value]) -> anyhow::Result<()> {
    for version in versions {
        let body = json!({"type": version["type"], "schema": version["schema"]});
        target
            .client
            .call(target.request(Method::POST, &["schemas"]).json(&body))
            .await?;
        tracing::info!(version = %version["version"], "gave the target a schema of the source");
    }
    Ok(())
}

async fn definition(end: &BusEnd) -> Result<Value, ClientError> {
    end.client.parse(end.request(Method::GET, &[])).await
}

/// Oldest first.
async fn schemas(end: &BusEnd) -> Result<Vec<Value>, ClientError> {
    let mut all = Vec::new();
    loop {
        let request = end
            .request(Method::GET, &["schemas"])
            .query(&[("offset", all.len()), ("limit", PAGE)]);
        let (page, before): (Value, _) = (end.client.parse(request).await?, all.len());
        all.extend(items(&page["items"]).cloned());
        if all.len() - before < PAGE {
            all.reverse();
            return Ok(all);
        }
    }
}
