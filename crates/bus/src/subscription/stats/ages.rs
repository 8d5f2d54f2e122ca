//! When the event after a cursor was appended. A cursor that has not moved costs no read, so a stuck
//! subscription is read only once.

use std::{collections::HashSet, sync::Arc};

use futures_util::{StreamExt, stream};
use quick_cache::sync::Cache;
use rioni_model::{cursor::Position, subscription::PartitionKey};
use tokio::time::{Instant, timeout_at};

use crate::{
    registry::{Loaded, Registry},
    stream::{extent::Extent, reader::PartitionReader},
};

const MAX_REMEMBERED: usize = 200_000;
const MAX_READS_PER_SURVEY: usize = 256;
const READS_AT_ONCE: usize = 8;
const FETCH_BYTES: usize = 4096;

/// The offsets of one partition that follow a cursor.
#[derive(Clone)]
pub struct Stretch {
    pub loaded: Arc<Loaded>,
    pub partition: u32,
    pub after: Position,
    pub newest: Position,
}

#[derive(Clone, Copy)]
pub enum Next {
    AppendedAt(i64),
    /// Up to here there are only tombstones and transaction markers.
    NoneThrough(Position),
}

/// The time of creation tells an event type from an earlier one of that name.
type Place = (PartitionKey, i64, Position);

pub struct Ages {
    registry: Arc<Registry>,
    known: Cache<Place, Next>,
}

impl Stretch {
    /// Without what retention has taken.
    pub fn after(cursor: Position, extent: &Extent, loaded: &Arc<Loaded>) -> Self {
        Self {
            loaded: loaded.clone(),
            partition: extent.partition,
            after: cursor.max(extent.begin()),
            newest: extent.newest(),
        }
    }

    fn place(&self) -> Place {
        let of = &self.loaded.event_type;
        let key = PartitionKey {
            event_type: of.name.clone(),
            partition: self.partition,
        };
        (key, of.created_at.millis(), self.after)
    }
}

impl Ages {
    pub fn new(registry: Arc<Registry>) -> Self {
        let known = Cache::new(MAX_REMEMBERED);
        Self { registry, known }
    }

    pub fn known(&self, of: &Stretch) -> Option<Next> {
        let next = self.known.get(&of.place());
        next.filter(|next| !matches!(next, Next::NoneThrough(end) if *end < of.newest))
    }

    /// Reads the first ones that are not known.
    pub async fn learn(&self, wanted: Vec<Stretch>, deadline: Instant) {
        let mut asked = HashSet::new();
        let unknown = (wanted.into_iter())
            .filter(|it| self.known(it).is_none() && asked.insert(it.place()))
            .take(MAX_READS_PER_SURVEY);
        let reads = Vec::from_iter(unknown.map(|stretch| async move {
            if let Some(next) = self.read(&stretch).await {
                self.known.insert(stretch.place(), next);
            }
        }));
        let reading = stream::iter(reads).buffer_unordered(READS_AT_ONCE).count();
        let _ = timeout_at(deadline, reading).await;
    }

    /// `None` if the log fails.
    pub async fn read(&self, of: &Stretch) -> Option<Next> {
        let (registry, mut after) = (self.registry.clone(), of.after);
        let mut reader = PartitionReader::new(registry, of.loaded.clone(), of.partition, after);
        while after < of.newest {
            let fetched = reader.next(FETCH_BYTES).await.ok()?;
            after = fetched.through;
            if let Some(event) = fetched.events().next() {
                return Some(Next::AppendedAt(event.appended_at_ms));
            }
        }
        Some(Next::NoneThrough(after))
    }
}
