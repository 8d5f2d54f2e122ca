//! What the stats say of a queue or a webhook as a whole.

use std::collections::HashMap;

use rioni_api::{DeliveryFailure, DeliveryStats};
use rioni_model::subscription::{PartitionKey, Subscription};
use rioni_store::Occupancy;

use super::{Result, Subscriptions};

impl Subscriptions {
    /// `None` for a subscription that is read by streams.
    pub async fn delivery_stats(
        &self,
        subscription: &Subscription,
    ) -> Result<Option<DeliveryStats>> {
        if subscription.delivery.is_none() {
            return Ok(None);
        }
        let (state, open) = (
            self.delivery_state(subscription.id).await?,
            self.occupancy(subscription).await?,
        );
        Ok(Some(DeliveryStats {
            mode: subscription.mode(),
            open_events: open.values().map(|one| one.events).sum(),
            leased_events: open.values().map(|one| one.leased).sum(),
            principal: state.principal.map(|identity| identity.name.clone()),
            paused: state.paused,
            last_failure: state.last_failure.map(|stored| DeliveryFailure {
                at: stored.at,
                cause: stored.cause,
                status: stored.status,
                cursor: stored.cursor,
                attempt: stored.attempt,
            }),
        }))
    }

    /// Ask for it after the positions: an event that moves in between is then seen twice, and never missed.
    pub(super) async fn occupancy(
        &self,
        subscription: &Subscription,
    ) -> Result<HashMap<PartitionKey, Occupancy>> {
        Ok(match subscription.delivery {
            Some(_) => self.store.occupancy(subscription.id).await?,
            None => HashMap::new(),
        })
    }
}
