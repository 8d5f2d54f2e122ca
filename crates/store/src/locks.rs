//! Takes a subscription's row lock. A frozen node or a person in psql may hold it for any time,
//! so a task that waits for it gives its connection back between tries.

use std::time::Duration;

use rioni_model::id::SubscriptionId;
use tokio::time::{Instant, sleep};

use super::{
    Priority, Result, Store, StoreError,
    keyed_mutex::KeyedGuard,
    row::FromColumns,
    sql::{Database, Sql, params},
};

/// Outlasts the locks of a frozen node.
pub const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
/// The longest that a waiter keeps a connection at a time.
const ONE_WAIT: Duration = Duration::from_millis(100);
const FIRST_PAUSE: Duration = Duration::from_millis(4);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);
const LOCK_NOT_AVAILABLE: &str = "55P03";
pub const TRY_LOCK: &str = "SELECT revision FROM subscriptions WHERE id = $1 {lock if free}";

/// A transaction in which no partition of the subscription changes its owner.
pub struct LockedTx {
    pub sql: Sql,
    pub guard: KeyedGuard,
}

impl Store {
    /// `None` if the subscription does not exist.
    pub(super) async fn lock_subscription(&self, id: SubscriptionId) -> Result<Option<LockedTx>> {
        let locked = self.lock_and_read::<i64>(id, TRY_LOCK, LOCK_TIMEOUT);
        Ok(locked.await?.map(|(locked, _)| locked))
    }

    /// `select` reads the row of the subscription `$1`, and has `{lock if free}`.
    pub(super) async fn lock_and_read<T: FromColumns>(
        &self,
        id: SubscriptionId,
        select: &'static str,
        most: Duration,
    ) -> Result<Option<(LockedTx, T)>> {
        // This node's own changes may take a while to drain, though none of them is stuck.
        let guard = self.local_locks.lock_within(id, most * 3).await?;
        let priority = Priority::current().min(Priority::Request);
        let mut deadline = None;
        let mut pause = FIRST_PAUSE;
        loop {
            let mut sql = priority.scope(self.begin()).await?;
            let mut row = sql.optional(select, params![id]).await?;
            if row.is_none() && !self.has_lock_or_row_is_gone(&mut sql, id).await? {
                drop(sql);
                if Instant::now() >= *deadline.get_or_insert(Instant::now() + most) {
                    return Err(StoreError::Locked(id));
                }
                sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
                pause = (pause * 2).min(LONGEST_PAUSE);
                continue;
            }
            if row.is_none() {
                row = sql.optional(select, params![id]).await?;
            }
            return Ok(row.map(|row| (LockedTx { sql, guard }, row)));
        }
    }

    /// Waits briefly in Postgres's own queue, which is fair among nodes, unless too many do that
    /// already. After false, the transaction must be dropped.
    async fn has_lock_or_row_is_gone(&self, sql: &mut Sql, id: SubscriptionId) -> Result<bool> {
        let Database::Postgres { lock_waiters, .. } = &self.database else {
            return Ok(true);
        };
        let Ok(_waiting) = lock_waiters.try_acquire() else {
            return Ok(!exists(sql, id).await?);
        };
        match lock_within(sql, id, ONE_WAIT).await {
            Err(StoreError::Locked(_)) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }
}

/// For a transaction that cannot start again. It keeps its connection while it waits.
pub async fn lock_within(sql: &mut Sql, id: SubscriptionId, most: Duration) -> Result<()> {
    const LIMIT: &str = "
        SELECT current_setting('lock_timeout'), set_config('lock_timeout', CAST($1 AS TEXT), true)";
    const LOCK: &str = "
        SELECT set_config('lock_timeout', $2, true)
        FROM (SELECT count(*) FROM (SELECT id FROM subscriptions WHERE id = $1 {lock}) AS locked) AS counted";
    // SQLite's one writer has every lock.
    if !matches!(sql, Sql::PostgresTransaction(_)) {
        return Ok(());
    }
    let usual: String = sql.one(LIMIT, params![most]).await?;
    match sql.execute(LOCK, params![id, &usual]).await {
        Err(StoreError::Database(sqlx::Error::Database(error)))
            if error.code().as_deref() == Some(LOCK_NOT_AVAILABLE) =>
        {
            Err(StoreError::Locked(id))
        }
        outcome => outcome.map(drop),
    }
}

pub async fn exists(sql: &mut Sql, id: SubscriptionId) -> Result<bool> {
    const COUNT: &str = "SELECT count(*) FROM subscriptions WHERE id = $1";
    Ok(sql.integer(COUNT, params![id]).await? > 0)
}
