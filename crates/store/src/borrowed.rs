//! A Postgres connection that always finds its way back. sqlx tests a returning connection with no
//! time limit, so a link that drops packets in silence would take the pool's slots for good.

use std::time::Duration;

use sqlx::{Connection, PgConnection, PgPool, Postgres, pool::PoolConnection};
use tokio::{runtime::Handle, time::timeout};

use super::priority::Share;

/// For a trivial round trip. A connection that takes longer is closed.
pub const PING_TIMEOUT: Duration = Duration::from_secs(3);
/// A node that freezes inside a transaction must not keep its row locks. And Postgres must give up
/// on a lock before the node does, or each attempt would leave a waiting process behind.
const BEGIN: &str =
    "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '3s'; SET LOCAL lock_timeout = '9s'";

pub struct Borrowed {
    connection: Option<(PoolConnection<Postgres>, Share)>,
    in_transaction: bool,
}

impl Borrowed {
    pub async fn from(pool: &PgPool, share: Share) -> sqlx::Result<Self> {
        Ok(Self {
            connection: Some((pool.acquire().await?, share)),
            in_transaction: false,
        })
    }

    /// Dropping it rolls the transaction back.
    pub async fn in_transaction(pool: &PgPool, share: Share) -> sqlx::Result<Self> {
        let mut borrowed = Self::from(pool, share).await?;
        borrowed.in_transaction = true;
        sqlx::raw_sql(BEGIN).execute(borrowed.connection()).await?;
        Ok(borrowed)
    }

    pub async fn commit(mut self) -> sqlx::Result<()> {
        sqlx::raw_sql("COMMIT").execute(self.connection()).await?;
        self.in_transaction = false;
        Ok(())
    }

    pub fn connection(&mut self) -> &mut PgConnection {
        &mut self
            .connection
            .as_mut()
            .expect("it is taken only on drop")
            .0
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        if let (Some(connection), Ok(runtime)) = (self.connection.take(), Handle::try_current()) {
            runtime.spawn(give_back(connection, self.in_transaction));
        }
    }
}

async fn give_back(
    (mut connection, _share): (PoolConnection<Postgres>, Share),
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
