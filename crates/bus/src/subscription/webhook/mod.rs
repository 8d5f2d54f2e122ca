//! Webhooks: pausing, resuming, and rotating their secrets.

mod message;
mod pusher;
mod throttle;

use std::{sync::Arc, time::Duration};

use derive_new::new;
use rioni_model::{
    errors::Invalid,
    id::SubscriptionId,
    quoted,
    rights::{Denied, Rights},
    subscription::{Subscription, delivery::Delivery, ending::Ending},
};
use rioni_runtime::clock;
use rioni_store::{DeliveryState, Store, StoreError};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{
    OpenEvents, Operation, Result, ResumeError, SubscriptionAccess, SubscriptionError, Wakeups,
    begin_assignment,
    budget::EventBudget,
    cursors::{ENDING_TIMEOUT, await_endings},
};
use crate::webhook::{Secrets, WebhookClient};

pub(super) use self::pusher::Pusher;

pub struct WebhookSettings {
    pub client: WebhookClient,
    /// Whether authentication is on.
    pub need_principal: bool,
}

#[derive(new)]
pub struct Webhooks {
    store: Store,
    access: Arc<SubscriptionAccess>,
    open_events: Arc<OpenEvents>,
    wakeups: Arc<Wakeups>,
    stopping: CancellationToken,
    settings: WebhookSettings,
    #[new(default)]
    bodies: EventBudget,
}

impl Webhooks {
    /// Once it returns, no request is under way.
    pub async fn pause(&self, id: SubscriptionId, rights: &Rights) -> Result<()> {
        rights.not_read_only()?;
        self.access
            .get_for(id, rights, Operation::ManageWebhook)
            .await?;
        let reason = format!("Paused by {}.", quoted(rights.name()));
        self.restart_delivery(id, |state| state.paused = Some(reason), ENDING_TIMEOUT)
            .await
    }

    /// With `take_over`, it delivers with this caller's rights from now on.
    pub async fn resume(
        &self,
        id: SubscriptionId,
        rights: &Rights,
        take_over: bool,
    ) -> Result<(), ResumeError> {
        rights.not_read_only()?;
        let subscription = self
            .access
            .get_for(id, rights, Operation::ManageWebhook)
            .await?;
        let principal = take_over.then(|| rights.caller.identity().cloned());
        if take_over {
            self.check_delivery(&subscription, rights).await?;
        } else if let Some(reason) = self
            .loss_of_rights(&subscription, &self.access.delivery_state(id).await?)
            .await?
        {
            return Err(ResumeError::NoRights(reason));
        }
        let resume = |state: &mut DeliveryState| {
            state.paused = None;
            state.principal = principal.unwrap_or(state.principal.take());
        };
        Ok(self.restart_delivery(id, resume, ENDING_TIMEOUT).await?)
    }

    /// Returns the new secret. The older ones sign too, until `overlap` has passed.
    pub async fn rotate_secret(
        &self,
        id: SubscriptionId,
        rights: &Rights,
        overlap: Duration,
    ) -> Result<String> {
        rights.not_read_only()?;
        self.access
            .get_for(id, rights, Operation::ManageWebhook)
            .await?;
        let mut secret = String::new();
        let rotate = |state: &mut DeliveryState| {
            let new = secrets_of(state).map_or_else(
                |_| Secrets::generate(),
                |old| old.rotated(clock::now(), overlap),
            );
            secret = new.reveal();
            state.secrets = Some(stored(&new));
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
        self.access
            .check(subscription, rights, Operation::SetUpDelivery)
            .await?;
        let Some(Delivery::Webhook(webhook)) = &subscription.delivery else {
            return Ok(());
        };
        // Otherwise anyone could turn it towards a URL of their own.
        if self.settings.need_principal && subscription.authorization.is_none() {
            return Err(
                Invalid("Field \"authorization\" is required for a webhook".to_owned()).into(),
            );
        }
        let checked = self.settings.client.check(&webhook.url);
        checked.map_err(|cause| Invalid(format!("Field \"delivery.url\" is refused: {cause}")))?;
        Ok(())
    }

    /// Why a webhook must not deliver. A blacklisted one gives an error instead, so that it is not
    /// paused, and goes on when it leaves the list.
    pub(super) async fn loss_of_rights(
        &self,
        subscription: &Subscription,
        state: &DeliveryState,
    ) -> Result<Option<String>> {
        if !matches!(subscription.delivery, Some(Delivery::Webhook(_))) {
            return Ok(None);
        }
        if self.settings.need_principal && state.principal.is_none() {
            return Ok(Some(
                "It was set up while authentication was off, so it has nobody's rights.".to_owned(),
            ));
        }
        match self
            .access
            .check(subscription, &self.access.rights_of(state), Operation::Push)
            .await
        {
            Err(SubscriptionError::Denied(denied @ Denied::Forbidden { .. })) => {
                Ok(Some(denied.to_string()))
            }
            checked => checked.map(|()| None),
        }
    }

    pub(super) async fn pause_automatically(
        &self,
        id: SubscriptionId,
        reason: String,
    ) -> Result<()> {
        tracing::warn!(subscription = %id, reason, "pausing a webhook");
        self.restart_delivery(id, |state| state.paused = Some(reason), Duration::ZERO)
            .await
    }

    /// Makes the change and, in the same transaction, tells the subscription's streams to end.
    pub(super) async fn restart_delivery(
        &self,
        id: SubscriptionId,
        change: impl FnOnce(&mut DeliveryState),
        wait: Duration,
    ) -> Result<()> {
        let mut assignment = begin_assignment(&self.store, id).await?;
        assignment.change_state(change).await?;
        let streams = assignment.ask_members_to_end(Ending::Changed).await?;
        assignment.save().await?;
        // The change stands, and its reply may hold a secret that must not be lost.
        if let Err(error) = await_endings(&self.store, id, &streams, Instant::now() + wait).await {
            tracing::warn!(%error, subscription = %id, "cannot tell whether the old delivery has ended");
        }
        self.wakeups.delivery_unassigned.notify_one();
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
