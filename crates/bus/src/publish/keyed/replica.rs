//! Replication. Each partition of each source is like a key that is never finished: its row says
//! how far it has come, and a write whose outcome is not recorded is fenced and searched for.

use std::{sync::Arc, time::Duration};

use rioni_log::LogError;
use rioni_model::{
    faults::Faults,
    name::EventTypeName,
    replica::{Record, Shipment},
    rights::{Right, Rights},
    system_types::SystemType,
};
use rioni_payload::batch;

use super::{KeyFault, Keyed, key};
use crate::{
    publish::{BatchKind, Charge, PublishError, Publisher, preparing::Occasion},
    registry::RegistryError,
};

const POSITION_LIFE: Duration = Duration::from_hours(400 * 24);
const MAX_SOURCE_BYTES: usize = 255;

pub struct Replication {
    pub event_type: EventTypeName,
    pub shipment: Shipment,
    pub flow_id: String,
    pub rights: Rights,
    pub charge: Charge,
}

impl Publisher {
    /// Returns how many of the records were stored before. Callers bound their number, and must
    /// not drop the future.
    pub async fn replicate(&self, replication: Replication) -> Result<usize, PublishError> {
        let Replication {
            event_type,
            shipment,
            ..
        } = &replication;
        let permit = self.registry.begin_write(event_type).await?;
        replication.check(&permit.loaded.event_type)?;
        // One part more than any key of a caller, so that none can collide with it.
        let parts = [
            &b"replica"[..],
            shipment.source.as_bytes(),
            &shipment.partition.to_be_bytes(),
        ];
        let key = key::scoped(&permit.loaded.timelines, &parts);
        let mut keyed = Keyed::new(self, &permit, key, String::new());
        keyed.turn.renewal = Some(POSITION_LIFE);
        let outcome = keyed.replicate(replication).await;
        keyed.leave(outcome, false).await
    }
}

impl Replication {
    fn check(&self, event_type: &rioni_model::event_type::EventType) -> Result<(), RegistryError> {
        let Shipment {
            source,
            partition,
            records,
        } = &self.shipment;
        self.rights.to_replicate()?;
        self.rights.not_blocked_from_publishing(&event_type.name)?;
        self.rights.on_event_type(event_type, Right::Write)?;
        let (mut faults, count) = (Faults::default(), event_type.partition_count);
        faults.require(
            SystemType::named(&event_type.name).is_none(),
            "name",
            "must not be one of the bus's own event types",
        );
        faults.require(
            (1..=MAX_SOURCE_BYTES).contains(&source.len()),
            "source",
            format_args!("must have 1 to {MAX_SOURCE_BYTES} bytes"),
        );
        faults.require(
            *partition < count,
            "partition",
            format_args!("must be below the event type's partition_count of {count}"),
        );
        faults.require(
            records.is_sorted_by(|a, b| a.offset < b.offset),
            "records",
            "must have rising offsets",
        );
        Ok(faults.finish()?)
    }
}

impl Keyed<'_> {
    async fn replicate(
        &mut self,
        Replication {
            shipment,
            flow_id,
            rights,
            charge,
            ..
        }: Replication,
    ) -> Result<usize, PublishError> {
        self.settle_earlier_write().await?;
        let (partition, records) = (shipment.partition, Arc::new(shipment.records));
        let reach = self.progress.reach.get_or_insert_default();
        let known = reach.known(&records).map_err(KeyFault::ReusedOffset)?;

        let (registry, loaded) = (&self.publisher.registry, self.permit.loaded.clone());
        let schema = match registry.newest_json_version(&loaded).await? {
            Some(version) => {
                Some(version).zip(registry.validator_for_copies(&loaded, version).await?)
            }
            None => None,
        };
        let occasion = Occasion {
            loaded,
            schema,
            kind: BatchKind::Events,
            flow_id,
            trace: None,
            rights,
            charge,
        };
        let (bytes, all) = (
            records.iter().map(Record::size_bytes).sum(),
            records.clone(),
        );
        let check = self
            .publisher
            .check(occasion, bytes, move |context, versions| {
                batch::copies::prepare(&all, known, partition, context, versions)
            });
        let copies = check.await?.records;

        reach.plan(&records[known..]);
        let count = copies.len();
        self.progress.events = count;
        if count > 0
            && let Some(failure) = self.write(&Vec::from_iter(0..count), copies).await?.pop()
        {
            return Err(LogError::Unavailable(failure.cause).into());
        }
        self.progress.reach.get_or_insert_default().settle(count);
        Ok(known)
    }

    async fn settle_earlier_write(&mut self) -> Result<(), PublishError> {
        let stored = match self.is_stored().await {
            Ok(true) => self.progress.events,
            // A switch of timeline cuts off the end of a write.
            Ok(false) => self
                .progress
                .stored
                .keys()
                .last()
                .map_or(0, |last| last + 1),
            // Refusing would stop the relay for good, and what retention has taken is no duplicate.
            Err(PublishError::Key(KeyFault::Unknowable(cause))) => {
                tracing::warn!(
                    cause,
                    "it cannot be known whether a replicated batch was stored, so it is stored again"
                );
                0
            }
            Err(error) => return Err(error),
        };
        self.progress.attempt = None;
        self.progress.stored.clear();
        self.progress.reach.get_or_insert_default().settle(stored);
        Ok(())
    }
}
