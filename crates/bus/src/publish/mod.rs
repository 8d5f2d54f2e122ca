//! Publishing: from a request body to acknowledged records.

mod keyed;
mod own;
mod preparing;
mod turns;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use rioni_api::PublishItem;
use rioni_log::LogError;
use rioni_model::{
    limits::BatchLimits,
    name::EventTypeName,
    record::{NewRecord, WriteFailure},
    rights::{Right, Rights},
    trace_context::TraceContext,
};
use rioni_store::{Store, StoreError};
use uuid::Uuid;

pub use self::keyed::{IdempotencyKey, KeyFault, Replication};
use self::turns::Turns;
use crate::registry::{Registry, RegistryError, WritePermit};
pub use rioni_payload::batch::{BatchKind, Refusal};

#[derive(Clone)]
pub struct Publisher {
    registry: Arc<Registry>,
    /// Only for keyed batches.
    store: Store,
    limits: BatchLimits,
    turns: Arc<Turns>,
}

/// Told the memory that a batch is about to take beside its body. False if there is no room.
pub type Charge = Arc<dyn Fn(usize) -> bool + Send + Sync>;

pub struct Publication {
    pub event_type: EventTypeName,
    pub kind: BatchKind,
    pub body: Bytes,
    /// Otherwise the body is JSON.
    pub is_avro: bool,
    pub flow_id: String,
    pub trace: Option<TraceContext>,
    pub rights: Rights,
    /// The only subscription that gets the events.
    pub addressee: Option<Uuid>,
    pub key: Option<IdempotencyKey>,
    /// Stands for the request under its key, if `body` was converted and so may hold the time.
    pub sent_digest: Option<Bytes>,
    pub dry_run: bool,
    pub charge: Charge,
}

pub enum Published {
    All,
    /// An earlier request with the same key has stored them all.
    Earlier,
    /// One item for each event; in each partition the stored ones come first.
    Partly(Vec<PublishItem>),
}

/// Nothing was written.
#[derive(Debug)]
pub enum PublishError {
    Refused(Refusal),
    Key(KeyFault),
    Registry(RegistryError),
}

impl From<Refusal> for PublishError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<RegistryError> for PublishError {
    fn from(error: RegistryError) -> Self {
        Self::Registry(error)
    }
}

impl From<KeyFault> for PublishError {
    fn from(fault: KeyFault) -> Self {
        Self::Key(fault)
    }
}

impl From<LogError> for PublishError {
    fn from(error: LogError) -> Self {
        Self::Registry(error.into())
    }
}

impl From<StoreError> for PublishError {
    fn from(error: StoreError) -> Self {
        Self::Registry(error.into())
    }
}

impl Publisher {
    pub fn new(
        registry: Arc<Registry>,
        store: Store,
        limits: BatchLimits,
        longest_wait: Duration,
    ) -> Self {
        Self {
            registry,
            store,
            limits,
            turns: Arc::new(Turns::new(longest_wait)),
        }
    }

    pub fn limits(&self) -> BatchLimits {
        self.limits
    }

    /// Whether a further batch would wait too long for the processor.
    pub fn is_overloaded(&self) -> bool {
        self.turns.is_overloaded()
    }

    /// Callers must not drop the future: half a write would leave a hole in a partition's order.
    pub async fn publish(&self, mut publication: Publication) -> Result<Published, PublishError> {
        let (permit, dry_run) = (self.admit(&publication).await?, publication.dry_run);
        if let Some(key) = publication.key.take().filter(|_| !dry_run) {
            return Box::pin(self.publish_once(&permit, &key, publication)).await;
        }
        let prepared = self.prepare(&permit, publication).await?;
        if dry_run || prepared.records.is_empty() {
            return Ok(Published::All);
        }
        let failures = self.write(&permit, prepared.records).await?;
        Ok(if failures.is_empty() {
            Published::All
        } else {
            Published::Partly(prepared.receipt.items(&failures))
        })
    }

    async fn admit(&self, publication: &Publication) -> Result<WritePermit, PublishError> {
        let Publication {
            event_type, rights, ..
        } = publication;
        rights
            .not_blocked_from_publishing(event_type)
            .map_err(RegistryError::from)?;
        let permit = match self.registry.begin_write(event_type).await {
            Ok(permit) => permit,
            Err(unknown @ RegistryError::NoSuchEventType(_)) if !publication.is_avro => {
                // Nakadi parses before it looks the type up, so broken JSON is 400 here too.
                let (body, limits) = (publication.body.clone(), self.limits);
                self.turns
                    .run(body.len(), move || batch::check_syntax(&body, limits))
                    .await?;
                return Err(unknown.into());
            }
            Err(error) => return Err(error.into()),
        };
        rights
            .on_event_type(&permit.loaded.event_type, Right::Write)
            .map_err(RegistryError::from)?;
        Ok(permit)
    }

    /// Writes records as they are, and returns those that failed.
    pub async fn write(
        &self,
        permit: &WritePermit,
        records: Vec<NewRecord>,
    ) -> Result<Vec<WriteFailure>, RegistryError> {
        let timeline = permit.loaded.timelines.active();
        let log = self.registry.log(&timeline.storage).await?;
        if !self.registry.still_holds(permit) {
            return Err(RegistryError::LeaseExpired);
        }
        let sizes = records.iter().map(NewRecord::size_bytes).collect();
        let failures = log.append(&timeline.topic, records).await?;
        Ok(self.conclude(permit, sizes, failures))
    }

    /// Judges an append by the lease, and counts it.
    fn conclude(
        &self,
        permit: &WritePermit,
        mut sizes: Vec<usize>,
        mut failures: Vec<WriteFailure>,
    ) -> Vec<WriteFailure> {
        let (count, loaded) = (sizes.len(), &permit.loaded);
        if !self.registry.still_holds(permit) {
            failures =
                WriteFailure::of_all(count, "this node's lease ran out during the write", true);
        }
        if let Some(WriteFailure { cause, .. }) = failures.first() {
            let event_type = &loaded.event_type.name;
            tracing::warn!(%event_type, failed = failures.len(), of = count, cause, "a batch was not written whole");
        }
        if let Some(counters) = self.registry.counters(&loaded.event_type.name) {
            failures.iter().for_each(|failure| sizes[failure.index] = 0);
            counters.stored(count - failures.len(), sizes.iter().sum());
        }
        failures
    }
}
