//! Webhooks: starting, pausing and resuming them, their secrets, and their attempts.

mod attempts;
mod message;
mod pusher;
mod target;
mod throttle;

use std::{sync::Arc, time::Duration};

use derive_new::new;
use rioni_api::WebhookAttempt;
use rioni_model::{
    errors::Invalid,
    id::SubscriptionId,
    quoted,
    rights::{Denied, Rights},
    subscription::{
        Subscription,
        delivery::{
            Mode, Webhook,
            credentials::{Credentials, GivenSecrets},
        },
        ending::Ending,
    },
};
use rioni_runtime::clock;
use rioni_store::{DeliveryState, SecretsChange, Store};
use tokio::time::Instant;

pub(super) use self::pusher::Pusher;
use self::{attempts::Attempts, target::Target};
use super::{
    Operation, Result, ResumeError, SubscriptionAccess, SubscriptionError, Wakeups, Windows,
    begin_assignment,
    budget::EventBudget,
    cursors::{ENDING_TIMEOUT, await_endings},
};
use crate::{
    stream::Streams,
    webhook::{Endpoint, Secrets, Vault, WebhookClient},
};

pub struct WebhookSettings {
    pub client: Arc<WebhookClient>,
    pub vault: Arc<Vault>,
    /// Whether authentication is on.
    pub need_principal: bool,
}

#[derive(new)]
pub struct Webhooks {
    store: Store,
    access: Arc<SubscriptionAccess>,
    windows: Arc<Windows>,
    wakeups: Arc<Wakeups>,
    streams: Streams,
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
        let vault = &self.settings.vault;
        let (sealer, mut secret) = (vault.sealer().await?, String::new());
        let rotate = |state: &mut DeliveryState| {
            let new = vault.open(id, state.secrets.as_deref()).map_or_else(
                |_| Secrets::generate(),
                |old| old.rotated(clock::now(), overlap),
            );
            secret = new.reveal();
            state.secrets = Some(sealer.seal(id, &new));
        };
        self.restart_delivery(id, rotate, ENDING_TIMEOUT).await?;
        Ok(secret)
    }

    /// Newest first.
    pub async fn attempts(
        &self,
        id: SubscriptionId,
        rights: &Rights,
    ) -> Result<Vec<WebhookAttempt>> {
        self.access
            .get_for(id, rights, Operation::ViewWebhook)
            .await?;
        let stored = self.store.last_attempts(id).await?;
        Ok(stored.into_iter().rev().map(attempts::shown).collect())
    }

    /// Posts a test event, also while the webhook is paused. It is not sent again, and changes nothing.
    pub async fn test(&self, id: SubscriptionId, rights: &Rights) -> Result<WebhookAttempt> {
        let subscription = self
            .access
            .get_for(id, rights, Operation::ManageWebhook)
            .await?;
        let webhook = webhook_of(&subscription)?;
        let endpoint = self.endpoint(id, webhook, &self.access.delivery_state(id).await?)?;
        let socket = self.settings.client.sockets.try_acquire();
        let _socket = socket.map_err(|_| {
            SubscriptionError::Unavailable("This node has too many requests of webhooks under way")
        })?;
        let message = message::compose_test(id, webhook, &subscription.event_types[0]);
        let (at, began) = (clock::now(), Instant::now());
        let outcome = endpoint
            .post(message.signed(&endpoint.secrets), webhook.timeout())
            .await;
        Ok(WebhookAttempt {
            at,
            accepted: outcome.is_ok(),
            status: outcome
                .as_ref()
                .map_or_else(|failure| failure.status, |status| Some(*status)),
            duration_ms: began.elapsed().as_millis() as u32,
            cause: outcome.err().map(|failure| failure.cause),
            events: 1,
            cursor: None,
            attempt: 1,
        })
    }

    pub fn encrypts_secrets(&self) -> bool {
        self.settings.vault.has_keys()
    }

    /// Why this node could not sign the webhook's requests, or give its credentials.
    pub(super) fn fault_of_secrets(
        &self,
        of: &Subscription,
        state: &DeliveryState,
    ) -> Option<String> {
        let fault = self.endpoint(of.id, of.webhook()?, state).err()?;
        Some(fault.to_string())
    }

    /// For a new webhook: its signing secret, and what the store is to keep.
    pub(super) async fn new_secrets(
        &self,
        id: SubscriptionId,
        webhook: &Webhook,
        given: GivenSecrets,
    ) -> Result<(String, String)> {
        let mut secrets = Secrets::generate();
        secrets.credentials = Credentials::of(webhook, given, None)?;
        Ok((
            secrets.reveal(),
            self.settings.vault.sealer().await?.seal(id, &secrets),
        ))
    }

    /// `None` if the stored secrets have these credentials already.
    pub(super) async fn change_of_secrets(
        &self,
        old: &Subscription,
        new: &Subscription,
        given: GivenSecrets,
    ) -> Result<Option<SecretsChange>> {
        let has_any = [old, new]
            .iter()
            .any(|of| of.webhook().is_some_and(Webhook::has_credentials));
        let Some(webhook) = new.webhook().filter(|_| has_any) else {
            return Ok(None);
        };
        let (vault, from) = (
            &self.settings.vault,
            self.access.delivery_state(old.id).await?.secrets,
        );
        let mut secrets = vault
            .open(old.id, from.as_deref())
            .map_err(SubscriptionError::Secrets)?;
        let credentials = Credentials::of(webhook, given, secrets.credentials.as_ref())?;
        if std::mem::replace(&mut secrets.credentials, credentials) == secrets.credentials {
            return Ok(None);
        }
        Ok(Some(SecretsChange {
            from,
            to: vault.sealer().await?.seal(old.id, &secrets),
        }))
    }

    pub(super) async fn pusher(
        self: &Arc<Self>,
        subscription: &Subscription,
        state: &DeliveryState,
    ) -> Result<Pusher> {
        let (id, webhook) = (subscription.id, webhook_of(subscription)?);
        let endpoint = self.endpoint(id, webhook, state)?;
        let target = Target::new(
            subscription,
            webhook,
            endpoint,
            self.streams.registry.clone(),
        );
        let attempts = Attempts::new(self.store.last_attempts(id).await?);
        Ok(Pusher::new(
            self.clone(),
            target,
            self.access.rights_of(state),
            attempts,
        ))
    }

    fn endpoint(
        &self,
        id: SubscriptionId,
        webhook: &Webhook,
        state: &DeliveryState,
    ) -> Result<Endpoint> {
        let secrets = self.settings.vault.open(id, state.secrets.as_deref());
        let endpoint = secrets
            .and_then(|secrets| Endpoint::new(self.settings.client.clone(), webhook, secrets));
        endpoint.map_err(SubscriptionError::Secrets)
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
        let Some(webhook) = subscription.webhook() else {
            return Ok(());
        };
        // Otherwise anyone could turn it towards a URL of their own.
        if self.settings.need_principal && subscription.authorization.is_none() {
            return Err(
                Invalid("Field \"authorization\" is required for a webhook".to_owned()).into(),
            );
        }
        let token_url = webhook
            .oauth2
            .iter()
            .map(|oauth2| ("oauth2.token_url", &oauth2.token_url));
        for (member, url) in [("url", &webhook.url)].into_iter().chain(token_url) {
            let checked = self.settings.client.check(url);
            checked.map_err(|cause| {
                Invalid(format!("Field \"delivery.{member}\" is refused: {cause}"))
            })?;
        }
        Ok(())
    }

    /// Why a webhook must not deliver. A blacklisted one gives an error instead, so that it is not
    /// paused, and goes on when it leaves the list.
    pub(super) async fn loss_of_rights(
        &self,
        subscription: &Subscription,
        state: &DeliveryState,
    ) -> Result<Option<String>> {
        if subscription.mode() != Mode::Webhook {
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

fn webhook_of(subscription: &Subscription) -> Result<&Webhook> {
    let is = subscription.mode();
    subscription.webhook().ok_or(SubscriptionError::WrongMode {
        is,
        needs: Mode::Webhook,
    })
}
