//! `rioni tail`.

use std::collections::BTreeMap;

use clap::Args;
use reqwest::Method;
use rioni_client::{Client, ClientError, Retry};
use rioni_terminal::{
    connection::{Connection, Patience},
    exit::BadInput,
    items,
    output::{self, cell},
    values::{self, Start},
};
use serde_json::{Value, json};

use super::{
    backlog::Backlog,
    printer::{Printer, Until},
};

/// Each reconnect picks up partitions that have been added.
const STREAM_SECONDS: u32 = 300;

#[derive(Args)]
pub struct Arguments {
    /// The event type
    #[arg(value_parser = values::name)]
    name: String,
    /// begin, end, a time in RFC 3339, or an age such as 10m
    #[arg(long, default_value = "end", value_parser = values::start, value_name = "START")]
    from: Start,
    /// Only this partition
    #[arg(long)]
    partition: Option<String>,
    /// Only events for which this CEL expression is true, such as 'event.total > 100'
    #[arg(long, value_name = "CEL")]
    filter: Option<String>,
    #[command(flatten)]
    until: Until,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    connection: Connection,
}

struct Tail {
    client: Client,
    name: String,
    partition: Option<String>,
    filter: Option<String>,
    /// Those of the last stream, which a reconnect must not print again.
    warnings: Vec<String>,
    /// Where a partition without a cursor starts.
    from: Start,
    cursors: BTreeMap<String, Value>,
    backlog: Backlog,
    printer: Printer,
    retry: Retry,
}

pub async fn run(
    Arguments {
        name,
        from,
        partition,
        filter,
        until,
        patience,
        connection,
    }: Arguments,
) -> anyhow::Result<()> {
    let (printer, retry) = (
        Printer::new(until),
        Retry::new(patience.retry_for, output::warn),
    );
    let mut tail = Tail {
        client: connection.client()?,
        name,
        partition,
        filter,
        warnings: Vec::new(),
        from,
        cursors: BTreeMap::new(),
        backlog: Backlog::default(),
        printer,
        retry,
    };
    while !tail.printer.is_done() {
        if let Err(error) = tail.follow().await {
            tail.retry.after(error.downcast::<ClientError>()?).await?;
        }
    }
    Ok(())
}

impl Tail {
    async fn follow(&mut self) -> anyhow::Result<()> {
        if self.filter.is_some() {
            self.client.require("a filter").await?;
        }
        self.cover_partitions().await?;
        let request = self
            .client
            .request(Method::GET, &["event-types", &self.name, "events"]);
        let mut request = request
            .query(&self.printer.stream_limit())
            .query(&[("stream_timeout", STREAM_SECONDS)]);
        if let Some(filter) = &self.filter {
            // Keep-alives bring word of failures, which a mistyped member should not wait long for.
            request = request.query(&[("filter", filter.as_str()), ("batch_flush_timeout", "1")]);
        }
        let cursors = Value::from_iter(self.cursors.values().cloned());
        let mut stream = self
            .client
            .stream(request.header("x-nakadi-cursors", cursors.to_string()))
            .await?;
        if stream.warnings != self.warnings {
            stream.warnings.iter().for_each(|text| output::warn(text));
            self.warnings.clone_from(&stream.warnings);
        }
        let mut heard = false;
        loop {
            let Some(batches) = self.printer.receive(&mut stream).await? else {
                let cursors = Vec::from_iter(self.cursors.values());
                let is_behind = self.backlog.lies_after(&self.client, &self.name, &cursors);
                if !self.printer.waits_for_backlog(is_behind).await? {
                    break;
                }
                if self.filter.is_none() {
                    // Only under a filter do cursors move past tombstones and others' events.
                    self.filter = Some("true".to_owned());
                    return Ok(());
                }
                continue;
            };
            if batches.iter().any(|batch| !batch.events.is_empty()) {
                self.backlog = Backlog::default();
            }
            heard = true;
            self.retry.succeeded();
            self.printer.print(&batches).await?;
            for batch in batches.iter().filter(|batch| !batch.info.is_null()) {
                let (partition, note) = (&batch.cursor["partition"], &batch.info["debug"]);
                output::warn(&format!("partition {}: {}", cell(partition), cell(note)));
            }
            self.cursors.extend(
                batches
                    .into_iter()
                    .map(|batch| (cell(&batch.cursor["partition"]), batch.cursor)),
            );
        }
        if !heard && !self.printer.is_done() {
            return Err(
                ClientError::Broken("the stream ended before its first line".to_owned()).into(),
            );
        }
        Ok(())
    }

    /// Starts become fixed offsets at once, so that a reconnect misses nothing.
    async fn cover_partitions(&mut self) -> anyhow::Result<()> {
        if let Start::Time(_) = self.from {
            self.client.require("starting at a time").await?;
        }
        let ends = self.client.ends(&self.name).await?;
        let new = ends.into_iter().filter(|(name, _)| {
            !self.cursors.contains_key(name)
                && self.partition.as_ref().is_none_or(|only| only == name)
        });
        let start = |(name, end): (String, String)| {
            let offset = match self.from {
                Start::End => end,
                other => other.to_string(),
            };
            json!({"partition": name, "offset": offset, "shift": 0})
        };
        let starts = Vec::from_iter(new.map(start));
        if !starts.is_empty() {
            let fixed = self
                .client
                .send(
                    Method::POST,
                    &["event-types", &self.name, "shifted-cursors"],
                    &starts.into(),
                )
                .await?
                .body;
            self.cursors
                .extend(items(&fixed).map(|cursor| (cell(&cursor["partition"]), cursor.clone())));
        }
        if self.cursors.is_empty() {
            return Err(BadInput(format!("{} has no such partition", self.name)).into());
        }
        self.from = Start::Begin;
        Ok(())
    }
}
