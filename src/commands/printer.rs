//! Prints a stream's events, one on each line, and knows when to stop.

use std::time::Duration;

use clap::{Args, value_parser};
use rioni_api::{StreamParameters, Until};
use rioni_client::{Batch, Batches, Client, ClientError, Start};
use rioni_runtime::blocking::off_thread;
use rioni_terminal::{output, values};
use tokio::time::{Instant, timeout};

/// How often an idle command asks again whether the server has got through the backlog.
const BACKLOG_INTERVAL: Duration = Duration::from_millis(300);

#[derive(Args)]
pub struct PrintFlags {
    /// End after this many events
    #[arg(short = 'n', long, value_parser = value_parser!(u32).range(1..=i64::from(i32::MAX)), value_name = "N")]
    limit: Option<u32>,
    /// End once no event has come for this long, such as 2s, and the backlog has been read
    #[arg(long, value_parser = values::duration, value_name = "TIME")]
    idle: Option<Duration>,
    /// Print each event inside an object with its cursor
    #[arg(long)]
    cursors: bool,
    /// Print Avro's decimals, times and UUIDs as people write them
    #[arg(long)]
    logical_types: bool,
    /// End before the events from this time on, in RFC 3339 or as an age such as 10m; with `end`, after what is newest now
    #[arg(long, value_parser = until, value_name = "end|TIME")]
    pub until: Option<Until>,
    /// Also print each deleted key of a compacted type, marked by metadata.is_tombstone
    #[arg(long)]
    tombstones: bool,
}

fn until(text: &str) -> Result<Until, &'static str> {
    match values::start(text) {
        Ok(Start::End) => Ok(Until::End),
        Ok(Start::Time(time)) => Ok(Until::Time(time)),
        _ => Err("expected end, a time such as 2026-01-15T09:00:00Z, or an age such as 10m"),
    }
}

impl PrintFlags {
    /// Fails if the server would ignore one of them.
    pub async fn require_of(&self, client: &Client) -> Result<(), ClientError> {
        if self.logical_types {
            client.require_logical_types().await?;
        }
        client.require_parameters(self.parameters()).await
    }

    fn parameters(&self) -> StreamParameters {
        StreamParameters {
            stream_limit: Some(self.limit.unwrap_or(0).cast_signed()),
            logical_types: self.logical_types.then_some(true),
            tombstones: self.tombstones.then_some(true),
            until: self.until,
            ..Default::default()
        }
    }
}

pub struct Printer {
    flags: PrintFlags,
    /// On open streams, since the last event. Time spent connecting is not idle.
    waited: Duration,
    /// How far `waited` may go.
    allowed: Option<Duration>,
    is_idle: bool,
    is_at_end: bool,
}

impl Printer {
    pub fn new(flags: PrintFlags) -> Self {
        Self {
            allowed: flags.idle,
            flags,
            waited: Duration::ZERO,
            is_idle: false,
            is_at_end: false,
        }
    }

    pub fn is_done(&self) -> bool {
        self.is_idle || self.is_at_end || self.flags.limit == Some(0)
    }

    /// A server that is filtering out a backlog sends no events either. So once the idle time is up,
    /// `is_behind` decides. Returns whether waiting goes on for that reason.
    pub async fn waits_for_backlog(
        &mut self,
        is_behind: impl Future<Output = Result<bool, ClientError>>,
    ) -> Result<bool, ClientError> {
        if !std::mem::take(&mut self.is_idle) {
            return Ok(false);
        }
        self.allowed = Some(self.waited + BACKLOG_INTERVAL);
        self.is_idle = !is_behind.await?;
        Ok(!self.is_idle)
    }

    pub fn events_left(&self) -> Option<u32> {
        self.flags.limit
    }

    /// The server stops at the limit, so that nothing is sent which would not be printed.
    pub fn parameters(&self) -> StreamParameters {
        self.flags.parameters()
    }

    pub fn needs_a_stream(&self) -> bool {
        self.flags.until.is_some() || self.flags.tombstones
    }

    /// `None` once the stream has ended, or printing is done.
    pub async fn receive(
        &mut self,
        stream: &mut Batches,
    ) -> Result<Option<Vec<Batch>>, ClientError> {
        if self.is_done() {
            return Ok(None);
        }
        self.wait_for(stream.next()).await.unwrap_or(Ok(None))
    }

    /// `None` once it has been idle for long enough.
    pub async fn wait_for<T>(&mut self, next: impl Future<Output = T>) -> Option<T> {
        let Some(idle) = self.allowed else {
            return Some(next.await);
        };
        let start = Instant::now();
        let received = timeout(idle.saturating_sub(self.waited), next).await.ok();
        self.waited += start.elapsed();
        self.is_idle = received.is_none();
        received
    }

    /// Returns once the events have left the process.
    pub async fn print(&mut self, batches: &[Batch]) -> anyhow::Result<()> {
        let (mut text, mut count) = (String::new(), 0);
        for batch in batches {
            for event in &batch.events {
                let cursor = &batch.cursor.json;
                match self.flags.cursors {
                    true => text += &format!("{{\"cursor\":{cursor},\"event\":{event}}}\n"),
                    false => text.extend([event.get(), "\n"]),
                }
                count += 1;
            }
        }
        self.is_at_end |= batches.iter().any(Batch::reaches_end);
        if count > 0 {
            off_thread(move || output::write(text.as_bytes())).await?;
            self.waited = Duration::ZERO;
            self.flags.limit = self.flags.limit.map(|left| left.saturating_sub(count));
            self.allowed = self.flags.idle;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn idle_time_adds_up_over_streams_and_leaves_out_connecting() {
        let minutes = |count: u64| Duration::from_secs(60 * count);
        let mut printer = Printer::new(PrintFlags {
            limit: None,
            idle: Some(minutes(12)),
            cursors: false,
            logical_types: false,
            until: None,
            tombstones: false,
        });
        for is_done in [false, false, true] {
            sleep(minutes(30)).await;
            printer.wait_for(sleep(minutes(5))).await;
            assert_eq!(printer.is_done(), is_done);
        }
    }
}
