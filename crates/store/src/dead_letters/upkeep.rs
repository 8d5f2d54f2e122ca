//! The work whose cost grows with the number of letters, which no request waits for.

use rioni_model::subscription::{
    dead_letter::LetterKey,
    kept::{BATCH_BYTES, batches},
};
use uuid::Uuid;

use super::{listed, reading::ids_of};
use crate::{Store, StoreError, parse, sql::params};

const REMOVED_AT_ONCE: i64 = 500;
const RECOUNTED_AT_ONCE: i64 = 10;

impl Store {
    /// Removes a few letters of a deleted subscription, or at last its row. False if it removed nothing.
    pub async fn remove_deleted_letters(&self) -> Result<bool, StoreError> {
        const DELETED: &str = "SELECT id FROM subscriptions WHERE deleted = 1 ORDER BY id LIMIT 1";
        // Both statements ask for the mark again, so that a wrong reply cannot destroy anything.
        const LETTERS: &str = "
            DELETE FROM dead_letters WHERE id IN (SELECT value ->> 0 FROM {elements of $1})
            AND (SELECT deleted FROM subscriptions s WHERE s.id = dead_letters.subscription_id) = 1";
        const ROW: &str = "
            DELETE FROM subscriptions WHERE id = (SELECT id FROM subscriptions WHERE id = $1 AND deleted = 1 {lock if free})";
        let row: Option<(String,)> = self.database.read().optional(DELETED, &[]).await?;
        let Some((id,)) = row else {
            return Ok(false);
        };
        let id: Uuid = parse(&id)?;
        let entries = (self.letters_after(id, LetterKey::BEFORE_ALL, REMOVED_AT_ONCE)).await?;
        let first = batches(&entries, 4 * BATCH_BYTES, |entry| entry.size_bytes).next();
        let mut sql = self.database.write();
        let removed = match first.map(ids_of) {
            Some(ids) => sql.execute(LETTERS, params![&listed(&ids)]).await?,
            None => sql.execute(ROW, params![id]).await?,
        };
        Ok(removed > 0)
    }

    /// Corrects the counts of the next few subscriptions. Returns the last of them, or `None` at the end.
    pub async fn recount_letters(&self, after: Uuid) -> Result<Option<Uuid>, StoreError> {
        // One statement sees counts and letters at one moment, so their difference holds without a lock.
        const ERRORS: &str = "
            SELECT id, recounts,
                   (SELECT count(*) FROM dead_letters WHERE subscription_id = s.id) - letters,
                   (SELECT count(*) FROM dead_letters WHERE subscription_id = s.id AND replayed_at IS NULL) - unreplayed_letters
            FROM subscriptions s WHERE id > $1 AND deleted = 0 ORDER BY id LIMIT (SELECT $2)";
        const CORRECT: &str = "
            UPDATE subscriptions SET letters = letters + $3, unreplayed_letters = unreplayed_letters + $4, recounts = $2 + 1
            WHERE id = $1 AND recounts = $2";
        let mut sql = self.database.read();
        let rows: Vec<(String, i64, i64, i64)> =
            sql.all(ERRORS, params![after, RECOUNTED_AT_ONCE]).await?;
        for (id, recounts, letters, unreplayed) in &rows {
            if (*letters, *unreplayed) == (0, 0) {
                continue;
            }
            // A busy subscription is nearly always locked, so this waits. One that stays so is left for the next round.
            let mut locked = match self.lock_subscription(parse(id)?).await {
                Ok(Some(locked)) => locked,
                Ok(None) | Err(StoreError::Locked(_)) => continue,
                Err(error) => return Err(error),
            };
            let values = params![id, *recounts, *letters, *unreplayed];
            locked.sql.execute(CORRECT, values).await?;
            locked.sql.commit().await?;
        }
        rows.last().map(|(id, ..)| parse(id)).transpose()
    }
}
