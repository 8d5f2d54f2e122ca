//! Idempotency keys. Each change is conditional on a claim, so a request that was overtaken changes nothing.

use std::time::Duration;

use serde::{Serialize, de::DeserializeOwned};
use uuid::Uuid;

use super::{
    Result, Store,
    row::{Columns, FromColumns},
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

pub struct KnownKey<P> {
    pub fingerprint: String,
    pub claim_id: Uuid,
    /// Whether a request seems to be at work on it.
    pub is_busy: bool,
    /// `None` once every event is stored.
    pub progress: Option<P>,
}

impl<P: DeserializeOwned> FromColumns for KnownKey<P> {
    fn read(columns: &mut Columns) -> Result<Self> {
        Ok(Self {
            fingerprint: columns.read()?,
            claim_id: columns.read()?,
            is_busy: columns.read()?,
            progress: columns
                .decode::<Option<&str>>()?
                .map(from_json)
                .transpose()?,
        })
    }
}

/// One request's claim on a key.
pub struct KeyClaim {
    pub key: String,
    pub id: Uuid,
    pub node: String,
    /// For a row that lasts this long from its last use, and not a day from its first.
    pub renewal: Option<Duration>,
}

impl Store {
    pub async fn publish_key<P: DeserializeOwned>(
        &self,
        key: &str,
        fingerprint: &str,
    ) -> Result<Option<KnownKey<P>>> {
        const FIND: &str = "
            SELECT fingerprint, turn,
                (SELECT count(*) > 0 FROM nodes WHERE nodes.id = k.node AND seen_at > {now} - $2 AND k.busy_until > {now}), progress
            FROM publish_keys AS k
            WHERE k.id = $1 AND (expires_at > {now} OR (fingerprint = $3 AND expires_at > {now} - $4))";
        let values = params![key, NODE_SILENCE, fingerprint, GRACE];
        self.read().optional(FIND, values).await
    }

    /// False if another request has come first.
    pub async fn add_publish_key(
        &self,
        claim: &KeyClaim,
        fingerprint: &str,
        progress: &impl Serialize,
    ) -> Result<bool> {
        const ADD: &str = "
            INSERT INTO publish_keys (id, fingerprint, expires_at, turn, node, busy_until, progress)
            VALUES ($1, $2, {now} + $3, $4, $5, {now} + $6, $7)
            ON CONFLICT (id) DO UPDATE SET fingerprint = excluded.fingerprint, expires_at = excluded.expires_at,
                turn = excluded.turn, node = excluded.node, busy_until = excluded.busy_until, progress = excluded.progress
            WHERE publish_keys.expires_at <= {now}";
        let progress = to_json(progress);
        let params = params![
            &claim.key,
            fingerprint,
            claim.renewal.unwrap_or(KEY_LIFE),
            claim.id,
            &claim.node,
            CLAIM_LEASE,
            &progress
        ];
        Ok(self.write().execute(ADD, params).await? == 1)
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
        self.save_key(claim, Some(to_json(progress)), CLAIM_LEASE)
            .await
    }

    /// Ends the claim. False if another request has taken over.
    pub async fn leave_publish_key(
        &self,
        claim: &KeyClaim,
        progress: Option<&impl Serialize>,
    ) -> Result<bool> {
        (self.save_key(claim, progress.map(to_json), Duration::ZERO)).await
    }

    async fn save_key(
        &self,
        claim: &KeyClaim,
        progress: Option<String>,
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
