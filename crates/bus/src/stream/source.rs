//! What every mode of delivery reads from: one partition, as one viewer gets it.

use std::{sync::Arc, time::Instant};

use rioni_api::EventFormat;
use rioni_log::LogError;
use rioni_model::{cursor::Position, record_headers::UNFILTERED, subscription::PartitionKey};
use rioni_payload::{
    cloud_events::{self, Origin},
    schema::avro::is_single_object,
};

use super::{
    avro::{self, AvroSchemas},
    fetch::{Event, Fetched},
    memory::{Account, Held},
    reader::{PartitionReader, on_its_own},
    text::Text,
    visibility::Viewer,
};
use crate::cpu;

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
        account: &Account,
    ) -> Result<Selected, LogError> {
        let (start, mut held) = (self.reader.position(), account.hold(0));
        let mut has_waited = false;
        loop {
            let fetched = self.reader.next(max_bytes).await?;
            let wanted_bytes = match self.select(fetched, Charge { held, has_waited }).await {
                Ok(selected) => return Ok(selected),
                Err(Stop::Failed(error)) => return Err(error),
                Err(Stop::NoRoom(bytes)) => bytes,
            };
            // Waiting with the events in hand would bound nothing, so they are read again.
            self.reader.go_back_to(start);
            held = Box::pin(on_its_own(account.clone().wait_for(wanted_bytes))).await?;
            has_waited = true;
        }
    }

    async fn select(&mut self, fetched: Fetched, mut charge: Charge) -> Result<Selected, Stop> {
        let (viewer, shared) = (&self.viewer, self.key.is_redrive());
        let visible = |event: &Event| viewer.sees(event) && (!shared || viewer.is_addressee(event));
        let is_replica = viewer.format == EventFormat::Replica;
        let selected = Selected {
            through: fetched.through,
            events: match is_replica {
                true => fetched.replicas().collect(),
                false => fetched.events().filter(visible).collect(),
            },
            failures: Vec::new(),
            to_park: Vec::new(),
        };
        charge.set(memory_bytes(&selected.events))?;
        let is_plain = viewer.filter.is_none()
            && viewer.format == EventFormat::Plain
            && !viewer.wants_avro
            && !(selected.events.iter()).any(|event| is_single_object(event.original()));
        if is_replica || is_plain || selected.events.is_empty() {
            return Ok(charge.hand_to(selected));
        }
        let sifted = sift(
            selected,
            charge,
            self.key.clone(),
            viewer.clone(),
            self.reader.registry.clone(),
        );
        Box::pin(on_its_own(sifted)).await?
    }
}

/// Why a fetch gives no events.
enum Stop {
    /// The node's streams have no room for this many bytes.
    NoRoom(usize),
    Failed(LogError),
}

impl From<LogError> for Stop {
    fn from(error: LogError) -> Self {
        Self::Failed(error)
    }
}

/// The memory of one fetch.
struct Charge {
    held: Held,
    /// A fetch waits only once, so that its stream moves.
    has_waited: bool,
}

impl Charge {
    fn set(&mut self, bytes: usize) -> Result<(), Stop> {
        if self.has_waited {
            self.held.set(bytes);
        } else if !self.held.try_set(bytes) {
            return Err(Stop::NoRoom(bytes));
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
struct Sieve {
    key: PartitionKey,
    viewer: Arc<Viewer>,
    schemas: AvroSchemas,
}

async fn sift(
    mut selected: Selected,
    mut charge: Charge,
    key: PartitionKey,
    viewer: Arc<Viewer>,
    registry: Arc<crate::registry::Registry>,
) -> Result<Selected, Stop> {
    let values = selected.events.iter().map(|event| event.original().clone());
    let schemas = AvroSchemas::of(values.collect(), key.clone(), registry).await?;
    let sieve = Arc::new(Sieve {
        key,
        viewer,
        schemas,
    });
    let mut waiting = std::mem::take(&mut selected.events).into_iter();
    while waiting.len() > 0 {
        let sieve = sieve.clone();
        (selected, waiting) = cpu::run_slice(move |end| {
            while Instant::now() < end
                && let Some(event) = waiting.next()
            {
                sieve.consider(event, &mut selected)?;
            }
            Ok::<_, LogError>((selected, waiting))
        })
        .await?;
        let parts = [
            &selected.events[..],
            &selected.to_park[..],
            waiting.as_slice(),
        ];
        charge.set(parts.into_iter().map(memory_bytes).sum())?;
    }
    Ok(charge.hand_to(selected))
}

impl Sieve {
    fn consider(&self, mut event: Event, selected: &mut Selected) -> Result<(), LogError> {
        let Self {
            key,
            viewer,
            schemas,
        } = self;
        // Whoever replays an event wants it delivered, unless the filter has yet to judge it.
        let is_judged = key.is_redrive() && event.header(UNFILTERED).is_none();
        let filter = viewer.filter.as_ref().filter(|_| !is_judged);
        let json = match viewer.wants_avro && filter.is_none() {
            true => event.value.clone(),
            false => schemas.to_text(event.original())?,
        };
        let verdict = filter.map_or(Ok(true), |filter| {
            let _only_one = matches!(json, Text::Deferred(_)).then(|| LONG_JSON.lock());
            filter.matches(&json.whole())
        });
        match verdict {
            Ok(true) => {}
            Ok(false) => return Ok(()),
            Err(cause) => {
                selected.failures.push((event.position, cause.0));
                selected
                    .to_park
                    .extend(viewer.parks_failures.then_some(event));
                return Ok(());
            }
        }
        if viewer.wants_avro {
            event.convert(Text::Whole(avro::to_datum(&event, key)?));
        } else if is_single_object(event.original()) {
            event.convert(json);
        } else if viewer.format == EventFormat::Plain {
            // A few events that pass must not keep the memory of all those that did not.
            event.value = Text::Whole(bytes::Bytes::copy_from_slice(event.original()));
        }
        match viewer.format {
            EventFormat::CloudEvents => {
                let origin = Origin {
                    event_type: &key.event_type,
                    partition: key.partition,
                    position: event.position,
                    appended_at_ms: event.appended_at_ms,
                };
                let structured = cloud_events::structured(event.value.outline(), &origin);
                event.convert(event.value.with_outline(structured.into(), false));
            }
            EventFormat::Records => event.convert(event.as_record()),
            EventFormat::Plain | EventFormat::Replica => {}
        }
        selected.events.push(event);
        Ok(())
    }
}
