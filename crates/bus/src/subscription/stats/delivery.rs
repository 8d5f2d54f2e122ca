//! What the stats say of a queue or a webhook as a whole.

use rioni_api::{DeliveryFailure, DeliveryStats};
use rioni_model::subscription::{Subscription, window::Waiting};
use rioni_store::DeliveryState;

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
        let waiting_events = open.values().map(|one| one.waiting).sum();
        let waiting = match waiting_events {
            0 => Waiting::default(),
            _ => self.store.waiting(subscription.id).await?,
        };
        Ok(Some(DeliveryStats {
            held_up: self.held_up(subscription, &state, Some(&waiting)),
            mode: subscription.mode(),
            open_events: open.values().map(|one| one.events).sum(),
            leased_events: open.values().map(|one| one.leased).sum(),
            waiting_events,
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

    pub(super) fn held_up(
        &self,
        of: &Subscription,
        state: &DeliveryState,
        waiting: Option<&Waiting>,
    ) -> Option<String> {
        let is_full = waiting.is_some_and(|it| it.room(self.limits.waiting_events) == 0);
        (self.webhooks.fault_of_secrets(of, state)).or_else(|| {
            is_full.then(|| "As many events wait as --max-waiting-events allows, so further ones that are put off fill the window.".to_owned())
        })
    }
}
