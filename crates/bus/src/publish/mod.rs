//! Publishing: from a request body to acknowledged records.

mod fenced;
mod keyed;
mod own;
mod preparing;
mod publishers;
mod replication;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use rioni_api::PublishItem;
use rioni_log::LogError;
use rioni_model::{
    id::SubscriptionId,
    limits::BatchLimits,
    name::EventTypeName,
    record::{NewRecord, WriteFailure},
    rights::{Denied, Rights},
    trace_context::TraceContext,
};
use rioni_payload::{
    PayloadFormat,
    batch::{self, BatchError, BatchKind},
};
use rioni_store::{Store, StoreError};

use self::fenced::Sharing;
pub use self::{
    fenced::ClaimError,
    keyed::{IdempotencyKey, KeyError},
    own::OwnEventError,
    replication::{ReplicateError, Replication},
};
use crate::{
    catalog::Catalog,
    cpu::CpuQueue,
    registry::{Registry, RegistryError, WritePermit},
    sightings::Sightings,
};

#[derive(Clone)]
pub struct Publisher {
    registry: Arc<Registry>,
    catalog: Arc<Catalog>,
    /// A plain publish never waits for it.
    store: Store,
    sharing: Arc<Sharing>,
    limits: BatchLimits,
    cpu: Arc<CpuQueue>,
    /// Event types with their publishers.
    seen: Arc<Sightings<(EventTypeName, String)>>,
}

/// Told the memory that a batch is about to take beside its body. False if there is no room.
pub type Charge = Arc<dyn Fn(usize) -> bool + Send + Sync>;

pub struct Publication {
    pub event_type: EventTypeName,
    pub kind: BatchKind,
    pub body: Bytes,
    pub format: PayloadFormat,
    pub flow_id: String,
    pub trace: Option<TraceContext>,
    pub rights: Rights,
    /// The only subscription that gets the events.
    pub addressee: Option<SubscriptionId>,
    pub key: Option<IdempotencyKey>,
    /// A digest of what was sent, if `body` was converted from it. It is compared under the key in
    /// place of `body`, which may hold the present time.
    pub sent_digest: Option<Bytes>,
    pub dry_run: bool,
    pub charge: Charge,
}

pub enum Published {
    /// This many events.
    All(usize),
    /// An earlier request with the same key has stored them all.
    Earlier,
    /// One item for each event; in each partition the stored ones come first.
    Partly(Vec<PublishItem>),
}

/// Nothing was written.
#[derive(Debug, thiserror::Error)]
pub enum PublishError {
    #[error(transparent)]
    Refused(#[from] BatchError),
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error("The events cannot be framed for their topic: {0}")]
    SchemaRegistry(String),
    #[error(transparent)]
    Claim(#[from] ClaimError),
    #[error(transparent)]
    Registry(#[from] RegistryError),
    #[error(transparent)]
    Log(#[from] LogError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Publisher {
    pub fn new(
        registry: Arc<Registry>,
        catalog: Arc<Catalog>,
        store: Store,
        limits: BatchLimits,
        longest_wait: Duration,
    ) -> Self {
        Self {
            registry,
            catalog,
            store,
            sharing: Arc::new(Sharing::new()),
            limits,
            cpu: Arc::new(CpuQueue::new(longest_wait)),
            seen: Arc::new(Sightings::new(publishers::NOTED_EVERY)),
        }
    }

    pub fn limits(&self) -> BatchLimits {
        self.limits
    }

    /// Whether a further batch would wait too long for the processor.
    pub fn is_overloaded(&self) -> bool {
        self.cpu.is_overloaded()
    }

    /// For work on a batch before it is published. Waiting for a core also bounds the memory of such work.
    pub async fn on_a_core<T: Send + 'static>(
        &self,
        input_bytes: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        self.cpu.run(input_bytes, work).await
    }

    /// Callers must not drop the future: half a write would leave a hole in a partition's order.
    pub async fn publish(&self, mut publication: Publication) -> Result<Published, PublishError> {
        let permit = self.admit(&publication).await?;
        let dry_run = publication.dry_run;
        let publisher = (
            publication.event_type.clone(),
            publication.rights.name().to_owned(),
        );
        if let Some(key) = publication.key.take().filter(|_| !dry_run) {
            let published = Box::pin(self.publish_once(&permit, &key, publication)).await?;
            if !matches!(published, Published::All(0)) {
                self.seen.note(publisher);
            }
            return Ok(published);
        }
        let prepared = self.prepare(&permit, publication).await?;
        let count = prepared.records.len();
        if dry_run || count == 0 {
            return Ok(Published::All(count));
        }
        let failures = self.write(&permit, prepared.records).await?;
        self.seen.note(publisher);
        Ok(if failures.is_empty() {
            Published::All(count)
        } else {
            Published::Partly(prepared.report.items(&failures))
        })
    }

    async fn admit(&self, publication: &Publication) -> Result<WritePermit, PublishError> {
        let Publication {
            event_type, rights, ..
        } = publication;
        rights.not_blocked_from_publishing(event_type)?;
        let permit = match self.registry.begin_write(event_type).await {
            Ok(permit) => permit,
            Err(unknown @ RegistryError::NoSuchEventType(_)) if publication.format.is_json() => {
                // Nakadi parses before it looks the type up, so broken JSON is 400 here too.
                let body = publication.body.clone();
                let limits = self.limits;
                self.cpu
                    .run(body.len(), move || batch::check_syntax(&body, limits))
                    .await?;
                return Err(unknown.into());
            }
            Err(error) => return Err(error.into()),
        };
        rights.to_publish(&permit.loaded.event_type)?;
        Ok(permit)
    }

    /// Writes records as they are, and returns those that failed.
    pub async fn write(
        &self,
        permit: &WritePermit,
        records: Vec<NewRecord>,
    ) -> Result<Vec<WriteFailure>, PublishError> {
        let timeline = permit.loaded.timelines.active();
        let log = self.registry.logs.get(&timeline.storage).await?;
        self.require_lease(permit)?;
        let sizes = records.iter().map(NewRecord::size_bytes).collect();
        let failures = log.append(&timeline.topic, records).await?;
        Ok(self.conclude(permit, sizes, failures))
    }

    fn require_lease(&self, permit: &WritePermit) -> Result<(), RegistryError> {
        (self.registry.still_holds(permit).then_some(())).ok_or(RegistryError::LeaseExpired)
    }

    /// Fails the whole append if the lease ran out meanwhile, and counts what was stored.
    fn conclude(
        &self,
        permit: &WritePermit,
        mut sizes: Vec<usize>,
        mut failures: Vec<WriteFailure>,
    ) -> Vec<WriteFailure> {
        let count = sizes.len();
        let event_type = &permit.loaded.event_type.name;
        if !self.registry.still_holds(permit) {
            failures =
                WriteFailure::of_all(count, "this node's lease ran out during the write", true);
        }
        if let Some(WriteFailure { cause, .. }) = failures.first() {
            tracing::warn!(%event_type, failed = failures.len(), of = count, cause, "a batch was not written whole");
        }
        if let Some(counters) = self.registry.counters(event_type) {
            failures.iter().for_each(|failure| sizes[failure.index] = 0);
            counters.stored(count - failures.len(), sizes.iter().sum());
        }
        failures
    }
}
