//! Parked events. Whoever adds, replays or deletes one holds the subscription's lock, and keeps its counts.
//!
//! Two things make Postgres use the indexes even when its statistics lag behind many new letters. A limit is
//! a subquery, so that it never chooses to sort. Beside a list of ids, a condition is wrapped in
//! `coalesce`, so that it never chooses to scan a partial index.

mod maintenance;
mod reading;

use rioni_model::{
    cursor::Position,
    id::{LetterId, SubscriptionId},
    subscription::{
        PartitionKey,
        dead_letter::DeadLetter,
        event_copy::{INSERT_BYTES, batches},
    },
    system_types::SystemType,
    timestamp::Timestamp,
};

pub use self::reading::LetterRange;
use super::{
    Result, Store, StreamKey, damaged, positions,
    sql::{Param, Sql, params},
};
use crate::stored::{Stored, to_json};

#[derive(Debug, PartialEq, Eq)]
pub enum Parking {
    Parked,
    /// The stream has lost the partition, or the cursor is past the event already.
    NotDue,
    Full,
}

impl Store {
    /// Keeps all of the letters and moves the stream's cursor to `at`, or does neither.
    pub async fn park(
        &self,
        stream: StreamKey,
        key: &PartitionKey,
        at: Position,
        letters: Vec<DeadLetter>,
        most: i64,
    ) -> Result<Parking> {
        let Some(mut locked) = self.lock_subscription(stream.subscription).await? else {
            return Ok(Parking::NotDue);
        };
        if !positions::advance(&mut locked.sql, stream, key, at, positions::Step::Commit).await? {
            return Ok(Parking::NotDue);
        }
        let count = letters.len();
        if insert(&mut locked.sql, stream.subscription, letters, most).await? < count {
            return Ok(Parking::Full);
        }
        locked.sql.commit().await?;
        Ok(Parking::Parked)
    }

    /// Moves no cursor. Stores the first letters, as many as have room, and returns how many that is.
    pub async fn add_letters(
        &self,
        subscription: SubscriptionId,
        letters: Vec<DeadLetter>,
        most: i64,
    ) -> Result<usize> {
        let Some(mut locked) = self.lock_subscription(subscription).await? else {
            return Ok(0);
        };
        let count = insert(&mut locked.sql, subscription, letters, most).await?;
        locked.sql.commit().await?;
        Ok(count)
    }

    pub async fn mark_replayed(
        &self,
        subscription: SubscriptionId,
        ids: &[LetterId],
        at: Timestamp,
    ) -> Result<()> {
        const FIRST_TIME: &str = "
            UPDATE dead_letters SET replayed_at = $2
            WHERE id IN (SELECT value ->> 0 FROM {elements of $1}) AND coalesce(replayed_at, 0) = 0";
        const AGAIN: &str = "UPDATE dead_letters SET replayed_at = $2 WHERE id IN (SELECT value ->> 0 FROM {elements of $1})";
        let list = listed(ids);
        let Some(mut locked) = self.lock_subscription(subscription).await? else {
            return Ok(());
        };
        let marked = locked
            .sql
            .execute(FIRST_TIME, params![&list, at.millis()])
            .await?;
        if marked < ids.len() as u64 {
            locked.sql.run(AGAIN, params![&list, at.millis()]).await?;
        }
        add_to_counts(&mut locked.sql, subscription, 0, -(marked as i64)).await?;
        locked.sql.commit().await
    }

    /// Returns how many there were.
    pub async fn delete_letters(
        &self,
        subscription: SubscriptionId,
        ids: &[LetterId],
    ) -> Result<usize> {
        const DELETE: &str = "
            DELETE FROM dead_letters WHERE id IN (SELECT value ->> 0 FROM {elements of $1}) AND coalesce(subscription_id = $2, FALSE)
            RETURNING replayed_at IS NULL";
        if ids.is_empty() {
            return Ok(0);
        }
        let Some(mut locked) = self.lock_subscription(subscription).await? else {
            return Ok(0);
        };
        let deleted: Vec<bool> = locked
            .sql
            .all(DELETE, params![&listed(ids), subscription])
            .await?;
        let unreplayed = deleted
            .iter()
            .filter(|is_unreplayed| **is_unreplayed)
            .count();
        add_to_counts(
            &mut locked.sql,
            subscription,
            -(deleted.len() as i64),
            -(unreplayed as i64),
        )
        .await?;
        locked.sql.commit().await?;
        Ok(deleted.len())
    }
}

/// Stores the first letters, as many as have room among `most`, and returns how many that is.
/// Letters that have been replayed make room. The caller holds the subscription's lock.
pub(super) async fn insert(
    sql: &mut Sql,
    subscription: SubscriptionId,
    mut letters: Vec<DeadLetter>,
    most: i64,
) -> Result<usize> {
    const COUNT: &str = "SELECT letters FROM subscriptions WHERE id = $1";
    const DROP_REPLAYED: &str = "
        DELETE FROM dead_letters WHERE id IN (SELECT id FROM dead_letters
            WHERE subscription_id = $1 AND replayed_at IS NOT NULL ORDER BY replayed_at LIMIT (SELECT $2))";
    const INSERT: &str = "
        INSERT INTO dead_letters (id, subscription_id, parked_at, announce_at, definition)
        SELECT value ->> 0, $2, CAST(value ->> 1 AS BIGINT), CAST(value ->> 2 AS BIGINT), coalesce($3, value ->> 3)
        FROM {elements of $1}";
    let held = sql.integer(COUNT, params![subscription]).await?;
    let free = most.saturating_sub(held).max(0);
    let dropped = match letters.len() as i64 - free {
        ..=0 => 0,
        lacking => {
            sql.execute(DROP_REPLAYED, params![subscription, lacking])
                .await? as i64
        }
    };
    letters.truncate((free + dropped) as usize);
    let count = letters.len();
    if count == 0 {
        return Ok(0);
    }
    // Letters of one millisecond are listed and replayed by their ids.
    let mut ids = Vec::from_iter(letters.iter().map(|letter| letter.id));
    ids.sort();
    let row = |(letter, id): (DeadLetter, LetterId)| {
        let announce_at = (!SystemType::DeadLetterQueue.is(&letter.event_type)).then_some(0);
        let parked_at = letter.parked_at.millis();
        let definition = DeadLetter { id, ..letter }.encode();
        (id, parked_at, announce_at, definition)
    };
    let rows = Vec::from_iter(letters.into_iter().zip(ids).map(row));
    for batch in Vec::from_iter(batches(&rows, INSERT_BYTES, |(.., text)| text.len())) {
        let (list, beside) = match batch {
            [(id, parked_at, announce_at, text)] => (
                to_json(&[(id, parked_at, announce_at)]),
                Some(text.as_str()),
            ),
            _ => (to_json(&batch), None),
        };
        let values = params![&list, subscription, Param::Text(beside)];
        // The caller drops the events next, so every letter must have been stored.
        if sql.execute(INSERT, values).await? != batch.len() as u64 {
            return Err(damaged("not all dead letters were stored"));
        }
    }
    add_to_counts(sql, subscription, count as i64 - dropped, count as i64).await?;
    Ok(count)
}

async fn add_to_counts(
    sql: &mut Sql,
    subscription: SubscriptionId,
    letters: i64,
    unreplayed: i64,
) -> Result<()> {
    const ADD: &str = "UPDATE subscriptions SET letters = letters + $2, unreplayed_letters = unreplayed_letters + $3 WHERE id = $1";
    let values = params![subscription, letters, unreplayed];
    sql.run(ADD, values).await
}

/// For `{elements of $1}`.
fn listed(ids: &[LetterId]) -> String {
    to_json(&Vec::from_iter(ids.iter().map(|id| [id])))
}
