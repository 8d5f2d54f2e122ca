//! A Postgres connection that always frees its slot in the pool. sqlx tests a returning connection
//! with no time limit, so a link that silently drops packets would use up the slots for good.

use std::time::Duration;

use sqlx::{Connection, PgConnection, PgPool, Postgres, pool::PoolConnection};
use tokio::{runtime::Handle, time::timeout};

use super::priority::ConnectionPermit;

/// For a trivial round trip. A connection that takes longer is closed.
pub const PING_TIMEOUT: Duration = Duration::from_secs(3);
/// A node that freezes inside a transaction must not keep its row locks. And Postgres must give up
/// on a lock before the node does, or each attempt would leave a waiting process behind.
const BEGIN: &str =
    "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '3s'; SET LOCAL lock_timeout = '9s'";

pub struct PooledConnection {
    connection: Option<(PoolConnection<Postgres>, ConnectionPermit)>,
    in_transaction: bool,
}

impl PooledConnection {
    pub async fn acquire(pool: &PgPool, permit: ConnectionPermit) -> sqlx::Result<Self> {
        Ok(Self {
            connection: Some((pool.acquire().await?, permit)),
            in_transaction: false,
        })
    }

    /// Dropping it rolls the transaction back.
    pub async fn in_transaction(pool: &PgPool, permit: ConnectionPermit) -> sqlx::Result<Self> {
        let mut pooled = Self::acquire(pool, permit).await?;
        pooled.in_transaction = true;
        sqlx::raw_sql(BEGIN).execute(pooled.connection()).await?;
        Ok(pooled)
    }

    pub async fn commit(mut self) -> sqlx::Result<()> {
        sqlx::raw_sql("COMMIT").execute(self.connection()).await?;
        self.in_transaction = false;
        Ok(())
    }

    pub fn connection(&mut self) -> &mut PgConnection {
        let (connection, _) = self.connection.as_mut().expect("it is taken only on drop");
        connection
    }
}

impl Drop for PooledConnection {
    fn drop(&mut self) {
        if let (Some(connection), Ok(runtime)) = (self.connection.take(), Handle::try_current()) {
            runtime.spawn(give_back(connection, self.in_transaction));
        }
    }
}

async fn give_back(
    (mut connection, _permit): (PoolConnection<Postgres>, ConnectionPermit),
    in_transaction: bool,
) {
    if in_transaction {
        let rollback = sqlx::raw_sql("ROLLBACK").execute(&mut *connection);
        if !matches!(timeout(PING_TIMEOUT, rollback).await, Ok(Ok(_))) {
            return drop(connection.detach());
        }
    }
    // Otherwise each connection keeps buffers as large as the largest event that it has carried.
    connection.shrink_buffers();
    // Dropping this future closes the connection and frees its slot.
    let _ = timeout(PING_TIMEOUT, connection.return_to_pool()).await;
}
