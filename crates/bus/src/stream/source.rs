//! What every mode of delivery reads from: one partition, as one viewer gets it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::BytesMut;
use rioni_log::LogError;
use rioni_model::{cursor::Position, record_headers::UNFILTERED, subscription::PartitionKey};
use rioni_payload::{PayloadFormat, Text, filter::Filter, foreign, schema::avro::Rendering};

use super::{
    decoder::JsonDecoder,
    encoder::Encoder,
    fetch::{Event, Fetched},
    intake::Intake,
    memory::{Held, MemoryAccount},
    reader::{PartitionReader, in_own_task},
    viewer::Viewer,
};
use crate::{cpu, registry::Registry};

/// Between attempts to get a record's schema from a registry.
const INTAKE_PAUSE: Duration = Duration::from_secs(1);
const WAITS_PER_WARNING: u32 = 30;

/// A filter needs the whole JSON form, and the node makes only one long one at a time.
static LONG_JSON: parking_lot::Mutex<()> = parking_lot::Mutex::new(());

pub struct Source {
    reader: PartitionReader,
    key: PartitionKey,
    viewer: Arc<Viewer>,
}

pub struct Selected {
    pub events: Vec<Event>,
    /// Everything up to here has now been read, or does not exist.
    pub through: Position,
    /// Of the last record that was read, whether or not the viewer gets it.
    pub last_appended_at_ms: Option<i64>,
    /// The events on which the filter failed, with the cause.
    pub failures: Vec<(Position, String)>,
    /// The event of each failure, if the viewer parks them.
    pub to_park: Vec<Event>,
    /// The records that are no valid events, with the cause.
    pub passed_over: Vec<(Position, String)>,
}

impl Source {
    pub fn new(mut reader: PartitionReader, viewer: Arc<Viewer>) -> Self {
        reader.keeps_envelopes = viewer.encoder == Encoder::Avro && viewer.filter.is_none();
        Self {
            key: reader.key(),
            reader,
            viewer,
        }
    }

    /// Once the future is dropped, the source must not be used again.
    pub async fn next(
        &mut self,
        max_bytes: usize,
        account: &MemoryAccount,
    ) -> Result<Selected, LogError> {
        let start = self.reader.position();
        let mut held = account.hold(0);
        let mut has_waited = false;
        loop {
            let mut fetched = self.reader.next(max_bytes).await?;
            if self.reader.loaded.event_type.source.is_some() {
                fetched = Box::pin(self.take_in(fetched, start, max_bytes)).await?;
            }
            let wanted_bytes = match self.select(fetched, FetchMemory { held, has_waited }).await {
                Ok(selected) => return Ok(selected),
                Err(SelectError::Failed(error)) => return Err(error),
                Err(SelectError::NoMemory(bytes)) => bytes,
            };
            // Waiting with the events in hand would bound nothing, so they are read again.
            self.reader.go_back_to(start);
            held = Box::pin(in_own_task(account.clone().wait_for(wanted_bytes))).await?;
            has_waited = true;
        }
    }

    /// Waits through an outage of the schema registry, so that no record is passed over for it.
    async fn take_in(
        &mut self,
        mut fetched: Fetched,
        start: Position,
        max_bytes: usize,
    ) -> Result<Fetched, LogError> {
        let mut waits = 0;
        loop {
            let intake = Intake::new(self.reader.registry.clone(), self.reader.loaded.clone());
            match in_own_task(intake.take(fetched)).await? {
                Ok(taken) => {
                    self.reader.go_back_to(taken.through);
                    return Ok(taken);
                }
                Err(error) if waits % WAITS_PER_WARNING == 0 => {
                    tracing::warn!(%error, key = %self.key, "a reader waits for the schema of the next record");
                }
                Err(_) => {}
            }
            waits += 1;
            if let Some(counters) = self.reader.registry.counters(&self.key.event_type) {
                counters.waited_for_schema();
            }
            tokio::time::sleep(INTAKE_PAUSE).await;
            self.reader.go_back_to(start);
            fetched = self.reader.next(max_bytes).await?;
        }
    }

    async fn select(
        &mut self,
        fetched: Fetched,
        mut memory: FetchMemory,
    ) -> Result<Selected, SelectError> {
        let viewer = &self.viewer;
        let is_shared = self.key.is_redrive();
        let visible =
            |event: &Event| viewer.sees(event) && (!is_shared || viewer.is_addressee(event));
        let fetched_count = fetched.records.len();
        let mut selected = Selected {
            through: fetched.through,
            last_appended_at_ms: fetched.records.last().map(|it| it.appended_at_ms),
            passed_over: fetched.passed_over.clone(),
            events: match viewer.encoder == Encoder::Replica {
                true => fetched.replicas().collect(),
                false => {
                    let tombstones_of = viewer.shows_tombstones.then_some(&self.key);
                    let events = fetched.events_and_tombstones(tombstones_of);
                    events.filter(visible).collect()
                }
            },
            failures: Vec::new(),
            to_park: Vec::new(),
        };
        let needs_filter = match &viewer.filter {
            Some(filter) => is_shared || !filter_quickly(filter, &mut selected.events),
            None => false,
        };
        memory.set(memory_bytes(&selected.events))?;
        if selected.events.len() < fetched_count {
            detach_all(&mut selected.events);
        }
        if !needs_filter && selected.events.iter().all(|it| viewer.encoder.keeps(it)) {
            return Ok(memory.hand_to(selected));
        }
        let work = filter_and_encode(
            selected,
            memory,
            needs_filter,
            self.key.clone(),
            viewer.clone(),
            self.reader.registry.clone(),
            self.reader.loaded.event_type.source.is_some(),
        );
        Box::pin(in_own_task(work)).await?
    }
}

/// Why a fetch gives no events.
enum SelectError {
    /// The node's streams have no room for this many bytes.
    NoMemory(usize),
    Failed(LogError),
}

impl From<LogError> for SelectError {
    fn from(error: LogError) -> Self {
        Self::Failed(error)
    }
}

/// The memory of one fetch.
struct FetchMemory {
    held: Held,
    /// A fetch waits only once, so that its stream moves.
    has_waited: bool,
}

impl FetchMemory {
    fn set(&mut self, bytes: usize) -> Result<(), SelectError> {
        if self.has_waited {
            self.held.set(bytes);
        } else if !self.held.try_set(bytes) {
            return Err(SelectError::NoMemory(bytes));
        }
        Ok(())
    }

    fn hand_to(self, mut selected: Selected) -> Selected {
        let held = Arc::new(self.held);
        for event in selected.events.iter_mut().chain(&mut selected.to_park) {
            event.held = Some(held.clone());
        }
        selected
    }
}

fn memory_bytes(events: &[Event]) -> usize {
    events.iter().map(Event::memory_bytes).sum()
}

/// Drops the events that a simple filter refuses, here and not on another thread. Returns whether it could
/// judge all. It stops at the first that it cannot, since the whole filter then runs on all that are left.
fn filter_quickly(filter: &Filter, events: &mut Vec<Event>) -> bool {
    let mut has_judged_all = true;
    events.retain(|event| {
        if !has_judged_all || event.is_tombstone {
            return true;
        }
        let verdict = filter.quick_verdict(event.original());
        has_judged_all = verdict.is_some();
        verdict != Some(false)
    });
    has_judged_all
}

fn detach_all(events: &mut [Event]) {
    let mut own = BytesMut::with_capacity(events.iter().map(|it| it.value.len()).sum());
    for event in events {
        own.extend_from_slice(event.original());
        event.detach(own.split().freeze());
    }
}

/// What the events of one fetch are put through.
struct Selector {
    key: PartitionKey,
    viewer: Arc<Viewer>,
    needs_filter: bool,
    decoder: JsonDecoder,
    /// Whether the text that the filter reads can be delivered.
    renders_alike: bool,
    /// Those of the bus's own records are internal.
    shows_headers: bool,
}

async fn filter_and_encode(
    mut selected: Selected,
    mut memory: FetchMemory,
    needs_filter: bool,
    key: PartitionKey,
    viewer: Arc<Viewer>,
    registry: Arc<Registry>,
    has_source: bool,
) -> Result<Selected, SelectError> {
    let values = Vec::from_iter(selected.events.iter().map(|event| event.original().clone()));
    let decoder = JsonDecoder::of_readable(&values, &key, &registry).await?;
    drop(values);
    let passed_before = selected.passed_over.len();
    let selector = Arc::new(Selector {
        key,
        viewer,
        needs_filter,
        shows_headers: has_source,
        renders_alike: !decoder.has_logical_types(),
        decoder,
    });
    let mut waiting = std::mem::take(&mut selected.events).into_iter();
    while waiting.len() > 0 {
        let selector = selector.clone();
        (selected, waiting) = cpu::run_slice(move |end| {
            while Instant::now() < end
                && let Some(event) = waiting.next()
            {
                let position = event.position;
                match selector.consider(event, &mut selected) {
                    // One such record must not keep the partition's other events from anybody.
                    Err(LogError::Damaged(cause)) => selected.passed_over.push((position, cause)),
                    outcome => outcome?,
                }
            }
            Ok::<_, LogError>((selected, waiting))
        })
        .await?;
        let parts = [
            &selected.events[..],
            &selected.to_park[..],
            waiting.as_slice(),
        ];
        memory.set(parts.into_iter().map(memory_bytes).sum())?;
    }
    if let [.., (offset, cause)] = &selected.passed_over[passed_before..] {
        let count = selected.passed_over.len() - passed_before;
        tracing::error!(key = %selector.key, %offset, count, cause, "stored records cannot be read, and are passed over");
        if let Some(counters) = registry.counters(&selector.key.event_type) {
            counters.met_invalid_records(count);
        }
        selected.passed_over.sort_by_key(|(at, _)| *at);
    }
    Ok(memory.hand_to(selected))
}

impl Selector {
    fn consider(&self, mut event: Event, selected: &mut Selected) -> Result<(), LogError> {
        // Replayed events skip the filter, unless they were parked because it failed.
        let is_judged = self.key.is_redrive() && event.header(UNFILTERED).is_none();
        // A tombstone has nothing to judge, and its key's events may have passed.
        let passes = !self.needs_filter || is_judged || event.is_tombstone;
        let mut json = None;
        if let Some(filter) = self.viewer.filter.as_ref().filter(|_| !passes) {
            let text = json.insert(
                self.decoder
                    .to_text(event.original(), Rendering::ForFilters)?,
            );
            let _only_one = matches!(text, Text::Deferred(_)).then(|| LONG_JSON.lock());
            match filter.matches(&text.whole()) {
                Ok(true) => {}
                Ok(false) => return Ok(()),
                Err(cause) => {
                    selected.failures.push((event.position, cause.0));
                    let parks = self.viewer.parks_failures;
                    selected.to_park.extend(parks.then_some(event));
                    return Ok(());
                }
            }
        }
        let stored = event.original();
        if !self.viewer.takes_any_record
            && PayloadFormat::of_stored(stored).is_json()
            && !foreign::looks_like_an_event(stored)
        {
            event.value = Text::Whole(foreign::one_line(stored).map_err(LogError::Damaged)?);
            json = None;
        }
        let json = json.filter(|_| self.renders_alike);
        let json = |stored: &_| {
            json.map_or_else(|| self.decoder.to_text(stored, self.viewer.rendering), Ok)
        };
        self.viewer
            .encoder
            .encode(&mut event, &self.key, self.shows_headers, json)?;
        selected.events.push(event);
        Ok(())
    }
}
