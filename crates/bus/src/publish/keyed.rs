//! Publishing under an `Idempotency-Key`: a batch is stored once, however often it is sent.

use std::time::Duration;

use rioni_model::{id::SubscriptionId, record::WriteFailure};
use rioni_payload::batch::BatchKind;
use rioni_runtime::workers::LogFailure;

use super::{
    Publication, PublishError, Published, Publisher,
    fenced::{FencedAppend, Scope, hash},
};
use crate::registry::WritePermit;

const TIDY_INTERVAL: Duration = Duration::from_secs(60);
const MAX_BYTES: usize = 255;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IdempotencyKey(Vec<u8>);

/// It completes the sentence "Idempotency-Key ...".
#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("must have 1 to {MAX_BYTES} characters, not {0}")]
    Length(usize),
    #[error("must be printable ASCII")]
    NotPrintable,
    #[error("must be given only once")]
    Repeated,
}

impl IdempotencyKey {
    /// It may be in double quotes, as a structured field is.
    pub fn parse(text: &[u8]) -> Result<Self, KeyError> {
        let unquoted = text
            .strip_prefix(b"\"")
            .and_then(|rest| rest.strip_suffix(b"\""));
        let key = unquoted.unwrap_or(text);
        if !(1..=MAX_BYTES).contains(&key.len()) {
            return Err(KeyError::Length(key.len()));
        }
        if !key.iter().all(|byte| (b' '..=b'~').contains(byte)) {
            return Err(KeyError::NotPrintable);
        }
        Ok(Self(key.to_vec()))
    }
}

impl Publisher {
    pub(super) async fn publish_once(
        &self,
        permit: &WritePermit,
        key: &IdempotencyKey,
        publication: Publication,
    ) -> Result<Published, PublishError> {
        let sent = (publication.sent_digest.clone()).unwrap_or_else(|| publication.body.clone());
        let hash = move || fingerprint(publication.kind, publication.addressee, &sent);
        let fingerprint = self.cpu.run(publication.body.len(), hash).await;
        let name = [publication.rights.name().as_bytes(), &key.0];
        let mut append = FencedAppend::new(self, permit, &name, Scope::Batch { fingerprint });
        let outcome = self.publish_rest(permit, &mut append, publication).await;
        let is_finished = matches!(outcome, Ok(Published::All(_) | Published::Earlier));
        append.record_outcome(outcome, is_finished).await
    }

    /// Writes the events that no earlier request with the key has stored.
    async fn publish_rest(
        &self,
        permit: &WritePermit,
        append: &mut FencedAppend<'_, ()>,
        publication: Publication,
    ) -> Result<Published, PublishError> {
        // Before any validation: the schema may have changed since the batch was stored.
        if append.recover().await? {
            return Ok(Published::Earlier);
        }
        let prepared = self.prepare(permit, publication).await?;
        append.progress.events = prepared.records.len();
        let mut records = Vec::from_iter(prepared.records.into_iter().enumerate());
        records.retain(|(index, _)| !append.progress.stored.contains_key(index));
        let indexes = Vec::from_iter(records.iter().map(|(index, _)| *index));
        if records.is_empty() {
            return Ok(Published::All(indexes.len()));
        }
        let mut failures = append.write_with_others(records).await?;
        if failures.is_empty() {
            return Ok(Published::All(indexes.len()));
        }
        for failure in &mut failures {
            failure.index = indexes[failure.index];
        }
        let mut items = prepared.report.items(&failures);
        for WriteFailure { index, cause, .. } in failures {
            items[index].detail =
                format!("{cause}; send the whole batch again with the same Idempotency-Key");
        }
        for (&index, partition) in &append.progress.stored {
            if let Some(item) = items.get_mut(index) {
                item.partition = Some(partition.to_string());
            }
        }
        Ok(Published::Partly(items))
    }

    pub async fn remove_expired_keys(self) {
        loop {
            (self.store.remove_expired_publish_keys().await).or_log("remove expired keys");
            tokio::time::sleep(TIDY_INTERVAL).await;
        }
    }
}

/// A hash of all that decides what a request stores, and for whom.
fn fingerprint(kind: BatchKind, addressee: Option<SubscriptionId>, body: &[u8]) -> String {
    let kind = [u8::from(kind == BatchKind::Tombstones)];
    let addressee = addressee.as_ref().map_or(&[][..], |id| id.0.as_bytes());
    hash(&[&kind, addressee, body])
}
