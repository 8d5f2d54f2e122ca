//! The running nodes: their leases, and how much of the registry each has applied.

use std::time::Duration;

use super::{Store, StoreError, sql::params};

/// Which nodes a change waits for.
#[derive(Clone, Copy, Debug)]
pub enum Awaited {
    /// Those heard from within this time.
    SeenWithin(Duration),
}

impl Store {
    /// Returns the registry's revision as of after the renewal. That order matters: a change that
    /// found the lease expired, and so did not wait for this node, is then sure to be seen.
    pub async fn renew_publish_lease(
        &self,
        node: &str,
        lease: Duration,
        confirmed_revision: i64,
    ) -> Result<i64, StoreError> {
        const RENEW: &str = "
            INSERT INTO nodes (id, seen_at, publish_lease_end, confirmed_revision) VALUES ($1, {now}, {now} + $2, $3)
            ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at,
                publish_lease_end = excluded.publish_lease_end, confirmed_revision = excluded.confirmed_revision";
        self.database
            .write()
            .execute(RENEW, params![node, lease, confirmed_revision])
            .await?;
        self.database
            .read()
            .integer("SELECT revision FROM registry", &[])
            .await
    }

    /// How many of the awaited nodes have yet to confirm the revision.
    pub async fn nodes_behind(&self, revision: i64, awaited: Awaited) -> Result<i64, StoreError> {
        const BEHIND: &str = "
            SELECT count(*) FROM nodes
            WHERE confirmed_revision < $1 AND publish_lease_end > {now} AND seen_at > {now} - $2";
        let Awaited::SeenWithin(within) = awaited;
        self.database
            .read()
            .integer(BEHIND, params![revision, within])
            .await
    }

    pub async fn remove_node(&self, node: &str) -> Result<(), StoreError> {
        self.database
            .write()
            .execute("DELETE FROM nodes WHERE id = $1", params![node])
            .await
            .map(drop)
    }

    pub async fn remove_expired_nodes(&self) -> Result<(), StoreError> {
        self.database
            .write()
            .execute("DELETE FROM nodes WHERE publish_lease_end < {now}", &[])
            .await
            .map(drop)
    }

    pub(super) async fn remove_all_nodes(&self) -> Result<(), StoreError> {
        self.database
            .write()
            .execute("DELETE FROM nodes", &[])
            .await
            .map(drop)
    }
}
