//! Which outbox is the active one.
//!
//! The holder has a *term*, and each of its changes is conditional on that. It takes a new term
//! after any doubt, so that a change which comes late does nothing.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use rioni_store::Servers;
use sqlx::Row;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::{
    database::{Database, DatabaseError, Result, literal},
    tables::Tables,
};

const LIFE_S: u64 = 5;
const RENEWAL: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(3);

pub struct Lease {
    database: Database,
    table: String,
    holder: Uuid,
    caller: String,
}

pub struct Term {
    id: Uuid,
    /// A query that gives a row while the term lasts, and puts off a takeover until its commit.
    pub guard: String,
    renewed_at: Mutex<Instant>,
}

pub enum Role {
    Active(Term),
    /// With the caller that the active outbox is.
    Standby(Option<String>),
}

impl Term {
    /// False after a freeze, even before the database has been asked.
    pub fn is_running(&self) -> bool {
        self.renewed_at.lock().elapsed() < Duration::from_secs(LIFE_S)
    }
}

impl Lease {
    pub fn new(servers: &Arc<Servers>, tables: &Tables, caller: &str) -> Self {
        Self {
            database: Database::new(servers, TIMEOUT, TIMEOUT),
            table: tables.lease.clone(),
            holder: Uuid::new_v4(),
            caller: literal(caller),
        }
    }

    pub async fn acquire(&self) -> Result<Role> {
        let Self {
            table,
            holder,
            caller,
            ..
        } = self;
        let (id, asked_at) = (Uuid::new_v4(), Instant::now());
        let is_taken = format!("l.holder <> '{holder}' AND l.expires_at > clock_timestamp()");
        // The first condition spares a standby a write.
        let found = self.database.run(format!(
            "INSERT INTO {table} AS l (holder, term, caller, expires_at)
             SELECT '{holder}', '{id}', {caller}, clock_timestamp() + '{LIFE_S} s'
             WHERE NOT EXISTS (SELECT FROM {table} l WHERE {is_taken})
             ON CONFLICT (only_row) DO UPDATE SET holder = excluded.holder, term = excluded.term,
                 caller = excluded.caller, expires_at = excluded.expires_at
             WHERE NOT ({is_taken});
             SELECT term = '{id}', caller FROM {table}"
        ));
        Ok(match found.await?.first() {
            Some(row) if row.try_get(0)? => Role::Active(Term {
                id,
                guard: format!("SELECT FROM {table} WHERE term = '{id}' FOR SHARE"),
                renewed_at: Mutex::new(asked_at),
            }),
            row => Role::Standby(row.map(|row| row.try_get(1)).transpose()?),
        })
    }

    /// Renews the term until that fails.
    pub async fn keep(&self, term: &Term) -> DatabaseError {
        loop {
            sleep(RENEWAL).await;
            let asked_at = Instant::now();
            let renewed = self.database.run(format!(
                "UPDATE {} SET expires_at = clock_timestamp() + '{LIFE_S} s' WHERE term = '{}' RETURNING 1",
                self.table, term.id
            ));
            match renewed.await {
                Ok(rows) if rows.is_empty() => return DatabaseError::LeaseLost,
                Ok(_) => *term.renewed_at.lock() = asked_at,
                Err(error) => return error,
            }
        }
    }

    /// Lets a standby take over at once.
    pub async fn release(&self) -> Result<()> {
        let release = format!(
            "DELETE FROM {} WHERE holder = '{}'",
            self.table, self.holder
        );
        self.database.run(release).await.map(drop)
    }
}
