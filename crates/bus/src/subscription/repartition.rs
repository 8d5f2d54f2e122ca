//! Adding partitions underneath subscriptions.

use std::{collections::HashSet, sync::Arc, time::Duration};

use derive_new::new;
use futures_util::{StreamExt, stream};
use rioni_model::{
    event_type::EventType,
    id::{StreamId, SubscriptionId},
    name::EventTypeName,
    precondition::Precondition,
    rights::{Right, Rights},
    subscription::ending::Ending,
};
use rioni_runtime::workers::LogFailure;
use rioni_store::Store;
use tokio::time::{Instant, sleep};

use super::{
    Cursors, Result, SubscriptionError,
    cursors::{ENDING_TIMEOUT, await_endings},
};
use crate::{
    catalog::{Catalog, CatalogError, require_own_topics},
    registry::Registry,
};

const ASKED_AT_ONCE: usize = 8;
const FOLLOW_INTERVAL: Duration = Duration::from_secs(5);

#[derive(new)]
pub struct Repartitioner {
    store: Store,
    registry: Arc<Registry>,
    catalog: Arc<Catalog>,
    cursors: Arc<Cursors>,
}

impl Repartitioner {
    /// Returns the event type as it was, and as it is now.
    /// Every step may be done again, so repeating a call that failed finishes it.
    pub async fn repartition(
        &self,
        name: &EventTypeName,
        count: u32,
        rights: &Rights,
        precondition: &Precondition,
    ) -> Result<(EventType, EventType)> {
        rights.not_read_only()?;
        let old = self.registry.get(name).await?.event_type;
        rights.on_gateway(Right::Write)?;
        precondition.check(&old).map_err(CatalogError::from)?;
        require_own_topics(&self.store, &old).await?;
        self.catalog.check_growth(&old, count)?;
        let (new, asked) = self.grow(name, count).await?;
        let deadline = Instant::now() + ENDING_TIMEOUT;
        for (subscription, streams) in asked {
            await_endings(&self.store, subscription, &streams, deadline).await?;
        }
        Ok((old, new))
    }

    /// Gives each source's event type the partitions that have been added in Kafka.
    pub(super) async fn follow_sources(self: Arc<Self>) {
        // Those whose subscriptions may not all have been told.
        let mut unfinished = HashSet::new();
        loop {
            sleep(FOLLOW_INTERVAL).await;
            let names = self.store.event_types_with_sources().await;
            let names = names.or_log("list sources").unwrap_or_default();
            let follow = |name: EventTypeName| {
                let (this, is_unfinished) = (self.clone(), unfinished.contains(&name));
                async move { (!this.follow(&name, is_unfinished).await).then_some(name) }
            };
            let failed: Vec<_> = stream::iter(names)
                .map(follow)
                .buffer_unordered(ASKED_AT_ONCE)
                .collect()
                .await;
            unfinished = failed.into_iter().flatten().collect();
        }
    }

    /// False if a step of adding partitions is left to be done again.
    async fn follow(&self, name: &EventTypeName, is_unfinished: bool) -> bool {
        let count = match self.catalog.follow_source(name).await {
            Ok(Some(count)) => Some(count),
            Ok(None) if is_unfinished => {
                (self.registry.get(name).await.ok()).map(|it| it.event_type.partition_count)
            }
            Ok(None) => None,
            Err(error) => {
                tracing::warn!(event_type = %name, %error, "cannot follow a source's topic");
                None
            }
        };
        let Some(count) = count else {
            return !is_unfinished;
        };
        tracing::info!(event_type = %name, count, "a source's topic has more partitions");
        self.grow(name, count)
            .await
            .or_log("follow a source's partitions")
            .is_some()
    }

    /// Returns the new definition, and the streams that have been asked to end.
    async fn grow(
        &self,
        name: &EventTypeName,
        count: u32,
    ) -> Result<(EventType, Vec<(SubscriptionId, Vec<StreamId>)>)> {
        for subscription in self.store.subscriptions_to(name).await? {
            match self.cursors.fix_start(&subscription).await {
                Err(SubscriptionError::NoSuchSubscription(_)) => {}
                started => started?,
            }
        }
        let new = self.catalog.grow(name, count).await?;

        // Each assignment transaction adds the new positions. Streams end, as in Nakadi, so that clients that
        // name their partitions look again.
        let subscriptions = self.store.subscriptions_to(name).await?;
        let ids = Vec::from_iter(subscriptions.iter().map(|subscription| subscription.id));
        // All are tried, so that one which is locked does not keep the new partitions from the others.
        let asked: Vec<_> = stream::iter(ids)
            .map(|id| self.ask_streams_to_end(id))
            .buffer_unordered(ASKED_AT_ONCE)
            .collect()
            .await;
        Ok((new, asked.into_iter().collect::<Result<_>>()?))
    }

    async fn ask_streams_to_end(
        &self,
        id: SubscriptionId,
    ) -> Result<(SubscriptionId, Vec<StreamId>)> {
        let Some(mut assignment) = self.store.assignment_tx(id).await? else {
            return Ok((id, Vec::new()));
        };
        let streams = assignment.ask_members_to_end(Ending::Repartitioned).await?;
        assignment.save().await?;
        Ok((id, streams))
    }
}
