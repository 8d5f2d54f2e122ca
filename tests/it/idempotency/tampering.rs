//! Stops a test's own nodes at chosen steps of a keyed publish, from within their store.

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection};

use crate::support::*;

pub enum StoreLink {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

pub async fn open_sqlite(storage: &Storage, file: &str) -> SqliteConnection {
    let options = SqliteConnectOptions::new().filename(storage.directory().join(file));
    SqliteConnection::connect_with(&options).await.unwrap()
}

impl StoreLink {
    pub async fn to(backend: Backend, storage: &Storage) -> Self {
        match backend {
            Backend::Embedded => Self::Sqlite(open_sqlite(storage, "store.sqlite").await),
            Backend::Kafka => {
                Self::Postgres(connect_to_postgres(&storage.database_url()).await.unwrap())
            }
        }
    }

    pub async fn run(&mut self, text: &str) {
        let sql = sqlx::raw_sql(AssertSqlSafe(text.to_owned()));
        match self {
            Self::Sqlite(link) => sql.execute(link).await.map(drop).unwrap(),
            Self::Postgres(link) => sql.execute(link).await.map(drop).unwrap(),
        }
    }

    pub async fn count(&mut self, text: &'static str) -> i64 {
        match self {
            Self::Sqlite(link) => sqlx::query_scalar(text).fetch_one(link).await.unwrap(),
            Self::Postgres(link) => sqlx::query_scalar(text).fetch_one(link).await.unwrap(),
        }
    }

    /// Stores the batch, and leaves its key as a node does that dies before it records that.
    pub async fn publish_unrecorded(&mut self, key: &str, orders: &EventType, events: &[Value]) {
        let publish = async { _ = super::under(key, orders, events).await.expect(200) };
        self.without_outcomes(publish).await;
    }

    /// No keyed publish can record its outcome meanwhile.
    pub async fn without_outcomes(&mut self, publish: impl Future<Output = ()>) {
        let (refuse, allow) = match self {
            Self::Sqlite(_) => (
                "CREATE TRIGGER refuse BEFORE UPDATE ON publish_keys BEGIN SELECT RAISE(ABORT, 'no'); END",
                "DROP TRIGGER refuse",
            ),
            Self::Postgres(_) => (
                "CREATE FUNCTION refuse() RETURNS trigger AS 'BEGIN RAISE ''no''; END' LANGUAGE plpgsql;
                 CREATE TRIGGER refuse BEFORE UPDATE ON publish_keys FOR EACH ROW EXECUTE FUNCTION refuse()",
                "DROP FUNCTION refuse CASCADE",
            ),
        };
        self.run(refuse).await;
        publish.await;
        self.run(allow).await;
    }

    /// As if the requests at work had used up their time.
    pub async fn end_turns(&mut self) {
        self.run("UPDATE publish_keys SET busy_until = 0").await;
    }

    /// On Postgres, a new key's request now waits just before it writes to the log.
    pub async fn hold_new_keys(&mut self) {
        self.run(
            "SELECT pg_advisory_lock(1);
             CREATE FUNCTION hold() RETURNS trigger
                AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END' LANGUAGE plpgsql;
             CREATE TRIGGER hold AFTER INSERT ON publish_keys EXECUTE FUNCTION hold()",
        )
        .await;
    }

    pub async fn until_one_is_held(&mut self) {
        self.until_held(1).await;
    }

    pub async fn until_held(&mut self, statements: i64) {
        const HELD: &str = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'";
        eventually("a request to be held", async || {
            self.count(HELD).await >= statements
        })
        .await;
    }

    pub async fn let_go(&mut self) {
        self.run("SELECT pg_advisory_unlock(1)").await;
        eventually("the key's row", async || self.keys().await > 0).await;
    }

    pub async fn keys(&mut self) -> i64 {
        self.count("SELECT count(*) FROM publish_keys").await
    }
}
