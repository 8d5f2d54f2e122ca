//! Prints a stream's events, one on each line, and knows when to stop.

use std::time::Duration;

use clap::{Args, value_parser};
use tokio::time::{Instant, timeout_at};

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
    last_event_at: Instant,
    done: bool,
}

impl Printer {
    pub fn new(until: Until) -> Self {
        Self {
            until,
            last_event_at: Instant::now(),
            done: false,
        }
    }

    pub fn is_done(&self) -> bool {
        self.done
    }

    /// The server stops at the limit, so that nothing is sent which would not be printed.
    pub fn stream_limit(&self) -> [(&'static str, u32); 1] {
        [("stream_limit", self.until.limit.unwrap_or(0))]
    }

    /// Time spent connecting does not count as idle.
    pub fn connected(&mut self) {
        self.last_event_at = Instant::now();
    }

    /// `None` once the stream has ended, or printing is done.
    pub async fn receive(
        &mut self,
        stream: &mut Batches,
    ) -> Result<Option<Vec<Batch>>, ClientError> {
        match self.until.idle {
            _ if self.done => Ok(None),
            None => stream.next().await,
            Some(idle) => timeout_at(self.last_event_at + idle, stream.next())
                .await
                .unwrap_or_else(|_| {
                    self.done = true;
                    Ok(None)
                }),
        }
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
            self.last_event_at = Instant::now();
            self.until.limit = self.until.limit.map(|left| left.saturating_sub(count));
            self.done = self.until.limit == Some(0);
        }
        Ok(())
    }
}
