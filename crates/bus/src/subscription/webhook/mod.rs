//! Webhooks: pausing, resuming, and rotating their secrets.

mod message;
mod pusher;
mod throttle;

use std::time::Duration;

use rioni_model::{
    faults::Invalid,
    quoted,
    rights::Rights,
    subscription::{Subscription, delivery::Delivery, ending::Ending},
};
use rioni_runtime::clock;
use rioni_store::{DeliveryState, StoreError};
use tokio::time::Instant;
use uuid::Uuid;

use super::{Result, SubscriptionError, Subscriptions, Use, reset::ENDING_TIMEOUT};
use crate::webhook::{Courier, Secrets};

pub(super) use self::pusher::Pusher;

pub struct Webhooks {
    pub courier: Courier,
    /// Whether authentication is on.
    pub need_principal: bool,
}

impl Subscriptions {
    /// Once it returns, no request is under way.
    pub async fn pause_webhook(&self, id: Uuid, rights: &Rights) -> Result<()> {
        rights.not_read_only()?;
        self.get_for(id, rights, Use::ManageWebhook).await?;
        let reason = format!("Paused by {}.", quoted(rights.name()));
        self.restart_delivery(id, |state| state.paused = Some(reason), ENDING_TIMEOUT)
            .await
    }

    /// With `take_over`, it delivers with this caller's rights from now on.
    pub async fn resume_webhook(&self, id: Uuid, rights: &Rights, take_over: bool) -> Result<()> {
        rights.not_read_only()?;
        let subscription = self.get_for(id, rights, Use::ManageWebhook).await?;
        let principal = take_over.then(|| rights.caller.identity().cloned());
        if take_over {
            self.check_delivery(&subscription, rights).await?;
        } else if let Some(reason) = self
            .loss_of_rights(&subscription, &self.delivery_state(id).await?)
            .await?
        {
            return Err(SubscriptionError::Powerless(reason));
        }
        let resume = |state: &mut DeliveryState| {
            state.paused = None;
            state.principal = principal.unwrap_or(state.principal.take());
        };
        self.restart_delivery(id, resume, ENDING_TIMEOUT).await
    }

    /// Returns the new secret. The older ones sign too, until `overlap` has passed.
    pub async fn rotate_secret(
        &self,
        id: Uuid,
        rights: &Rights,
        overlap: Duration,
    ) -> Result<String> {
        rights.not_read_only()?;
        self.get_for(id, rights, Use::ManageWebhook).await?;
        let mut secret = String::new();
        let rotate = |state: &mut DeliveryState| {
            let new = secrets_of(state).map_or_else(
                |_| Secrets::generate(),
                |old| old.rotated(clock::now(), overlap),
            );
            (secret, state.secrets) = (new.reveal(), Some(stored(&new)));
        };
        self.restart_delivery(id, rotate, ENDING_TIMEOUT).await?;
        Ok(secret)
    }

    /// The rules for whoever sets up or changes a filter, a queue or a webhook.
    pub(super) async fn check_delivery(
        &self,
        subscription: &Subscription,
        rights: &Rights,
    ) -> Result<()> {
        self.check(subscription, rights, Use::SetUpDelivery).await?;
        let Some(Delivery::Webhook(webhook)) = &subscription.delivery else {
            return Ok(());
        };
        // Otherwise anyone could turn it towards a URL of their own.
        if self.webhooks.need_principal && subscription.authorization.is_none() {
            return Err(
                Invalid("Field \"authorization\" is required for a webhook".to_owned()).into(),
            );
        }
        let checked = self.webhooks.courier.check(&webhook.url);
        checked.map_err(|cause| Invalid(format!("Field \"delivery.url\" is refused: {cause}")))?;
        Ok(())
    }

    pub(super) async fn pause_by_itself(&self, id: Uuid, reason: String) -> Result<()> {
        tracing::warn!(subscription = %id, reason, "pausing a webhook");
        self.restart_delivery(id, |state| state.paused = Some(reason), Duration::ZERO)
            .await
    }

    /// Makes the change and, in the same transaction, tells the subscription's streams to end.
    pub(super) async fn restart_delivery(
        &self,
        id: Uuid,
        change: impl FnOnce(&mut DeliveryState),
        patience: Duration,
    ) -> Result<()> {
        let mut roster = self.roster(id).await?;
        roster.change_state(change).await?;
        let streams = roster.ask_members_to_end(Ending::Changed).await?;
        roster.save().await?;
        // The change stands, and its reply may hold a secret that must not be lost.
        if let Err(error) = self
            .await_endings(id, &streams, Instant::now() + patience)
            .await
        {
            tracing::warn!(%error, subscription = %id, "cannot tell whether the old delivery has ended");
        }
        self.unattended.notify_one();
        Ok(())
    }
}

pub(super) fn stored(secrets: &Secrets) -> String {
    serde_json::to_string(secrets).expect("it has only string keys")
}

fn secrets_of(state: &DeliveryState) -> Result<Secrets, StoreError> {
    // The parser's own message might quote a secret.
    serde_json::from_str(state.secrets.as_deref().unwrap_or_default())
        .map_err(|_| StoreError::Damaged("a webhook's secrets".to_owned()))
}
