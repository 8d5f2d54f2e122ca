//! What every mode of delivery reads from: one partition, as one viewer gets it.

use std::{
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use tokio::sync::Semaphore;

use super::{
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
        let selected = Selected {
            events: fetched.events().filter(visible).collect(),
            through,
            failures: Vec::new(),
        };
        let is_plain = viewer.filter.is_none() && viewer.format == EventFormat::Plain;
        if is_plain || selected.events.is_empty() {
            return Ok(selected);
        }
        Box::pin(on_its_own(sift(selected, self.key.clone(), viewer.clone()))).await
    }
}

async fn sift(mut selected: Selected, key: PartitionKey, viewer: Arc<Viewer>) -> Selected {
    let mut waiting = std::mem::take(&mut selected.events).into_iter();
    while waiting.len() > 0 {
        let (permit, key, viewer) = (PROCESSORS.acquire().await, key.clone(), viewer.clone());
        (selected, waiting) = off_thread(move || {
            let (_permit, end) = (permit, Instant::now() + TURN);
            while Instant::now() < end
                && let Some(event) = waiting.next()
            {
                selected.consider(event, &key, &viewer);
            }
            (selected, waiting)
        })
        .await;
    }
    selected
}

impl Selected {
    fn consider(&mut self, mut event: Event, key: &PartitionKey, viewer: &Viewer) {
        // Whoever replays an event wants it delivered.
        let filter = viewer.filter.as_ref().filter(|_| !key.is_redrive());
        match filter.map_or(Ok(true), |filter| filter.matches(&event.value)) {
            Ok(true) => {}
            Ok(false) => return,
            Err(cause) => return self.failures.push((event.position, cause)),
        }
        if viewer.format == EventFormat::CloudEvents {
            let origin = Origin {
                event_type: &key.event_type,
                partition: key.partition,
                position: event.position,
                appended_at_ms: event.appended_at_ms,
            };
            event.convert(cloud_events::structured(&event.value, &origin).into());
        } else {
            // A few events that pass must not keep the memory of all those that did not.
            event.value = bytes::Bytes::copy_from_slice(&event.value);
        }
        self.events.push(event);
    }
}
