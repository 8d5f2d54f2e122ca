//! What a queue or a webhook keeps beside its definition, and the failures of filters.

use std::{collections::HashMap, sync::Arc};

use rioni_model::{
    access::Identity,
    cursor::Position,
    id::SubscriptionId,
    subscription::{PartitionKey, TypedCursor},
    timestamp::Timestamp,
};
use serde::{Deserialize, Serialize};

use super::{
    Result, Store,
    row::{Columns, FromColumns, columns},
    sql::{Sql, params},
    stored::{Stored, from_json, to_json},
};

pub struct DeliveryState {
    /// `None` if it was set up while authentication was off.
    pub principal: Option<Arc<Identity>>,
    /// As JSON.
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

pub struct FilterFailures {
    pub count: i64,
    pub last: Position,
    pub cause: String,
}

columns!(DeliveryState: principal, secrets, paused, last_failure);

impl FromColumns for FilterFailures {
    fn read(columns: &mut Columns) -> Result<Self> {
        Ok(Self {
            count: columns.read()?,
            last: columns.read()?,
            cause: from_json(columns.decode()?)?,
        })
    }
}

impl Store {
    pub async fn delivery_state(&self, id: SubscriptionId) -> Result<Option<DeliveryState>> {
        state(&mut self.read(), id).await
    }

    /// The queues and webhooks that should be running, and that no node has taken.
    pub async fn unattended_deliveries(&self) -> Result<Vec<SubscriptionId>> {
        const SELECT: &str = "
            SELECT subscription_id FROM deliveries d WHERE paused IS NULL
            AND NOT EXISTS (SELECT 1 FROM streams s WHERE s.subscription_id = d.subscription_id AND s.ended_at IS NULL)";
        self.read().all(SELECT, &[]).await
    }

    /// Counts those of the events, which are in order, that it has not counted before.
    pub async fn count_filter_failures(
        &self,
        id: SubscriptionId,
        key: &PartitionKey,
        failures: &[(Position, String)],
    ) -> Result<()> {
        const COUNT: &str = "
            INSERT INTO filter_failures AS f (subscription_id, event_type, partition_number, failures, timeline, event_offset, cause)
            SELECT id, $3, $4, $5, $6, $7, $8 FROM subscriptions WHERE id = $2
            ON CONFLICT (subscription_id, event_type, partition_number) DO UPDATE
            SET timeline = $6, event_offset = $7, cause = $8, failures = f.failures + (
                SELECT count(*) FROM {elements of $1}
                WHERE (CAST(value ->> 0 AS BIGINT), CAST(value ->> 1 AS BIGINT)) > (f.timeline, f.event_offset))
            WHERE (f.timeline, f.event_offset) < ($6, $7)";
        let Some((last, cause)) = failures.last() else {
            return Ok(());
        };
        let all = Vec::from_iter(failures.iter().map(|(at, _)| (at.timeline, at.offset)));
        let all = to_json(&all);
        let cause = to_json(cause);
        let values = params![
            &all,
            id,
            &key.event_type,
            key.partition,
            failures.len() as i64,
            last.timeline,
            last.offset,
            &cause
        ];
        // A new row would wait for the subscription's lock anyway, and keep a connection meanwhile.
        let Some(mut locked) = self.lock_subscription(id).await? else {
            return Ok(());
        };
        locked.sql.run(COUNT, values).await?;
        locked.sql.commit().await
    }

    pub async fn filter_failures(
        &self,
        id: SubscriptionId,
    ) -> Result<HashMap<PartitionKey, FilterFailures>> {
        const SELECT: &str = "
            SELECT event_type, partition_number, failures, timeline, event_offset, cause FROM filter_failures WHERE subscription_id = $1";
        let rows: Vec<(PartitionKey, FilterFailures)> =
            self.read().all(SELECT, params![id]).await?;
        Ok(rows.into_iter().collect())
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
