//! One revision of an event type, as this node uses it.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
};

use tokio::sync::{OnceCell, OwnedRwLockReadGuard, RwLock};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use crate::{
    model::{
        cursor::Position, event_type::EventType, schema_version::Version, timeline::Timelines,
    },
    schema::{Validator, avro::AvroSchema},
    store::Registered,
};

pub struct Loaded {
    pub event_type: EventType,
    pub timelines: Timelines,
    pub(super) revision: i64,
    pub(super) is_held: bool,
    /// Compiled on first use: a node that only reads the type never needs it.
    pub(super) validator: OnceCell<Option<(Version, Arc<Validator>)>>,
    pub(super) avro_schemas: parking_lot::RwLock<HashMap<String, Arc<AvroSchema>>>,
    outdated: CancellationToken,
    pub(super) for_copies:
        parking_lot::Mutex<Vec<(crate::model::schema_version::Version, Arc<Validator>)>>,
    /// Each publish holds it shared, so taking it whole waits for them all.
    writes: Arc<RwLock<()>>,
    /// For each partition, an offset that the active timeline is known to have reached.
    reached: Vec<AtomicI64>,
}

impl From<Registered> for Loaded {
    fn from(
        Registered {
            event_type,
            timelines,
            revision,
            is_held,
        }: Registered,
    ) -> Self {
        Self {
            reached: (0..event_type.partition_count)
                .map(|_| AtomicI64::new(-1))
                .collect(),
            event_type,
            timelines,
            revision,
            is_held,
            validator: OnceCell::new(),
            avro_schemas: parking_lot::RwLock::default(),
            outdated: CancellationToken::new(),
            writes: Arc::default(),
            for_copies: Default::default(),
        }
    }
}

impl Loaded {
    pub fn note_reached(&self, partition: u32, position: Position) {
        if let Some(reached) = self.reached_in(partition, position) {
            reached.fetch_max(position.offset, Ordering::Relaxed);
        }
    }

    /// False means only that the log must be asked.
    pub fn known_to_reach(&self, partition: u32, position: Position) -> bool {
        let timeline = self.timelines.of(position).ok();
        match timeline.and_then(|timeline| timeline.last_offset(partition)) {
            // The last offset itself has another spelling, which the caller must look up.
            Some(last) => position.offset < last,
            None => (self.reached_in(partition, position))
                .is_some_and(|reached| position.offset <= reached.load(Ordering::Relaxed)),
        }
    }

    fn reached_in(&self, partition: u32, position: Position) -> Option<&AtomicI64> {
        self.reached
            .get(partition as usize)
            .filter(|_| position.timeline == self.timelines.active().order)
    }

    /// Resolves once the event type has changed or gone.
    pub fn outdated(&self) -> WaitForCancellationFutureOwned {
        self.outdated.clone().cancelled_owned()
    }

    pub fn is_outdated(&self) -> bool {
        self.outdated.is_cancelled()
    }

    /// False for a type that was deleted and made again under the same name.
    pub fn continues(&self, earlier: &Self) -> bool {
        let topic = &earlier.timelines.active().topic;
        self.timelines
            .all()
            .any(|timeline| timeline.topic == *topic)
    }

    /// `None` once outdated.
    pub(super) fn begin_write(&self) -> Option<OwnedRwLockReadGuard<()>> {
        let guard = self.writes.clone().try_read_owned().ok()?;
        (!self.is_outdated()).then_some(guard)
    }

    pub(super) fn mark_outdated(&self) {
        self.outdated.cancel();
    }

    pub(super) async fn writes_drained(&self) {
        drop(self.writes.write().await);
    }
}
