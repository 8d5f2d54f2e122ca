//! All that the store knows of how subscriptions are doing, in a few queries however many they are.

use std::collections::HashMap;

use rioni_model::{
    cursor::Position,
    id::{StreamId, SubscriptionId},
    subscription::{PartitionKey, Subscription, window::Waiting},
};

use super::{DeliveryState, Occupancy, Result, Store, row::columns, sql::Param};

/// Which subscriptions are meant.
#[derive(Clone, Copy)]
pub enum Scope {
    One(SubscriptionId),
    Newest(i64),
}

impl Scope {
    pub(crate) fn param(self) -> Param<'static> {
        match self {
            Self::One(id) => id.into(),
            Self::Newest(limit) => limit.into(),
        }
    }
}

/// Gives `$query!` the scope's condition on `subscription_id`, whose `$1` is [`Scope::param`].
macro_rules! in_scope {
    ($scope:ident, $query:ident) => {
        match $scope {
            Scope::One(_) => $query!("subscription_id = $1"),
            Scope::Newest(_) => $query!(
                "subscription_id IN (SELECT id FROM subscriptions WHERE deleted = 0 ORDER BY created_at DESC, id LIMIT $1)"
            ),
        }
    };
}
pub(crate) use in_scope;

/// Times are the store's, in milliseconds.
pub struct Overview {
    pub now_ms: i64,
    /// Also those past the limit.
    pub total: i64,
    /// Newest first.
    pub subscriptions: Vec<SubscriptionStatus>,
}

pub struct SubscriptionStatus {
    pub definition: Subscription,
    pub unreplayed_letters: i64,
    pub workers: Option<WorkerActivity>,
    pub partitions: Vec<PartitionStatus>,
    pub delivery: Option<DeliveryStatus>,
    /// When its filter last failed on an event, and when it last passed over an invalid record.
    pub filter_failed_at: Option<i64>,
    pub met_invalid_at: Option<i64>,
}

pub struct WorkerActivity {
    pub asked_at: i64,
    pub asking_since: i64,
}

pub struct DeliveryStatus {
    pub settled_at: Option<i64>,
    pub waiting: Option<Waiting>,
    pub state: DeliveryState,
}

/// One partition of one subscription.
pub struct PartitionStatus {
    pub key: PartitionKey,
    pub committed: Position,
    pub lost_events: i64,
    pub lost_at: Option<i64>,
    pub moved_at: Option<i64>,
    pub committed_at: Option<i64>,
    pub owned_at: Option<i64>,
    pub failed_streams: u32,
    pub failed_at: Option<i64>,
    pub batch_limit: Option<u32>,
    /// Only a stream whose node is alive.
    pub owner: Option<StreamId>,
    /// Whether the owner has ended, and only waits out its grace.
    pub is_closing: bool,
    /// For how long the owner holds back a batch that is not full.
    pub flush_ms: Option<i64>,
    pub open: Option<Occupancy>,
}

columns!(SubscriptionStatus: definition, unreplayed_letters, workers;
    partitions = Vec::new(); delivery = None; filter_failed_at = None; met_invalid_at = None);
columns!(WorkerActivity: asked_at, asking_since);
columns!(DeliveryStatus: settled_at, waiting, state);
columns!(PartitionStatus: key, committed, lost_events, lost_at, moved_at, committed_at, owned_at, failed_streams, failed_at,
    batch_limit, owner, is_closing, flush_ms; open = None);

macro_rules! definitions {
    ($rest:literal) => {
        concat!(
            "SELECT definition, unreplayed_letters, asked_at, asking_since
             FROM subscriptions LEFT JOIN queue_workers ON subscription_id = id WHERE deleted = 0 ",
            $rest
        )
    };
}

macro_rules! positions {
    ($which:literal) => {
        concat!(
            "SELECT p.subscription_id, p.event_type, p.partition_number, p.timeline, p.committed, p.lost_events, p.lost_at, p.moved_at,
                    p.committed_at, p.owned_at, p.failed_streams, p.failed_at, p.batch_limit, s.id, s.ending IS NOT NULL, s.flush_ms
             FROM positions p LEFT JOIN streams s ON s.id = p.owner
                 AND EXISTS (SELECT 1 FROM nodes n WHERE n.id = s.node_id AND n.stream_lease_end > {now})
             WHERE p.",
            $which
        )
    };
}

macro_rules! deliveries {
    ($which:literal) => {
        concat!(
            "SELECT subscription_id, settled_at, waiting, principal, secrets, paused, last_failure FROM deliveries WHERE ",
            $which
        )
    };
}

macro_rules! omissions {
    ($which:literal) => {
        concat!(
            "SELECT subscription_id, max(filter_failed_at), max(met_invalid_at) FROM (
                 SELECT subscription_id, counted_at AS filter_failed_at, CAST(NULL AS BIGINT) AS met_invalid_at FROM filter_failures
                 UNION ALL SELECT subscription_id, NULL, counted_at FROM invalid_records) AS omissions WHERE ",
            $which,
            " GROUP BY subscription_id"
        )
    };
}

type OmissionTimes = (Option<i64>, Option<i64>);

impl Store {
    pub async fn overview(&self, scope: Scope) -> Result<Overview> {
        const COUNT: &str = "SELECT count(*) FROM subscriptions WHERE deleted = 0";
        let (mut sql, values) = (self.read(), &[scope.param()]);
        let (definitions, total) = match scope {
            Scope::One(_) => (definitions!("AND id = $1"), 1),
            Scope::Newest(_) => (
                definitions!("ORDER BY created_at DESC, id LIMIT $1"),
                sql.integer(COUNT, &[]).await?,
            ),
        };
        let mut subscriptions: Vec<SubscriptionStatus> = sql.all(definitions, values).await?;
        let by_id = subscriptions.iter_mut().map(|it| (it.definition.id, it));
        let mut by_id: HashMap<_, _> = by_id.collect();

        // Positions first: an event that is opened in between is then counted twice, and never missed.
        let rows: Vec<(SubscriptionId, PartitionStatus)> =
            sql.all(in_scope!(scope, positions), values).await?;
        let mut open = self.occupancy_in(scope).await?;
        for (id, mut row) in rows {
            row.open = open.remove(&(id, row.key.clone()));
            by_id.entry(id).and_modify(|it| it.partitions.push(row));
        }
        let rows: Vec<(SubscriptionId, DeliveryStatus)> =
            sql.all(in_scope!(scope, deliveries), values).await?;
        for (id, row) in rows {
            by_id.entry(id).and_modify(|it| it.delivery = Some(row));
        }
        let rows: Vec<(SubscriptionId, OmissionTimes)> =
            sql.all(in_scope!(scope, omissions), values).await?;
        for (id, times) in rows {
            by_id
                .entry(id)
                .and_modify(|it| (it.filter_failed_at, it.met_invalid_at) = times);
        }
        for one in &mut subscriptions {
            one.partitions.sort_by(|a, b| a.key.cmp(&b.key));
        }
        Ok(Overview {
            now_ms: sql.integer("SELECT {now}", &[]).await?,
            total,
            subscriptions,
        })
    }
}
