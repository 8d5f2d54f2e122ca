//! One reader: a position, served from the tail if it can be, and else from the log.

use std::sync::Arc;

use async_trait::async_trait;
use tokio_util::task::AbortOnDropHandle;

use super::{
    Fetch, Shared,
    backlog::ReadAhead,
    retry_in_outage,
    tail::{Lookup, Tail},
};
use crate::{Chunk, LogError, Reader, Result};

/// A task of its own, so that a reader which is not polled neither loses it nor holds a consumer.
type FetchTask = AbortOnDropHandle<Result<Option<ReadAhead>>>;

pub struct PooledReader {
    shared: Arc<Shared>,
    tail: Arc<Tail>,
    position: i64,
    /// Whether the log has had this position, so that a tail short of it merely lags.
    position_exists: bool,
    fetch_task: Option<FetchTask>,
    read_ahead: Option<ReadAhead>,
    /// The size of the last fetch, if all of it was used.
    used_bytes: usize,
}

impl PooledReader {
    pub(super) fn new(shared: Arc<Shared>, tail: Arc<Tail>, position: i64) -> Self {
        Self {
            shared,
            tail,
            position,
            position_exists: false,
            fetch_task: None,
            read_ahead: None,
            used_bytes: 0,
        }
    }

    fn fetch(&self, until: i64, max_bytes: usize) -> FetchTask {
        let shared = Arc::clone(&self.shared);
        let fetch = Fetch {
            place: self.tail.place.clone(),
            from: self.position,
            until,
            enough_bytes: shared.backlog.fetch_bytes(self.used_bytes),
        };
        AbortOnDropHandle::new(tokio::spawn(async move {
            let chunk = retry_in_outage(|| shared.source.fetch(&fetch)).await?;
            Ok(Some(shared.backlog.keep(fetch.from, chunk, max_bytes)))
        }))
    }

    fn check_position(&self) -> FetchTask {
        let shared = Arc::clone(&self.shared);
        let place = self.tail.place.clone();
        let position = self.position;
        AbortOnDropHandle::new(tokio::spawn(async move {
            let partitions = [place.partition];
            let bounds =
                retry_in_outage(|| shared.source.bounds(&place.topic, &partitions)).await?;
            if bounds.iter().any(|bounds| position > bounds.end) {
                return Err(LogError::OutOfRange(position));
            }
            Ok(None)
        }))
    }

    fn take_read_ahead(&mut self, max_bytes: usize) -> Option<Chunk> {
        let mut read_ahead = self.read_ahead.take()?;
        self.used_bytes = 0;
        let chunk = read_ahead.read(self.position, max_bytes)?;
        if chunk.next < read_ahead.end {
            self.read_ahead = Some(read_ahead);
        } else {
            self.used_bytes = read_ahead.bytes;
        }
        Some(chunk)
    }

    async fn find(&mut self, max_bytes: usize) -> Result<Chunk> {
        let tail = Arc::clone(&self.tail);
        loop {
            let changed = tail.changed();
            if tail.is_ended() {
                (self.fetch_task, self.read_ahead) = (None, None);
            }
            if let Some(fetch_task) = &mut self.fetch_task {
                let outcome = tokio::select! {
                    outcome = fetch_task => outcome,
                    () = changed => continue,
                };
                self.fetch_task = None;
                self.read_ahead = outcome.map_err(|_| super::closed())??;
                self.position_exists = true;
                continue;
            }
            if let Some(chunk) = self.take_read_ahead(max_bytes) {
                return Ok(chunk);
            }
            match tail.look(self.position, max_bytes) {
                Lookup::Found(chunk) => return Ok(chunk),
                Lookup::Failed(error) => return Err(error),
                Lookup::Behind { until } => self.fetch_task = Some(self.fetch(until, max_bytes)),
                Lookup::Ahead if !self.position_exists => {
                    self.fetch_task = Some(self.check_position())
                }
                Lookup::Ahead | Lookup::Wait => changed.await,
            }
        }
    }
}

#[async_trait]
impl Reader for PooledReader {
    async fn next(&mut self, max_bytes: usize) -> Result<Chunk> {
        if self.shared.stop.is_cancelled() {
            return Err(super::closed());
        }
        if self.position < 0 {
            return Err(LogError::OutOfRange(self.position));
        }
        // A reader that always finds something must still let other tasks run.
        tokio::task::consume_budget().await;
        let chunk = self.find(max_bytes).await?;
        self.position = chunk.next;
        self.position_exists = false;
        Ok(chunk)
    }
}

impl Drop for PooledReader {
    fn drop(&mut self) {
        self.shared.tails.leave(&self.tail);
    }
}
