//! Hints between nodes that something changed. They only shorten waits: any of them may be lost,
//! and a poll alone must give the right result.

use std::time::Duration;

use rioni_model::id::{StreamId, SubscriptionId};
use serde::{Deserialize, Serialize};
use sqlx::{
    PgPool,
    postgres::{PgListener, PgPoolOptions},
};
use tokio::{sync::broadcast, time::timeout};

use super::{
    Commit, Store,
    pooled::PING_TIMEOUT,
    sql::{Database, params},
    stored::Stored,
};

const CHANNEL: &str = "rioni";
const BACKLOG: usize = 1024;
const QUIET_TIME: Duration = Duration::from_secs(5);
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Signal {
    /// The registry has a new revision.
    Registry,
    /// The subscription, its streams or its owners have changed.
    Subscription(SubscriptionId),
    /// Cursors have moved for streams that the sending node does not hold.
    Commits(Vec<Commit>),
    /// A stream that the sending node does not hold has had a heartbeat.
    Heartbeat(StreamId),
    /// The queues or webhooks in `work` have events to lease, and those in `room` have room.
    Windows {
        work: Vec<SubscriptionId>,
        room: Vec<SubscriptionId>,
    },
}

pub(super) fn channel() -> broadcast::Sender<Signal> {
    broadcast::channel(BACKLOG).0
}

impl Store {
    pub fn signals(&self) -> broadcast::Receiver<Signal> {
        self.signals.subscribe()
    }

    /// Call it after the transaction: one with NOTIFY commits under a server-wide lock.
    pub async fn signal(&self, signal: Signal) {
        let payload = signal.encode();
        let _ = self.signals.send(signal);
        if let Database::Postgres { .. } = self.database
            && let Err(error) = self
                .write()
                .execute("SELECT pg_notify($1, $2)", params![CHANNEL, &payload])
                .await
        {
            tracing::debug!(%error, "a signal was not sent");
        }
    }

    /// Passes other nodes' signals on to this one, until the future is dropped.
    pub async fn relay_signals(&self) {
        let Database::Postgres { pool, .. } = &self.database else {
            return std::future::pending().await;
        };
        loop {
            let Err(error) = self.listen(&pool.connections).await;
            tracing::debug!(%error, "not listening for signals");
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }

    async fn listen(&self, pool: &PgPool) -> sqlx::Result<std::convert::Infallible> {
        // A pool of its own, since a listener on a dead link never gives its connection back.
        let own = PgPoolOptions::new()
            .max_connections(1)
            .acquire_timeout(QUIET_TIME);
        let own = own.connect_lazy_with((*pool.connect_options()).clone());
        let mut listener = PgListener::connect_with(&own).await?;
        in_time(listener.listen(CHANNEL)).await?;
        loop {
            let Ok(notification) = timeout(QUIET_TIME, listener.try_recv()).await else {
                // A dead link is as silent as an idle one.
                in_time(sqlx::raw_sql("SELECT 1").execute(&mut listener)).await?;
                continue;
            };
            let notification = notification?.ok_or(sqlx::Error::PoolClosed)?;
            // A newer node may send a signal that this one does not know.
            if let Ok(signal) = Signal::decode(notification.payload()) {
                let _ = self.signals.send(signal);
            }
        }
    }
}

async fn in_time<T>(work: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    let outcome = timeout(PING_TIMEOUT, work).await;
    outcome.map_err(|_| sqlx::Error::PoolTimedOut)?
}
