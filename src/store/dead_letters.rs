//! Parked events.

use std::time::Duration;

use uuid::Uuid;

use super::{
    Store, StoreError, from_json, positions,
    sql::{Sql, params},
    to_json,
};
use crate::model::{
    cursor::Position,
    subscription::{PartitionKey, dead_letter::DeadLetter},
    timestamp::Timestamp,
};

/// How long a node has to announce a letter before another does.
const ANNOUNCE_TURN: Duration = Duration::from_secs(45);

#[derive(Debug, PartialEq, Eq)]
pub enum Parking {
    Parked,
    /// The stream has lost the partition, or the cursor is past the event already.
    NotDue,
    Full,
}

impl Store {
    /// Keeps the event and moves the cursor past it, both or neither.
    pub async fn park(
        &self,
        stream: Uuid,
        key: &PartitionKey,
        at: Position,
        letter: &DeadLetter,
        most: i64,
    ) -> Result<Parking, StoreError> {
        let subscription = letter.subscription_id;
        let mut sql = self.database.begin().await?;
        positions::lock(&mut sql, subscription).await?;
        if !positions::advance(&mut sql, (subscription, stream), key, at, 0).await? {
            return Ok(Parking::NotDue);
        }
        if !insert(&mut sql, letter, most).await? {
            return Ok(Parking::Full);
        }
        sql.commit().await?;
        Ok(Parking::Parked)
    }

    /// Oldest first.
    pub async fn dead_letters(
        &self,
        subscription: Uuid,
        offset: i64,
        limit: i64,
    ) -> Result<Vec<DeadLetter>, StoreError> {
        const SELECT: &str = "
            SELECT definition, replayed_at FROM dead_letters WHERE subscription_id = $1 ORDER BY parked_at, id LIMIT $2 OFFSET $3";
        letters(
            self.database
                .read()
                .all(SELECT, params![subscription, limit, offset])
                .await?,
        )
    }

    pub async fn dead_letter(
        &self,
        subscription: Uuid,
        id: Uuid,
    ) -> Result<Option<DeadLetter>, StoreError> {
        const SELECT: &str = "SELECT definition, replayed_at FROM dead_letters WHERE subscription_id = $1 AND id = $2";
        Ok(letters(
            self.database
                .read()
                .all(SELECT, params![subscription, id])
                .await?,
        )?
        .pop())
    }

    /// Oldest first.
    pub async fn unreplayed_dead_letters(
        &self,
        subscription: Uuid,
    ) -> Result<Vec<Uuid>, StoreError> {
        const SELECT: &str = "SELECT id FROM dead_letters WHERE subscription_id = $1 AND replayed_at IS NULL ORDER BY parked_at, id";
        super::streams::ids(
            self.database
                .read()
                .all(SELECT, params![subscription])
                .await?,
        )
    }

    pub async fn mark_replayed(&self, id: Uuid, at: Timestamp) -> Result<(), StoreError> {
        self.database
            .write()
            .execute(
                "UPDATE dead_letters SET replayed_at = $2 WHERE id = $1",
                params![id, at.millis()],
            )
            .await
            .map(drop)
    }

    pub async fn delete_dead_letter(&self, id: Uuid) -> Result<(), StoreError> {
        self.database
            .write()
            .execute("DELETE FROM dead_letters WHERE id = $1", params![id])
            .await
            .map(drop)
    }

    pub async fn claim_announcement(&self) -> Result<Option<DeadLetter>, StoreError> {
        const CLAIM: &str = "
            UPDATE dead_letters SET announce_at = {now} + $1 WHERE announce_at < {now}
            AND id = (SELECT id FROM dead_letters WHERE announce_at IS NOT NULL ORDER BY announce_at, parked_at LIMIT 1)
            RETURNING definition, replayed_at";
        Ok(letters(
            self.database
                .write()
                .all(CLAIM, params![ANNOUNCE_TURN])
                .await?,
        )?
        .pop())
    }

    pub async fn mark_announced(&self, id: Uuid) -> Result<(), StoreError> {
        self.database
            .write()
            .execute(
                "UPDATE dead_letters SET announce_at = NULL WHERE id = $1",
                params![id],
            )
            .await
            .map(drop)
    }
}

/// The caller holds the subscription's lock. False if it has `most` letters that were never replayed.
pub(super) async fn insert(
    sql: &mut Sql,
    letter: &DeadLetter,
    most: i64,
) -> Result<bool, StoreError> {
    const COUNT: &str = "SELECT count(*) FROM dead_letters WHERE subscription_id = $1";
    const DROP_REPLAYED: &str = "
        DELETE FROM dead_letters WHERE id = (SELECT id FROM dead_letters
            WHERE subscription_id = $1 AND replayed_at IS NOT NULL ORDER BY replayed_at LIMIT 1)";
    const INSERT: &str = "
        INSERT INTO dead_letters (id, subscription_id, parked_at, definition, announce_at) VALUES ($1, $2, $3, $4, 0)";
    let subscription = letter.subscription_id;
    if sql.integer(COUNT, params![subscription]).await? >= most
        && sql.execute(DROP_REPLAYED, params![subscription]).await? == 0
    {
        return Ok(false);
    }
    let (parked_at, definition) = (letter.parked_at.millis(), to_json(letter));
    sql.execute(
        INSERT,
        params![letter.id, subscription, parked_at, &definition],
    )
    .await?;
    Ok(true)
}

fn letters(rows: Vec<(String, Option<i64>)>) -> Result<Vec<DeadLetter>, StoreError> {
    let letter = |(definition, replayed_at): (String, Option<i64>)| {
        Ok(DeadLetter {
            replayed_at: replayed_at.map(Timestamp::from_millis),
            ..from_json(&definition)?
        })
    };
    rows.into_iter().map(letter).collect()
}
