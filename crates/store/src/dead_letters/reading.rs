//! Finding letters. Their sizes come first, so that the caller decides how many texts to hold at once.

use std::{collections::HashMap, time::Duration};

use rioni_model::{
    subscription::{
        dead_letter::{DeadLetter, LetterEntry, LetterKey},
        kept::{BATCH_BYTES, batches},
    },
    timestamp::Timestamp,
};
use uuid::Uuid;

use super::listed;
use crate::{Store, StoreError, from_json, parse, sql::params};

/// How long a node has to announce a letter before another does.
const ANNOUNCE_TURN: Duration = Duration::from_secs(45);
const ANNOUNCED_AT_ONCE: i64 = 500;

/// Neither database reads a text to tell its `octet_length`.
macro_rules! entries {
    ($rest:literal) => {
        concat!(
            "SELECT parked_at, id, CAST(octet_length(definition) AS BIGINT) FROM dead_letters ",
            $rest
        )
    };
}

/// A letter's id, and the letter unless its row is damaged.
type Loaded = (Uuid, Result<DeadLetter, StoreError>);

impl Store {
    /// Oldest first.
    pub async fn letters_after(
        &self,
        subscription: Uuid,
        after: LetterKey,
        limit: i64,
    ) -> Result<Vec<LetterEntry>, StoreError> {
        const SELECT: &str = entries!(
            "WHERE subscription_id = $1 AND (parked_at, id) > ($2, $3) ORDER BY parked_at, id LIMIT (SELECT $4)"
        );
        let values = params![subscription, after.parked_at_ms, after.id, limit];
        read_entries(self.database.read().all(SELECT, values).await?)
    }

    /// The key of the letter that has so many before it. It walks the index that far.
    pub async fn letter_key_at(
        &self,
        subscription: Uuid,
        offset: i64,
    ) -> Result<Option<LetterKey>, StoreError> {
        const SELECT: &str = "
            SELECT parked_at, id FROM dead_letters WHERE subscription_id = $1 ORDER BY parked_at, id LIMIT 1 OFFSET (SELECT $2)";
        let mut sql = self.database.read();
        let row = sql.optional(SELECT, params![subscription, offset]).await?;
        row.map(read_key).transpose()
    }

    pub async fn newest_unreplayed_letter(
        &self,
        subscription: Uuid,
    ) -> Result<Option<LetterKey>, StoreError> {
        const SELECT: &str = "
            SELECT parked_at, id FROM dead_letters WHERE subscription_id = $1 AND replayed_at IS NULL
            ORDER BY parked_at DESC, id DESC LIMIT 1";
        let mut sql = self.database.read();
        let row = sql.optional(SELECT, params![subscription]).await?;
        row.map(read_key).transpose()
    }

    /// Oldest first.
    pub async fn unreplayed_letters_after(
        &self,
        subscription: Uuid,
        after: LetterKey,
        limit: i64,
    ) -> Result<Vec<LetterEntry>, StoreError> {
        const SELECT: &str = entries!(
            "WHERE subscription_id = $1 AND replayed_at IS NULL AND (parked_at, id) > ($2, $3)
             ORDER BY parked_at, id LIMIT (SELECT $4)"
        );
        let values = params![subscription, after.parked_at_ms, after.id, limit];
        read_entries(self.database.read().all(SELECT, values).await?)
    }

    pub async fn letter_entry(
        &self,
        subscription: Uuid,
        id: Uuid,
    ) -> Result<Option<LetterEntry>, StoreError> {
        const SELECT: &str = entries!("WHERE id = $2 AND subscription_id = $1");
        let mut sql = self.database.read();
        Ok(read_entries(sql.all(SELECT, params![subscription, id]).await?)?.pop())
    }

    /// In the order given, without those that have been deleted meanwhile.
    pub async fn load_letters(&self, entries: &[LetterEntry]) -> Result<Vec<Loaded>, StoreError> {
        const SELECT: &str = "SELECT id, definition, replayed_at FROM dead_letters WHERE id IN (SELECT value ->> 0 FROM {elements of $1})";
        let ids = ids_of(entries);
        let mut sql = self.database.read();
        in_order(&ids, sql.all(SELECT, params![&listed(&ids)]).await?)
    }

    /// The next letters to announce, which no other node gets for a while. `None` if none is due.
    pub async fn claim_announcements(&self) -> Result<Option<Vec<Loaded>>, StoreError> {
        // Postgres uses no index for a comparison with its running clock, unless that is a subquery.
        const DUE: &str = entries!(
            "WHERE announce_at < (SELECT {now}) ORDER BY announce_at, parked_at, id LIMIT (SELECT $1)"
        );
        const CLAIM: &str = "
            UPDATE dead_letters SET announce_at = {now} + $2
            WHERE id IN (SELECT value ->> 0 FROM {elements of $1}) AND coalesce(announce_at < {now}, FALSE)
            RETURNING id, definition, replayed_at";
        let mut sql = self.database.read();
        let due = read_entries(sql.all(DUE, params![ANNOUNCED_AT_ONCE]).await?)?;
        let first = batches(&due, BATCH_BYTES, |entry| entry.size_bytes).next();
        let Some(ids) = first.map(ids_of) else {
            return Ok(None);
        };
        let (mut sql, list) = (self.database.write(), listed(&ids));
        in_order(&ids, sql.all(CLAIM, params![&list, ANNOUNCE_TURN]).await?).map(Some)
    }

    pub async fn mark_announced(&self, ids: &[Uuid]) -> Result<(), StoreError> {
        const MARK: &str = "UPDATE dead_letters SET announce_at = NULL WHERE id IN (SELECT value ->> 0 FROM {elements of $1})";
        let mut sql = self.database.write();
        sql.execute(MARK, params![&listed(ids)]).await.map(drop)
    }
}

pub(super) fn ids_of(entries: &[LetterEntry]) -> Vec<Uuid> {
    entries.iter().map(|entry| entry.key.id).collect()
}

fn read_key((parked_at_ms, id): (i64, String)) -> Result<LetterKey, StoreError> {
    Ok(LetterKey {
        parked_at_ms,
        id: parse(&id)?,
    })
}

fn read_entries(rows: Vec<(i64, String, i64)>) -> Result<Vec<LetterEntry>, StoreError> {
    let entry = |(parked_at, id, size): (i64, String, i64)| {
        Ok(LetterEntry {
            key: read_key((parked_at, id))?,
            size_bytes: size as usize,
        })
    };
    rows.into_iter().map(entry).collect()
}

fn in_order(
    ids: &[Uuid],
    rows: Vec<(String, String, Option<i64>)>,
) -> Result<Vec<Loaded>, StoreError> {
    let mut found = HashMap::<Uuid, _>::new();
    for (id, definition, replayed_at) in rows {
        let letter = from_json(&definition).map(|letter| DeadLetter {
            replayed_at: replayed_at.map(Timestamp::from_millis),
            ..letter
        });
        found.insert(parse(&id)?, letter);
    }
    Ok(ids.iter().filter_map(|id| found.remove_entry(id)).collect())
}
