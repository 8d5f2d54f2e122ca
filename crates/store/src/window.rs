//! The open events of a queue or a webhook, changed under the subscription's row lock.

use std::{collections::HashMap, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use rioni_model::{
    access::Attribute,
    cursor::Position,
    subscription::{
        PartitionKey,
        dead_letter::DeadLetter,
        kept::{INSERT_BYTES, Kept, batches},
        window::Entry,
    },
};
use serde_json::value::RawValue;
use uuid::Uuid;

use super::{
    DeliveryState, Store, StoreError, damaged, dead_letters, deliveries, from_json,
    locks::LOCK_TIMEOUT,
    positions::{self, key, position},
    sql::{Param, Sql, params},
    to_json,
    turns::Turn,
};

/// An open transaction: ask nothing of the log while holding one. Dropping it changes nothing.
pub struct Window {
    sql: Sql,
    _turn: Turn,
    pub subscription: Uuid,
    /// By the database's clock, so that all nodes agree on when a lease ends.
    now_ms: i64,
}

/// An event on its way into the window.
pub struct Newcomer {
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

/// The columns `number`, `event` and `original`.
type Texts = (i64, Option<String>, Option<String>);

struct Numbers(String, i64, i64);

impl Numbers {
    fn of(numbers: &[i64]) -> Option<Self> {
        let rows = Vec::from_iter(numbers.iter().map(|number| [number]));
        Some(Self(
            to_json(&rows),
            *numbers.iter().min()?,
            *numbers.iter().max()?,
        ))
    }

    fn params<'a>(&'a self, id: Uuid, more: &[Param<'a>]) -> Vec<Param<'a>> {
        [params![&self.0, id, self.1, self.2], more].concat()
    }
}

/// The database's driver copies a large event many times, and the allocator keeps each freed copy
/// for a second. Having it return all memory at once would cost readers a third of their speed.
fn return_memory_after<'a>(mut events: impl Iterator<Item = &'a Bytes>) {
    const LARGE_BYTES: usize = 512 << 10;
    if events.any(|event| event.len() > LARGE_BYTES) {
        mimalloc::collect(true);
    }
}

impl Store {
    /// `None` if the subscription does not exist.
    pub async fn window(&self, subscription: Uuid) -> Result<Option<Window>, StoreError> {
        // The outer query reads the clock only once the inner one has the lock.
        const LOCK: &str = "SELECT {now} FROM (SELECT id FROM subscriptions WHERE id = $1 {lock if free}) AS locked";
        let row = self.lock_and_read(subscription, LOCK, LOCK_TIMEOUT).await?;
        Ok(row.map(|(locked, (now_ms,))| Window {
            sql: locked.sql,
            _turn: locked.turn,
            subscription,
            now_ms,
        }))
    }
}

impl Window {
    /// Moves each position past its events, and opens them. False if the stream has lost a partition.
    pub async fn open(
        &mut self,
        stream: Uuid,
        newcomers: &[(PartitionKey, Vec<Newcomer>)],
    ) -> Result<bool, StoreError> {
        const COUNT: &str = "UPDATE deliveries SET opened = opened + $2 WHERE subscription_id = $1 RETURNING opened - $2";
        const INSERT: &str = "
            INSERT INTO open_events (subscription_id, number, event_type, partition_number, timeline, event_offset,
                                     appended_at, size_bytes, owner, json_bytes, event, original)
            SELECT $2, $3 + CAST(value ->> 0 AS BIGINT), value ->> 1, CAST(value ->> 2 AS BIGINT), CAST(value ->> 3 AS BIGINT),
                   CAST(value ->> 4 AS BIGINT), CAST(value ->> 5 AS BIGINT), CAST(value ->> 6 AS BIGINT), value ->> 7,
                   CAST(value ->> 8 AS BIGINT), coalesce($4, value ->> 9), coalesce($5, value ->> 10)
            FROM {elements of $1}";
        let (id, mut all) = (self.subscription, Vec::new());
        for (key, events) in newcomers {
            if let Some(last) = events.last()
                && !positions::advance(&mut self.sql, (id, stream), key, last.position, 0).await?
            {
                return Ok(false);
            }
            all.extend(events.iter().map(|event| (key, event)));
        }
        let count = all.len() as i64;
        let mut first = self.sql.integer(COUNT, params![id, count]).await?;
        for batch in Vec::from_iter(batches(&all, INSERT_BYTES, |(_, event)| event.value.len())) {
            let (mut rows, mut beside) = (Vec::new(), (None, None));
            for (key, event) in batch {
                let kept = Kept::of(&event.value, event.json_bytes.is_some());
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
                    event.owner.as_ref().map(to_json),
                    event.json_bytes,
                    texts.0,
                    texts.1,
                ));
            }
            let rows = to_json(&rows);
            let values = params![&rows, id, first, &beside.0, &beside.1];
            // The positions have moved on the strength of this.
            if self.sql.execute(INSERT, values).await? != batch.len() as u64 {
                return Err(damaged("not all open events were stored"));
            }
            first += batch.len() as i64;
            drop(beside);
            return_memory_after(batch.iter().map(|(_, event)| &event.value));
        }
        Ok(true)
    }

    pub async fn owners(&mut self) -> Result<Vec<Attribute>, StoreError> {
        const SELECT: &str = "SELECT DISTINCT owner FROM open_events WHERE subscription_id = $1 AND owner IS NOT NULL";
        let rows: Vec<(String,)> = self.sql.all(SELECT, params![self.subscription]).await?;
        rows.iter().map(|(owner,)| from_json(owner)).collect()
    }

    /// The oldest events that may be leased, but for those of the owners given.
    pub async fn due(
        &mut self,
        most: usize,
        hidden: &[Attribute],
    ) -> Result<Vec<Entry>, StoreError> {
        const SELECT: &str = entries!(
            "WHERE subscription_id = $2 AND due_at <= $3
               AND (owner IS NULL OR owner NOT IN (SELECT value ->> 0 FROM {elements of $1})) ORDER BY number LIMIT $4"
        );
        let hidden = to_json(&Vec::from_iter(hidden.iter().map(|owner| [to_json(owner)])));
        self.entries(
            SELECT,
            params![&hidden, self.subscription, self.now_ms, most as i64],
        )
        .await
    }

    /// The first event of each partition, where that may be leased.
    pub async fn due_heads(&mut self, most: usize) -> Result<Vec<Entry>, StoreError> {
        const SELECT: &str = entries!(
            "WHERE e.subscription_id = $1 AND e.due_at <= $2 AND e.number IN (
                SELECT (SELECT number FROM open_events WHERE subscription_id = $1 AND event_type = p.event_type
                        AND partition_number = p.partition_number ORDER BY event_type, partition_number, number LIMIT 1)
                FROM positions p WHERE p.subscription_id = $1)
             ORDER BY e.number LIMIT $3"
        );
        self.entries(SELECT, params![self.subscription, self.now_ms, most as i64])
            .await
    }

    pub async fn first_in(
        &mut self,
        key: &PartitionKey,
        most: usize,
    ) -> Result<Vec<Entry>, StoreError> {
        const SELECT: &str = entries!(
            "WHERE subscription_id = $1 AND event_type = $2 AND partition_number = $3 ORDER BY number LIMIT $4"
        );
        self.entries(
            SELECT,
            params![
                self.subscription,
                &key.event_type,
                key.partition,
                most as i64
            ],
        )
        .await
    }

    pub async fn find(&mut self, numbers: &[i64]) -> Result<Vec<Entry>, StoreError> {
        match Numbers::of(numbers) {
            Some(numbers) => {
                self.entries(
                    listed!(entries!(""), ""),
                    &numbers.params(self.subscription, &[]),
                )
                .await
            }
            None => Ok(Vec::new()),
        }
    }

    /// Counts an attempt for each event, and returns by number their JSON, or their Avro.
    pub async fn lease(
        &mut self,
        numbers: &[i64],
        token: i64,
        time: Duration,
    ) -> Result<HashMap<i64, Bytes>, StoreError> {
        const LEASE: &str = listed!(
            "UPDATE open_events SET attempts = attempts + 1, lease = $5, due_at = $6 + $7",
            "RETURNING number, event, CASE WHEN event IS NULL THEN original END"
        );
        let Some(numbers) = Numbers::of(numbers) else {
            return Ok(HashMap::new());
        };
        let values = numbers.params(self.subscription, params![token, self.now_ms, time]);
        let value = |(number, json, original): Texts| match (json, original) {
            (Some(json), _) => Ok((number, json.into())),
            (None, Some(original)) => {
                let stored = BASE64_STANDARD.decode(original).map_err(damaged)?;
                Ok((number, stored.into()))
            }
            (None, None) => Err(damaged("an open event is empty")),
        };
        let rows = self.sql.all(LEASE, &values).await?;
        let leased: HashMap<_, _> = rows
            .into_iter()
            .map(value)
            .collect::<Result<_, StoreError>>()?;
        return_memory_after(leased.values());
        Ok(leased)
    }

    /// Nobody else gets the events for so long. Unless `keep_lease`, their receipts become stale.
    pub async fn put_off(
        &mut self,
        numbers: &[i64],
        time: Duration,
        keep_lease: bool,
    ) -> Result<(), StoreError> {
        const PUT_OFF: &str = listed!(
            "UPDATE open_events SET due_at = $5 + $6, lease = CASE WHEN $7 = 1 THEN lease END",
            ""
        );
        self.change(
            PUT_OFF,
            numbers,
            params![self.now_ms, time, i64::from(keep_lease)],
        )
        .await
    }

    pub async fn remove(&mut self, numbers: &[i64]) -> Result<(), StoreError> {
        self.change(listed!("DELETE FROM open_events", ""), numbers, &[])
            .await
    }

    pub async fn kept(&mut self, numbers: &[i64]) -> Result<HashMap<i64, Kept>, StoreError> {
        const SELECT: &str = listed!("SELECT number, event, original FROM open_events", "");
        let Some(numbers) = Numbers::of(numbers) else {
            return Ok(HashMap::new());
        };
        let kept = |(number, json, original): Texts| {
            let json = json.map(RawValue::from_string).transpose();
            let json = json.map_err(damaged)?;
            Ok((number, Kept { json, original }))
        };
        let values = numbers.params(self.subscription, &[]);
        let rows = self.sql.all(SELECT, &values).await?;
        rows.into_iter().map(kept).collect()
    }

    /// Turns the events into their letters, as far as there is room among `most`. Returns for how many there was.
    pub async fn park(
        &mut self,
        numbers: &[i64],
        letters: Vec<DeadLetter>,
        most: i64,
    ) -> Result<usize, StoreError> {
        let count = dead_letters::insert(&mut self.sql, self.subscription, letters, most).await?;
        self.remove(&numbers[..count]).await?;
        Ok(count)
    }

    /// How long it is until the next lease or backoff ends.
    pub async fn next_expiry(&mut self) -> Result<Option<Duration>, StoreError> {
        const SELECT: &str =
            "SELECT min(due_at) - $2 FROM open_events WHERE subscription_id = $1 AND due_at > $2";
        let row: Option<(Option<i64>,)> = self
            .sql
            .optional(SELECT, params![self.subscription, self.now_ms])
            .await?;
        Ok(row.and_then(|(left,)| Some(Duration::from_millis(left?.unsigned_abs()))))
    }

    pub async fn change_state(
        &mut self,
        change: impl FnOnce(&mut DeliveryState),
    ) -> Result<(), StoreError> {
        deliveries::change_state(&mut self.sql, self.subscription, change).await
    }

    pub async fn save(self) -> Result<(), StoreError> {
        self.sql.commit().await
    }

    async fn change(
        &mut self,
        text: &'static str,
        numbers: &[i64],
        more: &[Param<'_>],
    ) -> Result<(), StoreError> {
        if let Some(numbers) = Numbers::of(numbers) {
            self.sql
                .execute(text, &numbers.params(self.subscription, more))
                .await?;
        }
        Ok(())
    }

    async fn entries(
        &mut self,
        text: &'static str,
        values: &[Param<'_>],
    ) -> Result<Vec<Entry>, StoreError> {
        type Row = (
            i64,
            String,
            i64,
            i64,
            i64,
            i64,
            Option<String>,
            i64,
            i64,
            i64,
            Option<i64>,
        );
        let entry = |(
            number,
            name,
            partition,
            timeline,
            offset,
            appended_at_ms,
            owner,
            stored,
            size,
            attempts,
            lease,
        ): Row| {
            Ok(Entry {
                number,
                key: key(&name, partition)?,
                position: position(timeline, offset)?,
                appended_at_ms,
                owner: owner.as_deref().map(from_json).transpose()?,
                stored_bytes: stored as usize,
                size_bytes: size as usize,
                attempts: attempts as u32,
                lease,
            })
        };
        self.sql
            .all(text, values)
            .await?
            .into_iter()
            .map(entry)
            .collect()
    }
}
