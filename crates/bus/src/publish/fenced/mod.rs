//! Appending exactly once. The log and the store share no transaction, so a row in the store is
//! told first who will write, and where. A later request that finds no outcome in the row fences
//! that writer, and searches the log for its records.

mod progress;
mod search;

use std::time::Duration;

use aws_lc_rs::digest::{Context, SHA256};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use rioni_log::FencedWriter;
use rioni_model::record::{NewRecord, WriteFailure};
use rioni_store::KeyClaim;
use serde::{Serialize, de::DeserializeOwned};

use self::progress::{Attempt, Mark, Progress};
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

/// One request's work on a row: [`Self::recover`], perhaps [`Self::write`], and [`Self::leave`].
/// `C` is a checkpoint that the caller keeps in the row.
pub struct FencedAppend<'a, C> {
    publisher: &'a Publisher,
    permit: &'a WritePermit,
    claim: KeyClaim,
    fingerprint: String,
    pub progress: Progress<C>,
    /// Whether the row names this request's claim.
    has_claim: bool,
    writer: Option<Box<dyn FencedWriter>>,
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
        let store = &self.publisher.store;
        let known = store.publish_key::<Progress<C>>(&self.claim.key, &self.fingerprint);
        let Some(known) = known.await? else {
            return Ok(false);
        };
        if known.fingerprint != self.fingerprint {
            return Err(ClaimError::OtherRequest.into());
        }
        if known.progress.is_none() {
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

    /// `indexes` are the records' places in their batch.
    pub async fn write(
        &mut self,
        indexes: &[usize],
        mut records: Vec<NewRecord>,
    ) -> Result<Vec<WriteFailure>, PublishError> {
        let store = &self.publisher.store;
        let timeline = self.permit.loaded.timelines.active();
        let log = self.publisher.registry.logs.get(&timeline.storage).await?;
        let writer = self.writer.insert(log.fenced_writer().await?);
        let attempt = Attempt::plan(&*log, timeline, writer.name(), &records).await?;
        let mark = Mark::of(&attempt);
        for (record, &index) in records.iter_mut().zip(indexes) {
            record.headers.push(mark.header(index));
        }
        self.progress.attempt = Some(attempt);
        let is_noted = match self.has_claim {
            true => store.note_publish_key(&self.claim, &self.progress).await,
            false => (store.add_publish_key(&self.claim, &self.fingerprint, &self.progress)).await,
        };
        // Even after an error the row may name the writer, and so a repeat may fence it.
        self.has_claim = !matches!(is_noted, Ok(false));
        let attempt = self.progress.attempt.take();
        if !is_noted? {
            return Err(ClaimError::InProgress.into());
        }
        self.publisher.require_lease(self.permit)?;
        let sizes = records.iter().map(NewRecord::size_bytes).collect();
        let failures = writer.append(&timeline.topic, records).await?;
        let failures = self.publisher.conclude(self.permit, sizes, failures);
        self.progress.attempt = attempt.filter(|_| failures.iter().any(|f| f.may_be_stored));
        Ok(failures)
    }

    /// Records the outcome. If that fails the outcome holds all the same, and a repeat searches the log.
    pub async fn record_outcome<T, E: From<PublishError>>(
        self,
        outcome: Result<T, E>,
        is_finished: bool,
    ) -> Result<T, E> {
        if self.has_claim {
            let progress = (!is_finished).then_some(&self.progress);
            let store = &self.publisher.store;
            match store.leave_publish_key(&self.claim, progress).await {
                Ok(true) => {}
                Ok(false) if is_finished => return outcome,
                // Another request has taken the row over, and only it knows the outcome.
                Ok(false) => return Err(PublishError::from(ClaimError::InProgress).into()),
                Err(error) => {
                    tracing::warn!(%error, "the outcome of a keyed publish was not recorded");
                    return outcome;
                }
            }
        }
        if let Some(writer) = self.writer.filter(|_| self.progress.attempt.is_none()) {
            writer.release();
        }
        outcome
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
