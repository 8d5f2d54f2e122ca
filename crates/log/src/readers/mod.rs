//! Pooled readers, for both logs: shared tails in memory, and queued fetches for readers behind them.

mod backlog;
mod budget;
mod range;
mod reader;
mod tail;
mod tails;

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use self::range::memory_bytes;
pub use self::tail::{Tail, TopicPartition};
pub use self::tails::Tails;
use self::{backlog::Backlog, reader::PooledReader};
use super::{Bounds, Chunk, LogError, Reader, Result, background::named};

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
const FIRST_RETRY_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(2);

/// A read behind the tail.
#[derive(Clone, Debug)]
pub struct Fetch {
    pub place: TopicPartition,
    pub from: i64,
    /// The log is known to reach this far, and the tail takes over here.
    pub until: i64,
    /// The fetch ends once its records take this much memory.
    pub enough_bytes: usize,
}

/// What readers need from a log.
#[async_trait]
pub trait Source: Send + Sync + 'static {
    async fn bounds(&self, topic: &str, partitions: &[u32]) -> Result<Vec<Bounds>>;

    /// Ends before the first open transaction, past which nothing can be fetched yet.
    async fn readable_bounds(&self, topic: &str, partitions: &[u32]) -> Result<Vec<Bounds>> {
        self.bounds(topic, partitions).await
    }

    /// Feeds the tail from offset `from` on, until it has ended.
    fn follow(&self, tail: Arc<Tail>, from: i64);

    /// Fetches are served in the order in which they come. The chunk's `next` is past `fetch.from`.
    async fn fetch(&self, fetch: &Fetch) -> Result<Chunk>;
}

struct Shared {
    source: Arc<dyn Source>,
    tails: Arc<Tails>,
    backlog: Arc<Backlog>,
    stop: CancellationToken,
}

pub struct Readers(Arc<Shared>);

impl Readers {
    pub fn start(source: Arc<dyn Source>, tails: Arc<Tails>, read_ahead_bytes: usize) -> Self {
        let shared = Arc::new(Shared {
            source,
            tails,
            backlog: Backlog::new(read_ahead_bytes),
            stop: CancellationToken::new(),
        });
        let stop = shared.stop.clone();
        let work = named("tails", keep_tails(Arc::clone(&shared)));
        tokio::spawn(stop.run_until_cancelled_owned(work));
        Self(shared)
    }

    pub fn reader(&self, topic: &str, partition: u32, from: i64) -> Box<dyn Reader> {
        let topic = topic.into();
        let tail = self.0.tails.join(TopicPartition { topic, partition });
        Box::new(PooledReader::new(Arc::clone(&self.0), tail, from))
    }

    pub fn close(&self) {
        self.0.stop.cancel();
        self.0.tails.end_all(&closed());
    }
}

impl Drop for Readers {
    fn drop(&mut self) {
        self.close();
    }
}

pub fn closed() -> LogError {
    LogError::Unavailable("the log is closed".to_owned())
}

async fn keep_tails(shared: Arc<Shared>) {
    let mut sweeps = tokio::time::interval(SWEEP_INTERVAL);
    let mut starts = JoinSet::new();
    loop {
        tokio::select! {
            tails = shared.tails.unstarted() => {
                let mut by_topic: HashMap<_, Vec<_>> = HashMap::new();
                for tail in tails {
                    by_topic.entry(Arc::clone(&tail.place.topic)).or_default().push(tail);
                }
                for (topic, tails) in by_topic {
                    starts.spawn(start_tails(Arc::clone(&shared.source), topic, tails));
                }
            }
            Some(_) = starts.join_next() => {}
            _ = sweeps.tick() => {
                shared.tails.sweep();
                shared.backlog.trim();
            }
        }
    }
}

/// Starts tails of one topic at their partitions' ends, with one request to the log.
async fn start_tails(source: Arc<dyn Source>, topic: Arc<str>, tails: Vec<Arc<Tail>>) {
    let mut groups = vec![&tails[..]];
    while let Some(tails) = groups.pop() {
        let partitions: Vec<u32> = tails.iter().map(|tail| tail.place.partition).collect();
        let ask = || async {
            if tails.iter().all(|tail| tail.is_ended()) {
                return Ok(Vec::new());
            }
            source.readable_bounds(&topic, &partitions).await
        };
        match retry_in_outage(ask).await {
            Ok(bounds) => {
                for (tail, bounds) in tails.iter().zip(bounds) {
                    tail.start_at(bounds.end);
                    source.follow(Arc::clone(tail), bounds.end);
                }
            }
            // One missing partition must not end the others.
            Err(_) if tails.len() > 1 && source.bounds(&topic, &[0]).await.is_ok() => {
                groups.extend(tails.chunks(tails.len().div_ceil(2)));
            }
            Err(error) => tails.iter().for_each(|tail| tail.end(error.clone())),
        }
    }
}

/// Tries again for as long as the log is unavailable, so that readers outlast a restart.
async fn retry_in_outage<T, F>(attempt: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let mut pause = FIRST_RETRY_PAUSE;
    loop {
        match attempt().await {
            Err(LogError::Unavailable(reason)) if pause < LONGEST_RETRY_PAUSE => {
                tracing::warn!(reason, "reading from the log failed; trying again");
            }
            Err(LogError::Unavailable(_)) => {}
            outcome => return outcome,
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 4).min(LONGEST_RETRY_PAUSE);
    }
}
