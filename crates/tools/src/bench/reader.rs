//! Reading the load back over HTTP, with commits that do not hold up the reading.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, ensure};
use futures_util::future::select_all;
use reqwest::Response;
use rioni_api::{FlowParameters, StreamParameters};
use rioni_client::{Client, ClientError, EventTypeClient, SubscriptionClient};
use rioni_model::cursor::Cursor;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{sync::Notify, time::timeout};

use super::{Arguments, publisher::Backoff, setup::Setup};
use crate::load::{Ledger, Reader};

/// Above the largest `--read-batch` of the benchmark's events.
const MAX_LINE_BYTES: usize = 256 * 1024 * 1024;
/// Few enough that slow commits would hold the stream up.
const UNCOMMITTED_BATCHES: u32 = 32;
const LEAST_WINDOW: u32 = 1000;
const LONGEST_STREAM_SECONDS: i32 = 4200;
/// So that a slow trickle of events does not run into the commit timeout.
const COMMIT_INTERVAL: Duration = Duration::from_secs(1);

pub struct HttpReader<'a> {
    pub client: &'a Client,
    pub commit_client: &'a Client,
    pub setup: &'a Setup,
    pub arguments: &'a Arguments,
}

/// What the receiving half leaves for the committing half.
#[derive(Default)]
struct Uncommitted {
    cursors: RefCell<BTreeMap<Partition, Box<RawValue>>>,
    events: Cell<u32>,
    due: Notify,
    is_last: Cell<bool>,
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Partition {
    event_type: String,
    partition: String,
}

impl Reader for HttpReader<'_> {
    fn held_back(&self) -> u64 {
        let partitions: usize = self.setup.ends.iter().map(Vec::len).sum();
        partitions as u64 * u64::from(self.batch_limit() - 1)
    }

    async fn read(&self, ledger: &Arc<Ledger>) -> anyhow::Result<()> {
        if let Some(id) = &self.setup.subscription {
            return self.read_subscription(id, ledger).await;
        }
        let streams = self.setup.event_types.iter().zip(&self.setup.ends);
        let streams = streams.map(|(one, ends)| Box::pin(self.read_stream(one, ends, ledger)));
        // The one that brings the last event ends them all.
        select_all(streams).await.0
    }
}

impl HttpReader<'_> {
    fn batch_limit(&self) -> u32 {
        match self.arguments.default_stream || self.arguments.plan.rate.is_some() {
            true => 1,
            false => self.arguments.plan.read_batch,
        }
    }

    fn parameters(&self) -> StreamParameters {
        if self.arguments.default_stream {
            return StreamParameters::default();
        }
        StreamParameters {
            batch_limit: Some(self.batch_limit().cast_signed()),
            batch_flush_timeout: Some(1),
            stream_timeout: Some(LONGEST_STREAM_SECONDS),
            ..Default::default()
        }
    }

    async fn read_stream(
        &self,
        event_type: &EventTypeClient,
        ends: &[Cursor],
        ledger: &Ledger,
    ) -> anyhow::Result<()> {
        let stream = event_type.stream(ends, self.parameters(), None).await?;
        let each = |line: &[u8]| {
            ledger.record(line);
            Ok(())
        };
        receive(&mut stream.into_response(), ledger, each).await
    }

    async fn read_subscription(&self, id: &str, ledger: &Ledger) -> anyhow::Result<()> {
        let mut flow = FlowParameters::default();
        if !self.arguments.default_stream {
            let window = self.arguments.plan.read_batch * UNCOMMITTED_BATCHES;
            flow.max_uncommitted_events = Some(window.max(LEAST_WINDOW).cast_signed());
        }
        let subscription = self.client.subscription(id);
        let stream = subscription.stream(self.parameters(), flow).await?;
        let stream_id = stream.stream_id.clone();
        ensure!(!stream_id.is_empty(), "the stream has no id");
        let committer = self.commit_client.subscription(id);
        let commit_every = match self.arguments.default_stream {
            true => 1,
            false => self.arguments.plan.read_batch,
        };
        let uncommitted = Uncommitted::default();
        let each = |line: &[u8]| uncommitted.add(line, ledger.record(line), commit_every);
        let receiving = async {
            let mut response = stream.into_response();
            receive(&mut response, ledger, each).await?;
            uncommitted.is_last.set(true);
            uncommitted.due.notify_one();
            // The stream stays open for the last commit.
            anyhow::Ok(response)
        };
        let committing = async {
            loop {
                let _ = timeout(COMMIT_INTERVAL, uncommitted.due.notified()).await;
                let is_last = uncommitted.is_last.get();
                let cursors = uncommitted.take();
                if !cursors.is_empty() {
                    let committed = commit(&committer, &stream_id, &cursors).await;
                    committed.context("a commit failed")?;
                }
                if is_last {
                    return Ok(());
                }
            }
        };
        tokio::try_join!(receiving, committing).map(drop)
    }
}

async fn commit(
    subscription: &SubscriptionClient,
    stream_id: &str,
    cursors: &[Box<RawValue>],
) -> Result<(), ClientError> {
    let mut backoff = Backoff::new();
    while let Err(error) = subscription.commit(stream_id, cursors).await {
        backoff.after(error).await?;
    }
    Ok(())
}

impl Uncommitted {
    /// Only the cursor at the front of the line is parsed.
    fn add(&self, line: &[u8], events: u32, commit_every: u32) -> anyhow::Result<()> {
        const UNREADABLE: &str = "a line of the stream does not start with a cursor";
        if events == 0 {
            return Ok(());
        }
        let front = line.strip_prefix(br#"{"cursor":"#).context(UNREADABLE)?;
        let mut front = serde_json::Deserializer::from_slice(front);
        let cursor = Box::<RawValue>::deserialize(&mut front).context(UNREADABLE)?;
        let partition = serde_json::from_str(cursor.get()).context(UNREADABLE)?;
        self.cursors.borrow_mut().insert(partition, cursor);
        self.events.set(self.events.get().saturating_add(events));
        if self.events.get() >= commit_every {
            self.due.notify_one();
        }
        Ok(())
    }

    /// Each partition's newest cursor.
    fn take(&self) -> Vec<Box<RawValue>> {
        self.events.set(0);
        self.cursors.take().into_values().collect()
    }
}

/// Hands over each line until the ledger is complete. Only a line that spans chunks is copied.
async fn receive(
    response: &mut Response,
    ledger: &Ledger,
    mut each: impl FnMut(&[u8]) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut partial = Vec::new();
    while !ledger.is_complete() {
        let chunk = response.chunk().await.map_err(reqwest::Error::without_url);
        let chunk = (chunk.context("the stream broke")?)
            .context("the stream ended before every event had come back")?;
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &chunk) {
            if partial.is_empty() {
                each(&chunk[start..end])?;
            } else {
                partial.extend_from_slice(&chunk[start..end]);
                each(&partial)?;
                partial.clear();
            }
            start = end + 1;
        }
        partial.extend_from_slice(&chunk[start..]);
        ensure!(
            partial.len() <= MAX_LINE_BYTES,
            "a line of the stream is longer than {MAX_LINE_BYTES} bytes"
        );
    }
    Ok(())
}
