//! Where a partition's records end. Transaction markers and aborted records take offsets after them.

use std::{collections::HashMap, time::Duration};

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout_at};

use super::catch_up::CatchUp;
use crate::{
    Bounds, Result,
    readers::{Fetch, TopicPartition},
};

const TIMEOUT: Duration = Duration::from_secs(5);
/// For a transaction that is open to end. Rioni's own take milliseconds.
const SETTLING_TIME: Duration = Duration::from_millis(500);
const SETTLING_PAUSE: Duration = Duration::from_millis(20);
const SEARCHES_AT_ONCE: usize = 4;
const FETCH_BYTES: usize = 256 << 10;
const MAX_KNOWN: usize = 100_000;

/// For each partition, its end when it was last searched, and the offset after its last record then.
#[derive(Default)]
pub struct RecordEnds(Mutex<HashMap<TopicPartition, (i64, i64)>>);

impl RecordEnds {
    pub async fn find(&self, log: &CatchUp, topic: &str, ranges: &[(u32, Bounds)]) -> Vec<i64> {
        let place = |partition| TopicPartition {
            topic: topic.into(),
            partition,
        };
        let known = |&(partition, bounds): &(u32, Bounds)| {
            let (end, records_end) = *self.0.lock().get(&place(partition))?;
            (end == bounds.end).then_some(records_end.max(bounds.first))
        };
        let mut unknown = ranges.to_vec();
        unknown.retain(|range| range.1.first < range.1.end && known(range).is_none());
        let mut found = HashMap::new();
        let search = async {
            let settled = settled(log, topic, unknown).await?;
            let searches = stream::iter(settled).map(|(partition, bounds)| async move {
                let records_end = search(log, place(partition), bounds).await;
                records_end.map(|records_end| (partition, bounds.end, records_end))
            });
            let mut searches = searches.buffer_unordered(SEARCHES_AT_ONCE);
            while let Some(outcome) = searches.next().await {
                let (partition, end, records_end) = outcome?;
                found.insert(partition, records_end);
                self.remember(place(partition), end, records_end);
            }
            Result::<()>::Ok(())
        };
        if let Ok(Err(error)) = timeout_at(Instant::now() + TIMEOUT, search).await {
            tracing::debug!(%error, topic, "cannot find the newest records");
        }
        let answer = |range: &(u32, Bounds)| {
            let found = found.get(&range.0).copied();
            found.or_else(|| known(range)).unwrap_or(range.1.end)
        };
        ranges.iter().map(answer).collect()
    }

    pub fn forget(&self, topic: &str) {
        self.0.lock().retain(|place, _| &*place.topic != topic);
    }

    fn remember(&self, place: TopicPartition, end: i64, records_end: i64) {
        let mut known = self.0.lock();
        if known.len() >= MAX_KNOWN {
            known.clear();
        }
        known.insert(place, (end, records_end));
    }
}

/// Those of the ranges that hold no open transaction, or soon hold none.
async fn settled(
    log: &CatchUp,
    topic: &str,
    mut ranges: Vec<(u32, Bounds)>,
) -> Result<Vec<(u32, Bounds)>> {
    let deadline = Instant::now() + SETTLING_TIME;
    let mut settled = Vec::new();
    while !ranges.is_empty() {
        let partitions = Vec::from_iter(ranges.iter().map(|(partition, _)| *partition));
        let mut readable = log.query.bounds(topic, &partitions).await?.into_iter();
        settled.extend(ranges.extract_if(.., |(_, bounds)| {
            readable.next().is_some_and(|now| now.end >= bounds.end)
        }));
        if ranges.is_empty() || Instant::now() >= deadline {
            break;
        }
        sleep(SETTLING_PAUSE).await;
    }
    Ok(settled)
}

/// Goes back in growing steps. The first covers the usual case: a record, and perhaps one marker.
async fn search(log: &CatchUp, place: TopicPartition, bounds: Bounds) -> Result<i64> {
    let (mut until, mut step) = (bounds.end, 2_i64);
    while until > bounds.first {
        let start = until.saturating_sub(step).max(bounds.first);
        let mut fetch = Fetch {
            place: place.clone(),
            from: start,
            until,
            enough_bytes: FETCH_BYTES,
        };
        let mut last = None;
        while fetch.from < until {
            let chunk = log.fetch(&fetch).await?;
            let offsets = chunk.records.iter().map(|record| record.offset);
            last = offsets.filter(|offset| *offset < until).max().or(last);
            fetch.from = chunk.next;
        }
        if let Some(last) = last {
            return Ok(last + 1);
        }
        (until, step) = (start, step.saturating_mul(8));
    }
    Ok(bounds.first)
}
