//! Gets one batch into the target, through outages and past refusals.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use rioni_model::{cursor::Position, replica::Record};
use rioni_terminal::exit::BadInput;
use tokio::time::sleep;

use super::{
    continuity::Continuity,
    gauges::Gauges,
    mirror::Mirror,
    parking::Parking,
    site::{Site, may_pass},
    target::{Setback, Why},
};

pub struct Courier {
    pub source_id: String,
    pub target_id: String,
    /// Under which the target keeps this relay's position.
    pub position_name: String,
    pub target: Site,
    pub mirror: Mirror,
    pub continuity: Continuity,
    pub parking: Option<Parking>,
    pub gauges: Arc<Gauges>,
}

pub struct Carried {
    /// The target has everything up to here.
    pub through: Option<Position>,
    pub outcome: anyhow::Result<()>,
}

type CalledOff<'a> = &'a (dyn Fn() -> bool + Sync);

impl Courier {
    /// Stops short of the whole batch only with an error, or once it is called off.
    pub async fn carry(
        &self,
        partition: u32,
        mut batch: Vec<Record>,
        is_called_off: CalledOff<'_>,
    ) -> Carried {
        for record in batch.iter_mut().filter(|record| !record.omitted) {
            if record.has_been_in(&self.target_id) {
                self.gauges.looped.fetch_add(1, Relaxed);
                omit(record);
            } else {
                record.note_origin(&self.source_id);
            }
        }
        self.mirror.compaction.give_keys(&mut batch);
        let mut done = 0;
        let outcome = self
            .insist(partition, &mut batch, &mut done, is_called_off)
            .await;
        Carried {
            through: batch[..done].last().map(|record| record.offset),
            outcome,
        }
    }

    async fn insist(
        &self,
        partition: u32,
        batch: &mut [Record],
        done: &mut usize,
        is_called_off: CalledOff<'_>,
    ) -> anyhow::Result<()> {
        let (mut most, mut failures, mut has_followed) = (batch.len(), 0, false);
        while *done < batch.len() && !is_called_off() {
            let part = &batch[*done..batch.len().min(*done + most)];
            let outcome = match self.continuity.before_write().await {
                Ok(()) => {
                    self.target
                        .write(&self.position_name, partition, part)
                        .await
                }
                Err(error) if may_pass(&error) => Err(Setback::other(error)),
                Err(error) => return Err(error),
            };
            let (known, stored) = match &outcome {
                Ok(known) => (*known, part.len()),
                Err(setback) => (0, setback.stored),
            };
            for (counter, records) in [
                (&self.gauges.known, &part[..known]),
                (&self.gauges.copied, &part[known..stored]),
            ] {
                counter.fetch_add(
                    records.iter().filter(|record| !record.omitted).count() as u64,
                    Relaxed,
                );
            }
            *done += stored;
            let left = part.len() - stored;
            let error = match outcome {
                Ok(_) => {
                    self.gauges.target.answered("target");
                    (most, failures) = (batch.len().min(most * 2), 0);
                    continue;
                }
                Err(Setback {
                    why: Why::Other(error),
                    ..
                }) if may_pass(&error) => error,
                // The source may have a new schema or partition.
                Err(_) if !has_followed => match self.mirror.follow().await {
                    Ok(()) => {
                        has_followed = true;
                        continue;
                    }
                    Err(error) if may_pass(&error) => error,
                    Err(error) => return Err(error),
                },
                Err(Setback {
                    why: Why::Other(error),
                    ..
                }) => return Err(error.context("cannot write to the target")),
                Err(Setback {
                    why: Why::Refused { culprit, cause },
                    ..
                }) => {
                    match culprit.filter(|index| *index < left) {
                        Some(0) => self.give_up(partition, &mut batch[*done], &cause).await?,
                        None if left == 1 => {
                            self.give_up(partition, &mut batch[*done], &cause).await?
                        }
                        found => most = found.unwrap_or(left / 2),
                    }
                    continue;
                }
            };
            self.continuity.note_outage();
            let pause = self
                .gauges
                .target
                .failed("target", &format!("{error:#}"), failures);
            (failures, has_followed) = (failures + 1, false);
            sleep(pause).await;
        }
        Ok(())
    }

    async fn give_up(
        &self,
        partition: u32,
        record: &mut Record,
        cause: &str,
    ) -> anyhow::Result<()> {
        let offset = record.offset;
        let Some(parking) = self.parking.as_ref().filter(|_| !record.omitted) else {
            return Err(BadInput(format!(
                "the target refuses the event at partition {partition}, offset {offset}: {cause}\nMend the target, or pass --park to go past it"
            ))
            .into());
        };
        parking.park(partition, record, cause).await?;
        tracing::warn!(partition, %offset, cause, "parked an event that the target refuses");
        self.gauges.parked.fetch_add(1, Relaxed);
        omit(record);
        Ok(())
    }
}

/// Its time stays, by which the target tells a repeat from a reused offset.
fn omit(record: &mut Record) {
    *record = Record {
        time_ms: record.time_ms,
        ..Record::omitted_at(record.offset)
    };
}
