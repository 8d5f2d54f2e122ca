//! The running nodes: their leases, and how much of the registry each has applied.

use std::time::Duration;

use super::{Result, Store, sql::params, window};

const REVISION: &str = "SELECT revision FROM registry";

/// Which nodes a change waits for.
#[derive(Clone, Copy, Debug)]
pub enum Awaited {
    /// Those heard from within this time.
    SeenWithin(Duration),
    /// All that may still be publishing.
    Leased,
}

/// What a node of an earlier release may lack.
#[derive(Clone, Copy, Debug)]
pub enum Ability {
    Storages,
    /// Leaving the closed timelines of a compacted event type uncompacted.
    SparingClosedTimelines,
    /// Drafts of schema versions, compatibility rules, unlimited retention and logical types.
    Drafts,
    /// Sources, orders of hash partitions, and the hashes crc32 and fnv1a.
    Sources,
    /// Windows of ranges, order by key, delays, webhooks' credentials and fields, and lifetimes of dead letters.
    Ranges,
}

/// For how long a node may act without hearing from the store.
#[derive(Clone, Copy, Debug)]
pub struct Leases {
    pub publishing: Duration,
    pub streaming: Duration,
}

impl Store {
    /// Returns the registry's revision as of after the renewal. That order matters: a change that
    /// found the lease expired, and so did not wait for this node, is then sure to be seen.
    pub async fn renew_leases(&self, node: &str, leases: Leases, confirmed: i64) -> Result<i64> {
        const RENEW: &str = "
            INSERT INTO nodes (id, seen_at, publish_lease_end, stream_lease_end, confirmed_revision, knows_storages, spares_closed_timelines, knows_drafts, knows_sources,
                               knows_ranges, secret_keys)
            VALUES ($1, {now}, {now} + $2, {now} + $3, $4, 1, 1, 1, 1, 1, $5)
            ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at, stream_lease_end = excluded.stream_lease_end,
                publish_lease_end = excluded.publish_lease_end, confirmed_revision = excluded.confirmed_revision";
        let values = params![
            node,
            leases.publishing,
            leases.streaming,
            confirmed,
            &*self.secret_keys
        ];
        self.write().run(RENEW, values).await?;
        self.read().integer(REVISION, &[]).await
    }

    /// The cheapest query that shows that the store answers.
    pub async fn ping(&self) -> Result<()> {
        self.read().integer(REVISION, &[]).await.map(drop)
    }

    /// How many of the awaited nodes have yet to confirm the revision.
    pub async fn nodes_behind(&self, revision: i64, awaited: Awaited) -> Result<i64> {
        const BEHIND: &str = "
            SELECT count(*) FROM nodes
            WHERE confirmed_revision < $1 AND publish_lease_end > {now} AND seen_at > {now} - $2";
        let within = match awaited {
            Awaited::SeenWithin(time) => time.as_millis() as i64,
            Awaited::Leased => i64::MAX / 2,
        };
        self.read().integer(BEHIND, params![revision, within]).await
    }

    /// Whether a node of a release without the ability may still be running.
    pub async fn has_nodes_without(&self, ability: Ability) -> Result<bool> {
        let count = match ability {
            Ability::Storages => {
                "SELECT count(*) FROM nodes WHERE knows_storages = 0 AND publish_lease_end > {now}"
            }
            Ability::SparingClosedTimelines => {
                "SELECT count(*) FROM nodes WHERE spares_closed_timelines = 0 AND publish_lease_end > {now}"
            }
            Ability::Sources => {
                "SELECT count(*) FROM nodes WHERE knows_sources = 0 AND publish_lease_end > {now}"
            }
            Ability::Ranges => {
                "SELECT count(*) FROM nodes WHERE knows_ranges = 0 AND (publish_lease_end > {now} OR stream_lease_end > {now})"
            }
            Ability::Drafts => {
                "SELECT count(*) FROM nodes WHERE knows_drafts = 0 AND publish_lease_end > {now}"
            }
        };
        Ok(self.read().integer(count, &[]).await? > 0)
    }

    pub async fn remove_node(&self, node: &str) -> Result<()> {
        self.write()
            .run("DELETE FROM nodes WHERE id = $1", params![node])
            .await
    }

    pub async fn remove_expired_nodes(&self) -> Result<()> {
        self.write()
            .run(
                "DELETE FROM nodes WHERE publish_lease_end < {now} AND stream_lease_end < {now}",
                &[],
            )
            .await
    }

    pub(super) async fn remove_all_nodes(&self) -> Result<()> {
        const SET_BACK: &str = "SELECT coalesce(max(seen_at) - {now}, 0) FROM nodes";
        let mut sql = self.begin().await?;
        let set_back_ms = sql.integer(SET_BACK, &[]).await?;
        if set_back_ms > 0 {
            window::follow_clock(&mut sql, set_back_ms).await?;
        }
        // Their times may be those of a wrong clock.
        sql.run("UPDATE switches SET expires_at = 0", &[]).await?;
        sql.run("DELETE FROM nodes", &[]).await?;
        sql.commit().await
    }
}
