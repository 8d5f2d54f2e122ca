//! Publishing under an `Idempotency-Key`. The log and the store share no transaction, so the store
//! is told first who will write, and where. A repeat that finds no outcome there asks the log.

mod key;
mod progress;
mod reach;
mod replica;
mod search;

use std::time::Duration;

use rioni_api::PublishItem;
use rioni_log::FencedWriter;
use rioni_model::record::{NewRecord, WriteFailure};
use rioni_payload::batch::Receipt;
use rioni_store::KeyClaim;

use self::progress::{Attempt, Mark, Progress};
pub use self::{key::IdempotencyKey, replica::Replication};
use super::{Publication, PublishError, Published, Publisher};
use crate::registry::{RegistryError, WritePermit};

const TIDY_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyFault {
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
    #[error(
        "The record at {0} has another time than the one that this source has sent with that offset. The source has been restored or made anew, and needs a new name: give its relay a new --name."
    )]
    ReusedOffset(rioni_model::cursor::Position),
}

/// One request's work on a key.
struct Keyed<'a> {
    publisher: &'a Publisher,
    permit: &'a WritePermit,
    turn: KeyClaim,
    fingerprint: String,
    progress: Progress,
    /// Whether the key's row has this turn.
    has_turn: bool,
    writer: Option<Box<dyn FencedWriter>>,
}

impl Publisher {
    pub(super) async fn publish_once(
        &self,
        permit: &WritePermit,
        key: &IdempotencyKey,
        publication: Publication,
    ) -> Result<Published, PublishError> {
        let (kind, addressee, body) = (
            publication.kind,
            publication.addressee,
            (publication.sent_digest.clone()).unwrap_or_else(|| publication.body.clone()),
        );
        let hash = move || key::fingerprint(kind, addressee, &body);
        let key = key.scoped(&permit.loaded.timelines, publication.rights.name());
        let fingerprint = self.turns.run(publication.body.len(), hash).await;
        let mut keyed = Keyed::new(self, permit, key, fingerprint);
        let outcome = keyed.publish(publication).await;
        let is_finished = matches!(outcome, Ok(Published::All | Published::Earlier));
        keyed.leave(outcome, is_finished).await
    }

    /// Removes expired keys until the future is dropped.
    pub async fn run(&self) {
        loop {
            if let Err(error) = self.store.remove_expired_publish_keys().await {
                tracing::debug!(%error, "expired idempotency keys are left for the next round");
            }
            tokio::time::sleep(TIDY_INTERVAL).await;
        }
    }
}

impl<'a> Keyed<'a> {
    fn new(
        publisher: &'a Publisher,
        permit: &'a WritePermit,
        key: String,
        fingerprint: String,
    ) -> Self {
        Self {
            publisher,
            permit,
            turn: KeyClaim {
                key,
                id: uuid::Uuid::new_v4(),
                node: publisher.registry.node().to_owned(),
                renewal: None,
            },
            fingerprint,
            progress: Progress::default(),
            has_turn: false,
            writer: None,
        }
    }

    async fn publish(&mut self, publication: Publication) -> Result<Published, PublishError> {
        // Before any validation: the schema may have changed since the batch was stored.
        if self.is_stored().await? {
            return Ok(Published::Earlier);
        }
        let prepared = self.publisher.prepare(self.permit, publication).await?;
        self.progress.events = prepared.records.len();
        let (indexes, records): (Vec<_>, Vec<_>) = (prepared.records.into_iter().enumerate())
            .filter(|(index, _)| !self.progress.stored.contains_key(index))
            .unzip();
        if records.is_empty() {
            return Ok(Published::All);
        }
        let mut failures = self.write(&indexes, records).await?;
        if failures.is_empty() {
            return Ok(Published::All);
        }
        for failure in &mut failures {
            failure.index = indexes[failure.index];
        }
        Ok(Published::Partly(self.items(&prepared.receipt, &failures)))
    }

    /// Takes over from an earlier request that did not finish.
    async fn is_stored(&mut self) -> Result<bool, PublishError> {
        let Publisher {
            store, registry, ..
        } = self.publisher;
        let Some(known) = store
            .publish_key::<Progress>(&self.turn.key, &self.fingerprint)
            .await?
        else {
            return Ok(false);
        };
        if known.fingerprint != self.fingerprint {
            return Err(KeyFault::OtherRequest.into());
        }
        if known.progress.is_none() {
            return Ok(true);
        }
        if known.is_busy {
            return Err(KeyFault::InProgress.into());
        }
        let taken = store.take_over_publish_key(&self.turn, known.turn).await?;
        self.progress = taken.ok_or(KeyFault::InProgress)?;
        self.has_turn = true;
        let is_stored = search::settle(registry, &self.permit.loaded, &mut self.progress).await?;
        // Otherwise a switch of timeline may have cut off what was found.
        if !registry.still_holds(self.permit) {
            return Err(RegistryError::LeaseExpired.into());
        }
        Ok(is_stored)
    }

    async fn write(
        &mut self,
        indexes: &[usize],
        mut records: Vec<NewRecord>,
    ) -> Result<Vec<WriteFailure>, PublishError> {
        let Publisher {
            store, registry, ..
        } = self.publisher;
        let timeline = self.permit.loaded.timelines.active();
        let log = registry.log(&timeline.storage).await?;
        let writer = self.writer.insert(log.fenced_writer().await?);
        let attempt = Attempt::plan(&*log, timeline, writer.name(), &records).await?;
        let mark = Mark::of(&attempt);
        for (record, &index) in records.iter_mut().zip(indexes) {
            record.headers.push(mark.header(index));
        }
        self.progress.attempt = Some(attempt);
        let is_noted = match self.has_turn {
            true => store.note_publish_key(&self.turn, &self.progress).await,
            false => (store.add_publish_key(&self.turn, &self.fingerprint, &self.progress)).await,
        };
        // Even after an error the row may name the writer, and so a repeat may fence it.
        self.has_turn = !matches!(is_noted, Ok(false));
        let attempt = self.progress.attempt.take();
        if !is_noted? {
            return Err(KeyFault::InProgress.into());
        }
        if !registry.still_holds(self.permit) {
            return Err(RegistryError::LeaseExpired.into());
        }
        let sizes = records.iter().map(NewRecord::size_bytes).collect();
        let failures = writer.append(&timeline.topic, records).await?;
        let failures = self.publisher.conclude(self.permit, sizes, failures);
        self.progress.attempt = attempt.filter(|_| failures.iter().any(|f| f.may_be_stored));
        Ok(failures)
    }

    fn items(&self, receipt: &Receipt, failures: &[WriteFailure]) -> Vec<PublishItem> {
        let mut items = receipt.items(failures);
        for WriteFailure { index, cause, .. } in failures {
            items[*index].detail =
                format!("{cause}; send the whole batch again with the same Idempotency-Key");
        }
        for (&index, partition) in &self.progress.stored {
            if let Some(item) = items.get_mut(index) {
                item.partition = Some(partition.to_string());
            }
        }
        items
    }

    /// Records the outcome. If that fails the outcome holds all the same, and a repeat searches the log.
    async fn leave<T>(
        self,
        outcome: Result<T, PublishError>,
        is_finished: bool,
    ) -> Result<T, PublishError> {
        if self.has_turn {
            let progress = (!is_finished).then_some(&self.progress);
            match (self.publisher.store.leave_publish_key(&self.turn, progress)).await {
                Ok(true) => {}
                Ok(false) if is_finished => return outcome,
                // What became of the batch is now for the other request to say.
                Ok(false) => return Err(KeyFault::InProgress.into()),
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
