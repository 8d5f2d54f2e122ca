//! What the stats say of a queue or a webhook as a whole.

use std::collections::HashMap;

use rioni_model::subscription::{PartitionKey, Subscription, delivery::Mode};
use rioni_store::{DeliveryFailure, Occupancy};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Result, Subscriptions};

#[derive(Serialize, ToSchema)]
pub struct DeliveryStats {
    mode: Mode,
    /// Read from the log, and not yet accepted or parked.
    open_events: i64,
    /// The open events that a worker or a request holds now.
    leased_events: i64,
    /// Whose rights it reads with. Absent if it was set up while authentication was off.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    principal: Option<String>,
    /// Why the webhook is paused. Absent while it runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    paused: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    last_failure: Option<DeliveryFailure>,
}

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
            last_failure: state.last_failure,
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
