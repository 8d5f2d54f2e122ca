//! Connects to the database and brings its tables up to date.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use sqlx::{
    ConnectOptions, Connection, PgConnection,
    migrate::{MigrateError, Migrator},
    postgres::{PgConnectOptions, PgPoolOptions},
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{Store, StoreFile, pooled::PING_TIMEOUT, sql::Database};

pub(super) static MIGRATIONS: Migrator = sqlx::migrate!("../../migrations/store");
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(5);
const CONNECT_PAUSE: Duration = Duration::from_millis(250);
/// Four for requests, one more for commits and one for leases.
const SQLITE_READERS: u32 = 6;
const TRUSTED_IDLE_TIME: Duration = Duration::from_millis(50);

impl Store {
    /// The caller has locked the directory.
    pub async fn open_sqlite(data_dir: &Path) -> anyhow::Result<Self> {
        let file = data_dir.join(StoreFile::NAME);
        let options = SqliteConnectOptions::new()
            .filename(&file)
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .disable_statement_logging();
        let pool = |size| {
            SqlitePoolOptions::new()
                .max_connections(size)
                .test_before_acquire(false)
                .acquire_timeout(ACQUIRE_TIMEOUT)
        };
        let writer = pool(1)
            .connect_with(options.clone())
            .await
            .with_context(|| format!("cannot open {}", file.display()))?;
        MIGRATIONS.run(&writer).await.map_err(explain)?;
        let readers = pool(SQLITE_READERS).connect_lazy_with(options);
        let store = Self::new(Database::Sqlite {
            writer: writer.into(),
            readers: readers.into(),
        });
        // The lock proves that whoever held a lease here is gone.
        store.remove_all_nodes().await?;
        Ok(store)
    }

    pub async fn open_postgres(
        url: &str,
        connections: u32,
        max_wait: Duration,
    ) -> anyhow::Result<Self> {
        let (mut connection, options) = connect_to(url, max_wait).await?;
        // Nodes that start together queue on the migrator's advisory lock.
        MIGRATIONS.run(&mut connection).await.map_err(explain)?;
        connection.close().await?;
        let pool = PgPoolOptions::new()
            // One more listens for signals.
            .max_connections(connections - 1)
            .acquire_timeout(ACQUIRE_TIMEOUT)
            // sqlx tests a connection when it comes back, so a busy one need not be tested again.
            .test_before_acquire(false)
            .before_acquire(|connection, state| {
                Box::pin(async move {
                    if state.idle_for > TRUSTED_IDLE_TIME {
                        let answer = timeout(PING_TIMEOUT, connection.ping()).await;
                        answer.map_err(|_| sqlx::Error::PoolTimedOut)??;
                    }
                    Ok(true)
                })
            })
            .connect_lazy_with(options);
        Ok(Self::new(Database::Postgres {
            pool: pool.into(),
            lock_waiters: Arc::new(Semaphore::new((connections as usize / 4).max(1))),
        }))
    }

    pub async fn close(&self) {
        match &self.database {
            Database::Postgres { pool, .. } => pool.connections.close().await,
            Database::Sqlite { writer, readers } => {
                readers.connections.close().await;
                writer.connections.close().await;
            }
        }
    }
}

pub(super) async fn connect_to(
    url: &str,
    max_wait: Duration,
) -> anyhow::Result<(PgConnection, PgConnectOptions)> {
    // The parser's own message may quote the URL, and so the password.
    let options = url
        .parse::<PgConnectOptions>()
        .ok()
        .filter(|_| url.starts_with("postgres"))
        .context(
            "the database URL is not of the form postgres://USER:PASSWORD@HOST:PORT/DATABASE \
             (percent-encode special characters in the password)",
        )?;
    ensure!(
        !turns_off_statement_cache(url),
        "the database URL has statement-cache-capacity=0, which is not safe: behind a pooler in \
         transaction mode, such as PgBouncer, queries then get each other's results. Remove the \
         parameter, and connect to Postgres itself"
    );
    let options = options.disable_statement_logging();
    let connection = connect(&options, max_wait).await.with_context(|| {
        format!(
            "cannot connect to Postgres at {}:{}",
            options.get_host(),
            options.get_port()
        )
    })?;
    Ok((connection, options))
}

fn turns_off_statement_cache(url: &str) -> bool {
    url::Url::parse(url).is_ok_and(|url| {
        (url.query_pairs())
            .any(|(name, value)| name == "statement-cache-capacity" && value.parse() == Ok(0_usize))
    })
}

/// Waits for a server that is still starting, but not for one that has said no.
async fn connect(options: &PgConnectOptions, max_wait: Duration) -> anyhow::Result<PgConnection> {
    const STARTING_UP: &str = "57P03";
    let deadline = Instant::now() + max_wait;
    loop {
        let error = match timeout_at(deadline, options.connect()).await {
            Ok(Ok(connection)) => return Ok(connection),
            Ok(Err(error)) => error,
            Err(_) => bail!("no answer within {max_wait:?}"),
        };
        let may_pass = match &error {
            sqlx::Error::Io(_) => true,
            sqlx::Error::Database(error) => error.code().as_deref() == Some(STARTING_UP),
            _ => false,
        };
        if !may_pass || Instant::now() + CONNECT_PAUSE * 2 >= deadline {
            bail!("{error}");
        }
        sleep(CONNECT_PAUSE).await;
    }
}

pub(super) fn explain(error: MigrateError) -> anyhow::Error {
    match error {
        MigrateError::VersionMissing(version) => {
            anyhow!("the store has format {version}, from a newer Rioni; it was left untouched")
        }
        other => anyhow!("cannot bring the store's tables up to date: {other}"),
    }
}
