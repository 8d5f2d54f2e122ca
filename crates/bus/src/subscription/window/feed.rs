//! The events that a subscription's stream has read, until a turn opens them.

use std::{collections::HashMap, sync::Arc};

use rioni_model::{
    id::StreamId,
    name::EventTypeName,
    subscription::{
        PartitionKey,
        window::{Arrival, Arrivals, Home},
    },
};
use tokio_util::sync::CancellationToken;

use super::LocalWindow;
use crate::registry::Loaded;

/// An event that stays open for this long is copied to the store.
const COPY_AFTER_MS: i64 = 60_000;
/// An event is copied at once unless the log keeps it for this much longer, which covers an outage.
const RETENTION_MARGIN_MS: i64 = 3_600_000;

pub struct Feed {
    pub stream: StreamId,
    /// It has every partition of the stream.
    pub arrivals: Arrivals,
    keeping: HashMap<EventTypeName, Keeping>,
    /// The stream must start again, from what the store says.
    pub broken: CancellationToken,
}

/// How long the log keeps an event type's events.
pub struct Keeping {
    pub loaded: Arc<Loaded>,
    /// Whether nothing but their age removes them.
    pub is_by_age_alone: bool,
}

/// The stream's end of the feed. Dropping it removes the feed.
pub struct Feeder {
    window: Arc<LocalWindow>,
    stream: StreamId,
    pub broken: CancellationToken,
}

impl Feed {
    /// So many of each partition, each with its home. No run is empty.
    pub fn take(
        &mut self,
        counts: Vec<usize>,
        now_ms: i64,
        has_old_nodes: bool,
    ) -> Vec<Vec<Arrival>> {
        let taken = self
            .arrivals
            .values_mut()
            .zip(counts)
            .filter(|(_, count)| *count > 0);
        let mut runs =
            Vec::from_iter(taken.map(|(arrivals, count)| Vec::from_iter(arrivals.drain(..count))));
        for run in &mut runs {
            let lasts = self.lasting_from_ms(&run[0].entry.key.event_type, now_ms);
            for Arrival { entry, .. } in run {
                entry.home = match lasts.is_some_and(|from_ms| entry.appended_at_ms > from_ms) {
                    _ if has_old_nodes => Home::LegacyRow,
                    true if entry.is_only_in_log() => Home::Log {
                        copy_at_ms: now_ms + COPY_AFTER_MS,
                    },
                    _ => Home::Log { copy_at_ms: 0 },
                };
            }
        }
        runs
    }

    /// The time after which an event must have been appended, for the log to keep it long enough.
    fn lasting_from_ms(&self, of: &EventTypeName, now_ms: i64) -> Option<i64> {
        let keeping = self
            .keeping
            .get(of)
            .filter(|it| it.is_by_age_alone && !it.loaded.is_outdated())?;
        let retention_ms = (keeping.loaded.event_type.retention())
            .map_or(i64::MAX, |time| time.as_millis() as i64);
        Some((now_ms + COPY_AFTER_MS + RETENTION_MARGIN_MS).saturating_sub(retention_ms))
    }
}

impl Feeder {
    pub fn new(window: Arc<LocalWindow>, stream: StreamId) -> Self {
        let broken = CancellationToken::new();
        window.inbox.lock().feed = Some(Feed {
            stream,
            arrivals: Arrivals::new(),
            keeping: HashMap::new(),
            broken: broken.clone(),
        });
        Self {
            window,
            stream,
            broken,
        }
    }

    /// Whether [`Self::set_keeping`] is due for the event type.
    pub fn lacks_keeping(&self, of: &EventTypeName) -> bool {
        let is_known = |feed: &mut Feed| {
            feed.keeping
                .get(of)
                .is_some_and(|it| !it.loaded.is_outdated())
        };
        self.with_feed(is_known) == Some(false)
    }

    pub fn set_keeping(&self, keeping: Keeping) {
        self.with_feed(|feed| {
            feed.keeping
                .insert(keeping.loaded.event_type.name.clone(), keeping)
        });
    }

    /// An arrival whose home is not the log is copied at once.
    pub fn offer(&self, key: &PartitionKey, arrivals: Vec<Arrival>) {
        self.with_feed(|feed| {
            feed.arrivals
                .entry(key.clone())
                .or_default()
                .extend(arrivals)
        });
    }

    fn with_feed<T>(&self, work: impl FnOnce(&mut Feed) -> T) -> Option<T> {
        let mut inbox = self.window.inbox.lock();
        inbox
            .feed
            .as_mut()
            .filter(|feed| feed.stream == self.stream)
            .map(work)
    }
}

impl Drop for Feeder {
    fn drop(&mut self) {
        self.window
            .inbox
            .lock()
            .feed
            .take_if(|feed| feed.stream == self.stream);
    }
}
