//! Publishes one event type's rows, one batch after another.

use std::{collections::VecDeque, sync::atomic::Ordering::Relaxed, time::Duration};

use rioni_client::{BatchKind, ClientError, views::EventType};
use serde_json::value::RawValue;
use tokio::time::Instant;
use uuid::Uuid;

use super::{
    Outbox,
    batches::{Batch, Batches, Refusal, body_of},
    bus::{Outcome, Target},
    database::{Database, DatabaseError},
    event::Envelope,
    lease::Term,
    placement::Placement,
    rows::{Listed, MAX_LISTED, Row, Rows},
};

const BATCH_ROWS: usize = 1000;
const DEFINITION_LIFE: Duration = Duration::from_secs(5);
/// The bus keeps a key for an hour more.
const KEY_LIFE: Duration = Duration::from_hours(23);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum LaneError {
    #[error(transparent)]
    Database(#[from] DatabaseError),
    #[error(transparent)]
    Bus(#[from] ClientError),
    #[error(
        "its rows have a key, but the strategy random would scatter a key's events over the partitions; \
         give the event type the strategy hash or user_defined, or set key to NULL where order does not matter"
    )]
    RandomPartitions,
    #[error("the batch was refused, though none of its events is: {0}")]
    Unexplained(String),
    #[error(
        "its batch in the table of batches has been edited, and no longer has an id for each event"
    )]
    Damaged,
}

type Result<T> = std::result::Result<T, LaneError>;

pub struct Lane<'a> {
    pub name: String,
    outbox: &'a Outbox,
    database: &'a Database,
    term: &'a Term,
    target: Target,
    definition: Option<(EventType, Instant)>,
    /// Rows that one snapshot showed as waiting. Whatever must come before one of them is among them.
    listed: VecDeque<Listed>,
    is_list_cut: bool,
    /// Lowered when the bus or a proxy takes less.
    batch_rows: usize,
    warned_at: Option<Instant>,
}

impl<'a> Lane<'a> {
    pub fn new(name: &str, outbox: &'a Outbox, database: &'a Database, term: &'a Term) -> Self {
        Self {
            name: name.to_owned(),
            outbox,
            database,
            term,
            target: Target::new(&outbox.client, name),
            definition: None,
            listed: VecDeque::new(),
            is_list_cut: false,
            batch_rows: BATCH_ROWS,
            warned_at: None,
        }
    }

    /// Deals with one batch, and returns whether more rows are known to wait.
    pub async fn step(&mut self) -> Result<bool> {
        let outcome = self.advance().await;
        if outcome.is_err() {
            self.definition = None;
            self.listed = VecDeque::new();
        }
        outcome
    }

    async fn advance(&mut self) -> Result<bool> {
        let definition = self.definition().await?;
        if let Some(batch) = self.batches().find().await? {
            self.listed.clear();
            self.repeat(&batch).await?;
            return Ok(true);
        }
        if let Some(batch) = self.claim(&definition).await? {
            self.send(&batch, Some(&definition)).await?;
        }
        Ok(self.is_list_cut || !self.listed.is_empty())
    }

    /// Nothing is claimed or repeated, at first or after a failure, until the bus has passed a probe.
    async fn definition(&mut self) -> Result<EventType> {
        if let Some((known, read_at)) = &self.definition
            && read_at.elapsed() < DEFINITION_LIFE
        {
            return Ok(known.clone());
        }
        let found = self.target.definition().await?;
        self.target.probe().await?;
        self.definition = Some((found.clone(), Instant::now()));
        Ok(found)
    }

    async fn claim(&mut self, definition: &EventType) -> Result<Option<Batch>> {
        let (kind, rows) = self.next_rows().await?;
        let placement = Placement::of(definition);
        if matches!(placement, Placement::Chance) && rows.iter().any(|row| row.key.is_some()) {
            return Err(LaneError::RandomPartitions);
        }
        let envelope = Envelope::of(definition);
        let (mut ids, mut events, mut refusals) = (Vec::new(), Vec::new(), Vec::new());
        for row in rows {
            match envelope.event(&row, kind) {
                Ok(event) => {
                    self.watch_key(&row, &placement, &event);
                    ids.push(row.id);
                    events.push(event);
                }
                Err(cause) => refusals.push((row.id, cause)),
            }
        }
        if !refusals.is_empty() {
            self.refuse(&refusals, None).await?;
        }
        if ids.is_empty() {
            return Ok(None);
        }
        let batch = Batch {
            key: Uuid::new_v4().to_string(),
            caller: self.outbox.caller.clone(),
            age: Duration::ZERO,
            kind,
            ids,
            body: body_of(&events),
        };
        self.batches().claim(&batch).await?;
        Ok(Some(batch))
    }

    /// Events and tombstones take different routes, so a batch ends where the kind changes.
    async fn next_rows(&mut self) -> Result<(BatchKind, Vec<Row>)> {
        let table = Rows {
            database: self.database,
            tables: &self.outbox.tables,
        };
        if self.listed.is_empty() {
            self.listed = table.list(&self.name).await?.into();
            self.is_list_cut = self.listed.len() == MAX_LISTED;
        }
        let is_tombstone = self.listed.front().is_some_and(|it| it.is_tombstone);
        let alike = (self.listed.iter()).take_while(|it| it.is_tombstone == is_tombstone);
        let ids = Vec::from_iter(alike.take(self.batch_rows).map(|it| it.id));
        let rows = table.read(&self.name, &ids).await?;
        let taken = match rows.last() {
            Some(last) => ids.partition_point(|id| *id <= last.id),
            None => ids.len(),
        };
        self.listed.drain(..taken);
        let kind = match is_tombstone {
            true => BatchKind::Tombstones,
            false => BatchKind::Json,
        };
        Ok((kind, rows))
    }

    fn watch_key(&mut self, row: &Row, placement: &Placement, event: &str) {
        let (Some(key), Placement::Values(paths)) = (&row.key, placement) else {
            return;
        };
        if !(self.outbox.recent_keys).has_moved(&self.name, key, paths, event) {
            return;
        }
        self.outbox.metrics.scattered.fetch_add(1, Relaxed);
        if (self.warned_at).is_none_or(|at| at.elapsed() > WARNING_INTERVAL) {
            self.warned_at = Some(Instant::now());
            tracing::warn!(
                event_type = self.name,
                id = row.id,
                "rows with the same key differ in the values that choose their partition, so consumers \
                 may get them out of order; partition the event type by the field that holds the key"
            );
        }
    }

    /// For a batch that may have been sent before.
    async fn repeat(&mut self, batch: &Batch) -> Result<()> {
        let own = &self.outbox.caller;
        let doubt = if batch.caller != *own {
            format!("it was sent as {}, and this outbox is {own}", batch.caller)
        } else if batch.age > KEY_LIFE {
            "it was sent so long ago that the bus has forgotten its idempotency key".to_owned()
        } else {
            return self.send(batch, None).await;
        };
        match self.target.knows(&batch.key).await? {
            true => self.send(batch, None).await,
            false => self.doubt(batch, &doubt).await,
        }
    }

    /// `made_for` is given with a batch's first request, which nobody else can have sent.
    async fn send(&mut self, batch: &Batch, made_for: Option<&EventType>) -> Result<()> {
        if !self.term.is_running() {
            return Err(DatabaseError::LeaseLost.into());
        }
        match self.target.publish(batch).await {
            Ok(Outcome::Stored) => self.finish(batch).await,
            Ok(Outcome::InDoubt(cause)) => self.doubt(batch, &cause).await,
            Ok(Outcome::Refused(cause)) => self.narrow(batch, made_for, cause).await,
            Err(error) => {
                // It would grow old in a long outage, and end in doubt. No status proves as much
                // as this, since a proxy may have tried another node first.
                if made_for.is_some() && matches!(error, ClientError::Unreachable { .. }) {
                    self.batches().give_up().await?;
                }
                Err(error.into())
            }
        }
    }

    async fn finish(&self, batch: &Batch) -> Result<()> {
        let touched = self.batches().finish(batch).await?;
        (self.outbox.metrics.published).fetch_add(batch.ids.len() as u64, Relaxed);
        if touched > 0 {
            tracing::warn!(
                event_type = self.name,
                rows = touched,
                "rows were edited or deleted while on their way, and are published as they were before"
            );
        }
        Ok(())
    }

    /// Takes the refused events out of the batch. The rest keeps the key, so that of it and a late
    /// request with the old body, the bus stores only one.
    async fn narrow(
        &mut self,
        batch: &Batch,
        made_for: Option<&EventType>,
        cause: String,
    ) -> Result<()> {
        (self.definition, self.is_list_cut) = (None, true);
        self.listed.clear();
        let definition = self.definition().await?;
        if self.target.knows(&batch.key).await? {
            let doubt =
                format!("the bus has seen its idempotency key, but refuses it now: {cause}");
            return self.doubt(batch, &doubt).await;
        }
        if made_for.is_some_and(|old| *old != definition) {
            return Ok(self.batches().give_up().await?);
        }
        let events: Vec<&RawValue> = serde_json::from_str(&batch.body).unwrap_or_default();
        let events = Vec::from_iter(events.into_iter().map(RawValue::get));
        if events.len() != batch.ids.len() {
            return Err(LaneError::Damaged);
        }
        let refused = self.target.sift(batch.kind, &events).await?;
        let mut kept = Vec::from_iter(0..events.len());
        kept.retain(|index| refused.binary_search_by_key(index, |it| it.0).is_err());
        if refused.is_empty() {
            if kept.len() < 2 {
                return Err(LaneError::Unexplained(cause));
            }
            // It is too large as a whole. The second half waits again.
            self.batch_rows = kept.len() / 2;
            kept.truncate(self.batch_rows);
        }
        let rest = (!kept.is_empty()).then(|| Batch {
            key: batch.key.clone(),
            caller: batch.caller.clone(),
            ids: kept.iter().map(|&index| batch.ids[index]).collect(),
            body: body_of(&Vec::from_iter(kept.iter().map(|&index| events[index]))),
            ..*batch
        });
        let refusals = (refused.into_iter()).map(|(index, cause)| (batch.ids[index], cause));
        self.refuse(&Vec::from_iter(refusals), rest.as_ref()).await
    }

    async fn refuse(&self, refusals: &[Refusal], rest: Option<&Batch>) -> Result<()> {
        self.batches().set_aside(refusals, rest).await?;
        if let Some((first_id, cause)) = refusals.first() {
            let (event_type, rows) = (&self.name, refusals.len());
            self.outbox.metrics.refused.fetch_add(rows as u64, Relaxed);
            tracing::warn!(
                event_type,
                rows,
                first_id,
                cause,
                "refused rows are set aside"
            );
        }
        Ok(())
    }

    /// Only a person can choose between a possible duplicate and a possible loss.
    async fn doubt(&self, batch: &Batch, cause: &str) -> Result<()> {
        let text = format!("in doubt: its batch may be stored already; {cause}");
        let refusals = Vec::from_iter(batch.ids.iter().map(|&id| (id, text.clone())));
        self.batches().set_aside(&refusals, None).await?;
        let (event_type, rows) = (&self.name, refusals.len());
        self.outbox.metrics.in_doubt.fetch_add(rows as u64, Relaxed);
        tracing::error!(
            event_type,
            rows,
            cause,
            "a batch that may be stored already is set aside"
        );
        Ok(())
    }

    fn batches(&self) -> Batches<'_> {
        Batches {
            database: self.database,
            tables: &self.outbox.tables,
            term: self.term,
            event_type: &self.name,
        }
    }
}
