//! What the stats say of a queue or a webhook as a whole.

use rioni_api::{DeliveryFailure, DeliveryStats};
use rioni_model::subscription::Subscription;

use super::Stats;
use crate::{
    subscription::{Result, cursors::occupancy},
    webhook::is_sealed,
};

impl Stats {
    /// `None` for a subscription that is read by streams.
    pub async fn delivery(&self, subscription: &Subscription) -> Result<Option<DeliveryStats>> {
        if subscription.delivery.is_none() {
            return Ok(None);
        }
        let state = self.access.delivery_state(subscription.id).await?;
        let open = occupancy(&self.store, subscription).await?;
        Ok(Some(DeliveryStats {
            mode: subscription.mode(),
            open_events: open.values().map(|one| one.events).sum(),
            leased_events: open.values().map(|one| one.leased).sum(),
            waiting_events: open.values().map(|one| one.waiting).sum(),
            secrets_encrypted: state.secrets.as_deref().map(is_sealed),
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
}
