//! Runs one query text on either database. Only the parts in braces are spelled differently.

use std::{sync::Arc, time::Duration};

use rioni_model::name::EventTypeName;
use sqlx::{
    AssertSqlSafe, FromRow, PgPool, Sqlite, SqlitePool, Transaction, postgres::PgRow,
    sqlite::SqliteRow,
};
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::{
    StoreError,
    borrowed::Borrowed,
    priority::{Share, Shares},
};

/// A link that drops packets silently must not hold a request for ever.
const QUERY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Pool<Connections> {
    pub connections: Connections,
    shares: Arc<Shares>,
}

impl<Driver: sqlx::Database> From<sqlx::Pool<Driver>> for Pool<sqlx::Pool<Driver>> {
    fn from(connections: sqlx::Pool<Driver>) -> Self {
        let shares = Arc::new(Shares::of(connections.options().get_max_connections()));
        Self {
            connections,
            shares,
        }
    }
}

#[derive(Clone)]
pub enum Database {
    Postgres {
        pool: Pool<PgPool>,
        /// The connections that may be waiting for a subscription's lock.
        lock_waiters: Arc<Semaphore>,
    },
    /// SQLite has one writer at a time; a pool of one makes writers queue instead of spin.
    Sqlite {
        writer: Pool<SqlitePool>,
        readers: Pool<SqlitePool>,
    },
}

pub enum Sql {
    Postgres(Pool<PgPool>),
    Sqlite(Pool<SqlitePool>),
    PostgresTransaction(Borrowed),
    SqliteTransaction {
        transaction: Transaction<'static, Sqlite>,
        _share: Share,
    },
}

#[derive(Clone, Copy)]
pub enum Param<'a> {
    Integer(i64),
    Text(Option<&'a str>),
    /// Stored as text, which both databases have.
    Id(Option<Uuid>),
}

macro_rules! param_from {
    ($($kind:ty => $convert:expr,)+) => {$(
        impl<'a> From<$kind> for Param<'a> {
            fn from(value: $kind) -> Self {
                let convert: fn($kind) -> Self = $convert;
                convert(value)
            }
        }
    )+};
}

param_from! {
    i64 => Self::Integer,
    u32 => |value| Self::Integer(value.into()),
    u16 => |value| Self::Integer(value.into()),
    Duration => |time| Self::Integer(time.as_millis() as i64),
    &'a str => |text| Self::Text(Some(text)),
    &'a String => |text| Self::Text(Some(text)),
    &'a Option<String> => |text| Self::Text(text.as_deref()),
    &'a EventTypeName => |name| Self::Text(Some(name.as_str())),
    Uuid => |id| Self::Id(Some(id)),
    Option<Uuid> => Self::Id,
}

macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::sql::Param::from($value)),*] };
}
pub(super) use params;

pub trait Row: for<'r> FromRow<'r, PgRow> + for<'r> FromRow<'r, SqliteRow> + Send + Unpin {}
impl<T: for<'r> FromRow<'r, PgRow> + for<'r> FromRow<'r, SqliteRow> + Send + Unpin> Row for T {}

impl Database {
    pub fn read(&self) -> Sql {
        match self {
            Self::Postgres { pool, .. } => Sql::Postgres(pool.clone()),
            Self::Sqlite { readers, .. } => Sql::Sqlite(readers.clone()),
        }
    }

    /// For single statements that commit on their own.
    pub fn write(&self) -> Sql {
        match self {
            Self::Postgres { pool, .. } => Sql::Postgres(pool.clone()),
            Self::Sqlite { writer, .. } => Sql::Sqlite(writer.clone()),
        }
    }

    /// Dropping the transaction rolls it back.
    pub async fn begin(&self) -> Result<Sql, StoreError> {
        match self {
            Self::Postgres { pool, .. } => {
                let share = pool.shares.take().await?;
                let begun = timed(Borrowed::in_transaction(&pool.connections, share));
                begun.await.map(Sql::PostgresTransaction)
            }
            Self::Sqlite { writer, .. } => {
                let _share = writer.shares.take().await?;
                let transaction = timed(writer.connections.begin_with("BEGIN IMMEDIATE")).await?;
                Ok(Sql::SqliteTransaction {
                    transaction,
                    _share,
                })
            }
        }
    }
}

/// Expands `$run` once for each kind of link, with `$query` bound and `$executor` to run it on.
macro_rules! on_link {
    ($sql:ident, $text:ident, $params:ident, $make:expr, |$query:ident, $executor:ident| $run:expr) => {{
        let text = $sql.dialect($text);
        macro_rules! run_on {
            ($link:expr) => {{
                let $query = $params
                    .iter()
                    .fold($make(text), |query, param| match *param {
                        Param::Integer(value) => query.bind(value),
                        Param::Text(value) => query.bind(value),
                        Param::Id(id) => query.bind(id.map(String::from)),
                    });
                let $executor = $link;
                $run
            }};
        }
        match $sql {
            Sql::Postgres(pool) => {
                let share = pool.shares.take().await?;
                let mut borrowed = Borrowed::from(&pool.connections, share).await?;
                run_on!(borrowed.connection())
            }
            Sql::Sqlite(pool) => {
                let _share = pool.shares.take().await?;
                run_on!(&pool.connections)
            }
            Sql::PostgresTransaction(transaction) => run_on!(transaction.connection()),
            Sql::SqliteTransaction { transaction, .. } => run_on!(&mut **transaction),
        }
    }};
}

impl Sql {
    /// Returns how many rows changed.
    pub async fn execute(
        &mut self,
        text: &'static str,
        params: &[Param<'_>],
    ) -> Result<u64, StoreError> {
        on_link!(self, text, params, sqlx::query, |query, executor| Ok(
            timed(query.execute(executor)).await?.rows_affected()
        ))
    }

    pub async fn all<T: Row>(
        &mut self,
        text: &'static str,
        params: &[Param<'_>],
    ) -> Result<Vec<T>, StoreError> {
        on_link!(
            self,
            text,
            params,
            sqlx::query_as::<_, T>,
            |query, executor| timed(query.fetch_all(executor)).await
        )
    }

    pub async fn optional<T: Row>(
        &mut self,
        text: &'static str,
        params: &[Param<'_>],
    ) -> Result<Option<T>, StoreError> {
        // Fetching all makes SQLite finish, and so commit, a statement with RETURNING before it answers.
        Ok(self.all(text, params).await?.into_iter().next())
    }

    pub async fn integer(
        &mut self,
        text: &'static str,
        params: &[Param<'_>],
    ) -> Result<i64, StoreError> {
        let (value,) = self
            .optional(text, params)
            .await?
            .ok_or(sqlx::Error::RowNotFound)?;
        Ok(value)
    }

    pub async fn commit(self) -> Result<(), StoreError> {
        match self {
            Self::PostgresTransaction(transaction) => timed(transaction.commit()).await,
            Self::SqliteTransaction {
                transaction,
                _share,
            } => timed(transaction.commit()).await,
            Self::Postgres(_) | Self::Sqlite(_) => Ok(()),
        }
    }

    /// The text is a literal and so are the replacements: no user's text can reach the SQL.
    fn dialect(&self, text: &'static str) -> AssertSqlSafe<String> {
        let (now, lock, lock_if_free, elements) = match self {
            // `now()` is the transaction's start, which is stale after a wait for a lock.
            Self::Postgres(_) | Self::PostgresTransaction(_) => (
                "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)",
                "FOR UPDATE",
                "FOR UPDATE SKIP LOCKED",
                "json_array_elements(CAST($1 AS json))",
            ),
            Self::Sqlite(_) | Self::SqliteTransaction { .. } => (
                "CAST(unixepoch('subsec') * 1000 AS BIGINT)",
                "",
                "",
                "json_each($1)",
            ),
        };
        let text = text.replace("{now}", now).replace("{lock}", lock);
        let text = text.replace("{lock if free}", lock_if_free);
        AssertSqlSafe(text.replace("{elements of $1}", elements))
    }
}

async fn timed<T>(work: impl Future<Output = sqlx::Result<T>>) -> Result<T, StoreError> {
    let outcome = tokio::time::timeout(QUERY_TIMEOUT, work).await;
    Ok(outcome.map_err(|_| StoreError::TimedOut(QUERY_TIMEOUT))??)
}
