//! The open events of a queue or a webhook, changed under the subscription's row lock.

use std::{collections::HashMap, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use rioni_model::{
    access::Attribute,
    cursor::Position,
    id::{StreamId, SubscriptionId},
    subscription::{
        PartitionKey,
        dead_letter::DeadLetter,
        event_copy::{EventCopy, INSERT_BYTES, batches},
        window::Entry,
    },
};
use rioni_runtime::memory;
use serde_json::value::RawValue;

use super::{
    DeliveryState, Result, Store, StreamKey, damaged, dead_letters, deliveries,
    keyed_mutex::KeyedGuard,
    locks::LOCK_TIMEOUT,
    positions,
    row::{FromColumns, columns},
    sql::{Param, Sql, params},
    stored::{Stored, to_json},
};

/// An open transaction: ask nothing of the log while holding one. Dropping it changes nothing.
pub struct WindowTx {
    sql: Sql,
    _guard: KeyedGuard,
    pub subscription: SubscriptionId,
    /// By the database's clock, so that all nodes agree on when a lease ends.
    now_ms: i64,
}

/// An event on its way into the window.
pub struct NewOpenEvent {
    pub position: Position,
    pub appended_at_ms: i64,
    pub owner: Option<Attribute>,
    /// As the log holds it.
    pub value: Bytes,
    /// The size of its JSON form, if it is Avro.
    pub json_bytes: Option<usize>,
}

macro_rules! entries {
    ($rest:literal) => {
        concat!(
            "SELECT e.number, e.event_type, e.partition_number, e.timeline, e.event_offset, e.appended_at,
                    e.owner, e.size_bytes, coalesce(e.json_bytes, e.size_bytes), e.attempts, e.lease FROM open_events e ",
            $rest
        )
    };
}

/// The events whose numbers `$1` lists. The range keeps Postgres to the index however stale its statistics are.
macro_rules! listed {
    ($start:expr, $end:literal) => {
        concat!(
            $start,
            " WHERE subscription_id = $2 AND number BETWEEN $3 AND $4
              AND number IN (SELECT CAST(value ->> 0 AS BIGINT) FROM {elements of $1}) ",
            $end
        )
    };
}

/// The stored copy of an event. At least one text is there.
struct CopyRow {
    number: i64,
    json: Option<String>,
    original: Option<String>,
}

columns!(CopyRow: number, json, original);
columns!(Entry: number, key, position, appended_at_ms, owner, stored_bytes, size_bytes, attempts, lease);

/// The parameters of `listed!`.
struct Numbers {
    list: String,
    min: i64,
    max: i64,
}

impl Numbers {
    fn of(numbers: &[i64]) -> Option<Self> {
        let rows = Vec::from_iter(numbers.iter().map(|number| [number]));
        Some(Self {
            list: to_json(&rows),
            min: *numbers.iter().min()?,
            max: *numbers.iter().max()?,
        })
    }

    fn params<'a>(&'a self, id: SubscriptionId, more: &[Param<'a>]) -> Vec<Param<'a>> {
        [params![&self.list, id, self.min, self.max], more].concat()
    }
}

impl Store {
    /// `None` if the subscription does not exist.
    pub async fn window_tx(&self, subscription: SubscriptionId) -> Result<Option<WindowTx>> {
        // The outer query reads the clock only once the inner one has the lock.
        const LOCK: &str = "SELECT {now} FROM (SELECT id FROM subscriptions WHERE id = $1 {lock if free}) AS locked";
        let row = self.lock_and_read(subscription, LOCK, LOCK_TIMEOUT).await?;
        Ok(row.map(|(locked, now_ms)| WindowTx {
            sql: locked.sql,
            _guard: locked.guard,
            subscription,
            now_ms,
        }))
    }
}

impl WindowTx {
    /// Moves each position past its events, and opens them. False if the stream has lost a partition.
    pub async fn open(
        &mut self,
        stream: StreamId,
        new_events: &[(PartitionKey, Vec<NewOpenEvent>)],
    ) -> Result<bool> {
        const COUNT: &str = "UPDATE deliveries SET opened = opened + $2 WHERE subscription_id = $1 RETURNING opened - $2";
        const INSERT: &str = "
            INSERT INTO open_events (subscription_id, number, event_type, partition_number, timeline, event_offset,
                                     appended_at, size_bytes, owner, json_bytes, event, original)
            SELECT $2, $3 + CAST(value ->> 0 AS BIGINT), value ->> 1, CAST(value ->> 2 AS BIGINT), CAST(value ->> 3 AS BIGINT),
                   CAST(value ->> 4 AS BIGINT), CAST(value ->> 5 AS BIGINT), CAST(value ->> 6 AS BIGINT), value ->> 7,
                   CAST(value ->> 8 AS BIGINT), coalesce($4, value ->> 9), coalesce($5, value ->> 10)
            FROM {elements of $1}";
        let id = self.subscription;
        let stream = StreamKey {
            subscription: id,
            id: stream,
        };
        let mut all = Vec::new();
        for (key, events) in new_events {
            if let Some(last) = events.last()
                && !positions::advance(&mut self.sql, stream, key, last.position, 0).await?
            {
                return Ok(false);
            }
            all.extend(events.iter().map(|event| (key, event)));
        }
        let count = all.len() as i64;
        let mut first = self.sql.integer(COUNT, params![id, count]).await?;
        for batch in Vec::from_iter(batches(&all, INSERT_BYTES, |(_, event)| event.value.len())) {
            let mut rows = Vec::new();
            // A large event is inserted alone, with its content in separate parameters, since SQLite copies the JSON list.
            let mut beside = (None, None);
            for (key, event) in batch {
                let kept = EventCopy::of(&event.value, event.json_bytes.is_some());
                let json = kept.json.map(|json| Box::<str>::from(json).into_string());
                let mut texts = (json, kept.original);
                if batch.len() == 1 {
                    beside = std::mem::take(&mut texts);
                }
                rows.push((
                    rows.len(),
                    &key.event_type,
                    key.partition,
                    event.position.timeline,
                    event.position.offset,
                    event.appended_at_ms,
                    event.value.len(),
                    event.owner.as_ref().map(Stored::encode),
                    event.json_bytes,
                    texts.0,
                    texts.1,
                ));
            }
            let rows = to_json(&rows);
            let values = params![&rows, id, first, &beside.0, &beside.1];
            // The positions have moved past these events, so every one must have been stored.
            if self.sql.execute(INSERT, values).await? != batch.len() as u64 {
                return Err(damaged("not all open events were stored"));
            }
            first += batch.len() as i64;
            drop(beside);
            memory::release_if_large(batch.iter().map(|(_, event)| event.value.len()));
        }
        Ok(true)
    }

    pub async fn owners(&mut self) -> Result<Vec<Attribute>> {
        const SELECT: &str = "SELECT DISTINCT owner FROM open_events WHERE subscription_id = $1 AND owner IS NOT NULL";
        self.sql.all(SELECT, params![self.subscription]).await
    }

    /// The oldest events that may be leased, except those of the `hidden` owners.
    pub async fn due(&mut self, most: usize, hidden: &[Attribute]) -> Result<Vec<Entry>> {
        const SELECT: &str = entries!(
            "WHERE subscription_id = $2 AND due_at <= $3
               AND (owner IS NULL OR owner NOT IN (SELECT value ->> 0 FROM {elements of $1})) ORDER BY number LIMIT $4"
        );
        let hidden = to_json(&Vec::from_iter(hidden.iter().map(|owner| [owner.encode()])));
        let values = params![&hidden, self.subscription, self.now_ms, most as i64];
        self.sql.all(SELECT, values).await
    }

    /// The first event of each partition, where that may be leased.
    pub async fn due_heads(&mut self, most: usize) -> Result<Vec<Entry>> {
        const SELECT: &str = entries!(
            "WHERE e.subscription_id = $1 AND e.due_at <= $2 AND e.number IN (
                SELECT (SELECT number FROM open_events WHERE subscription_id = $1 AND event_type = p.event_type
                        AND partition_number = p.partition_number ORDER BY event_type, partition_number, number LIMIT 1)
                FROM positions p WHERE p.subscription_id = $1)
             ORDER BY e.number LIMIT $3"
        );
        let values = params![self.subscription, self.now_ms, most as i64];
        self.sql.all(SELECT, values).await
    }

    pub async fn first_in(&mut self, key: &PartitionKey, most: usize) -> Result<Vec<Entry>> {
        const SELECT: &str = entries!(
            "WHERE subscription_id = $1 AND event_type = $2 AND partition_number = $3 ORDER BY number LIMIT $4"
        );
        let name = &key.event_type;
        let values = params![self.subscription, name, key.partition, most as i64];
        self.sql.all(SELECT, values).await
    }

    pub async fn find(&mut self, numbers: &[i64]) -> Result<Vec<Entry>> {
        self.rows(listed!(entries!(""), ""), numbers, &[]).await
    }

    /// Counts an attempt for each event, and returns by number their JSON, or their Avro.
    pub async fn lease(
        &mut self,
        numbers: &[i64],
        token: i64,
        time: Duration,
    ) -> Result<HashMap<i64, Bytes>> {
        const LEASE: &str = listed!(
            "UPDATE open_events SET attempts = attempts + 1, lease = $5, due_at = $6 + $7",
            "RETURNING number, event, CASE WHEN event IS NULL THEN original END"
        );
        let values = params![token, self.now_ms, time];
        let rows: Vec<CopyRow> = self.rows(LEASE, numbers, values).await?;
        let mut leased = HashMap::with_capacity(rows.len());
        for row in rows {
            let value = match (row.json, row.original) {
                (Some(json), _) => Bytes::from(json),
                (None, Some(original)) => BASE64_STANDARD.decode(original).map_err(damaged)?.into(),
                (None, None) => return Err(damaged("an open event is empty")),
            };
            leased.insert(row.number, value);
        }
        memory::release_if_large(leased.values().map(Bytes::len));
        Ok(leased)
    }

    /// Nobody else gets the events for `time`. Unless `keep_lease`, their receipts become stale.
    pub async fn put_off(
        &mut self,
        numbers: &[i64],
        time: Duration,
        keep_lease: bool,
    ) -> Result<()> {
        const PUT_OFF: &str = listed!(
            "UPDATE open_events SET due_at = $5 + $6, lease = CASE WHEN $7 = 1 THEN lease END",
            ""
        );
        let values = params![self.now_ms, time, i64::from(keep_lease)];
        self.change(PUT_OFF, numbers, values).await
    }

    pub async fn remove(&mut self, numbers: &[i64]) -> Result<()> {
        self.change(listed!("DELETE FROM open_events", ""), numbers, &[])
            .await
    }

    pub async fn kept(&mut self, numbers: &[i64]) -> Result<HashMap<i64, EventCopy>> {
        const SELECT: &str = listed!("SELECT number, event, original FROM open_events", "");
        let kept = |CopyRow {
                        number,
                        json,
                        original,
                    }| {
            let json = json.map(RawValue::from_string).transpose();
            let json = json.map_err(damaged)?;
            Ok((number, EventCopy { json, original }))
        };
        let rows = self.rows(SELECT, numbers, &[]).await?;
        rows.into_iter().map(kept).collect()
    }

    /// Replaces the first events with their letters, up to `most` letters in all. Returns how many.
    pub async fn park(
        &mut self,
        numbers: &[i64],
        letters: Vec<DeadLetter>,
        most: i64,
    ) -> Result<usize> {
        let count = dead_letters::insert(&mut self.sql, self.subscription, letters, most).await?;
        self.remove(&numbers[..count]).await?;
        Ok(count)
    }

    /// How long it is until the next lease or backoff ends.
    pub async fn next_expiry(&mut self) -> Result<Option<Duration>> {
        const SELECT: &str =
            "SELECT min(due_at) - $2 FROM open_events WHERE subscription_id = $1 AND due_at > $2";
        let values = params![self.subscription, self.now_ms];
        let left_ms: Option<i64> = self.sql.one(SELECT, values).await?;
        Ok(left_ms.map(|left| Duration::from_millis(left.unsigned_abs())))
    }

    pub async fn change_state(&mut self, change: impl FnOnce(&mut DeliveryState)) -> Result<()> {
        deliveries::change_state(&mut self.sql, self.subscription, change).await
    }

    pub async fn save(self) -> Result<()> {
        self.sql.commit().await
    }

    async fn change(
        &mut self,
        text: &'static str,
        numbers: &[i64],
        more: &[Param<'_>],
    ) -> Result<()> {
        let Some(numbers) = Numbers::of(numbers) else {
            return Ok(());
        };
        let values = numbers.params(self.subscription, more);
        self.sql.run(text, &values).await
    }

    async fn rows<T: FromColumns>(
        &mut self,
        text: &'static str,
        numbers: &[i64],
        more: &[Param<'_>],
    ) -> Result<Vec<T>> {
        let Some(numbers) = Numbers::of(numbers) else {
            return Ok(Vec::new());
        };
        let values = numbers.params(self.subscription, more);
        self.sql.all(text, &values).await
    }
}
