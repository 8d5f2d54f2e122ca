//! Finds the cursor in a replicated partition that stands for a cursor of its source. It reads each record
//! that it passes, since the partition may also have records that the source's consumers never saw.

use std::sync::Arc;

use rioni_api::StandbyProgress;
use rioni_log::LogError;
use rioni_model::{
    cursor::Position,
    record::Record,
    record_headers::{COPY, ORIGIN},
    subscription::standby::{CopyMark, Provenance},
};
use tokio::time::{Instant, timeout_at};

use super::{Streams, extent::Extent, reader::PartitionReader, scan::FETCH_BYTES};
use crate::registry::Loaded;

/// Each try to find a cursor that has moved back goes this many times as far.
const STEP_BACK_FACTOR: i64 = 32;

pub struct Search<'a> {
    pub streams: &'a Streams,
    pub loaded: &'a Arc<Loaded>,
    pub mark: CopyMark,
    pub origin: &'a str,
    /// No further fetch begins after the first, once a safe cursor is known. None is awaited after the second.
    pub deadlines: [Instant; 2],
}

pub struct Found {
    /// Everything up to here has been read at the source. `None` if no record has shown that.
    pub read: Option<Position>,
    /// The last of the unmarked copies after that, which a later search need not read again.
    pub searched: Option<Position>,
    pub progress: StandbyProgress,
}

impl Search<'_> {
    /// `current` is the standby's cursor, and `searched` where an earlier search for no later a `wanted` ended.
    pub async fn run(
        &self,
        extent: &Extent<'_>,
        current: Position,
        searched: Option<Position>,
        wanted: Position,
    ) -> Result<Found, LogError> {
        let begin = extent.begin();
        if let Some(searched) = searched.filter(|it| *it > current && *it <= extent.newest()) {
            let mut found = self
                .forward(extent, searched.max(begin), wanted, true)
                .await?;
            if found.read.is_none() {
                found.searched.get_or_insert(searched);
            }
            return Ok(found);
        }
        // The cursor is safe only if the source has read the record at it, or a later one.
        let (current, mut back) = (current.min(extent.newest()), 1);
        loop {
            let start = match current
                .offset
                .checked_sub(back)
                .filter(|offset| *offset >= -1)
            {
                Some(offset) => Position { offset, ..current }.max(begin),
                None => begin,
            };
            let mut found = self.forward(extent, start, wanted, start == begin).await?;
            if start == begin {
                found.read.get_or_insert(begin);
            }
            if found.read.is_some() {
                return Ok(found);
            }
            back = back.saturating_mul(STEP_BACK_FACTOR);
        }
    }

    async fn forward(
        &self,
        extent: &Extent<'_>,
        after: Position,
        wanted: Position,
        is_start_safe: bool,
    ) -> Result<Found, LogError> {
        let registry = self.streams.registry.clone();
        let mut reader =
            PartitionReader::new(registry, self.loaded.clone(), extent.partition, after);
        let mut found = Found {
            read: None,
            searched: None,
            progress: StandbyProgress::AllRead,
        };
        let [pause_at, fail_at] = self.deadlines;
        let mut reached = after;
        while reached < extent.newest() {
            let late = |_| {
                LogError::Unavailable("a search for a cursor got no records in time".to_owned())
            };
            let fetched = timeout_at(fail_at, reader.next(FETCH_BYTES))
                .await
                .map_err(late)??;
            for record in &fetched.records {
                let position = Position {
                    offset: record.offset,
                    ..fetched.through
                };
                match self.provenance(record) {
                    Provenance::Copy(original) if original <= wanted => {
                        (found.read, found.searched) = (Some(position), None);
                        if original == wanted {
                            return Ok(found.ending(StandbyProgress::InStep));
                        }
                    }
                    Provenance::Copy(_) => return Ok(found.ending(StandbyProgress::InStep)),
                    Provenance::EarlierCopy => found.searched = Some(position),
                    Provenance::Foreign => return Ok(found.ending(StandbyProgress::Held)),
                }
            }
            reached = fetched.through;
            if (found.read.is_some() || is_start_safe && found.searched.is_some())
                && Instant::now() > pause_at
                && reached < extent.newest()
            {
                return Ok(found.ending(StandbyProgress::Searching));
            }
        }
        Ok(found)
    }

    fn provenance(&self, record: &Record) -> Provenance {
        let header = |name: &str| {
            let header = record.headers.iter().find(|header| header.name == name)?;
            str::from_utf8(&header.value).ok()
        };
        self.mark
            .provenance(header(COPY), header(ORIGIN), self.origin)
    }
}

impl Found {
    fn ending(self, progress: StandbyProgress) -> Self {
        Self { progress, ..self }
    }
}
