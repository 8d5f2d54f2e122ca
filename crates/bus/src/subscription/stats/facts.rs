//! From the store's rows and the log's figures to what a subscription's health is judged by.

use rioni_model::{
    cursor::Offset,
    subscription::{
        PartitionKey,
        delivery::{Delivery, Ordering},
        health::{DeliveryFacts, EarlierLag, Facts, PartitionFacts},
    },
    timestamp::Timestamp,
};
use rioni_runtime::clock;
use rioni_store::{Lags, PartitionStatus, SubscriptionStatus};

use super::{Stats, survey::Unread};

/// Rows have the store's times, and events the log's, which this node's clock stands for.
pub struct Moment {
    store_ms: i64,
    node: Timestamp,
    /// A recent sample of the lags, with its time.
    earlier: Option<(i64, Lags)>,
}

impl Moment {
    pub fn new(store_ms: i64, earlier: Option<(i64, Lags)>) -> Self {
        Self {
            store_ms,
            node: clock::now(),
            earlier,
        }
    }

    fn since(&self, stored: Option<i64>) -> Option<i64> {
        stored.map(|millis| (self.store_ms - millis).max(0))
    }
}

impl Stats {
    pub(super) fn facts(
        &self,
        status: &SubscriptionStatus,
        unread: &[Option<Unread>],
        moment: &Moment,
    ) -> Facts {
        let rows = status.partitions.iter().zip(unread);
        let earlier = moment.earlier.as_ref().and_then(|(at, lags)| {
            let ago_ms = moment.store_ms - at;
            let age_ms = moment.node.millis() - status.definition.created_at.millis();
            let events = lags.get(&status.definition.id).copied().unwrap_or(Some(0));
            Some(EarlierLag {
                ago_ms,
                events: events?,
            })
            .filter(|_| (1000..age_ms).contains(&ago_ms))
        });
        Facts {
            now: moment.node,
            patience_ms: self.health.patience_ms(),
            mode: status.definition.mode(),
            partitions: rows
                .map(|(row, unread)| partition(row, unread.as_ref(), moment))
                .collect(),
            is_whole: unread.iter().all(Option::is_some),
            delivery: self.delivery_facts(status, moment).unwrap_or_default(),
            dead_letters: status.unreplayed_letters,
            filter_failed_ms: moment.since(status.filter_failed_at),
            met_invalid_ms: moment.since(status.met_invalid_at),
            earlier,
        }
    }

    fn delivery_facts(
        &self,
        status: &SubscriptionStatus,
        moment: &Moment,
    ) -> Option<DeliveryFacts> {
        let (settings, stored) = status
            .definition
            .delivery
            .as_ref()
            .zip(status.delivery.as_ref())?;
        let lease_seconds = match settings {
            Delivery::Queue(queue) => queue.lease_seconds,
            Delivery::Webhook(webhook) => webhook.timeout_seconds,
        };
        let workers = status.workers.as_ref();
        Some(DeliveryFacts {
            is_ordered: settings.ordering() != Ordering::Unordered,
            lease_ms: i64::from(lease_seconds) * 1000,
            settled_ms: moment.since(stored.settled_at),
            asked_ms: moment.since(workers.map(|it| it.asked_at)),
            asking_ms: moment.since(workers.map(|it| it.asking_since)),
            paused: stored.state.paused.clone(),
            held_up: self.held_up(&status.definition, &stored.state, stored.waiting.as_ref()),
            failure: open_failure(status),
        })
    }
}

/// A failure stays on record after its event has gone out.
fn open_failure(status: &SubscriptionStatus) -> Option<(PartitionKey, String)> {
    let failure = status.delivery.as_ref()?.state.last_failure.as_ref()?;
    let Ok(Offset::At(position)) = failure.cursor.offset.parse() else {
        return None;
    };
    let is_retrying = |row: &&PartitionStatus| {
        row.key.cursor(position) == failure.cursor
            && (row.open.as_ref()).is_some_and(|open| open.retried > 0 && open.oldest <= position)
    };
    let row = status.partitions.iter().find(is_retrying)?;
    let cause = format!(
        "Attempt {} for an event failed: {}",
        failure.attempt, failure.cause
    );
    Some((row.key.clone(), cause))
}

fn partition(row: &PartitionStatus, unread: Option<&Unread>, moment: &Moment) -> PartitionFacts {
    let open = row.open.as_ref();
    let (leased, deferred) = open.map_or((0, 0), |it| (it.leased, it.deferred));
    let ready = open.map_or(0, |it| it.events) - leased - deferred;
    let unread_ms = unread
        .and_then(|it| it.oldest_at_ms)
        .map(|at| (moment.node.millis() - at).max(0));
    let is_losing = unread.is_some_and(|it| it.expired > 0);
    let events = unread.map_or(0, |it| it.events);
    let is_gathering = open.is_none() && row.batch_limit.is_some_and(|limit| events < limit.into());
    PartitionFacts {
        key: row.key.clone(),
        waiting: ready + events,
        oldest_ms: unread_ms.max(moment.since(open.and_then(|it| it.ready_since_ms))),
        leased,
        deferred,
        holder: row.owner.filter(|_| !row.is_closing),
        held_ms: moment.since(row.owned_at),
        gathering_ms: row.flush_ms.filter(|_| is_gathering).unwrap_or(0),
        returning_ms: moment.since(open.and_then(|it| it.returning_since_ms)),
        moved_ms: moment.since(row.moved_at),
        committed_ms: moment.since(row.committed_at),
        failed_streams: row.failed_streams,
        failed_ms: moment.since(row.failed_at),
        lost_ms: is_losing.then_some(0).or(moment.since(row.lost_at)),
    }
}
