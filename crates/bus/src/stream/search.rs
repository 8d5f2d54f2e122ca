//! Finds events in the order of their times, across partitions. A search goes in steps, and the client
//! keeps what is left of it.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use futures_util::{StreamExt, stream};
use rioni_api::{FoundEvent, SearchRange, SearchRequest, SearchResult};
use rioni_log::LogError;
use rioni_model::{
    cursor::{CursorError, Offset, Position},
    errors::FieldErrors,
    rights::Rights,
    timestamp::Timestamp,
};
use rioni_payload::schema::avro::Rendering;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{
    MemoryAccount, StreamError, Streams,
    encoder::Encoder,
    fetch::Event,
    low_level::compile_filter,
    scan::{FETCH_BYTES, Scan},
    viewer::Viewer,
};
use crate::registry::Loaded;

const DEFAULT_LIMIT: u32 = 100;
const MAX_LIMIT: u32 = 1000;
/// A reply takes no further event once it has this much. An event that has more is left out.
const MAX_BYTES: usize = 4 << 20;
const MIN_FETCH_BYTES: usize = 16 << 10;
const FETCHES_AT_ONCE: usize = 16;
/// A step begins no fetches after the first, and waits for none after the second.
const STEP: Duration = Duration::from_secs(1);
const STEP_TIMEOUT: Duration = Duration::from_secs(15);

type Range = (Position, Position);

/// One partition's part of a step.
struct Lane {
    partition: u32,
    scan: Scan,
    start: Position,
    /// Found, and not yet in the reply.
    events: VecDeque<Event>,
    /// No unread record is older.
    frontier_ms: i64,
    /// Where the filter has failed among or after `events`.
    failures: VecDeque<(Position, String)>,
    counted_failures: usize,
    last_failure: Option<String>,
}

impl Lane {
    /// The earliest time that its next event can have.
    fn next_time(&self) -> Option<i64> {
        let found = self.events.front().map(|event| event.appended_at_ms);
        found.or((!self.scan.is_done()).then_some(self.frontier_ms))
    }

    /// Where the next step goes on.
    fn passed(&self) -> Position {
        self.events
            .front()
            .map_or(self.scan.reached, |next| Position {
                offset: next.position.offset - 1,
                ..next.position
            })
    }

    async fn fetch(&mut self, max_bytes: usize, account: &MemoryAccount) -> Result<(), LogError> {
        let selected = self.scan.next(max_bytes, account).await?;
        self.frontier_ms = selected.last_appended_at_ms.unwrap_or(self.frontier_ms);
        self.events = selected.events.into();
        self.failures.extend(selected.failures);
        self.count_failures();
        Ok(())
    }

    fn count_failures(&mut self) {
        let passed = self.passed();
        while let Some((_, cause)) = self.failures.pop_front_if(|(at, _)| *at <= passed) {
            self.counted_failures += 1;
            self.last_failure = Some(cause);
        }
    }

    fn take(&mut self) -> Option<FoundEvent> {
        let event = self.events.pop_front()?;
        self.count_failures();
        let text = (event.value.len() <= MAX_BYTES).then(|| event.value.whole());
        Some(FoundEvent {
            partition: self.partition.to_string(),
            offset: event.position.to_string(),
            appended_at: Timestamp::from_millis(event.appended_at_ms),
            event: text.and_then(|text| serde_json::from_slice::<Box<RawValue>>(&text).ok()),
        })
    }
}

impl Streams {
    pub async fn search(
        &self,
        loaded: &Arc<Loaded>,
        rights: Rights,
        request: SearchRequest,
    ) -> Result<SearchResult, StreamError> {
        let mut errors = FieldErrors::default();
        let limit = errors
            .count("limit", request.limit, 1..=MAX_LIMIT)
            .unwrap_or(DEFAULT_LIMIT);
        errors.require(
            request.from.is_none() || request.rest.is_none(),
            "from",
            "cannot be given with rest",
        );
        errors.finish()?;
        let viewer = Arc::new(Viewer {
            rights,
            subscription: None,
            filter: compile_filter(request.filter).await?,
            parks_failures: false,
            takes_any_record: false,
            shows_tombstones: false,
            encoder: Encoder::Json,
            rendering: Rendering::asked(request.logical_types),
        });
        let ranges = match &request.rest {
            Some(rest) => self.ranges_named(loaded, rest).await?,
            None => self.ranges_from(loaded, request.from).await?,
        };
        let lane = |(partition, range): (u32, Range)| Lane {
            partition,
            scan: self.scan(loaded, partition, range, viewer.clone()),
            start: range.0,
            events: VecDeque::new(),
            frontier_ms: i64::MIN,
            failures: VecDeque::new(),
            counted_failures: 0,
            last_failure: None,
        };
        let mut lanes = Vec::from_iter(ranges.into_iter().map(lane));
        let account = self.memory.account(CancellationToken::new());
        let mut result = SearchResult {
            items: merge(&mut lanes, limit as usize, &account).await?,
            ..SearchResult::default()
        };
        for lane in lanes {
            let (passed, end) = (lane.passed(), lane.scan.end);
            let distance = |from, to| {
                loaded
                    .timelines
                    .distance(lane.partition, from, to)
                    .map(|it| it.max(0))
            };
            result.searched += distance(lane.start, passed)?;
            result.remaining += distance(passed, end)?;
            result.filter_failures += lane.counted_failures;
            result.last_filter_failure = lane.last_failure.or(result.last_filter_failure);
            result.rest.extend((passed < end).then(|| SearchRange {
                partition: lane.partition.to_string(),
                after: passed.to_string(),
                through: end.to_string(),
            }));
        }
        Ok(result)
    }

    async fn ranges_from(
        &self,
        loaded: &Loaded,
        time: Option<Timestamp>,
    ) -> Result<BTreeMap<u32, Range>, StreamError> {
        let extents = self.all_extents(loaded).await?;
        let mut starts = Vec::new();
        for extent in extents.iter() {
            starts.push(extent.resolve(time.map_or(Offset::Begin, Offset::Time)));
        }
        let starts: Vec<_> = stream::iter(starts)
            .buffered(FETCHES_AT_ONCE)
            .collect()
            .await;
        let ranges = extents.iter().zip(starts);
        ranges
            .map(|(extent, start)| Ok((extent.partition, (start?, extent.newest()))))
            .collect()
    }

    async fn ranges_named(
        &self,
        loaded: &Loaded,
        named: &[SearchRange],
    ) -> Result<BTreeMap<u32, Range>, StreamError> {
        let extents = self.extents_of(loaded, named, |it| &it.partition).await?;
        let mut ranges = BTreeMap::new();
        for range in named {
            let (extent, after) = extents.locate(&range.partition, &range.after).await?;
            let (_, through) = extents.locate(&range.partition, &range.through).await?;
            // Retention may have overtaken the search.
            let range = (
                extent.reached(after)?.max(extent.begin()),
                extent.reached(through)?.min(extent.newest()),
            );
            if ranges.insert(extent.partition, range).is_some() {
                let cause = format!("partition {} has more than one range", extent.partition);
                return Err(CursorError::Invalid(cause).into());
            }
        }
        Ok(ranges)
    }
}

/// An event goes into the reply once no lane can have an earlier one.
async fn merge(
    lanes: &mut [Lane],
    limit: usize,
    account: &MemoryAccount,
) -> Result<Vec<FoundEvent>, LogError> {
    let (began, mut items, mut bytes) = (Instant::now(), Vec::new(), 0);
    let max_bytes = (MAX_BYTES / lanes.len().max(1)).clamp(MIN_FETCH_BYTES, FETCH_BYTES);
    loop {
        let mut fetches = Vec::new();
        for lane in lanes
            .iter_mut()
            .filter(|it| it.events.is_empty() && !it.scan.is_done())
        {
            fetches.push(lane.fetch(max_bytes, account));
        }
        if fetches.is_empty() {
            return Ok(items);
        }
        let mut fetches = stream::iter(fetches).buffer_unordered(FETCHES_AT_ONCE);
        let is_late = loop {
            match timeout_at(began + STEP_TIMEOUT, fetches.next()).await {
                Ok(Some(fetched)) => fetched?,
                ended => break ended.is_err(),
            }
        };
        drop(fetches);
        while let Some(first) = (lanes.iter_mut())
            .filter_map(|it| Some((it.next_time()?, it)))
            .min_by_key(|(time, _)| *time)
            && let Some(found) = first.1.take()
        {
            bytes += found.event.as_ref().map_or(0, |text| text.get().len());
            items.push(found);
            if items.len() >= limit || bytes >= MAX_BYTES {
                return Ok(items);
            }
        }
        if is_late && lanes.iter().all(|lane| lane.passed() == lane.start) {
            return Err(LogError::Unavailable(
                "a search got no records in time".to_owned(),
            ));
        }
        if began.elapsed() >= STEP {
            return Ok(items);
        }
    }
}
