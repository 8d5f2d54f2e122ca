//! The work whose cost grows with the number of letters, which no request waits for.

use rioni_model::{
    id::SubscriptionId,
    subscription::event_copy::{BATCH_BYTES, batches},
};

use super::{LetterRange, listed, reading::ids_of};
use crate::{Result, Store, StoreError, row::columns, sql::params, stored::to_json};

const REMOVED_AT_ONCE: i64 = 500;
const RECOUNTED_AT_ONCE: i64 = 10;

/// What to add to a subscription's counts.
struct Correction {
    id: SubscriptionId,
    recounts: i64,
    letters: i64,
    unreplayed: i64,
}

columns!(Correction: id, recounts, letters, unreplayed);

impl Store {
    /// Removes a few letters or open events of a deleted subscription, or at last its row. False if it removed nothing.
    pub async fn remove_deleted_letters(&self) -> Result<bool> {
        const DELETED: &str = "SELECT id FROM subscriptions WHERE deleted = 1 ORDER BY id LIMIT 1";
        // Both statements check `deleted` again, so that a wrong id from the SELECT deletes nothing.
        const LETTERS: &str = "
            DELETE FROM dead_letters WHERE id IN (SELECT value ->> 0 FROM {elements of $1})
            AND (SELECT deleted FROM subscriptions s WHERE s.id = dead_letters.subscription_id) = 1";
        const ROW: &str = "
            DELETE FROM subscriptions WHERE id = (SELECT id FROM subscriptions WHERE id = $1 AND deleted = 1 {lock if free})";
        const FIRST_KEPT: &str = "SELECT number, size_bytes FROM kept_events WHERE subscription_id = $1 ORDER BY number LIMIT (SELECT $2)";
        const KEPT: &str = "
            DELETE FROM kept_events WHERE subscription_id = $2 AND number {in $1} AND (SELECT deleted FROM subscriptions WHERE id = $2) = 1";
        let Some(id): Option<SubscriptionId> = self.read().optional(DELETED, &[]).await? else {
            return Ok(false);
        };
        let kept: Vec<(i64, usize)> = self
            .read()
            .all(FIRST_KEPT, params![id, 4 * REMOVED_AT_ONCE])
            .await?;
        let first = batches(&kept, 4 * BATCH_BYTES, |(_, bytes)| *bytes).next();
        if let Some(first) = first {
            let numbers = to_json(&Vec::from_iter(first.iter().map(|(number, _)| number)));
            return Ok(self.write().execute(KEPT, params![&numbers, id]).await? > 0);
        }
        let entries = self
            .letters_in(id, LetterRange::ALL, REMOVED_AT_ONCE)
            .await?;
        let first = batches(&entries, 4 * BATCH_BYTES, |entry| entry.size_bytes).next();
        let mut sql = self.write();
        let removed = match first.map(ids_of) {
            Some(ids) => sql.execute(LETTERS, params![&listed(&ids)]).await?,
            None => sql.execute(ROW, params![id]).await?,
        };
        Ok(removed > 0)
    }

    /// The subscriptions that have letters past their lifetime, each with the time before which those were parked.
    pub async fn expired_letters(&self) -> Result<Vec<(SubscriptionId, i64)>> {
        const SELECT: &str = "
            SELECT id, {now} - letter_lifetime FROM subscriptions s WHERE letter_lifetime IS NOT NULL AND deleted = 0
              AND (SELECT parked_at FROM dead_letters WHERE subscription_id = s.id ORDER BY parked_at LIMIT 1) < {now} - letter_lifetime";
        self.read().all(SELECT, &[]).await
    }

    /// Removes a few of the letters that were parked before the time, and returns how many.
    pub async fn remove_letters_before(&self, id: SubscriptionId, time_ms: i64) -> Result<usize> {
        let range = LetterRange {
            before_ms: time_ms,
            ..LetterRange::ALL
        };
        let entries = self.letters_in(id, range, REMOVED_AT_ONCE).await?;
        let first = batches(&entries, 4 * BATCH_BYTES, |entry| entry.size_bytes).next();
        self.delete_letters(id, &first.map(ids_of).unwrap_or_default())
            .await
    }

    /// Corrects the counts of the next few subscriptions. Returns the last of them, or `None` at the end.
    pub async fn recount_letters(&self, after: SubscriptionId) -> Result<Option<SubscriptionId>> {
        // One statement sees counts and letters at one moment, so their difference holds without a lock.
        const ERRORS: &str = "
            SELECT id, recounts,
                   (SELECT count(*) FROM dead_letters WHERE subscription_id = s.id) - letters,
                   (SELECT count(*) FROM dead_letters WHERE subscription_id = s.id AND replayed_at IS NULL) - unreplayed_letters
            FROM subscriptions s WHERE id > $1 AND deleted = 0 ORDER BY id LIMIT (SELECT $2)";
        const CORRECT: &str = "
            UPDATE subscriptions SET letters = letters + $3, unreplayed_letters = unreplayed_letters + $4, recounts = $2 + 1
            WHERE id = $1 AND recounts = $2";
        let values = params![after, RECOUNTED_AT_ONCE];
        let rows: Vec<Correction> = self.read().all(ERRORS, values).await?;
        for row in rows
            .iter()
            .filter(|row| row.letters != 0 || row.unreplayed != 0)
        {
            // A busy subscription is nearly always locked, so this waits. One that stays so is left for the next round.
            let mut locked = match self.lock_subscription(row.id).await {
                Ok(Some(locked)) => locked,
                Ok(None) | Err(StoreError::Locked(_)) => continue,
                Err(error) => return Err(error),
            };
            let values = params![row.id, row.recounts, row.letters, row.unreplayed];
            locked.sql.run(CORRECT, values).await?;
            locked.sql.commit().await?;
        }
        Ok(rows.last().map(|row| row.id))
    }
}
