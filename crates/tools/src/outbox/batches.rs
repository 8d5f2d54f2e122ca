//! The batch that is on its way, of which each event type has at most one.
//!
//! Its key and its very bytes are committed before it is sent. So whoever finds it, in whichever
//! version, repeats the same request, whatever has been done to its rows since.

use std::time::Duration;

use rioni_client::BatchKind;
use sqlx::Row;

use super::{
    database::{Database, DatabaseError, Result, id_array, literal},
    lease::Term,
    rows::among,
    tables::Tables,
};

const MAX_CAUSE_CHARS: usize = 2000;

pub struct Batch {
    pub key: String,
    pub caller: String,
    pub age: Duration,
    pub kind: BatchKind,
    /// One for each event of the body.
    pub ids: Vec<i64>,
    pub body: String,
}

/// A row's id, and why it is set aside.
pub type Refusal = (i64, String);

pub fn body_of(events: &[impl AsRef<str>]) -> String {
    let events = Vec::from_iter(events.iter().map(AsRef::as_ref));
    format!("[{}]", events.join(","))
}

/// Each change is one transaction, and fails with [`DatabaseError::LeaseLost`] after the term.
#[derive(Clone, Copy)]
pub struct Batches<'a> {
    pub database: &'a Database,
    pub tables: &'a Tables,
    pub term: &'a Term,
    pub event_type: &'a str,
}

impl Batches<'_> {
    pub async fn find(self) -> Result<Option<Batch>> {
        let found = self.database.run(format!(
            "SELECT idempotency_key, caller, extract(epoch FROM clock_timestamp() - claimed_at)::bigint, tombstones, ids, body
             FROM {} WHERE event_type = {}",
            self.tables.batches,
            literal(self.event_type)
        ));
        let Some(row) = found.await?.pop() else {
            return Ok(None);
        };
        Ok(Some(Batch {
            key: row.try_get(0)?,
            caller: row.try_get(1)?,
            age: Duration::from_secs(row.try_get::<i64, _>(2)?.try_into().unwrap_or(0)),
            kind: match row.try_get(3)? {
                true => BatchKind::Tombstones,
                false => BatchKind::Json,
            },
            ids: row.try_get(4)?,
            body: row.try_get(5)?,
        }))
    }

    pub async fn claim(self, batch: &Batch) -> Result<()> {
        let claim = format!(
            "claimed AS (INSERT INTO {} (event_type, idempotency_key, caller, tombstones, ids, body)
                 SELECT {}, {}, {}, {}, {}, {} FROM held)",
            self.tables.batches,
            literal(self.event_type),
            literal(&batch.key),
            literal(&batch.caller),
            batch.kind == BatchKind::Tombstones,
            id_array(&batch.ids),
            literal(&batch.body),
        );
        self.change(&claim, "0::bigint").await.map(drop)
    }

    /// Deletes the batch and its rows. Returns how many of those someone had edited or deleted.
    pub async fn finish(self, batch: &Batch) -> Result<usize> {
        let finish = format!(
            "ended AS ({} RETURNING age(xmin) AS age),
             deleted AS (DELETE FROM {} USING held WHERE set_aside IN (false, true) AND {} RETURNING age(xmin) AS age)",
            self.removal(),
            self.tables.rows,
            among(self.event_type, &batch.ids)
        );
        let untouched = "(SELECT count(*) FROM deleted, ended WHERE deleted.age > ended.age)";
        let untouched = self.change(&finish, untouched).await?;
        Ok(batch.ids.len().saturating_sub(untouched as usize))
    }

    /// Sets rows aside, and replaces the batch with `rest`, which keeps its key. Without a rest the
    /// batch ends, and any other rows of it wait again.
    pub async fn set_aside(self, refusals: &[Refusal], rest: Option<&Batch>) -> Result<()> {
        let ids = Vec::from_iter(refusals.iter().map(|(id, _)| *id));
        let causes = Vec::from_iter(refusals.iter().map(|(_, it)| literal(&storable(it))));
        let batch = match rest {
            None => self.removal(),
            Some(rest) => format!(
                "UPDATE {} SET ids = {}, body = {} FROM held WHERE event_type = {}",
                self.tables.batches,
                id_array(&rest.ids),
                literal(&rest.body),
                literal(self.event_type)
            ),
        };
        let changes = format!(
            "batch AS ({batch}),
             marked AS (UPDATE {} SET set_aside = true, cause = (ARRAY[{}]::text[])[array_position({}, id)]
                 FROM held WHERE NOT set_aside AND {})",
            self.tables.rows,
            causes.join(","),
            id_array(&ids),
            among(self.event_type, &ids)
        );
        self.change(&changes, "0::bigint").await.map(drop)
    }

    /// For a batch that is certainly not stored. Its rows wait again.
    pub async fn give_up(self) -> Result<()> {
        self.set_aside(&[], None).await
    }

    fn removal(self) -> String {
        let (table, name) = (&self.tables.batches, literal(self.event_type));
        format!("DELETE FROM {table} USING held WHERE event_type = {name}")
    }

    /// `changes` are parts of a `WITH`, and each must join `held`.
    async fn change(self, changes: &str, result: &str) -> Result<i64> {
        // A claim that a crash of Postgres took back would be sent again under another key.
        let found = self.database.run(format!(
            "SET LOCAL synchronous_commit = on;
             WITH held AS ({}), {changes} SELECT {result} FROM held",
            self.term.guard
        ));
        let row = found.await?.pop().ok_or(DatabaseError::LeaseLost)?;
        Ok(row.try_get(0)?)
    }
}

/// Printable ASCII, which a database of any encoding takes.
fn storable(cause: &str) -> String {
    let mut text = String::new();
    for character in cause.chars().take(MAX_CAUSE_CHARS) {
        match character {
            ' '..='~' | '\n' => text.push(character),
            _ => text.extend(character.escape_default()),
        }
    }
    text
}
