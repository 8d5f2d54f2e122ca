//! One atomic write for several batches of a topic. Each keeps its own row and mark, so a repeat
//! finds its batch as if it had been written alone. Fencing one aborts them all.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rioni_log::{FencedWriter, Log, LogError};
use rioni_model::record::{NewRecord, WriteFailure};
use rioni_store::{KeyClaim, NewKey, Store, StoreError};
use serde::Serialize;

use super::{
    ClaimError,
    progress::{Attempt, Mark, Progress},
};
use crate::{
    publish::PublishError,
    registry::{Registry, RegistryError, Term},
};

/// An earlier end serves too, and only makes a repeat search a little further.
const MAX_ENDS_AGE: Duration = Duration::from_millis(100);

/// One request's row.
pub struct Row<C> {
    pub claim: KeyClaim,
    pub fingerprint: String,
    pub progress: Progress<C>,
    /// Whether the row names this request's claim.
    pub has_claim: bool,
}

pub struct Part<C> {
    pub row: Row<C>,
    pub term: Term,
    /// Each with its place in the batch.
    pub records: Vec<(usize, NewRecord)>,
}

pub struct Written<C> {
    /// Its attempt is set if the write began.
    pub row: Row<C>,
    /// An error means that none of the part's records was sent.
    pub failures: Result<Vec<WriteFailure>, PublishError>,
    pub writer: Option<Arc<SharedWriter>>,
    pub is_grouped: bool,
}

/// It serves again once all of its parts are done with it, unless a row may still name it.
pub struct SharedWriter(Mutex<Option<Box<dyn FencedWriter>>>);

impl SharedWriter {
    pub fn retire(&self) {
        self.0.lock().take();
    }
}

impl Drop for SharedWriter {
    fn drop(&mut self) {
        if let Some(writer) = self.0.get_mut().take() {
            writer.release();
        }
    }
}

#[derive(Clone)]
pub struct Destination {
    pub registry: Arc<Registry>,
    pub store: Store,
    pub log: Arc<dyn Log>,
    pub storage: String,
    pub topic: String,
    /// Shared by its clones, which write one group after another.
    pub last_ends: Arc<Mutex<Option<(Instant, Ends)>>>,
}

/// By partition.
type Ends = BTreeMap<u32, i64>;

impl Destination {
    pub async fn write<C: Serialize>(self, mut parts: Vec<Part<C>>) -> Vec<Written<C>> {
        let mut writer = match self.plan(&mut parts).await {
            Ok(writer) => writer,
            Err(error) => return Vec::from_iter(parts.into_iter().map(|it| it.refused(&error))),
        };
        let noted = self.note(&mut parts).await;
        let mut records = Vec::new();
        let mut all = Vec::new();
        for (mut part, noted) in parts.into_iter().zip(noted) {
            let admitted = self.admit(&mut part, noted);
            let start = records.len();
            match (&admitted, &part.row.progress.attempt) {
                (Ok(()), Some(attempt)) => records.extend(Mark::of(attempt).put_on(part.records)),
                _ => part.row.progress.attempt = None,
            }
            all.push((part.row, admitted.map(|()| start..records.len())));
        }
        let failures = match records.is_empty() {
            true => Ok(Vec::new()),
            false => writer.append(&self.topic, records).await,
        };
        let writer = Arc::new(SharedWriter(Mutex::new(Some(writer))));
        let is_grouped = all.iter().filter(|(_, span)| span.is_ok()).count() > 1;
        let written = all.into_iter().map(|(row, span)| Written {
            row,
            failures: span.and_then(|span| {
                let all = failures.as_ref().map_err(LogError::clone)?.iter();
                let own = all.filter(|failure| span.contains(&failure.index));
                let rebased = own.map(|failure| WriteFailure {
                    index: failure.index - span.start,
                    ..failure.clone()
                });
                Ok(rebased.collect())
            }),
            writer: Some(writer.clone()),
            is_grouped,
        });
        written.collect()
    }

    /// Gives each part an attempt: who will write, and where its partitions end now.
    async fn plan<C>(&self, parts: &mut [Part<C>]) -> Result<Box<dyn FencedWriter>, LogError> {
        let writer = self.log.fenced_writer().await?;
        let ends = match self.ends(parts).await {
            Ok(ends) => ends,
            Err(error) => {
                writer.release();
                return Err(error);
            }
        };
        for part in parts {
            let own = BTreeSet::from_iter(part.partitions());
            let ends = own
                .into_iter()
                .map(|partition| (partition, ends[&partition]));
            part.row.progress.attempt = Some(Attempt::new(writer.name(), &self.topic, ends));
        }
        Ok(writer)
    }

    async fn ends<C>(&self, parts: &[Part<C>]) -> Result<Ends, LogError> {
        let wanted = BTreeSet::from_iter(parts.iter().flat_map(Part::partitions));
        // A batch that comes alone gets exact ends: if nothing follows them, nothing of it was stored.
        if let Some((asked_at, ends)) = &*self.last_ends.lock()
            && parts.len() > 1
            && asked_at.elapsed() < MAX_ENDS_AGE
            && wanted.iter().all(|partition| ends.contains_key(partition))
        {
            return Ok(ends.clone());
        }
        let asked_at = Instant::now();
        let wanted = Vec::from_iter(wanted);
        let bounds = self.log.bounds(&self.topic, &wanted).await?;
        let ends = Ends::from_iter(wanted.into_iter().zip(bounds.iter().map(|it| it.end)));
        *self.last_ends.lock() = Some((asked_at, ends.clone()));
        Ok(ends)
    }

    /// Stores the attempts. False for a part whose row another request has.
    async fn note<C: Serialize>(&self, parts: &mut [Part<C>]) -> Vec<Result<bool, StoreError>> {
        if let [Part { row, .. }] = parts
            && row.has_claim
        {
            return vec![self.store.note_publish_key(&row.claim, &row.progress).await];
        }
        let new = parts
            .iter()
            .map(|Part { row, .. }| NewKey::new(&row.claim, &row.fingerprint, &row.progress));
        match self.store.add_publish_keys(Vec::from_iter(new)).await {
            Ok(added) => (parts.iter())
                .map(|it| Ok(added.contains(&it.row.claim.id)))
                .collect(),
            Err(error) => parts.iter().map(|_| Err(error.duplicate())).collect(),
        }
    }

    fn admit<C>(
        &self,
        part: &mut Part<C>,
        noted: Result<bool, StoreError>,
    ) -> Result<(), PublishError> {
        // Even after an error the row may name the writer, and so a repeat may fence it.
        part.row.has_claim = !matches!(noted, Ok(false));
        if !noted? {
            return Err(ClaimError::InProgress.into());
        }
        match self.registry.membership.write_term() == Some(part.term) {
            true => Ok(()),
            false => Err(RegistryError::LeaseExpired.into()),
        }
    }
}

impl<C> Part<C> {
    fn partitions(&self) -> impl Iterator<Item = u32> {
        self.records.iter().map(|(_, record)| record.partition)
    }

    fn refused(self, error: &LogError) -> Written<C> {
        Written {
            row: self.row,
            failures: Err(error.clone().into()),
            writer: None,
            is_grouped: false,
        }
    }
}
