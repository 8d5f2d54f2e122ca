//! What every mode of delivery reads from: one partition, as one viewer gets it.

use std::{
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use tokio::sync::Semaphore;

use super::{
    avro::{self, AvroSchemas},
    fetch::Event,
    parameters::EventFormat,
    reader::{PartitionReader, on_its_own},
    visibility::Viewer,
};
use crate::{
    blocking::off_thread,
    log::LogError,
    model::{
        cloud_events::{self, Origin},
        cursor::Position,
        subscription::PartitionKey,
    },
    schema::avro::is_single_object,
};

/// Filters take turns of this length, so that a costly one cannot starve the others.
const TURN: Duration = Duration::from_millis(10);
static PROCESSORS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)));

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
    pub async fn next(&mut self, max_bytes: usize) -> Result<Selected, LogError> {
        let fetched = self.reader.next(max_bytes).await?;
        let (through, viewer, shared) = (fetched.through, &self.viewer, self.key.is_redrive());
        let visible = |event: &Event| viewer.sees(event) && (!shared || viewer.is_addressee(event));
        let selected = |events| Selected {
            events,
            through,
            failures: Vec::new(),
        };
        if viewer.format == EventFormat::Replica {
            return Ok(selected(fetched.replicas().collect()));
        }
        let events = Vec::from_iter(fetched.events().filter(visible));
        let is_plain = viewer.filter.is_none()
            && viewer.format == EventFormat::Plain
            && !viewer.wants_avro
            && !events.iter().any(|event| is_single_object(&event.value));
        if is_plain || events.is_empty() {
            return Ok(selected(events));
        }
        let sifted = sift(
            selected(events),
            self.key.clone(),
            viewer.clone(),
            self.reader.registry.clone(),
        );
        Box::pin(on_its_own(sifted)).await?
    }
}

/// What the events of one fetch are put through.
struct Sieve {
    key: PartitionKey,
    viewer: Arc<Viewer>,
    schemas: AvroSchemas,
}

async fn sift(
    mut selected: Selected,
    key: PartitionKey,
    viewer: Arc<Viewer>,
    registry: Arc<crate::registry::Registry>,
) -> Result<Selected, LogError> {
    let values = selected.events.iter().map(|event| event.value.clone());
    let schemas = AvroSchemas::of(values.collect(), key.clone(), registry).await?;
    let sieve = Arc::new(Sieve {
        key,
        viewer,
        schemas,
    });
    let mut waiting = std::mem::take(&mut selected.events).into_iter();
    while waiting.len() > 0 {
        let (permit, sieve) = (PROCESSORS.acquire().await, sieve.clone());
        (selected, waiting) = off_thread(move || {
            let (_permit, end) = (permit, Instant::now() + TURN);
            while Instant::now() < end
                && let Some(event) = waiting.next()
            {
                sieve.consider(event, &mut selected)?;
            }
            Ok::<_, LogError>((selected, waiting))
        })
        .await?;
    }
    Ok(selected)
}

impl Sieve {
    fn consider(&self, mut event: Event, selected: &mut Selected) -> Result<(), LogError> {
        let Self {
            key,
            viewer,
            schemas,
        } = self;
        // Whoever replays an event wants it delivered.
        let filter = viewer.filter.as_ref().filter(|_| !key.is_redrive());
        let json = match viewer.wants_avro && filter.is_none() {
            true => bytes::Bytes::new(),
            false => schemas.to_json(&event.value)?,
        };
        match filter.map_or(Ok(true), |filter| filter.matches(&json)) {
            Ok(true) => {}
            Ok(false) => return Ok(()),
            Err(cause) => {
                selected.failures.push((event.position, cause));
                return Ok(());
            }
        }
        if viewer.wants_avro {
            event.convert(avro::to_datum(&event, key)?);
        } else if is_single_object(&event.value) {
            event.convert(json);
        } else if viewer.format == EventFormat::Plain {
            // A few events that pass must not keep the memory of all those that did not.
            event.value = bytes::Bytes::copy_from_slice(&event.value);
        }
        match viewer.format {
            EventFormat::CloudEvents => {
                let origin = Origin {
                    event_type: &key.event_type,
                    partition: key.partition,
                    position: event.position,
                    appended_at_ms: event.appended_at_ms,
                };
                event.convert(cloud_events::structured(&event.value, &origin).into());
            }
            EventFormat::Records => event.convert(event.as_record()),
            EventFormat::Plain | EventFormat::Replica => {}
        }
        selected.events.push(event);
        Ok(())
    }
}
