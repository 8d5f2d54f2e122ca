//! Finding letters. Their sizes come first, so that the caller decides how many texts to hold at once.

use std::{collections::HashMap, time::Duration};

use rioni_model::{
    id::{LetterId, SubscriptionId},
    subscription::{
        dead_letter::{DeadLetter, LetterEntry, LetterKey},
        event_copy::{BATCH_BYTES, batches},
    },
    timestamp::Timestamp,
};

use super::listed;
use crate::{Result, Store, row::columns, sql::params, stored::Stored};

/// How long a node has to announce a letter before another does.
const ANNOUNCE_LEASE: Duration = Duration::from_secs(45);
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
type LoadedLetter = (LetterId, Result<DeadLetter>);

struct LetterRow {
    id: LetterId,
    definition: String,
    replayed_at: Option<Timestamp>,
}

columns!(LetterRow: id, definition, replayed_at);
columns!(LetterKey: parked_at_ms, id);
columns!(LetterEntry: key, size_bytes);

/// Which of a subscription's letters are meant.
#[derive(Clone, Copy)]
pub struct LetterRange {
    pub after: LetterKey,
    /// Only those that were parked before this time.
    pub before_ms: i64,
    /// `None` for both kinds.
    pub replayed: Option<bool>,
}

impl LetterRange {
    pub const ALL: Self = Self {
        after: LetterKey::BEFORE_ALL,
        before_ms: i64::MAX,
        replayed: None,
    };
}

/// Each kind has a text of its own, so that the unreplayed ones come from their index.
macro_rules! in_range {
    ($range:ident, $order:literal) => {
        match $range.replayed {
            None => in_range!("", $order),
            Some(false) => in_range!("AND replayed_at IS NULL", $order),
            Some(true) => in_range!("AND coalesce(replayed_at, 0) > 0", $order),
        }
    };
    ($kind:literal, $order:literal) => {
        concat!(
            entries!(
                "WHERE subscription_id = $1 AND (parked_at, id) > ($2, $3) AND parked_at < $4 "
            ),
            $kind,
            $order
        )
    };
}

impl Store {
    /// Oldest first.
    pub async fn letters_in(
        &self,
        subscription: SubscriptionId,
        range: LetterRange,
        limit: i64,
    ) -> Result<Vec<LetterEntry>> {
        let text = in_range!(range, " ORDER BY parked_at, id LIMIT (SELECT $5)");
        self.letters_by(text, subscription, range, limit).await
    }

    /// The key of the letter that has `offset` letters before it. It walks the index that far.
    pub async fn letter_key_at(
        &self,
        subscription: SubscriptionId,
        range: LetterRange,
        offset: i64,
    ) -> Result<Option<LetterKey>> {
        let text = in_range!(range, " ORDER BY parked_at, id LIMIT 1 OFFSET (SELECT $5)");
        let found = self.letters_by(text, subscription, range, offset).await?;
        Ok(found.first().map(|entry| entry.key))
    }

    pub async fn newest_letter(
        &self,
        subscription: SubscriptionId,
        range: LetterRange,
    ) -> Result<Option<LetterKey>> {
        let text = in_range!(range, " ORDER BY parked_at DESC, id DESC LIMIT (SELECT $5)");
        let found = self.letters_by(text, subscription, range, 1).await?;
        Ok(found.first().map(|entry| entry.key))
    }

    async fn letters_by(
        &self,
        text: &'static str,
        subscription: SubscriptionId,
        range: LetterRange,
        count: i64,
    ) -> Result<Vec<LetterEntry>> {
        let LetterRange {
            after, before_ms, ..
        } = range;
        let values = params![subscription, after.parked_at_ms, after.id, before_ms, count];
        self.read().all(text, values).await
    }

    pub async fn letter_entry(
        &self,
        subscription: SubscriptionId,
        id: LetterId,
    ) -> Result<Option<LetterEntry>> {
        const SELECT: &str = entries!("WHERE id = $2 AND subscription_id = $1");
        self.read()
            .optional(SELECT, params![subscription, id])
            .await
    }

    /// In the order given, without those that have been deleted meanwhile.
    pub async fn load_letters(&self, entries: &[LetterEntry]) -> Result<Vec<LoadedLetter>> {
        const SELECT: &str = "SELECT id, definition, replayed_at FROM dead_letters WHERE id IN (SELECT value ->> 0 FROM {elements of $1})";
        let ids = ids_of(entries);
        let rows = self.read().all(SELECT, params![&listed(&ids)]).await?;
        Ok(in_order(&ids, rows))
    }

    /// The next letters to announce, which no other node gets for a while. `None` if none is due.
    pub async fn claim_announcements(&self) -> Result<Option<Vec<LoadedLetter>>> {
        // Postgres uses no index for a comparison with its running clock, unless that is a subquery.
        const DUE: &str = entries!(
            "WHERE announce_at < (SELECT {now}) ORDER BY announce_at, parked_at, id LIMIT (SELECT $1)"
        );
        const CLAIM: &str = "
            UPDATE dead_letters SET announce_at = {now} + $2
            WHERE id IN (SELECT value ->> 0 FROM {elements of $1}) AND coalesce(announce_at < {now}, FALSE)
            RETURNING id, definition, replayed_at";
        let due: Vec<LetterEntry> = self.read().all(DUE, params![ANNOUNCED_AT_ONCE]).await?;
        let first = batches(&due, BATCH_BYTES, |entry| entry.size_bytes).next();
        let Some(ids) = first.map(ids_of) else {
            return Ok(None);
        };
        let list = listed(&ids);
        let values = params![&list, ANNOUNCE_LEASE];
        Ok(Some(in_order(&ids, self.write().all(CLAIM, values).await?)))
    }

    pub async fn mark_announced(&self, ids: &[LetterId]) -> Result<()> {
        const MARK: &str = "UPDATE dead_letters SET announce_at = NULL WHERE id IN (SELECT value ->> 0 FROM {elements of $1})";
        self.write().run(MARK, params![&listed(ids)]).await
    }
}

pub(super) fn ids_of(entries: &[LetterEntry]) -> Vec<LetterId> {
    entries.iter().map(|entry| entry.key.id).collect()
}

fn in_order(ids: &[LetterId], rows: Vec<LetterRow>) -> Vec<LoadedLetter> {
    let mut found = HashMap::new();
    for row in rows {
        let letter = DeadLetter::decode(&row.definition).map(|letter| DeadLetter {
            replayed_at: row.replayed_at,
            ..letter
        });
        found.insert(row.id, letter);
    }
    ids.iter().filter_map(|id| found.remove_entry(id)).collect()
}
