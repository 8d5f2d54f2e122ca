//! Appending exactly once. The log and the store share no transaction, so a row in the store is
//! told first who will write, and where. A later request that finds no outcome in the row fences
//! that writer, and searches the log for its records.

mod groups;
mod progress;
mod search;
mod sharing;
mod together;

use std::{sync::Arc, time::Duration};

use aws_lc_rs::digest::{Context, SHA256};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use rioni_model::record::{NewRecord, WriteFailure};
use rioni_store::KeyClaim;
use serde::{Serialize, de::DeserializeOwned};

pub use self::sharing::Sharing;
use self::{
    progress::Progress,
    together::{Destination, Part, Row, SharedWriter, Written},
};
use super::{PublishError, Publisher};
use crate::registry::WritePermit;

/// Why a request cannot go on with its row.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ClaimError {
    #[error(
        "This Idempotency-Key was used with another body, route or X-Consumer-Tag; nothing was stored."
    )]
    OtherRequest,
    #[error("A request with this Idempotency-Key is still in progress; send it again shortly.")]
    InProgress,
    #[error(
        "An earlier request with this Idempotency-Key did not finish, and {0} has since passed over the place where it wrote, so it cannot be known whether its events were stored. Under a new key they may be stored twice."
    )]
    Unknowable(&'static str),
}

/// What a row stands for.
pub enum Scope {
    /// One batch, however often it is sent. Every repeat must have this fingerprint.
    Batch { fingerprint: String },
    /// Any number of batches, one after another. The row lasts this long from its last use.
    Sequence { life: Duration },
}

/// One request's work on a row: [`Self::recover`], perhaps [`Self::write`], and [`Self::record_outcome`].
/// `C` is a checkpoint that the caller keeps in the row.
pub struct FencedAppend<'a, C> {
    publisher: &'a Publisher,
    permit: &'a WritePermit,
    claim: KeyClaim,
    fingerprint: String,
    pub progress: Progress<C>,
    /// Whether the row names this request's claim.
    has_claim: bool,
    writer: Option<Arc<SharedWriter>>,
}

impl<'a, C: Default + Serialize + DeserializeOwned + Send + Sync> FencedAppend<'a, C> {
    /// `name` tells the row from the event type's other rows.
    pub fn new(
        publisher: &'a Publisher,
        permit: &'a WritePermit,
        name: &[&[u8]],
        scope: Scope,
    ) -> Self {
        // The first topic tells an event type from an earlier one of the same name.
        let first = permit.loaded.timelines.all().next();
        let topic = first.map_or("", |first| &first.topic);
        let (fingerprint, renewal) = match scope {
            Scope::Batch { fingerprint } => (fingerprint, None),
            Scope::Sequence { life } => (String::new(), Some(life)),
        };
        Self {
            publisher,
            permit,
            claim: KeyClaim {
                key: hash(&[&[topic.as_bytes()], name].concat()),
                id: uuid::Uuid::new_v4(),
                node: publisher.registry.membership.node().to_owned(),
                renewal,
            },
            fingerprint,
            progress: Progress::default(),
            has_claim: false,
            writer: None,
        }
    }

    /// Takes the row over from an earlier request, and returns whether all of that request's batch
    /// is stored. If only a part is, `progress.stored` lists it.
    pub async fn recover(&mut self) -> Result<bool, PublishError> {
        let Publisher { store, sharing, .. } = self.publisher;
        let known = sharing.look(store, &self.claim.key, &self.fingerprint);
        let Some(known) = known.await? else {
            return Ok(false);
        };
        if known.fingerprint != self.fingerprint {
            return Err(ClaimError::OtherRequest.into());
        }
        if known.is_finished {
            return Ok(true);
        }
        if known.is_busy {
            return Err(ClaimError::InProgress.into());
        }
        let taken = store
            .take_over_publish_key(&self.claim, known.claim_id)
            .await?;
        self.progress = taken.ok_or(ClaimError::InProgress)?;
        self.has_claim = true;
        let registry = &self.publisher.registry;
        let is_stored = search::settle(registry, &self.permit.loaded, &mut self.progress).await?;
        // Without the lease, a switch of timeline may have cut off what was found.
        self.publisher.require_lease(self.permit)?;
        Ok(is_stored)
    }

    /// Takes each record with its place in the batch. The failures count in `records`.
    pub async fn write(
        &mut self,
        records: Vec<(usize, NewRecord)>,
    ) -> Result<Vec<WriteFailure>, PublishError> {
        let alone = |to: Destination, part| async { Ok(to.write(vec![part]).await.remove(0)) };
        self.write_by(records, alone).await
    }

    async fn write_by<Writing>(
        &mut self,
        records: Vec<(usize, NewRecord)>,
        write: impl FnOnce(Destination, Part<C>) -> Writing,
    ) -> Result<Vec<WriteFailure>, PublishError>
    where
        Writing: Future<Output = Result<Written<C>, PublishError>>,
    {
        let Publisher {
            registry, store, ..
        } = self.publisher;
        let timeline = self.permit.loaded.timelines.active();
        let to = Destination {
            log: registry.logs.get(&timeline.storage).await?,
            storage: timeline.storage.clone(),
            topic: timeline.topic.clone(),
            registry: registry.clone(),
            store: store.clone(),
            last_ends: Arc::default(),
        };
        let sizes = records.iter().map(|(_, it)| it.size_bytes()).collect();
        let row = Row {
            claim: self.claim.clone(),
            fingerprint: self.fingerprint.clone(),
            progress: std::mem::take(&mut self.progress),
            has_claim: self.has_claim,
        };
        let term = self.permit.term;
        let written = write(to, Part { row, term, records }).await?;
        self.has_claim = written.row.has_claim;
        self.progress = written.row.progress;
        self.writer = written.writer;
        let attempt = self.progress.attempt.take();
        let failures = (self.publisher).conclude(self.permit, sizes, written.failures?);
        let name = &self.permit.loaded.event_type.name;
        if let Some(counters) = written
            .is_grouped
            .then(|| registry.counters(name))
            .flatten()
        {
            counters.grouped_a_batch();
        }
        self.progress.attempt = attempt.filter(|_| failures.iter().any(|f| f.may_be_stored));
        Ok(failures)
    }

    /// Records the outcome. If that fails the outcome holds all the same, and a repeat searches the log.
    pub async fn record_outcome<T, E: From<PublishError>>(
        self,
        outcome: Result<T, E>,
        is_finished: bool,
    ) -> Result<T, E> {
        let Publisher { store, sharing, .. } = self.publisher;
        let is_recorded = match (self.has_claim, is_finished) {
            (false, _) => Ok(true),
            (true, true) => sharing.finish(store, self.claim).await,
            (true, false) => store.leave_publish_key(&self.claim, &self.progress).await,
        };
        if let Some(writer) = self.writer
            && (self.progress.attempt.is_some() || !matches!(is_recorded, Ok(true)))
        {
            writer.retire();
        }
        match is_recorded {
            // Another request has taken the row over, and only it knows the outcome.
            Ok(false) if !is_finished => {
                return Err(PublishError::from(ClaimError::InProgress).into());
            }
            Ok(_) => {}
            Err(error) => tracing::warn!(%error, "the outcome of a keyed publish was not recorded"),
        }
        outcome
    }
}

impl FencedAppend<'_, ()> {
    /// A first attempt shares its write with other batches of the topic. A repeat does not, so
    /// that a batch which the log refuses cannot take the same others down again.
    pub async fn write_with_others(
        &mut self,
        records: Vec<(usize, NewRecord)>,
    ) -> Result<Vec<WriteFailure>, PublishError> {
        if self.has_claim {
            return self.write(records).await;
        }
        let sharing = &self.publisher.sharing;
        (self.write_by(records, |to, part| sharing.write(to, part))).await
    }
}

/// The store keeps such hashes, so the form must not change.
pub fn hash(parts: &[&[u8]]) -> String {
    let mut context = Context::new(&SHA256);
    for part in parts {
        context.update(&(part.len() as u64).to_be_bytes());
        context.update(part);
    }
    BASE64_URL_SAFE_NO_PAD.encode(context.finish())
}
