//! What a queue or a webhook keeps beside its definition.

use std::sync::Arc;

use rioni_model::{
    access::Identity, id::SubscriptionId, subscription::TypedCursor, timestamp::Timestamp,
};
use serde::{Deserialize, Serialize};

use super::{
    Result, Store,
    row::columns,
    sql::{Sql, params},
    stored::Stored,
};

pub struct DeliveryState {
    /// `None` if it was set up while authentication was off.
    pub principal: Option<Arc<Identity>>,
    /// As JSON, which may be sealed.
    pub secrets: Option<String>,
    pub paused: Option<String>,
    pub last_failure: Option<StoredFailure>,
}

/// A request to a webhook's endpoint that failed. It is stored as JSON.
#[derive(Clone, Serialize, Deserialize)]
pub struct StoredFailure {
    pub at: Timestamp,
    pub cause: String,
    /// Absent if no reply came.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// Of the request's first event.
    pub cursor: TypedCursor,
    pub attempt: u32,
}

/// One request of a webhook. A list of them is stored as JSON.
#[derive(Clone, Serialize, Deserialize)]
pub struct StoredAttempt {
    pub at: Timestamp,
    pub duration_ms: u32,
    /// Absent if no reply came.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// Absent if it was accepted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// Of the request's first event.
    pub cursor: TypedCursor,
    pub events: usize,
    pub attempt: u32,
}

columns!(DeliveryState: principal, secrets, paused, last_failure);

impl Store {
    pub async fn delivery_state(&self, id: SubscriptionId) -> Result<Option<DeliveryState>> {
        state(&mut self.read(), id).await
    }

    /// Oldest first.
    pub async fn last_attempts(&self, id: SubscriptionId) -> Result<Vec<StoredAttempt>> {
        const SELECT: &str =
            "SELECT attempts FROM deliveries WHERE subscription_id = $1 AND attempts IS NOT NULL";
        Ok(self
            .read()
            .optional(SELECT, params![id])
            .await?
            .unwrap_or_default())
    }

    /// The queues and webhooks that should be running, and that no node has taken.
    pub async fn unattended_deliveries(&self) -> Result<Vec<SubscriptionId>> {
        const SELECT: &str = "
            SELECT subscription_id FROM deliveries d WHERE paused IS NULL
            AND NOT EXISTS (SELECT 1 FROM streams s WHERE s.subscription_id = d.subscription_id AND s.ended_at IS NULL)";
        self.read().all(SELECT, &[]).await
    }
}

async fn state(sql: &mut Sql, id: SubscriptionId) -> Result<Option<DeliveryState>> {
    const SELECT: &str = "SELECT principal, secrets, paused, last_failure FROM deliveries WHERE subscription_id = $1";
    sql.optional(SELECT, params![id]).await
}

pub(super) async fn save_state(
    sql: &mut Sql,
    id: SubscriptionId,
    state: &DeliveryState,
) -> Result<()> {
    const SAVE: &str = "
        INSERT INTO deliveries (subscription_id, principal, secrets, paused, last_failure) VALUES ($1, $2, $3, $4, $5)
        ON CONFLICT (subscription_id) DO UPDATE SET principal = $2, secrets = $3, paused = $4, last_failure = $5";
    let principal = state.principal.as_ref().map(Stored::encode);
    let failure = state.last_failure.as_ref().map(Stored::encode);
    let values = params![id, &principal, &state.secrets, &state.paused, &failure];
    sql.run(SAVE, values).await
}

/// The caller holds the subscription's lock. One that is neither a queue nor a webhook has no state to change.
pub(super) async fn change_state(
    sql: &mut Sql,
    id: SubscriptionId,
    change: impl FnOnce(&mut DeliveryState),
) -> Result<()> {
    let Some(mut state) = state(sql, id).await? else {
        return Ok(());
    };
    change(&mut state);
    save_state(sql, id, &state).await
}
