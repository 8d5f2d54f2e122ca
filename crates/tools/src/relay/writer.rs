//! Gets one batch into the target, through outages and past refusals.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use rioni_model::{
    cursor::Position,
    replica::{Blob, Record},
};
use rioni_payload::confluent::{self, ID_HEADER};
use rioni_schema_registry::{LookupError, SchemaRegistry};
use rioni_terminal::exit::BadInput;
use tokio::time::{Instant, sleep};

use super::{
    continuity::Continuity,
    metrics::Metrics,
    mirror::Mirror,
    pace::{Pace, SLOW, USUAL_BYTES},
    parking::Parking,
    peer::{Peer, is_transient},
    target::{WriteError, WriteErrorKind},
};

pub struct TargetWriter {
    /// Of the event type or topic.
    pub source_name: String,
    pub source_id: String,
    pub target_id: String,
    /// Under which the target keeps this relay's position.
    pub position_name: String,
    pub target: Peer,
    pub pace: Pace,
    pub mirror: Mirror,
    pub continuity: Continuity,
    pub parking: Option<Arc<Parking>>,
    /// For the source's Confluent-framed records.
    pub schema_registry: Option<SchemaRegistry>,
    pub metrics: Arc<Metrics>,
}

pub struct Written {
    /// The target has everything up to here.
    pub through: Option<Position>,
    pub outcome: anyhow::Result<()>,
}

type IsCancelled<'a> = &'a (dyn Fn() -> bool + Sync);

impl TargetWriter {
    /// Stops short of the whole batch only with an error, or once it is cancelled.
    pub async fn write(
        &self,
        partition: u32,
        mut batch: Vec<Record>,
        is_cancelled: IsCancelled<'_>,
    ) -> Written {
        for record in batch.iter_mut().filter(|record| !record.omitted) {
            if record.has_been_in(&self.target_id) {
                self.metrics.looped.fetch_add(1, Relaxed);
                omit(record);
            } else {
                record.note_origin(&self.source_id);
            }
        }
        self.mirror.compaction.give_keys(&mut batch);
        let (ready, decoded) = self.decode(partition, &mut batch, is_cancelled).await;
        let mut done = 0;
        let outcome = self
            .write_all(partition, &mut batch[..ready], &mut done, is_cancelled)
            .await;
        let outcome = outcome.and(decoded);
        Written {
            through: batch[..done].last().map(|record| record.offset),
            outcome,
        }
    }

    /// Turns framed records into JSON. Returns how many of the first records are ready to be written.
    async fn decode(
        &self,
        partition: u32,
        batch: &mut [Record],
        is_cancelled: IsCancelled<'_>,
    ) -> (usize, anyhow::Result<()>) {
        let Some(registry) = &self.schema_registry else {
            return (batch.len(), Ok(()));
        };
        for (index, record) in batch.iter_mut().enumerate() {
            let mut failures = 0;
            while let Err(error) = to_json(record, registry).await {
                match error {
                    _ if is_cancelled() => return (index, Ok(())),
                    LookupError::Unavailable(cause) => {
                        sleep(self.metrics.source.failed("source", &cause, failures)).await
                    }
                    LookupError::Unusable(cause) => {
                        if let Err(error) = self.park_or_fail(partition, record, &cause).await {
                            return (index, Err(error));
                        }
                    }
                }
                failures += 1;
            }
        }
        (batch.len(), Ok(()))
    }

    async fn write_all(
        &self,
        partition: u32,
        batch: &mut [Record],
        done: &mut usize,
        is_cancelled: IsCancelled<'_>,
    ) -> anyhow::Result<()> {
        let mut most = batch.len();
        let mut failures = 0;
        let mut has_followed = false;
        while *done < batch.len() && !is_cancelled() {
            let part = &batch[*done..batch.len().min(*done + most)];
            let part = within_bytes(part, self.pace.bytes());
            let outcome = match self.continuity.before_write().await {
                Ok(()) => self.send(partition, part).await,
                Err(error) if is_transient(&error) => Err(WriteError::other(error)),
                Err(error) => return Err(error),
            };
            let (known, stored) = match &outcome {
                Ok(known) => (*known, part.len()),
                Err(error) => (0, error.stored),
            };
            for (counter, records) in [
                (&self.metrics.known, &part[..known]),
                (&self.metrics.copied, &part[known..stored]),
            ] {
                let count = records.iter().filter(|record| !record.omitted).count();
                counter.fetch_add(count as u64, Relaxed);
            }
            *done += stored;
            let left = part.len() - stored;
            let error = match outcome.map_err(|error| error.kind) {
                Ok(_) => {
                    self.metrics.target.answered("target");
                    most = batch.len().min(most * 2);
                    failures = 0;
                    continue;
                }
                Err(WriteErrorKind::Other(error)) if is_transient(&error) => error,
                // The source may have a new schema or partition.
                Err(_) if !has_followed => match self.mirror.follow().await {
                    Ok(()) => {
                        has_followed = true;
                        continue;
                    }
                    Err(error) if is_transient(&error) => error,
                    Err(error) => return Err(error),
                },
                Err(WriteErrorKind::Other(error)) => {
                    return Err(error.context("cannot write to the target"));
                }
                Err(WriteErrorKind::Refused { culprit, cause }) => {
                    match culprit.filter(|index| *index < left) {
                        Some(0) => {
                            self.park_or_fail(partition, &mut batch[*done], &cause)
                                .await?
                        }
                        None if left == 1 => {
                            self.park_or_fail(partition, &mut batch[*done], &cause)
                                .await?
                        }
                        found => most = found.unwrap_or(left / 2),
                    }
                    continue;
                }
            };
            self.continuity.note_outage();
            let cause = format!("{error:#}");
            let pause = self.metrics.target.failed("target", &cause, failures);
            failures += 1;
            has_followed = false;
            sleep(pause).await;
        }
        Ok(())
    }

    async fn send(&self, partition: u32, records: &[Record]) -> Result<usize, WriteError> {
        let (started, bytes) = (Instant::now(), records.iter().map(Record::size_bytes).sum());
        let outcome = (self.target.write(&self.position_name, partition, records)).await;
        match &outcome {
            Ok(_) => self.pace.note_acknowledged(bytes, started.elapsed()),
            // A target that is short of memory, or a proxy before it, may refuse only large ones.
            Err(_) if bytes > USUAL_BYTES || started.elapsed() > SLOW => {
                self.pace.note_too_large(bytes)
            }
            Err(_) => {}
        }
        outcome
    }

    async fn park_or_fail(
        &self,
        partition: u32,
        record: &mut Record,
        cause: &str,
    ) -> anyhow::Result<()> {
        let offset = record.offset;
        let Some(parking) = self.parking.as_ref().filter(|_| !record.omitted) else {
            return Err(BadInput(format!(
                "the target refuses the event at partition {partition}, offset {offset}: {cause}\nMend the cause, or pass --park to go past it"
            ))
            .into());
        };
        parking
            .park(&self.source_name, partition, record, cause)
            .await?;
        tracing::warn!(partition, %offset, cause, "parked an event that the target refuses");
        self.metrics.parked.fetch_add(1, Relaxed);
        omit(record);
        Ok(())
    }
}

/// At least the first record.
fn within_bytes(records: &[Record], most: usize) -> &[Record] {
    let mut bytes = 0;
    let fitting = records.iter().take_while(|record| {
        bytes += record.size_bytes();
        bytes <= most
    });
    &records[..fitting.count().max(1)]
}

async fn to_json(record: &mut Record, registry: &SchemaRegistry) -> Result<(), LookupError> {
    let header = record.headers.iter().rfind(|(name, _)| name == ID_HEADER);
    let header = header.and_then(|(_, value)| Some(&value.as_ref()?.0[..]));
    let Some((id, datum)) = record
        .value
        .as_ref()
        .and_then(|value| confluent::unframe(&value.0, header))
    else {
        return Ok(());
    };
    let schema = registry.schema(id, record.time_ms.unwrap_or(0)).await?;
    record.value = Some(Blob(schema.read(&datum).map_err(LookupError::Unusable)?));
    record.headers.retain(|(name, _)| name != ID_HEADER);
    Ok(())
}

/// The time is kept: the target uses it to tell a repeat from a reused offset.
fn omit(record: &mut Record) {
    *record = Record {
        time_ms: record.time_ms,
        ..Record::omitted_at(record.offset)
    };
}
