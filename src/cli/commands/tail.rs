//! `rioni tail`.

use std::collections::BTreeMap;

use clap::Args;
use reqwest::Method;
use serde_json::{Value, json};

use super::{
    items,
    printer::{Printer, Until},
};
use crate::{
    cli::{
        connection::{Connection, Patience},
        exit::BadInput,
        output::{self, cell},
        values::{self, Start},
    },
    client::{Client, ClientError, Retry},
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
    /// Where a partition without a cursor starts.
    from: Start,
    cursors: BTreeMap<String, Value>,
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
        from,
        cursors: BTreeMap::new(),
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
        let mut heard = false;
        while let Some(batches) = self.printer.receive(&mut stream).await? {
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
        let all = self
            .client
            .get(&["event-types", &self.name, "partitions"], &[])
            .await?;
        let names = items(&all).map(|found| cell(&found["partition"]));
        let new = names.filter(|name| {
            !self.cursors.contains_key(name)
                && self.partition.as_ref().is_none_or(|only| only == name)
        });
        let starts: Vec<_> = new
            .map(|name| json!({"partition": name, "offset": self.from.to_string(), "shift": 0}))
            .collect();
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
