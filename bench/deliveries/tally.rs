//! Counts deliveries by their events' numbers, from the first that comes until the last is settled.

use std::{sync::LazyLock, time::Instant};

use memchr::memmem::Finder;
use parking_lot::Mutex;
use serde_json::json;
use tokio_util::sync::CancellationToken;

/// An event's `eid` is this, and then its number.
static EID: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""eid":"00000000-0000-4000-8000-"#));
const DIGITS: usize = 12;

pub struct Tally {
    counts: Mutex<Counts>,
    complete: CancellationToken,
}

#[derive(Default)]
struct Counts {
    times_seen: Vec<u32>,
    foreign: usize,
    settled: usize,
    began: Option<Instant>,
    seconds: f64,
}

impl Tally {
    pub fn new(events: usize) -> Self {
        let counts = Counts {
            times_seen: vec![0; events],
            ..Counts::default()
        };
        Self {
            counts: counts.into(),
            complete: CancellationToken::new(),
        }
    }

    /// Returns how many events the text has. `base` is added to their numbers.
    pub fn note(&self, text: &[u8], base: usize) -> usize {
        let (mut counts, mut found) = (self.counts.lock(), 0);
        for at in EID.find_iter(text) {
            counts.began.get_or_insert_with(|| {
                println!("{}", json!({"phase": "deliver", "at": "start"}));
                Instant::now()
            });
            let digits = text[at + EID.needle().len()..].get(..DIGITS);
            let number =
                digits.and_then(|digits| str::from_utf8(digits).ok()?.parse::<usize>().ok());
            match number.and_then(|number| counts.times_seen.get_mut(base + number)) {
                Some(times) => *times += 1,
                None => counts.foreign += 1,
            }
            found += 1;
        }
        found
    }

    pub fn settle(&self, events: usize) {
        let mut counts = self.counts.lock();
        counts.settled += events;
        if counts.settled >= counts.times_seen.len() && !self.complete.is_cancelled() {
            counts.seconds = counts
                .began
                .map_or(0.0, |began| began.elapsed().as_secs_f64());
            println!("{}", json!({"phase": "deliver", "at": "end"}));
            self.complete.cancel();
        }
    }

    pub async fn completed(&self) {
        self.complete.cancelled().await;
    }

    pub fn report(&self) {
        let counts = self.counts.lock();
        let (seen, events) = (&counts.times_seen, counts.times_seen.len());
        let summary = json!({
            "events": events,
            "lost": seen.iter().filter(|times| **times == 0).count(),
            "duplicated": seen.iter().filter(|times| **times > 1).count(),
            "foreign": counts.foreign,
            "retried": 0,
            "phases": {"deliver": {"events_per_second": events as f64 / counts.seconds}},
        });
        println!("{}", json!({"summary": summary}));
    }
}
