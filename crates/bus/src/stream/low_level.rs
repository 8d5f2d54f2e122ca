//! The low-level stream: the client holds the cursors, and the bus stores nothing.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use rioni_api::StreamParameters;
use rioni_metrics::OpenConsumer;
use rioni_model::{
    errors::Invalid,
    name::EventTypeName,
    rights::{Caller, Right, Rights},
    subscription::ending::Ending,
};
use rioni_payload::{filter::Filter, schema::avro::Rendering};
use rioni_runtime::blocking::off_thread;
use serde_json::json;
use tokio::time::{Instant, sleep_until, timeout};

use super::{
    Start, StreamError, Streams,
    bookmark::{MAX_PARTITIONS, StreamSubject},
    encoder::Encoder,
    ends::Ends,
    fetch::Fetches,
    pace::Pace,
    partition_buffer::PartitionBuffer,
    reader::PartitionReader,
    sink::{Disconnected, Framing, Sink},
    source::{Selected, Source},
    sse,
    viewer::Viewer,
};
use crate::registry::{Loaded, RegistryError};

/// How long an ending stream waits for a client that is not reading.
const LAST_WRITE_TIMEOUT: Duration = Duration::from_secs(30);
const TIMER_RESOLUTION: Duration = Duration::from_millis(1);
/// An id can be far larger than its batch, so a fetch's size does not bound what it turns into.
const MAX_UNSENT_BYTES_WITH_IDS: usize = 1024 * 1024;

pub struct LowLevelRequest {
    pub start: Start,
    pub filter: Option<String>,
    pub parameters: StreamParameters,
    pub framing: Framing,
}

pub struct LowLevelStream {
    streams: Streams,
    loaded: Arc<Loaded>,
    pace: Pace,
    viewer: Arc<Viewer>,
    buffers: Vec<PartitionBuffer>,
    events_left: usize,
    ends: Option<Box<Ends>>,
    /// Only Server-Sent Events have ids.
    subject: Option<StreamSubject>,
    /// Whether a partition has moved since the last id.
    is_id_stale: bool,
    _counted: Option<OpenConsumer>,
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

    /// Makes every other check that can refuse the stream.
    pub async fn open(
        &self,
        loaded: Arc<Loaded>,
        rights: Rights,
        request: LowLevelRequest,
    ) -> Result<LowLevelStream, StreamError> {
        let event_type = &loaded.event_type;
        let subject = (request.framing == Framing::ServerSentEvents)
            .then(|| StreamSubject::new(event_type, request.start.covers_all_partitions()));
        let starts = self.starts(&loaded, request.start).await?;
        if subject.is_some() && starts.len() > MAX_PARTITIONS {
            return Err(Invalid(format!(
                "A stream of Server-Sent Events covers at most {MAX_PARTITIONS} partitions: choose some with X-Nakadi-Cursors."
            ))
            .into());
        }
        let pace = Pace::low_level(request.parameters)?;
        let filter = compile_filter(request.filter).await?;
        let format = request.parameters.format();
        let encoder =
            Encoder::choose(request.framing.payload(), format, filter.is_some(), &rights)?;
        let viewer = Viewer {
            rights,
            subscription: None,
            filter,
            parks_failures: false,
            takes_any_record: false,
            shows_tombstones: request.parameters.tombstones == Some(true),
            encoder,
            rendering: Rendering::asked(request.parameters.logical_types == Some(true)),
        };
        let ends = match request.parameters.until {
            Some(until) => Some(Ends::of(self, vec![event_type.name.clone()], until).await?),
            None => None,
        };
        let now = Instant::now();
        let counters = self.registry.counters(&event_type.name);
        let buffer =
            |(partition, start)| PartitionBuffer::new(partition, start, now, counters.clone());
        Ok(LowLevelStream {
            _counted: self.registry.count_consumer(&event_type.name),
            streams: self.clone(),
            loaded,
            pace,
            viewer: Arc::new(viewer),
            buffers: starts.into_iter().map(buffer).collect(),
            events_left: pace.stream_limit.unwrap_or(usize::MAX),
            ends,
            subject,
            is_id_stale: false,
        })
    }
}

impl LowLevelStream {
    /// Server-Sent Events start with an id, so that a reconnect before the first event misses nothing.
    pub fn first_message(&self) -> Option<Bytes> {
        let id = self.id()?;
        let cursors: Vec<_> = self.buffers.iter().map(PartitionBuffer::cursor).collect();
        Some(sse::start(Some(&id), &json!({"cursors": cursors})))
    }

    pub async fn run(mut self, mut sink: Sink) {
        let streams = self.streams.clone();
        let loaded = self.loaded.clone();
        let caller = self.viewer.rights.caller.clone();
        sink.usage = Some(Box::new(streams.kpis.of_stream(&self.viewer.rights, None)));
        let wants_all = self.subject.as_ref().is_some_and(|it| it.all_partitions);
        let deadline = Instant::now() + self.pace.stream_timeout;
        let flush_rest = tokio::select! {
            biased;
            () = streams.stopping.cancelled() => true,
            () = until_outdated(&streams, loaded, caller, wants_all) => false,
            () = sleep_until(deadline) => true,
            ending = self.deliver(&mut sink) => ending.is_ok(),
        };
        if flush_rest {
            self.flush_overdue(&mut sink);
            for index in 0..self.buffers.len() {
                if self.buffers[index].has_news() {
                    self.flush(index, &mut sink);
                }
            }
            if self.is_all_at_end() {
                let info = sink.end_with(Ending::EndReached);
                let name = self.loaded.event_type.name.as_str();
                sink.batch(name, &self.buffers[0].cursor(), &[], Some(info));
            }
            let _ = timeout(LAST_WRITE_TIMEOUT, sink.flush()).await;
        }
    }

    async fn deliver(&mut self, sink: &mut Sink) -> Result<(), Disconnected> {
        let mut fetches = Fetches::new();
        let width = self.buffers.len();
        for (index, buffer) in self.buffers.iter().enumerate() {
            if self.is_at_end(index) {
                continue;
            }
            let reader = PartitionReader::new(
                self.streams.registry.clone(),
                self.loaded.clone(),
                buffer.partition,
                buffer.sent,
            );
            let source = Source::new(reader, self.viewer.clone());
            fetches.start(index, source, width, sink.account());
        }
        let mut flush_timer = std::pin::pin!(sleep_until(self.flush_overdue(sink)));
        while self.events_left > 0 && !self.idle_too_long() && !self.is_all_at_end() {
            tokio::select! {
                () = until_due(self.ends.as_deref()) => if let Err(error) = self.settle_ends().await {
                    tracing::warn!(%error, event_type = %self.loaded.event_type.name, "a stream ends early");
                    break;
                },
                () = sink.disconnected() => return Err(Disconnected),
                () = &mut flush_timer => flush_timer.as_mut().reset(self.flush_overdue(sink)),
                (index, source, selected) = fetches.next() => match selected {
                    _ if self.is_at_end(index) => {}
                    Ok(selected) => {
                        self.take(index, selected, sink).await?;
                        match self.is_at_end(index) {
                            true => self.flush(index, sink),
                            false => _ = fetches.start(index, source, width, sink.account()),
                        }
                    }
                    Err(error) => {
                        // The client reconnects, and then gets a status that says what is wrong.
                        tracing::warn!(%error, event_type = %self.loaded.event_type.name, "a stream ends early");
                        break;
                    }
                },
            }
            self.send(sink).await?;
        }
        Ok(())
    }

    async fn send(&mut self, sink: &mut Sink) -> Result<(), Disconnected> {
        let waiting_since = Instant::now();
        sink.flush().await?;
        // Time spent waiting for a slow client says nothing about whether a partition is idle.
        let waited = waiting_since.elapsed();
        if waited > TIMER_RESOLUTION {
            self.buffers
                .iter_mut()
                .for_each(|buffer| buffer.last_line_at += waited);
        }
        Ok(())
    }

    async fn take(
        &mut self,
        index: usize,
        mut selected: Selected,
        sink: &mut Sink,
    ) -> Result<(), Disconnected> {
        if let Some(ends) = &mut self.ends {
            ends.cut(
                &self.buffers[index].key(&self.loaded.event_type.name),
                &mut selected,
            );
        }
        let takes_all = selected.events.len() <= self.events_left;
        let mut failures = selected.failures.into_iter().peekable();
        let has_passed_over = !selected.passed_over.is_empty();
        let mut passed_over = selected.passed_over.into_iter().peekable();
        for event in selected.events.into_iter().take(self.events_left) {
            let buffer = &mut self.buffers[index];
            while let Some(record) = passed_over.next_if(|(at, _)| *at < event.position) {
                buffer.note_passed_over(record);
            }
            while let Some(failure) = failures.next_if(|(at, _)| *at < event.position) {
                buffer.note_failure(failure);
            }
            self.events_left -= 1;
            buffer.push(event);
            if buffer.batch.len() >= self.pace.batch_limit {
                self.flush(index, sink);
            }
            if self.subject.is_some() && sink.unsent_bytes() > MAX_UNSENT_BYTES_WITH_IDS {
                self.send(sink).await?;
            }
        }
        // Otherwise a cursor names an event that was sent, as Nakadi's clients expect.
        let passes_hidden = has_passed_over
            || self.viewer.filter.is_some()
            || self.viewer.encoder == Encoder::Records;
        if (passes_hidden && self.events_left > 0) || (self.ends.is_some() && takes_all) {
            let buffer = &mut self.buffers[index];
            failures.for_each(|failure| buffer.note_failure(failure));
            passed_over.for_each(|record| buffer.note_passed_over(record));
            buffer.reached = selected.through;
            self.is_id_stale = true;
        }
        let most = sink.buffer_bytes(self.streams.buffer_bytes);
        while self.buffered_bytes() > most
            && let Some(largest) =
                (0..self.buffers.len()).max_by_key(|&i| self.buffers[i].batch_bytes)
        {
            self.flush(largest, sink);
        }
        Ok(())
    }

    fn flush(&mut self, index: usize, sink: &mut Sink) {
        let buffer = &mut self.buffers[index];
        buffer.sent = buffer.reached;
        if (std::mem::take(&mut self.is_id_stale) || !buffer.batch.is_empty())
            && let Some(id) = self.id()
        {
            sink.identify_next(id);
        }
        self.buffers[index].write(&self.loaded.event_type.name, sink);
    }

    fn id(&self) -> Option<String> {
        let buffers = self.buffers.iter();
        let positions = buffers.map(|buffer| (buffer.partition, buffer.resume_point()));
        Some(self.subject.as_ref()?.id(positions))
    }

    fn buffered_bytes(&self) -> usize {
        self.buffers.iter().map(|buffer| buffer.batch_bytes).sum()
    }

    /// Returns when the next partition is due.
    fn flush_overdue(&mut self, sink: &mut Sink) -> Instant {
        let now = Instant::now();
        let interval = self.pace.flush_interval();
        for index in 0..self.buffers.len() {
            if self.buffers[index].last_line_at + interval <= now {
                self.flush(index, sink);
                // One time for all, so that idle partitions stay in step.
                self.buffers[index].last_line_at = now;
            }
        }
        let last_lines = self.buffers.iter().map(|buffer| buffer.last_line_at);
        last_lines.min().unwrap_or(now) + interval
    }

    async fn settle_ends(&mut self) -> Result<(), StreamError> {
        match &mut self.ends {
            Some(ends) => ends.settle(&self.streams).await,
            None => Ok(()),
        }
    }

    fn is_at_end(&self, index: usize) -> bool {
        let (buffer, name) = (&self.buffers[index], &self.loaded.event_type.name);
        (self.ends.as_ref()).is_some_and(|ends| ends.is_reached(&buffer.key(name), buffer.reached))
    }

    fn is_all_at_end(&self) -> bool {
        (0..self.buffers.len()).all(|index| self.is_at_end(index))
    }

    fn idle_too_long(&self) -> bool {
        let mut counts = self.buffers.iter().map(|it| it.keep_alives_in_a_row);
        (self.pace.keep_alive_limit).is_some_and(|limit| counts.all(|count| count >= limit))
    }
}

pub(super) async fn compile_filter(text: Option<String>) -> Result<Option<Filter>, Invalid> {
    let Some(text) = text else { return Ok(None) };
    let compiled = off_thread(move || Filter::compile(&text)).await;
    compiled
        .map(Some)
        .map_err(|cause| Invalid(format!("Field \"filter\" {cause}")))
}

async fn until_due(ends: Option<&Ends>) {
    match ends.and_then(Ends::due_at) {
        Some(due) => sleep_until(due).await,
        None => std::future::pending().await,
    }
}

/// Resolves once the caller could no longer open this stream, or the check fails.
/// With `wants_all`, also once a reconnect would gain partitions.
async fn until_outdated(streams: &Streams, opened: Arc<Loaded>, caller: Caller, wants_all: bool) {
    let mut gateway = streams.registry.policy.watch_gateway();
    while let Ok(loaded) = Box::pin(streams.load_to_stream(
        &opened.event_type.name,
        &streams.registry.policy.rights(caller.clone()),
    ))
    .await
        && loaded.continues(&opened)
        && (!wants_all || loaded.event_type.partition_count == opened.event_type.partition_count)
    {
        tokio::select! {
            () = loaded.outdated() => {}
            _ = gateway.changed() => {}
        }
    }
}
