//! Runs one query text on either database. Only the parts in braces are spelled differently.

use std::{sync::Arc, time::Duration};

use rioni_model::{
    id::{LetterId, StreamId, SubscriptionId, TimelineId},
    name::EventTypeName,
};
use sqlx::{AssertSqlSafe, PgPool, Sqlite, SqlitePool, Transaction};
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::{
    Result, Store, StoreError, damaged,
    pooled::PooledConnection,
    postgres::Servers,
    priority::{ConnectionLimits, ConnectionPermit},
    row::{Columns, DriverRow, FromColumns},
};

/// A link that drops packets silently must not hold a request for ever.
const QUERY_TIMEOUT: Duration = Duration::from_secs(10);

/// A query. It is a literal, as are the replacements in it, so no user's text can reach the SQL.
type Text = &'static str;

#[derive(Clone)]
pub struct Pool<Connections> {
    pub connections: Connections,
    limits: Arc<ConnectionLimits>,
}

impl<Driver: sqlx::Database> From<sqlx::Pool<Driver>> for Pool<sqlx::Pool<Driver>> {
    fn from(connections: sqlx::Pool<Driver>) -> Self {
        let limits = Arc::new(ConnectionLimits::of(
            connections.options().get_max_connections(),
        ));
        Self {
            connections,
            limits,
        }
    }
}

#[derive(Clone)]
pub enum Database {
    Postgres {
        pool: Pool<PgPool>,
        servers: Arc<Servers>,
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
    PostgresTransaction(PooledConnection),
    SqliteTransaction {
        transaction: Transaction<'static, Sqlite>,
        _permit: ConnectionPermit,
    },
}

#[derive(Clone, Copy)]
pub enum Param<'a> {
    Integer(Option<i64>),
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
    Option<i64> => Self::Integer,
    i64 => |value| Some(value).into(),
    u32 => |value| i64::from(value).into(),
    u16 => |value| i64::from(value).into(),
    Duration => |time| (time.as_millis() as i64).into(),
    &'a str => |text| Self::Text(Some(text)),
    &'a String => |text| Self::Text(Some(text)),
    &'a Option<String> => |text| Self::Text(text.as_deref()),
    &'a EventTypeName => |name| Self::Text(Some(name.as_str())),
}

/// Lets ids be parameters and columns.
macro_rules! ids {
    ($($id:ty),+) => {$(
        param_from! {
            $id => |id| Self::Id(Some(id.into())),
            Option<$id> => |id| Self::Id(id.map(Into::into)),
        }

        impl FromColumns for $id {
            fn read(columns: &mut Columns) -> Result<Self> {
                columns.decode::<&str>()?.parse().map_err(damaged)
            }
        }
    )+};
}

ids!(Uuid, SubscriptionId, StreamId, LetterId, TimelineId);

macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::sql::Param::from($value)),*] };
}
pub(super) use params;

impl Store {
    pub(super) fn read(&self) -> Sql {
        match &self.database {
            Database::Postgres { pool, .. } => Sql::Postgres(pool.clone()),
            Database::Sqlite { readers, .. } => Sql::Sqlite(readers.clone()),
        }
    }

    /// For single statements that commit on their own.
    pub(super) fn write(&self) -> Sql {
        match &self.database {
            Database::Postgres { pool, .. } => Sql::Postgres(pool.clone()),
            Database::Sqlite { writer, .. } => Sql::Sqlite(writer.clone()),
        }
    }

    /// Dropping the transaction rolls it back.
    pub(super) async fn begin(&self) -> Result<Sql> {
        match &self.database {
            Database::Postgres { pool, .. } => {
                let permit = pool.limits.take().await?;
                let begun = timed(PooledConnection::in_transaction(&pool.connections, permit));
                begun.await.map(Sql::PostgresTransaction)
            }
            Database::Sqlite { writer, .. } => {
                let _permit = writer.limits.take().await?;
                let transaction = timed(writer.connections.begin_with("BEGIN IMMEDIATE")).await?;
                Ok(Sql::SqliteTransaction {
                    transaction,
                    _permit,
                })
            }
        }
    }
}

/// Expands `$run` once for each kind of connection, with `$query` bound, `$executor` to run it on,
/// and `$wrap` to make a `DriverRow` of each of its rows.
macro_rules! on_connection {
    ($sql:ident, $text:ident, $params:ident, |$query:ident, $executor:ident, $wrap:pat_param| $run:expr) => {{
        let text = $sql.dialect($text);
        macro_rules! run_on {
            ($link:expr, $variant:expr) => {{
                let $query = $params
                    .iter()
                    .fold(sqlx::query(text), |query, param| match *param {
                        Param::Integer(value) => query.bind(value),
                        Param::Text(value) => query.bind(value),
                        Param::Id(id) => query.bind(id.map(String::from)),
                    });
                let $executor = $link;
                let $wrap = $variant;
                $run
            }};
        }
        match $sql {
            Sql::Postgres(pool) => {
                let permit = pool.limits.take().await?;
                let mut pooled = PooledConnection::acquire(&pool.connections, permit).await?;
                run_on!(pooled.connection(), DriverRow::Postgres)
            }
            Sql::Sqlite(pool) => {
                let _permit = pool.limits.take().await?;
                run_on!(&pool.connections, DriverRow::Sqlite)
            }
            Sql::PostgresTransaction(transaction) => {
                run_on!(transaction.connection(), DriverRow::Postgres)
            }
            Sql::SqliteTransaction { transaction, .. } => {
                run_on!(&mut **transaction, DriverRow::Sqlite)
            }
        }
    }};
}

impl Sql {
    /// Returns how many rows changed.
    pub async fn execute(&mut self, text: Text, params: &[Param<'_>]) -> Result<u64> {
        on_connection!(self, text, params, |query, executor, _| {
            Ok(timed(query.execute(executor)).await?.rows_affected())
        })
    }

    pub async fn run(&mut self, text: Text, params: &[Param<'_>]) -> Result<()> {
        self.execute(text, params).await.map(drop)
    }

    pub async fn all<T: FromColumns>(
        &mut self,
        text: Text,
        params: &[Param<'_>],
    ) -> Result<Vec<T>> {
        let rows = self.fetch(text, params).await?;
        rows.into_iter().map(DriverRow::read).collect()
    }

    pub async fn optional<T: FromColumns>(
        &mut self,
        text: Text,
        params: &[Param<'_>],
    ) -> Result<Option<T>> {
        let rows = self.fetch(text, params).await?;
        rows.into_iter().next().map(DriverRow::read).transpose()
    }

    pub async fn one<T: FromColumns>(&mut self, text: Text, params: &[Param<'_>]) -> Result<T> {
        let row = self.optional(text, params).await?;
        Ok(row.ok_or(sqlx::Error::RowNotFound)?)
    }

    pub async fn integer(&mut self, text: Text, params: &[Param<'_>]) -> Result<i64> {
        self.one(text, params).await
    }

    /// For a query whose first column is an integer.
    pub async fn has_row(&mut self, text: Text, params: &[Param<'_>]) -> Result<bool> {
        Ok(self.optional::<i64>(text, params).await?.is_some())
    }

    /// Fetching all makes SQLite finish, and so commit, a statement with RETURNING before it answers.
    async fn fetch(&mut self, text: Text, params: &[Param<'_>]) -> Result<Vec<DriverRow>> {
        on_connection!(self, text, params, |query, executor, wrap| {
            timed(query.map(wrap).fetch_all(executor)).await
        })
    }

    pub async fn commit(self) -> Result<()> {
        match self {
            Self::PostgresTransaction(transaction) => timed(transaction.commit()).await,
            Self::SqliteTransaction {
                transaction,
                _permit,
            } => timed(transaction.commit()).await,
            Self::Postgres(_) | Self::Sqlite(_) => Ok(()),
        }
    }

    fn dialect(&self, text: Text) -> AssertSqlSafe<String> {
        let (now, lock, lock_if_free, elements, in_list, in_texts) = match self {
            // `now()` is the transaction's start, which is stale after a wait for a lock.
            Self::Postgres(_) | Self::PostgresTransaction(_) => (
                "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)",
                "FOR UPDATE",
                "FOR UPDATE SKIP LOCKED",
                "jsonb_array_elements(CAST($1 AS jsonb))",
                // An array is looked up in an index, however stale the statistics are.
                "= ANY (ARRAY(SELECT CAST(item AS BIGINT) FROM jsonb_array_elements_text(CAST($1 AS jsonb)) AS item))",
                "= ANY (ARRAY(SELECT jsonb_array_elements_text(CAST($1 AS jsonb))))",
            ),
            Self::Sqlite(_) | Self::SqliteTransaction { .. } => (
                "CAST(unixepoch('subsec') * 1000 AS BIGINT)",
                "",
                "",
                "json_each($1)",
                "IN (SELECT value FROM json_each($1))",
                "IN (SELECT value FROM json_each($1))",
            ),
        };
        let text = text.replace("{now}", now).replace("{lock}", lock);
        let text = text.replace("{lock if free}", lock_if_free);
        let text = text.replace("{in $1}", in_list);
        let text = text.replace("{in texts $1}", in_texts);
        AssertSqlSafe(text.replace("{elements of $1}", elements))
    }
}

async fn timed<T>(work: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    let outcome = tokio::time::timeout(QUERY_TIMEOUT, work).await;
    Ok(outcome.map_err(|_| StoreError::TimedOut(QUERY_TIMEOUT))??)
}
