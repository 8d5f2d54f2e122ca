//! Replication. Each partition of each source has one row, whose checkpoint says how far it has
//! come. So a batch that is sent again is recognised, even with other boundaries.

mod checkpoint;

use std::{sync::Arc, time::Duration};

use rioni_log::LogError;
use rioni_model::{
    cursor::Position,
    errors::{FieldErrors, Invalid},
    event_type::EventType,
    name::EventTypeName,
    record::Header,
    record_headers::COPY,
    replica::{Record, ReplicaBatch},
    rights::{Right, Rights},
    subscription::standby::CopyMark,
    system_types::SystemType,
};
use rioni_payload::batch::{self, BatchKind};

use self::checkpoint::ReplicaCheckpoint;
use super::{
    Charge, ClaimError, PublishError, Publisher,
    fenced::{FencedAppend, Scope},
    preparing::OwnedContext,
};
use crate::registry::{RegistryError, WritePermit};

const POSITION_LIFE: Duration = Duration::from_hours(400 * 24);
const MAX_SOURCE_BYTES: usize = 255;

pub struct Replication {
    pub event_type: EventTypeName,
    pub replica_batch: ReplicaBatch,
    pub flow_id: String,
    pub rights: Rights,
    pub charge: Charge,
}

#[derive(Debug, thiserror::Error)]
pub enum ReplicateError {
    #[error(
        "The record at {0} has another time than the one that this source has sent with that offset. The source has been restored or made anew, and needs a new name: give its relay a new --name."
    )]
    ReusedOffset(Position),
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    Publish(#[from] PublishError),
}

type Append<'a> = FencedAppend<'a, ReplicaCheckpoint>;

impl Publisher {
    /// Returns how many of the records were stored before. Callers bound their number, and must
    /// not drop the future.
    pub async fn replicate(&self, replication: Replication) -> Result<usize, ReplicateError> {
        let permit = self.admit_replicator(&replication).await?;
        replication.check(&permit.loaded.event_type)?;
        let source = replication.replica_batch.source.as_bytes();
        let partition = replication.replica_batch.partition.to_be_bytes();
        // One part more than the name of an idempotency key, so that none can collide with it.
        let name = [&b"replica"[..], source, &partition];
        let scope = Scope::Sequence {
            life: POSITION_LIFE,
        };
        let mut append = Append::new(self, &permit, &name, scope);
        let outcome = async {
            settle_earlier_write(&mut append).await?;
            let checkpoint = append.progress.checkpoint.get_or_insert_default();
            let known = checkpoint.known(&replication.replica_batch.records);
            let known = known.map_err(ReplicateError::ReusedOffset)?;
            let name = replication.rights.name().to_owned();
            self.copy(&permit, &mut append, replication, known).await?;
            self.seen
                .note((permit.loaded.event_type.name.clone(), name));
            Ok(known)
        };
        let outcome = outcome.await;
        append.record_outcome(outcome, false).await
    }

    async fn admit_replicator(&self, request: &Replication) -> Result<WritePermit, PublishError> {
        let permit = self.registry.begin_write(&request.event_type).await?;
        let event_type = &permit.loaded.event_type;
        request.rights.to_replicate()?;
        request
            .rights
            .not_blocked_from_publishing(&event_type.name)?;
        request.rights.on_event_type(event_type, Right::Write)?;
        if event_type.source.is_some() {
            let rule = "An event type with a source takes no replicas: relay to its topic, or with --plain to";
            return Err(RegistryError::from(Invalid(rule.to_owned())).into());
        }
        Ok(permit)
    }

    /// Checks and writes all but the first `known` records.
    async fn copy(
        &self,
        permit: &WritePermit,
        append: &mut Append<'_>,
        replication: Replication,
        known: usize,
    ) -> Result<(), PublishError> {
        let loaded = permit.loaded.clone();
        let schema = match self
            .registry
            .validators
            .newest_json_version(&loaded)
            .await?
        {
            Some(version) => Some(version).zip(
                self.registry
                    .validators
                    .validator_for_copies(&loaded, version)
                    .await?,
            ),
            None => None,
        };
        let owned = OwnedContext {
            loaded,
            schema,
            kind: BatchKind::Events,
            flow_id: replication.flow_id,
            trace: None,
            rights: replication.rights,
            charge: replication.charge,
        };
        let partition = replication.replica_batch.partition;
        let mark = CopyMark::of(&replication.replica_batch.source);
        let records = Arc::new(replication.replica_batch.records);
        let bytes = records.iter().map(Record::size_bytes).sum();
        let all = records.clone();
        let check = self.check(owned, bytes, move |context, versions| {
            batch::copies::prepare(&all, known, partition, context, versions)
        });
        let mut copies = check.await?.records;
        let originals = records[known..].iter().filter(|record| !record.omitted);
        for (copy, original) in copies.iter_mut().zip(originals) {
            copy.headers
                .push(Header::new(COPY, mark.at(original.offset)));
        }

        let count = copies.len();
        append.progress.events = count;
        (append.progress.checkpoint.get_or_insert_default()).plan(&records[known..]);
        if count > 0
            && let Some(failure) = append
                .write(copies.into_iter().enumerate().collect())
                .await?
                .pop()
        {
            return Err(LogError::Unavailable(failure.cause).into());
        }
        (append.progress.checkpoint.get_or_insert_default()).settle(count);
        Ok(())
    }
}

impl Replication {
    fn check(&self, event_type: &EventType) -> Result<(), Invalid> {
        let ReplicaBatch {
            source,
            partition,
            records,
        } = &self.replica_batch;
        let count = event_type.partition_count;
        let mut errors = FieldErrors::default();
        errors.require(
            SystemType::named(&event_type.name).is_none(),
            "name",
            "must not be one of the bus's own event types",
        );
        errors.require(
            (1..=MAX_SOURCE_BYTES).contains(&source.len()),
            "source",
            format_args!("must have 1 to {MAX_SOURCE_BYTES} bytes"),
        );
        errors.require(
            *partition < count,
            "partition",
            format_args!("must be below the event type's partition_count of {count}"),
        );
        errors.require(
            records.is_sorted_by(|a, b| a.offset < b.offset),
            "records",
            "must have rising offsets",
        );
        errors.finish()
    }
}

/// Moves the checkpoint past what the last request stored, in case it did not record that.
async fn settle_earlier_write(append: &mut Append<'_>) -> Result<(), PublishError> {
    let recovered = append.recover().await;
    let progress = &mut append.progress;
    let stored = match recovered {
        Ok(true) => progress.events,
        // A switch of timeline cuts off the end of a write.
        Ok(false) => progress.stored.keys().last().map_or(0, |last| last + 1),
        // Refusing would stop the relay for good. Records that retention has taken are not duplicated.
        Err(PublishError::Claim(ClaimError::Unknowable(cause))) => {
            tracing::warn!(
                cause,
                "it cannot be known whether a replicated batch was stored, so it is stored again"
            );
            0
        }
        Err(error) => return Err(error),
    };
    progress.attempt = None;
    progress.stored.clear();
    progress.checkpoint.get_or_insert_default().settle(stored);
    Ok(())
}
