//! What every mode of delivery reads from: one partition, as one viewer gets it.

use std::{sync::Arc, time::Instant};

use rioni_log::LogError;
use rioni_model::{cursor::Position, record_headers::UNFILTERED, subscription::PartitionKey};
use rioni_payload::{Text, schema::avro::Rendering};

use super::{
    decoder::JsonDecoder,
    encoder::Encoder,
    fetch::{Event, Fetched},
    memory::{Held, MemoryAccount},
    reader::{PartitionReader, in_own_task},
    viewer::Viewer,
};
use crate::{cpu, registry::Registry};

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
    /// The events on which the filter failed, with the cause.
    pub failures: Vec<(Position, String)>,
    /// The event of each failure, if the viewer parks them.
    pub to_park: Vec<Event>,
}

impl Source {
    pub fn new(reader: PartitionReader, viewer: Arc<Viewer>) -> Self {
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
            let fetched = self.reader.next(max_bytes).await?;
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

    async fn select(
        &mut self,
        fetched: Fetched,
        mut memory: FetchMemory,
    ) -> Result<Selected, SelectError> {
        let viewer = &self.viewer;
        let is_shared = self.key.is_redrive();
        let visible =
            |event: &Event| viewer.sees(event) && (!is_shared || viewer.is_addressee(event));
        let selected = Selected {
            through: fetched.through,
            events: match viewer.encoder == Encoder::Replica {
                true => fetched.replicas().collect(),
                false => fetched.events().filter(visible).collect(),
            },
            failures: Vec::new(),
            to_park: Vec::new(),
        };
        memory.set(memory_bytes(&selected.events))?;
        let is_ready = |event| viewer.filter.is_none() && viewer.encoder.keeps(event);
        if selected.events.iter().all(is_ready) {
            return Ok(memory.hand_to(selected));
        }
        let work = filter_and_encode(
            selected,
            memory,
            self.key.clone(),
            viewer.clone(),
            self.reader.registry.clone(),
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

/// What the events of one fetch are put through.
struct Selector {
    key: PartitionKey,
    viewer: Arc<Viewer>,
    decoder: JsonDecoder,
    /// Whether the text that the filter reads can be delivered.
    renders_alike: bool,
}

async fn filter_and_encode(
    mut selected: Selected,
    mut memory: FetchMemory,
    key: PartitionKey,
    viewer: Arc<Viewer>,
    registry: Arc<Registry>,
) -> Result<Selected, SelectError> {
    let values = selected.events.iter().map(|event| event.original().clone());
    let decoder = JsonDecoder::of(values.collect(), key.clone(), registry).await?;
    let selector = Arc::new(Selector {
        key,
        viewer,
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
                selector.consider(event, &mut selected)?;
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
    Ok(memory.hand_to(selected))
}

impl Selector {
    fn consider(&self, mut event: Event, selected: &mut Selected) -> Result<(), LogError> {
        // Replayed events skip the filter, unless they were parked because it failed.
        let is_judged = self.key.is_redrive() && event.header(UNFILTERED).is_none();
        let mut json = None;
        if let Some(filter) = self.viewer.filter.as_ref().filter(|_| !is_judged) {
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
        let json = json.filter(|_| self.renders_alike);
        let json = |stored: &_| {
            json.map_or_else(|| self.decoder.to_text(stored, self.viewer.rendering), Ok)
        };
        self.viewer.encoder.encode(&mut event, &self.key, json)?;
        selected.events.push(event);
        Ok(())
    }
}
