//! Idempotency keys. Each change is conditional on a claim, so a request that was overtaken changes nothing.

use std::time::Duration;

use serde::{Serialize, de::DeserializeOwned};
use uuid::Uuid;

use super::{
    Result, Store,
    row::columns,
    sql::params,
    stored::{from_json, to_json},
};

const KEY_LIFE: Duration = Duration::from_hours(24);
/// The same request is recognised for this much longer, so that a clock which is set forward by
/// a day does not expire the keys in use.
const GRACE: Duration = Duration::from_hours(1);
/// A retry takes over once the claim or its node has timed out. That is always safe, since it fences the writer.
const CLAIM_LEASE: Duration = Duration::from_secs(15);
const NODE_SILENCE: Duration = Duration::from_secs(2);
const REMOVED_AT_ONCE: u32 = 2000;

#[derive(Clone)]
pub struct KnownKey {
    key: String,
    pub fingerprint: String,
    pub claim_id: Uuid,
    /// Whether a request seems to be at work on it.
    pub is_busy: bool,
    /// Whether every event is stored.
    pub is_finished: bool,
    is_expired: bool,
}

columns!(KnownKey: key, fingerprint, claim_id, is_busy, is_finished, is_expired);

/// A row to add.
#[derive(Serialize)]
pub struct NewKey<'a> {
    key: &'a str,
    fingerprint: &'a str,
    life_ms: u128,
    claim: Uuid,
    node: &'a str,
    progress: String,
}

impl<'a> NewKey<'a> {
    pub fn new(claim: &'a KeyClaim, fingerprint: &'a str, progress: &impl Serialize) -> Self {
        Self {
            key: &claim.key,
            fingerprint,
            life_ms: claim.renewal.unwrap_or(KEY_LIFE).as_millis(),
            claim: claim.id,
            node: &claim.node,
            progress: to_json(progress),
        }
    }
}

/// One request's claim on a key.
#[derive(Clone)]
pub struct KeyClaim {
    pub key: String,
    pub id: Uuid,
    pub node: String,
    /// For a row that lasts this long from its last use, and not a day from its first.
    pub renewal: Option<Duration>,
}

impl Store {
    /// For each key and the fingerprint of the request that asks.
    pub async fn publish_keys(&self, wanted: &[(String, String)]) -> Result<Vec<Option<KnownKey>>> {
        const FIND: &str = "
            SELECT k.id, fingerprint, turn,
                (SELECT count(*) > 0 FROM nodes WHERE nodes.id = k.node AND seen_at > {now} - $2 AND k.busy_until > {now}),
                progress IS NULL, expires_at <= {now}
            FROM publish_keys AS k
            WHERE k.id {in texts $1} AND expires_at > {now} - $3";
        let keys = to_json(&Vec::from_iter(wanted.iter().map(|(key, _)| key)));
        let values = params![&keys, NODE_SILENCE, GRACE];
        let rows: Vec<KnownKey> = self.read().all(FIND, values).await?;
        let known = wanted.iter().map(|(key, fingerprint)| {
            let row = rows.iter().find(|row| row.key == *key);
            row.filter(|row| !row.is_expired || row.fingerprint == *fingerprint)
                .cloned()
        });
        Ok(known.collect())
    }

    /// Returns the claims that got their row. For each of the others, another request has come first.
    pub async fn add_publish_keys(&self, mut new: Vec<NewKey<'_>>) -> Result<Vec<Uuid>> {
        // SQLite needs a WHERE to tell ON CONFLICT from a join.
        const ADD: &str = "
            INSERT INTO publish_keys (id, fingerprint, expires_at, turn, node, busy_until, progress)
            SELECT value ->> 'key', value ->> 'fingerprint', {now} + CAST(value ->> 'life_ms' AS BIGINT),
                value ->> 'claim', value ->> 'node', {now} + $2, value ->> 'progress'
            FROM {elements of $1} WHERE true
            ON CONFLICT (id) DO UPDATE SET fingerprint = excluded.fingerprint, expires_at = excluded.expires_at,
                turn = excluded.turn, node = excluded.node, busy_until = excluded.busy_until, progress = excluded.progress
            WHERE publish_keys.expires_at <= {now}
            RETURNING turn";
        // In one order, so that two nodes do not deadlock. A statement can change a row only once.
        new.sort_by_key(|it| it.key);
        new.dedup_by_key(|it| it.key);
        let list = to_json(&new);
        self.write().all(ADD, params![&list, CLAIM_LEASE]).await
    }

    /// Ends each claim, with every event stored. False for one that another request has taken over.
    pub async fn finish_publish_keys(&self, claims: &[KeyClaim]) -> Result<Vec<bool>> {
        // A claim is only ever on its own key, so one list serves for both.
        const FINISH: &str = "
            UPDATE publish_keys SET progress = NULL, busy_until = {now}
            WHERE id {in texts $1} AND turn {in texts $1} RETURNING turn";
        let names = claims
            .iter()
            .flat_map(|it| [it.key.clone(), it.id.to_string()]);
        let list = to_json(&Vec::from_iter(names));
        let finished: Vec<Uuid> = self.write().all(FINISH, params![&list]).await?;
        Ok(claims.iter().map(|it| finished.contains(&it.id)).collect())
    }

    /// Returns the progress as of the takeover. `None` if the key is finished, or has been claimed again.
    pub async fn take_over_publish_key<P: DeserializeOwned>(
        &self,
        claim: &KeyClaim,
        from: Uuid,
    ) -> Result<Option<P>> {
        const TAKE: &str = "
            UPDATE publish_keys SET turn = $2, node = $3, busy_until = {now} + $4,
                expires_at = CASE WHEN $6 > 0 THEN {now} + $6 ELSE expires_at END
            WHERE id = $1 AND turn = $5 AND progress IS NOT NULL RETURNING progress";
        let params = params![
            &claim.key,
            claim.id,
            &claim.node,
            CLAIM_LEASE,
            from,
            claim.renewal.unwrap_or_default()
        ];
        let row: Option<String> = self.write().optional(TAKE, params).await?;
        row.as_deref().map(from_json).transpose()
    }

    /// Renews the claim. False if another request has taken over.
    pub async fn note_publish_key(
        &self,
        claim: &KeyClaim,
        progress: &impl Serialize,
    ) -> Result<bool> {
        self.save_key(claim, to_json(progress), CLAIM_LEASE).await
    }

    /// Ends the claim, with more to do. False if another request has taken over.
    pub async fn leave_publish_key(
        &self,
        claim: &KeyClaim,
        progress: &impl Serialize,
    ) -> Result<bool> {
        (self.save_key(claim, to_json(progress), Duration::ZERO)).await
    }

    async fn save_key(
        &self,
        claim: &KeyClaim,
        progress: String,
        busy_for: Duration,
    ) -> Result<bool> {
        const SAVE: &str = "
            UPDATE publish_keys SET progress = $3, busy_until = {now} + $4 WHERE id = $1 AND turn = $2";
        let params = params![&claim.key, claim.id, &progress, busy_for];
        Ok(self.write().execute(SAVE, params).await? == 1)
    }

    /// In small steps, so that no publish waits long for it.
    pub async fn remove_expired_publish_keys(&self) -> Result<()> {
        // Postgres uses no index for a comparison with its running clock.
        const REMOVE: &str = "
            DELETE FROM publish_keys
            WHERE expires_at <= $1 AND id IN (SELECT id FROM publish_keys WHERE expires_at <= $1 LIMIT $2)";
        let cutoff = self
            .read()
            .integer("SELECT {now} - $1", params![GRACE])
            .await?;
        let mut sql = self.write();
        while sql
            .execute(REMOVE, params![cutoff, REMOVED_AT_ONCE])
            .await?
            == u64::from(REMOVED_AT_ONCE)
        {}
        Ok(())
    }
}
