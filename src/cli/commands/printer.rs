//! Prints a stream's events, one on each line, and knows when to stop.

use std::time::Duration;

use clap::{Args, value_parser};
use tokio::time::{Instant, timeout};

use crate::{
    blocking::off_thread,
    cli::{output, values},
    client::{Batch, Batches, ClientError},
};

#[derive(Args)]
pub struct Until {
    /// End after this many events
    #[arg(short = 'n', long, value_parser = value_parser!(u32).range(1..=i64::from(i32::MAX)), value_name = "N")]
    limit: Option<u32>,
    /// End once no event has come for this long, such as 2s
    #[arg(long, value_parser = values::duration, value_name = "TIME")]
    idle: Option<Duration>,
    /// Print each event inside an object with its cursor
    #[arg(long)]
    cursors: bool,
}

pub struct Printer {
    until: Until,
    /// On open streams, since the last event. Time spent connecting is not idle.
    waited: Duration,
    done: bool,
}

impl Printer {
    pub fn new(until: Until) -> Self {
        Self {
            until,
            waited: Duration::ZERO,
            done: false,
        }
    }

    pub fn is_done(&self) -> bool {
        self.done
    }

    pub fn events_left(&self) -> Option<u32> {
        self.until.limit
    }

    /// The server stops at the limit, so that nothing is sent which would not be printed.
    pub fn stream_limit(&self) -> [(&'static str, u32); 1] {
        [("stream_limit", self.until.limit.unwrap_or(0))]
    }

    /// `None` once the stream has ended, or printing is done.
    pub async fn receive(
        &mut self,
        stream: &mut Batches,
    ) -> Result<Option<Vec<Batch>>, ClientError> {
        if self.done {
            return Ok(None);
        }
        self.wait_for(stream.next()).await.unwrap_or(Ok(None))
    }

    /// `None` once it has been idle for long enough.
    pub async fn wait_for<T>(&mut self, next: impl Future<Output = T>) -> Option<T> {
        let Some(idle) = self.until.idle else {
            return Some(next.await);
        };
        let start = Instant::now();
        let received = timeout(idle.saturating_sub(self.waited), next).await.ok();
        self.waited += start.elapsed();
        self.done = received.is_none();
        received
    }

    /// Returns once the events have left the process.
    pub async fn print(&mut self, batches: &[Batch]) -> anyhow::Result<()> {
        let (mut text, mut count) = (String::new(), 0);
        for batch in batches {
            for event in &batch.events {
                match self.until.cursors {
                    true => text += &format!("{{\"cursor\":{},\"event\":{event}}}\n", batch.cursor),
                    false => text.extend([event.get(), "\n"]),
                }
                count += 1;
            }
        }
        if count > 0 {
            off_thread(move || output::write(text.as_bytes())).await?;
            self.waited = Duration::ZERO;
            self.until.limit = self.until.limit.map(|left| left.saturating_sub(count));
            self.done = self.until.limit == Some(0);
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
        let mut printer = Printer::new(Until {
            limit: None,
            idle: Some(minutes(12)),
            cursors: false,
        });
        for is_done in [false, false, true] {
            sleep(minutes(30)).await;
            printer.wait_for(sleep(minutes(5))).await;
            assert_eq!(printer.is_done(), is_done);
        }
    }
}
