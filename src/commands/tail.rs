//! `rioni tail`.

use std::collections::BTreeMap;

use anyhow::ensure;
use clap::Args;
use rioni_api::{ShiftQuery, StreamParameters, Until};
use rioni_client::{Batch, ClientError, EventTypeClient, Retry, Start, views::StreamCursor};
use rioni_model::{cursor::Cursor, replica::position};
use rioni_terminal::{
    connection::{Connection, RetryFlags},
    exit::{BadInput, Usage},
    output::{self, cell},
    values,
};

use super::{
    backlog::Backlog,
    printer::{PrintFlags, Printer},
};

/// Each reconnect picks up partitions that have been added.
const STREAM_SECONDS: i32 = 300;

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
    flags: PrintFlags,
    #[command(flatten)]
    retry: RetryFlags,
    #[command(flatten)]
    connection: Connection,
}

struct Tail {
    event_type: EventTypeClient,
    partition: Option<String>,
    filter: Option<String>,
    /// Those of the last stream, which a reconnect must not print again.
    warnings: Vec<String>,
    /// Where a partition without a cursor starts.
    from: Start,
    cursors: BTreeMap<String, StreamCursor>,
    /// With `--until end`. Each reconnect would find later ones.
    first_ends: Option<BTreeMap<String, String>>,
    backlog: Backlog,
    printer: Printer,
    retry: Retry,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    if let (Start::Time(from), Some(Until::Time(until))) = (arguments.from, arguments.flags.until) {
        ensure!(from <= until, Usage("--until is earlier than --from"));
    }
    let client = arguments.connection.client()?;
    arguments.flags.require_of(&client).await?;
    let mut tail = Tail {
        event_type: client.event_type(&arguments.name),
        first_ends: None,
        partition: arguments.partition,
        filter: arguments.filter,
        warnings: Vec::new(),
        from: arguments.from,
        cursors: BTreeMap::new(),
        backlog: Backlog::default(),
        printer: Printer::new(arguments.flags),
        retry: Retry::new(arguments.retry.retry_for, output::warn),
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
            self.event_type.client.require("a filter").await?;
        }
        self.cover_partitions().await?;
        let parameters = StreamParameters {
            stream_timeout: Some(STREAM_SECONDS),
            // Keep-alives report a filter's failures, so a mistyped member shows within a second.
            batch_flush_timeout: self.filter.as_ref().map(|_| 1),
            ..self.printer.parameters()
        };
        let cursors = Vec::from_iter(self.cursors.values());
        let filter = self.filter.as_deref();
        let mut stream = self.event_type.stream(&cursors, parameters, filter).await?;
        if stream.warnings != self.warnings {
            output::warn_all(&stream.warnings);
            self.warnings.clone_from(&stream.warnings);
        }
        let mut heard = false;
        loop {
            let Some(mut batches) = self.printer.receive(&mut stream).await? else {
                let cursors = Vec::from_iter(self.cursors.values());
                let is_behind = self.backlog.lies_after(&self.event_type, &cursors);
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
            batches.retain(|batch| batch.events.is_empty() || !self.is_past_end(&batch.cursor));
            if batches.iter().any(|batch| !batch.events.is_empty()) {
                self.backlog = Backlog::default();
            }
            heard = true;
            self.retry.succeeded();
            self.printer.print(&batches).await?;
            for Batch { cursor, info, .. } in batches.into_iter().filter(|it| !it.reaches_end()) {
                let partition = cursor.partition().to_owned();
                if !info.is_null() {
                    output::warn(&format!("partition {partition}: {}", cell(&info["debug"])));
                }
                self.cursors.insert(partition, cursor);
            }
        }
        if !heard && !self.printer.is_done() {
            return Err(
                ClientError::Broken("the stream ended before its first line".to_owned()).into(),
            );
        }
        Ok(())
    }

    fn is_past_end(&self, cursor: &StreamCursor) -> bool {
        self.first_ends.as_ref().is_some_and(|ends| {
            let end = ends.get(cursor.partition()).and_then(|end| position(end));
            position(cursor.offset()) > end
        })
    }

    /// Starts become fixed offsets at once, so that a reconnect misses nothing.
    async fn cover_partitions(&mut self) -> anyhow::Result<()> {
        if let Start::Time(_) = self.from {
            self.event_type.client.require("starting at a time").await?;
        }
        let ends = self.event_type.ends().await?;
        if self.printer.parameters().until == Some(Until::End) {
            self.first_ends.get_or_insert_with(|| ends.clone());
        }
        let new = ends.into_iter().filter(|(name, _)| {
            !self.cursors.contains_key(name)
                && self.partition.as_ref().is_none_or(|only| only == name)
        });
        let start = |(partition, end): (String, String)| {
            let offset = match self.from {
                Start::End => end,
                other => other.to_string(),
            };
            ShiftQuery {
                cursor: Cursor { partition, offset },
                shift: Some(0),
            }
        };
        let starts = Vec::from_iter(new.map(start));
        if !starts.is_empty() {
            for cursor in self.event_type.shift_cursors(&starts).await? {
                self.cursors.insert(cursor.partition().to_owned(), cursor);
            }
        }
        if self.cursors.is_empty() {
            let name = &self.event_type.name;
            return Err(BadInput(format!("{name} has no such partition")).into());
        }
        self.from = Start::Begin;
        Ok(())
    }
}
