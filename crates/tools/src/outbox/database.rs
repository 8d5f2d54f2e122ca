//! A connection to the service's Postgres.
//!
//! Each request is one message of the simple protocol, and so one transaction. A pooler in
//! transaction mode can pass it on, and an outbox that freezes never has a transaction open.

use std::{sync::Arc, time::Duration};

use rioni_store::{Need, Servers};
use sqlx::{AssertSqlSafe, Executor, PgConnection, postgres::PgRow};
use tokio::{sync::Mutex, time::timeout};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How much longer than the server's own limit a reply may take.
const REPLY_MARGIN: Duration = Duration::from_secs(1);
/// The table is mostly empty, so its statistics mislead the planner when a backlog comes. With
/// `row_security` off, a policy that would hide rows is an error.
const SETTINGS: &str = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL row_security = off; \
    SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off; \
    SET LOCAL jit = off; SET LOCAL max_parallel_workers_per_gather = 0;";

#[derive(Debug, thiserror::Error)]
pub enum DatabaseError {
    /// The request has had no effect, and the server is in order.
    #[error("{message}")]
    Refused { code: String, message: String },
    /// The request may have taken effect, or may still do so.
    #[error("{0}")]
    Lost(String),
    #[error("the lease has run out")]
    LeaseLost,
}

pub type Result<T, E = DatabaseError> = std::result::Result<T, E>;

impl From<sqlx::Error> for DatabaseError {
    fn from(error: sqlx::Error) -> Self {
        let Some(refusal) = error.as_database_error() else {
            return Self::Lost(error.to_string());
        };
        let code = refusal.code().unwrap_or_default().into_owned();
        let message = refusal.message().to_owned();
        // A broken link, which a pooler reports too; a read-only server; a shutdown.
        match ["08", "25", "57P"].iter().any(|it| code.starts_with(it)) {
            true => Self::Lost(message),
            false => Self::Refused { code, message },
        }
    }
}

/// Connects when it is first used, and again after a loss.
pub struct Database {
    servers: Arc<Servers>,
    connection: Mutex<Option<PgConnection>>,
    statement_timeout: Duration,
    lock_timeout: Duration,
}

impl Database {
    pub fn new(
        servers: &Arc<Servers>,
        statement_timeout: Duration,
        lock_timeout: Duration,
    ) -> Self {
        Self {
            servers: servers.clone(),
            connection: Mutex::default(),
            statement_timeout,
            lock_timeout,
        }
    }

    /// Values get into `statements` only as numbers, or through [`literal`].
    pub async fn run(&self, statements: String) -> Result<Vec<PgRow>> {
        let mut slot = self.connection.lock().await;
        // It is out of its slot while in use, so that a request which is dropped closes it.
        let mut connection = match slot.take() {
            Some(connection) => connection,
            None => (self.servers.connect(Need::Writes, CONNECT_TIMEOUT).await)
                .map_err(|error| DatabaseError::Lost(error.to_string()))?,
        };
        let request = sqlx::raw_sql(AssertSqlSafe(format!(
            "{SETTINGS} SET LOCAL statement_timeout = {}; SET LOCAL lock_timeout = {};\n{statements}",
            self.statement_timeout.as_millis(),
            self.lock_timeout.as_millis(),
        )));
        let most = self.statement_timeout + REPLY_MARGIN;
        let reply = (timeout(most, connection.fetch_all(request)).await)
            .map_err(|_| DatabaseError::Lost(format!("no answer within {most:?}")))?
            .map_err(DatabaseError::from);
        if !matches!(reply, Err(DatabaseError::Lost(_))) {
            *slot = Some(connection);
        }
        reply
    }
}

/// Reads the same whatever `standard_conforming_strings` and `backslash_quote` are.
pub fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

pub fn id_array(ids: &[i64]) -> String {
    let ids = Vec::from_iter(ids.iter().map(i64::to_string));
    format!("'{{{}}}'::bigint[]", ids.join(","))
}
