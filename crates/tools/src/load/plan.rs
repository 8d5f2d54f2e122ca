//! The flags that both drivers take.

use std::{ops::Range, time::Duration};

use clap::{Args, value_parser};

/// Bounds the driver's memory, at about a kilobyte for each.
const MAX_EVENTS_IN_FLIGHT: u32 = 500_000;
/// Below the usual limit of open files.
const MAX_CONNECTIONS: u32 = 512;

#[derive(Args, Clone, Copy)]
pub struct Plan {
    /// How many events to publish and read back
    #[arg(long, default_value_t = 100_000, value_parser = value_parser!(u32).range(1..=1_000_000_000), value_name = "N")]
    pub events: u32,
    /// Events in each published batch
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u32).range(1..=50_000), value_name = "N")]
    pub batch: u32,
    /// Batches in flight; with --rate, more are as the schedule needs
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u32).range(1..=i64::from(MAX_CONNECTIONS)), value_name = "N")]
    pub connections: u32,
    /// How many partitions to create
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u32).range(1..=1024), value_name = "N")]
    pub partitions: u32,
    /// Publish this many events a second while reading, and measure the time to receipt [default: publish as fast as possible, then read]
    #[arg(long, value_parser = rate, value_name = "EVENTS")]
    pub rate: Option<f64>,
    /// Events in each batch that is read, and between commits
    #[arg(long, default_value_t = 500, value_parser = value_parser!(u32).range(1..=100_000), value_name = "N")]
    pub read_batch: u32,
    /// The same seed gives the same events, but for their ids
    #[arg(long, default_value_t = 1, value_name = "N")]
    pub seed: u64,
}

impl Plan {
    /// What the parser cannot see.
    pub fn check(&self) -> Result<(), &'static str> {
        match self.batch * self.connections {
            ..=MAX_EVENTS_IN_FLIGHT => Ok(()),
            _ => Err("--batch times --connections must be at most 500000"),
        }
    }

    /// The numbers of each batch's events.
    pub(super) fn batches(self) -> impl Iterator<Item = Range<u32>> {
        let starts = (0..self.events).step_by(self.batch as usize);
        starts.map(move |first| first..self.events.min(first + self.batch))
    }

    pub(super) fn batches_in_flight(&self) -> usize {
        let most = match self.rate {
            Some(_) => MAX_CONNECTIONS.min(MAX_EVENTS_IN_FLIGHT / self.batch),
            None => self.connections,
        };
        most as usize
    }

    /// When an event's batch should be sent, counted from the start.
    pub(super) fn due(&self, number: u32) -> Duration {
        let first = f64::from(number - number % self.batch);
        (self.rate).map_or(Duration::ZERO, |rate| Duration::from_secs_f64(first / rate))
    }
}

fn rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.parse().ok().filter(|rate| (1.0..=1e8).contains(rate));
    rate.ok_or("expected a number from 1 to 100000000")
}
