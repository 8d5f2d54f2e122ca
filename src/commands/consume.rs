//! `rioni consume`.

use std::{collections::BTreeMap, convert::Infallible, time::Duration};

use anyhow::{bail, ensure};
use clap::Args;
use rioni_api::FlowParameters;
use rioni_client::{Batch, ClientError, Retry, SubscriptionClient, views::StreamCursor};
use rioni_terminal::{
    connection::{Connection, RetryFlags},
    exit::Usage,
    output,
};
use tokio::time::sleep;
use uuid::Uuid;

use super::{
    backlog::Backlog,
    printer::{PrintFlags, Printer},
    subscription::SubscriptionFlags,
    worker,
};

/// Short, so that a run which is cut off frees its partitions soon.
const GRACE_SECONDS: i32 = 1;
/// Heartbeats cover a slow reader.
const COMMIT_SECONDS: i32 = 10;
/// A Nakadi has no heartbeats, and this is the longest that it allows.
const NAKADI_COMMIT_SECONDS: i32 = 60;
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(3);
const UNCOMMITTED_EVENTS: i32 = 2000;

#[derive(Args)]
pub struct Arguments {
    /// The id of a subscription or a queue; or event types, whose subscription is created if need be
    #[arg(required = true, value_name = "ID|EVENT_TYPE")]
    what: Vec<String>,
    #[command(flatten)]
    subscription_flags: SubscriptionFlags,
    #[command(flatten)]
    flags: PrintFlags,
    #[command(flatten)]
    retry: RetryFlags,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let client = arguments.connection.client()?;
    arguments.flags.require_of(&client).await?;
    let subscription_flags = arguments.subscription_flags;
    let id = match &arguments.what[..] {
        [id] if Uuid::try_parse(id).is_ok() => {
            ensure!(
                subscription_flags.from.is_none(),
                Usage(
                    "--from is for a new subscription; `rioni subscription reset` moves this one"
                )
            );
            ensure!(
                subscription_flags.filter.is_none(),
                Usage("--filter is for a new subscription")
            );
            id.clone()
        }
        event_types => {
            let found = subscription_flags.subscribe(&client, event_types.to_vec(), None, false);
            found.await?.id().to_owned()
        }
    };
    let subscription = client.subscription(&id);
    let mut printer = Printer::new(arguments.flags);
    let mut retry = Retry::new(arguments.retry.retry_for, output::warn);
    while !printer.is_done() {
        let Err(error) = consume(&subscription, &mut printer, &mut retry).await else {
            continue;
        };
        match error.downcast::<ClientError>()? {
            // The last events are printed but not committed, and the exit code must say so.
            error if printer.is_done() => return Err(error.into()),
            // No slot is free yet, or the stream has lost its partition.
            error if matches!(error.status().map(u16::from), Some(409 | 422)) => {
                retry.back_off(error).await?
            }
            error => retry.after(error).await?,
        }
    }
    Ok(())
}

async fn consume(
    subscription: &SubscriptionClient,
    printer: &mut Printer,
    retry: &mut Retry,
) -> anyhow::Result<()> {
    match subscription.get().await?.delivery_mode() {
        None => return follow(subscription, printer, retry).await,
        Some("queue") => ensure!(
            !printer.needs_a_stream(),
            Usage("--until and --tombstones are for streams, and the subscription is a queue")
        ),
        Some(_) => bail!(Usage(
            "the subscription is a webhook, so its events go to its URL"
        )),
    }
    let mut backlog = Backlog::default();
    while !printer.is_done() {
        worker::work_once(subscription, printer, &mut backlog).await?;
        retry.succeeded();
    }
    Ok(())
}

async fn follow(
    subscription: &SubscriptionClient,
    printer: &mut Printer,
    retry: &mut Retry,
) -> anyhow::Result<()> {
    let has_heartbeats = subscription.client.is_rioni().await?;
    let flow = FlowParameters {
        max_uncommitted_events: Some(UNCOMMITTED_EVENTS),
        commit_timeout: Some(match has_heartbeats {
            true => COMMIT_SECONDS,
            false => NAKADI_COMMIT_SECONDS,
        }),
        grace_seconds: Some(GRACE_SECONDS),
        batch_timespan: None,
    };
    let mut stream = subscription.stream(printer.parameters(), flow).await?;
    retry.succeeded();
    let mut backlog = Backlog::default();
    loop {
        let Some(batches) = printer.receive(&mut stream).await? else {
            let is_behind = backlog.remains_in(subscription, Some(&stream.stream_id));
            if printer.waits_for_backlog(is_behind).await? {
                continue;
            }
            break;
        };
        tokio::select! {
            printed = printer.print(&batches) => printed?,
            never = keep_alive(subscription, &stream.stream_id), if has_heartbeats => match never {},
        }
        let cursors = latest_cursors(&batches);
        if !cursors.is_empty() {
            backlog = Backlog::default();
            subscription.commit(&stream.stream_id, &cursors).await?;
        }
    }
    if !printer.is_done() {
        // A stream that ends at once, again and again, must not become a busy loop.
        sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

/// One for each partition that had events.
fn latest_cursors(batches: &[Batch]) -> Vec<&StreamCursor> {
    let mut latest = BTreeMap::new();
    for Batch { cursor, .. } in batches.iter().filter(|batch| !batch.events.is_empty()) {
        latest.insert((cursor.event_type(), cursor.partition()), cursor);
    }
    latest.into_values().collect()
}

async fn keep_alive(subscription: &SubscriptionClient, stream_id: &str) -> Infallible {
    loop {
        sleep(HEARTBEAT_INTERVAL).await;
        // If the stream is gone, the commit says so.
        let _ = subscription.heartbeat(stream_id).await;
    }
}
