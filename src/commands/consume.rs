//! `rioni consume`.

use std::{collections::BTreeMap, convert::Infallible, time::Duration};

use anyhow::{bail, ensure};
use clap::Args;
use reqwest::{Method, RequestBuilder, StatusCode};
use rioni_client::{Batch, Client, ClientError, Retry};
use rioni_terminal::{
    connection::{Connection, Patience},
    exit::Usage,
    output::{self, cell},
    subscribing::{self, Membership, ROOT},
};
use serde_json::json;
use tokio::time::sleep;
use uuid::Uuid;

use super::{
    backlog::Backlog,
    printer::{Printer, Until},
    subscription, worker,
};

/// Short, so that a run which is cut off frees its partitions soon. Heartbeats cover a slow reader.
const COMMIT_SECONDS: u32 = 10;
/// A Nakadi has no heartbeats, and this is the longest that it allows.
const NAKADI_COMMIT_SECONDS: u32 = 60;
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(3);
const UNCOMMITTED_EVENTS: u32 = 2000;

#[derive(Args)]
pub struct Arguments {
    /// The id of a subscription or a queue; or event types, whose subscription is created if need be
    #[arg(required = true, value_name = "ID|EVENT_TYPE")]
    what: Vec<String>,
    #[command(flatten)]
    membership: Membership,
    #[command(flatten)]
    until: Until,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    connection: Connection,
}

struct Consumer {
    client: Client,
    id: String,
}

pub async fn run(
    Arguments {
        what,
        membership,
        until,
        patience,
        connection,
    }: Arguments,
) -> anyhow::Result<()> {
    let client = connection.client()?;
    let id = match &what[..] {
        [id] if Uuid::try_parse(id).is_ok() => {
            ensure!(
                membership.from.is_none(),
                Usage(
                    "--from is for a new subscription; `rioni subscription reset` moves this one"
                )
            );
            ensure!(
                membership.filter.is_none(),
                Usage("--filter is for a new subscription")
            );
            id.clone()
        }
        event_types => {
            cell(&subscribing::create(&client, event_types, membership, None).await?["id"])
        }
    };
    let consumer = Consumer { client, id };
    let (mut printer, mut retry) = (
        Printer::new(until),
        Retry::new(patience.retry_for, output::warn),
    );
    while !printer.is_done() {
        let Err(error) = consumer.take_turn(&mut printer, &mut retry).await else {
            continue;
        };
        match error.downcast::<ClientError>()? {
            // The last events are printed but not committed, and the exit code must say so.
            error if printer.is_done() => return Err(error.into()),
            // No slot is free yet, or the stream has lost its partition.
            error
                if matches!(
                    error.status(),
                    Some(StatusCode::CONFLICT | StatusCode::UNPROCESSABLE_ENTITY)
                ) =>
            {
                retry.wait_out(error).await?
            }
            error => retry.after(error).await?,
        }
    }
    Ok(())
}

impl Consumer {
    async fn take_turn(&self, printer: &mut Printer, retry: &mut Retry) -> anyhow::Result<()> {
        let subscription = self.client.get(&[ROOT, &self.id], &[]).await?;
        match subscription["delivery"]["mode"].as_str() {
            None => return self.follow(printer, retry).await,
            Some("queue") => {}
            Some(_) => bail!(Usage(
                "the subscription is a webhook, so its events go to its URL"
            )),
        }
        let mut backlog = Backlog::default();
        while !printer.is_done() {
            worker::work_once(&self.client, &self.id, printer, &mut backlog).await?;
            retry.succeeded();
        }
        Ok(())
    }

    async fn follow(&self, printer: &mut Printer, retry: &mut Retry) -> anyhow::Result<()> {
        let has_heartbeats = self.client.is_rioni().await?;
        let commit_seconds = match has_heartbeats {
            true => COMMIT_SECONDS,
            false => NAKADI_COMMIT_SECONDS,
        };
        let request = self
            .client
            .request(Method::GET, &[ROOT, &self.id, "events"])
            .query(&printer.stream_limit());
        let request = request.query(&[
            ("max_uncommitted_events", UNCOMMITTED_EVENTS),
            ("commit_timeout", commit_seconds),
        ]);
        let mut stream = self.client.stream(request).await?;
        retry.succeeded();
        let mut backlog = Backlog::default();
        loop {
            let Some(batches) = printer.receive(&mut stream).await? else {
                let is_behind = backlog.remains_in(&self.client, &self.id, Some(&stream.stream_id));
                if printer.waits_for_backlog(is_behind).await? {
                    continue;
                }
                break;
            };
            if batches.iter().any(|batch| !batch.events.is_empty()) {
                backlog = Backlog::default();
            }
            tokio::select! {
                printed = printer.print(&batches) => printed?,
                never = self.keep_alive(&stream.stream_id), if has_heartbeats => match never {},
            }
            self.commit(&stream.stream_id, &batches).await?;
        }
        if !printer.is_done() {
            // A stream that ends at once, again and again, must not become a busy loop.
            sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    async fn commit(&self, stream_id: &str, printed: &[Batch]) -> Result<(), ClientError> {
        let cursors = printed
            .iter()
            .filter(|batch| !batch.events.is_empty())
            .map(|batch| &batch.cursor);
        let latest: BTreeMap<_, _> = cursors
            .map(|cursor| {
                (
                    (cursor["event_type"].as_str(), cursor["partition"].as_str()),
                    cursor,
                )
            })
            .collect();
        if !latest.is_empty() {
            self.client
                .call(
                    self.post("cursors", stream_id)
                        .json(&json!({"items": Vec::from_iter(latest.values())})),
                )
                .await?;
        }
        Ok(())
    }

    async fn keep_alive(&self, stream_id: &str) -> Infallible {
        loop {
            sleep(HEARTBEAT_INTERVAL).await;
            // If the stream is gone, the commit says so.
            let _ = self.client.call(self.post("heartbeat", stream_id)).await;
        }
    }

    fn post(&self, route: &str, stream_id: &str) -> RequestBuilder {
        self.client
            .request(Method::POST, &[ROOT, &self.id, route])
            .header("x-nakadi-streamid", stream_id)
    }
}
