//! Adding partitions underneath subscriptions.

use std::sync::Arc;

use derive_new::new;
use futures_util::{StreamExt, stream};
use rioni_model::{
    event_type::EventType,
    id::{StreamId, SubscriptionId},
    name::EventTypeName,
    rights::{Right, Rights},
    subscription::ending::Ending,
};
use rioni_store::Store;
use tokio::time::Instant;

use super::{
    Cursors, Result, SubscriptionError,
    cursors::{ENDING_TIMEOUT, await_endings},
};
use crate::{catalog::Catalog, registry::Registry};

const ASKED_AT_ONCE: usize = 8;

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
    ) -> Result<(EventType, EventType)> {
        rights.not_read_only()?;
        let old = self.registry.get(name).await?.event_type;
        rights.on_gateway(Right::Write)?;
        self.catalog.check_growth(&old, count)?;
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
        let deadline = Instant::now() + ENDING_TIMEOUT;
        for outcome in asked {
            let (subscription, streams) = outcome?;
            await_endings(&self.store, subscription, &streams, deadline).await?;
        }
        Ok((old, new))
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
