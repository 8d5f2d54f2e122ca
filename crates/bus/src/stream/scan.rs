//! Reads a stretch of one partition for a request that ends, and not for a stream.

use std::sync::Arc;

use rioni_log::LogError;
use rioni_model::cursor::Position;
use tokio_util::sync::CancellationToken;

use super::{
    MemoryAccount, Streams,
    reader::PartitionReader,
    source::{Selected, Source},
    viewer::Viewer,
};
use crate::registry::Loaded;

pub const FETCH_BYTES: usize = 512 << 10;

pub struct Scan {
    source: Source,
    /// Everything up to here has been read.
    pub reached: Position,
    pub end: Position,
}

impl Scan {
    pub fn is_done(&self) -> bool {
        self.reached >= self.end
    }

    /// Once the future is dropped, it must not be called again.
    pub async fn next(
        &mut self,
        max_bytes: usize,
        account: &MemoryAccount,
    ) -> Result<Selected, LogError> {
        let mut selected = tokio::select! {
            selected = self.source.next(max_bytes, account) => selected?,
            () = account.evicted() => return Err(LogError::Overloaded),
        };
        self.reached = selected.through.min(self.end);
        selected.events.retain(|event| event.position <= self.end);
        selected.failures.retain(|(at, _)| *at <= self.end);
        Ok(selected)
    }
}

impl Streams {
    pub(super) fn scan(
        &self,
        loaded: &Arc<Loaded>,
        partition: u32,
        (after, end): (Position, Position),
        viewer: Arc<Viewer>,
    ) -> Scan {
        let reader = PartitionReader::new(self.registry.clone(), loaded.clone(), partition, after);
        Scan {
            source: Source::new(reader, viewer),
            reached: after,
            end,
        }
    }

    /// How many events the viewer would get after the first position, up to the second.
    pub(crate) async fn count_events(
        &self,
        loaded: &Arc<Loaded>,
        partition: u32,
        range: (Position, Position),
        viewer: Arc<Viewer>,
    ) -> Result<i64, LogError> {
        let account = self.memory.account(CancellationToken::new());
        let (mut scan, mut events) = (self.scan(loaded, partition, range, viewer), 0);
        while !scan.is_done() {
            events += scan.next(FETCH_BYTES, &account).await?.events.len() as i64;
        }
        Ok(events)
    }
}
