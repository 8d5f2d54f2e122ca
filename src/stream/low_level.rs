//! The low-level stream: the client holds the cursors, and the bus stores nothing.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep_until, timeout};

use super::{
    StreamError, Streams,
    arithmetic::require_distinct,
    fetch::{Event, Fetches},
    parameters::{Pace, StreamParameters},
    reader::PartitionReader,
    sink::Sink,
    source::{Selected, Source},
    visibility::Viewer,
};
use crate::{
    metrics::{Counters, OpenConsumer},
    model::{
        cursor::{Cursor, CursorError, Position},
        name::EventTypeName,
        rights::{Caller, Right, Rights},
    },
    registry::{Loaded, RegistryError},
};

/// How long an ending stream waits for a client that is not reading.
const LAST_WRITE_PATIENCE: Duration = Duration::from_secs(30);
const TIMER_RESOLUTION: Duration = Duration::from_millis(1);

pub struct LowLevelStream {
    streams: Streams,
    loaded: Arc<Loaded>,
    pace: Pace,
    viewer: Arc<Viewer>,
    lanes: Vec<Lane>,
    events_left: usize,
    _counted: Option<OpenConsumer>,
}

/// One partition of the stream.
struct Lane {
    partition: u32,
    /// The last event sent, or the start.
    cursor: Position,
    batch: Vec<Event>,
    batch_bytes: usize,
    last_line_at: Instant,
    keep_alives_in_a_row: usize,
    counters: Option<Arc<Counters>>,
}

impl Streams {
    pub async fn load_to_stream(
        &self,
        name: &EventTypeName,
        rights: &Rights,
    ) -> Result<Arc<Loaded>, RegistryError> {
        rights.not_blocked_from_consuming(std::slice::from_ref(name))?;
        self.registry.load_for(name, rights, Right::Read).await
    }

    /// Makes every other check that can refuse the stream. Without cursors it starts at the end.
    pub async fn open(
        &self,
        loaded: Arc<Loaded>,
        rights: Rights,
        cursors: Option<Vec<Cursor>>,
        parameters: StreamParameters,
    ) -> Result<LowLevelStream, StreamError> {
        let starts = match cursors {
            Some(cursors) => self.starts_at(&loaded, &cursors).await?,
            None => {
                let survey = self.survey_all(&loaded).await?;
                survey
                    .extents()
                    .map(|extent| (extent.partition, extent.newest()))
                    .collect()
            }
        };
        let pace = parameters.low_level_pace()?;
        let now = Instant::now();
        let lane = |(partition, cursor)| Lane {
            partition,
            cursor,
            batch: Vec::new(),
            batch_bytes: 0,
            last_line_at: now,
            keep_alives_in_a_row: 0,
            counters: self.registry.counters(&loaded.event_type.name),
        };
        let lanes = starts.into_iter().map(lane).collect();
        Ok(LowLevelStream {
            _counted: self.registry.count_consumer(&loaded.event_type.name),
            streams: self.clone(),
            loaded,
            pace,
            viewer: Arc::new(Viewer {
                rights,
                subscription: None,
                filter: None,
                format: parameters.format(),
            }),
            lanes,
            events_left: pace.stream_limit.unwrap_or(usize::MAX),
        })
    }

    async fn starts_at(
        &self,
        loaded: &Loaded,
        cursors: &[Cursor],
    ) -> Result<Vec<(u32, Position)>, StreamError> {
        if cursors.is_empty() {
            return Err(CursorError::Invalid("the list of cursors is empty".to_owned()).into());
        }
        require_distinct(cursors)?;
        let survey = self
            .survey(loaded, cursors, |cursor| &cursor.partition)
            .await?;
        let mut starts = Vec::new();
        for cursor in cursors {
            let (extent, position) = survey.locate(&cursor.partition, &cursor.offset).await?;
            starts.push((extent.partition, extent.readable(position)?));
        }
        Ok(starts)
    }
}

impl LowLevelStream {
    pub async fn run(mut self, mut sink: Sink) {
        let (streams, loaded, caller) = (
            self.streams.clone(),
            self.loaded.clone(),
            self.viewer.rights.caller.clone(),
        );
        let deadline = Instant::now() + self.pace.stream_timeout;
        let flush_rest = tokio::select! {
            biased;
            () = streams.stopping.cancelled() => true,
            () = until_refused(&streams, loaded, caller) => false,
            () = sleep_until(deadline) => true,
            flush_rest = self.deliver(&mut sink) => flush_rest,
        };
        if flush_rest {
            self.flush_overdue(&mut sink);
            self.lanes
                .iter_mut()
                .filter(|lane| !lane.batch.is_empty())
                .for_each(|lane| lane.flush(&mut sink));
            let _ = timeout(LAST_WRITE_PATIENCE, sink.flush()).await;
        }
    }

    /// Returns whether what is buffered should still go out.
    async fn deliver(&mut self, sink: &mut Sink) -> bool {
        let (mut fetches, width) = (Fetches::new(), self.lanes.len());
        for (index, lane) in self.lanes.iter().enumerate() {
            let reader = PartitionReader::new(
                self.streams.registry.clone(),
                self.loaded.clone(),
                lane.partition,
                lane.cursor,
            );
            let source = Source::new(reader, self.viewer.clone());
            fetches.start(index, source, width, sink.is_memory_short());
        }
        let mut flush_timer = std::pin::pin!(sleep_until(self.flush_overdue(sink)));
        while self.events_left > 0 && !self.idle_too_long() {
            tokio::select! {
                () = sink.disconnected() => return false,
                () = &mut flush_timer => flush_timer.as_mut().reset(self.flush_overdue(sink)),
                (index, source, fetched) = fetches.next() => match fetched {
                    Ok(fetched) => {
                        self.take(index, fetched, sink);
                        fetches.start(index, source, width, sink.is_memory_short());
                    }
                    Err(error) => {
                        // The client reconnects, and then gets a status that says what is wrong.
                        tracing::warn!(%error, event_type = %self.loaded.event_type.name, "a stream ends early");
                        return true;
                    }
                },
            }
            sink.note_buffered(self.buffered_bytes());
            let waiting_since = Instant::now();
            if sink.flush().await.is_err() {
                return false;
            }
            // Time spent waiting for a slow client says nothing about whether a partition is idle.
            let waited = waiting_since.elapsed();
            if waited > TIMER_RESOLUTION {
                self.lanes
                    .iter_mut()
                    .for_each(|lane| lane.last_line_at += waited);
            }
        }
        true
    }

    fn take(&mut self, index: usize, selected: Selected, sink: &mut Sink) {
        let lane = &mut self.lanes[index];
        for event in selected.events.into_iter().take(self.events_left) {
            self.events_left -= 1;
            lane.batch_bytes += event.value.len();
            lane.batch.push(event);
            lane.keep_alives_in_a_row = 0;
            if lane.batch.len() >= self.pace.batch_limit {
                lane.flush(sink);
            }
        }
        let most = sink.buffer_bytes(self.streams.buffer_bytes);
        while self.buffered_bytes() > most
            && let Some(largest) = self.lanes.iter_mut().max_by_key(|lane| lane.batch_bytes)
        {
            largest.flush(sink);
        }
    }

    fn buffered_bytes(&self) -> usize {
        self.lanes.iter().map(|lane| lane.batch_bytes).sum()
    }

    /// Returns when the next partition is due.
    fn flush_overdue(&mut self, sink: &mut Sink) -> Instant {
        let (now, interval) = (Instant::now(), self.pace.flush_interval());
        self.lanes
            .iter_mut()
            .filter(|lane| lane.last_line_at + interval <= now)
            .for_each(|lane| {
                lane.flush(sink);
                // One time for all, so that idle partitions stay in step.
                lane.last_line_at = now;
            });
        self.lanes
            .iter()
            .map(|lane| lane.last_line_at)
            .min()
            .unwrap_or(now)
            + interval
    }

    fn idle_too_long(&self) -> bool {
        self.pace.keep_alive_limit.is_some_and(|limit| {
            self.lanes
                .iter()
                .all(|lane| lane.keep_alives_in_a_row >= limit)
        })
    }
}

impl Lane {
    fn flush(&mut self, sink: &mut Sink) {
        match self.batch.last() {
            Some(last) => self.cursor = last.position,
            None => self.keep_alives_in_a_row += 1,
        }
        sink.batch(
            &Cursor {
                partition: self.partition.to_string(),
                offset: self.cursor.to_string(),
            },
            &self.batch,
            None,
        );
        if let Some(counters) = &self.counters {
            counters.streamed(self.batch.len(), self.batch_bytes);
        }
        self.batch.clear();
        self.batch_bytes = 0;
        self.last_line_at = Instant::now();
    }
}

/// Resolves once the caller could not open this stream again, or that cannot be shown.
async fn until_refused(streams: &Streams, opened: Arc<Loaded>, caller: Caller) {
    let mut gateway = streams.registry.watch_gateway();
    while let Ok(loaded) = Box::pin(streams.load_to_stream(
        &opened.event_type.name,
        &streams.registry.rights(caller.clone()),
    ))
    .await
        && loaded.continues(&opened)
    {
        tokio::select! {
            () = loaded.outdated() => {}
            _ = gateway.changed() => {}
        }
    }
}
