//! Publishing: from a request body to acknowledged records.

mod batch;

use std::sync::Arc;

use bytes::Bytes;

pub use self::batch::{BatchKind, Item, Refusal};
use crate::{
    blocking::off_thread_if_large,
    clock,
    log::{Log, LogError, WriteFailure},
    model::{limits::BatchLimits, name::EventTypeName},
    registry::{Registry, RegistryError},
};

pub struct Publisher {
    registry: Arc<Registry>,
    log: Arc<dyn Log>,
    limits: BatchLimits,
}

pub struct Publication {
    pub event_type: EventTypeName,
    pub kind: BatchKind,
    pub body: Bytes,
    pub flow_id: String,
    pub published_by: String,
    pub dry_run: bool,
}

pub enum Published {
    All,
    /// One item for each event; in each partition the stored ones come first.
    Partly(Vec<Item>),
}

/// Nothing was written.
pub enum PublishError {
    Refused(Refusal),
    Registry(RegistryError),
    Log(LogError),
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

impl Publisher {
    pub fn new(registry: Arc<Registry>, log: Arc<dyn Log>, limits: BatchLimits) -> Self {
        Self {
            registry,
            log,
            limits,
        }
    }

    /// Callers must not drop the future: half a write would leave a hole in a partition's order.
    pub async fn publish(&self, publication: Publication) -> Result<Published, PublishError> {
        let Publication {
            event_type,
            kind,
            body,
            flow_id,
            published_by,
            dry_run,
        } = publication;
        let limits = self.limits;
        let permit = match self.registry.begin_write(&event_type).await {
            Ok(permit) => permit,
            Err(unknown @ RegistryError::NoSuchEventType(_)) => {
                // Nakadi parses before it looks the type up, so broken JSON is 400 here too.
                off_thread_if_large(body.len(), move || batch::check_syntax(&body, limits)).await?;
                return Err(unknown.into());
            }
            Err(error) => return Err(error.into()),
        };

        let (loaded, validator) = (permit.loaded.clone(), permit.loaded.validator().await?);
        let prepared = off_thread_if_large(body.len(), move || {
            let context = batch::Context {
                event_type: &loaded.event_type,
                validator: &validator,
                limits,
                kind,
                flow_id: &flow_id,
                published_by: &published_by,
                received_at: clock::now(),
            };
            batch::prepare(&body, &context)
        })
        .await?;
        let count = prepared.records.len();
        if dry_run || count == 0 {
            return Ok(Published::All);
        }

        if !self.registry.still_holds(&permit) {
            return Err(RegistryError::LeaseExpired.into());
        }
        let topic = &permit.loaded.timelines.active().topic;
        let mut failures = self
            .log
            .append(topic, prepared.records)
            .await
            .map_err(PublishError::Log)?;
        if !self.registry.still_holds(&permit) {
            failures = (0..count).map(lease_lapsed).collect();
        }
        let Some(first) = failures.first() else {
            return Ok(Published::All);
        };
        tracing::warn!(%event_type, failed = failures.len(), of = count, cause = first.cause, "a batch was not written whole");
        Ok(Published::Partly(prepared.receipt.items(&failures)))
    }
}

fn lease_lapsed(index: usize) -> WriteFailure {
    WriteFailure {
        index,
        cause: "this node's lease ran out during the write".to_owned(),
        may_be_stored: true,
    }
}
